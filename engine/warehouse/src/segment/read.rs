//! Reads footers, pages and bloom filters. No byte is decoded before its checksum has matched.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use bytes::buf::Reader as BytesReader;
use bytes::{Buf, Bytes};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use skep_functions::convert;
use skep_metastore::warehouse::Extent;
use skep_store::Place;
use skep_vector::Page;

use super::Segment;
use super::index::{self, BloomIndex, INDEX_KEY, Index};
use crate::cache::{Caches, Caching};
use crate::shape::Shape;
use crate::{Error, REQUESTS_AT_ONCE, Result};

/// What the segments of one scan, write or compaction are read through. It needs no catalog.
#[derive(Debug)]
pub struct Reader {
    pub shape: Arc<Shape>,
    pub folder: Place,
    pub caches: Arc<Caches>,
    pub counts: Counts,
}

#[derive(Debug, Default)]
pub struct Counts {
    pub pages_read: Count,
    pub pages_cached: Count,
    pub bytes_read: Count,
    pub bytes_decoded: Count,
    pub read_time: Time,
    pub decode_time: Time,
    pub rows_outside_keys: Count,
    pub rows_deleted: Count,
    pub rows_sorted: Count,
}

impl Counts {
    pub fn shown_in(metrics: &ExecutionPlanMetricsSet) -> Self {
        let count = |name: &'static str| MetricBuilder::new(metrics).global_counter(name);
        let time = |name: &'static str| MetricBuilder::new(metrics).subset_time(name, 0);
        Self {
            pages_read: count("pages_read"),
            pages_cached: count("pages_cached"),
            // The client's progress shows the figure of this name.
            bytes_read: count("bytes_scanned"),
            bytes_decoded: count("bytes_decoded"),
            read_time: time("read_time"),
            decode_time: time("decode_time"),
            rows_outside_keys: count("rows_pruned_by_sort_key"),
            rows_deleted: count("rows_deleted"),
            rows_sorted: count("rows_merged"),
        }
    }
}

#[derive(Debug)]
struct Footer {
    index: Index,
    parquet: ArrowReaderMetadata,
}

#[derive(Debug)]
pub struct Opened {
    file: File,
    footer: Arc<Footer>,
    /// The upper half of its rows' addresses.
    pub number: u32,
}

#[derive(Debug)]
struct File {
    reader: Arc<Reader>,
    segment: Arc<Segment>,
    caching: Caching,
}

impl Reader {
    pub async fn open(self: &Arc<Self>, segment: Arc<Segment>, number: u32, caching: Caching) -> Result<Arc<Opened>> {
        let file = File { reader: Arc::clone(self), segment, caching };
        let footer = file.index_page(&file.segment.record.footer, parse_footer).await?;
        Ok(Arc::new(Opened { file, footer, number }))
    }

    /// They are numbered from 0.
    pub async fn open_all(self: &Arc<Self>, segments: &[Arc<Segment>], caching: Caching) -> Result<Vec<Arc<Opened>>> {
        let opening = segments.iter().zip(0..).map(|(segment, number)| self.open(Arc::clone(segment), number, caching));
        futures::stream::iter(opening.collect_vec()).buffered(REQUESTS_AT_ONCE).try_collect().await
    }
}

/// The footer, and its size in memory.
fn parse_footer(bytes: Bytes) -> ParquetResult<(Footer, usize)> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&bytes)?;
    let entry =
        metadata.file_metadata().key_value_metadata().into_iter().flatten().find(|entry| entry.key == INDEX_KEY);
    let json = entry.and_then(|entry| entry.value.as_deref()).unwrap_or_default();
    let index = serde_json::from_str(json).map_err(|error| ParquetError::External(error.into()))?;
    let size = metadata.memory_size() + 2 * json.len();
    Ok((Footer { index, parquet: ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())? }, size))
}

impl Opened {
    pub fn segment(&self) -> &Arc<Segment> {
        &self.file.segment
    }

    pub fn shape(&self) -> &Shape {
        &self.file.reader.shape
    }

