//! What becomes of a load's rows: the counts that SHOW LOAD gives, and the remarks on single rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, BooleanBufferBuilder};
use parking_lot::Mutex;
use skep_formats::Notices;
use skep_metastore::Metastore;
use skep_metastore::jobs::{Job, LoadOptions, LoadReport, Remark};
use skep_warehouse::Rejection;

use super::source::{Measure, Opened, Place};
use crate::error::{Error, Result};
use crate::run::Run;

/// Of rejected rows, unless more are asked for, and again of values that became NULL.
const SAMPLE_SIZE: u64 = 100;
const MAX_KEPT_RECORDS: u64 = 1_000_000;

/// Those of one batch.
pub struct Fates {
    /// The rows that go on to the write.
    pub is_kept: BooleanArray,
    unselected: usize,
    rejections: BTreeMap<usize, String>,
    nulled: Vec<Rejection>,
}

/// Where a row is from.
pub struct Origin {
    pub source: String,
    pub line: Option<i64>,
    pub record: String,
}

impl Fates {
    /// Of several rejections of one row, the first stands.
    pub fn new(
        rows: usize,
        is_selected: Option<BooleanArray>,
        rejections: Vec<Rejection>,
        mut nulled: Vec<Rejection>,
    ) -> Self {
        let (rejections, mut is_kept) =
            (BTreeMap::from_iter(rejections.into_iter().rev()), BooleanBufferBuilder::new(rows));
        match is_selected {
            Some(chosen) => (0..rows).for_each(|row| is_kept.append(chosen.is_valid(row) && chosen.value(row))),
            None => is_kept.append_n(rows, true),
        }
        rejections.keys().for_each(|row| is_kept.set_bit(*row, false));
        let is_kept = BooleanArray::from(is_kept.finish());
        nulled.retain(|(row, _)| is_kept.value(*row));
        nulled.sort();
        Self { unselected: is_kept.false_count() - rejections.len(), is_kept, rejections, nulled }
    }

    /// For those that the write has rejected, which it numbers among the kept rows.
    pub fn reject_kept(&mut self, rejections: Vec<Rejection>) {
        if rejections.is_empty() {
            return;
        }
        let kept: Vec<_> = self.is_kept.values().set_indices().collect();
        self.rejections.extend(rejections.into_iter().map(|(place, cause)| (kept[place], cause)));
        // The NULL that the write refuses may be ours.
        for (row, earlier) in
            self.nulled.extract_if(.., |(row, _)| self.rejections.contains_key(row)).collect::<Vec<_>>()
        {
            self.rejections.entry(row).and_modify(|cause| *cause = format!("{earlier}; {cause}"));
        }
    }
}

pub struct Tally {
    pub options: LoadOptions,
    metastore: Metastore,
    job: Job,
    notices: Arc<Notices>,
    sources: usize,
    state: Mutex<State>,
}

struct State {
    report: LoadReport,
    finished_sources: usize,
    /// Of the source that is being read, with the rows that were counted before it.
    measure: Option<(Measure, u64)>,
    first_rejected: Option<Remark>,
    first_nulled: Option<Remark>,
}

impl Tally {
    pub fn new(run: &Run, options: &LoadOptions, sources: usize) -> Result<Self> {
        let (metastore, notices) = (run.engine.storage.metastore.clone(), Arc::clone(&run.operation.notices));
        let report = options.first_report();
        let state = State { report, finished_sources: 0, measure: None, first_rejected: None, first_nulled: None };
        Ok(Self {
            options: options.clone(),
            metastore,
            job: run.claim()?.job.clone(),
            notices,
            sources,
            state: state.into(),
        })
    }

    pub fn begin_source(&self, opened: &Opened, measure: Measure, tasks: usize) {
        let State { report, measure: current, .. } = &mut *self.state.lock();
        if let Place::Files(files) = &opened.place {
            report.files += files.paths.len() as u64;
            report.file_size += files.size;
        }
        report.tasks += tasks as u64;
        *current = Some((measure, report.scanned()));
    }

