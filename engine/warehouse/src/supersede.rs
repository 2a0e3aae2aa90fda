//! Finds the rows of a PRIMARY KEY table that newer rows replace.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use datafusion::common::HashSet;
use roaring::RoaringBitmap;

use crate::cache::Caching;
use crate::key::{Key, Keys};
use crate::segment::{BLOCK_ROWS, Block, Opened, Segment, runs, split_address};
use crate::{Result, WarehouseTable};

/// How many blocks' keys are in memory at a time. The other side is read once for each such group.
const BLOCKS_HELD: usize = 256;
/// For more keys than this, a block's bloom filter would pass one anyway.
const MAX_BLOOM_PROBES: usize = BLOCK_ROWS / 16;

/// For each of `older`, its live rows whose key a live row of `newer` has. All are of one tablet.
pub async fn superseded(
    table: &WarehouseTable,
    older: &[Arc<Segment>],
    newer: &[Arc<Segment>],
) -> Result<Vec<RoaringBitmap>> {
    let mut found = vec![RoaringBitmap::new(); older.len()];
    let rows = |side: &[Arc<Segment>]| side.iter().map(|segment| segment.live_rows()).sum::<u64>();
    if rows(older) == 0 || rows(newer) == 0 {
        return Ok(found);
    }
    let (reader, holds_older) = (table.reader(Default::default())?, rows(older) < rows(newer));
    let (held, probed) = if holds_older { (older, newer) } else { (newer, older) };
    let (held, probed) =
        (reader.open_all(held, Caching::Normal).await?, reader.open_all(probed, Caching::Normal).await?);

    // Keys that only grow, as those of most loads do, meet nothing.
    let all = || probed.iter().flat_map(Opened::blocks);
    let (low, high) =
        (all().map(|block| key_bounds(&block).0.clone()).min(), all().map(|block| key_bounds(&block).1.clone()).max());
    let may_meet =
        |block: &Block| Some(&key_bounds(block).1) >= low.as_ref() && Some(&key_bounds(block).0) <= high.as_ref();
    let blocks: Vec<_> = held.iter().flat_map(Opened::blocks).filter(may_meet).collect();
    for group in blocks.chunks(BLOCKS_HELD) {
        let mut pages = Vec::new();
        for block in group {
            pages.push(keys_of(block).await?);
        }
        let mut entries: Vec<_> =
            pages.iter().flat_map(|(keys, addresses)| keys.iter().zip(addresses.values())).collect();
        entries.sort();
        let present = entries.iter().map(|(key, _)| *key).collect();
        for file in &probed {
            probe(file, &entries, &present, |held, probed| {
                let (segment, row) = split_address(if holds_older { held } else { probed });
                found[segment].insert(row);
            })
            .await?;
        }
    }
    Ok(found)
}

/// Calls `meet` with the addresses of each entry and row that have one key. `present` has the same keys as
/// the sorted entries, and is far quicker to miss.
async fn probe(
    file: &Arc<Opened>,
    entries: &[(&[u8], &i64)],
    present: &HashSet<&[u8]>,
    mut meet: impl FnMut(i64, i64),
) -> Result<()> {
    let bloom = file.bloom_on(&file.shape().key).await?;
    for block in file.blocks().collect::<Vec<_>>() {
        let (low, high) = key_bounds(&block);
        let near = &entries[entries.partition_point(|(key, _)| *key < &**low)..];
        let near = &near[..near.partition_point(|(key, _)| *key <= &**high)];
        let bloom = bloom.as_ref().filter(|_| near.len() <= MAX_BLOOM_PROBES);
        if !near.iter().any(|(key, _)| bloom.is_none_or(|bloom| bloom[block.number].check(*key))) {
            continue;
        }
        let (keys, addresses) = keys_of(&block).await?;
        for (key, address) in keys.iter().zip(addresses.values()).filter(|(key, _)| present.contains(key)) {
            let equal =
                near[near.partition_point(|(other, _)| *other < key)..].iter().take_while(|(other, _)| *other == key);
            equal.for_each(|(_, held)| meet(**held, *address));
        }
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// The live rows that have one of these sorted keys, with all their columns and their addresses.
pub async fn rows_with(table: &WarehouseTable, segments: &[Arc<Segment>], keys: &[&[u8]]) -> Result<Vec<RecordBatch>> {
    let (shape, mut found) = (table.shape(), Vec::new());
    let files = table.reader(Default::default())?.open_all(segments, Caching::Normal).await?;
    for block in files.iter().flat_map(Opened::blocks).collect::<Vec<_>>() {
        let (low, high) = key_bounds(&block);
        let near = &keys[keys.partition_point(|key| *key < &**low)..];
        let near = &near[..near.partition_point(|key| *key <= &**high)];
        if near.is_empty() {
            continue;
        }
        let (stored, _) = keys_of(&block).await?;
        let is_wanted = BooleanArray::from_iter(stored.iter().map(|key| Some(near.binary_search(&key).is_ok())));
        if is_wanted.true_count() > 0 {
            let rows = block.read(&[shape.all(), vec![shape.address()]].concat(), &[Key::default().span()]).await?;
            found.push(filter_record_batch(&rows, &is_wanted)?);
        }
    }
    Ok(found)
}

/// Deletes the rows of one write's runs that its later runs replace. Halving reads each key a few times only.
pub async fn among(table: &WarehouseTable, segments: &mut [Arc<Segment>]) -> Result<()> {
    let mut parts: Vec<_> = runs(segments).map(<[_]>::len).collect();
    while parts.len() > 1 {
        let mut rest = &mut *segments;
        for [older, newer] in parts.as_chunks().0 {
            let (older, after) = rest.split_at_mut(*older);
            let (newer, after) = after.split_at_mut(*newer);
            let found = superseded(table, older, newer).await?;
            delete(older, found);
            rest = after;
        }
        parts = parts.chunks(2).map(|pair| pair.iter().sum()).collect();
    }
    Ok(())
}

pub fn delete(segments: &mut [Arc<Segment>], rows: Vec<RoaringBitmap>) {
    for (segment, rows) in segments.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
        Arc::make_mut(segment).deleted |= rows;
    }
}

fn key_bounds(block: &Block) -> &(Key, Key) {
    block.index().keyed.as_ref().unwrap_or(&block.index().sorted)
}

/// Of the live rows, with their addresses.
async fn keys_of(block: &Block) -> Result<(Keys, Int64Array)> {
    let shape = block.file.shape();
    let rows = block.read(&[&shape.key[..], &[shape.address()]].concat(), &[Key::default().span()]).await?;
    let (key, address) = rows.columns().split_at(shape.key.len());
    Ok((Keys::new(key, rows.num_rows())?, address[0].as_primitive::<Int64Type>().clone()))
}
