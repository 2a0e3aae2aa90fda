//! ALTER TABLE and ALTER VIEW, on the definition.

use std::collections::BTreeMap;

use skep_dialect::{Alteration, ColumnAlteration, IfExists, Name};
use skep_hive::{Change, HiveTable, Home};
use skep_idl::link::{self, SessionChange};
use skep_metastore::{Files, Location, Table, TableDefinition, TableKind};

use super::commit::{Commit, Definition};
use super::create::{check_buckets, is_free};
use super::formats::altered;
use super::views::temporary_view_key;
use crate::catalog::{Entry, Key, Temporary};
use crate::error::{Error, Result};
use crate::materialized::refuse_if_view;
use crate::operation::Outcome;
use crate::run::Run;

impl Run {
    pub(super) async fn alter(&self, name: &Name, change: Alteration) -> Result<Outcome> {
        match change {
            Alteration::Rename(new) => self.rename(name, &new).await,
            Alteration::SetQuery { query, text } => self.set_query(name, query, text).await,
            Alteration::SetOwner(owner) => {
                self.redefine(name, |definition| {
                    definition.description.owner = owner;
                    Ok(())
                })
                .await
            }
            Alteration::SetProperties(properties) => {
                self.redefine(name, |table| set_properties(table, properties)).await
            }
            Alteration::UnsetProperties { keys, if_exists } => {
                self.redefine(name, |table| keys.iter().try_for_each(|key| unset_property(table, key, if_exists))).await
            }
            Alteration::Columns(change) => {
                let (matching, renamed) = (self.matching(name).await?, renamed_column(&change));
                self.redefine_and_rename(name, renamed, |table| self.alter_columns(name, table, change, matching)).await
            }
            Alteration::SetLocation(text) => {
                let table = self.alterable(name).await?;
                if table.files.is_managed() {
                    return Err(Error::Invalid(format!(
                        "{name} is a managed table, whose files would be left behind. Set 'EXTERNAL' = 'TRUE' first"
                    )));
                }
                let files = Files { location: self.engine.storage.stores.locate(&text)?, ..table.files.clone() };
                self.set_files(name, table, files).await
            }
            Alteration::SetFormat(clauses) => {
                let table = self.alterable(name).await?;
                let encoding = altered(&table.files.encoding, clauses)?;
                let is_spark = table.files.is_spark && encoding.format == table.files.encoding.format;
                let files = Files { encoding, is_spark, ..table.files.clone() };
                self.set_files(name, table, files).await
            }
        }
    }

    /// A table whose definition Skep keeps.
    pub(super) async fn alterable(&self, name: &Name) -> Result<HiveTable> {
        if let Key::Stored(_) = self.namespace().key(name) {
            self.own_name(name)?;
        }
        self.hive_table(name).await
    }

    /// Changes the definition of a table or view, in the catalog or in the session.
    pub(super) async fn redefine(
        &self,
        name: &Name,
        change: impl FnOnce(&mut TableDefinition) -> Result<()>,
    ) -> Result<Outcome> {
        self.redefine_and_rename(name, None, change).await
    }

    /// `renamed` is a column's old and new name, which its grants follow.
    async fn redefine_and_rename(
        &self,
        name: &Name,
        renamed: Option<(String, String)>,
        change: impl FnOnce(&mut TableDefinition) -> Result<()>,
    ) -> Result<Outcome> {
        if let Key::Temporary(key) = self.namespace().key(name) {
            let Entry { mut table, temporaries, .. } = self.entry(name).await?;
            change(&mut table.definition).and_then(|()| self.check(&table))?;
            return Temporary { definition: table.definition, temporaries }.keep_as(key);
        }
        let (stored, mut transaction) = (self.own_name(name)?, self.final_transaction().await?);
        let mut table = transaction.table(&stored).await?.ok_or_else(|| Error::TableNotFound(name.written.clone()))?;
        change(&mut table.definition).and_then(|()| self.check(&table))?;
        if let Some((old, new)) = renamed {
            transaction.rename_column_in_grants(&stored, &old, &new).await?;
        }
        transaction.put_table(&table).await?;
        transaction.commit().await?;
        Ok(Outcome::default())
    }

