//! Writes sorted rows as a run of segments.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::error::DataFusionError;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::KeyValue;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use itertools::Itertools;
use roaring::RoaringBitmap;
use skep_functions::Registers;
use skep_metastore::warehouse::{Extent, KeyModel, SegmentRecord};

use super::index::*;
use super::repeats::without_most_repeats;
use super::{BLOCK_ROWS, Folder, Segment};
use crate::key::{self, Encoder, Key, Keys};
use crate::shape::Shape;
use crate::{Error, Result};

/// Wide rows make a block of fewer rows. So does a worker with little memory, which must be able to merge two.
const BLOCK_SIZE: usize = 8 << 20;
/// A segment is made in memory, and ends with the block that reaches either of these.
const SEGMENT_SIZE: usize = 64 << 20;
const SEGMENT_ROWS: u32 = 1 << 20;
/// A longer value is cut, to serve as a page's bound.
const BOUND_SIZE: usize = 48;
const BLOOM_ERROR: f64 = 0.002;

pub struct RunWriter<'a> {
    folder: &'a Folder,
    bucket: u32,
    /// The rows of the next block, and the share of it that they fill.
    waiting: (Vec<RecordBatch>, f64),
    draft: Option<Draft>,
    segments: Vec<Segment>,
}

impl<'a> RunWriter<'a> {
    pub fn new(folder: &'a Folder, bucket: u32) -> Self {
        Self { folder, bucket, waiting: Default::default(), draft: None, segments: Vec::new() }
    }

    pub async fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        let width = batch.columns().iter().map(size_of_values).sum::<usize>() / batch.num_rows().max(1);
        let capacity = (BLOCK_SIZE.min(self.folder.merge_size / 2) / width.max(1)).clamp(1, BLOCK_ROWS) as f64;
        while batch.num_rows() > 0 {
            let room = ((1.0 - self.waiting.1) * capacity) as usize;
            let rows = room.min(batch.num_rows());
            self.waiting.0.push(batch.slice(0, rows));
            self.waiting.1 += rows as f64 / capacity;
            batch = batch.slice(rows, batch.num_rows() - rows);
            if rows == room {
                self.end_block().await?;
            }
        }
        Ok(())
    }

    /// The segments are durable. They have no versions yet.
    pub async fn finish(mut self) -> Result<Vec<Segment>> {
        self.end_block().await?;
        self.end_segment().await.map(|()| self.segments)
    }

    async fn end_block(&mut self) -> Result<()> {
        let (batches, _) = std::mem::take(&mut self.waiting);
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(()) };
        let shape = &self.folder.shape;
        let draft = match &mut self.draft {
            Some(draft) => draft,
            none => none.insert(Draft::new(shape, Arc::clone(&schema)).map_err(unwritable)?),
        };
        draft.add(shape, &concat_batches(&schema, &batches)?)?;
        if draft.rows >= SEGMENT_ROWS || draft.file.bytes_written() >= SEGMENT_SIZE {
            self.end_segment().await?;
        }
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn end_segment(&mut self) -> Result<()> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        let (rows, block_size) = (draft.rows, draft.block_size);
        let (bytes, footer) = draft.finish().map_err(unwritable)?;
        let file = self.folder.put(bytes).await?;
        let record = SegmentRecord { file, bucket: self.bucket, versions: (0, 0), run: 0, rows, block_size, footer };
        self.segments.push(Segment::new(record, RoaringBitmap::new()));
        Ok(())
    }
}

