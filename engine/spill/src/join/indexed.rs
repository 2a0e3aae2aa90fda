//! The join of a build side that is in memory and has whole keys. It keeps the order of the probe side.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat_batches, take};
use async_stream::try_stream;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::metrics::MetricBuilder;
use futures::{StreamExt, TryStreamExt};
use skep_vector::{Index, NO_ROW, batch_of, coalesced, is_whole};

use super::key_filter;
use super::terms::Terms;
use super::work::{Memory, Work};
use crate::feed::batches;
use crate::operator::Batches;

pub struct Indexed {
    terms: Arc<Terms>,
    rows: RecordBatch,
    index: Index,
    /// For each row, if the join judges them.
    is_matched: Vec<AtomicBool>,
    /// The last to end gives the verdicts on the build rows.
    readers_left: AtomicUsize,
}

/// The rows of a batch of output. [`NO_ROW`] stands for NULLs, and so does a side's `None`.
#[derive(Default)]
struct Picked {
    build: Option<Vec<u32>>,
    probe: Option<Vec<u32>>,
    marks: Option<BooleanBuffer>,
}

impl Indexed {
    pub fn suits(terms: &Terms) -> bool {
        let keys = &terms.build.keys;
        terms.has_keys()
            && keys.nulls == NullEquality::NullEqualsNothing
            && keys.columns.iter().all(|key| key.data_type(&terms.build.schema).is_ok_and(|key| is_whole(&key)))
    }

    /// `None` if the keys are too far apart for an index.
    pub fn new(terms: &Arc<Terms>, rows: &[RecordBatch], readers: usize, work: &Work) -> Result<Option<Self>> {
        let clock = work.clock();
        let _timer = clock.timer();
        let rows = concat_batches(&terms.build.schema, rows)?;
        let keys = terms.build.keys.values(&rows)?;
        let Some(index) = Index::new(&keys)? else { return Ok(None) };
        if let Some(filter) = &terms.key_filter {
            key_filter::publish(filter, &terms.probe, &keys)?;
        }
        work.counter("rows_indexed").add(rows.num_rows());
        let judged = if terms.judges_build_rows() { rows.num_rows() } else { 0 };
        let is_matched = (0..judged).map(|_| AtomicBool::new(false)).collect();
        Ok(Some(Self { terms: Arc::clone(terms), rows, index, is_matched, readers_left: readers.into() }))
    }

    /// It holds on to `memory` until it ends.
    pub fn join(
        self: Arc<Self>,
        probe: SendableRecordBatchStream,
        memory: Arc<Memory>,
        work: &Work,
    ) -> SendableRecordBatchStream {
        let (terms, batch_rows) = (Arc::clone(&self.terms), work.context.session_config().batch_size());
        let output_rows = MetricBuilder::new(&work.metrics).output_rows(work.partition);
        let joined = coalesced(self.batches(probe, memory, work), &terms.schema, batch_rows, terms.fetch);
        batches(&terms.schema, joined.inspect_ok(move |batch| output_rows.add(batch.num_rows())))
    }

    fn batches(self: Arc<Self>, probe: SendableRecordBatchStream, memory: Arc<Memory>, work: &Work) -> Batches {
        let (clock, batch_rows) = (work.clock(), work.context.session_config().batch_size());
        let is_hopeless = self.rows.num_rows() == 0 && !self.terms.keeps_unmatched_probe_rows();
        let mut probe = if is_hopeless { futures::stream::empty().boxed() } else { probe.boxed() };
        Box::pin(try_stream! {
            while let Some(batch) = probe.try_next().await? {
                let mut probing = {
                    let _timer = clock.timer();
                    Probing::start(&self, &batch)?
                };
                loop {
                    let timer = clock.timer();
                    let Some(picked) = probing.next(batch_rows)? else { break };
                    let output = self.output(picked, &batch)?;
                    timer.done();
                    yield output;
                    // One key can have any number of partners, which the condition may all reject.
                    tokio::task::coop::consume_budget().await;
                }
            }
            drop(probe);
            if self.terms.judges_build_rows() && self.readers_left.fetch_sub(1, AcqRel) == 1 {
                let (rows, nothing) = (self.rows.num_rows(), RecordBatch::new_empty(Arc::clone(&self.terms.probe.schema)));
                for start in (0..rows).step_by(batch_rows) {
                    let timer = clock.timer();
                    let output = self.output(self.verdicts(start as u32..rows.min(start + batch_rows) as u32), &nothing)?;
                    timer.done();
                    yield output;
                }
            }
            drop(memory);
        })
    }

