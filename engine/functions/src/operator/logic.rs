//! Three-valued logic.

use std::collections::HashSet;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use crate::Typed;
use crate::call::Call;
use crate::recipe::Tool;
use crate::registry::{Definition, define};
use crate::types::BOOLEAN;

pub const FUNCTIONS: &[Definition] = &[
    define("and(condition, ...)", "Whether all conditions hold.", |call| chain(call, Expr::and)),
    define("or(condition, ...)", "Whether any condition holds.", |call| chain(call, Expr::or)),
    define("not !(condition)", "The opposite of the condition.", |mut call| {
        call.coerce(0, &BOOLEAN)?;
        Ok(Typed::boolean(Expr::Not(Box::new(call.take(0).expr))))
    }),
    define("isnull(x)", "Whether x is NULL.", |mut call| Ok(Typed::boolean(call.take(0).expr.is_null()))),
    define("isnotnull(x)", "Whether x is not NULL.", |mut call| Ok(Typed::boolean(call.take(0).expr.is_not_null()))),
];

/// As a balanced tree, so that ten thousand terms are not ten thousand levels.
fn chain(mut call: Call, join: fn(Expr, Expr) -> Expr) -> Result<Typed> {
    call.coerce_all(&BOOLEAN)?;
    let (mut listed, mut terms) = (HashSet::new(), Vec::new());
    for term in std::mem::take(&mut call.arguments) {
        // DataFusion turns `x IN (1, 2) AND x IN (3, 4)` into false, even for NULL. It cannot see into a kernel.
        let is_repeated = listed_value(&term.expr, false).is_some_and(|value| !listed.insert(value.clone()));
        terms.push(if is_repeated { Tool::Opaque.call(BOOLEAN, [term]).expr } else { term.expr });
    }
    terms
        .into_iter()
        .tree_reduce(join)
        .map(Typed::boolean)
        .ok_or_else(|| internal_datafusion_err!("a chain has no terms"))
}

/// The value that a condition tests against a list, however that list is spelled.
fn listed_value(condition: &Expr, is_inside: bool) -> Option<&Expr> {
    match condition {
        Expr::InList(test) => Some(unwidened(&test.expr)),
        Expr::Not(inner) => listed_value(inner, is_inside),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::NotEq, .. }) if is_inside => {
            Some(unwidened(left))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            match [left, right].map(|side| side.any_column_refs()) {
                // A term such as `1 = 1` is folded away first.
                [false, _] => listed_value(right, is_inside),
                [_, false] => listed_value(left, is_inside),
                _ => listed_value(left, true).filter(|value| listed_value(right, true) == Some(value)),
            }
        }
        _ => None,
    }
}

/// DataFusion takes its own casts off before it merges lists.
fn unwidened(value: &Expr) -> &Expr {
    if let Expr::Cast(cast) = value { unwidened(&cast.expr) } else { value }
}
