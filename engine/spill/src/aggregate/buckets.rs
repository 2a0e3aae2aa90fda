//! An aggregate's last step. States that do not fit go to buckets, and a bucket that does not fit is split again.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use futures::StreamExt;

use super::lone_group;
use super::table::{Layout, Source, Table};
use crate::batches::{rows_in, size};
use crate::memory::Budget;
use crate::operator::{Batches, Task};
use crate::spool::{Spool, Writer};

/// Each split goes by the next so many bits of the hash. By the last, all of a bucket's hashes are the same.
const BITS: u32 = 4;
const PIECE_SIZE: usize = 256 << 10;

pub fn results(task: Task, layout: Arc<Layout>, source: Source, input: Batches) -> Batches {
    Box::pin(try_stream! {
        let mut budget = Budget::new("Aggregate", &task.context);
        let mut waiting = vec![Work::Divisible { source, input, bits_used: 0 }];
        while let Some(work) = waiting.pop() {
            budget.set(0);
            let table = match work {
                Work::LoneGroup(states) => lone_group::table(&task, &layout, &states).await?,
                Work::Divisible { source, mut input, bits_used } => {
                    let mut table = Table::new(&layout)?;
                    if table.fill(&source, &mut input, &mut budget).await? {
                        let split = Split { task: &task, layout: &layout, bits_used, buckets: Default::default() };
                        waiting.extend(split.all(table, &source, input, &mut budget).await?);
                        continue;
                    }
                    table
                }
            };
            let results = table.into_results()?;
            budget.set(size(&results));
            for batch in task.output(results, budget.is_tight()) {
                yield batch?;
            }
        }
    })
}

enum Work {
    Divisible {
        source: Source,
        input: Batches,
        bits_used: u32,
    },
    /// Or, once in a great while, several whose keys have the same hash.
    LoneGroup(Spool),
}

struct Split<'a> {
    task: &'a Task,
    layout: &'a Arc<Layout>,
    bits_used: u32,
    buckets: [Option<Bucket>; 1 << BITS],
}

struct Bucket {
    writer: Writer,
    /// The hash of all of its rows, if they have the same.
    only_hash: Option<u64>,
}

impl Split<'_> {
    /// Writes a full table and the rest of its input. That still goes through a table, where a key's rows become one.
    async fn all(mut self, full: Table, source: &Source, mut input: Batches, budget: &mut Budget) -> Result<Vec<Work>> {
        self.write(full.into_states()?).await?;
        let mut has_more = true;
        while has_more {
            budget.set(0);
            let mut table = Table::new(self.layout)?;
            has_more = table.fill(source, &mut input, budget).await?;
            self.write(table.into_states()?).await?;
        }
        let bits_used = self.bits_used + BITS;
        let to_work = |Bucket { writer, only_hash }| {
            let states = writer.finish()?;
            Ok(match only_hash {
                Some(_) => Work::LoneGroup(states),
                None => Work::Divisible { source: Source::States, input: states.read()?.boxed(), bits_used },
            })
        };
        self.buckets.into_iter().flatten().map(to_work).collect()
    }

    async fn write(&mut self, states: RecordBatch) -> Result<()> {
        let hashes = hashes(self.layout.keys_of(&states), states.num_rows())?;
        let mut members: [Vec<u32>; 1 << BITS] = Default::default();
        for (row, hash) in hashes.iter().enumerate() {
            members[(hash.rotate_left(self.bits_used) >> (u64::BITS - BITS)) as usize].push(row as u32);
        }
        let piece_rows = rows_in(PIECE_SIZE, states.num_rows(), size(&states)).min(self.task.batch_rows());
        for (bucket, rows) in self.buckets.iter_mut().zip(members) {
            let Some(first) = rows.first().map(|row| hashes[*row as usize]) else { continue };
            let bucket = match bucket {
                Some(bucket) => bucket,
                None => {
                    let writer = self.task.writer(&self.layout.states, 2 * PIECE_SIZE)?;
                    bucket.insert(Bucket { writer, only_hash: Some(first) })
                }
            };
            bucket.only_hash = bucket.only_hash.filter(|only| rows.iter().all(|row| hashes[*row as usize] == *only));
            for piece in rows.chunks(piece_rows) {
                bucket.writer.write(&take_record_batch(&states, &UInt32Array::from(piece.to_vec()))?)?;
            }
            // Lets a cancel in.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// DataFusion's hash of several columns passes over NULLs, so that keys such as (1, NULL) and (NULL, 1) can be alike.
fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    const SEED: u64 = 0x5bd1_e995;
    const ODD_MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut all = vec![0_u64; rows];
    for key in keys {
        let mut own = vec![0; rows];
        create_hashes([key], &RandomState::with_seed(SEED), &mut own)?;
        for (hash, own) in all.iter_mut().zip(own) {
            *hash = (hash.rotate_left(29) ^ own).wrapping_mul(ODD_MIXER);
        }
    }
    Ok(all)
}
