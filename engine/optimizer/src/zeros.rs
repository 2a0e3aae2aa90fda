//! DataFusion gathers `x = 0 OR x = 1` into a list, in which it looks a float up by its bits. So a list that has one
//! zero is given the other.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub struct BothZeros;

impl OptimizerRule for BothZeros {
    fn name(&self) -> &str {
        "both_zeros"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            if !expr.exists(|part| Ok(missing_zero(part).is_some()))? {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            let completed = expr.transform(|mut part| {
                if let (Some(zero), Expr::InList(test)) = (missing_zero(&part), &mut part) {
                    test.list.push(zero);
                }
                Ok(Transformed::yes(part))
            });
            Ok(completed?.update_data(|expr| name.restore(expr)))
        })
    }
}

fn missing_zero(expr: &Expr) -> Option<Expr> {
    let Expr::InList(test) = expr else { return None };
    let opposite = test.list.iter().find_map(|item| match *item.as_literal()? {
        ScalarValue::Float32(Some(zero @ 0.0)) => Some(lit(-zero)),
        ScalarValue::Float64(Some(zero @ 0.0)) => Some(lit(-zero)),
        _ => None,
    });
    opposite.filter(|zero| !test.list.contains(zero))
}
