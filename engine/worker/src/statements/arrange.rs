//! Fits a query's rows to the table that they are written to.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use skep_dialect::HiveType;
use skep_functions::{Cast, OnFailure, Typed, Zone, can_convert, types};
use skep_hive::{HiveTable, column_type};
use skep_metastore::{Buckets, Column, Table};

use super::partition_spec::Fixed;
use crate::error::{Error, Result};
use crate::run::Run;

impl Run {
    /// Puts a query's columns, which fill those in `filled`, in the table's order. The rest are fixed or NULL.
    pub(super) fn arrange(
        &self,
        target: &HiveTable,
        query: LogicalPlan,
        filled: &[String],
        fixed: &[Fixed],
    ) -> Result<LogicalPlan> {
        let (table, given, name) = (&target.table, query.schema(), &target.table.name);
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
                let Some((_, text)) = value else { return Ok(lit(ScalarValue::Null)) };
                let to = types::in_query(&column_type(column)?.to_arrow());
                return Ok(cast.expression(Typed::literal(ScalarValue::Utf8View(text.clone())), &to)?.expr);
            };
            let (from, to) = (given.field(index).data_type(), column_type(column)?.to_arrow());
            if !can_convert(from, &to) {
                let (from, Column { name, type_name, .. }) = (HiveType::of_value(from)?, column);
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
        let rows = LogicalPlanBuilder::from(query).project(values)?.build()?;
        target.files.buckets.iter().try_fold(rows, |rows, buckets| self.in_buckets(table, buckets, rows))
    }

    /// Adds each row's bucket, which is Spark's, and sorts the rows.
    fn in_buckets(&self, table: &Table, buckets: &Buckets, rows: LogicalPlan) -> Result<LogicalPlan> {
        let (scope, cast) = (self.scope()?, Cast { zone: Zone::Utc, on_failure: OnFailure::Error });
        // As it will be stored, since an INT and a BIGINT of one value have different hashes.
        let stored = |name: &String| {
            let found = table.definition.columns.iter().enumerate().find(|(_, column)| column.name == *name);
            let (index, column) =
                found.ok_or_else(|| Error::Invalid(format!("{} has no column {name} to cluster by", table.name)))?;
            let (qualifier, field) = rows.schema().qualified_field(index);
            let value = Typed::new(Expr::from((qualifier, field)), field.data_type().clone());
            Ok(cast.expression(value, &types::in_query(&column_type(column)?.to_arrow()))?)
        };
        let hash = scope.functions().call("hash", buckets.columns.iter().map(stored).collect::<Result<Vec<_>>>()?)?;
        let bucket =
            scope.functions().call("pmod", [hash, Typed::literal(buckets.count as i32)])?.expr.alias("#bucket");
        let order = buckets.sorted_by.iter().map(|(name, ascends)| Ok(stored(name)?.expr.sort(*ascends, *ascends)));
        let order = order.collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = rows.schema().columns().into_iter().map(Expr::from).chain([bucket]).collect();
        let rows = LogicalPlanBuilder::from(rows).project(values)?;
        Ok(if order.is_empty() { rows } else { rows.sort(order)? }.build()?)
    }
}
