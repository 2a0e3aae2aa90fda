//! Joins a bucket of the build side with the same bucket of the probe side.
//!
//! The smaller of the two becomes the table. If neither fits, both are scattered again. If that does not help, as their
//! rows have one key or no keys, one is taken in chunks, and each chunk meets all of the other.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::{JoinType, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, TryStreamExt};
use skep_vector::batch_of;

use super::buckets::{Bucket, Scatter, bucket_count};
use super::footprint::{allow_only_dense_arrays, of_part};
use super::terms::Terms;
use super::work::Work;
use crate::batches::size;
use crate::feed::{Feed, batches};

/// Scattering has helped if it leaves a side with less than this share of its rows.
const PROGRESS: f64 = 0.9;

pub struct Pair {
    build: Bucket,
    probe: Bucket,
    /// How often its rows have been scattered.
    depth: u32,
    is_divisible: bool,
}

impl Pair {
    pub fn new(build: Bucket, probe: Bucket) -> Self {
        Self { build, probe, depth: 1, is_divisible: true }
    }

    fn may_give_rows(&self, terms: &Terms) -> bool {
        match (self.build.rows, self.probe.rows) {
            (0, 0) => false,
            (0, _) => terms.keeps_unmatched_probe_rows(),
            (_, 0) => terms.keeps_unmatched_build_rows(),
            _ => true,
        }
    }

    async fn divide(self, terms: &Terms, count: usize, work: &Work) -> Result<Vec<Self>> {
        let builds = scatter(&terms.swapped(), &self.build, self.depth, count, work).await?;
        let probes = scatter(terms, &self.probe, self.depth, count, work).await?;
        let has_shrunk = |part: &Bucket, whole: &Bucket| (part.rows as f64) < whole.rows as f64 * PROGRESS;
        let parts = builds.into_iter().zip(probes).map(|(build, probe)| Self {
            is_divisible: has_shrunk(&build, &self.build) || has_shrunk(&probe, &self.probe),
            depth: self.depth + 1,
            build,
            probe,
        });
        Ok(parts.collect())
    }
}

pub fn join_pairs(
    terms: Terms,
    pairs: impl Iterator<Item = Pair> + Send + 'static,
    work: Work,
) -> SendableRecordBatchStream {
    let schema = Arc::clone(&terms.schema);
    let joined = try_stream! {
        // It is kept from one pair to the next, or the operators above would take it.
        let memory = work.memory();
        let (swapped, clock) = (terms.swapped(), work.clock());
        let (divided, chunked) = (work.counter("buckets_divided"), work.counter("buckets_chunked"));
        for pair in pairs {
            let mut pending = vec![pair];
            while let Some(pair) = pending.pop() {
                if !pair.may_give_rows(&terms) {
                    continue;
                }
                let pass = |terms: &Terms, build: &Bucket, probe: &Bucket| {
                    let (terms, build, probe) = (terms.clone(), build.clone(), probe.clone());
                    Pass { terms, build, probe, work: work.clone(), clock: clock.clone() }
                };
                let (straight, turned) = (pass(&terms, &pair.build, &pair.probe), pass(&swapped, &pair.probe, &pair.build));
                let pass = std::cmp::min_by_key(straight, turned, Pass::need);
                let room = memory.claim(work.table_share(), pass.need());
                let mut joined = if pass.need() <= room {
                    pass.in_chunks(usize::MAX)
                } else if terms.has_keys() && pair.is_divisible {
                    divided.add(1);
                    let count = bucket_count(2 * pass.need() / room.max(1), &work);
                    pending.extend(pair.divide(&terms, count, &work).await?);
                    continue;
                } else {
                    chunked.add(1);
                    pass.with_no_table_that_fits(room)
                };
                while let Some(batch) = joined.try_next().await? {
                    let (_, columns, rows) = batch.into_parts();
                    yield batch_of(&terms.schema, columns, rows)?;
                }
            }
        }
    };
    batches(&schema, joined)
}

