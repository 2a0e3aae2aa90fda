//! What all gateways and workers share: the catalog of databases, tables, views, partitions, jobs and pending file work,
//! the records of sessions, and the history of statements.
//!
//! The catalog is read through a [`Snapshot`] and changed through a [`Transaction`].

mod classes;
mod database;
mod edition;
pub mod groups;
pub mod history;
pub mod jobs;
mod memo;
mod model;
mod partition_names;
mod private;
mod reading;
pub mod resources;
pub mod rights;
mod scratch;
mod sessions;
mod snapshot;
pub mod syncs;
mod transaction;
pub mod views;
pub mod warehouse;

use std::sync::Arc;

use sqlx::AnyPool;
use sqlx::migrate::MigrateError;

pub use classes::Classes;
pub use database::Address;
use database::Part;
pub use edition::Edition;
use edition::Editions;
use jobs::{Bell, JobId, Limits};
use memo::Memos;
pub use model::*;
pub use partition_names::{DEFAULT_PARTITION, partition_name, partition_values};
pub use private::create_private_folder;
pub use reading::Snapshot;
pub use scratch::Scratch;
pub use sessions::{SessionDefinition, SessionRecord, SessionStore};
pub use transaction::Transaction;

static CATALOG: Part = Part {
    name: "catalog",
    versions: "catalog_versions",
    migrations: &[
        include_str!("../migrations/catalog/0001_tables.sql"),
        include_str!("../migrations/catalog/0002_warehouse.sql"),
        include_str!("../migrations/catalog/0003_jobs.sql"),
        include_str!("../migrations/catalog/0004_views.sql"),
        include_str!("../migrations/catalog/0005_rights.sql"),
        include_str!("../migrations/catalog/0006_groups.sql"),
    ],
    pragmas: "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Database not found: {0}")]
    DatabaseNotFound(String),
    /// A name or password that cannot be stored.
    #[error("{0}")]
    Refused(String),
    #[error("The table was dropped while the statement ran")]
    TableDropped,
    #[error("The label {label} has already been used in {database}, by job {job}, so nothing was written")]
    LabelUsed { label: String, database: String, job: JobId },
    #[error("The limit of {0} waiting jobs (jobs.max_waiting) has been reached. Retry later")]
    QueueFull(u32),
    #[error("{0} is running the limit of {1} jobs (jobs.max_per_database), so nothing was written. Retry later")]
    DatabaseBusy(String, u32),
    #[error("The metastore has format version {0}, which a newer Skep wrote. Upgrade Skep to open it")]
    Newer(i64),
    #[error("The metastore cannot be upgraded: {0}")]
    Migration(MigrateError),
    #[error("The metastore holds a damaged entry: {0}")]
    Damaged(#[from] serde_json::Error),
    /// [`Metastore::read`] starts again.
    #[error("The catalog changed while it was read")]
    Torn,
    #[error("The metastore is unavailable: {0}")]
    Unavailable(#[from] sqlx::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
pub struct Metastore {
    pool: AnyPool,
    begin_snapshot: &'static str,
    begin_transaction: &'static str,
    bell: Arc<Bell>,
    memos: Arc<Memos>,
    limits: Limits,
}

impl Metastore {
    pub async fn open(address: &Address) -> Result<Self> {
        let (begin_snapshot, begin_transaction) = match address {
            Address::Sqlite(_) => ("BEGIN", "BEGIN IMMEDIATE"),
            // The lock admits readers. The timeouts keep a host that has gone silent from holding it.
            Address::Postgres(_) => (
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '50s'; \
                 SET LOCAL lock_timeout = '60s'; LOCK TABLE databases IN EXCLUSIVE MODE",
            ),
        };
        let (pool, bell) = (CATALOG.open(address).await?, Arc::new(Bell::new(address.clone())));
        let memos = Arc::new(Memos::new(Editions::of(&CATALOG, address)));
        Ok(Self { pool, begin_snapshot, begin_transaction, bell, memos, limits: Limits::default() })
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.begin(self.begin_snapshot).await
    }

    /// Starts a change. One runs at a time across all processes, so what it reads stays true until it commits.
    pub async fn transaction(&self) -> Result<Transaction> {
        let snapshot = self.begin(self.begin_transaction).await?;
        Ok(Transaction { snapshot, bell: Arc::clone(&self.bell), rings: false })
    }
}

#[cfg(test)]
mod tests {
    use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
    use tempfile::TempDir;

    use super::*;

    /// `tests/run` runs these twice, the second time with a PostgreSQL server in this variable.
    async fn new_metastore() -> (TempDir, Address, Metastore) {
        let folder = tempfile::tempdir().unwrap();
        let mut url = std::env::var("SKEP_TEST_POSTGRES").ok();
        if let Some(url) = &mut url {
            sqlx::any::install_default_drivers();
            let name = format!("test_{}", TableId::random());
            let mut server = AnyConnection::connect(&format!("{url}/postgres")).await.unwrap();
            server.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
            *url += &format!("/{name}");
        }
        let address = Address::new(folder.path(), url.as_deref());
        let metastore = Metastore::open(&address).await.unwrap();
        (folder, address, metastore)
    }

    #[tokio::test]
    async fn a_catalog_from_a_newer_release_is_refused() {
        let (_folder, address, metastore) = new_metastore().await;
        let newer = "INSERT INTO catalog_versions (version, description, success, checksum, execution_time) \
                     SELECT 999, 'newer', success, checksum, 0 FROM catalog_versions WHERE version = 1";
        metastore.pool.execute(newer).await.unwrap();
        assert!(matches!(Metastore::open(&address).await, Err(Error::Newer(999))));
    }

    #[tokio::test]
    async fn a_snapshot_does_not_see_a_later_commit() {
        let (_folder, _, metastore) = new_metastore().await;
        let mut before = metastore.snapshot().await.unwrap();
        let default = before.database("default").await.unwrap().unwrap();

        let mut transaction = metastore.transaction().await.unwrap();
        transaction.put_database("sales", &default).await.unwrap();
        transaction.commit().await.unwrap();

        assert_eq!(before.database_names().await.unwrap(), ["default"]);
        assert_eq!(metastore.snapshot().await.unwrap().database_names().await.unwrap(), ["default", "sales"]);
    }

    #[tokio::test]
    async fn what_is_read_twice_is_still_of_one_version_and_up_to_date() {
        let (_folder, address, metastore) = new_metastore().await;
        let (other_process, folder) = (Metastore::open(&address).await.unwrap(), Location::Managed("t".into()));
        // Each change raises the folder's generation and adds a database.
        let change = async || {
            let mut transaction = other_process.transaction().await.unwrap();
            let version = transaction.next_version(&folder, false).await.unwrap();
            let default = transaction.require_database("default").await.unwrap();
            transaction.put_database(&format!("n{}", version.generation), &default).await.unwrap();
            transaction.commit().await.unwrap();
        };
        let generation = async || metastore.for_one_question().await?.version(&folder).await.map(|it| it.generation);
        for expected in 1..3 {
            change().await;
            assert_eq!([generation().await.unwrap(), generation().await.unwrap()], [expected; 2]);
        }
        let mut interruption = Some(change);
        let both = metastore.read(async |snapshot| {
            let generation = snapshot.version(&folder).await?.generation;
            if let Some(change) = interruption.take() {
                change().await;
            }
            Ok::<_, Error>((generation as usize, snapshot.database_names().await?.len() - 1))
        });
        let (generation, databases) = both.await.unwrap();
        assert_eq!(generation, databases);
    }

    #[tokio::test]
    async fn what_a_transaction_reads_stays_true_until_it_commits() {
        let (_folder, _, metastore) = new_metastore().await;
        let mut tasks = tokio::task::JoinSet::new();
        for metastore in vec![metastore.clone(); 12] {
            tasks.spawn(async move {
                let mut transaction = metastore.transaction().await.unwrap();
                let name = format!("n{}", transaction.database_names().await.unwrap().len());
                let default = transaction.require_database("default").await.unwrap();
                transaction.put_database(&name, &default).await.unwrap();
                transaction.commit().await.unwrap();
            });
        }
        tasks.join_all().await;
        assert_eq!(metastore.snapshot().await.unwrap().database_names().await.unwrap().len(), 13);
    }
}
