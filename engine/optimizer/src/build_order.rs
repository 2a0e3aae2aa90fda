//! Keeps a plan from counting on the order of a join's build side.
//!
//! DataFusion takes a hash join's rows to be sorted by the probe side's order and then by the build side's, and leaves
//! out a sort on both. That is false where probe rows tie, and where the join spills.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, case, lit};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use itertools::Itertools;

use crate::Plan;

#[derive(Debug)]
pub struct HideBuildOrder;

impl PhysicalOptimizerRule for HideBuildOrder {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let hidden = plan.transform_up(|node| match node.downcast_ref::<HashJoinExec>() {
            Some(join)
                if matches!(join.join_type(), JoinType::Inner | JoinType::Right) && may_be_sorted(join.left())? =>
            {
                let inputs = vec![in_no_known_order(join.left())?, Arc::clone(join.right())];
                replace_children_if_necessary(node, inputs).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        });
        Ok(hidden?.data)
    }

    fn name(&self) -> &str {
        "HideBuildOrder"
    }

    /// The columns lose their metadata.
    fn schema_check(&self) -> bool {
        false
    }
}

/// A window's sort is added only later.
fn may_be_sorted(plan: &Plan) -> Result<bool> {
    plan.exists(|node| {
        Ok(node.output_ordering().is_some() || node.required_input_ordering().iter().any(Option::is_some))
    })
}

/// DataFusion knows nothing of the order of a CASE, and computes this one without a copy.
fn in_no_known_order(plan: &Plan) -> Result<Plan> {
    let schema = plan.schema();
    let columns = schema.fields().iter().enumerate().map(|(place, field)| -> Result<_> {
        let column: PhysicalExprRef = Arc::new(Column::new(field.name(), place));
        Ok((case(None, vec![(lit(true), Arc::clone(&column))], Some(column))?, field.name().clone()))
    });
    Ok(Arc::new(ProjectionExec::try_new(columns.try_collect::<_, Vec<_>, _>()?, Arc::clone(plan))?))
}
