//! Scatters rows over files, and reads them back.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::{SpillMetrics, Time};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use skep_vector::batch_of;

use super::work::{Memory, Work};
use crate::batches::{compact, size};
use crate::feed::batches;
use crate::spool::{Spool, Writer};

const MAX_BUCKETS: usize = 32;
const MIN_BUCKETS: usize = 8;
/// For all streams of one side together, as each bucket is an open file.
const MAX_FILES: usize = 256;
/// With less buffer than this for each, a bucket would get too few rows at a time to be worth a write.
const BYTES_PER_BUCKET: usize = 128 << 10;
/// Buffering more would not make writes any cheaper.
const MAX_BUFFER: usize = 32 << 20;
/// Of one batch in a file, which is the least that a reader holds.
const MAX_PIECE: usize = 1 << 20;

/// How many buckets to make, where `wanted` would do.
pub fn bucket_count(wanted: usize, work: &Work) -> usize {
    let affordable = (work.buffer_share() / BYTES_PER_BUCKET).min(MAX_FILES / work.streams);
    wanted.min(affordable).clamp(MIN_BUCKETS, MAX_BUCKETS)
}

/// Rows on disk. The files go with the last copy of this.
#[derive(Clone)]
pub struct Bucket {
    pub rows: usize,
    /// In memory.
    pub bytes: usize,
    files: Vec<Arc<Spool>>,
    schema: SchemaRef,
}

impl Bucket {
    pub fn absorb(&mut self, other: Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.files.extend(other.files);
    }

    pub fn read(&self) -> SendableRecordBatchStream {
        let files = stream::iter(self.files.clone().into_iter().map(|file| file.read()));
        // A cancelled statement stops at its next yield, and a join that finds no rows has no other.
        let rows = files.try_flatten().then(async |batch| {
            tokio::task::yield_now().await;
            batch
        });
        batches(&self.schema, rows)
    }
}

pub struct Scatter {
    held: Vec<RecordBatch>,
    held_bytes: usize,
    targets: Vec<Target>,
    memory: Memory,
    schema: SchemaRef,
    work: Work,
    metrics: SpillMetrics,
    clock: Time,
}

#[derive(Default)]
struct Target {
    /// Each is a batch among those held, and a row of it.
    waiting: Vec<(usize, usize)>,
    writer: Option<Writer>,
}

impl Scatter {
    pub fn new(schema: &SchemaRef, count: usize, work: &Work) -> Self {
        Self {
            held: Vec::new(),
            held_bytes: 0,
            targets: (0..count).map(|_| Target::default()).collect(),
            memory: work.memory(),
            schema: Arc::clone(schema),
            work: work.clone(),
            metrics: SpillMetrics::new(&work.metrics, work.partition),
            clock: work.clock(),
        }
    }

    /// With each row's bucket, or `None` to leave it out.
    pub fn push(&mut self, batch: RecordBatch, buckets: impl Iterator<Item = Option<usize>>) -> Result<()> {
        let mut kept = 0;
        for (row, bucket) in buckets.enumerate() {
            if let Some(bucket) = bucket {
                self.targets[bucket].waiting.push((self.held.len(), row));
                kept += 1;
            }
        }
        if kept == 0 {
            return Ok(());
        }
        let batch = compact(batch)?;
        self.held_bytes += size(&batch) + kept * size_of::<(usize, usize)>();
        self.held.push(batch);
        // The other half is for the batch that is being written, and its encoded form.
        if self.held_bytes > self.memory.claim(self.work.buffer_share(), MAX_BUFFER) / 2 {
            self.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Bucket>> {
        self.flush()?;
        let finished = self.targets.into_iter().map(|target| {
            let file = target.writer.map(Writer::finish).transpose()?.map(Arc::new);
            let (rows, bytes) = file.as_ref().map_or((0, 0), |file| (file.rows, file.size));
            Ok(Bucket { rows, bytes, files: Vec::from_iter(file), schema: Arc::clone(&self.schema) })
        });
        finished.collect()
    }

    fn flush(&mut self) -> Result<()> {
        let _timer = self.clock.timer();
        let held = std::mem::take(&mut self.held);
        self.held_bytes = 0;
        let columns: Vec<Vec<&dyn Array>> = (0..held.first().map_or(0, RecordBatch::num_columns))
            .map(|column| held.iter().map(|batch| batch.column(column).as_ref()).collect())
            .collect();
        for Target { waiting, writer } in &mut self.targets {
            for rows in std::mem::take(waiting).chunks(self.work.context.session_config().batch_size()) {
                let gathered = columns.iter().map(|arrays| interleave(arrays, rows)).try_collect()?;
                let writer = match writer {
                    Some(writer) => writer,
                    None => writer.insert(Writer::new(&self.work.context, &self.schema, &self.metrics, MAX_PIECE)?),
                };
                writer.write(&batch_of(&self.schema, gathered, rows.len())?)?;
            }
        }
        Ok(())
    }
}
