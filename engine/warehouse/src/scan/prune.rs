//! Finds the blocks that a scan must read, from coarse to fine, and cuts them into splits.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::split::Split;
use super::{Domain, Filter, Selection};
use crate::key::{self, Key, Keys, NULL, Span};
use crate::partition::Partition;
use crate::segment::{BLOCK_ROWS, Block, Opened, Reader};
use crate::shape::Shape;
use crate::{REQUESTS_AT_ONCE, Result};

/// Small enough to spread evenly over cores.
const SPLIT_ROWS: usize = 8 * BLOCK_ROWS;

pub struct Pruned {
    /// Those of the tablets that are left.
    pub segments: Vec<Arc<Opened>>,
    pub splits: Vec<Split>,
}

pub async fn prune(
    selection: &Selection,
    filter: &Filter,
    reader: &Arc<Reader>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<Pruned> {
    let shape = selection.table.shape();
    let count = |name: &'static str| MetricBuilder::new(metrics).global_counter(name);
    let (partitions_pruned, tablets_pruned) = (count("partitions_pruned"), count("tablets_pruned"));
    let (values, bucket_keys) = (filter.spans(&shape.partition_key), filter.points(&shape.bucket_key));
    let (mut opening, mut sizes, mut next) = (Vec::new(), Vec::new(), 0);
    for partition in &selection.partitions {
        let is_wanted = may_hold(partition, shape, filter, &values);
        partitions_pruned.add(usize::from(!is_wanted));
        let buckets = bucket_keys.as_ref().filter(|_| is_wanted).map(|keys| {
            keys.iter().map(|key| key::bucket_of(key, partition.record.buckets)).sorted().dedup().collect_vec()
        });
        tablets_pruned.add(buckets.as_ref().map_or(0, |buckets| partition.record.buckets as usize - buckets.len()));
        for tablet in partition.tablets() {
            if is_wanted && buckets.as_ref().is_none_or(|buckets| buckets.contains(&tablet[0].record.bucket)) {
                let caching = partition.caching(shape);
                opening.extend(
                    tablet
                        .iter()
                        .zip(next..)
                        .map(|(segment, number)| reader.open(Arc::clone(segment), number, caching)),
                );
                sizes.push(tablet.len());
            }
            next += tablet.len() as u32;
        }
    }
    let segments: Vec<_> = futures::stream::iter(opening).buffered(REQUESTS_AT_ONCE).try_collect().await?;

    let keys = Arc::new(filter.spans(&shape.order));
    let probes = shape.blooms.iter().filter_map(|columns| Some((columns, filter.points(columns)?))).collect_vec();
    let (by_bounds, by_bloom) = (count("rows_pruned_by_min_max"), count("rows_pruned_by_bloom"));
    let (mut rest, mut splits) = (segments.iter(), Vec::new());
    for size in sizes {
        let mut blocks = Vec::new();
        for file in rest.by_ref().take(size) {
            let mut left = file.blocks().collect_vec();
            let mut keep = |count: &Count, test: &dyn Fn(&Block) -> bool| {
                count.add(left.extract_if(.., |block| !test(block)).map(|block| block.rows().len()).sum());
                !left.is_empty()
            };
            let mut has_blocks =
                keep(&reader.counts.rows_outside_keys, &|block| keys.meets(block.first(), block.last()))
                    && keep(&by_bounds, &|block| filter.may_pass(block));
            for (columns, points) in &probes {
                if has_blocks && let Some(bloom) = file.bloom_on(columns).await? {
                    has_blocks = keep(&by_bloom, &|block| points.iter().any(|key| bloom[block.number].check(&**key)));
                }
            }
            blocks.append(&mut left);
        }
        splits.extend(if selection.merges() { by_keys(blocks, &keys) } else { by_rows(blocks, &keys) });
    }
    Ok(Pruned { segments, splits })
}

fn may_hold(partition: &Partition, shape: &Shape, filter: &Filter, values: &Domain) -> bool {
    let passes = |(value, column): (&Key, &usize)| filter.0.get(column).is_none_or(|domain| domain.meets(value, value));
    match &partition.listed[..] {
        [] => partition.spans.iter().any(|span| values.overlaps(span)),
        listed => listed.iter().any(|tuple| tuple.iter().zip(&shape.partition_key).all(passes)),
    }
}

impl Filter {
    /// By the bounds of the block's pages.
    pub fn may_pass(&self, block: &Block) -> bool {
        self.0.iter().all(|(column, domain)| {
            block.file.position(*column).map(|position| &block.index().pages[position]).is_none_or(|page| {
                (page.has_nulls && domain.meets(&[NULL], &[NULL]))
                    || page.bounds.as_ref().is_some_and(|(low, high)| domain.meets(low, high))
            })
        })
    }

    /// Exactly the block's rows that pass. A merge needs that, since other rows of a key that fails may have been
    /// pruned, and what is left of it would be a row that the table never had.
    pub async fn read(&self, block: &Block, columns: &[usize], spans: &[Span]) -> Result<RecordBatch> {
        let all_pass = |column: usize, domain: &Domain| {
            block.file.position(column).map(|position| &block.index().pages[position]).is_some_and(|page| {
                !page.has_nulls && page.bounds.as_ref().is_some_and(|(low, high)| domain.covers(low, high))
            })
        };
        let (tested, domains): (Vec<_>, Vec<_>) =
            self.0.iter().filter(|(column, domain)| !all_pass(**column, domain)).unzip();
        let rows = block.read(&[columns, &tested].concat(), spans).await?;
        if tested.is_empty() {
            return Ok(rows);
        }
        let mut passes = vec![true; rows.num_rows()];
        for (values, domain) in rows.columns()[columns.len()..].iter().zip(domains) {
            let keys = Keys::new([values], rows.num_rows())?;
            passes.iter_mut().zip(keys.iter()).for_each(|(passes, key)| *passes &= domain.meets(key, key));
        }
        Ok(filter_record_batch(&rows.project(&(0..columns.len()).collect_vec())?, &passes.into())?)
    }
}

impl Selection {
    pub fn merges(&self) -> bool {
        self.table.shape().model().merges_on_read() && !self.is_stored
    }
}

fn by_rows(blocks: Vec<Block>, keys: &Arc<Domain>) -> Vec<Split> {
    let (mut splits, mut rows) = (Vec::<Split>::new(), 0);
    for block in blocks {
        rows += block.rows().len();
        match splits.last_mut().filter(|_| rows <= SPLIT_ROWS) {
            Some(split) => split.blocks.push(block),
            None => {
                rows = block.rows().len();
                splits.push(Split { blocks: vec![block], keys: Arc::clone(keys) });
            }
        }
    }
    splits
}

/// Cuts between keys, so that no key's rows are parted. A block that spans a cut is on both sides of it.
fn by_keys(mut blocks: Vec<Block>, keys: &Domain) -> Vec<Split> {
    blocks.sort_by(|a, b| a.first().cmp(b.first()));
    let (mut splits, mut open, mut start, mut rows) = (Vec::new(), Vec::<Block>::new(), Key::default(), 0);
    let split = |blocks, window| Split { blocks, keys: Arc::new(keys.intersection(&Domain::new([window]))) };
    for block in blocks {
        let spans_cut = |other: &&Block| other.last() >= block.first();
        // What is read twice must stay a small share.
        if rows >= SPLIT_ROWS
            && rows >= 8 * open.iter().filter(spans_cut).map(|other| other.rows().len()).sum::<usize>()
        {
            let (shared, cut) = (open.iter().filter(spans_cut).cloned().collect(), block.first().clone());
            splits.push(split(std::mem::replace(&mut open, shared), std::mem::replace(&mut start, cut.clone())..cut));
            rows = 0;
        }
        rows += block.rows().len();
        open.push(block);
    }
    splits.extend((!open.is_empty()).then(|| split(open, start..Key::default().past())));
    splits
}
