//! What the names in an expression mean.

use std::cell::RefCell;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use skep_functions::{Typed, field_at};

use super::Binder;
use super::aggregate::Groups;
use super::rows::{Field, Rows};
use crate::ast::{self, Ident};
use crate::{Error, Result, suggestion};

/// Calls that later steps compute, each with the column that stands for it.
pub type Deferred<T> = RefCell<Vec<(Column, T)>>;

/// What an expression can see, and what it may contain.
#[derive(Clone, Copy, Default)]
pub struct Env<'a> {
    /// For errors: `WHERE`, `an aggregate`.
    pub clause: &'static str,
    pub parameters: &'a [Field],
    /// Aliases that hide the columns.
    pub first_aliases: &'a [Field],
    pub fields: &'a [Field],
    /// Aliases that the columns hide.
    pub last_aliases: &'a [Field],
    pub outer: Option<&'a Env<'a>>,
    /// The rows that `fields` belong to.
    pub plan: Option<&'a LogicalPlan>,
    pub groups: Option<&'a Groups>,
    pub aggregates: Option<&'a Deferred<AggregateFunction>>,
    pub windows: Option<&'a Deferred<WindowFunction>>,
    pub named_windows: &'a [(String, ast::Window)],
    /// In a PIVOT, the rows that aggregates see.
    pub only: Option<&'a Expr>,
}

impl<'a> Env<'a> {
    /// For a clause that reads `rows`, in a query whose own surroundings are `self`.
    pub fn over(&self, rows: &'a Rows, clause: &'static str) -> Self {
        Self { clause, fields: &rows.fields, plan: Some(&rows.plan), outer: self.outer, ..Self::default() }
    }

    /// For the queries inside this clause.
    pub fn inside(&'a self) -> Self {
        Self { outer: Some(self), ..Self::default() }
    }
}

fn is_qualified_by(field: &Field, qualifier: &[Ident]) -> bool {
    let (own, given) = (field.qualifier.iter().rev(), qualifier.iter().rev());
    qualifier.len() <= field.qualifier.len() && own.zip(given).all(|(own, given)| *own == given.name)
}

fn written(path: &[Ident]) -> String {
    path.iter().map(|part| &part.written).join(".")
}

impl Binder<'_> {
    /// The field that a path begins with, and how many of its parts name that. The longest qualifier wins.
    pub(super) fn find<'f>(
        &self,
        fields: &'f [Field],
        path: &[Ident],
        at: usize,
    ) -> Result<Option<(&'f Field, usize)>> {
        for length in (1..=path.len().min(4)).rev() {
            let (qualifier, name) = (&path[..length - 1], &path[length - 1].name);
            let mut found = fields
                .iter()
                .filter(|f| f.name == *name && (length > 1 || !f.is_hidden) && is_qualified_by(f, qualifier));
            if let Some(first) = found.next() {
                if found.any(|other| other.value != first.value) {
                    let name = written(&path[..length]);
                    return Err(Error::AmbiguousColumn(format!("Column '{name}' is ambiguous{}", self.position(at))));
                }
                return Ok(Some((first, length)));
            }
        }
        Ok(None)
    }

    pub(super) fn name(&self, path: &[Ident], at: usize, env: &Env) -> Result<Typed> {
        let enclosing = std::iter::successors(env.outer, |env| env.outer).map(|env| env.fields);
        for fields in [env.parameters, env.first_aliases, env.fields, env.last_aliases].into_iter().chain(enclosing) {
            let Some((field, length)) = self.find(fields, path, at)? else { continue };
            field.check_readable(Some(&path[length - 1].written))?;
            if env.clause == "SELECT" && field.value.expr.is_volatile() {
                return self.refuse(
                    format!("a use of {}, which is random, in the select list that names it", field.label),
                    at,
                );
            }
            let value = if matches!(field.value.expr, Expr::Column(_)) {
                field.value.clone()
            } else {
                self.copy(&field.value)?
            };
            return path[length..].iter().try_fold(value, |value, name| {
                Ok(env.grouped(self.context.part(value, Typed::literal(name.written.as_str()))?))
            });
        }
        match path {
            [only] if only.name == "grouping__id" => self.grouping_id(&[], env, at),
            [only]
                if ["current_date", "current_timestamp", "current_user", "session_user", "user"]
                    .contains(&&*only.name) =>
            {
                self.apply(&only.name, [])
            }
            _ => {
                let name = &path[path.len() - 1].name;
                let others = env
                    .fields
                    .iter()
                    .chain(env.last_aliases)
                    .filter(|field| field.withheld.is_none())
                    .map(|field| field.name.as_str())
                    .filter(|other| other != name);
                let (path, hint) = (written(path), suggestion(name, others));
                Err(Error::NoSuchColumn(format!("Column '{path}' not found{hint}{}", self.position(at))))
            }
        }
    }

    /// The columns of `*`, `table.*` or `struct.*`.
    pub(super) fn star(&self, qualifier: &[Ident], except: &[ast::Expr], at: usize, env: &Env) -> Result<Vec<Field>> {
        let fields = self.meant_by_star(qualifier, except, at, env)?;
        fields.iter().try_for_each(|field| field.check_readable(None)).map(|()| fields)
    }

    fn meant_by_star(&self, qualifier: &[Ident], except: &[ast::Expr], at: usize, env: &Env) -> Result<Vec<Field>> {
        let is_chosen =
            |field: &&Field| if qualifier.is_empty() { !field.is_hidden } else { is_qualified_by(field, qualifier) };
        let mut fields =
            env.fields.iter().filter(is_chosen).sorted_by_key(|field| !field.is_hidden).cloned().collect_vec();
        if fields.is_empty() && !qualifier.is_empty() {
            let value = self.name(qualifier, at, env)?;
            let DataType::Struct(parts) = &value.data_type else {
                return self.invalid(format!("{}.* needs a table or a struct", written(qualifier)), at);
            };
            for (index, part) in parts.iter().enumerate() {
                fields.push(Field::new(part.name(), env.grouped(field_at(value.clone(), index)?)));
            }
        }
        let all = fields.iter().cloned().map(Field::released).collect_vec();
        for name in except {
            let unwanted = match self.expression(name, &Env { fields: &all, ..Env::default() }) {
                // Again, for a suggestion that is not a withheld column.
                Err(Error::NoSuchColumn(_)) => self.expression(name, &Env { fields: &fields, ..Env::default() })?,
                bound => bound?,
            };
            if !all.iter().any(|field| field.value == unwanted) {
                return self.refuse("a struct's field in EXCEPT", name.at);
            }
            fields.retain(|field| field.value != unwanted || name.own_name().is_some_and(|own| own.name != field.name));
        }
        if fields.is_empty() { self.invalid("* stands for no columns", at) } else { Ok(fields) }
    }
}
