//! INSERT, and the writing half of CREATE TABLE AS.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_plan::execute_stream_partitioned;
use skep_dialect::{HiveType, Insert, PartitionSpec, PartitionValue, suggestion};
use skep_functions::{Cast, OnFailure, Typed, Zone, can_convert, convert, types};
use skep_hive::{Staged, Write, column_type, partition_name};
use skep_metastore::{Column, Location, Table};
use tokio::task::JoinSet;

use super::check_distinct;
use super::tables::{Target, is_free};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

/// A partition column's name and its value, written as the column's type writes it.
pub type Fixed = (String, Option<String>);

impl Run {
    pub(super) async fn insert(&self, Insert { table, partition, mut columns, query }: Insert) -> Result<Outcome> {
        let (table, location) = self.hive_table(&table).await?;
        let fixed = fixed_values(&table, partition, self.zone()?)?;
        let open = table.definition.all_columns().filter(|column| fixed.iter().all(|(name, _)| *name != column.name));
        let open: Vec<_> = open.map(|column| column.name.clone()).collect();
        check_distinct(&columns)?;
        if let Some(name) = columns.iter().find(|name| !open.contains(name)) {
            let hint = suggestion(name, open.iter().map(String::as_str));
            return Err(Error::Invalid(format!(
                "Column '{name}' is not one that this INSERT can fill in {}{hint}",
                table.name
            )));
        }
        if columns.is_empty() {
            columns = open;
        }

        let rows = self.arrange(&table, self.plan(query).await?.plan, &columns, &fixed)?;
        let is_static = !fixed.is_empty() && fixed.len() == table.definition.partition_columns.len();
        let partition =
            is_static.then(|| partition_name(fixed.iter().map(|(name, value)| (name.as_str(), value.as_deref()))));
        self.write(&table, &location, rows, Target::Existing { partition }).await
    }

    /// Puts a query's columns, which fill those in `filled`, in the table's order. The rest are fixed or NULL.
    pub(super) fn arrange(
        &self,
        table: &Table,
        query: LogicalPlan,
        filled: &[String],
        fixed: &[Fixed],
    ) -> Result<LogicalPlan> {
        let (given, name) = (query.schema(), &table.name);
        if given.fields().len() != filled.len() {
            let (needed, given, names) = (filled.len(), given.fields().len(), filled.join(", "));
            return Err(Error::Invalid(format!(
                "{name} needs {needed} columns ({names}), but the query gives {given}"
            )));
        }
        let cast = Cast { zone: self.zone()?, on_failure: OnFailure::Error };
        let value = |column: &Column| {
            let Some(index) = filled.iter().position(|name| *name == column.name) else {
                let value = fixed.iter().find(|(name, _)| *name == column.name);
                return Ok(value.map_or(lit(ScalarValue::Null), |(_, value)| lit(ScalarValue::Utf8(value.clone()))));
            };
            let (from, to) = (given.field(index).data_type(), column_type(column)?.to_arrow());
            if !can_convert(from, &to) {
                let (from, Column { name, type_name, .. }) = (HiveType::of_arrow(from)?, column);
                return Err(Error::Invalid(format!("Cannot write {from} to the column {name}, which is {type_name}")));
            }
            // The writer casts too, but knows no zone.
            let value = Typed::new(Expr::from(given.qualified_field(index)), from.clone());
            let needs_zone =
                cast.zone != Zone::Utc && [from, &to].iter().any(|side| types::contains(side, types::is_timestamp));
            Ok(if needs_zone { cast.expression(value, &to)?.expr } else { value.expr })
        };
        let values = table
            .definition
            .all_columns()
            .zip(0..)
            .map(|(column, index)| Ok(value(column)?.alias(format!("#{index}"))));
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok(LogicalPlanBuilder::from(query).project(values)?.build()?)
    }

