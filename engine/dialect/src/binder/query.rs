//! What surrounds a query's body: WITH, ORDER BY and LIMIT.

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use itertools::Itertools;
use skep_functions::SortKey;

use super::Binder;
use super::names::Env;
use super::rows::{Field, Rows};
use crate::Result;
use crate::ast::{self, Body};

/// A table of a WITH clause.
pub struct CommonTable {
    name: String,
    rows: Rows,
    is_used: bool,
}

impl Binder<'_> {
    pub(super) fn query(&self, query: &ast::Query, around: &Env) -> Result<Rows> {
        self.query_as(query, false, around)
    }

    /// For `is_scalar`, see [`Self::select`].
    pub(super) fn query_as(&self, query: &ast::Query, is_scalar: bool, around: &Env) -> Result<Rows> {
        let known = self.common_tables.borrow().len();
        let rows = self.nested(|| {
            self.define_tables(&query.with, around)?;
            self.arranged(query, is_scalar, around)
        });
        self.common_tables.borrow_mut().truncate(known);
        rows
    }

    fn define_tables(&self, tables: &[(ast::Alias, ast::Query)], around: &Env) -> Result<()> {
        if let Some((alias, _)) = tables.iter().duplicates_by(|(alias, _)| &alias.table).next() {
            return self.invalid(format!("WITH names {} twice", alias.table.as_deref().unwrap_or_default()), alias.at);
        }
        for (alias, query) in tables {
            let rows = self.aliased(self.query(query, around)?, alias)?;
            let name = alias.table.clone().unwrap_or_default();
            self.common_tables.borrow_mut().push(CommonTable { name, rows, is_used: false });
        }
        Ok(())
    }

    pub(super) fn common_table(&self, name: &str) -> Result<Option<Rows>> {
        let mut tables = self.common_tables.borrow_mut();
        let Some(table) = tables.iter_mut().rfind(|table| table.name == name) else { return Ok(None) };
        if std::mem::replace(&mut table.is_used, true) {
            self.spend_on_copy(&table.rows.plan)?;
        }
        self.renamed(table.rows.clone()).map(Some)
    }

    fn arranged(&self, query: &ast::Query, is_scalar: bool, around: &Env) -> Result<Rows> {
        let offset = query.offset.as_ref().map(|offset| self.count(offset, "OFFSET")).transpose()?;
        let limit = query.limit.as_ref().map(|limit| self.count(limit, "LIMIT")).transpose()?;
        let is_cut = offset.is_some() || limit.is_some();
        let rows = if let Body::Select(select) = &query.body {
            self.select(select, Some(query), is_scalar && !is_cut, around)?
        } else {
            let rows = self.body(&query.body, around)?;
            let order = self.order(query, &rows.fields, &around.over(&rows, "ORDER BY"))?;
            if order.is_empty() { rows } else { self.settle(Rows { order, ..rows })? }
        };
        if is_cut { self.limit(rows, offset.unwrap_or(0), limit) } else { Ok(rows) }
    }

    pub(super) fn body(&self, body: &Body, around: &Env) -> Result<Rows> {
        match body {
            Body::Select(select) => self.select(select, None, false, around),
            Body::Relation(relation) => {
                let rows = self.relation(relation, around)?;
                rows.visible().try_for_each(|field| field.check_readable(None))?;
                Ok(rows)
            }
            Body::Set { operator, keeps_repeats, sides, at } => {
                self.nested(|| self.set_operation(*operator, *keeps_repeats, sides, *at, around))
            }
        }
    }

    /// All rows are in one partition, so SORT BY is ORDER BY, and DISTRIBUTE BY already holds.
    pub(super) fn order(&self, query: &ast::Query, outputs: &[Field], env: &Env) -> Result<Vec<SortKey>> {
        self.expressions(&query.distribute_by, &Env { clause: "DISTRIBUTE BY", ..*env })?;
        let env = &Env { clause: "ORDER BY", ..*env };
        match &query.order_by[..] {
            [all] if all.value.is_word("all") && outputs.iter().all(|field| field.name != "all") => {
                outputs.iter().map(|field| self.sort_key(field.value.clone(), all)).collect()
            }
            items => {
                items.iter().map(|item| self.sort_key(self.by_position(&item.value, outputs, env)?, item)).collect()
            }
        }
    }

    pub(super) fn limit(&self, mut rows: Rows, offset: usize, limit: Option<usize>) -> Result<Rows> {
        if rows.correlated.is_empty() {
            let mut rows = rows.sorted()?;
            rows.plan = LogicalPlanBuilder::from(rows.plan).limit(offset, limit)?.build()?;
            return Ok(rows);
        }
        // Each enclosing row has a limit of its own, so the rows are numbered for each.
        let number = self.column("row_number");
        self.windows(&mut rows, vec![(number.clone(), WindowFunction::new(row_number_udwf(), Vec::new()))])?;
        let last = limit.map_or(u64::MAX, |limit| (offset + limit) as u64);
        self.filter(
            &mut rows,
            Expr::Column(number.clone()).gt(lit(offset as u64)).and(Expr::Column(number).lt_eq(lit(last))),
        )?;
        Ok(rows)
    }
}
