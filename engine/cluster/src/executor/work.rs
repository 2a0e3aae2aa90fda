//! The tasks that an executor runs, and the outputs that it holds.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use datafusion::common::internal_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::metrics::MetricValue;
use tokio_util::sync::CancellationToken;

use super::{Executor, writing};
use crate::Plan;
use crate::fetch::Unfetched;
use crate::protocol::{Attempt, Ending, Report, Task, Written};

#[derive(Default)]
pub struct Work {
    running: Vec<Arc<Running>>,
    /// Those that the scheduler has not yet acknowledged.
    ended: Vec<Report>,
    /// Each job's finished tasks, by stage and partition.
    jobs: HashMap<String, HashMap<(usize, usize), Written>>,
}

pub struct Running {
    pub attempt: Attempt,
    pub task: Task,
    pub stop: CancellationToken,
    pub scans: OnceLock<Vec<Plan>>,
}

/// What there was when a beat was sent. The answer says nothing of what has come since.
pub struct Sent {
    ended: usize,
    jobs: Vec<String>,
}

impl Work {
    pub fn reports(&self) -> (Vec<Report>, Sent) {
        let reports = self.ended.iter().cloned().chain(self.running.iter().map(|task| task.report(None)));
        (reports.collect(), Sent { ended: self.ended.len(), jobs: self.jobs.keys().cloned().collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Returns whether there were any.
    pub fn cancel(&self, is_meant: impl Fn(&Attempt) -> bool) -> bool {
        let meant = self.running.iter().filter(|task| is_meant(&task.attempt));
        meant.inspect(|task| task.stop.cancel()).count() > 0
    }
}

impl Running {
    fn report(&self, ending: Option<Ending>) -> Report {
        let mut counts = BTreeMap::new();
        for metrics in self.scans.get().into_iter().flatten().filter_map(|scan| scan.metrics()) {
            for value in metrics.iter().map(|metric| metric.value()) {
                if let MetricValue::OutputRows(count) | MetricValue::Count { count, .. } = value {
                    *counts.entry(value.name().to_owned()).or_default() += count.value() as u64;
                }
            }
        }
        Report { attempt: self.attempt.clone(), partition: self.task.partition, counts, ending }
    }
}

impl Executor {
    pub fn launch(self: Arc<Self>, attempt: Attempt, task: Task) {
        let key = (attempt.stage, task.partition);
        let name = format!("{}/{}/{}", attempt.job, attempt.stage, task.partition);
        let running = Arc::new(Running { attempt, task, stop: CancellationToken::new(), scans: OnceLock::new() });
        let kept = {
            let mut work = self.work.lock();
            work.running.push(Arc::clone(&running));
            work.jobs.entry(running.attempt.job.clone()).or_default().get(&key).cloned()
        };
        tokio::spawn(async move {
            // When Ballista rolls a stage back, it asks for every task of it again.
            let ending = match kept.filter(|kept| writing::is_intact(&self.folder, &running, kept)) {
                Some(kept) => Ending::Finished(kept),
                None => self.run_in_slot(&running, &name).await,
            };
            let mut work = self.work.lock();
            if let (Ending::Finished(written), Some(job)) = (&ending, work.jobs.get_mut(&running.attempt.job)) {
                job.insert(key, written.clone());
            }
            work.running.retain(|other| !Arc::ptr_eq(other, &running));
            work.ended.push(running.report(Some(ending)));
            self.beat_now.notify_one();
        });
    }

    async fn run_in_slot(self: &Arc<Self>, running: &Arc<Running>, name: &str) -> Ending {
        let Some(_slot) = running.stop.run_until_cancelled(self.slots.acquire()).await else {
            return Ending::Cancelled;
        };
        tracing::info!("Task {name} started");
        let (executor, task) = (Arc::clone(self), Arc::clone(running));
        let outcome = self.host.compute.spawn(async move { executor.run(&task).await }).await;
        let (ending, verb) = match outcome.unwrap_or_else(|panic| Err(internal_datafusion_err!("{panic}"))) {
            Ok(written) => (Ending::Finished(written), "finished"),
            Err(_) if running.stop.is_cancelled() => (Ending::Cancelled, "stopped"),
            Err(error) => (self.ending_of(error), "failed"),
        };
        tracing::info!("Task {name} {verb}");
        ending
    }

    fn ending_of(&self, error: DataFusionError) -> Ending {
        let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        if let Some(lost) = causes().find_map(|cause| cause.downcast_ref::<Unfetched>()) {
            return Ending::Unfetched { executor: lost.executor.clone(), stage: lost.stage, cause: lost.to_string() };
        }
        Ending::Failed((self.host.describe)(error))
    }

    /// Acts on the answer to a beat: stops the tasks of the jobs that have ended, and then removes their files.
    pub fn settle(&self, sent: Sent, live: &[String]) {
        self.work.lock().ended.drain(..sent.ended);
        for job in sent.jobs.into_iter().filter(|job| !live.contains(job)) {
            let mut work = self.work.lock();
            if !work.cancel(|attempt| attempt.job == job) {
                work.jobs.remove(&job);
                let folder = Path::new(&self.folder).join(job);
                tokio::task::spawn_blocking(move || match std::fs::remove_dir_all(&folder) {
                    Err(error) if error.kind() != ErrorKind::NotFound => {
                        tracing::warn!("Cannot remove {}: {error}", folder.display());
                    }
                    _ => {}
                });
            }
        }
    }
}
