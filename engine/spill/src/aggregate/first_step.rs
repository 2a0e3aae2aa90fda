//! The first of an aggregate's two steps.

use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use futures::{StreamExt, TryStreamExt};
use skep_vector::{Groups, batch_of};

use super::table::{self, Table};
use super::{exchange, unless_empty};
use crate::kernel::Kernel;
use crate::memory::Budget;
use crate::operator::{Batches, Task};

/// After so many rows it is plain whether keys repeat often enough to be worth gathering in this step.
const TRIAL_ROWS: usize = 1 << 18;

/// For keys that are quicker to number than to hash, and for accumulators whose size DataFusion gets wrong.
pub fn suits_table(aggregate: &AggregateExec) -> Result<bool> {
    let keys = aggregate.group_expr().group_schema(&aggregate.input().schema())?;
    Ok(Groups::can_number(&keys) && aggregate.limit_options().is_none()
        || aggregate.aggr_expr().iter().any(|function| table::keeps_views(function)))
}

pub fn in_table(task: Task) -> Result<Batches> {
    let task = exchange::with_usual_batches(task);
    let input = task.input()?.boxed();
    unless_empty(task, input, |task, layout, source, mut input| {
        let must_count = layout.functions.iter().any(|function| table::keeps_views(&function.call));
        let pays = move |table: &Table| {
            must_count || table.rows_seen < TRIAL_ROWS || table.group_count() < table.rows_seen / 10 * 9
        };
        Box::pin(try_stream! {
            let mut budget = Budget::new("Partial aggregate", &task.context);
            loop {
                let mut table = Table::new(&layout)?;
                let has_more = table.fill_while(pays, &source, &mut input, &mut budget).await?;
                let (has_paid, states) = (pays(&table), table.into_states()?);
                let states = batch_of(&task.original.schema(), states.columns().to_vec(), states.num_rows())?;
                for batch in task.output(states, budget.is_tight()) {
                    yield batch?;
                }
                budget.set(0);
                if !has_more {
                    return;
                } else if !has_paid {
                    break;
                }
            }
            // DataFusion can pass rows on as states without grouping them.
            let mut rest = through_kernel(task, input);
            while let Some(batch) = rest.try_next().await? {
                yield batch;
            }
        })
    })
}

pub fn in_kernel(task: Task) -> Result<Batches> {
    let task = exchange::with_usual_batches(task);
    let input = task.input()?.boxed();
    Ok(through_kernel(task, input))
}

fn through_kernel(task: Task, mut input: Batches) -> Batches {
    let mut budget = Budget::new("Partial aggregate", &task.context);
    Box::pin(try_stream! {
        let mut has_more = true;
        while has_more {
            let (mut kernel, mut overhead) = (Kernel::start(&task)?, None);
            has_more = false;
            while let Some(batch) = input.try_next().await? {
                for ready in kernel.push(batch.clone())? {
                    yield ready;
                }
                let overhead = *overhead.get_or_insert_with(|| table::overhead_of(kernel.size(), &batch));
                if kernel.is_satisfied() || !budget.holds_table(kernel.size(), overhead) {
                    has_more = !kernel.is_satisfied();
                    break;
                }
            }
            let mut states = kernel.finish();
            while let Some(batch) = states.try_next().await? {
                yield batch;
            }
            budget.set(0);
        }
    })
}
