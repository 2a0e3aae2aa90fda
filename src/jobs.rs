//! The gateway's part in jobs. It runs none: it keeps a job worker, and times out those that no job worker looks after.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_idl::{Frame, encode};
use skep_metastore::Metastore;
use skep_metastore::jobs::{Listener, Outlook};
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use crate::config::Config;
use crate::error::Result;
use crate::pool::{Pool, allocator_options, own_program};

/// The least time between two starts of the job worker, and between two looks at a queue that is busy or away.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Jobs {
    pub metastore: Metastore,
    bell: Listener,
    /// Of the gateway's own job worker, while there is one.
    pub builder_pid: Mutex<Option<u32>>,
}

impl Jobs {
    pub async fn open(config: &Config) -> Result<Self> {
        let metastore = Metastore::open(&config.metastore()).await?.with_limits(config.job_limits());
        Ok(Self { bell: metastore.listen().await?, metastore, builder_pid: Mutex::default() })
    }

    pub fn listen(&self) -> Listener {
        self.bell.clone()
    }

    /// Never returns. The job worker ends with the gateway, and its jobs go to another.
    pub async fn tend(&self, config: &Config, pool: &Pool) {
        let (has_work, mut wanted) = watch::channel(false);
        let queue = async {
            let mut bell = self.listen();
            loop {
                let outlook = self.metastore.tend_jobs(|_| false).await.unwrap_or_else(|error| {
                    tracing::debug!("Cannot read the queue of jobs: {error}");
                    Outlook { has_work: false, wait: PAUSE }
                });
                has_work.send_replace(outlook.has_work);
                // Nothing is urgent once a job worker is wanted, and a burst rings thousands of times.
                let pause = if outlook.has_work { outlook.wait.min(PAUSE) } else { Duration::ZERO };
                tokio::time::sleep(pause).await;
                bell.wait(outlook.wait - pause).await;
            }
        };
        let builder = async {
            while config.has_builder && wanted.wait_for(|has_work| *has_work).await.is_ok() {
                let started = Instant::now();
                let ending = self.run_builder(pool).await;
                *self.builder_pid.lock() = None;
                match ending {
                    Ok(status) => tracing::warn!("The job worker has ended ({status})"),
                    Err(error) => tracing::error!("Cannot run a job worker: {error}"),
                }
                tokio::time::sleep(PAUSE.saturating_sub(started.elapsed())).await;
            }
        };
        tokio::join!(queue, builder);
    }

    async fn run_builder(&self, pool: &Pool) -> io::Result<ExitStatus> {
        let setup = pool.setup(None);
        let mut child =
            own_program("builder")?.arg("--child").envs(allocator_options(&setup)).kill_on_drop(true).spawn()?;
        *self.builder_pid.lock() = child.id();
        // Held open, as waiting for the child would close it.
        let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(&Frame::new(&encode(&setup)).with_length()).await?;
        child.wait().await
    }
}
