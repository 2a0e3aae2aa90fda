//! Reads a scan's files through the cache of decoded pages.
//!
//! An entry is one column of one row group, as the table declares it. DataFusion's reader decodes what is not there. While
//! the cache has nothing of a row group and wants nothing of it, that reader may also skip pages.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use chrono::{TimeDelta, Utc};
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSource};
use datafusion::execution::TaskContext;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::{Count, MetricBuilder};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use skep_vector::{Caching, Page, PageCache, PageStream, Paged, Pages, Room, Rows, measured, renumbered};

use super::Footer;
use super::bounds::Bounds;
use super::source::Source;
use crate::Error;
use crate::columnar::evolution::locate;
use crate::columnar::footers;

/// A guess, for asking the cache before a column is decoded.
const BYTES_PER_VALUE: usize = 4;
/// Some file systems keep times to the second, so a file that is younger could change again and look the same.
const SETTLING_TIME: TimeDelta = TimeDelta::seconds(2);

/// `None` unless it is a scan of Parquet files that reads them in their order.
pub fn through_cache(config: &FileScanConfig, cache: &Arc<PageCache>) -> Option<Arc<dyn Paged>> {
    let source = config.file_source().downcast_ref::<Source>().filter(|source| !source.is_reordered)?;
    let projection = source.projection().filter(|all| !all.iter().any(|one| is_volatile(&one.expr)))?;
    if cache.is_tiny() || config.limit.is_some() {
        return None;
    }
    let columns = projection.column_indices();
    let place = |column: usize| columns.partition_point(|other| *other < column);
    let outputs = projection.iter().map(|output| renumbered(&output.expr, place)).collect::<Result<_>>().ok()?;
    let schema = Arc::new(source.table_schema().table_schema().project(&columns).ok()?);
    let (config, source, cache) = (config.clone(), source.clone(), Arc::clone(cache));
    Some(Arc::new(Cached(Arc::new(Scan { config, source, cache, columns, schema, outputs }))))
}

struct Cached(Arc<Scan>);

struct Scan {
    config: FileScanConfig,
    source: Source,
    cache: Arc<PageCache>,
    /// Ascending positions in the table, so partition columns come last.
    columns: Vec<usize>,
    schema: SchemaRef,
    outputs: Vec<PhysicalExprRef>,
}

impl fmt::Debug for Cached {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.config.fmt(f)
    }
}

impl Paged for Cached {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.schema)
    }

    fn columns(&self) -> Vec<PhysicalExprRef> {
        self.0.outputs.clone()
    }

    fn is_preferred(&self) -> bool {
        true
    }

    fn read(&self, partition: usize, context: Arc<TaskContext>) -> Result<PageStream> {
        let (scan, metrics) = (Arc::clone(&self.0), self.0.source.metrics());
        let count = |name: &'static str| MetricBuilder::new(metrics).counter(name, partition);
        let files = scan.config.file_groups[partition].files().to_vec();
        let reader = Arc::new(Reader {
            batch_size: context.session_config().batch_size(),
            pruning: OnceLock::new(),
            pages_cached: count("pages_cached"),
            row_groups_skipped: count("row_groups_skipped"),
            scan,
            partition,
        });
        let pages = stream::iter(files).flat_map(move |file| Arc::clone(&reader).file(file));
        Ok(measured(pages.boxed(), metrics, partition))
    }
}

/// Of one partition.
struct Reader {
    scan: Arc<Scan>,
    partition: usize,
    batch_size: usize,
    /// It is made only once something has to be decoded.
    pruning: OnceLock<Option<Arc<PruningPredicate>>>,
    pages_cached: Count,
    row_groups_skipped: Count,
}

/// A column of a row group.
struct Chunk {
    /// Its place in the cache.
    place: u64,
    cached: Option<Arc<[Page]>>,
    /// The pages so far, if it is being decoded for the cache.
    gathered: Option<Vec<Page>>,
}

impl Reader {
    fn file(self: Arc<Self>, file: PartitionedFile) -> PageStream {
        Box::pin(try_stream! {
            let Scan { source, cache, columns, .. } = &*self.scan;
            let (table, object) = (source.table_schema(), &file.object_meta);
            let footer = footers::read::<Footer>(&source.origin, object).await?;
            let (declared, groups) = (table.file_schema().fields(), footer.metadata.row_groups());
            let positions = locate(declared, &footer.marked);
            let name: Arc<str> = format!("{} {object:?} {:?} {}", source.origin.url, source.zone, self.batch_size).into();
            let stored = &columns[..columns.partition_point(|column| *column < declared.len())];
            let hash_of = |column: &usize| BuildHasherDefault::<DefaultHasher>::default().hash_one((&declared[*column], positions[*column]));
            let hashes: Vec<_> = stored.iter().map(hash_of).collect();

            let is_settled = Utc::now() - object.last_modified > SETTLING_TIME;
            let (mut may_pass, mut uncached) = (None, Vec::new());
            for (number, group) in groups.iter().enumerate().filter(|(_, group)| is_in_range(group, &file)) {
                let places = hashes.iter().map(|hash| hash.wrapping_add(number as u64));
                let chunks = places.map(|place| Chunk { place, cached: cache.get(&name, place, Caching::Normal), gathered: None });
                let (mut chunks, rows) = (Vec::from_iter(chunks), group.num_rows().max(0) as usize);
                if chunks.is_empty() || chunks.iter().any(|chunk| chunk.cached.is_none()) {
                    let bounds = Bounds { footer: &footer, table, positions: &positions, partition_values: &file.partition_values };
                    if !may_pass.get_or_insert_with(|| self.may_pass(&bounds))[number] {
                        self.row_groups_skipped.add(1);
                        continue;
                    }
                    let size = rows.saturating_mul(BYTES_PER_VALUE);
                    let fits = is_settled && size.saturating_mul(chunks.len()) <= cache.room_size();
                    for chunk in chunks.iter_mut().filter(|chunk| chunk.cached.is_none()) {
                        chunk.gathered = (fits && cache.admits(&name, chunk.place, size)).then(Vec::new);
                    }
                    if chunks.iter().all(|chunk| chunk.cached.is_none() && chunk.gathered.is_none()) {
                        uncached.push(number);
                        continue;
                    }
                }
                let earlier = self.uncached(&file, groups.len(), &std::mem::take(&mut uncached))?;
                let mut all = earlier.chain(self.row_group(&file, &name, (number, groups.len()), rows, chunks));
                while let Some(pages) = all.try_next().await? {
                    yield pages;
                }
            }
            let mut rest = self.uncached(&file, groups.len(), &uncached)?;
            while let Some(pages) = rest.try_next().await? {
                yield pages;
            }
        })
    }

