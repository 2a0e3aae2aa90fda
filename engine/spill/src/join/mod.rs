//! Joins that go to disk when their build side outgrows memory.
//!
//! A build side that fits is joined whole ([`build`]): by an index if its keys are whole numbers ([`indexed`]), and else by
//! DataFusion. Otherwise both sides are scattered over files by their keys ([`spilled`]), and each pair of files goes through a join
//! of its own ([`pairs`]). No stream ever waits for memory, or for another stream's probe side.

mod bloom;
mod buckets;
mod build;
mod exec;
mod footprint;
mod indexed;
mod key_filter;
mod keys;
mod order;
mod pairs;
mod spilled;
mod terms;
mod work;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;

use exec::SpillingJoinExec;
use terms::Terms;

use crate::Plan;

type Expression = Arc<dyn PhysicalExpr>;

/// Replaces every hash, nested-loop and cross join.
pub fn spillable(plan: Plan) -> Result<Plan> {
    Ok(replace_joins(plan, true)?.data)
}

fn replace_joins(plan: Plan, is_order_needed: bool) -> Result<Transformed<Plan>> {
    let needs = order::needed_of_inputs(&plan, is_order_needed);
    let join = Terms::of(&plan).map(|terms| (terms, needs[1] && order::is_sorted(plan.children()[1])));
    let mut needs = needs.into_iter();
    let plan = plan.map_children(|input| replace_joins(input, needs.next().unwrap_or(true)))?;
    Ok(match join {
        Some((terms, keeps_order)) => Transformed::yes(Arc::new(SpillingJoinExec::new(plan.data, terms, keeps_order))),
        None => plan,
    })
}

/// `node` with its condition changed, if it is a nested-loop join that has one and has been made [`spillable`].
pub fn with_loop_filter(node: &Plan, change: impl FnOnce(Expression) -> Expression) -> Option<Plan> {
    let join = node.downcast_ref::<SpillingJoinExec>()?;
    Some(Arc::new(join.with_terms(join.terms().with_loop_filter(change)?)))
}