    pub fn counts(&self) -> &Counts {
        &self.file.reader.counts
    }

    pub fn index(&self) -> &Index {
        &self.footer.index
    }

    pub fn place(&self) -> Place {
        self.file.place()
    }

    pub fn corrupt(&self, cause: impl ToString) -> Error {
        self.file.corrupt(cause)
    }

    /// Where the file has a column of the table. `None` if that was added later.
    pub fn position(&self, column: usize) -> Option<usize> {
        let (id, stored) = (self.shape().columns()[column].traits.id, &self.index().columns);
        stored
            .get(column)
            .is_some_and(|same| same.id == id)
            .then_some(column)
            .or_else(|| stored.iter().position(|other| other.id == id))
    }

    /// Whole pages of some of the table's columns.
    pub async fn pages(&self, block: usize, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        Ok(self.packed_pages(block, columns).await?.iter().map(Page::unpacked).try_collect()?)
    }

    /// The same, as the cache holds them.
    pub async fn packed_pages(&self, block: usize, columns: &[usize]) -> Result<Vec<Page>> {
        let (File { reader, segment, caching }, entry) = (&self.file, &self.index().blocks[block]);
        let (cache, offset) = (&reader.caches.pages, |position: usize| entry.pages[position].extent.bytes.start);
        let (mut found, mut missing) = (vec![None; entry.pages.len()], Vec::new());
        for position in columns.iter().filter_map(|column| self.position(*column)).sorted().dedup() {
            found[position] = cache.get(&segment.name, offset(position), *caching).map(|pages| pages[0].clone());
            if found[position].is_some() { reader.counts.pages_cached.add(1) } else { missing.push(position) }
        }
        if !missing.is_empty() {
            let extents = missing.iter().map(|position| &entry.pages[*position].extent).collect_vec();
            let starts = extents.iter().map(|extent| extent.bytes.start);
            let pieces = Pieces(starts.zip(self.file.fetch(&extents).await?).collect());
            let decoded = self.decode(block, &missing, pieces).map_err(|error| self.corrupt(error))?;
            for (position, page) in missing.into_iter().zip(decoded) {
                reader.counts.bytes_decoded.add(page.get_array_memory_size());
                let is_kept = *caching != Caching::Bypass && !cache.is_tiny();
                let page = if is_kept { Page::packed(page) } else { Page::Plain(page) };
                cache.put(&segment.name, offset(position), *caching, [page.clone()].into(), page.size());
                found[position] = Some(page);
            }
        }
        let page = |column: &usize| match self.position(*column).and_then(|position| found[position].as_ref()) {
            Some(page) if page.data_type() == self.shape().type_of(*column) => Ok(page.clone()),
            Some(page) => convert(&page.unpacked()?, self.shape().type_of(*column)).map(Page::Plain),
            None => self.shape().backfills[*column].to_array_of_size(entry.rows as usize).map(Page::Plain),
        };
        Ok(columns.iter().map(page).try_collect()?)
    }

    /// Checks the pages of a block that no column of the table leads to any more.
    pub async fn verify_dropped_columns(&self, block: usize) -> Result<()> {
        let used = self.shape().all().into_iter().filter_map(|column| self.position(column)).collect_vec();
        let dropped =
            self.index().blocks[block].pages.iter().enumerate().filter(|(position, _)| !used.contains(position));
        self.file.fetch(&dropped.map(|(_, page)| &page.extent).collect_vec()).await.map(drop)
    }

    fn decode(&self, block: usize, positions: &[usize], pieces: Pieces) -> ParquetResult<Vec<ArrayRef>> {
        let (_timer, parquet) = (self.counts().decode_time.timer(), &self.footer.parquet);
        let rows = self.index().blocks[block].rows as usize;
        let mut batches = ParquetRecordBatchReaderBuilder::new_with_metadata(pieces, parquet.clone())
            .with_row_groups(vec![block])
            .with_projection(ProjectionMask::roots(parquet.parquet_schema(), positions.iter().copied()))
            .with_batch_size(rows)
            .build()?;
        match batches.next().transpose()? {
            Some(batch) if batch.num_rows() == rows => Ok(batch.into_parts().1),
            _ => Err(ParquetError::General(format!("block {block} does not have its {rows} rows"))),
        }
    }

