//! INSERT, DELETE, UPDATE and loads.
//!
//! Each stream of rows is gathered in a buffer of bounded size. A full buffer is sorted, and becomes a run of segments
//! in each tablet that it has rows for. Nothing shows until [`Write::commit`] lists them all.

mod admit;
mod commit;
mod delegation;
mod merging;
mod router;
mod stager;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryPool;
use futures::TryStreamExt;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use skep_dialect::warehouse::PartitionNames;
use skep_functions::Zone;
use skep_metastore::Table;
use skep_metastore::warehouse::Scheme;

use admit::Rejects;
pub use admit::{MAX_STRING_SIZE, Rejection, fitted};
pub use delegation::{Attempt, Order, Receipt};
pub use merging::Merge;
use router::{Router, Tablet};
pub use stager::Stager;
use stager::Staging;

use crate::segment::{Folder, Segment, split_address};
use crate::shape::Shape;
use crate::{Lease, Result, Selection, WarehouseTable};

pub struct WriteOptions {
    pub mode: Mode,
    /// Rows for any other partition are rejected.
    pub partitions: Option<PartitionNames>,
    /// Whether one rejected row fails the write.
    pub is_strict: bool,
    /// The session's, in which text is read as a time.
    pub zone: Zone,
}

#[derive(Clone)]
pub enum Mode {
    Append,
    /// `read` is this same table, if the rows are computed from it. It must then not change meanwhile.
    Overwrite {
        is_dynamic: bool,
        read: Option<WarehouseTable>,
    },
    /// Each row ends with the address of a row in the selection, which it replaces. An address alone deletes.
    Modify(Selection),
    /// For a PRIMARY KEY table. Each row ends with whether it deletes its key, and they must all come in one stream.
    Merge(Merge),
}

pub struct Write {
    table: WarehouseTable,
    options: WriteOptions,
    staging: Staging,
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
    pub fn rejected(&self) -> usize {
        self.rejects.count
    }

    /// The other's rows are the newer.
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.rejects.merge(other.rejects);
        self.searched.extend(other.searched);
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

impl Write {
    /// Its buffers and merges reserve from `memory`.
    pub fn new(
        table: &WarehouseTable,
        lease: &Lease,
        mut options: WriteOptions,
        memory: Arc<dyn MemoryPool>,
    ) -> Result<Self> {
        if let Mode::Overwrite { is_dynamic, .. } = &mut options.mode {
            *is_dynamic &= table.shape().layout().partitioning != Scheme::None;
        }
        if let Mode::Merge(merge) = &options.mode {
            merge.check(table.shape())?;
        }
        let targets = table.state.partitions.chosen(table.shape(), options.partitions.as_ref())?;
        let staging = Staging {
            folder: Folder::new(table, lease, memory)?,
            router: Mutex::new(Router::new(Arc::clone(table.shape()), targets, options.partitions.is_some())),
            zone: options.zone,
            is_strict: options.is_strict,
        };
        Ok(Self { table: table.clone(), options, staging })
    }

    pub fn table(&self) -> &Table {
        self.table.table()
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
        self.table.shape()
    }

    /// Several may be at work at once. Each takes about `memory_limit` at most.
    pub fn stager(&self, memory_limit: usize) -> Stager<'_> {
        let merge = if let Mode::Merge(merge) = &self.options.mode { Some((self, merge)) } else { None };
        Stager::new(&self.staging, merge, memory_limit)
    }

    /// Writes the rows of one stream, which have the table's columns in order. Several may run at once.
    pub async fn stage(&self, mut rows: SendableRecordBatchStream) -> Result<Staged> {
        let (mut stager, mut deleted) = (self.stager(usize::MAX), BTreeMap::<_, RoaringBitmap>::new());
        let mut only_deleted = 0;
        while let Some(mut batch) = rows.try_next().await? {
            if let Mode::Modify(_) = self.options.mode {
                let addresses = batch.remove_column(batch.num_columns() - 1);
                for (segment, row) in addresses.as_primitive::<Int64Type>().values().iter().copied().map(split_address)
                {
                    deleted.entry(segment).or_default().insert(row);
                }
            }
            if batch.num_columns() == 0 {
                only_deleted += batch.num_rows();
            } else {
                stager.push(&batch).await?;
            }
        }
        let mut staged = stager.finish().await?;
        staged.rows += only_deleted;
        if let Mode::Modify(selection) = &self.options.mode {
            for (number, (partition, segment)) in selection.segments().enumerate() {
                staged.delete(partition.id, segment.record.file.clone(), deleted.remove(&number).unwrap_or_default());
            }
        }
        Ok(staged)
    }
}
