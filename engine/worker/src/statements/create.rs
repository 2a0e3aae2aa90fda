//! CREATE TABLE.

use std::collections::BTreeSet;

use skep_dialect::{ColumnDefinition, CreateTable, HiveType, IfExists, Lifetime, Partitioning, Planned};
use skep_hive::{Change, Found, HiveTable, Home, Replace, Storage};
use skep_metastore::*;

use super::check_distinct;
use super::columns::stored_column;
use super::commit::{Commit, Definition};
use super::declaration::has_folder;
use super::insert::Writing;
use super::query::columns_to_store;
use super::views::temporary_view_key;
use crate::catalog::Temporary;
use crate::error::{Error, Result};
use crate::materialized::refuse_if_view;
use crate::operation::Outcome;
use crate::run::Run;

impl Run {
    pub(super) async fn create_table(&self, mut statement: CreateTable) -> Result<Outcome> {
        if let Some(other) = statement.like.as_ref().filter(|_| !statement.has_hive_clauses())
            && let Some(other) = self.warehouse_table(other).await?
        {
            return self.create_like(statement, &other).await;
        }
        let is_free = match self.temporary_key(&statement)? {
            Some(key) => self.has_room(&key, statement.if_exists)?,
            None => is_free(&mut self.snapshot().await?, &self.own_name(&statement.name)?, statement.if_exists).await?,
        };
        if !is_free {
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

    pub async fn create_table_from(&self, mut statement: CreateTable, source: Option<Planned>) -> Result<Outcome> {
        let (key, if_exists) = (self.temporary_key(&statement)?, statement.if_exists);
        let mut table = self.without_columns(&mut statement, source.is_some()).await?;
        let files = HiveTable::files_of(&table)?.clone();
        let found = if files.is_managed() { None } else { Some(self.engine.storage.find(&files.location).await?) };
        let has_files = found.as_ref().is_some_and(|found| !found.is_empty());
        let may_replace = key.is_none() && if_exists == IfExists::Replace;
        if source.is_some() && has_files && !(may_replace && self.is_in(&table.name, &files.location).await?) {
            return Err(Error::Invalid("CREATE TABLE AS needs a LOCATION that holds no files yet".into()));
        }

        let undeclared = |(name, data_type)| ColumnDefinition { name, data_type, comment: None };
        let (is_inferred, mut columns) = (statement.columns.is_empty(), statement.columns);
        let found = found.filter(|_| source.is_none());
        if let Some(source) = &source {
            columns = columns_to_store(source).into_iter().map(|c| undeclared((c.name, c.data_type))).collect();
        } else if let Some(found) = found.as_ref().filter(|_| is_inferred) {
            let format = skep_formats::format(&files.encoding, &table.definition.description.properties, self.zone()?)?;
            columns =
                self.operation.unless_stopped(found.columns(&*format)).await??.into_iter().map(undeclared).collect();
        }
        let query_order: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        check_distinct(&query_order)?;
        // Hive's way of declaring partition columns goes with folders of any name, which ADD PARTITION then gives.
        let is_strict = !matches!(statement.partitioning, Partitioning::Added(_));
        let in_folders = found.iter().flat_map(Found::partition_columns).map(undeclared).collect();
        let partition_columns = take_partition_columns(&mut columns, statement.partitioning, in_folders, is_inferred)?;
        table.definition.columns = columns.into_iter().map(stored_column).collect::<Result<_>>()?;
        table.definition.partition_columns = partition_columns.into_iter().map(stored_column).collect::<Result<_>>()?;
        check_distinct(table.definition.all_columns().map(|column| &column.name))?;
        check_buckets(&table.definition, &files)?;

        let temporary = Temporary { definition: table.definition.clone(), temporaries: BTreeSet::new() };
        let table =
            HiveTable::new(self.environment()?, table, if key.is_some() { Home::Session } else { Home::Catalog })?;
        let definition = Definition::Create(if_exists);
        let outcome = if let Some(source) = source {
            let rows = self.arrange(&table, source.plan, &query_order, &[])?;
            let replace = if has_files { Replace::Everything } else { Replace::Nothing };
            self.write(vec![Writing { table, rows, partition: None, replace, definition }]).await?
        } else if key.is_none() {
            self.commit(vec![Commit {
                table,
                change: Change::Repair { adds: true, drops: false, is_strict },
                definition,
            }])
            .await?;
            Outcome::default()
        } else {
            // A view's path is only read, so one that is not there is a mistake.
            if statement.lifetime == Lifetime::TemporaryTable {
                self.engine.storage.stores.resolve(&files.location)?.create_folder()?;
            }
            table.require_folder().map(|()| Outcome::default())?
        };
        let Some(key) = key else { return Ok(outcome) };
        self.remove_temporary_files(&key).await?;
        Ok(Outcome { changes: temporary.keep_as(key)?.changes, ..outcome })
    }

    fn temporary_key(&self, statement: &CreateTable) -> Result<Option<String>> {
        Ok(match statement.lifetime {
            Lifetime::Stored => None,
            Lifetime::TemporaryTable => Some(self.stored_name(&statement.name).to_string()),
            Lifetime::TemporaryView => Some(temporary_view_key(&statement.name)?),
        })
    }

    /// Whether the stored table of this name has this folder, whose files OR REPLACE is then meant to overwrite.
    async fn is_in(&self, name: &TableName, location: &Location) -> Result<bool> {
        Ok(self.snapshot().await?.table(name).await?.is_some_and(|old| has_folder(&old, location)))
    }
}

/// Whether to go on and create something by this name.
pub async fn is_free(snapshot: &mut Snapshot, name: &TableName, if_exists: IfExists) -> Result<bool> {
    snapshot.require_database(&name.database).await?;
    match (snapshot.table(name).await?, if_exists) {
        (Some(_), IfExists::Fail) => Err(Error::AlreadyExists(format!("Table or view {name}"))),
        (old, _) => Ok(old.is_none() || if_exists == IfExists::Replace),
    }
}

/// Drops what `new` replaces. `None` if what is there stays; else the intent, if any, that removes its files.
pub async fn make_room(
    storage: &Storage,
    transaction: &mut Transaction,
    new: &Table,
    if_exists: IfExists,
) -> Result<Option<Option<IntentId>>> {
    if !is_free(transaction, &new.name, if_exists).await? {
        return Ok(None);
    }
    match transaction.table(&new.name).await? {
        Some(old) if old.definition.is_view() != new.definition.is_view() => {
            Err(Error::AlreadyExists(format!("Table or view {}", new.name)))
        }
        Some(old) => {
            refuse_if_view(&old, "CREATE OR REPLACE")?;
            Ok(Some(storage.drop_table(transaction, &old).await?))
        }
        None => Ok(Some(None)),
    }
}

pub fn check_buckets(definition: &TableDefinition, files: &Files) -> Result<()> {
    let Some(Buckets { columns, sorted_by, .. }) = &files.buckets else { return Ok(()) };
    let mut names = columns.iter().chain(sorted_by.iter().map(|(name, _)| name));
    match names.find(|name| definition.columns.iter().all(|column| column.name != **name)) {
        Some(name) => Err(Error::Invalid(format!(
            "The table is clustered or sorted by {name}, which must be one of its data columns"
        ))),
        None => Ok(()),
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
