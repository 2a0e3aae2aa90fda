//! DataFusion's filter pushdown keeps the tightest of a column's bounds, and misjudges one whose constant comes first:
//! of `x >= 5 AND 5 < x` it keeps the wrong one. So each filter is turned around just before that rule meets it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug, Default)]
pub struct ConstantsLast(PushDownFilter);

impl OptimizerRule for ConstantsLast {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        self.0.rewrite(with_filters_turned(plan)?, config)
    }
}

/// Those right below too, which the rule merges in one step.
fn with_filters_turned(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Filter(mut filter) = plan else { return Ok(plan) };
    filter.predicate = filter.predicate.transform_down(|term| Ok(turned(term)))?.data;
    if let LogicalPlan::Filter(_) = *filter.input {
        filter.input = Arc::new(with_filters_turned(Arc::unwrap_or_clone(filter.input))?);
    }
    Ok(LogicalPlan::Filter(filter))
}

fn turned(term: Expr) -> Transformed<Expr> {
    match term {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => Transformed::no(term),
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if left.as_literal().is_some()
                && right.try_as_col().is_some()
                && let Some(opposite) = op.swap() =>
        {
            Transformed::yes(binary_expr(*right, opposite, *left))
        }
        _ => Transformed::new(term, false, TreeNodeRecursion::Jump),
    }
}
