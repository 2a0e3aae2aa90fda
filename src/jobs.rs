//! The gateway's part in jobs. It runs none: it keeps a job worker, and times out those that no job worker looks after.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use skep_idl::{Frame, encode};
use skep_metastore::Metastore;
use skep_metastore::jobs::{Listener, Outlook};
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use crate::config::Config;
use crate::error::Result;
use crate::pool::{own_program, setup};

/// The least time between two starts of the job worker, and between two looks at a queue that is busy or away.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Jobs {
    pub metastore: Metastore,
    bell: Listener,
}

impl Jobs {
    pub async fn open(config: &Config) -> Result<Self> {
        let metastore = Metastore::open(&config.metastore()).await?.with_limits(config.job_limits());
        Ok(Self { bell: metastore.listen().await?, metastore })
    }

    pub fn listen(&self) -> Listener {
        self.bell.clone()
    }

    /// Never returns. The job worker ends with the gateway, and its jobs go to another.
    pub async fn tend(&self, config: &Config) {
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
                match run_builder(config).await {
                    Ok(status) => tracing::warn!("The job worker has ended ({status})"),
                    Err(error) => tracing::error!("Cannot run a job worker: {error}"),
                }
                tokio::time::sleep(PAUSE.saturating_sub(started.elapsed())).await;
            }
        };
        tokio::join!(queue, builder);
    }
}

async fn run_builder(config: &Config) -> io::Result<ExitStatus> {
    let mut child = own_program("builder")?.arg("--child").kill_on_drop(true).spawn()?;
    // Held open, as waiting for the child would close it.
    let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all(&Frame::new(&encode(&setup(config, &config.data_dir, None))).with_length()).await?;
    child.wait().await
}
