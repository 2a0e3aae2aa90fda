//! A plan together with the names of its columns, and the steps that add to it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result as DfResult};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, Sort};
use itertools::Itertools;
use skep_functions::{SortKey, Typed};

use super::Binder;
use super::withheld::Withheld;
use crate::{HiveType, Result};

#[derive(Debug, Clone)]
pub struct Field {
    /// The table or alias, after any database.
    pub qualifier: Vec<String>,
    /// In lower case.
    pub name: String,
    /// As the result shows it.
    pub label: String,
    pub value: Typed,
    /// A column that USING has merged can only be named with its table.
    pub is_hidden: bool,
    /// VARCHAR or CHAR, for a table's column that comes through unchanged.
    pub declared: Option<HiveType>,
    pub withheld: Option<Withheld>,
}

impl Field {
    pub fn new(label: &str, value: Typed) -> Self {
        Self {
            qualifier: Vec::new(),
            name: label.to_lowercase(),
            label: label.to_owned(),
            value,
            is_hidden: false,
            declared: None,
            withheld: None,
        }
    }

    pub fn named(self, label: &str) -> Self {
        Self { declared: self.declared, withheld: self.withheld, ..Self::new(label, self.value) }
    }
}

#[derive(Debug, Clone)]
pub struct Rows {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
    /// The order that the rows are meant to have. They are sorted only where it matters: for a limit, an aggregate
    /// that keeps order, or the result.
    pub order: Vec<SortKey>,
    /// Conditions that also read an enclosing query's columns. They end up in the join with that query.
    pub correlated: Vec<Expr>,
    /// Whether these are a scalar subquery's aggregates, of which an enclosing row matches one row at most.
    pub is_one_per_key: bool,
}

impl Rows {
    pub fn new(plan: LogicalPlan, fields: Vec<Field>) -> Self {
        Self { plan, fields, order: Vec::new(), correlated: Vec::new(), is_one_per_key: false }
    }

    pub fn visible(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !field.is_hidden)
    }

    pub fn values(&self) -> Vec<Typed> {
        self.visible().map(|field| field.value.clone()).collect()
    }

    pub fn has(&self, column: &Column) -> bool {
        self.plan.schema().has_column(column)
    }

    pub fn has_all(&self, expr: &Expr) -> bool {
        expr.column_refs().into_iter().all(|column| self.has(column))
    }

    /// Adds a step on top of the plan.
    pub fn stack(&mut self, step: impl FnOnce(Arc<LogicalPlan>) -> DfResult<LogicalPlan>) -> Result<()> {
        self.plan = step(Arc::new(std::mem::take(&mut self.plan)))?;
        Ok(())
    }

    /// Adds columns, from expressions that read only the plan's own.
    pub fn add_columns(&mut self, added: impl IntoIterator<Item = (Column, Expr)>) -> Result<()> {
        let added = added.into_iter().map(|(column, expr)| expr.alias(column.name)).collect_vec();
        if !added.is_empty() {
            let all = self.plan.schema().columns().into_iter().map(Expr::Column).chain(added).collect();
            self.plan = project(std::mem::take(&mut self.plan), all)?;
        }
        Ok(())
    }

    /// Gives columns new values under their old names.
    pub fn replace_columns(&mut self, values: impl IntoIterator<Item = (Column, Expr)>) -> Result<()> {
        let mut values: HashMap<_, _> = values.into_iter().filter(|(old, new)| new.try_as_col() != Some(old)).collect();
        if !values.is_empty() {
            let all = self.plan.schema().columns().into_iter().map(|column| match values.remove(&column) {
                Some(value) => value.alias(column.name),
                None => Expr::Column(column),
            });
            self.plan = project(std::mem::take(&mut self.plan), all.collect())?;
        }
        Ok(())
    }

    pub fn sorted(mut self) -> Result<Self> {
        if !self.order.is_empty() {
            let expr = self.order.iter().map(SortKey::to_sort).collect();
            self.stack(|input| Ok(LogicalPlan::Sort(Sort { expr, input, fetch: None })))?;
        }
        Ok(self)
    }

    /// The plan's columns that are still of use.
    fn used_columns(&self) -> Vec<Column> {
        let values = self.fields.iter().map(|field| &field.value).chain(self.order.iter().map(|key| &key.value));
        let used = values.map(|value| &value.expr).chain(&self.correlated).flat_map(columns_in);
        used.unique().filter(|column| self.has(column)).collect()
    }

    pub fn trimmed(mut self) -> Result<Self> {
        let used = self.used_columns();
        if used.len() < self.plan.schema().fields().len() {
            self.plan = project(self.plan, used.into_iter().map(Expr::Column).collect())?;
        }
        Ok(self)
    }
}

