//! The live rows of one block, within some ranges of the sort key.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use skep_vector::{Page, Pages, Rows};

use super::Opened;
use super::index::BlockIndex;
use crate::Result;
use crate::key::{Encoder, Key, Span, first_row};
use crate::shape::Shape;

#[derive(Debug, Clone)]
pub struct Block {
    pub file: Arc<Opened>,
    pub number: usize,
}

impl Opened {
    /// Without those whose rows are all deleted.
    pub fn blocks(self: &Arc<Self>) -> impl Iterator<Item = Block> {
        let blocks = (0..self.index().blocks.len()).map(|number| Block { file: Arc::clone(self), number });
        blocks.filter(|block| self.segment().deleted.is_empty() || !self.segment().deleted.contains_range(block.rows()))
    }
}

impl Block {
    pub fn index(&self) -> &BlockIndex {
        &self.file.index().blocks[self.number]
    }

    /// As the segment numbers them.
    pub fn rows(&self) -> Range<u32> {
        self.index().first_row..self.index().first_row + self.index().rows
    }

    pub fn first(&self) -> &Key {
        &self.index().sorted.0
    }

    pub fn last(&self) -> &Key {
        &self.index().sorted.1
    }

    /// Those of some sorted spans of the sort key that it may have rows in.
    pub fn meets<'a>(&self, spans: &'a [Span]) -> &'a [Span] {
        let spans = &spans[spans.partition_point(|span| span.end <= *self.first())..];
        &spans[..spans.partition_point(|span| span.start <= *self.last())]
    }

    /// It may also give rows that are between two of the spans.
    pub async fn read(&self, columns: &[usize], spans: &[Span]) -> Result<RecordBatch> {
        let schema = Arc::new(self.file.shape().schema.project(columns)?);
        Ok(match self.pages(columns, spans).await? {
            Some(pages) => pages.into_batch(schema)?,
            None => RecordBatch::new_empty(schema),
        })
    }

    /// The same, still packed. `None` if no row is within the spans.
    pub async fn pages(&self, columns: &[usize], spans: &[Span]) -> Result<Option<Pages>> {
        let (shape, counts, numbers) = (self.file.shape(), self.file.counts(), self.rows());
        let span = self.narrowed(self.meets(spans)).await?;
        counts.rows_outside_keys.add(numbers.len() - span.len());
        if span.is_empty() {
            return Ok(None);
        }
        let stored: Vec<_> = columns.iter().copied().filter(|column| *column != shape.address()).collect();
        let mut pages = self.file.packed_pages(self.number, &stored).await?;
        if let Some(place) = columns.iter().position(|column| *column == shape.address()) {
            let addresses = numbers.clone().map(|row| i64::from(self.file.number) << 32 | i64::from(row));
            pages.insert(place, Page::Plain(Arc::new(Int64Array::from_iter_values(addresses))));
        }

        let (mut rows, mut deleted) =
            (Rows::Span(span.clone()), self.file.segment().deleted.range(numbers.clone()).peekable());
        if deleted.peek().is_some() {
            let mut is_live = vec![true; numbers.len()];
            deleted.for_each(|row| is_live[(row - numbers.start) as usize] = false);
            rows.retain(&is_live, |is_live| is_live);
            counts.rows_deleted.add(span.len() - rows.len());
        }
        Ok(Some(Pages { columns: pages, rows }))
    }

    /// The rows from the start of the first span to the end of the last.
    async fn narrowed(&self, spans: &[Span]) -> Result<Range<usize>> {
        let (Some(first), Some(last), all) = (spans.first(), spans.last(), 0..self.rows().len()) else {
            return Ok(0..0);
        };
        if first.start <= *self.first() && *self.last() < last.end {
            return Ok(all);
        }
        let pages = self.file.pages(self.number, &self.file.shape().order).await?;
        let keys = Encoder::new(&pages)?;
        let start = first_row(all.clone(), |row| keys.key(row) < first.start);
        Ok(start..first_row(start..all.end, |row| keys.key(row) < last.end))
    }
}

/// A segment's number, and a row in it.
pub fn split_address(address: i64) -> (usize, u32) {
    ((address >> 32) as usize, address as u32)
}

/// There may be no columns.
pub fn batch_of(shape: &Shape, columns: &[usize], arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(shape.schema.project(columns)?), arrays, &options)?)
}
