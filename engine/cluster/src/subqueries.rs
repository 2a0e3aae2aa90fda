//! Turns scalar subqueries into joins. DataFusion would pass their values through memory, to operators that may be in
//! any stage.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, ident, lit};

/// For a plan from the binder, whose subqueries give at most one row, refer to no outer column, and are each a whole
/// item of a projection.
pub fn as_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut count = 0;
    let joined = plan.transform_up(|node| {
        let LogicalPlan::Projection(Projection { expr, mut input, schema, .. }) = node else {
            return Ok(Transformed::no(node));
        };
        let mut join = |expr: Expr| {
            let Expr::ScalarSubquery(subquery) = expr else { return Ok(Transformed::no(expr)) };
            count += 1;
            let name = format!("scalar#{count}#");
            let value =
                subquery.subquery.schema().columns().into_iter().map(|column| Expr::Column(column).alias(&name));
            let row = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery)).project(value)?.build()?;
            input = Arc::new(
                LogicalPlanBuilder::from(Arc::clone(&input)).join_on(row, JoinType::Left, [lit(true)])?.build()?,
            );
            Ok(Transformed::yes(ident(name)))
        };
        let items = expr.into_iter().map(|item| Ok(item.transform_up(&mut join)?.data)).collect::<Result<_>>()?;
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new_with_schema(items, input, schema)?)))
    });
    Ok(joined?.data)
}
