//! Tells every process that listens that a commit has changed a job.
//!
//! PostgreSQL has NOTIFY for that. SQLite serves one host, where each listener has a named pipe in `bells/`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, FileType, Mode, OFlags, mknodat, open};
use rustix::io::Errno;
use sqlx::postgres::PgListener;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::{OnceCell, watch};
use uuid::Uuid;

use crate::{Address, Metastore, Result, Transaction};

const CHANNEL: &str = "skep_jobs";
/// A process may die between a commit and the bell, and a job worker rings none when it dies.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

pub struct Bell {
    address: Address,
    rings: OnceCell<watch::Sender<()>>,
}

/// Hears every ring since it was made.
#[derive(Debug, Clone)]
pub struct Listener(watch::Receiver<()>);

impl Listener {
    /// Returns when a job may have changed since the last return, or after `at_most`.
    pub async fn wait(&mut self, at_most: Duration) {
        let _ = tokio::time::timeout(at_most.min(LONGEST_SILENCE), self.0.changed()).await;
    }
}

impl Metastore {
    /// Listen first and read then, so that no change falls between the two.
    pub async fn listen(&self) -> Result<Listener> {
        Ok(Listener(self.bell.rings.get_or_try_init(|| self.bell.start_listening()).await?.subscribe()))
    }
}

impl Bell {
    pub fn new(address: Address) -> Self {
        Self { address, rings: OnceCell::new() }
    }

    pub async fn commit_and_ring(&self, mut transaction: Transaction) -> Result<()> {
        if let Address::Postgres(_) = self.address {
            transaction.execute(sqlx::query("NOTIFY skep_jobs")).await?;
        }
        transaction.snapshot.commit().await?;
        if let Address::Sqlite(folder) = &self.address {
            let pipes = fs::read_dir(pipes_in(folder)).into_iter().flatten().flatten();
            pipes.map(|entry| entry.path()).filter(|path| path.extension().is_none()).for_each(|pipe| ring(&pipe));
        }
        Ok(())
    }

    async fn start_listening(&self) -> Result<watch::Sender<()>> {
        let rings = watch::Sender::new(());
        match &self.address {
            Address::Sqlite(folder) => {
                let pipe = new_pipe(&pipes_in(folder)).map_err(sqlx::Error::Io)?;
                tokio::spawn(relay_pipe(pipe, rings.clone()));
            }
            Address::Postgres(url) => {
                let mut listener = PgListener::connect(url).await?;
                listener.listen(CHANNEL).await?;
                tokio::spawn(relay_notices(listener, rings.clone()));
            }
        }
        Ok(rings)
    }
}

impl std::fmt::Debug for Bell {
    /// The address may hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Bell")
    }
}

fn pipes_in(data_dir: &Path) -> PathBuf {
    data_dir.join("bells")
}

fn new_pipe(folder: &Path) -> io::Result<pipe::Receiver> {
    crate::create_private_folder(folder)?;
    let path = folder.join(Uuid::new_v4().simple().to_string());
    // Opened before it gets its name, so that no one takes it for a dead process's.
    let hidden = path.with_extension("new");
    mknodat(CWD, &hidden, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
    // For writing too, or it would end when the first who rings closes it.
    let pipe = File::options().read(true).write(true).open(&hidden)?;
    fs::rename(hidden, path)?;
    pipe::Receiver::from_file(pipe)
}

/// A listener that misses a ring looks for itself a little later, so a failure here fails nothing.
fn ring(pipe: &Path) {
    match open(pipe, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
        Ok(pipe) => drop(File::from(pipe).write(&[0])),
        Err(Errno::NXIO) => drop(fs::remove_file(pipe)),
        Err(_) => {}
    }
}

async fn relay_pipe(mut pipe: pipe::Receiver, rings: watch::Sender<()>) {
    while let Ok(1..) = pipe.read(&mut [0; 256]).await {
        rings.send_replace(());
    }
}

/// A lost connection counts as a ring, since it may have hidden one.
async fn relay_notices(mut listener: PgListener, rings: watch::Sender<()>) {
    loop {
        if listener.try_recv().await.is_err() {
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
        rings.send_replace(());
    }
}
