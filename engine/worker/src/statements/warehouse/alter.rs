//! ALTER TABLE and TRUNCATE.

use skep_dialect::warehouse::{Alteration, PartitionNames};
use skep_dialect::{Alteration as Common, Name, PartitionChange};
use skep_metastore::TableName;
use skep_warehouse::Edit;

use crate::error::{Error, Result};
use crate::materialized::refuse_if_view;
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::alter::renamed_column;

impl Run {
    pub(in crate::statements) async fn alter_warehouse_table(
        &self,
        name: &Name,
        change: Alteration,
    ) -> Result<Outcome> {
        let table = match self.warehouse_table(name).await? {
            Some(table) => table,
            None => self.require_warehouse_table(name, "this form of ALTER TABLE or TRUNCATE").await?,
        };
        match change {
            Alteration::Swap(other) => self.swap(name, &other).await,
            Alteration::Compact { depth, names } => {
                let _place = self.admit().await?;
                self.operation.unless_stopped(table.compact(depth, &names)).await??;
                Ok(Outcome::default())
            }
            Alteration::AddPartitions { partitions, is_temporary, if_not_exists, options } => {
                self.edit(name, |edit| edit.add_partitions(partitions, &options, is_temporary, if_not_exists)).await
            }
            Alteration::DropPartitions { names, if_exists } => {
                self.edit(name, |edit| edit.drop_partitions(names, if_exists)).await
            }
            Alteration::ReplacePartitions { formal, temporary, properties } => {
                self.edit(name, |edit| edit.replace_partitions(formal, temporary, &properties)).await
            }
            Alteration::RenamePartition { from, to } => self.edit(name, |edit| edit.rename_partition(&from, to)).await,
            Alteration::Truncate(names) => self.edit(name, |edit| edit.truncate(names.as_ref())).await,
        }
    }

    /// The forms that Hive tables take too.
    pub(in crate::statements) async fn alter_tablets(&self, name: &Name, change: Common) -> Result<Outcome> {
        match change {
            Common::SetProperties(properties) => {
                self.edit(name, |edit| edit.set_properties(properties).map(|expired| self.note_expired(expired))).await
            }
            Common::UnsetProperties { keys, if_exists } => {
                self.edit(name, |edit| edit.unset_properties(&keys, if_exists)).await
            }
            Common::Columns(change) => {
                let (scope, renamed) = (self.scope()?, renamed_column(&change));
                self.edit_and_rename(name, renamed, |edit| edit.alter_columns(change, scope.functions())).await
            }
            other => self.alter(name, other).await,
        }
    }

    pub(in crate::statements) async fn alter_tablets_as_hive(
        &self,
        name: &Name,
        change: PartitionChange,
    ) -> Result<Outcome> {
        let PartitionChange::Truncate(spec) = change else { return Err(by_value(name)) };
        let names = PartitionNames::of_spec(spec).ok_or_else(|| by_value(name))?;
        self.edit(name, |edit| edit.truncate(Some(&names).filter(|names| !names.names.is_empty()))).await
    }

    /// Changes the table that has the name when the transaction begins.
    async fn edit(&self, name: &Name, change: impl FnOnce(&mut Edit) -> skep_warehouse::Result<()>) -> Result<Outcome> {
        self.edit_and_rename(name, None, change).await
    }

    /// `renamed` is a column's old and new name, which its grants follow.
    async fn edit_and_rename(
        &self,
        name: &Name,
        renamed: Option<(String, String)>,
        change: impl FnOnce(&mut Edit) -> skep_warehouse::Result<()>,
    ) -> Result<Outcome> {
        let mut transaction = self.final_transaction().await?;
        let table = transaction
            .table(&self.stored_name(name))
            .await?
            .ok_or_else(|| Error::TableNotFound(name.written.clone()))?;
        refuse_if_view(&table, "ALTER TABLE or TRUNCATE")?;
        let mut edit = self.engine.warehouse.edit(&mut transaction, &table.id).await?;
        change(&mut edit)?;
        if let Some((old, new)) = renamed {
            transaction.rename_column_in_grants(&table.name, &old, &new).await?;
        }
        edit.record(&mut transaction).await?;
        transaction.commit().await?;
        Ok(Outcome::default())
    }

    /// A name with no database is in the first table's.
    async fn swap(&self, name: &Name, other: &Name) -> Result<Outcome> {
        let first = self.stored_name(name);
        let second = TableName { database: first.database.clone(), table: other.table.clone() };
        if first == second || (other.database.is_some() && self.stored_name(other) != second) {
            return Err(Error::Invalid("SWAP WITH needs another table of the same database".into()));
        }
        let (mut transaction, mut tables) = (self.final_transaction().await?, Vec::new());
        for (written, stored) in [(name, &first), (other, &second)] {
            let table =
                transaction.table(stored).await?.ok_or_else(|| Error::TableNotFound(written.written.clone()))?;
            table.definition.tablets().ok_or_else(|| super::needs_warehouse_table(written, "SWAP WITH"))?;
            refuse_if_view(&table, "ALTER TABLE")?;
            tables.push(table);
        }
        transaction.swap_names(&tables[0], &tables[1]).await?;
        transaction.commit().await?;
        Ok(Outcome::default())
    }
}

pub fn by_value(name: &Name) -> Error {
    Error::Invalid(format!(
        "{name} is a warehouse table, whose partitions go by name. SHOW PARTITIONS FROM {name} lists them"
    ))
}
