//! The job worker.
//!
//! One loop, on the thread that never computes, claims jobs while there is room, renews their leases, publishes their
//! reports and stops those that are no longer its own. It runs when the metastore's bell rings, when a job ends or
//! falls due, and on a beat while any is running. Each job has a thread, as an operation does.

mod claim;

use std::sync::Arc;
use std::time::Duration;

use skep_metastore::jobs::{Event, Holder, Job};
use skep_metastore::warehouse::now;
use skep_queue::machine_memory;
use tokio::task::JoinSet;

pub use self::claim::Claim;
use crate::engine::Engine;
use crate::error::Result;
use crate::run::Run;

/// How often a running job's report is published, if it has changed.
const BEAT: Duration = Duration::from_millis(250);
/// A job worker takes on one job for each such part of its memory limit, and always one.
const MEMORY_PER_JOB: usize = 256 << 20;
const RETRY_DELAY: Duration = Duration::from_secs(1);

struct Builder {
    engine: Arc<Engine>,
    max_running: usize,
    runs: Vec<Arc<Run>>,
    threads: JoinSet<Arc<Run>>,
    /// When the reports were last published.
    beaten: i64,
}

pub async fn work(engine: Arc<Engine>, max_running: usize) -> Result<()> {
    let mut bell = engine.storage.metastore.listen().await?;
    let max_running = max_running.min(engine.memory_limit / MEMORY_PER_JOB);
    let mut builder = Builder { engine, max_running, runs: Vec::new(), threads: JoinSet::new(), beaten: 0 };
    tracing::info!(pid = std::process::id(), "A job worker is ready");
    loop {
        let wait = builder.round().await.unwrap_or_else(|error| {
            tracing::warn!("Cannot look after the jobs: {error}");
            RETRY_DELAY
        });
        let wait = if builder.runs.is_empty() { wait } else { wait.min(BEAT) };
        tokio::select! {
            () = bell.wait(wait) => {}
            Some(Ok(ended)) = builder.threads.join_next() => builder.runs.retain(|run| !Arc::ptr_eq(run, &ended)),
        }
    }
}

impl Builder {
    /// Returns how long it may be until the next.
    async fn round(&mut self) -> Result<Duration> {
        self.beat().await?;
        let storage = Arc::clone(&self.engine.storage);
        let outlook = storage.metastore.tend_jobs(|owner| storage.has_ended(owner)).await?;
        let running = storage.metastore.snapshot().await?.running_jobs().await?;
        for (run, claim) in self.claims() {
            if !running.iter().any(|job| job.id == claim.job.id && job.is_in_run(&claim.job)) {
                run.operation.stop.cancel();
            }
        }
        while outlook.has_work
            && self.has_room()
            && let Some(job) = self.claim().await?
        {
            let run = Arc::new(Run::for_job(Arc::clone(&self.engine), job));
            self.runs.push(Arc::clone(&run));
            self.threads.spawn_blocking(move || {
                run.job_to_end();
                run
            });
        }
        Ok(outlook.wait)
    }

    fn claims(&self) -> impl Iterator<Item = (&Run, &Claim)> {
        self.runs.iter().filter_map(|run| Some((&**run, run.claim.as_deref()?)))
    }

    /// While half of its own memory is in use, or nine tenths of the machine's, it runs one job at a time.
    fn has_room(&self) -> bool {
        let is_short = || {
            let (machine, used) = (machine_memory(), self.engine.queue.reserved());
            used > self.engine.memory_limit / 2 || machine.available < machine.total / 10
        };
        self.runs.is_empty() || (self.runs.len() < self.max_running && !is_short())
    }

    async fn claim(&self) -> Result<Option<Job>> {
        let metastore = &self.engine.storage.metastore;
        // A look first, which holds up no one.
        if metastore.snapshot().await?.next_job().await?.is_none() {
            return Ok(None);
        }
        let mut transaction = metastore.transaction().await?;
        let Some(mut job) = transaction.next_job().await? else { return Ok(None) };
        job.apply(Event::Claim(self.holder()));
        transaction.put_job(&job).await?;
        transaction.commit().await?;
        Ok(Some(job))
    }

    async fn beat(&mut self) -> Result<()> {
        if self.runs.is_empty() || now() < self.beaten + BEAT.as_millis() as i64 {
            return Ok(());
        }
        self.beaten = now();
        let mut transaction = self.engine.storage.metastore.transaction().await?;
        let renew_before = now() + self.engine.lease_timeout.as_millis() as i64 * 4 / 5;
        for (_, claim) in self.claims() {
            let Some(mut job) = transaction.job_in_run(&claim.job).await? else { continue };
            if claim.update_report(&mut job) || job.holder.as_ref().is_some_and(|one| one.expires < renew_before) {
                job.holder = Some(self.holder());
                transaction.put_job(&job).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    fn holder(&self) -> Holder {
        let expires = now() + self.engine.lease_timeout.as_millis() as i64;
        Holder { owner: self.engine.storage.owner().clone(), expires }
    }
}
