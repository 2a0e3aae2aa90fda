//! Sorts as many rows as fit, writes them out as a run, and in the end merges the runs.

use std::collections::VecDeque;
use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use futures::{StreamExt, TryStreamExt};

use crate::Plan;
use crate::batches::{compact, rows_in, size};
use crate::kernel::Kernel;
use crate::memory::Budget;
use crate::operator::{Batches, Strategy, Task};
use crate::spool::Spool;

/// Each is an open file.
const MAX_RUNS: usize = 128;
const MAX_MERGE_WIDTH: usize = 64;

pub fn strategy(node: &Plan) -> Result<Option<Strategy>> {
    let Some(sort) = node.downcast_ref::<SortExec>() else { return Ok(None) };
    let is_sorted = sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())?;
    Ok((!is_sorted).then_some(run as Strategy))
}

fn run(task: Task) -> Result<Batches> {
    let sort = task.original.downcast_ref::<SortExec>().ok_or_else(|| internal_datafusion_err!("Not a sort"))?;
    let (input, budget) = (task.input()?.boxed(), Budget::new("Sort", &task.context));
    let sorter = Sorter {
        task: Task { original: Arc::new(sort.with_fetch(None)), ..task.clone() },
        sort: sort.clone(),
        budget,
        runs: VecDeque::new(),
        piece_size: 0,
    };
    Ok(if sort.fetch().is_some() { sorter.top(task, input) } else { sorter.sorted(input) })
}

struct Sorter {
    /// For the sort without its limit.
    task: Task,
    sort: SortExec,
    budget: Budget,
    runs: VecDeque<Spool>,
    piece_size: usize,
}

impl Sorter {
    /// Keeps the best rows in DataFusion's heap while that fits. If it does not, they are sorted with those to come.
    fn top(mut self, limited: Task, mut input: Batches) -> Batches {
        // The heap is compacted when it holds twenty batches of rows that it does not use.
        let most_rows = self.limit().saturating_mul(2).saturating_add(22 * limited.batch_rows());
        Box::pin(try_stream! {
            let mut heap = Kernel::start(&limited)?;
            let (mut row_size, mut fits) = (0, true);
            while fits && !heap.is_satisfied() {
                let Some(batch) = input.try_next().await? else { break };
                heap.push(batch.clone())?;
                // Measuring takes a pass over the strings, so it waits until the heap's own count is refused.
                if !self.budget.asks(heap.size()) {
                    row_size = row_size.max(size(&batch).div_ceil(batch.num_rows().max(1)));
                    fits = self.budget.holds(heap.size().min(most_rows.saturating_mul(row_size + 64)));
                }
            }
            let mut output = if fits || heap.is_satisfied() {
                drop(input);
                self.giving(heap.finish())
            } else {
                self.sorted(heap.finish().chain(input).boxed())
            };
            while let Some(batch) = output.try_next().await? {
                yield batch;
            }
        })
    }

    fn sorted(mut self, mut input: Batches) -> Batches {
        Box::pin(try_stream! {
            let (mut kernel, mut held) = (Kernel::start(&self.task)?, 0);
            while let Some(batch) = input.try_next().await? {
                // Sorting takes a second copy of the keys, and a place for each row.
                held += 2 * size(&batch) + 8 * batch.num_rows();
                kernel.push(compact(batch)?)?;
                if !self.budget.holds(held) {
                    self.piece_size = self.piece_size.max((held / 128).clamp(32 << 10, 1 << 20));
                    self.add_run(kernel.finish()).await?;
                    if self.runs.len() >= MAX_RUNS {
                        self.merge_down_to(MAX_RUNS / 2).await?;
                    }
                    (kernel, held) = (Kernel::start(&self.task)?, 0);
                    self.budget.set(0);
                }
            }
            drop(input);
            let mut rows = kernel.finish();
            if !self.runs.is_empty() {
                self.add_run(rows).await?;
                let width = self.reserve_for_merge();
                self.merge_down_to(width).await?;
                self.reserve_for_merge();
                rows = self.merged(self.runs.len())?;
            }
            let mut output = self.giving(rows);
            while let Some(batch) = output.try_next().await? {
                yield batch;
            }
        })
    }

    /// Keeps the memory until the last row has been taken.
    fn giving(self, rows: Batches) -> Batches {
        let (mut rows, budget) = (first(rows, self.limit()), self.budget);
        Box::pin(try_stream! {
            while let Some(batch) = rows.try_next().await? {
                yield if budget.is_tight() { compact(batch)? } else { batch };
            }
        })
    }

    fn limit(&self) -> usize {
        self.sort.fetch().unwrap_or(usize::MAX)
    }

    async fn add_run(&mut self, rows: Batches) -> Result<()> {
        let mut writer = self.task.writer(&self.task.original.schema(), self.piece_size)?;
        let mut rows = first(rows, self.limit());
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch)?;
            // Lets a cancel in.
            tokio::task::yield_now().await;
        }
        self.runs.push_back(writer.finish()?);
        Ok(())
    }

    /// Merges the oldest runs, which are the shortest.
    async fn merge_down_to(&mut self, count: usize) -> Result<()> {
        while self.runs.len() > count {
            let width = self.reserve_for_merge().min(self.runs.len() - count + 1);
            let merged = self.merged(width)?;
            self.add_run(merged).await?;
        }
        Ok(())
    }

    /// How many of the first runs can be merged at once. Two always can.
    fn reserve_for_merge(&mut self) -> usize {
        let (mut width, mut needed) = (0, 0);
        for run in self.runs.iter().take(MAX_MERGE_WIDTH) {
            // A piece as it is read, as it is decoded, its keys, and the one before it.
            let with_this = needed + 4 * run.largest_piece;
            if width >= 2 && !self.budget.asks(with_this) {
                break;
            }
            (width, needed) = (width + 1, with_this);
        }
        self.budget.set(needed);
        width
    }

    /// Takes the first runs.
    fn merged(&mut self, width: usize) -> Result<Batches> {
        let runs = Vec::from_iter(self.runs.drain(..width));
        let (rows, size) = (runs.iter().map(|run| run.rows).sum(), runs.iter().map(|run| run.size).sum());
        let counted_already: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merge = StreamingMergeBuilder::new()
            .with_streams(runs.iter().map(Spool::read).collect::<Result<_>>()?)
            .with_schema(self.task.original.schema())
            .with_expressions(self.sort.expr())
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(rows_in(4 * self.piece_size, rows, size).min(self.task.batch_rows()))
            .with_reservation(MemoryConsumer::new("Merge").register(&counted_already));
        Ok(merge.build()?.boxed())
    }
}

fn first(mut rows: Batches, mut count: usize) -> Batches {
    Box::pin(try_stream! {
        while count > 0 {
            let Some(batch) = rows.try_next().await? else { break };
            let taken = batch.num_rows().min(count);
            count -= taken;
            yield batch.slice(0, taken);
        }
    })
}