    /// For consecutive ranges of rows.
    fn verdicts(&self, rows: std::ops::Range<u32>) -> Picked {
        let is_matched = |row: &u32| self.is_matched[*row as usize].load(Relaxed);
        if self.terms.needs_only_probe_keys() {
            // Only the first row of each key has been marked.
            rows.clone().filter(is_matched).for_each(|row| self.mark(self.index.after(row)));
        }
        let marks = (self.terms.kind == JoinType::LeftMark).then(|| rows.clone().map(|row| is_matched(&row)).collect());
        let wanted = self.terms.kind == JoinType::LeftSemi;
        let build = rows.filter(|row| marks.is_some() || is_matched(row) == wanted).collect();
        Picked { build: Some(build), probe: None, marks }
    }

    fn mark(&self, row: u32) {
        // A write would take the line of memory from the other cores, even if it changed nothing.
        if let Some(flag) = self.is_matched.get(row as usize).filter(|flag| !flag.load(Relaxed)) {
            flag.store(true, Relaxed);
        }
    }

    fn output(&self, picked: Picked, probe: &RecordBatch) -> Result<RecordBatch> {
        let (columns, count) = self.columns(picked, probe, &self.terms.outputs)?;
        batch_of(&self.terms.schema, columns, count)
    }

    /// With the number of rows.
    fn columns(&self, picked: Picked, probe: &RecordBatch, wanted: &[ColumnIndex]) -> Result<(Vec<ArrayRef>, usize)> {
        let count = picked.build.as_ref().or(picked.probe.as_ref()).map_or(0, Vec::len);
        // Where each row has one partner, as along a foreign key, the probe side needs no copy.
        let is_all = |rows: &Vec<u32>| count == probe.num_rows() && rows.iter().copied().eq(0..count as u32);
        let keeps_probe = picked.probe.as_ref().is_some_and(is_all);
        let pads_build = self.terms.keeps_unmatched_probe_rows();
        let build = picked.build.map(|rows| {
            let valid = || BooleanBuffer::collect_bool(rows.len(), |place| rows[place] != NO_ROW);
            let nulls = pads_build.then(valid).map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
            UInt32Array::new(rows.into(), nulls)
        });
        let (probe_rows, marks) = (picked.probe.map(UInt32Array::from), picked.marks);
        let column = |ColumnIndex { index, side }: &ColumnIndex| -> Result<ArrayRef> {
            let (values, rows) = match side {
                JoinSide::Left => (self.rows.column(*index), &build),
                JoinSide::Right if keeps_probe => return Ok(Arc::clone(probe.column(*index))),
                JoinSide::Right => (probe.column(*index), &probe_rows),
                JoinSide::None => {
                    return Ok(Arc::new(BooleanArray::new(
                        marks.clone().unwrap_or_else(|| BooleanBuffer::new_unset(count)),
                        None,
                    )));
                }
            };
            Ok(match rows.as_ref().filter(|_| !values.is_empty()) {
                Some(rows) => take(values, rows, None)?,
                None => new_null_array(values.data_type(), count),
            })
        };
        Ok((wanted.iter().map(column).collect::<Result<_>>()?, count))
    }
}

/// The joining of one batch of probe rows.
struct Probing<'a> {
    table: &'a Indexed,
    batch: &'a RecordBatch,
    matches: skep_vector::Matches<'a>,
    /// For each row, if the join judges them.
    is_matched: Vec<bool>,
    /// The rows before this one have been given, in a join that pads those with no partner.
    given: u32,
    has_ended: bool,
}

