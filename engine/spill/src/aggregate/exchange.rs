//! Keeps large states from piling up between an aggregate's two steps.
//!
//! RepartitionExec gathers rows, in no reservation, until it has a batch of them. Where a row is a set of a million
//! values, that is far too many. It has no setting of its own, so it is told that a batch is one row.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::repartition::RepartitionExec;

use super::{aggregate_of, has_growing_states};
use crate::kernel::derived;
use crate::operator::{SpillingExec, Task};

/// The context for all that is below the exchange.
struct Usual(Arc<TaskContext>);

/// Of the last step.
pub fn input(task: &Task) -> Result<SendableRecordBatchStream> {
    let first_step = (task.child().downcast_ref::<RepartitionExec>())
        .filter(|exchange| !exchange.preserve_order())
        .and_then(|exchange| exchange.input().downcast_ref::<SpillingExec>())
        .and_then(|below| below.original.downcast_ref::<AggregateExec>())
        .filter(|below| below.mode().output_mode() == AggregateOutputMode::Partial);
    if first_step.is_none() || !has_growing_states(aggregate_of(task)?)? {
        return task.input();
    }
    let usual = Arc::new(Usual(Arc::clone(&task.context)));
    let config = task.context.session_config().clone().with_batch_size(1).with_extension(usual);
    task.input_in(derived(&task.context, config, task.context.runtime_env()))
}

/// For the first step.
pub fn with_usual_batches(task: Task) -> Task {
    match task.context.session_config().get_extension::<Usual>() {
        Some(usual) => Task { context: Arc::clone(&usual.0), ..task },
        None => task,
    }
}
