//! CREATE TABLE, DROP TABLE, DROP VIEW and MSCK REPAIR TABLE.

use std::collections::BTreeSet;

use skep_dialect::{ColumnDefinition, CreateTable, HiveType, Name, Partitioning, Planned};
use skep_hive::{Found, managed_location};
use skep_idl::link::{Entry, SessionChange};
use skep_metastore::{Column, FileFormat, Location, Snapshot, Table, TableDefinition, TableId, TableKind, TableName};

use super::check_distinct;
use super::query::columns_to_store;
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

impl Run {
    pub(super) async fn create_table(&self, mut statement: CreateTable) -> Result<Outcome> {
        let name = self.stored_name(&statement.name);
        if !is_free(&mut self.snapshot().await?, &name, statement.if_not_exists).await? {
            return Ok(Outcome::default());
        }
        let source = match statement.query.take() {
            Some(_) if !statement.columns.is_empty() || matches!(statement.partitioning, Partitioning::Added(_)) => {
                let text =
                    "CREATE TABLE AS takes its columns from the query. List none, and give PARTITIONED BY only names";
                return Err(Error::Invalid(text.into()));
            }
            Some(query) => Some(self.plan(query).await?),
            None => None,
        };
        self.create_table_from(statement, source).await
    }

    pub async fn create_table_from(&self, statement: CreateTable, source: Option<Planned>) -> Result<Outcome> {
        let CreateTable { name, if_not_exists, mut columns, partitioning, location, notes, query: _ } = statement;
        let (storage, id, name) = (&self.engine.storage, TableId::random(), self.stored_name(&name));
        let (location, found) = match location {
            Some(text) => {
                storage.paths.external(&text).and_then(|place| Ok((place.clone(), Some(storage.find(&place)?))))?
            }
            None => (managed_location(&name, &id), None),
        };
        let undeclared = |(name, data_type)| ColumnDefinition { name, data_type, comment: None };
        let is_inferred = columns.is_empty();
        match (&source, &found) {
            (Some(_), Some(found)) if !found.is_empty() => {
                return Err(Error::Invalid("CREATE TABLE AS needs a LOCATION that holds no files yet".into()));
            }
            (Some(source), _) => {
                columns = columns_to_store(source).into_iter().map(|c| undeclared((c.name, c.data_type))).collect();
            }
            (None, Some(found)) if is_inferred => {
                columns =
                    found.columns(self.engine.datafusion().runtime_env()).await?.into_iter().map(undeclared).collect();
            }
            (None, _) => {}
        }
        let query_order: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        check_distinct(&query_order)?;

        let in_folders = found.iter().flat_map(Found::partition_columns).map(undeclared).collect();
        let partition_columns = take_partition_columns(&mut columns, partitioning, in_folders, is_inferred)?;
        let definition = TableDefinition {
            description: self.description(notes),
            columns: columns.into_iter().map(stored_column).collect::<Result<_>>()?,
            partition_columns: partition_columns.into_iter().map(stored_column).collect::<Result<_>>()?,
            kind: TableKind::Hive { format: FileFormat::Parquet, location: location.clone() },
        };
        check_distinct(definition.all_columns().map(|column| &column.name))?;
        let table = Table { id, name, generation: 0, definition };

        if let Some(source) = source {
            let rows = self.arrange(&table, source.plan, &query_order, &[])?;
            return self.write(&table, &location, rows, Target::New { if_not_exists }).await;
        }
        let partitions = found.map(|found| found.partitions(&table.definition.partition_columns)).transpose()?;
        let mut transaction = self.final_transaction().await?;
        if is_free(&mut transaction, &table.name, if_not_exists).await? {
            storage.create_folder(&location)?;
            transaction.create_table(&table).await?;
            for partition in partitions.iter().flatten() {
                transaction.add_partition(&table.id, partition).await?;
            }
            transaction.commit().await?;
        }
        Ok(Outcome::default())
    }

    /// With IF EXISTS, one of the other kind is left alone: dbt drops a name as a table and then as a view.
    pub(super) async fn drop_table(&self, name: &Name, view: bool, if_exists: bool) -> Result<Outcome> {
        if self.is_temporary(name) {
            return Ok(SessionChange::TemporaryView(Entry { key: name.table.clone(), value: None }).into());
        }
        let mut transaction = self.final_transaction().await?;
        match transaction.table(&self.stored_name(name)).await? {
            Some(table) if table.definition.is_view() == view => {
                let removal = self.engine.storage.drop_table(&mut transaction, &table).await?;
                transaction.commit().await?;
                if let Some(removal) = removal {
                    self.note_file_work(self.engine.storage.finish(&removal).await);
                }
            }
            Some(_) => {
                let text = if view {
                    format!("{name} is a table; use DROP TABLE")
                } else {
                    format!("{name} is a view; use DROP VIEW")
                };
                if !if_exists {
                    return Err(Error::Invalid(text));
                }
                self.operation.log(format!("Nothing was dropped: {text}"));
            }
            None if if_exists => {}
            None => return Err(Error::TableNotFound(name.written.clone())),
        }
        Ok(Outcome::default())
    }

