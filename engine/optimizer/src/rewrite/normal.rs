//! One spelling for expressions that have the same value.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};
use skep_functions::{Typed, types};

use super::block::Block;

/// Columns that conditions make equal in every row. Each is spelled as the first of its kind.
#[derive(Default)]
pub struct Equals(HashMap<Column, Column>);

impl Equals {
    pub fn of(conditions: &[Expr], block: &Block) -> Self {
        let mut equals = Self::default();
        for (left, right) in conditions.iter().filter_map(sides_of_equality) {
            // `0.0` equals `-0.0`, but cannot stand for it.
            if let (Expr::Column(a), Expr::Column(b)) = (left, right)
                && block.type_of(left).is_some_and(|own| !types::contains(&own, DataType::is_floating))
            {
                let mut both = [equals.first(a).clone(), equals.first(b).clone()];
                both.sort();
                let [first, second] = both;
                equals.0.values_mut().filter(|own| **own == second).for_each(|own| own.clone_from(&first));
                equals.0.insert(second, first);
            }
        }
        equals
    }

    fn first<'a>(&'a self, column: &'a Column) -> &'a Column {
        self.0.get(column).unwrap_or(column)
    }

    pub fn normal(&self, expr: &Expr) -> Option<Expr> {
        let normal = expr.clone().transform_up(|part| {
            Ok(Transformed::yes(match part {
                Expr::Column(column) => Expr::Column(self.first(&column).clone()),
                other => ordered(folded(other)),
            }))
        });
        Some(normal.ok()?.data)
    }

    pub fn all(&self, exprs: &[Expr]) -> Option<Vec<Expr>> {
        exprs.iter().map(|expr| self.normal(expr)).collect()
    }

    /// For the terms of a filter, to which NULL and false are the same.
    pub fn conditions(&self, terms: &[Expr]) -> Option<Vec<Expr>> {
        let plain = |term: Expr| match sides_of_equality(&term) {
            Some((left, right)) if left == right => left.clone().is_not_null(),
            _ => term,
        };
        Some(self.all(terms)?.into_iter().map(plain).filter(|term| *term != lit(true)).collect())
    }
}

fn sides_of_equality(condition: &Expr) -> Option<(&Expr, &Expr)> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some((left, right)),
        _ => None,
    }
}

/// A constant that fails stays as it is, since the query may never need its value.
fn folded(expr: Expr) -> Expr {
    let is_constant = |operand: &Expr| operand.as_literal().is_some();
    let can_fold = match &expr {
        Expr::Cast(cast) => is_constant(&cast.expr),
        Expr::Negative(operand) | Expr::Not(operand) => is_constant(operand),
        Expr::BinaryExpr(binary) => is_constant(&binary.left) && is_constant(&binary.right),
        Expr::ScalarFunction(call) => call.args.iter().all(is_constant),
        _ => false,
    };
    let value = Typed::new(expr, DataType::Null);
    match can_fold.then(|| value.constant()) {
        Some(Ok(Some(constant))) => Expr::Literal(constant, None),
        _ => value.expr,
    }
}

/// Puts a constant last and two columns in order, and makes `count(*)` of a count of any constant.
fn ordered(expr: Expr) -> Expr {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let is_reversed = match (&*left, &*right) {
                (Expr::Column(left), Expr::Column(right)) => left > right,
                (left, _) => left.as_literal().is_some(),
            };
            let swapped = match op {
                Operator::Eq | Operator::NotEq | Operator::Plus | Operator::Multiply => Some(op),
                Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq | Operator::IsNotDistinctFrom => {
                    op.swap()
                }
                _ => None,
            };
            match swapped.filter(|_| is_reversed) {
                Some(swapped) => binary_expr(*right, swapped, *left),
                None => Expr::BinaryExpr(BinaryExpr { left, op, right }),
            }
        }
        Expr::AggregateFunction(mut call) if call.func.name() == "count" && !call.params.distinct => {
            if matches!(&call.params.args[..], [Expr::Literal(value, _)] if !value.is_null()) {
                call.params.args = vec![lit(1_i64)];
            }
            Expr::AggregateFunction(call)
        }
        other => other,
    }
}
