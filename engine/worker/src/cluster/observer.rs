//! Brings a job's progress to its statement.

use std::sync::Arc;
use std::time::{Duration, Instant};

use skep_cluster::{Progress, StageSteps, Stages};

use crate::error::Result;
use crate::operation::Operation;

const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub struct Observer<F> {
    operation: Arc<Operation>,
    tell_share: F,
    /// What the meter has been given. A task that runs again reads nothing new.
    rows: u64,
    bytes: u64,
    logged_at: Instant,
    logged_tasks: usize,
    /// The stages as they were planned, and their place in the statement's profile.
    planned: Vec<StageSteps>,
    place: usize,
}

impl<F> Observer<F> {
    pub fn new(operation: Arc<Operation>, stages: &Stages, tell_share: F) -> Result<Self> {
        stages.scans().iter().try_for_each(|scan| operation.meter.expect(scan))?;
        let (planned, place) = (stages.steps(), operation.profile.add_job());
        operation.profile.show_stages(place, planned.iter());
        Ok(Self {
            operation,
            tell_share,
            rows: 0,
            bytes: 0,
            logged_at: Instant::now(),
            logged_tasks: 0,
            planned,
            place,
        })
    }

    fn log_tasks(&mut self, Progress { finished_tasks, tasks, .. }: &Progress) {
        if std::mem::replace(&mut self.logged_tasks, *finished_tasks) != *finished_tasks {
            self.operation.log(format!("The cluster has finished {finished_tasks} of {tasks} tasks"));
            self.logged_at = Instant::now();
        }
    }
}

impl<F: Fn(f64) + Send + 'static> skep_cluster::Observer for Observer<F> {
    fn log(&mut self, line: String) {
        // One names the job, which is how the scheduler and executors know it.
        tracing::info!(parent: &self.operation.span, "{line}");
        self.operation.log(line);
    }

    fn analysis(&mut self, measured: &[StageSteps]) {
        let stages = self.planned.iter().flat_map(|planned| {
            let own: Vec<_> = measured.iter().filter(|kind| kind.stage == planned.stage).collect();
            if own.is_empty() { vec![planned] } else { own }
        });
        self.operation.profile.show_stages(self.place, stages);
    }

    fn progress(&mut self, progress: &Progress) {
        let (rows, bytes) = (progress.rows_read().max(self.rows), progress.bytes_read().max(self.bytes));
        self.operation.meter.count_rows((rows - self.rows) as usize);
        self.operation.meter.count_bytes(bytes - self.bytes);
        (self.rows, self.bytes) = (rows, bytes);
        (self.tell_share)(progress.finished_tasks as f64 / progress.tasks.max(1) as f64);
        if self.logged_at.elapsed() >= LOG_INTERVAL {
            self.log_tasks(progress);
        }
    }

    fn finished(&mut self, progress: &Progress) {
        self.log_tasks(progress);
        for (name, count) in &progress.counts {
            skep_cluster::scans::take_notice(name, *count, &self.operation.notices);
        }
    }
}