    pub(super) async fn repair_table(&self, name: &Name) -> Result<Outcome> {
        let (table, location) = self.hive_table(name).await?;
        let mut found = self.engine.storage.find(&location)?.partitions(&table.definition.partition_columns)?;
        let mut transaction = self.final_transaction().await?;
        if transaction.table(&table.name).await?.is_none_or(|current| current.id != table.id) {
            return Err(skep_metastore::Error::TableDropped.into());
        }
        found = &found - &BTreeSet::from_iter(transaction.partitions(&table.id).await?);
        for partition in &found {
            transaction.add_partition(&table.id, partition).await?;
        }
        transaction.commit().await?;
        self.operation.log(format!("Added {} partitions to {}", found.len(), table.name));
        Ok(Outcome::default())
    }

    pub(super) async fn hive_table(&self, name: &Name) -> Result<(Table, Location)> {
        let table = self.table(&mut self.snapshot().await?, name).await?;
        match table.definition.kind.clone() {
            TableKind::Hive { location, .. } => Ok((table, location)),
            TableKind::View { .. } => {
                Err(Error::Invalid(format!("{name} is a view, and this statement needs a table")))
            }
        }
    }

    /// The catalog has decided the statement's fate already, and keeps what is left to do for a later worker.
    pub(super) fn note_file_work(&self, result: skep_hive::Result<()>) {
        if let Err(error) = result {
            tracing::warn!("Cannot move or remove a table's files: {error}");
            self.operation.log(format!("Warning: some files could not be moved or removed yet: {error}"));
        }
    }
}

/// What a write goes to.
pub enum Target {
    /// `partition` is named by the statement, and is made even if it gets no rows.
    Existing {
        partition: Option<String>,
    },
    New {
        if_not_exists: bool,
    },
}

/// Whether to go on and create something by this name.
pub async fn is_free(snapshot: &mut Snapshot, name: &TableName, if_not_exists: bool) -> Result<bool> {
    snapshot.require_database(&name.database).await?;
    match snapshot.table(name).await? {
        Some(_) if !if_not_exists => Err(Error::AlreadyExists(format!("Table or view {name}"))),
        existing => Ok(existing.is_none()),
    }
}

/// With no PARTITIONED BY, the folders that are there decide, or their columns would all be read as NULL.
fn take_partition_columns(
    columns: &mut Vec<ColumnDefinition>,
    partitioning: Partitioning,
    in_folders: Vec<ColumnDefinition>,
    is_inferred: bool,
) -> Result<Vec<ColumnDefinition>> {
    let mut take =
        |name: &str| columns.iter().position(|column| column.name == name).map(|index| columns.remove(index));
    let chosen = match partitioning {
        Partitioning::Added(added) => {
            // Some writers also keep the partition's value in the files.
            added.iter().filter(|_| is_inferred).for_each(|column| drop(take(&column.name)));
            added
        }
        Partitioning::Existing(names) if names.is_empty() => {
            in_folders.into_iter().map(|column| take(&column.name).unwrap_or(column)).collect()
        }
        Partitioning::Existing(names) => {
            let mut find = |name: &String| {
                let column = take(name).or_else(|| in_folders.iter().find(|column| column.name == *name).cloned());
                column
                    .ok_or_else(|| Error::Invalid(format!("The partition column {name} is not a column of the table")))
            };
            names.iter().map(&mut find).collect::<Result<_>>()?
        }
    };
    let has_no_name_form = |data_type: &HiveType| data_type.to_arrow().is_nested() || *data_type == HiveType::Binary;
    if let Some(ColumnDefinition { name, data_type, .. }) =
        chosen.iter().find(|column| has_no_name_form(&column.data_type))
    {
        return Err(Error::Invalid(format!("The partition column {name} cannot be of type {data_type}")));
    }
    if columns.is_empty() {
        return Err(Error::Invalid("A table needs at least one column that is not a partition column".into()));
    }
    Ok(chosen)
}

fn stored_column(ColumnDefinition { name, data_type, comment }: ColumnDefinition) -> Result<Column> {
    if data_type.contains(&|part| matches!(part, HiveType::IntervalDayTime | HiveType::IntervalYearMonth)) {
        return Err(Error::Invalid(format!("The column {name} is of type {data_type}, which Parquet cannot store")));
    }
    // Read back, which puts the names of struct fields in lower case and proves that the catalog can load it.
    let type_name = data_type.to_string().parse::<HiveType>()?.to_string();
    Ok(Column { name, type_name, comment, source: None })
}
