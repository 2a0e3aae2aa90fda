//! ALTER TABLE on columns. No file is rewritten, so each change must leave the files that are there readable.

use itertools::Itertools;
use skep_dialect::{ColumnAlteration, ColumnChange, ColumnDefinition, HiveType, Name, Place, suggestion, warehouse};
use skep_hive::column_type;
use skep_metastore::{Column, FileFormat, TableDefinition};

use super::{check_distinct, needs_warehouse_table};
use crate::error::{Error, Result};
use crate::run::Run;

const CHECKS_TYPES: &str = "hive.metastore.disallow.incompatible.col.type.changes";

/// How the files of a table, in all of the formats that its partitions have, may be matched to its columns.
#[derive(Clone, Copy, Default)]
pub struct Matching {
    by_name: bool,
    by_position: bool,
}

impl Run {
    pub(super) async fn matching(&self, name: &Name) -> Result<Matching> {
        let mut matching = Matching::default();
        if self.entry(name).await?.table.definition.is_view() {
            return Ok(matching);
        }
        let table = self.alterable(name).await?;
        let parts = table.partitions(&[]).await?;
        for encoding in parts.iter().map(|part| table.encoding_of(part)).chain([&table.files.encoding]).unique() {
            let has_names = table.format(encoding)?.has_names();
            matching.by_name |= has_names;
            // Hive's own ORC files may call their fields `_col0`, `_col1` and so on.
            matching.by_position |= !has_names || (encoding.format == FileFormat::Orc && !table.files.is_managed());
        }
        Ok(matching)
    }

    pub(super) fn alter_columns(
        &self,
        name: &Name,
        table: &mut TableDefinition,
        change: ColumnAlteration,
        Matching { by_name, by_position }: Matching,
    ) -> Result<()> {
        let has_traits = match &change {
            ColumnAlteration::Add(columns) => columns.iter().any(|(column, _)| column.traits != Default::default()),
            ColumnAlteration::Change(change) => change.traits != Default::default(),
            _ => false,
        };
        if has_traits {
            return Err(needs_warehouse_table(name, "constraints and defaults on columns"));
        }
        if let ColumnAlteration::Change(change) = &change
            && let Some(column) = described_only(table, change)
        {
            column.comment = change.comment.clone().or(column.comment.take());
            return Ok(());
        }
        if table.is_view() {
            return Err(Error::Invalid(format!("{name} is a view, whose columns are those of its query")));
        }
        let mut shifts = false;
        match change {
            ColumnAlteration::Add(columns) => {
                for (warehouse::Column { definition: column, .. }, place) in columns {
                    shifts |=
                        insert(table, stored_column(column)?, place, table.columns.len())? + 1 < table.columns.len();
                }
            }
            ColumnAlteration::Replace(columns) => {
                let old = std::mem::take(&mut table.columns);
                for column in columns {
                    let former = old.iter().find(|old| old.name == column.name).map(|old| old.former_names.clone());
                    table.columns.push(Column { former_names: former.unwrap_or_default(), ..stored_column(column)? });
                }
            }
            ColumnAlteration::Drop { mut names, if_exists } => {
                names.retain(|name| !if_exists || table.all_columns().any(|column| column.name == *name));
                let first =
                    names.iter().try_fold(usize::MAX, |first, name| position(table, name).map(|at| at.min(first)))?;
                table.columns.retain(|column| !names.contains(&column.name));
                if first < table.columns.len() && by_position {
                    return Err(Error::Invalid(format!(
                        "Files of {name} may be read by position, so later columns would get the dropped one's \
                         values. Only the last columns can be dropped; REPLACE COLUMNS declares them all anew"
                    )));
                }
            }
            ColumnAlteration::Change(change) => shifts = self.change_column(table, change, by_name)?,
        }
        if shifts && by_position {
            self.operation.log(format!("Warning: files of {name} may be read by position, and have not changed"));
        }
        if table.columns.is_empty() {
            return Err(Error::Invalid("A table needs at least one column that is not a partition column".into()));
        }
        check_distinct(table.all_columns().map(|column| &column.name))?;
        match table
            .columns
            .iter()
            .find_map(|old| Some((old, table.columns.iter().find(|new| old.former_names.contains(&new.name))?)))
        {
            Some((old, new)) => Err(Error::Invalid(format!(
                "Older files hold the column {} under the name {}, so no other column can have that name",
                old.name, new.name
            ))),
            None => Ok(()),
        }
    }

