//! Aggregates that outgrow memory.
//!
//! The first of an aggregate's two steps passes its states on whenever memory is full, and starts afresh. The last one
//! writes them to buckets by their keys' hash, and then finishes one bucket at a time.

mod buckets;
mod exchange;
mod first_step;
mod keys;
mod lone_group;
mod ordered;
mod table;
mod ungrouped;

use std::sync::Arc;

use arrow::datatypes::DataType::{LargeBinary, LargeList, List};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};
use futures::{StreamExt, TryStreamExt, stream};

use self::table::{Layout, Source};
use crate::Plan;
use crate::kernel::Kernel;
use crate::operator::{Batches, Strategy, Task};

/// An aggregate that has to keep no more groups than this is left as it is.
const FEW_GROUPS: usize = 8192;

pub fn strategy(node: &Plan) -> Result<Option<Strategy>> {
    let Some(aggregate) = node.downcast_ref::<AggregateExec>() else { return Ok(None) };
    let has_few_groups = aggregate.group_expr().is_true_no_grouping()
        || aggregate.limit_options().is_some_and(|options| options.limit <= FEW_GROUPS);
    let has_one_group_at_a_time = *aggregate.input_order_mode() == InputOrderMode::Sorted;
    if (has_few_groups || has_one_group_at_a_time) && !has_growing_states(aggregate)? {
        return Ok(None);
    }
    // A constant key counts as sorted too, but that is no order that the output has to keep.
    let keeps_order = *aggregate.input_order_mode() != InputOrderMode::Linear && node.output_ordering().is_some();
    Ok(match aggregate.mode().output_mode() {
        AggregateOutputMode::Final if keeps_order => Some(ordered::last_step),
        AggregateOutputMode::Final => Some(last_step),
        AggregateOutputMode::Partial if !keeps_order && first_step::suits_table(aggregate)? => {
            Some(first_step::in_table)
        }
        AggregateOutputMode::Partial => Some(first_step::in_kernel),
    })
}

/// Whether one group can take any amount of memory: for a list, a set or a bitmap.
fn has_growing_states(aggregate: &AggregateExec) -> Result<bool> {
    for function in aggregate.aggr_expr() {
        if function
            .state_fields()?
            .iter()
            .any(|field| matches!(field.data_type(), List(_) | LargeList(_) | LargeBinary))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn aggregate_of(task: &Task) -> Result<&AggregateExec> {
    task.original.downcast_ref().ok_or_else(|| internal_datafusion_err!("Not an aggregate"))
}

fn last_step(task: Task) -> Result<Batches> {
    let input = exchange::input(&task)?.boxed();
    unless_empty(task, input, buckets::results)
}

/// With no rows, some aggregates give a row and some do not, and DataFusion knows which.
fn unless_empty(task: Task, input: Batches, run: fn(Task, Arc<Layout>, Source, Batches) -> Batches) -> Result<Batches> {
    let (layout, source) = (Layout::of(aggregate_of(&task)?)?, Source::of(aggregate_of(&task)?)?);
    let output = async move {
        let mut input = input.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        Ok(match input.try_next().await? {
            Some(first) => run(task, layout, source, stream::iter([Ok(first)]).chain(input).boxed()),
            None => Kernel::start(&task)?.finish(),
        }) as Result<Batches>
    };
    Ok(stream::once(output).try_flatten().boxed())
}
