//! What names mean in a session: its temporary objects, Skep's own catalog, and the attached ones.
//!
//! A database of an attached catalog is `catalog.database` everywhere. One of our own has its bare name.

pub mod information_schema;
mod listing;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_dialect::{IfExists, Name};
use skep_hive::{Environment, HiveTable, Home};
use skep_idl::link::{self, SessionChange};
use skep_idl::{CURRENT_CATALOG, OWN_CATALOG};
use skep_metastore::{Snapshot, Table, TableDefinition, TableId, TableName};

use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Key {
    /// A view's name, or a table's with its database.
    Temporary(String),
    Stored(TableName),
}

/// What the names in one query mean.
#[derive(Debug, Clone)]
pub struct Namespace {
    pub database: String,
    pub temporaries: BTreeSet<String>,
}

impl Namespace {
    pub fn key(&self, name: &Name) -> Key {
        let stored = full_name(&self.database, name);
        let keys = name.database.is_none().then(|| name.table.clone()).into_iter().chain([stored.to_string()]);
        keys.into_iter().find(|key| self.temporaries.contains(key)).map_or(Key::Stored(stored), Key::Temporary)
    }
}

/// What a session keeps of a temporary view or table.
#[derive(Debug, Serialize, Deserialize)]
pub struct Temporary {
    pub definition: TableDefinition,
    /// The temporary objects that a view's query read when it was made. One made later does not capture a name.
    pub temporaries: BTreeSet<String>,
}

impl Temporary {
    pub fn keep_as(&self, key: String) -> Result<Outcome> {
        let json = serde_json::to_string(self).map_err(|error| Error::Internal(error.to_string()))?;
        Ok(SessionChange::Temporary(link::Entry { key, value: Some(json) }).into())
    }
}

/// A table or view that was found.
pub struct Entry {
    pub table: Table,
    pub home: Home,
    pub temporaries: BTreeSet<String>,
}

pub fn catalog_of(database: &str) -> Option<&str> {
    database.split_once('.').map(|(catalog, _)| catalog)
}

pub fn qualified(catalog: Option<&str>, database: &str) -> String {
    match catalog.filter(|catalog| *catalog != OWN_CATALOG) {
        Some(catalog) => format!("{catalog}.{database}"),
        None => database.to_owned(),
    }
}

/// A database with no catalog in front is in that of the current one.
fn full_database(current: &str, written: &str) -> String {
    let (catalog, name) = written.split_once('.').unwrap_or((CURRENT_CATALOG, written));
    qualified(if catalog == CURRENT_CATALOG { catalog_of(current) } else { Some(catalog) }, name)
}

fn full_name(current: &str, name: &Name) -> TableName {
    let database = name.database.as_ref().map_or_else(|| current.to_owned(), |written| full_database(current, written));
    TableName { database, table: name.table.clone() }
}

impl Run {
    pub fn namespace(&self) -> Namespace {
        let session = &self.context.session;
        Namespace { database: session.database.clone(), temporaries: session.temporaries.keys().cloned().collect() }
    }

    pub fn database(&self, written: &str) -> String {
        full_database(&self.context.session.database, written)
    }

    /// The name of a stored table, whether or not a temporary one hides it.
    pub fn stored_name(&self, name: &Name) -> TableName {
        full_name(&self.context.session.database, name)
    }

    /// Fails unless the database is one whose definitions Skep keeps.
    pub fn own_database(&self, database: String) -> Result<String> {
        if information_schema::is_it(&database) {
            Err(Error::Invalid("information_schema shows the catalog, and cannot be changed".into()))
        } else if self.engine.storage.attached(&database)?.is_some() {
            Err(Error::Invalid(format!(
                "Not supported: changing definitions in {database}, which is in an attached Hive Metastore. Its \
                 tables can be read and written"
            )))
        } else {
            Ok(database)
        }
    }

    pub fn own_name(&self, name: &Name) -> Result<TableName> {
        let TableName { database, table } = self.stored_name(name);
        Ok(TableName { database: self.own_database(database)?, table })
    }

    pub fn environment(&self) -> Result<Environment> {
        let (storage, notices) = (Arc::clone(&self.engine.storage), Arc::clone(&self.operation.notices));
        Ok(Environment { storage, zone: self.zone()?, notices })
    }

    /// The table or view that a name means in this session.
    pub async fn entry(&self, name: &Name) -> Result<Entry> {
        self.entry_in(&mut self.snapshot().await?, name).await
    }

    pub async fn hive_table(&self, name: &Name) -> Result<HiveTable> {
        let mut snapshot = self.snapshot().await?;
        let Entry { table, home, .. } = self.entry_in(&mut snapshot, name).await?;
        if table.definition.is_view() {
            return Err(Error::Invalid(format!("{name} is a view, and this statement needs a table")));
        }
        // Refuses one with ENGINE=HIVE, through which the table behind it must not be changed.
        HiveTable::files_of(&table)?;
        Ok(HiveTable::load(self.environment()?, &mut snapshot, table, home).await?)
    }

    pub async fn entry_in(&self, snapshot: &mut Snapshot, name: &Name) -> Result<Entry> {
        self.find(snapshot, &self.namespace().key(name))
            .await?
            .ok_or_else(|| Error::TableNotFound(name.written.clone()))
    }

    pub async fn find(&self, snapshot: &mut Snapshot, key: &Key) -> Result<Option<Entry>> {
        let name = match key {
            Key::Temporary(key) => return self.temporary(key),
            Key::Stored(name) => name,
        };
        let found = match self.engine.storage.attached(&name.database)? {
            _ if information_schema::is_it(&name.database) => information_schema::views(&name.database)
                .find(|view| view.name == *name)
                .map(|view| (view, Home::Catalog)),
            Some((catalog, database)) => {
                let found = catalog.table(database, &name.table).await?;
                found.map(|found| (found.table, Home::Attached { read_only: found.read_only }))
            }
            None => snapshot.table(name).await?.map(|table| (table, Home::Catalog)),
        };
        Ok(found.map(|(table, home)| Entry { table, home, temporaries: BTreeSet::new() }))
    }

    /// A temporary view is in the database with no name.
    pub fn temporary(&self, key: &str) -> Result<Option<Entry>> {
        let Some(json) = self.context.session.temporaries.get(key) else { return Ok(None) };
        let Temporary { definition, temporaries } =
            serde_json::from_str(json).map_err(|error| Error::Internal(error.to_string()))?;
        let (database, table) = key.rsplit_once('.').unwrap_or(("", key));
        let id = TableId::random();
        let table = Table { id, name: TableName { database: database.into(), table: table.into() }, definition };
        Ok(Some(Entry { table, home: Home::Session, temporaries }))
    }

    /// Whether to go on and make a temporary object under this key.
    pub fn has_room(&self, key: &str, if_exists: IfExists) -> Result<bool> {
        match if_exists {
            _ if !self.context.session.temporaries.contains_key(key) => Ok(true),
            IfExists::Fail if key.contains('.') => Err(Error::AlreadyExists(format!("Temporary table {key}"))),
            IfExists::Fail => Err(Error::AlreadyExists(format!("Temporary view {key}"))),
            IfExists::Keep | IfExists::Replace => Ok(if_exists == IfExists::Replace),
        }
    }
}
