//! Merges the blocks of one tablet into the order of the sort key, for a scan or a compaction.
//!
//! Blocks are taken in the order of their first keys. Every row before the next block's first key is then at hand, and
//! can go out. A block that overlaps no other goes out as it is, and its keys are never looked at.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use futures::Stream;
use itertools::Itertools;

use crate::cache::Caching;
use crate::key::{Key, Keys, Span, first_row};
use crate::scan::Filter;
use crate::segment::{BLOCK_ROWS, Block, Folder, Opened, RunWriter, Segment, runs};
use crate::shape::Shape;
use crate::{Result, WarehouseTable, reduce};

/// Blocks are taken together up to this size, or each small one would make a batch.
const STEP_SIZE: usize = 128 << 10;
/// About what a small segment takes in memory once it is open.
const FOOTER_SIZE: usize = 32 << 10;

pub struct Merge {
    shape: Arc<Shape>,
    columns: Vec<usize>,
    spans: Vec<Span>,
    filter: Filter,
    /// Whether rows with equal keys become one.
    merges: bool,
    waiting: VecDeque<Block>,
    held: Vec<Held>,
    ready: VecDeque<RecordBatch>,
    memory: MemoryReservation,
}

/// A block of which some rows have not gone out.
struct Held {
    block: Block,
    rows: RecordBatch,
    keys: Keys,
    next: usize,
    size: usize,
}

impl Merge {
    pub fn new(
        shape: &Arc<Shape>,
        memory: &Arc<dyn MemoryPool>,
        mut blocks: Vec<Block>,
        columns: Vec<usize>,
        spans: Vec<Span>,
        filter: Filter,
    ) -> Self {
        blocks.sort_by(|a, b| a.first().cmp(b.first()));
        Self {
            merges: shape.model().merges_on_read(),
            memory: MemoryConsumer::new(format!("Merging {}", shape.table.name)).register(memory),
            shape: Arc::clone(shape),
            columns,
            spans,
            filter,
            waiting: blocks.into(),
            held: Vec::new(),
            ready: VecDeque::new(),
        }
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> {
        futures::stream::try_unfold(self, |mut merge| async { Ok(merge.next().await?.map(|batch| (batch, merge))) })
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.ready.is_empty() {
            let Some(block) = self.waiting.pop_front() else { return Ok(None) };
            if self.held.is_empty() && self.is_complete(block.last()) {
                return self.filter.read(&block, &self.columns, &self.spans).await.map(Some);
            }
            let mut size = self.hold(block).await?;
            while size < STEP_SIZE
                && let Some(block) = self.waiting.pop_front_if(|next| next.rows().len() < BLOCK_ROWS)
            {
                size += self.hold(block).await?;
            }
            self.release()?;
        }
        Ok(self.ready.pop_front())
    }

    /// Whether no row that is yet to be read comes before this key, or must be merged with it.
    fn is_complete(&self, key: &[u8]) -> bool {
        self.waiting
            .front()
            .map(Block::first)
            .is_none_or(|next: &Key| key < &**next || (!self.merges && key == &**next))
    }

    /// Returns its size.
    async fn hold(&mut self, block: Block) -> Result<usize> {
        let (order, wanted) = (&self.shape.order, self.columns.len());
        let rows = self.filter.read(&block, &[&self.columns[..], order].concat(), &self.spans).await?;
        let keys = Keys::new(&rows.columns()[wanted..], rows.num_rows())?;
        let size = rows.get_array_memory_size();
        self.memory.try_grow(size)?;
        self.held.push(Held { rows: rows.project(&(0..wanted).collect_vec())?, block, keys, next: 0, size });
        Ok(size)
    }

    /// Readies all rows whose keys are complete.
    fn release(&mut self) -> Result<()> {
        let mut held = std::mem::take(&mut self.held);
        held.sort_by_key(|held| held.block.file.segment().rank());
        let ends = held
            .iter()
            .map(|held| first_row(held.next..held.rows.num_rows(), |row| self.is_complete(held.keys.get(row))));
        let ends = ends.collect_vec();
        let parts = held.iter().zip(&ends).filter(|(held, end)| held.next < **end).collect_vec();
        let slices = parts.iter().map(|(held, end)| held.rows.slice(held.next, **end - held.next)).collect_vec();
        if let [(first, _), _, ..] = parts[..] {
            let rows = concat_batches(first.rows.schema_ref(), &slices)?;
            let keys = parts.iter().flat_map(|(held, end)| (held.next..**end).map(|row| held.keys.get(row)));
            first.block.file.counts().rows_sorted.add(rows.num_rows());
            self.ready.extend(reduce::sorted(&self.shape, &self.columns, &rows, keys, self.merges)?);
        } else {
            self.ready.extend(slices);
        }
        held.iter_mut().zip(ends).for_each(|(held, end)| held.next = end);
        held.retain(|held| held.next < held.rows.num_rows());
        self.memory.resize(held.iter().map(|held| held.size).sum());
        self.held = held;
        Ok(())
    }
}

/// Cuts adjacent runs into groups, each with so few that a block of each fits in `memory`.
pub fn groups(mut segments: &[Arc<Segment>], memory: usize) -> impl Iterator<Item = &[Arc<Segment>]> {
    std::iter::from_fn(move || {
        let mut held = 0;
        let fitting = runs(segments).enumerate().take_while(|(place, run)| {
            held += run.iter().map(|segment| segment.record.block_size).max().unwrap_or(0) + FOOTER_SIZE;
            held <= memory || *place < 2
        });
        segments.split_off(..fitting.map(|(_, run)| run.len()).sum::<usize>()).filter(|group| !group.is_empty())
    })
}

/// Writes adjacent runs of one tablet as one, which takes the rank of the newest.
pub async fn rewrite(table: &WarehouseTable, folder: &Folder, inputs: &[Arc<Segment>]) -> Result<Vec<Arc<Segment>>> {
    let (oldest, newest) = (&inputs[0].record, &inputs[inputs.len() - 1].record);
    let files = table.reader(Default::default())?.open_all(inputs, Caching::Bypass).await?;
    let blocks = files.iter().flat_map(Opened::blocks).collect();
    let (shape, memory) = (table.shape(), &folder.memory);
    let mut merge = Merge::new(shape, memory, blocks, shape.all(), vec![Key::default().span()], Filter::default());
    let mut writer = RunWriter::new(folder, newest.bucket);
    while let Some(batch) = merge.next().await? {
        writer.push(batch).await?;
    }
    let ranked = |mut segment: Segment| {
        (segment.record.versions, segment.record.run) = ((oldest.versions.0, newest.versions.1), newest.run);
        Arc::new(segment)
    };
    Ok(writer.finish().await?.into_iter().map(ranked).collect())
}
