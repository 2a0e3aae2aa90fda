//! INSERT.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use skep_dialect::warehouse::PartitionNames;
use skep_dialect::{HiveType, Insert, Overwrite, Target};
use skep_functions::{Typed, can_convert};
use skep_hive::column_type;
use skep_idl::settings::DYNAMIC_OVERWRITE;
use skep_metastore::{Column, Table};
use skep_warehouse::definition::default_of;
use skep_warehouse::{Mode, WarehouseTable};

use super::alter::by_value;
use super::write::{Destination, Writing, selections};
use crate::error::{Error, Result};
use crate::materialized::refuse_if_view;
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::check_distinct;
use crate::statements::columns::no_such_column;

impl Run {
    pub(in crate::statements) async fn insert_into_tablets(
        &self,
        inserts: Vec<(Insert, WarehouseTable)>,
    ) -> Result<Outcome> {
        let mut writings = Vec::<Writing>::new();
        for (insert, table) in inserts {
            let writing = self.plan_for_tablets(insert, table).await?;
            if writings.iter().any(|other| clash(other, &writing)) {
                return Err(Error::Invalid(format!(
                    "Two INSERTs write to {}, and one overwrites it",
                    writing.table.table().name
                )));
            }
            writings.push(writing);
        }
        self.write_tablets(writings).await
    }

    async fn plan_for_tablets(&self, insert: Insert, target: WarehouseTable) -> Result<Writing> {
        let Insert { table: name, partition, named, label, overwrite, columns, mut query } = insert;
        let (table, scope) = (target.table(), self.scope()?);
        refuse_if_view(table, "INSERT")?;
        let listed = PartitionNames::of_spec(partition).ok_or_else(|| by_value(&name))?;
        let named = named.or(Some(listed).filter(|listed| !listed.names.is_empty()));
        check_distinct(&columns)?;
        let filled = match &columns[..] {
            [] => table.definition.columns.iter().collect(),
            names => names.iter().map(|name| column_named(table, name)).collect::<Result<Vec<_>>>()?,
        };
        let to_target = |column: &&Column| {
            Ok(Target { data_type: column_type(column)?, default: default_of(column, scope.functions())? })
        };
        query.targets = filled.iter().map(to_target).collect::<Result<_>>()?;

        let plan = self.plan(query).await?.plan;
        let given = columns_of(&plan);
        if given.len() != filled.len() {
            let names: Vec<_> = filled.iter().map(|column| column.name.as_str()).collect();
            let (needed, names, given) = (names.len(), names.join(", "), given.len());
            return Err(Error::Invalid(format!(
                "{} needs {needed} columns ({names}), but the query gives {given}",
                table.name
            )));
        }
        let value = |column: &Column| match filled.iter().position(|other| other.name == column.name) {
            Some(place) => writable(given[place].clone(), column),
            None if column.traits.is_required && column.traits.default.is_none() => Err(Error::Invalid(format!(
                "The column {} is NOT NULL and has no default, so it must be given",
                column.name
            ))),
            None => Ok(default_of(column, scope.functions())?.expr),
        };
        let values = table.definition.columns.iter().map(value).collect::<Result<_>>()?;
        let mode = match overwrite {
            None => Mode::Append,
            Some(Overwrite::Always) => Mode::Overwrite {
                is_dynamic: self.flag(DYNAMIC_OVERWRITE)?,
                read: selections(&plan)?.into_iter().map(|read| read.table).find(|read| read.table().id == table.id),
            },
            Some(Overwrite::UnlessPartitionExists) => {
                return Err(Error::Invalid(
                    "Not supported: INSERT OVERWRITE ... IF NOT EXISTS on a warehouse table".into(),
                ));
            }
        };
        let (rows, options) = (projected(plan, values)?, self.write_options(mode, named)?);
        Ok(Writing { table: target, destination: Destination::Existing, rows, options, label })
    }
}

/// Whether one could replace the other's rows.
fn clash(a: &Writing, b: &Writing) -> bool {
    let are_apart = match (&a.options.partitions, &b.options.partitions) {
        (Some(a), Some(b)) => a.names.iter().all(|name| !b.names.contains(name)),
        _ => false,
    };
    let overwrites = |writing: &Writing| matches!(writing.options.mode, Mode::Overwrite { .. });
    a.table.table().id == b.table.table().id && !are_apart && (overwrites(a) || overwrites(b))
}

pub fn column_named<'a>(table: &'a Table, name: &str) -> Result<&'a Column> {
    table
        .definition
        .columns
        .iter()
        .find(|column| column.name == name)
        .ok_or_else(|| no_such_column(&table.definition, name))
}

pub fn columns_of(plan: &LogicalPlan) -> Vec<Typed> {
    plan.schema()
        .iter()
        .map(|(qualifier, field)| Typed::new(Expr::from((qualifier, field)), field.data_type().clone()))
        .collect()
}

/// The write casts it, as only there a row can be rejected.
pub fn writable(value: Typed, column: &Column) -> Result<Expr> {
    let to = column_type(column)?;
    if can_convert(&value.data_type, &to.to_arrow()) {
        return Ok(value.expr);
    }
    let hint = match to {
        HiveType::Bitmap => ". Use to_bitmap or bitmap_hash",
        HiveType::Hll => ". Use hll_hash",
        _ => "",
    };
    let from = HiveType::of_value(&value.data_type)?;
    Err(Error::Invalid(format!("Cannot write {from} to the column {}, which is {to}{hint}", column.name)))
}

pub fn projected(plan: LogicalPlan, values: Vec<Expr>) -> Result<LogicalPlan> {
    let named = values.into_iter().enumerate().map(|(place, value)| value.alias(format!("#{place}")));
    Ok(LogicalPlanBuilder::from(plan).project(named)?.build()?)
}