    pub fn end_source(&self) {
        let mut state = self.state.lock();
        if let Some((measure, before)) = state.measure.take() {
            let counted = state.report.scanned() - before;
            state.report.unselected += measure().rows.map_or(0, |read| read.saturating_sub(counted));
        }
        state.finished_sources += 1;
        state.report.warnings.extend(self.notices.report());
    }

    /// Records the remarks that there is still room for.
    pub async fn count(&self, fates: &Fates, origin: impl Fn(usize) -> Origin) -> Result<()> {
        let remarks = self.add(fates, origin);
        if remarks.is_empty() {
            return Ok(());
        }
        let mut transaction = self.metastore.transaction().await?;
        transaction.job_in_run(&self.job).await?.ok_or(Error::Stopped)?;
        for remark in &remarks {
            transaction.put_remark(self.job.id, remark).await?;
        }
        Ok(transaction.commit().await?)
    }

    fn add(&self, fates: &Fates, origin: impl Fn(usize) -> Origin) -> Vec<Remark> {
        let State { report, first_rejected, first_nulled, .. } = &mut *self.state.lock();
        let records = self.options.kept_records.min(MAX_KEPT_RECORDS);
        let remark = |row: &usize, reason: &String, is_rejected, keeps_record: bool| {
            let Origin { source, line, record } = origin(*row);
            // A table's rows have no line, so only their values can tell them.
            let record = (keeps_record || line.is_none()).then_some(record);
            Remark { is_rejected, source, line, reason: reason.clone(), record }
        };
        let rejected = fates.rejections.iter().zip(report.rejected..records.max(SAMPLE_SIZE));
        let rejected = rejected.map(|((row, reason), number)| remark(row, reason, true, number < records));
        let nulled = fates.nulled.iter().zip(report.nulled..SAMPLE_SIZE);
        let remarks = rejected.chain(nulled.map(|((row, reason), _)| remark(row, reason, false, false))).collect();

        let earliest =
            |known: &mut Option<Remark>, new: Option<Remark>| *known = known.take().into_iter().chain(new).min();
        earliest(first_rejected, fates.rejections.first_key_value().map(|(row, why)| remark(row, why, true, false)));
        earliest(first_nulled, fates.nulled.first().map(|(row, why)| remark(row, why, false, false)));
        report.unselected += fates.unselected as u64;
        report.rejected += fates.rejections.len() as u64;
        report.loaded += (fates.is_kept.len() - fates.unselected - fates.rejections.len()) as u64;
        report.nulled += fates.nulled.len() as u64;
        remarks
    }

    pub fn report(&self) -> LoadReport {
        let State { report, finished_sources, measure, first_nulled, .. } = &*self.state.lock();
        let share = *finished_sources as f64 + measure.as_ref().map_or(0.0, |(measure, _)| measure().share.min(0.99));
        let mut report = LoadReport { percent: (100.0 * share / self.sources as f64) as u8, ..report.clone() };
        let count = report.nulled;
        report.warnings.extend(
            first_nulled
                .iter()
                .map(|first| format!("Warning: values that were loaded as NULL: {count}. The first: {first}")),
        );
        report
    }

    /// Why the load must be cancelled, if it must.
    pub fn too_many_rejected(&self) -> Option<String> {
        let State { report: LoadReport { rejected, loaded, .. }, first_rejected, .. } = &*self.state.lock();
        let (all, ratio) = (rejected + loaded, self.options.max_filter_ratio);
        // As a quotient, 29 of 100 is not over 0.29.
        let first = first_rejected.as_ref().filter(|_| *rejected as f64 / all as f64 > ratio)?;
        Some(format!(
            "{rejected} of {all} rows were rejected, which is over the max_filter_ratio of {ratio}. The first: {first}. \
             For more, SELECT tracking_log FROM information_schema.load_tracking_logs WHERE job_id = {}",
            self.job.id
        ))
    }
}
