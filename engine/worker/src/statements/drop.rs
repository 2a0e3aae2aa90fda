//! DROP TABLE and DROP VIEW.

use skep_dialect::Name;
use skep_hive::HiveTable;
use skep_idl::link::{Entry, SessionChange};

use crate::catalog::Key;
use crate::error::{Error, Result};
use crate::materialized::refuse_if_view;
use crate::operation::Outcome;
use crate::run::Run;

impl Run {
    /// With IF EXISTS, one of the other kind is left alone: dbt drops a name as a table and then as a view.
    pub(super) async fn drop_table(&self, name: &Name, view: bool, if_exists: bool) -> Result<Outcome> {
        match self.namespace().key(name) {
            Key::Temporary(key) if view && key.contains('.') => return self.leave_other_kind(name, view, if_exists),
            Key::Temporary(key) => {
                self.remove_temporary_files(&key).await?;
                return Ok(SessionChange::Temporary(Entry { key, value: None }).into());
            }
            Key::Stored(_) => {}
        }
        let (stored, mut transaction) = (self.own_name(name)?, self.final_transaction().await?);
        let found = transaction.table(&stored).await?;
        if let Some(table) = found.as_ref().filter(|_| !(view && if_exists)) {
            refuse_if_view(table, if view { "DROP VIEW" } else { "DROP TABLE" })?;
        }
        match found {
            Some(table) if table.definition.is_view() == view => {
                let removal = self.engine.storage.drop_table(&mut transaction, &table).await?;
                transaction.commit().await?;
                self.finish_all(removal.as_slice()).await;
                Ok(Outcome::default())
            }
            Some(_) => self.leave_other_kind(name, view, if_exists),
            None if if_exists => Ok(Outcome::default()),
            None => Err(Error::TableNotFound(name.written.clone())),
        }
    }

    fn leave_other_kind(&self, name: &Name, view: bool, if_exists: bool) -> Result<Outcome> {
        let text = format!("{name} is {}", if view { "a table; use DROP TABLE" } else { "a view; use DROP VIEW" });
        if !if_exists {
            return Err(Error::Invalid(text));
        }
        self.operation.log(format!("Nothing was dropped: {text}"));
        Ok(Outcome::default())
    }

    /// Of the temporary table that the session has under this key, if it has one and the files are its own.
    pub(super) async fn remove_temporary_files(&self, key: &str) -> Result<()> {
        let is_managed = |table: &_| HiveTable::files_of(table).is_ok_and(|files| files.is_managed());
        let Some(entry) = self.temporary(key)?.filter(|entry| is_managed(&entry.table)) else { return Ok(()) };
        let mut transaction = self.final_transaction().await?;
        let removal = self.engine.storage.drop_table(&mut transaction, &entry.table).await?;
        transaction.commit().await?;
        self.finish_all(removal.as_slice()).await;
        Ok(())
    }
}
