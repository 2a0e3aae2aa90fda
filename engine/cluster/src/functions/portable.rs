//! Refuses the plans that would not be the same on an executor.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, get_ordered_partition_by_indices};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

/// The plan, if an executor would run just that.
pub fn portable(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.apply(|node| {
        // Most of them are cut to 32 bits.
        let skip = node.downcast_ref::<GlobalLimitExec>().map(GlobalLimitExec::skip);
        if node.fetch().max(skip).is_some_and(|rows| u32::try_from(rows).is_err()) {
            return not_impl_err!("A LIMIT or OFFSET over {} on a cluster", u32::MAX);
        }
        if lacks_its_order(node)? {
            return not_impl_err!("A window whose order follows from a table's statistics on a cluster");
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(plan)
}

/// The optimizer drops the sort by a key that the bounds of a scan show to be constant. A scan that travels has none.
fn lacks_its_order(node: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    let (calls, input) = match (node.downcast_ref::<WindowAggExec>(), node.downcast_ref::<BoundedWindowAggExec>()) {
        (Some(whole), _) => (whole.window_expr(), whole.input()),
        (_, Some(sliding)) if sliding.input_order_mode == InputOrderMode::Sorted => {
            (sliding.window_expr(), sliding.input())
        }
        _ => return Ok(false),
    };
    let keys = calls.first().map(|call| call.partition_by()).unwrap_or_default();
    Ok(get_ordered_partition_by_indices(keys, input)?.len() < keys.len())
}
