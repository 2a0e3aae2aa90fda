//! A load's report, which SHOW LOAD gives, and the record of its remarks.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use skep_formats::Notices;
use skep_metastore::Metastore;
use skep_metastore::jobs::{Job, LoadOptions, LoadReport, Remark};

use super::counts::{Counter, Counts};
use super::source::{Measure, Opened, Place};
use crate::error::{Error, Result};
use crate::run::Run;

/// A transaction holds up every other.
const REMARKS_AT_ONCE: usize = 8192;

pub struct Tally {
    pub options: LoadOptions,
    pub counter: Counter,
    metastore: Metastore,
    job: Job,
    notices: Arc<Notices>,
    sources: usize,
    state: Mutex<State>,
}

struct State {
    /// It has none of the counter's rows, and nothing of `reading`.
    report: LoadReport,
    finished_sources: usize,
    reading: Option<Reading>,
}

/// The work on one source.
struct Reading {
    site: Site,
    tasks: usize,
    measure: Measure,
    /// The rows that were counted before it.
    before: u64,
}

/// Where a source's rows are read, converted and written.
#[derive(Clone)]
pub enum Site {
    /// With the reason, if they were meant for the cluster.
    JobWorker(Option<String>),
    Cluster,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::JobWorker(None) => f.write_str("job worker"),
            Self::JobWorker(Some(reason)) => write!(f, "job worker: {reason}"),
            Self::Cluster => f.write_str("cluster"),
        }
    }
}

impl Reading {
    fn add_to(&self, report: &mut LoadReport) {
        report.tasks += self.tasks as u64;
        report.sites.push(self.site.to_string());
    }
}

impl Tally {
    pub fn new(run: &Run, options: &LoadOptions, sources: usize) -> Result<Self> {
        Ok(Self {
            options: options.clone(),
            counter: Counter::new(options.kept_records),
            metastore: run.engine.storage.metastore.clone(),
            job: run.claim()?.job.clone(),
            notices: Arc::clone(&run.operation.notices),
            sources,
            state: State { report: options.first_report(), finished_sources: 0, reading: None }.into(),
        })
    }

    pub fn begin_source(&self, opened: &Opened) {
        if let Place::Files(files) = &opened.place {
            let report = &mut self.state.lock().report;
            report.files += files.paths.len() as u64;
            report.file_size += files.size;
        }
    }

    /// It takes the place of any earlier try at the source, which must have counted no row.
    pub fn read_at(&self, site: Site, tasks: usize, measure: Measure) {
        let before = self.counter.counts().scanned();
        self.state.lock().reading = Some(Reading { site, tasks, measure, before });
    }

    pub fn end_source(&self) {
        let mut state = self.state.lock();
        if let Some(reading) = state.reading.take() {
            let counted = self.counter.counts().scanned() - reading.before;
            state.report.unselected += (reading.measure)().rows.map_or(0, |read| read.saturating_sub(counted));
            reading.add_to(&mut state.report);
        }
        state.finished_sources += 1;
        state.report.warnings.extend(self.notices.report());
    }

    pub async fn record(&self, remarks: Vec<Remark>) -> Result<()> {
        for remarks in remarks.chunks(REMARKS_AT_ONCE) {
            let mut transaction = self.metastore.transaction().await?;
            transaction.job_in_run(&self.job).await?.ok_or(Error::Stopped)?;
            for remark in remarks {
                transaction.put_remark(self.job.id, remark).await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }

    pub fn report(&self) -> LoadReport {
        let State { report, finished_sources, reading } = &*self.state.lock();
        let Counts { unselected, rejected, loaded, nulled, first_nulled, .. } = self.counter.counts();
        let share = *finished_sources as f64 + reading.as_ref().map_or(0.0, |one| (one.measure)().share.min(0.99));
        let (percent, unselected) = ((100.0 * share / self.sources as f64) as u8, report.unselected + unselected);
        let mut report = LoadReport { percent, unselected, rejected, loaded, nulled, ..report.clone() };
        reading.iter().for_each(|reading| reading.add_to(&mut report));
        report.warnings.extend(
            first_nulled.map(|first| format!("Warning: values that were loaded as NULL: {nulled}. The first: {first}")),
        );
        report
    }

    /// Why the load must be cancelled, if it must.
    pub fn too_many_rejected(&self) -> Option<String> {
        let Counts { rejected, loaded, first_rejected, .. } = self.counter.counts();
        let (all, ratio) = (rejected + loaded, self.options.max_filter_ratio);
        // As a quotient, 29 of 100 is not over 0.29.
        let first = first_rejected.filter(|_| rejected as f64 / all as f64 > ratio)?;
        Some(format!(
            "{rejected} of {all} rows were rejected, which is over the max_filter_ratio of {ratio}. The first: {first}. \
             For more, SELECT tracking_log FROM information_schema.load_tracking_logs WHERE job_id = {}",
            self.job.id
        ))
    }
}
