//! Calls of functions and operators. A clause that the function does not honour is refused.

use std::cell::Cell;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result as DfResult, ScalarValue, internal_err};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use skep_functions::{Clauses, Function, Kind, Lambdas, Typed};

use super::Binder;
use super::names::{Deferred, Env};
use super::rows::{Field, all_of, columns_in};
use crate::ast::{self, ExprKind};
use crate::{HiveType, Result, suggestion};

const COMPARISONS: &[&str] = &["=", "==", "!=", "<>", "<", "<=", ">", ">=", "<=>", "between", "in"];

impl Binder<'_> {
    pub(super) fn function(&self, name: &str, at: usize) -> Result<Function> {
        let hint = || suggestion(name, skep_functions::names());
        skep_functions::find(name).map_or_else(|| self.invalid(format!("Invalid function '{name}'{}", hint()), at), Ok)
    }

    pub(super) fn call(&self, call: &ast::Call, at: usize, env: &Env) -> Result<Typed> {
        let (function, name) = (self.function(&call.name, at)?, &call.name);
        match (function.kind, &call.over) {
            (Kind::Aggregate, None) if name.starts_with("grouping") => self.grouping(call, at, env),
            (Kind::Scalar, None) => self.invoke(function, call, at, env),
            (Kind::Aggregate, None) => self.aggregate_call(function, call, at, env),
            (Kind::Aggregate | Kind::Window, Some(window)) => self.window_call(function, call, window, at, env),
            (Kind::Scalar, Some(_)) => self.refuse("OVER on a scalar function", at),
            (Kind::Window, None) => self.invalid(format!("{name} needs an OVER clause"), at),
            (Kind::Generator, _) => self
                .invalid(format!("{name} makes rows, so it must stand alone in a select list or a LATERAL VIEW"), at),
        }
    }

    /// Binds the arguments, and runs the function's rule on them.
    pub(super) fn invoke(&self, function: Function, call: &ast::Call, at: usize, env: &Env) -> Result<Typed> {
        let (mut arguments, mut names) = (Vec::new(), Vec::new());
        for argument in &call.arguments {
            let values = match &argument.kind {
                ExprKind::Star { qualifier, .. }
                    if qualifier.is_empty() && call.name == "count" && !call.is_distinct =>
                {
                    vec![(Typed::literal(1_i64), None)]
                }
                ExprKind::Star { qualifier, except } if call.name.starts_with(char::is_alphabetic) => self
                    .star(qualifier, except, argument.at, env)?
                    .into_iter()
                    .map(|field| (field.value, Some(field.label)))
                    .collect(),
                ExprKind::Lambda(..) if function.takes_lambdas() => vec![(Typed::literal(ScalarValue::Null), None)],
                _ => vec![(
                    self.expression(argument.unaliased().0, env)?,
                    argument.own_name().map(|name| name.written.clone()),
                )],
            };
            for (value, name) in values {
                arguments.push(value);
                names.push(name);
            }
        }
        if COMPARISONS.contains(&&*call.name) {
            drop_padding(&mut arguments, env);
        }
        let (order, ignore_nulls) = (Cell::new(self.sort_keys(&call.within_group, env)?), Cell::new(call.ignore_nulls));
        let clauses = Clauses {
            lambdas: Some(&Bodies { binder: self, arguments: &call.arguments, env }),
            order: Some(&order),
            is_distinct: call.is_distinct,
            ignore_nulls: Some(&ignore_nulls),
            names: &names,
        };
        let value = function.call(self.context, arguments, clauses)?;
        let is_aggregate = function.kind == Kind::Aggregate;
        let unhonoured = [
            ("DISTINCT", call.is_distinct && !is_aggregate),
            ("FILTER", call.filter.is_some() && !is_aggregate),
            ("WITHIN GROUP", !order.take().is_empty()),
            ("IGNORE NULLS or RESPECT NULLS", ignore_nulls.get().is_some()),
        ];
        match unhonoured.iter().find(|(_, is_given)| *is_given) {
            Some((clause, _)) => self.refuse(format!("{clause} with {}", call.name), at),
            None => Ok(value),
        }
    }

    fn aggregate_call(&self, function: Function, call: &ast::Call, at: usize, env: &Env) -> Result<Typed> {
        let Some(aggregates) = env.aggregates else {
            return self.invalid(format!("The aggregate {} cannot be used in {}", call.name, env.clause), at);
        };
        let inside =
            Env { clause: "an aggregate", first_aliases: &[], groups: None, aggregates: None, windows: None, ..*env };
        let filter = call.filter.as_ref().map(|filter| self.condition(filter, &inside)).transpose()?;
        let filter = all_of(filter.into_iter().chain(env.only.cloned())).map(Box::new);
        let value = self.invoke(function, call, at, &inside)?;

        let read = columns_in(&value.expr);
        if read.iter().any(|column| aggregates.borrow().iter().any(|(known, _)| known == column)) {
            return self.invalid(format!("The aggregate {} cannot be given another aggregate", call.name), at);
        }
        if !read.is_empty() && read.iter().all(|column| self.is_enclosing(column)) {
            return self.refuse("an aggregate of only an enclosing query's columns", at);
        }
        let expr = value.expr.transform(|expr| {
            let Expr::AggregateFunction(mut inner) = expr else { return Ok(Transformed::no(expr)) };
            inner.params.filter.clone_from(&filter);
            Ok(Transformed::yes(Expr::Column(self.defer(aggregates, &call.name, inner))))
        });
        Ok(Typed::new(expr?.data, value.data_type))
    }

    /// The column that will hold a call's value. Equal calls share one.
    pub(super) fn defer<T: PartialEq>(&self, calls: &Deferred<T>, name: &str, call: T) -> Column {
        let mut calls = calls.borrow_mut();
        let index = calls.iter().position(|(_, known)| *known == call).unwrap_or_else(|| {
            calls.push((self.column(name), call));
            calls.len() - 1
        });
        calls[index].0.clone()
    }
}

/// A CHAR is held without its padding, so a constant that it is compared with must lose its own.
fn drop_padding(operands: &mut [Typed], env: &Env) {
    let mut chars = env.fields.iter().filter(|field| matches!(field.declared, Some(HiveType::Char(_))));
    if chars.any(|field| operands.contains(&env.grouped(field.value.clone()))) {
        for operand in operands {
            if let Expr::Literal(ScalarValue::Utf8View(Some(text)), _) = &mut operand.expr {
                text.truncate(text.trim_end_matches(' ').len());
            }
        }
    }
}

struct Bodies<'a> {
    binder: &'a Binder<'a>,
    arguments: &'a [ast::Expr],
    env: &'a Env<'a>,
}

impl Lambdas for Bodies<'_> {
    fn arity(&self, position: usize) -> Option<usize> {
        let ExprKind::Lambda(names, _) = &self.arguments.get(position)?.kind else { return None };
        Some(names.len())
    }

    fn body(&self, position: usize, values: &[Typed]) -> DfResult<Typed> {
        let ExprKind::Lambda(names, body) = &self.arguments[position].kind else {
            return internal_err!("not a lambda");
        };
        let own = names.iter().zip(values).map(|(name, value)| Field::new(&name.written, value.clone()));
        let enclosing = self.env.parameters.iter().filter(|outer| names.iter().all(|name| name.name != outer.name));
        let parameters = own.chain(enclosing.cloned()).collect_vec();
        Ok(self.binder.expression(body, &Env { parameters: &parameters, ..*self.env })?)
    }
}