    /// Returns whether the column has moved.
    fn change_column(&self, table: &mut TableDefinition, change: ColumnChange, has_names: bool) -> Result<bool> {
        let at = position(table, &change.column)?;
        let old = table.columns.remove(at);
        let (name, from) = (change.name.unwrap_or(old.name.clone()), column_type(&old)?);
        let to = change.data_type.unwrap_or(from.clone());
        let is_checked = has_names && self.setting(CHECKS_TYPES).is_none_or(|flag| !flag.eq_ignore_ascii_case("false"));
        if is_checked && !skep_formats::is_readable(&from.to_arrow(), &to.to_arrow()) {
            return Err(Error::Invalid(format!(
                "Files that hold {name} as {from} could not be read as {to}. If none does, SET {CHECKS_TYPES}=false"
            )));
        }
        let mut former_names = old.former_names;
        former_names.push(old.name);
        former_names.retain(|former| *former != name && has_names);
        let new = stored_column(ColumnDefinition { name, data_type: to, comment: change.comment.or(old.comment) })?;
        Ok(insert(table, Column { former_names, ..new }, change.place, at)? != at)
    }
}

/// The column, if only its comment changes. That is all that a partition column or a view's may do.
fn described_only<'a>(table: &'a mut TableDefinition, change: &ColumnChange) -> Option<&'a mut Column> {
    table.columns.iter_mut().chain(&mut table.partition_columns).find(|column| {
        column.name == change.column
            && change.place.is_none()
            && change.name.as_ref().is_none_or(|name| *name == column.name)
            && change.data_type.as_ref().is_none_or(|data_type| data_type.to_string() == column.type_name)
    })
}

/// Returns where it went.
fn insert(table: &mut TableDefinition, column: Column, place: Option<Place>, otherwise: usize) -> Result<usize> {
    let at = match place {
        None => otherwise,
        Some(Place::First) => 0,
        Some(Place::After(other)) => position(table, &other)? + 1,
    };
    table.columns.insert(at, column);
    Ok(at)
}

fn position(table: &TableDefinition, name: &str) -> Result<usize> {
    if table.partition_columns.iter().any(|column| column.name == name) {
        return Err(Error::Invalid(format!("{name} is a partition column, of which only the comment can change")));
    }
    table.columns.iter().position(|column| column.name == name).ok_or_else(|| no_such_column(table, name))
}

pub fn no_such_column(table: &TableDefinition, name: &str) -> Error {
    let hint = suggestion(name, table.all_columns().map(|column| column.name.as_str()));
    skep_dialect::Error::NoSuchColumn(format!("Column '{name}' not found{hint}")).into()
}

/// A column of a Hive table.
pub fn stored_column(ColumnDefinition { name, data_type, comment }: ColumnDefinition) -> Result<Column> {
    if data_type.contains(&HiveType::is_warehouse_only) {
        return Err(Error::Invalid(format!(
            "The column {name} is of type {data_type}, which only a warehouse table can store, and not a Hive table"
        )));
    }
    if data_type.contains(&|part| matches!(part, HiveType::IntervalDayTime | HiveType::IntervalYearMonth)) {
        return Err(Error::Invalid(format!("The column {name} is of type {data_type}, which a table cannot store")));
    }
    // Read back, which puts the names of struct fields in lower case and proves that the catalog can load it.
    let type_name = data_type.to_string().parse::<HiveType>()?.to_string();
    Ok(Column { name, type_name, comment, ..Column::default() })
}
