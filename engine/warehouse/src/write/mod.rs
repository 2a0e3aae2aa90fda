//! INSERT, DELETE and UPDATE.
//!
//! Each stream of rows is gathered in a buffer of bounded size. A full buffer is sorted, and becomes a run of segments
//! in each tablet that it has rows for. Nothing shows until [`Write::commit`] lists them all.

mod admit;
mod commit;
mod router;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::datatypes::Int64Type;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use skep_dialect::warehouse::PartitionNames;
use skep_functions::Zone;
use skep_metastore::Table;
use skep_metastore::warehouse::{KeyModel, Scheme};

pub use admit::{MAX_STRING_SIZE, fitted};
use admit::{Rejects, admit};
use router::{Router, Tablet};

use crate::key::Keys;
use crate::segment::{Folder, RunWriter, Segment, split_address};
use crate::shape::Shape;
use crate::{Error, Lease, Result, Selection, WarehouseTable, reduce};

/// Sorting a row takes about this much beside two more copies of it.
const ROW_OVERHEAD: usize = 48;
const TABLETS_AT_ONCE: usize = 4;

pub struct WriteOptions {
    pub mode: Mode,
    /// Rows for any other partition are rejected.
    pub partitions: Option<PartitionNames>,
    /// Whether one rejected row fails the write.
    pub is_strict: bool,
    /// The session's, in which text is read as a time.
    pub zone: Zone,
}

pub enum Mode {
    Append,
    /// `read` is this same table, if the rows are computed from it. It must then not change meanwhile.
    Overwrite {
        is_dynamic: bool,
        read: Option<WarehouseTable>,
    },
    /// Each row ends with the address of a row in the selection, which it replaces. An address alone deletes.
    Modify(Selection),
}

pub struct Write {
    folder: Folder,
    options: WriteOptions,
    router: Mutex<Router>,
}

/// What has been written so far.
#[derive(Debug, Default)]
pub struct Staged {
    /// Those that were written or deleted.
    pub rows: usize,
    rejects: Rejects,
    /// Oldest first.
    segments: BTreeMap<Tablet, Vec<Arc<Segment>>>,
    /// Rows of committed segments, by partition and file.
    deleted: BTreeMap<i64, BTreeMap<String, RoaringBitmap>>,
    /// The committed files that have been searched for the primary keys of this write.
    searched: HashSet<String>,
}

impl Staged {
    /// The other's rows are the newer.
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.rejects.merge(other.rejects);
        other.segments.into_iter().for_each(|(tablet, segments)| self.append(tablet, segments));
        for (partition, files) in other.deleted {
            files.into_iter().for_each(|(file, rows)| self.delete(partition, file, rows));
        }
    }

    fn append(&mut self, tablet: Tablet, mut segments: Vec<Arc<Segment>>) {
        let older = self.segments.entry(tablet).or_default();
        let first = older.last().map_or(0, |last| last.record.run + 1);
        segments.iter_mut().for_each(|segment| Arc::make_mut(segment).record.run += first);
        older.append(&mut segments);
    }

    fn delete(&mut self, partition: i64, file: String, rows: RoaringBitmap) {
        if !rows.is_empty() {
            *self.deleted.entry(partition).or_default().entry(file).or_default() |= rows;
        }
    }
}

/// Batches, and which of their rows belong to each tablet.
#[derive(Default)]
struct Buffer {
    batches: Vec<RecordBatch>,
    rows: BTreeMap<Tablet, Vec<(usize, usize)>>,
    size: usize,
}

impl Write {
    pub fn new(table: &WarehouseTable, lease: &Lease, mut options: WriteOptions) -> Result<Self> {
        if let Mode::Overwrite { is_dynamic, .. } = &mut options.mode {
            *is_dynamic &= table.shape().layout().partitioning != Scheme::None;
        }
        let router = Mutex::new(Router::new(table, options.partitions.as_ref())?);
        Ok(Self { folder: Folder::new(table.clone(), lease), options, router })
    }

    pub fn table(&self) -> &Table {
        self.folder.table.table()
    }