    pub(super) async fn write(
        &self,
        table: &Table,
        location: &Location,
        rows: LogicalPlan,
        target: Target,
    ) -> Result<Outcome> {
        let _place = self.admit().await?;
        let is_new = matches!(target, Target::New { .. });
        let write = Arc::new(Write::begin(Arc::clone(&self.engine.storage), table, location, is_new).await?);
        let written = self.stage_and_commit(&write, table, rows, target).await;
        self.note_file_work(write.finish().await);
        Ok(Outcome { modified_rows: Some(written?), ..Outcome::default() })
    }

    async fn stage_and_commit(
        &self,
        write: &Arc<Write>,
        table: &Table,
        rows: LogicalPlan,
        target: Target,
    ) -> Result<usize> {
        let mut staged = self.stage(write, rows).await?;
        let mut transaction = self.final_transaction().await?;
        match target {
            Target::Existing { partition } => staged.partitions.extend(partition),
            Target::New { if_not_exists } if is_free(&mut transaction, &table.name, if_not_exists).await? => {
                transaction.create_table(table).await?;
            }
            Target::New { .. } => return Ok(0),
        }
        write.commit(transaction, &staged).await?;
        if staged.has_empty_key {
            self.operation.log("An empty string was a partition's value. As in Hive, it will be read as NULL".into());
        }
        self.operation.log(format!("Wrote {} rows to {}", staged.rows, table.name));
        Ok(staged.rows)
    }

    /// Writes each stream of the plan to files of its own, on a core of its own.
    async fn stage(&self, write: &Arc<Write>, rows: LogicalPlan) -> Result<Staged> {
        let (plan, context) = self.prepare(&rows).await?;
        let mut tasks = JoinSet::new();
        for stream in execute_stream_partitioned(plan, context)? {
            let write = Arc::clone(write);
            tasks.spawn(async move { write.stage(stream).await });
        }
        let collect = async {
            let mut staged = Staged::default();
            while let Some(part) = self.operation.unless_stopped(tasks.join_next()).await? {
                staged.merge(part.map_err(|error| Error::Internal(error.to_string()))??);
            }
            Ok(staged)
        };
        let staged = collect.await;
        // No task may still be writing when the staged files are removed.
        tasks.shutdown().await;
        staged
    }
}

/// The values that a PARTITION clause gives, in the order of the table's partition columns.
pub fn fixed_values(table: &Table, spec: PartitionSpec, zone: Zone) -> Result<Vec<Fixed>> {
    let columns = &table.definition.partition_columns;
    check_distinct(spec.iter().map(|(name, _)| name))?;
    if let Some((name, _)) = spec.iter().find(|(name, _)| columns.iter().all(|column| column.name != *name)) {
        return Err(Error::Invalid(format!("{name} is not a partition column of {}", table.name)));
    }
    let fixed = columns.iter().filter_map(|column| match spec.iter().find(|(name, _)| *name == column.name)? {
        (name, PartitionValue::Static(value)) => {
            Some(canonical(column, value.clone(), zone).map(|value| (name.clone(), value)))
        }
        (_, PartitionValue::Dynamic) => None,
    });
    fixed.collect()
}

/// `'01'` and `1` are one value of an INT column. A timestamp is read in `zone`, and written in UTC.
pub fn canonical(column: &Column, value: Option<String>, zone: Zone) -> Result<Option<String>> {
    let Some(value) = value else { return Ok(None) };
    let typed = Cast { zone, on_failure: OnFailure::Error }
        .apply(&ScalarValue::from(value.as_str()).to_array()?, &column_type(column)?.to_arrow())
        .map_err(|_| {
            Error::Invalid(format!(
                "'{value}' is not a value of the partition column {} {}",
                column.name, column.type_name
            ))
        })?;
    let text = convert(&typed, &DataType::Utf8)?.as_string::<i32>().value(0).to_owned();
    Ok(Some(if column.type_name.starts_with("char") { text.trim_end_matches(' ').to_owned() } else { text }))
}