    /// A filter for each block.
    pub async fn bloom(&self, bloom: &BloomIndex) -> Result<Arc<Vec<Sbbf>>> {
        let parse = |mut bits: Bytes| {
            let size = bits.len();
            Ok((bloom.sizes.iter().map(|size| Sbbf::new(&bits.split_to(*size))).collect(), size))
        };
        self.file.index_page(&bloom.extent, parse).await
    }

    /// The same for some of the table's columns, if the file has a filter on exactly those.
    pub async fn bloom_on(&self, columns: &[usize]) -> Result<Option<Arc<Vec<Sbbf>>>> {
        let ids = self.shape().ids(columns);
        let Some(bloom) = self.index().blooms.iter().find(|bloom| bloom.columns == ids) else { return Ok(None) };
        self.bloom(bloom).await.map(Some)
    }
}

impl File {
    fn place(&self) -> Place {
        self.reader.folder.join(&self.segment.record.file)
    }

    fn corrupt(&self, cause: impl ToString) -> Error {
        let what = format!("The file {} of {}", self.place(), self.reader.shape.table.name);
        Error::Corrupt { what, cause: cause.to_string() }
    }

    async fn index_page<T: Any + Send + Sync>(
        &self,
        extent: &Extent,
        parse: impl FnOnce(Bytes) -> ParquetResult<(T, usize)>,
    ) -> Result<Arc<T>> {
        let (cache, name, offset) = (&self.reader.caches.indexes, &self.segment.name, extent.bytes.start);
        if let Some(Ok(known)) = cache.get(name, offset, self.caching).map(Arc::downcast) {
            self.reader.counts.pages_cached.add(1);
            return Ok(known);
        }
        let (page, size) = parse(self.fetch(&[extent]).await?.swap_remove(0)).map_err(|error| self.corrupt(error))?;
        let page = Arc::new(page);
        cache.put(name, offset, self.caching, Arc::clone(&page) as _, size);
        Ok(page)
    }

    async fn fetch(&self, extents: &[&Extent]) -> Result<Vec<Bytes>> {
        let (counts, place) = (&self.reader.counts, self.place());
        let _timer = counts.read_time.timer();
        let pieces = match place.read(&extents.iter().map(|extent| extent.bytes.clone()).collect_vec()).await {
            Ok(pieces) => pieces,
            Err(error) => {
                return Err(match place.file().await?.map(|file| file.size) {
                    None => Error::Missing(place.to_string()),
                    Some(size) if size == self.segment.size() => error.into(),
                    Some(size) => self.corrupt(format!("it has {size} bytes, and should have {}", self.segment.size())),
                });
            }
        };
        counts.pages_read.add(pieces.len());
        counts.bytes_read.add(pieces.iter().map(Bytes::len).sum());
        match extents.iter().zip(&pieces).find(|(extent, bytes)| !index::matches(extent, bytes)) {
            Some((Extent { bytes, .. }, _)) => {
                Err(self.corrupt(format!("the checksum of bytes {bytes:?} does not match")))
            }
            None => Ok(pieces),
        }
    }
}

/// The parts of a file that have been checked, by offset. The decoder can see no others.
struct Pieces(Vec<(u64, Bytes)>);

impl Pieces {
    fn from(&self, start: u64) -> ParquetResult<Bytes> {
        let piece = self.0.iter().find(|(offset, bytes)| (*offset..offset + bytes.len() as u64).contains(&start));
        let (offset, bytes) = piece.ok_or_else(|| ParquetError::General(format!("byte {start} is in no page")))?;
        Ok(bytes.slice((start - offset) as usize..))
    }
}

impl Length for Pieces {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Pieces {
    type T = BytesReader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.from(start)?.get_bytes(0, length)
    }
}
