//! A planned scan in a form that a process with no catalog can read, a share at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_metastore::TableName;
use skep_store::Address;

use super::split::Split;
use super::{Domain, Filter, Source};
use crate::cache::{Caches, Caching};
use crate::segment::{Block, Counts, Reader, Segment};
use crate::shape::PortableShape;
use crate::{Error, REQUESTS_AT_ONCE, Result};

/// For the footers that neighbouring splits have in common, and the key pages that a block reads twice.
const CACHE_SIZE: usize = 16 << 20;

/// What all shares have in common.
#[derive(Debug, Serialize, Deserialize)]
pub struct PortableScan {
    shape: PortableShape,
    folder: Address,
    columns: Vec<usize>,
    merges: bool,
    filter: Filter,
}

/// One scanner's splits, and only the segments that those read.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Share {
    /// By their numbers in rows' addresses.
    segments: BTreeMap<u32, Arc<Segment>>,
    splits: Vec<PortableSplit>,
}

#[derive(Debug, Serialize, Deserialize)]
struct PortableSplit {
    /// A segment's number, and a block's in it.
    blocks: Vec<(u32, usize)>,
    /// `None` for all that the filter allows.
    keys: Option<Arc<Domain>>,
}

impl Source {
    /// With a share for each scanner. The files stay only for as long as this source is kept.
    pub fn portable(&self) -> Result<(PortableScan, Vec<Share>)> {
        let mut shares = (0..self.scanners).map(|_| Share::default()).collect_vec();
        let (total, mut before) = (self.splits.iter().map(Split::rows).sum::<usize>(), 0);
        // Neighbours stay together. Taken in turn, every share would have a part of every segment.
        for split in self.splits.iter() {
            let share = &mut shares[(before + split.rows() / 2) * self.scanners / (total + 1)];
            for Block { file, .. } in &split.blocks {
                share.segments.entry(file.number).or_insert_with(|| Arc::clone(file.segment()));
            }
            let blocks = split.blocks.iter().map(|block| (block.file.number, block.number)).collect();
            share.splits.push(PortableSplit { blocks, keys: self.merges.then(|| Arc::clone(&split.keys)) });
            before += split.rows();
        }
        let scan = PortableScan {
            shape: self.table.shape().portable(),
            folder: self.table.folder()?.address(),
            columns: self.columns.clone(),
            merges: self.merges,
            filter: self.filter.clone(),
        };
        Ok((scan, shares))
    }

    pub fn table_name(&self) -> &TableName {
        &self.table.table().name
    }

    /// The stored size of the pages that it wants.
    pub fn bytes_to_read(&self) -> u64 {
        let stored = self.columns.iter().filter(|column| **column != self.table.shape().address()).collect_vec();
        let of_block = |block: &Block| {
            let positions = stored.iter().filter_map(|column| block.file.position(**column));
            let pages = positions.map(|position| &block.index().pages[position].extent.bytes);
            pages.map(|bytes| bytes.end - bytes.start).sum::<u64>()
        };
        self.splits.iter().flat_map(|split| &split.blocks).map(of_block).sum()
    }
}

impl PortableScan {
    pub fn read(
        self,
        Share { segments, splits }: Share,
        memory: Arc<dyn MemoryPool>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Self { shape, folder, columns, merges, filter } = self;
        let (shape, caches) = (Arc::new(shape.open()?), Arc::new(Caches::new(CACHE_SIZE)));
        let allowed = Arc::new(filter.spans(&shape.order));
        let (folder, counts) = (folder.open()?, Counts::shown_in(metrics));
        let reader = Arc::new(Reader { shape: Arc::clone(&shape), folder, caches, counts });
        let segments = Arc::new(segments);
        let splits = stream::iter(splits).then(move |PortableSplit { blocks, keys }| {
            let (reader, segments) = (Arc::clone(&reader), Arc::clone(&segments));
            let keys = keys.unwrap_or_else(|| Arc::clone(&allowed));
            async move { Ok::<_, Error>(Split { blocks: open(&reader, &segments, &blocks).await?, keys }) }
        });
        let schema = Arc::new(shape.schema.project(&columns)?);
        let pages = splits.map_ok(move |split| split.read(&shape, columns.clone(), merges.then_some(&filter), &memory));
        let pages = pages.try_flatten().try_filter(|pages| std::future::ready(!pages.rows.is_empty()));
        Ok(pages.map(move |pages| Ok(pages?.into_batch(Arc::clone(&schema))?)).boxed())
    }
}

async fn open(
    reader: &Arc<Reader>,
    segments: &BTreeMap<u32, Arc<Segment>>,
    blocks: &[(u32, usize)],
) -> Result<Vec<Block>> {
    let wanted =
        blocks.iter().filter_map(|(number, _)| segments.get_key_value(number)).unique_by(|(number, _)| **number);
    let opening = wanted.map(|(number, segment)| reader.open(Arc::clone(segment), *number, Caching::Normal));
    let files: Vec<_> = stream::iter(opening.collect_vec()).buffered(REQUESTS_AT_ONCE).try_collect().await?;
    let files: BTreeMap<_, _> = files.into_iter().map(|file| (file.number, file)).collect();
    let block = |(segment, number): &(u32, usize)| {
        let file = files.get(segment).filter(|file| *number < file.index().blocks.len());
        file.map(|file| Block { file: Arc::clone(file), number: *number }).ok_or_else(|| Error::Corrupt {
            what: format!("The scan of {}", reader.shape.table.name),
            cause: format!("it has no block {number} of segment {segment}"),
        })
    };
    blocks.iter().map(block).collect()
}