    /// Fails if the table could not be read as it is now defined.
    fn check(&self, table: &Table) -> Result<()> {
        if table.definition.is_view() || table.definition.tablets().is_some() {
            return Ok(());
        }
        check_buckets(&table.definition, &HiveTable::new(self.environment()?, table.clone(), Home::Catalog)?.files)
    }

    /// As in Hive, the partitions that are there keep their location and format.
    async fn set_files(&self, name: &Name, table: HiveTable, files: Files) -> Result<Outcome> {
        if table.home == Home::Session {
            let set = |definition: &mut TableDefinition| {
                definition.kind = TableKind::Hive(files);
                Ok(())
            };
            return self.redefine(name, set).await;
        }
        let mut after = table.table.clone();
        after.definition.kind = TableKind::Hive(files.clone());
        self.check(&after)?;
        self.engine.storage.stores.resolve(&files.location)?.create_folder()?;
        let (location, encoding) = (files.location != table.files.location, files.encoding != table.files.encoding);
        self.commit(vec![Commit {
            table,
            change: Change::Pin { location, encoding },
            definition: Definition::Files(files),
        }])
        .await?;
        Ok(Outcome::default())
    }

    /// No file moves. A new name with no database stays in the table's, as in Spark.
    async fn rename(&self, name: &Name, new: &Name) -> Result<Outcome> {
        let in_same_database = |database: &str| {
            let mut stored = self.stored_name(new);
            if new.database.is_none() {
                database.clone_into(&mut stored.database);
            }
            stored
        };
        if let Key::Temporary(old) = self.namespace().key(name) {
            let Entry { table, temporaries, .. } = self.entry(name).await?;
            let database = &table.name.database;
            let key =
                if database.is_empty() { temporary_view_key(new)? } else { in_same_database(database).to_string() };
            self.has_room(&key, IfExists::Fail)?;
            let mut outcome = Temporary { definition: table.definition, temporaries }.keep_as(key)?;
            outcome.changes.push(SessionChange::Temporary(link::Entry { key: old, value: None }));
            return Ok(outcome);
        }
        let (old, mut transaction) = (self.own_name(name)?, self.final_transaction().await?);
        let mut table = transaction.table(&old).await?.ok_or_else(|| Error::TableNotFound(name.written.clone()))?;
        refuse_if_view(&table, "ALTER TABLE")?;
        table.name = in_same_database(&old.database);
        self.own_database(table.name.database.clone())?;
        is_free(&mut transaction, &table.name, IfExists::Fail).await?;
        transaction.put_table(&table).await?;
        transaction.commit().await?;
        Ok(Outcome::default())
    }
}

/// Its old name and its new one.
pub fn renamed_column(change: &ColumnAlteration) -> Option<(String, String)> {
    let ColumnAlteration::Change(change) = change else { return None };
    change.name.clone().filter(|new| *new != change.column).map(|new| (change.column.clone(), new))
}

/// Hive gives some keys a meaning of their own.
pub fn set_properties(definition: &mut TableDefinition, properties: BTreeMap<String, String>) -> Result<()> {
    for (key, value) in properties {
        let is_true = value.eq_ignore_ascii_case("true");
        match (key.to_lowercase().as_str(), &mut definition.kind) {
            ("comment", _) => definition.description.comment = Some(value),
            ("transactional", _) if is_true => {
                return Err(Error::Invalid("Not supported: Hive ACID (transactional) tables".into()));
            }
            ("table_type", _) if value.eq_ignore_ascii_case("iceberg") => {
                return Err(Error::Invalid("Not supported: Iceberg tables".into()));
            }
            ("external", TableKind::Hive(files)) if is_true || matches!(files.location, Location::Managed(_)) => {
                files.is_kept = is_true;
            }
            ("external", TableKind::Hive(_)) => {
                return Err(Error::Invalid(
                    "A table with a LOCATION is always external: Skep never removes its folder".into(),
                ));
            }
            _ => drop(definition.description.properties.insert(key, value)),
        }
    }
    Ok(())
}

fn unset_property(definition: &mut TableDefinition, key: &str, if_exists: bool) -> Result<()> {
    let description = &mut definition.description;
    let old = if key == "comment" { description.comment.take() } else { description.properties.remove(key) };
    if old.is_none() && !if_exists {
        Err(Error::Invalid(format!("There is no property '{key}' to unset")))
    } else {
        Ok(())
    }
}