pub fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?))
}

/// In a fixed order, so that a query always gets the same plan.
pub fn columns_in(expr: &Expr) -> Vec<Column> {
    expr.column_refs().into_iter().sorted().cloned().collect()
}

pub fn substitute(expr: &mut Expr, columns: &HashMap<Column, Column>) -> Result<()> {
    let renamed =
        std::mem::take(expr).transform(|expr| match expr.try_as_col().and_then(|column| columns.get(column)) {
            Some(new) => Ok(Transformed::yes(Expr::Column(new.clone()))),
            None => Ok(Transformed::no(expr)),
        });
    *expr = renamed?.data;
    Ok(())
}

impl Binder<'_> {
    /// Adds a column for each expression that is not one yet, and puts it in the expression's place.
    pub(super) fn compute<'e>(&self, rows: &mut Rows, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        let mut exprs = exprs.into_iter().collect_vec();
        self.supply(rows, &mut exprs, None)?;
        let (mut added, mut known) = (Vec::new(), HashMap::new());
        // Under its own name, a subquery's column would be computed again by a query that only means to read it.
        for expr in exprs.into_iter().filter(|expr| expr.try_as_col().is_none_or(|column| self.is_subquery(column))) {
            let column = known.get(expr).cloned().unwrap_or_else(|| {
                added.push((self.column(""), expr.clone()));
                added[added.len() - 1].0.clone()
            });
            let computed = std::mem::replace(expr, Expr::Column(column.clone()));
            if !computed.is_volatile() {
                known.insert(computed, column);
            }
        }
        rows.add_columns(added)
    }

    /// Makes columns of the fields and the sort keys, and drops all others.
    pub(super) fn settle(&self, mut rows: Rows) -> Result<Rows> {
        let (mut fields, mut order) = (std::mem::take(&mut rows.fields), std::mem::take(&mut rows.order));
        let values = fields.iter_mut().map(|field| &mut field.value).chain(order.iter_mut().map(|key| &mut key.value));
        self.compute(&mut rows, values.map(|value| &mut value.expr))?;
        Rows { fields, order, ..rows }.trimmed()
    }

    /// The same rows under new column names, so that they can meet themselves in a join.
    pub(super) fn renamed(&self, mut rows: Rows) -> Result<Rows> {
        let pairs = rows.used_columns().into_iter().map(|old| (self.column(&old.name), old)).collect_vec();
        rows.plan =
            project(rows.plan, pairs.iter().map(|(new, old)| Expr::Column(old.clone()).alias(&new.name)).collect())?;
        let names = pairs.into_iter().map(|(new, old)| (old, new)).collect();
        let values =
            rows.fields.iter_mut().map(|field| &mut field.value).chain(rows.order.iter_mut().map(|key| &mut key.value));
        values
            .map(|value| &mut value.expr)
            .chain(&mut rows.correlated)
            .try_for_each(|expr| substitute(expr, &names))?;
        Ok(rows)
    }

    /// Plain conditions go first, right above the joins that they belong to. Subqueries follow.
    pub(super) fn filter(&self, rows: &mut Rows, condition: Expr) -> Result<()> {
        let (plain, mut rest): (Vec<_>, Vec<_>) =
            split_conjunction_owned(condition).into_iter().partition(|term| rows.has_all(term));
        keep(rows, plain)?;
        while let Some(term) = rest.pop() {
            if self.filter_by_join(rows, &term)? {
                continue;
            }
            self.join_subqueries(rows, &term)?;
            if rows.has_all(&term) { keep(rows, vec![term])? } else { rows.correlated.push(term) }
        }
        Ok(())
    }
}

pub fn all_of(terms: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    terms.into_iter().tree_reduce(Expr::and)
}

fn keep(rows: &mut Rows, terms: Vec<Expr>) -> Result<()> {
    all_of(terms)
        .map_or(Ok(()), |condition| rows.stack(|input| Filter::try_new(condition, input).map(LogicalPlan::Filter)))
}
