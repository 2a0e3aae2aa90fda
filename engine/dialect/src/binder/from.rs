//! The things that FROM can name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Schema};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder, TableSource, Values};
use itertools::Itertools;
use skep_functions::{OnFailure, Typed, types};

use super::names::Env;
use super::rows::{Field, Rows, project};
use super::{Binder, Source};
use crate::ast::{self, ExprKind, Relation, Sample};
use crate::range::Range;
use crate::warehouse::Aspect;
use crate::{HiveType, Name, Result};

pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

impl Binder<'_> {
    pub(super) fn relation(&self, relation: &Relation, around: &Env) -> Result<Rows> {
        let input = |input| self.relation(input, around);
        match relation {
            Relation::OneRow => Ok(Rows::new(one_row(), Vec::new())),
            Relation::Table(name, aspect) => self.separated(self.table(name, aspect)?),
            Relation::Query(query) => self.separated(self.query(query, around)?),
            Relation::Values(rows) => self.locate(rows[0].at, self.values(rows)),
            Relation::Function(call) => self.table_function(call, around),
            Relation::Aliased(relation, alias) => self.separated(self.aliased(input(relation)?, alias)?),
            Relation::Join(join) => self.nested(|| self.join_clause(join, around)),
            Relation::LateralView { input: relation, generator, is_outer, alias } => {
                self.lateral_view(input(relation)?, generator, *is_outer, alias, around)
            }
            Relation::Sample(relation, Sample::Rows(count)) => self.limit(input(relation)?, 0, Some(*count)),
            Relation::Sample(relation, Sample::Share { fraction, seed }) => {
                let (mut rows, draw) = (input(relation)?, self.apply("rand", seed.map(Typed::literal))?);
                self.filter(&mut rows, self.apply("<", [draw, Typed::literal(*fraction)])?.expr).map(|()| rows)
            }
            Relation::Pivot(relation, pivot) => {
                self.locate(pivot.column.at, self.pivot(input(relation)?, pivot, around))
            }
            Relation::Unpivot(relation, unpivot) => {
                self.locate(unpivot.at, self.unpivot(input(relation)?, unpivot, around))
            }
        }
    }

    /// Gives each name a column of its own. Grouping sets and PIVOT tell fields apart by their columns.
    fn separated(&self, mut rows: Rows) -> Result<Rows> {
        let (mut owners, mut copies) = (HashMap::new(), Vec::new());
        for Field { name, value, .. } in &mut rows.fields {
            if owners.entry(value.expr.clone()).or_insert(&*name) != &name {
                let copy = self.column(name);
                copies.push((copy.clone(), std::mem::replace(&mut value.expr, copy.into())));
            }
        }
        rows.add_columns(copies).map(|()| rows)
    }

    pub(super) fn aliased(&self, mut rows: Rows, alias: &ast::Alias) -> Result<Rows> {
        rows.fields.retain(|field| !field.is_hidden);
        self.rename(&mut rows.fields, &alias.columns, alias.at)?;
        rows.fields.iter_mut().for_each(|field| field.qualifier = Vec::from_iter(alias.table.clone()));
        Ok(rows)
    }

    /// Gives each field a name, or with no names leaves them.
    pub(super) fn rename(&self, fields: &mut [Field], names: &[ast::Ident], at: usize) -> Result<()> {
        if !names.is_empty() && names.len() != fields.len() {
            return self.invalid(format!("{} names are given for {} columns", names.len(), fields.len()), at);
        }
        fields.iter_mut().zip(names).for_each(|(field, name)| *field = field.clone().named(&name.written));
        Ok(())
    }

    fn table(&self, name: &Name, aspect: &Aspect) -> Result<Rows> {
        if name.database.is_none()
            && *aspect == Aspect::Rows
            && let Some(rows) = self.common_table(&name.table)?
        {
            return Ok(rows);
        }
        let mut rows = self.rows_of((self.sources)(name, aspect)?, &name.table, aspect)?;
        let database = name.database.as_ref().unwrap_or(&self.scope.database);
        let qualifier = database.split('.').chain([&*name.table]).map(str::to_owned).collect_vec();
        rows.fields.iter_mut().for_each(|field| field.qualifier = qualifier.clone());
        Ok(rows)
    }

    fn rows_of(&self, source: Source, table: &str, aspect: &Aspect) -> Result<Rows> {
        match source {
            Source::Table(source) => self.scan(table, source),
            Source::View(view) => self.spend_on_copy(&view.0.plan).and_then(|()| self.renamed(*view.0)),
            Source::Limited(whole, limit) => {
                self.withhold(self.rows_of(*whole, table, aspect)?, &limit, matches!(aspect, Aspect::Stored(_)))
            }
        }
    }

    fn scan(&self, table: &str, source: Arc<dyn TableSource>) -> Result<Rows> {
        let scan = LogicalPlanBuilder::scan(TableReference::bare(table), source, None)?.build()?;
        let (mut fields, mut outputs) = (Vec::new(), Vec::new());
        for (qualifier, stored) in scan.schema().iter() {
            let (column, data_type) = (self.column(stored.name()), types::in_query(stored.data_type()));
            let value = Typed::column(Column::new(qualifier.cloned(), stored.name()), stored.data_type().clone());
            outputs.push(self.context.cast(value, &data_type)?.expr.alias(&column.name));
            fields.push(Field {
                declared: HiveType::declared_for(stored),
                ..Field::new(stored.name(), Typed::column(column, data_type))
            });
        }
        Ok(Rows::new(project(scan, outputs)?, fields))
    }

    fn values(&self, rows: &[ast::Expr]) -> Result<Rows> {
        let (env, first) = (Env { clause: "VALUES", ..Env::default() }, rows[0].cells());
        if let Some(row) = rows.iter().find(|row| row.cells().len() != first.len()) {
            return self.invalid(
                format!("A row of VALUES has {} columns, but the first has {}", row.cells().len(), first.len()),
                row.at,
            );
        }
        let (mut values, mut fields, mut schema) = (vec![Vec::new(); rows.len()], Vec::new(), Vec::new());
        for (place, heading) in first.iter().enumerate() {
            let label = heading.unaliased().1.first().map_or(format!("col{}", place + 1), |name| name.written.clone());
            let target = self.targets.get(place);
            let bind = |cell: &ast::Expr| match target {
                Some(target) if cell.is_word("default") => Ok(target.default.clone()),
                _ => self.expression(cell.unaliased().0, &env),
            };
            let mut cells = rows.iter().map(|row| bind(&row.cells()[place])).try_collect()?;
            if let Some(target) = target {
                cells = self.each_as(cells, &types::in_query(&target.data_type.to_arrow()))?;
            }
            let (cells, data_type) = self.context.unify(cells, &format!("the column {label} of VALUES"))?;
            for ((cell, row), written) in cells.into_iter().zip(&mut values).zip(rows) {
                if cell.expr.any_column_refs() {
                    return self.refuse("a subquery in VALUES", written.at);
                }
                row.push(cell.constant()?.map_or(cell.expr, |value| Expr::Literal(value, None)));
            }
            let column = self.column(&label);
            schema.push(ArrowField::new(&column.name, data_type.clone(), true));
            fields.push(Field::new(&label, Typed::column(column, data_type)));
        }
        Ok(Rows::new(LogicalPlan::Values(Values { schema: Arc::new(Schema::new(schema).try_into()?), values }), fields))
    }

    /// Casts cells of several types to their column's, as a type that is common to them could round one or print it
    /// otherwise. If one does not fit, all become text, so that the write rejects that row alone.
    fn each_as(&self, cells: Vec<Typed>, to: &DataType) -> Result<Vec<Typed>> {
        if cells.iter().map(|cell| &cell.data_type).filter(|data_type| !data_type.is_null()).all_equal() {
            return Ok(cells);
        }
        let cast = |cell: Typed| {
            let value = self.context.cast_or(cell.clone(), to, OnFailure::Error)?;
            match value.constant() {
                Ok(constant) => Ok(constant.map_or(value, Typed::literal)),
                Err(_) if !to.is_nested() => self.context.cast(cell, &types::STRING),
                Err(error) => Err(error),
            }
        };
        let cells: Vec<_> = cells.into_iter().map(cast).try_collect()?;
        let common = if cells.iter().all(|cell| cell.data_type == *to) { to } else { &types::STRING };
        Ok(cells.into_iter().map(|cell| self.context.cast(cell, common)).try_collect()?)
    }

    fn table_function(&self, expr: &ast::Expr, around: &Env) -> Result<Rows> {
        match &expr.kind {
            ExprKind::Call(call) if call.name == "range" => {
                let arguments: Vec<_> =
                    call.arguments.iter().map(|argument| self.integer(argument, "range")).try_collect()?;
                let range = self.locate(expr.at, Range::new(&arguments).map_err(Into::into))?;
                self.scan("range", provider_as_source(Arc::new(range)))
            }
            _ => self.lateral_view(Rows::new(one_row(), Vec::new()), expr, false, &ast::Alias::default(), around),
        }
    }
}
