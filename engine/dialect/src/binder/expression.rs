//! Expressions other than calls.

use arrow::datatypes::DataType;
use datafusion::common::{Result as DfResult, ScalarValue};
use datafusion::logical_expr::{Expr, cast};
use itertools::Itertools;
use skep_functions::{OnFailure, SortKey, Typed, record, types};

use super::Binder;
use super::names::Env;
use crate::ast::{self, ExprKind};
use crate::parser::MAX_TYPE_DEPTH;
use crate::{Error, HiveType, Result};

impl Binder<'_> {
    pub(super) fn expression(&self, expr: &ast::Expr, env: &Env) -> Result<Typed> {
        let value = self.locate(expr.at, self.nested(|| self.bind(expr, env)))?;
        if depth_of(&value.data_type) > MAX_TYPE_DEPTH {
            return self.invalid(format!("A value is nested deeper than the limit of {MAX_TYPE_DEPTH}"), expr.at);
        }
        Ok(env.grouped(self.context.flatten(value)?))
    }

    pub(super) fn expressions(&self, exprs: &[ast::Expr], env: &Env) -> Result<Vec<Typed>> {
        exprs.iter().map(|expr| self.expression(expr, env)).collect()
    }

    pub(super) fn condition(&self, expr: &ast::Expr, env: &Env) -> Result<Expr> {
        match self.expression(expr, env)? {
            value @ Typed { data_type: DataType::Boolean | DataType::Null, .. } => {
                Ok(self.context.cast(value, &types::BOOLEAN)?.expr)
            }
            other => {
                self.invalid(format!("{} needs a boolean, not {}", env.clause, types::name(&other.data_type)), expr.at)
            }
        }
    }

    /// A value by which rows are sorted, grouped or partitioned.
    pub(super) fn key(&self, value: Typed, at: usize) -> Result<Typed> {
        if !types::is_orderable(&value.data_type) {
            return self.invalid(format!("Values of type {} cannot be compared", types::name(&value.data_type)), at);
        }
        Ok(value)
    }

    pub(super) fn sort_key(&self, value: Typed, item: &ast::SortItem) -> Result<SortKey> {
        let value = self.key(value, item.value.at)?.with_one_zero();
        Ok(SortKey { value, ascending: item.ascending, nulls_first: item.nulls_first })
    }

    pub(super) fn sort_keys(&self, items: &[ast::SortItem], env: &Env) -> Result<Vec<SortKey>> {
        items.iter().map(|item| self.sort_key(self.expression(&item.value, env)?, item)).collect()
    }

    /// A constant whole number.
    pub(super) fn integer(&self, expr: &ast::Expr, clause: &'static str) -> Result<i64> {
        let value = self.expression(expr, &Env { clause, ..Env::default() })?;
        match value.data_type.is_integer().then(|| self.context.cast(value, &types::BIGINT)?.constant()).transpose()? {
            Some(Some(ScalarValue::Int64(Some(number)))) => Ok(number),
            _ => self.invalid(format!("{clause} needs a constant whole number"), expr.at),
        }
    }

    pub(super) fn count(&self, expr: &ast::Expr, clause: &'static str) -> Result<usize> {
        self.integer(expr, clause)?
            .try_into()
            .or_else(|_| self.invalid(format!("{clause} cannot be negative"), expr.at))
    }

    fn bind(&self, expr: &ast::Expr, env: &Env) -> Result<Typed> {
        let (context, at) = (self.context, expr.at);
        Ok(match &expr.kind {
            ExprKind::Literal(value) => Typed::literal(value.clone()),
            ExprKind::TypedLiteral(data_type, text) => {
                match context.cast(Typed::literal(text.as_str()), &data_type.to_arrow())?.constant()? {
                    Some(value) if !value.is_null() => Typed::literal(value),
                    _ => return self.invalid(format!("'{text:.100}' is not a valid {data_type}"), at),
                }
            }
            ExprKind::Name(path) => self.name(path, at, env)?,
            ExprKind::Call(call) => self.call(call, at, env)?,
            ExprKind::Cast { value, to, is_try } => self.cast(self.expression(value, env)?, to, *is_try)?,
            ExprKind::Field(value, name) => {
                context.part(self.expression(value, env)?, Typed::literal(name.written.as_str()))?
            }
            ExprKind::Subscript(value, key) => {
                context.part(self.expression(value, env)?, self.expression(key, env)?)?
            }
            ExprKind::Switch(value, branches) => {
                let (value, mut branches) = (self.expression(value, env)?, self.expressions(branches, env)?);
                context.share(value, |value| {
                    for [wanted, _] in branches.as_chunks_mut().0 {
                        *wanted = context.call("=", [value.clone(), wanted.clone()])?;
                    }
                    context.call("case", branches)
                })?
            }
            ExprKind::Quantified { value, test, is_negated, junction, patterns } => {
                let patterns = self.expressions(patterns, env)?;
                context.share(self.expression(value, env)?, |value| {
                    let holds = |pattern| match context.call(test, [value.clone(), pattern])? {
                        fits if *is_negated => context.call("not", [fits]),
                        fits => Ok(fits),
                    };
                    context.call(junction, patterns.into_iter().map(holds).collect::<DfResult<Vec<_>>>()?)
                })?
            }
            ExprKind::Row(cells) => {
                let name = |(cell, number): (&ast::Expr, usize)| {
                    cell.own_name().map_or(format!("col{number}"), |name| name.written.clone())
                };
                let values: Vec<_> = cells.iter().map(|cell| self.expression(cell.unaliased().0, env)).try_collect()?;
                record(cells.iter().zip(1..).map(name).zip(values))
            }
            ExprKind::Scalar(_) | ExprKind::Exists(_) | ExprKind::In(..) => self.subquery(expr, env)?,
            ExprKind::Star { .. } => return self.invalid(format!("* cannot be used here, in {}", env.clause), at),
            ExprKind::Lambda(..) => {
                return self.invalid("A lambda can only be the argument of a function that takes one", at);
            }
            ExprKind::Aliased(..) => return self.invalid("An alias cannot be used here", at),
        })
    }

    fn cast(&self, value: Typed, to: &HiveType, is_try: bool) -> Result<Typed> {
        if *to == HiveType::Json {
            return Ok(self.context.cast_to_json(value)?);
        }
        if to.contains(&|part| *part == HiveType::Json) {
            return Err(Error::Unsupported(format!("a cast to {to}; cast each part to JSON")));
        }
        let to = types::in_query(&to.to_arrow());
        // Beside a decimal, `1` has one digit and `CAST(1 AS INT)` has ten.
        if value.data_type == to && to.is_integer() && matches!(value.expr, Expr::Literal(..)) {
            return Ok(Typed::new(cast(value.expr, to.clone()), to));
        }
        Ok(self.context.cast_or(value, &to, if is_try { OnFailure::Null } else { OnFailure::Wrap })?)
    }
}

fn depth_of(data_type: &DataType) -> usize {
    types::children(data_type).into_iter().map(|child| depth_of(child) + 1).max().unwrap_or(0)
}
