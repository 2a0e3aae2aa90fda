//! A short way through the optimizer for a query that only picks rows and columns of one table.
//!
//! All of DataFusion's rules together take longer than finding a row by its key does, and only three can apply here.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, TableScan};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;

/// The scan under a plan that does nothing else.
pub fn scan_of_lookup(plan: &LogicalPlan) -> Option<&TableScan> {
    let is_column = |mut expr: &Expr| {
        while let Expr::Alias(alias) = expr {
            expr = &alias.expr;
        }
        matches!(expr, Expr::Column(_))
    };
    match plan {
        LogicalPlan::TableScan(scan) => Some(scan),
        LogicalPlan::Filter(filter) => scan_of_lookup(&filter.input),
        LogicalPlan::Projection(projection) if projection.expr.iter().all(is_column) => {
            scan_of_lookup(&projection.input)
        }
        _ => None,
    }
}

/// The places of the table's columns that a lookup compares with one value.
pub fn pinned_by_lookup(mut plan: &LogicalPlan) -> Vec<usize> {
    let mut pinned = Vec::new();
    loop {
        match plan {
            LogicalPlan::Filter(filter) => {
                pinned.extend(split_conjunction(&filter.predicate).into_iter().filter_map(pin))
            }
            LogicalPlan::Projection(table) if matches!(*table.input, LogicalPlan::TableScan(_)) => {
                return pinned.into_iter().filter_map(|column| table.schema.maybe_index_of_column(column)).collect();
            }
            _ => {}
        }
        let [input] = plan.inputs()[..] else { return Vec::new() };
        plan = input;
    }
}

fn pin(condition: &Expr) -> Option<&Column> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
    let value = if let Expr::Cast(cast) = &**left { &cast.expr } else { left };
    value.try_as_col().filter(|_| !right.any_column_refs())
}

/// It has no physical rules, so the scan must prune and split by itself.
pub fn for_lookups(full: &SessionState) -> SessionState {
    let mut config = full.config().clone();
    config.options_mut().optimizer.max_passes = 1;
    SessionStateBuilder::new_from_existing(full.clone())
        .with_config(config)
        .with_optimizer_rules(vec![
            Arc::new(SimplifyExpressions::new()),
            Arc::new(PushDownFilter::new()),
            Arc::new(OptimizeProjections::new()),
        ])
        .with_physical_optimizer_rules(Vec::new())
        .build()
}
