//! The steps of which a new plan is built.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinConstraint, NullEquality};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, Filter, Join, JoinType, LogicalPlan, Projection, lit};
use itertools::Itertools;

/// Gives out names that no column of the binder's has.
#[derive(Default)]
pub struct Names(Cell<usize>);

impl Names {
    pub fn fresh(&self, hint: &str) -> Column {
        let hint = hint.split('#').next().unwrap_or_default();
        Column::from_name(format!("{hint:.40}#v{}", self.0.replace(self.0.get() + 1)))
    }
}

/// Replaces the largest parts of an expression for which `replace` has a value.
pub fn replaced(expr: &Expr, mut replace: impl FnMut(&Expr) -> Option<Expr>) -> Option<Expr> {
    let done = expr.clone().transform_down(|part| {
        Ok(replace(&part).map_or(Transformed::no(part), |new| Transformed::new(new, true, TreeNodeRecursion::Jump)))
    });
    Some(done.ok()?.data)
}

/// The expression in terms of `known` values, and of the columns that stay as they are.
pub fn computed(expr: &Expr, known: &HashMap<Expr, Expr>, stays: &dyn Fn(&Column) -> bool) -> Option<Expr> {
    let mut is_complete = true;
    let computed = replaced(expr, |part| {
        let value = known.get(part).filter(|_| !matches!(part, Expr::Literal(..)));
        is_complete &= value.is_some()
            || match part {
                Expr::Column(column) => stays(column),
                other => !matches!(other, Expr::AggregateFunction(_)),
            };
        value.cloned()
    });
    computed.filter(|_| is_complete)
}

pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub fn project(input: LogicalPlan, outputs: impl IntoIterator<Item = (Column, Expr)>) -> Option<LogicalPlan> {
    let outputs = outputs.into_iter().map(|(column, value)| value.alias(column.name)).collect();
    Projection::try_new(outputs, Arc::new(input)).map(LogicalPlan::Projection).ok()
}

pub fn filter(input: LogicalPlan, terms: Vec<Expr>) -> Option<LogicalPlan> {
    match terms.into_iter().tree_reduce(Expr::and) {
        Some(condition) => Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter).ok(),
        None => Some(input),
    }
}

pub fn join(left: LogicalPlan, right: LogicalPlan, kind: JoinType, terms: Vec<Expr>) -> Option<LogicalPlan> {
    let condition = terms.into_iter().tree_reduce(Expr::and).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    let join = Join::try_new(left, right, Vec::new(), condition, kind, JoinConstraint::On, nulls, false);
    join.map(LogicalPlan::Join).ok()
}

/// Groups rows by the keys, which become columns of those names. Each aggregate call in `exprs` becomes a column too.
pub fn aggregate(
    input: LogicalPlan,
    mut keys: Vec<(Column, Expr)>,
    exprs: &mut [Expr],
    names: &Names,
) -> Option<LogicalPlan> {
    let group_by = keys.iter().map(|(column, _)| Expr::Column(column.clone())).collect_vec();
    let calls = exprs.iter().flat_map(calls_in).unique().collect_vec();
    // As in the binder's plans, an aggregate reads only columns.
    let mut column_for = |value: &mut Expr| {
        let place = keys.iter().position(|(_, known)| known == value).unwrap_or_else(|| {
            keys.push((names.fresh(""), value.clone()));
            keys.len() - 1
        });
        *value = Expr::Column(keys[place].0.clone());
    };
    let mut plain = calls.clone();
    for AggregateFunction { func, params } in &mut plain {
        let arguments = params.args.iter_mut().filter(|own| func.name() != "count" || own.as_literal().is_none());
        let order = params.order_by.iter_mut().map(|key| &mut key.expr);
        arguments.chain(params.filter.as_deref_mut()).chain(order).for_each(&mut column_for);
    }
    let input = if keys.is_empty() { input } else { project(input, keys)? };
    let (count, plain) = (group_by.len(), plain.into_iter().map(Expr::AggregateFunction).collect());
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), group_by, plain).ok()?);

    let results = columns_of(&plan).split_off(count);
    let results: HashMap<_, _> = calls.into_iter().map(Expr::AggregateFunction).zip(results).collect();
    for expr in exprs {
        *expr = computed(expr, &results, &|_| true)?;
    }
    Some(plan)
}

pub fn calls_in(expr: &Expr) -> Vec<AggregateFunction> {
    let mut calls = Vec::new();
    let _ = expr.apply(|part| {
        if let Expr::AggregateFunction(call) = part {
            calls.push(call.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    });
    calls
}
