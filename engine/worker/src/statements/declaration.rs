//! What CREATE TABLE says of a table's format, location and properties.

use skep_dialect::{Clustering, ColumnDefinition, CreateTable, Lifetime, Partitioning};
use skep_hive::{HiveTable, column_type, kept_location, managed_location};
use skep_metastore::*;

use super::alter::set_properties;
use super::analyze::forget_statistics;
use super::formats::{declared, take_option};
use crate::error::{Error, Result};
use crate::run::Run;

impl Run {
    /// All of the new table but its columns. Those that LIKE gives are put in the statement.
    pub(super) async fn without_columns(&self, statement: &mut CreateTable, has_query: bool) -> Result<Table> {
        let (mut name, id) = (self.stored_name(&statement.name), TableId::random());
        let mut notes = std::mem::take(&mut statement.notes);
        let mut properties = std::mem::take(&mut notes.properties);
        let location = match (statement.location.take(), take_option(&mut statement.format, "path")) {
            (Some(_), Some(_)) => return Err(Error::Invalid("The table has both a LOCATION and a path option".into())),
            (location, path) => location.or(path),
        };
        let mut format = declared(std::mem::take(&mut statement.format))?;
        let mut buckets = statement.clustering.take().map(|Clustering { columns, sorted_by, buckets }| Buckets {
            columns,
            sorted_by,
            count: buckets,
        });
        if let Some(other) = &statement.like {
            let mut other = self.entry(other).await?.table.definition;
            forget_statistics(&mut other);
            (statement.columns, statement.partitioning) = columns_like(&other)?;
            if let TableKind::Hive(files) = other.kind {
                if format.is_none() {
                    let copied = other.description.properties.into_iter().filter(|(key, _)| is_about_format(key));
                    properties = copied.chain(properties).collect();
                }
                (format, buckets) = (format.or(Some((files.encoding, files.is_spark))), buckets.or(files.buckets));
            }
        }

        let is_external =
            statement.is_external || properties.get("EXTERNAL").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        // Files that are there already are text unless a format is named, as in Hive.
        let unnamed = if location.is_some() { FileFormat::Text } else { FileFormat::Parquet };
        let (encoding, is_spark) = format.unwrap_or((Encoding { format: unnamed, options: Default::default() }, false));
        let location = match (location, statement.lifetime) {
            (Some(text), _) => self.engine.storage.stores.locate(&text)?,
            (None, Lifetime::Stored) if is_external && self.is_reusable(&kept_location(&name), has_query).await? => {
                kept_location(&name)
            }
            (None, Lifetime::Stored) => managed_location(&name, &id),
            (None, Lifetime::TemporaryTable) if !is_external => {
                Location::Managed(self.context.temporary_folder.clone().into()).join(id.as_str())
            }
            (None, _) => {
                return Err(Error::Invalid(format!("{} needs a LOCATION, or a path in OPTIONS", statement.name)));
            }
        };
        match statement.lifetime {
            Lifetime::Stored => {}
            Lifetime::TemporaryTable => drop(self.require_database(&mut self.snapshot().await?, &name.database).await?),
            Lifetime::TemporaryView => name.database.clear(),
        }
        let kind = TableKind::Hive(Files { encoding, location, is_kept: is_external, is_spark, buckets });
        let description = self.description(notes);
        let mut definition = TableDefinition { description, columns: Vec::new(), partition_columns: Vec::new(), kind };
        set_properties(&mut definition, properties)?;
        Ok(Table { id, name, definition })
    }

    /// A table that was renamed still has the folder of its old name, and a dropped one has left its files there.
    async fn is_reusable(&self, folder: &Location, must_be_empty: bool) -> Result<bool> {
        let mut snapshot = self.snapshot().await?;
        // Nothing tells whose those files were, so only admins share the folder of a name.
        if !self.user_rights(&mut snapshot).await?.is_admin() {
            return Ok(false);
        }
        for database in snapshot.database_names().await? {
            if snapshot.tables(&database).await?.iter().any(|table| has_folder(table, folder)) {
                return Ok(false);
            }
        }
        Ok(!must_be_empty || self.engine.storage.find(folder).await?.is_empty())
    }
}

pub fn has_folder(table: &Table, folder: &Location) -> bool {
    HiveTable::files_of(table).is_ok_and(|files| files.location == *folder)
}

fn columns_like(other: &TableDefinition) -> Result<(Vec<ColumnDefinition>, Partitioning)> {
    let copy = |column: &Column| {
        Ok(ColumnDefinition {
            name: column.name.clone(),
            data_type: column_type(column)?,
            comment: column.comment.clone(),
        })
    };
    let all = |columns: &[Column]| columns.iter().map(copy).collect::<Result<Vec<_>>>();
    Ok((all(&other.columns)?, Partitioning::Added(all(&other.partition_columns)?)))
}

/// Whether LIKE copies a property, because it says how the files are read or written.
fn is_about_format(key: &str) -> bool {
    ["serialization.", "skip.", "timestamp.", "orc.", "parquet."].iter().any(|start| key.starts_with(start))
        || key.ends_with(".delim")
        || key.ends_with("Char")
}
