//! Takes one stream of a write's rows, a batch at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, interleave_record_batch};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use skep_functions::Zone;
use skep_metastore::warehouse::KeyModel;

use super::admit::{Rejection, Rejects, admit};
use super::{Merge, Router, Staged, Tablet, Write};
use crate::key::Keys;
use crate::segment::{Folder, RunWriter, Segment};
use crate::shape::Shape;
use crate::{Error, Result, buffer_size, reduce};

/// Sorting a row takes about this much beside two more copies of it.
const ROW_OVERHEAD: usize = 48;
const TABLETS_AT_ONCE: usize = 4;

/// What the streams of a write share. None of it needs the catalog.
pub struct Staging {
    pub folder: Folder,
    pub router: Mutex<Router>,
    pub zone: Zone,
    pub is_strict: bool,
}

pub struct Stager<'a> {
    staging: &'a Staging,
    /// A merge also looks up the rows that the table has.
    merge: Option<(&'a Write, &'a Merge)>,
    memory: MemoryReservation,
    buffer: Buffer,
    buffer_limit: usize,
    /// Picks the bucket where the rows' values do not.
    spread: u32,
    staged: Staged,
}

/// Batches, and which of their rows belong to each tablet.
#[derive(Default)]
struct Buffer {
    batches: Vec<RecordBatch>,
    /// In a merge, which rows of each batch delete their key.
    deletes: Vec<BooleanArray>,
    rows: BTreeMap<Tablet, Vec<(usize, usize)>>,
    size: usize,
}

impl Staging {
    async fn write_run(
        &self,
        tablet: Tablet,
        rows: impl FnOnce() -> Result<RecordBatch>,
    ) -> Result<(Tablet, Vec<Segment>)> {
        // Sorting never yields, so the other tasks of this thread must move.
        let sorted = tokio::task::block_in_place(|| arranged(&self.folder.shape, rows()?))?;
        let mut writer = RunWriter::new(&self.folder, tablet.bucket);
        for batch in sorted {
            writer.push(batch).await?;
        }
        Ok((tablet, writer.finish().await?))
    }
}

impl<'a> Stager<'a> {
    pub(super) fn new(staging: &'a Staging, merge: Option<(&'a Write, &'a Merge)>, memory_limit: usize) -> Self {
        let Folder { shape, memory, .. } = &staging.folder;
        let consumer = MemoryConsumer::new(format!("Writing {}", shape.table.name)).with_can_spill(true);
        Self {
            staging,
            merge,
            memory: consumer.register(memory),
            buffer: Buffer::default(),
            buffer_limit: memory_limit / 3,
            spread: fastrand::u32(..),
            staged: Staged::default(),
        }
    }

    /// The batch has the table's columns in order. Returns the rows that do not fit.
    pub async fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Rejection>> {
        let before = self.buffer.size;
        let rejections = self.gather(batch)?;
        // A statement's share of the memory moves as others come and go.
        let limit = self.buffer_limit.min(buffer_size(&*self.staging.folder.memory));
        if self.memory.try_grow(3 * (self.buffer.size - before)).is_err() || self.buffer.size >= limit {
            self.flush().await?;
        }
        Ok(rejections)
    }

    pub async fn finish(mut self) -> Result<Staged> {
        self.flush().await.map(|()| self.staged)
    }

    fn gather(&mut self, batch: &RecordBatch) -> Result<Vec<Rejection>> {
        let Self { staging, merge, buffer, staged, spread, .. } = self;
        let (shape, zone) = (&staging.folder.shape, staging.zone);
        let (batch, mut verdicts) = match merge {
            Some((_, merge)) => {
                let deletes = batch.column(shape.types.len()).as_boolean();
                buffer.deletes.push(deletes.clone());
                admit(shape, batch, zone, |column, row| {
                    column < shape.key.len() || (merge.gives(column) && !deletes.value(row))
                })?
            }
            None => admit(shape, batch, zone, |_, _| true)?,
        };
        staging.router.lock().route(&batch, *spread, &mut verdicts, |row, tablet| {
            buffer.rows.entry(tablet).or_default().push((buffer.batches.len(), row));
        })?;
        let first = verdicts.rejections.first().map(|(_, cause)| cause.clone());
        if let Some(cause) = first.as_ref().filter(|_| staging.is_strict) {
            return Err(Error::Failed(format!(
                "A row does not fit {}, so nothing was written: {cause}",
                shape.table.name
            )));
        }
        staged.rows += batch.num_rows() - verdicts.rejections.len();
        staged.rejects.merge(Rejects { count: verdicts.rejections.len(), first });
        buffer.size += batch.get_array_memory_size() + batch.num_rows() * ROW_OVERHEAD;
        buffer.batches.push(batch);
        Ok(verdicts.rejections)
    }

    async fn flush(&mut self) -> Result<()> {
        let (Buffer { batches, deletes, rows, .. }, staging) = (std::mem::take(&mut self.buffer), self.staging);
        let batches = &batches.iter().collect::<Vec<_>>();
        if let Some((write, merge)) = self.merge {
            for (tablet, rows) in rows {
                let deletes: Vec<_> = rows.iter().map(|(batch, row)| deletes[*batch].value(*row)).collect();
                let given = interleave_record_batch(batches, &rows)?;
                let merged = write.merged(merge, tablet, &given, &deletes, &mut self.staged).await?;
                let (_, run) = staging.write_run(tablet, || Ok(merged)).await?;
                self.staged.append(tablet, run.into_iter().map(Arc::new).collect());
            }
        } else {
            let write_run = |(tablet, rows): (_, Vec<_>)| {
                staging.write_run(tablet, move || Ok(interleave_record_batch(batches, &rows)?))
            };
            let writing: Vec<_> = rows.into_iter().map(write_run).collect();
            let mut written = futures::stream::iter(writing).buffer_unordered(TABLETS_AT_ONCE);
            while let Some((tablet, run)) = written.try_next().await? {
                self.staged.append(tablet, run.into_iter().map(Arc::new).collect());
            }
        }
        self.memory.free();
        self.spread = self.spread.wrapping_add(1);
        Ok(())
    }
}

/// In the order of the sort key, with one row for each key unless the table keeps them all.
fn arranged(shape: &Shape, mut rows: RecordBatch) -> Result<Vec<RecordBatch>> {
    let by = |columns: &[usize], rows: &RecordBatch, merges| {
        reduce::sorted(shape, &shape.all(), rows, Keys::of(rows.columns(), columns, rows.num_rows())?.iter(), merges)
    };
    if shape.model() == KeyModel::Primary && shape.order != shape.key {
        rows = concat_batches(rows.schema_ref(), &by(&shape.key, &rows, true)?)?;
        return by(&shape.order, &rows, false);
    }
    by(&shape.order, &rows, shape.has_unique_key())
}
