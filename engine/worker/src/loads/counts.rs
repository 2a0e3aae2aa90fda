//! What becomes of a load's rows: the counts, and the remarks on single rows.

use std::collections::BTreeMap;

use arrow::array::{Array, BooleanArray, BooleanBufferBuilder};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_metastore::jobs::Remark;
use skep_warehouse::Rejection;

/// Of rejected rows, unless more are asked for, and again of values that became NULL.
const SAMPLE_SIZE: u64 = 100;
const MAX_KEPT_RECORDS: u64 = 1_000_000;

/// Counts the rows of any number of streams, and picks the remarks that are kept.
pub struct Counter {
    kept_records: u64,
    counts: Mutex<Counts>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Counts {
    pub unselected: u64,
    pub rejected: u64,
    pub loaded: u64,
    pub nulled: u64,
    pub first_rejected: Option<Remark>,
    pub first_nulled: Option<Remark>,
}

impl Counter {
    pub fn new(kept_records: u64) -> Self {
        Self { kept_records: kept_records.min(MAX_KEPT_RECORDS), counts: Mutex::default() }
    }

    pub fn counts(&self) -> Counts {
        self.counts.lock().clone()
    }

    /// How many remarks of a kind are kept in all.
    pub fn room(&self, is_rejected: bool) -> u64 {
        if is_rejected { self.kept_records.max(SAMPLE_SIZE) } else { SAMPLE_SIZE }
    }

    /// Returns the remarks that there is still room for.
    pub fn count(&self, fates: &Fates, origin: impl Fn(usize) -> Origin) -> Vec<Remark> {
        let remark = |row: &usize, reason: &String, is_rejected| {
            let Origin { source, line, record } = origin(*row);
            Remark { is_rejected, source, line, reason: reason.clone(), record: Some(record) }
        };
        let rejected = fates.rejections.iter().map(|(row, reason)| remark(row, reason, true));
        let nulled = fates.nulled.iter().map(|(row, reason)| remark(row, reason, false));
        let counts = Counts {
            unselected: fates.unselected as u64,
            rejected: fates.rejections.len() as u64,
            loaded: (fates.is_kept.len() - fates.unselected - fates.rejections.len()) as u64,
            nulled: fates.nulled.len() as u64,
            first_rejected: rejected.clone().next().map(without_record),
            first_nulled: nulled.clone().next().map(without_record),
        };
        self.add(counts, rejected, nulled)
    }

    /// The same for rows that have been counted elsewhere, with the first remarks of each kind.
    pub fn add(
        &self,
        more: Counts,
        rejected: impl Iterator<Item = Remark>,
        nulled: impl Iterator<Item = Remark>,
    ) -> Vec<Remark> {
        let mut counts = self.counts.lock();
        let rejected = (counts.rejected..self.room(true)).zip(rejected);
        let rejected = rejected.map(|(number, one)| if number < self.kept_records { one } else { without_record(one) });
        let nulled = (counts.nulled..self.room(false)).zip(nulled).map(|(_, one)| without_record(one));
        counts.add(more);
        rejected.chain(nulled).collect()
    }
}

impl Counts {
    pub fn scanned(&self) -> u64 {
        self.unselected + self.rejected + self.loaded
    }

    pub fn add(&mut self, other: Self) {
        let earliest = |known: &mut Option<Remark>, new| *known = known.take().into_iter().chain(new).min();
        earliest(&mut self.first_rejected, other.first_rejected);
        earliest(&mut self.first_nulled, other.first_nulled);
        self.unselected += other.unselected;
        self.rejected += other.rejected;
        self.loaded += other.loaded;
        self.nulled += other.nulled;
    }
}

/// A table's rows have no line, so only their values can tell them.
fn without_record(remark: Remark) -> Remark {
    Remark { record: remark.record.filter(|_| remark.line.is_none()), ..remark }
}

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