impl<'a> Probing<'a> {
    fn start(table: &'a Indexed, batch: &'a RecordBatch) -> Result<Self> {
        let matches = table.index.matches(&table.terms.probe.keys.values(batch)?)?;
        let is_matched = match table.terms.filter {
            _ if !table.terms.keeps_unmatched_probe_rows() && table.terms.kind != JoinType::RightSemi => Vec::new(),
            Some(_) => vec![false; batch.num_rows()],
            None => matches.firsts.iter().map(|first| *first != NO_ROW).collect(),
        };
        Ok(Self { table, batch, matches, is_matched, given: 0, has_ended: false })
    }

    fn next(&mut self, limit: usize) -> Result<Option<Picked>> {
        use JoinType::*;
        let Terms { kind, filter, .. } = &*self.table.terms;
        let gives_pairs = matches!(kind, Inner | Left | Right | Full);
        if self.has_ended {
            return Ok(None);
        }
        if (gives_pairs || filter.is_some())
            && let Some(pairs) = self.matches.next_pairs(limit)
        {
            let (build, probe) = self.passing(pairs)?;
            if !self.table.is_matched.is_empty() {
                build.iter().for_each(|row| self.table.mark(*row));
            }
            if !self.is_matched.is_empty() && filter.is_some() {
                probe.iter().for_each(|row| self.is_matched[*row as usize] = true);
            }
            return Ok(Some(match kind {
                Inner | Left => Picked { build: Some(build), probe: Some(probe), marks: None },
                Right | Full => self.padded(build, probe),
                _ => Picked::default(),
            }));
        }
        self.has_ended = true;
        let rows = 0..self.batch.num_rows() as u32;
        let with = |wanted: bool| rows.clone().filter(|row| self.is_matched[*row as usize] == wanted).collect();
        let (probe, marks) = match kind {
            Right | Full => ((self.given..rows.end).collect(), None),
            RightSemi => (with(true), None),
            RightAnti => (with(false), None),
            RightMark => (rows.collect(), Some(self.is_matched.as_slice().into())),
            Inner | Left | LeftSemi | LeftAnti | LeftMark => {
                if self.table.terms.needs_only_probe_keys() {
                    self.matches.firsts.iter().for_each(|first| self.table.mark(*first));
                }
                return Ok(None);
            }
        };
        Ok(Some(Picked { build: None, probe: Some(probe), marks }))
    }

    /// The pairs for which the join's condition holds.
    fn passing(&self, (build, probe): (Vec<u32>, Vec<u32>)) -> Result<(Vec<u32>, Vec<u32>)> {
        let Some(filter) = self.table.terms.filter.as_ref().filter(|_| !build.is_empty()) else {
            return Ok((build, probe));
        };
        let pairs = Picked { build: Some(build.clone()), probe: Some(probe.clone()), marks: None };
        let (columns, count) = self.table.columns(pairs, self.batch, filter.column_indices())?;
        let outcomes = filter.expression().evaluate(&batch_of(filter.schema(), columns, count)?)?.into_array(count)?;
        let outcomes = as_boolean_array(&outcomes)?;
        let holds =
            outcomes.nulls().map_or_else(|| outcomes.values().clone(), |nulls| outcomes.values() & nulls.inner());
        Ok(holds.set_indices().map(|place| (build[place], probe[place])).unzip())
    }

    /// With the probe rows that have been passed over since the last pair.
    fn padded(&mut self, build: Vec<u32>, probe: Vec<u32>) -> Picked {
        let (mut all_build, mut all_probe) = (Vec::with_capacity(build.len()), Vec::with_capacity(build.len()));
        for (partner, row) in build.into_iter().zip(probe) {
            for lone in self.given..row {
                all_build.push(NO_ROW);
                all_probe.push(lone);
            }
            all_build.push(partner);
            all_probe.push(row);
            self.given = row + 1;
        }
        Picked { build: Some(all_build), probe: Some(all_probe), marks: None }
    }
}
