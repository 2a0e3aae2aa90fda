//! DataFusion merges two lists on one value as sets, and where nothing is left it answers with a constant, even for
//! NULL: `x IN (1, 2) AND x IN (3, 4)` becomes false. That does no harm where NULL and false both drop a row. Anywhere
//! else, lists that could meet are hidden from it.
//!
//! Their values are not compared, as two may become one while DataFusion simplifies them.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use skep_functions::{hidden, is_hidden};

type Rewritten = Result<Transformed<Expr>>;

/// Must come right before DataFusion's simplifier.
#[derive(Debug)]
pub struct ListsApart;

impl OptimizerRule for ListsApart {
    fn name(&self) -> &str {
        "lists_apart"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let names = NamePreserver::new(&plan);
        // A join's keys come first, and are values.
        let mut values = match &plan {
            LogicalPlan::Filter(_) | LogicalPlan::TableScan(_) => 0..0,
            LogicalPlan::Join(join) => 0..2 * join.on.len(),
            _ => 0..usize::MAX,
        };
        plan.map_expressions(|expr| {
            let is_value = values.next().is_some();
            if !expr.exists(|part| Ok(connective(part).is_some()))? {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            let rewritten = if is_value { in_value(expr) } else { in_filter(expr) };
            Ok(rewritten?.update_data(|expr| name.restore(expr)))
        })
    }
}

/// Only negated lists under an `OR` merge into true, so one of them may stay in each term.
fn in_filter(condition: Expr) -> Rewritten {
    let in_term = |term| {
        let mut has_negated = false;
        let in_test = |test| {
            in_value(test)?.transform_data(|test| {
                let may_be_negated = !matches!(test, Expr::InList(InList { negated: false, .. })) && shows_list(&test);
                Ok(hidden_if(may_be_negated && std::mem::replace(&mut has_negated, true), test))
            })
        };
        below(term, |part| connective(part).is_some(), in_test)
    };
    below(condition, |part| connective(part) == Some(Operator::And), in_term)
}

/// Leaves DataFusion no list beside another operand.
fn in_value(value: Expr) -> Rewritten {
    let in_operand = |operand| in_value(operand)?.transform_data(|it| Ok(hidden_if(shows_list(&it), it)));
    let in_chain = |chain| {
        let joint = connective(&chain);
        below(chain, |part| connective(part) == joint, in_operand)
    };
    below(value, |part| connective(part).is_none(), in_chain)
}

/// Rewrites the topmost parts that are not passed through.
fn below(expr: Expr, passes: impl Fn(&Expr) -> bool, mut rewrite: impl FnMut(Expr) -> Rewritten) -> Rewritten {
    let rewritten = expr.transform_down(|part| {
        if passes(&part) {
            return Ok(Transformed::no(part));
        }
        Ok(Transformed { tnr: TreeNodeRecursion::Jump, ..rewrite(part)? })
    });
    Ok(Transformed { tnr: TreeNodeRecursion::Continue, ..rewritten? })
}

fn hidden_if(is_wanted: bool, condition: Expr) -> Transformed<Expr> {
    if is_wanted { Transformed::yes(hidden(condition)) } else { Transformed::no(condition) }
}

/// A chain of `=` or `!=` may become a list too.
fn shows_list(expr: &Expr) -> bool {
    let is_equality = |part: &Expr| matches!(operator(part), Some(Operator::Eq | Operator::NotEq));
    shows(expr, |part| matches!(part, Expr::InList(_)))
        || shows(expr, |part| connective(part).is_some()) && shows(expr, is_equality)
}

fn shows(expr: &Expr, is_sought: impl Fn(&Expr) -> bool) -> bool {
    let end = expr.apply(|part| match part {
        _ if is_hidden(part) => Ok(TreeNodeRecursion::Jump),
        _ if is_sought(part) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    });
    matches!(end, Ok(TreeNodeRecursion::Stop))
}

fn connective(expr: &Expr) -> Option<Operator> {
    operator(expr).filter(Operator::is_logic_operator)
}

fn operator(expr: &Expr) -> Option<Operator> {
    if let Expr::BinaryExpr(BinaryExpr { op, .. }) = expr { Some(*op) } else { None }
}