/// A view's buffers may hold far more than its own values.
fn size_of_values(column: &ArrayRef) -> usize {
    let lengths = column.as_string_view_opt().map(|texts| texts.views());
    match lengths.or(column.as_binary_view_opt().map(|sketches| sketches.views())) {
        Some(views) => views.iter().map(|view| size_of_val(view) + *view as u32 as usize).sum(),
        None => column.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

fn unwritable(error: ParquetError) -> Error {
    DataFusionError::from(error).into()
}

/// A segment in the making.
struct Draft {
    file: ArrowWriter<Vec<u8>>,
    rows: u32,
    block_size: usize,
    index: Index,
    sketches: Vec<Registers>,
    /// For each bloom filter of the table, its columns' ids and each block's bits.
    blooms: Vec<(Vec<u32>, Vec<Vec<u8>>)>,
}

impl Draft {
    fn new(shape: &Shape, schema: SchemaRef) -> std::result::Result<Self, ParquetError> {
        let properties = WriterProperties::builder()
            .set_compression(shape.options.compression)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true)
            .set_dictionary_page_size_limit(32 << 10);
        let column = |id| ColumnIndex { id, bounds: None, sketch: Key::default() };
        Ok(Self {
            file: ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?,
            rows: 0,
            block_size: 0,
            index: Index { columns: shape.ids(&shape.all()).into_iter().map(column).collect(), ..Index::default() },
            sketches: vec![Registers::new(SKETCH_BITS); shape.types.len()],
            blooms: shape.blooms.iter().map(|columns| (shape.ids(columns), Vec::new())).collect(),
        })
    }

    fn add(&mut self, shape: &Shape, block: &RecordBatch) -> Result<()> {
        let (columns, rows) = (block.columns(), block.num_rows());
        let extents = self.encode(block).map_err(unwritable)?;
        let mut pages = Vec::new();
        for (position, (values, extent)) in columns.iter().zip(extents).enumerate() {
            let mut bounds = None;
            if key::can_encode(values.data_type()) {
                let varied = without_most_repeats(values)?;
                let keys = Keys::new([&varied], varied.len())?;
                keys.iter().for_each(|key| self.sketches[position].add(key::hash(key)));
                bounds = keys.iter().minmax().into_option().map(shortened);
            }
            let whole = &mut self.index.columns[position].bounds;
            *whole = whole.take().into_iter().chain(bounds.clone()).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            pages.push(PageIndex { extent, has_nulls: values.null_count() > 0, bounds });
        }
        for (positions, (_, filters)) in shape.blooms.iter().zip(&mut self.blooms) {
            filters.push(bloom_filter(&Keys::of(columns, positions, rows)?).map_err(unwritable)?);
        }

        let order = Encoder::new(shape.order.iter().map(|position| &columns[*position]))?;
        let mut keyed = None;
        if shape.model() == KeyModel::Primary && shape.order != shape.key {
            let keys = Keys::of(columns, &shape.key, rows)?;
            keyed = keys.iter().minmax().into_option().map(|(low, high)| (Key(low.into()), Key(high.into())));
        }
        let sorted = (order.key(0), order.key(rows - 1));
        self.index.blocks.push(BlockIndex { first_row: self.rows, rows: rows as u32, sorted, keyed, pages });
        self.rows += rows as u32;
        self.block_size = self.block_size.max(columns.iter().map(size_of_values).sum());
        Ok(())
    }

    /// Writes a row group, and says where each column's page is.
    fn encode(&mut self, block: &RecordBatch) -> std::result::Result<Vec<Extent>, ParquetError> {
        self.file.write(block)?;
        self.file.flush()?;
        self.file.sync()?;
        let mut pages = vec![(u64::MAX, 0); block.num_columns()];
        if let Some(group) = self.file.flushed_row_groups().last() {
            for (leaf, chunk) in group.columns().iter().enumerate() {
                let (page, (start, size)) =
                    (&mut pages[group.schema_descr().get_column_root_idx(leaf)], chunk.byte_range());
                *page = (page.0.min(start), start + size);
            }
        }
        Ok(pages.into_iter().map(|(start, end)| extent(self.file.inner(), start..end)).collect())
    }

    /// The file, and its footer.
    fn finish(mut self) -> std::result::Result<(Bytes, Extent), ParquetError> {
        for (columns, filters) in self.blooms {
            let (start, bits) = (self.file.bytes_written() as u64, filters.concat());
            self.file.write_all(&bits)?;
            let extent = Extent { bytes: start..start + bits.len() as u64, checksum: crc32c::crc32c(&bits) };
            self.index.blooms.push(BloomIndex { columns, extent, sizes: filters.iter().map(Vec::len).collect() });
        }
        for (column, sketch) in
            self.index.columns.iter_mut().zip(&self.sketches).filter(|(column, _)| column.bounds.is_some())
        {
            column.sketch = Key(sketch.as_bytes().into());
        }
        let index = serde_json::to_string(&self.index).map_err(|error| ParquetError::External(error.into()))?;
        self.file.append_key_value_metadata(KeyValue::new(INDEX_KEY.into(), index));
        let start = self.file.bytes_written() as u64;
        let file = self.file.into_inner()?;
        let footer = extent(&file, start..file.len() as u64);
        Ok((file.into(), footer))
    }
}

fn shortened((low, high): (&[u8], &[u8])) -> (Key, Key) {
    // The cut ends before a byte that can be raised, so that it stays above the value.
    let high = match (BOUND_SIZE..high.len()).find(|at| high[*at] < key::PAST_ALL) {
        Some(cut) => Key(high[..cut].into()).past(),
        None => Key(high.into()),
    };
    (Key(low[..low.len().min(BOUND_SIZE)].into()), high)
}

fn bloom_filter(keys: &Keys) -> std::result::Result<Vec<u8>, ParquetError> {
    let (distinct, mut bits): (Vec<_>, _) = (keys.iter().unique().collect(), Vec::new());
    let mut filter = Sbbf::new_with_ndv_fpp(distinct.len() as u64, BLOOM_ERROR)?;
    distinct.into_iter().for_each(|key| filter.insert(key));
    filter.write_bitset(&mut bits).map(|()| bits)
}
