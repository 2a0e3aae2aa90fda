//! Opens one part of the metastore, on SQLite or PostgreSQL. All else in this crate is SQL that both understand.

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection, Executor, SqlSafeStr};

use crate::private::{make_private, open_private_file};
use crate::{Error, Result};

/// Where the metastore is.
#[derive(Clone)]
pub enum Address {
    /// The folder of its files.
    Sqlite(PathBuf),
    /// A URL, which may hold a password.
    Postgres(String),
}

impl Address {
    pub fn new(data_dir: &Path, url: Option<&str>) -> Self {
        url.map_or_else(|| Self::Sqlite(data_dir.to_owned()), |url| Self::Postgres(url.to_owned()))
    }
}

/// Tables that are migrated together. On SQLite each part is a file, so that its writers wait for no other's.
pub struct Part {
    pub name: &'static str,
    /// The table that lists the migrations which have run.
    pub versions: &'static str,
    /// In order, from version 1. A released one is never edited: its checksum is stored.
    pub migrations: &'static [&'static str],
    /// Run on each new connection to SQLite.
    pub pragmas: &'static str,
}

const POSTGRES_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

impl Part {
    /// Creates or upgrades the part first, if need be.
    pub async fn open(&'static self, address: &Address) -> Result<AnyPool> {
        sqlx::any::install_default_drivers();
        match address {
            Address::Sqlite(folder) => self.open_sqlite(folder).await,
            Address::Postgres(url) => self.open_postgres(url).await,
        }
    }

    pub fn file_in(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.db", self.name))
    }

    async fn open_sqlite(&'static self, folder: &Path) -> Result<AnyPool> {
        // Neither SQLite's switch to WAL nor sqlx's migrator waits for another process that is doing the same.
        let opening = open_private_file(&folder.join(format!("{}.lock", self.name))).map_err(sqlx::Error::Io)?;
        opening.lock().map_err(sqlx::Error::Io)?;

        let path = std::path::absolute(self.file_in(folder)).map_err(sqlx::Error::Io)?;
        if !path.exists() {
            open_private_file(&path).map_err(sqlx::Error::Io)?;
        }
        // SQLite gives the other two the permissions of the first, when it makes them.
        for extension in ["db", "db-wal", "db-shm"] {
            make_private(&path.with_extension(extension)).map_err(sqlx::Error::Io)?;
        }
        let url = format!("sqlite:{}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
        let mut connection = AnyConnection::connect(&url).await?;
        connection.execute(self.pragmas).await?;
        self.migrate(&mut connection).await?;
        let pool = AnyPoolOptions::new()
            .max_connections(16)
            .min_connections(1)
            .idle_timeout(IDLE_TIMEOUT)
            .acquire_timeout(Duration::from_secs(60))
            .test_before_acquire(false)
            .after_connect(|connection, _| Box::pin(async { connection.execute(self.pragmas).await.map(drop) }));
        // While the first is still open, so that its close does not checkpoint.
        Ok(pool.connect(&url).await?)
    }

    async fn open_postgres(&self, url: &str) -> Result<AnyPool> {
        let connecting = tokio::time::timeout(POSTGRES_TIMEOUT, AnyConnection::connect(url));
        let mut connection = connecting.await.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))??;
        self.migrate(&mut connection).await?;
        connection.close().await?;
        // Every worker has a pool, and a server allows 100 connections by default.
        let options = AnyPoolOptions::new().max_connections(4).idle_timeout(IDLE_TIMEOUT);
        Ok(options.acquire_timeout(POSTGRES_TIMEOUT).connect_lazy(url)?)
    }

    /// Takes a connection that is no pool's, since a pool retries until its timeout and then hides the cause.
    async fn migrate(&self, connection: &mut AnyConnection) -> Result<()> {
        let migrations = self.migrations.iter().zip(1..).map(|(sql, version)| {
            Migration::new(version, self.name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        let mut migrator = Migrator::with_migrations(migrations.collect());
        migrator.dangerous_set_table_name(self.versions);
        // The compiler cannot prove that `run` is Send, and the history is opened in a task.
        migrator.run_direct(None, connection, false).await.map_err(|error| match error {
            MigrateError::VersionMissing(version) => Error::Newer(version),
            error => Error::Migration(error),
        })
    }
}