    /// Lines for the statement's log.
    pub fn report(&self, Staged { rows, rejects, segments, .. }: &Staged) -> Vec<String> {
        let name = &self.table().name;
        let done = match self.options.mode {
            Mode::Modify(_) if segments.is_empty() => format!("Deleted {rows} stored rows of {name}"),
            _ => format!("Wrote {rows} rows to {name}"),
        };
        let dropped = rejects
            .first
            .as_ref()
            .map(|cause| format!("Warning: dropped {} rows that do not fit. The first: {cause}", rejects.count));
        [done].into_iter().chain(dropped).collect()
    }

    fn shape(&self) -> &Shape {
        self.folder.table.shape()
    }

    /// Writes the rows of one stream, which have the table's columns in order. Several may run at once.
    pub async fn stage(&self, mut rows: SendableRecordBatchStream) -> Result<Staged> {
        let memory = MemoryConsumer::new(format!("Writing {}", self.shape().table.name)).with_can_spill(true);
        let memory = memory.register(&self.folder.table.warehouse.memory);
        let (mut staged, mut buffer, mut deleted) =
            (Staged::default(), Buffer::default(), BTreeMap::<_, RoaringBitmap>::new());
        let mut spread = fastrand::u32(..);
        while let Some(mut batch) = rows.try_next().await? {
            if let Mode::Modify(_) = self.options.mode {
                let addresses = batch.remove_column(batch.num_columns() - 1);
                for (segment, row) in addresses.as_primitive::<Int64Type>().values().iter().copied().map(split_address)
                {
                    deleted.entry(segment).or_default().insert(row);
                }
            }
            if batch.num_columns() == 0 {
                staged.rows += batch.num_rows();
                continue;
            }
            let size = self.gather(&batch, spread, &mut buffer, &mut staged)?;
            if memory.try_grow(3 * size).is_err() || buffer.size >= self.folder.table.warehouse.buffer_size() {
                self.flush(std::mem::take(&mut buffer), &mut staged).await?;
                memory.free();
                spread = spread.wrapping_add(1);
            }
        }
        self.flush(buffer, &mut staged).await?;
        if let Mode::Modify(selection) = &self.options.mode {
            for (number, (partition, segment)) in selection.segments().enumerate() {
                staged.delete(partition.id, segment.record.file.clone(), deleted.remove(&number).unwrap_or_default());
            }
        }
        Ok(staged)
    }

    /// Returns what the batch adds to the buffer's size.
    fn gather(&self, batch: &RecordBatch, spread: u32, buffer: &mut Buffer, staged: &mut Staged) -> Result<usize> {
        let (batch, mut verdicts) = admit(self.shape(), batch, self.options.zone)?;
        self.router.lock().route(&batch, spread, &mut verdicts, |row, tablet| {
            buffer.rows.entry(tablet).or_default().push((buffer.batches.len(), row));
        })?;
        if let Some(cause) = verdicts.rejects.first.as_ref().filter(|_| self.options.is_strict) {
            return Err(Error::Failed(format!(
                "A row does not fit {}, so nothing was written: {cause}",
                self.shape().table.name
            )));
        }
        staged.rows += batch.num_rows() - verdicts.rejects.count;
        staged.rejects.merge(verdicts.rejects);
        let size = batch.get_array_memory_size() + batch.num_rows() * ROW_OVERHEAD;
        buffer.size += size;
        buffer.batches.push(batch);
        Ok(size)
    }

    async fn flush(&self, Buffer { batches, rows, .. }: Buffer, staged: &mut Staged) -> Result<()> {
        let batches: Vec<_> = batches.iter().collect();
        let writing: Vec<_> = rows.into_iter().map(|(tablet, rows)| self.write_run(tablet, &batches, rows)).collect();
        let mut written = futures::stream::iter(writing).buffer_unordered(TABLETS_AT_ONCE);
        while let Some((tablet, run)) = written.try_next().await? {
            staged.append(tablet, run.into_iter().map(Arc::new).collect());
        }
        Ok(())
    }

    async fn write_run(
        &self,
        tablet: Tablet,
        batches: &[&RecordBatch],
        rows: Vec<(usize, usize)>,
    ) -> Result<(Tablet, Vec<Segment>)> {
        // Sorting never yields, so the other tasks of this thread must move.
        let sorted = tokio::task::block_in_place(|| arranged(self.shape(), interleave_record_batch(batches, &rows)?))?;
        let mut writer = RunWriter::new(&self.folder, tablet.bucket);
        for batch in sorted {
            writer.push(batch).await?;
        }
        Ok((tablet, writer.finish().await?))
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
