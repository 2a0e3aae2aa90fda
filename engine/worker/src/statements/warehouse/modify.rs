//! DELETE and UPDATE. A query finds the addresses of the rows, which the commit marks as deleted.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use skep_dialect::warehouse::Modify;
use skep_metastore::Table;
use skep_metastore::warehouse::{KeyModel, Layout, Role, keyword};
use skep_warehouse::definition::default_of;
use skep_warehouse::{Mode, WriteOptions};

use super::insert::{column_named, columns_of, projected, writable};
use super::write::{Destination, Writing, selections};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::check_distinct;

impl Run {
    /// One that `is_retry` takes its lease before it reads, so that no other DELETE, UPDATE or compaction gets ahead.
    pub(in crate::statements) async fn modify(&self, statement: Modify, is_retry: bool) -> Result<Outcome> {
        let what = if statement.assigned.is_empty() { "DELETE" } else { "UPDATE" };
        let table = self.require_warehouse_table(&statement.table, what).await?;
        let (_place, role) = (self.admit().await?, if is_retry { Role::Retry } else { Role::Statement });
        let lease = self.operation.unless_stopped(self.engine.warehouse.lease(&table, role)).await??;
        let writing = self.plan_modification(statement, table.table()).await?;
        // A key's stored rows are not the table's rows, so their number would mislead.
        let is_counted =
            table.table().definition.tablets().is_some_and(|tablets| !tablets.layout.model.merges_on_read());
        let outcome = self.write_under(vec![(writing, lease)], async |_| Ok(())).await?;
        Ok(if is_counted { outcome } else { Outcome::default() })
    }

    async fn plan_modification(&self, Modify { assigned, query, .. }: Modify, leased: &Table) -> Result<Writing> {
        let layout = leased.definition.tablets().map(|tablets| tablets.layout.clone()).unwrap_or_default();
        let model = keyword(&KeyModel::ALL, layout.model);
        if !assigned.is_empty() && layout.model != KeyModel::Primary {
            return Err(Error::Invalid(format!(
                "UPDATE needs a PRIMARY KEY table, and {} has {model} KEY",
                leased.name
            )));
        }
        let only_keys = format!("With {model} KEY, DELETE can test only key columns, and nothing random");
        let plan = match self.plan(query).await {
            Err(Error::Dialect(skep_dialect::Error::NoSuchColumn(text))) if layout.model.merges_on_read() => {
                return Err(Error::Invalid(format!("{only_keys}: {text}")));
            }
            planned => planned?.plan,
        };
        if layout.model.merges_on_read() && is_volatile(&plan)? {
            return Err(Error::Invalid(only_keys));
        }
        let found = selections(&plan)?.into_iter().find(|read| read.is_stored && read.table.table().id == leased.id);
        let selection = found.ok_or_else(|| skep_warehouse::Error::Conflict(leased.name.clone()))?;
        let rows =
            if assigned.is_empty() { plan } else { self.updated(plan, selection.table.table(), &layout, &assigned)? };
        let (table, partitions) = (selection.table.clone(), selection.names.clone());
        let options = WriteOptions { is_strict: true, ..self.write_options(Mode::Modify(selection), partitions)? };
        Ok(Writing { table, destination: Destination::Existing, rows, options, label: None })
    }

    /// The new rows, each followed by the address of the old one.
    fn updated(
        &self,
        plan: LogicalPlan,
        table: &Table,
        layout: &Layout,
        assigned: &[(String, bool)],
    ) -> Result<LogicalPlan> {
        check_distinct(assigned.iter().map(|(name, _)| name))?;
        let (columns, mut given, scope) = (&table.definition.columns, columns_of(&plan), self.scope()?);
        let mut new = given.split_off(columns.len() + 1).into_iter();
        let mut values: Vec<_> = given.into_iter().map(|value| value.expr).collect();
        for (name, is_default) in assigned {
            let column = column_named(table, name)?;
            if layout.key.contains(name) {
                return Err(Error::Invalid(format!("{name} is part of the primary key, which UPDATE cannot change")));
            }
            let value = if *is_default { None } else { new.next() };
            let value = value.map_or_else(|| default_of(column, scope.functions()), Ok)?;
            values[columns.iter().take_while(|other| other.name != *name).count()] = writable(value, column)?;
        }
        if new.next().is_some() {
            return Err(Error::Invalid("SET takes one value for each column".into()));
        }
        projected(plan, values)
    }
}

fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let found = plan.apply_with_subqueries(|step| {
        step.apply_expressions(|expr| {
            Ok(if expr.is_volatile() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })
    });
    Ok(found? == TreeNodeRecursion::Stop)
}
