//! ANALYZE TABLE. Its figures are for people and tools; the optimizer takes its own from the files.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use itertools::Itertools;
use skep_dialect::{Analysis, HiveType, Name, PartitionSpec, parse_query, quoted_name};
use skep_functions::convert;
use skep_governor::inherit_stream;
use skep_hive::{Change, HiveTable, Home, Part, column_type};
use skep_metastore::{Column, TableDefinition};

use super::columns::no_such_column;
use super::partition_spec::{fixed_values, tests_of};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

pub const FILES: &str = "numFiles";
pub const ROWS: &str = "numRows";
pub const SIZE: &str = "totalSize";

type Figures = BTreeMap<String, String>;

impl Run {
    pub(super) async fn analyze(&self, name: &Name, partition: PartitionSpec, extent: Analysis) -> Result<Outcome> {
        if self.warehouse_table(name).await?.is_some() {
            self.operation.log(format!("Nothing to do: every write to {name} keeps its statistics"));
            return Ok(Outcome::default());
        }
        let (table, _place) = (self.alterable(name).await?, self.admit().await?);
        let tests = tests_of(&table, &fixed_values(&table.table, partition, self.zone()?)?)?;
        let (mut parts, counts_rows) = (table.partitions(&tests).await?, !matches!(extent, Analysis::Files));
        if parts.is_empty() && !tests.is_empty() {
            return Err(Error::Invalid(format!("Partition not found in {name}")));
        }
        // Columns have figures only for the whole table.
        if !tests.is_empty() && !matches!(extent, Analysis::Columns(_)) {
            for part in &mut parts {
                part.partition.statistics = self.measure(&table, Some(part), counts_rows).await?;
            }
            return self.commit_one(table, Change::Measured(parts)).await.map(|_| Outcome::default());
        }

        let figures = self.measure(&table, None, counts_rows).await?;
        let mut of_columns = match extent {
            Analysis::Columns(names) => self.measure_columns(name, &table.table.definition, names).await?,
            _ => BTreeMap::new(),
        };
        // A write could not take them out of the session again.
        if table.home == Home::Session {
            return Ok(Outcome::default());
        }
        let keep = |definition: &mut TableDefinition| {
            definition.description.properties.extend(figures);
            for column in definition.columns.iter_mut().chain(&mut definition.partition_columns) {
                column.statistics.extend(of_columns.remove(&column.name).unwrap_or_default());
            }
            Ok(())
        };
        self.redefine(name, keep).await
    }

    /// Of one partition, or of the whole table.
    async fn measure(&self, table: &HiveTable, part: Option<&Part>, counts_rows: bool) -> Result<Figures> {
        let parts = if let Some(part) = part { vec![part.clone()] } else { table.partitions(&[]).await? };
        let (files, size) = self.operation.unless_stopped(table.measure(&parts)).await??;
        let mut figures = Figures::from([(FILES.into(), files.to_string()), (SIZE.into(), size.to_string())]);
        if counts_rows {
            let values = part.map(|part| table.values_in_query(part)).transpose()?;
            let values = table.partition_columns().iter().zip(values.iter().flatten());
            let filters = values.map(|(field, value)| match ident(field.name()) {
                column if value.is_null() => column.is_null(),
                column => column.eq(lit(value.clone())),
            });
            let source = provider_as_source(Arc::new(table.clone()));
            let scan =
                LogicalPlanBuilder::scan_with_filters("t", source, Some(Vec::new()), filters.collect())?.build()?;
            let rows = self.fold(&scan, 0, |rows, batch| rows + batch.num_rows()).await?;
            figures.insert(ROWS.into(), rows.to_string());
        }
        let text = figures.iter().map(|(label, value)| format!("{label}={value}")).join(", ");
        let place = format!("{} {}", table.table.name, part.map_or("", |part| &part.partition.name));
        self.operation.log(format!("Statistics of {}: {text}", place.trim_end()));
        Ok(figures)
    }

    async fn measure_columns(
        &self,
        name: &Name,
        table: &TableDefinition,
        names: Vec<String>,
    ) -> Result<BTreeMap<String, Figures>> {
        if let Some(unknown) = names.iter().find(|name| table.all_columns().all(|column| column.name != **name)) {
            return Err(no_such_column(table, unknown));
        }
        let mut wanted = Vec::new();
        for column in table.all_columns().filter(|column| names.is_empty() || names.contains(&column.name)) {
            wanted.extend(measures(column)?.into_iter().map(|(label, sql)| (&column.name, label, sql)));
        }
        let path = name.database.iter().chain([&name.table]).map(|part| quoted_name(part)).join(".");
        let items = wanted.iter().map(|(.., sql)| format!("CAST({sql} AS STRING)")).join(", ");
        let planned = self.plan(parse_query(&format!("SELECT {items} FROM {path}"))?).await?;
        let batch = self
            .fold(&planned.plan, None, |found, batch| Some(batch).filter(|batch| batch.num_rows() > 0).or(found))
            .await?;

        let mut figures = BTreeMap::<_, Figures>::new();
        for ((column, label, _), values) in wanted.into_iter().zip(batch.iter().flat_map(RecordBatch::columns)) {
            let value = convert(values, &DataType::Utf8)?.as_string::<i32>().iter().flatten().next().map(str::to_owned);
            figures.entry(column.clone()).or_default().extend(value.map(|value| (label.to_owned(), value)));
        }
        Ok(figures)
    }

    async fn fold<T>(&self, plan: &LogicalPlan, start: T, add: fn(T, RecordBatch) -> T) -> Result<T> {
        let (plan, context) = self.prepare(plan).await?;
        let folding =
            inherit_stream(execute_stream(plan, context)?).try_fold(start, async |sum, batch| Ok(add(sum, batch)));
        Ok(self.operation.unless_stopped(folding).await??)
    }
}

/// Hive's figures for a column of this type: each label, and the aggregate that computes it.
fn measures(column: &Column) -> Result<Vec<(&'static str, String)>> {
    let (value, data_type) = (quoted_name(&column.name), column_type(column)?);
    let lengths = [("avg_col_len", format!("avg(length({value}))")), ("max_col_len", format!("max(length({value}))"))];
    let distinct = ("distinct_count", format!("count(DISTINCT {value})"));
    let mut measures = vec![("num_nulls", format!("count_if({value} IS NULL)"))];
    match data_type {
        HiveType::Boolean => measures
            .extend([("num_trues", format!("count_if({value})")), ("num_falses", format!("count_if(NOT {value})"))]),
        HiveType::Binary => measures.extend(lengths),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
            measures.extend(lengths.into_iter().chain([distinct]))
        }
        HiveType::Void | HiveType::Array(_) | HiveType::Map(..) | HiveType::Struct(_) => {}
        _ => measures.extend([("min", format!("min({value})")), ("max", format!("max({value})")), distinct]),
    }
    Ok(measures)
}

/// They are true only until the table changes.
pub fn forget_statistics(table: &mut TableDefinition) {
    table.description.properties.retain(|key, _| ![FILES, ROWS, SIZE].contains(&key.as_str()));
    table.columns.iter_mut().chain(&mut table.partition_columns).for_each(|column| column.statistics.clear());
}
