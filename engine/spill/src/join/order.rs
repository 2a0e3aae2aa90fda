//! The order of a probe side. DataFusion's hash join keeps it, and the optimizer counts on that: it leaves out sorts
//! above a join, and moves them below. Buckets lose it, so where it matters the rows are numbered and sorted again.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};
use futures::StreamExt;

use super::Plan;
use crate::feed::{Feed, batches};

/// For each input, whether the answer may depend on its order. Of an operator that is not known here, it may.
pub fn needed_of_inputs(plan: &Plan, is_own_needed: bool) -> Vec<bool> {
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let is_required = aggregate.required_input_ordering().iter().any(Option::is_some);
        vec![is_required || *aggregate.input_order_mode() != InputOrderMode::Linear]
    } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
        vec![sort.input().output_ordering().is_some()]
    } else if ignores_order(plan) {
        let is_needed = is_own_needed || plan.fetch().is_some();
        plan.maintains_input_order().into_iter().map(|is_kept| is_kept && is_needed).collect()
    } else {
        vec![true; plan.children().len()]
    }
}

fn ignores_order(plan: &Plan) -> bool {
    plan.is::<ProjectionExec>()
        || plan.is::<FilterExec>()
        || plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<HashJoinExec>()
        || plan.is::<NestedLoopJoinExec>()
        || plan.is::<CrossJoinExec>()
}

/// Also by a column that a projection has since dropped, which the plan's properties no longer tell.
pub fn is_sorted(plan: &Plan) -> bool {
    let mut inputs = plan.children().into_iter().zip(plan.maintains_input_order());
    plan.output_ordering().is_some() || inputs.any(|(input, is_kept)| is_kept && is_sorted(input))
}

/// Adds each row's number as the last column of `schema`.
pub fn numbered(rows: SendableRecordBatchStream, schema: &SchemaRef) -> SendableRecordBatchStream {
    let (wider, mut next) = (Arc::clone(schema), 0);
    let rows = rows.map(move |batch| {
        let (_, mut columns, count) = batch?.into_parts();
        columns.push(Arc::new(UInt64Array::from_iter_values(next..next + count as u64)));
        next += count as u64;
        Ok(RecordBatch::try_new(Arc::clone(&wider), columns)?)
    });
    batches(schema, rows)
}

/// Sorts by the last column.
pub fn restored(rows: SendableRecordBatchStream, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
    let schema = rows.schema();
    let last = schema.fields().len() - 1;
    let number = PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(last).name(), last)));
    crate::spillable(Arc::new(SortExec::new([number].into(), Feed::of(rows))))?.execute(0, context)
}