/// Of the probe side of `terms`.
async fn scatter(terms: &Terms, bucket: &Bucket, depth: u32, count: usize, work: &Work) -> Result<Vec<Bucket>> {
    let (mut rows, mut scatter) = (bucket.read(), Scatter::new(&terms.probe.schema, count, work));
    while let Some(batch) = rows.try_next().await? {
        // Otherwise a key that is frequent on both sides has all of its pairs looked at, where one would do.
        let batch = if terms.needs_only_probe_keys() { terms.probe.keys.thinned(batch)? } else { batch };
        let hashes = terms.probe.keys.hashes(&batch)?;
        scatter.push(batch, hashes.iter().map(|hash| Some(hash.map_or(0, |hash| hash.bucket(depth, count)))))?;
    }
    scatter.finish()
}

/// One way round of joining a pair.
#[derive(Clone)]
struct Pass {
    terms: Terms,
    build: Bucket,
    probe: Bucket,
    work: Work,
    clock: Time,
}

impl Pass {
    fn need(&self) -> usize {
        of_part(&self.terms, self.build.rows, self.build.bytes)
    }

    fn turned(self) -> Self {
        Self { terms: self.terms.swapped(), build: self.probe, probe: self.build, ..self }
    }

    /// A chunk meets every row of the other side, so its own rows can be judged, and the other side's cannot. Hence the
    /// side that is judged is the one in chunks, and a full join takes a pass for each. No row needs a flag.
    fn with_no_table_that_fits(self, room: usize) -> SendableRecordBatchStream {
        if self.terms.kind == JoinType::Full {
            let (full, (left, rest)) = (self.terms.clone(), self.terms.halves());
            let schema = Arc::clone(&full.schema);
            let rest = Self { terms: rest, ..self.clone() }.turned().in_chunks(room);
            let left = Self { terms: left, ..self }.in_chunks(room);
            batches(&schema, left.chain(rest.map(move |lone| full.unmatched(&lone?))))
        } else if self.terms.swapped().judges_build_rows() {
            self.turned().in_chunks(room)
        } else {
            self.in_chunks(room)
        }
    }

    /// There is at least one chunk, and each has at least one batch if any is left.
    fn in_chunks(self, room: usize) -> SendableRecordBatchStream {
        let Self { terms, build, probe, work, clock } = self;
        let schema = Arc::clone(&terms.schema);
        let joined = try_stream! {
            let (mut unread, context) = (build.read(), work.prepaid(allow_only_dense_arrays));
            let mut next = unread.try_next().await?;
            loop {
                let chunk = read_chunk(&mut next, &mut unread, &terms, room).await?;
                let join = terms.plan(Feed::of_batches(&terms.build.schema, chunk), Feed::of(probe.read()))?;
                let mut joined = join.execute(0, Arc::clone(&context))?;
                while let Some(batch) = joined.try_next().await? {
                    yield batch;
                }
                drop(joined);
                let nanos = join.metrics().and_then(|metrics| metrics.elapsed_compute()).unwrap_or(0);
                clock.add_duration(std::time::Duration::from_nanos(nanos as u64));
                if next.is_none() {
                    break;
                }
            }
        };
        batches(&schema, joined)
    }
}

/// It starts with `next`, and leaves there the first batch for which there was no room.
async fn read_chunk(
    next: &mut Option<RecordBatch>,
    unread: &mut SendableRecordBatchStream,
    terms: &Terms,
    room: usize,
) -> Result<Vec<RecordBatch>> {
    let (mut chunk, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while let Some(batch) = next.take_if(|batch| {
        (rows, bytes) = (rows + batch.num_rows(), bytes + size(batch));
        chunk.is_empty() || of_part(terms, rows, bytes) <= room
    }) {
        chunk.push(batch);
        *next = unread.try_next().await?;
    }
    Ok(chunk)
}