    /// For each row group.
    fn may_pass(&self, bounds: &Bounds) -> Vec<bool> {
        let source = &self.scan.source;
        let builder = || PruningPredicateBuilder::new().with_file_schema(Arc::clone(bounds.table.table_schema()));
        let pruning = self.pruning.get_or_init(|| builder().build(source.filter()?));
        let pruned = pruning.as_ref().and_then(|pruning| pruning.prune(bounds).ok());
        pruned.unwrap_or_else(|| vec![true; bounds.footer.metadata.num_row_groups()])
    }

    fn uncached(&self, file: &PartitionedFile, count: usize, groups: &[usize]) -> Result<PageStream> {
        if groups.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let source = self.scan.source.of_columns(&self.scan.columns, true, self.batch_size)?;
        Ok(self.decoded(&*source, file, count, groups)?.map_ok(Pages::from).boxed())
    }

    /// Some of a file's `count` row groups.
    fn decoded(
        &self,
        source: &dyn FileSource,
        file: &PartitionedFile,
        count: usize,
        groups: &[usize],
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut access = ParquetAccessPlan::new_none(count);
        groups.iter().for_each(|group| access.scan(*group));
        let opener =
            source.create_file_opener(Arc::clone(&self.scan.source.origin.store), &self.scan.config, self.partition)?;
        Ok(opener.open(file.clone().with_extension(access))?.try_flatten_stream().boxed())
    }

    fn row_group<'a>(
        &'a self,
        file: &'a PartitionedFile,
        name: &'a Arc<str>,
        (number, count): (usize, usize),
        rows: usize,
        mut chunks: Vec<Chunk>,
    ) -> BoxStream<'a, Result<Pages>> {
        Box::pin(try_stream! {
            let Scan { source, cache, columns, .. } = &*self.scan;
            let missing = columns.iter().zip(&chunks).filter(|(_, chunk)| chunk.cached.is_none());
            let missing: Vec<_> = missing.map(|(column, _)| *column).collect();
            let mut decoded = match missing[..] {
                [] => None,
                _ => Some(self.decoded(&*source.of_columns(&missing, false, self.batch_size)?, file, count, &[number])?),
            };
            let (mut room, stored_count) = (cache.room(), source.table_schema().file_schema().fields().len());
            for (page, start) in (0..rows).step_by(self.batch_size).enumerate() {
                let length = self.batch_size.min(rows - start);
                let mut fresh = Vec::new();
                if let Some(decoded) = &mut decoded {
                    let file = || source.origin.name_of(&file.object_meta);
                    let short = || Error::Invalid(format!("{} cannot be read: a row group lacks some of its {rows} rows", file()));
                    fresh = decoded.try_next().await?.filter(|batch| batch.num_rows() == length).ok_or_else(short)?.into_parts().1;
                }
                let mut pages = Vec::with_capacity(columns.len());
                let mut fresh = fresh.into_iter();
                for chunk in &mut chunks {
                    pages.extend(match &chunk.cached {
                        Some(cached) => Some(cached[page].clone()),
                        None => fresh.next().map(|array| chunk.gather(array, &mut room)),
                    });
                }
                for column in &columns[chunks.len()..] {
                    pages.push(Page::Plain(file.partition_values[column - stored_count].to_array_of_size(length)?));
                }
                self.pages_cached.add(chunks.len() - missing.len());
                yield Pages { columns: pages, rows: Rows::Span(0..length) };
            }
            for Chunk { place, gathered, .. } in chunks {
                if let Some(pages) = gathered {
                    let size = name.len() + pages.iter().map(Page::size).sum::<usize>();
                    cache.put(name, place, Caching::Normal, pages.into(), size);
                }
            }
        })
    }
}

impl Chunk {
    fn gather(&mut self, array: ArrayRef, room: &mut Room) -> Page {
        let Some(gathered) = &mut self.gathered else { return Page::Plain(array) };
        let page = Page::packed(array);
        if room.take(page.size()) {
            gathered.push(page.clone());
        } else {
            self.gathered = None;
        }
        page
    }
}

/// By DataFusion's rule, since its reader is given the same range.
fn is_in_range(group: &RowGroupMetaData, file: &PartitionedFile) -> bool {
    let start =
        group.columns().first().map_or(0, |first| first.dictionary_page_offset().unwrap_or(first.data_page_offset()));
    file.range.as_ref().is_none_or(|range| range.contains(start))
}
