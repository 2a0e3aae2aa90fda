//! What listings and descriptions show a user.

use skep_dialect::Name;
use skep_idl::DEFAULT_DATABASE;
use skep_metastore::jobs::Job;
use skep_metastore::resources::Resource;
use skep_metastore::rights::{Object, Privilege, Rights};
use skep_metastore::{Column, Snapshot, Table, TableDefinition, TableKind, TableName};

use super::NO_OWNERS;
use super::needs::has_any;
use super::secrets::mask_definition;
use crate::catalog::{Entry, catalog_of, information_schema};
use crate::error::{Error, Result};
use crate::run::Run;

/// One user's sight of the stored tables of one database.
pub struct Sight {
    rights: Rights,
    is_enforced: bool,
    /// `None` in an attached catalog, where no owner counts.
    database_owner: Option<String>,
}

impl Sight {
    /// Without what the user may not know of it. `None` if that is all of it.
    pub fn of(&self, mut table: Table) -> Option<Table> {
        if self.is_enforced {
            mask_definition(&mut table.definition);
        }
        if self.rights.is_admin() || information_schema::is_it(&table.name.database) {
            return Some(table);
        }
        let (object, owners) = (Object::Table(table.name.clone()), self.owners(&table));
        if !self.rights.may_see(&object, &owners) {
            return None;
        }
        let Table { name, definition, .. } = &mut table;
        let may_read = |column: &Column| {
            self.rights.has(Privilege::Select, &Object::Column(name.clone(), column.name.clone()), &owners)
        };
        let sees_all = has_any(&self.rights, &object, &owners);
        for columns in [&mut definition.columns, &mut definition.partition_columns] {
            columns.retain(|column| sees_all || may_read(column));
            columns.iter_mut().filter(|column| !may_read(column)).for_each(|column| column.statistics.clear());
        }
        if !sees_all {
            forget_other_columns(definition);
        }
        Some(table)
    }

    /// For a table of an attached catalog.
    pub fn has_name(&self, name: TableName) -> bool {
        self.rights.may_see(&Object::Table(name), NO_OWNERS)
    }

    pub fn has_whole(&self, table: &Table) -> bool {
        has_any(&self.rights, &Object::Table(table.name.clone()), &self.owners(table))
    }

    pub fn has_rows(&self, table: &Table) -> bool {
        self.rights.has(Privilege::Select, &Object::Table(table.name.clone()), &self.owners(table))
    }

    /// A view's refreshes are its owner's work.
    pub fn has_refreshes(&self, view: &Table) -> bool {
        self.rights.owns(&[&view.definition.description.owner])
    }

    fn owners(&self, table: &Table) -> Vec<String> {
        let both = self.database_owner.iter().flat_map(|owner| [owner, &table.definition.description.owner]);
        both.cloned().collect()
    }
}

/// Removes all that could name a column that has been left out.
fn forget_other_columns(definition: &mut TableDefinition) {
    definition.description.properties.clear();
    match &mut definition.kind {
        TableKind::Hive(files) => {
            files.buckets = None;
            files.encoding.options.clear();
        }
        TableKind::Warehouse(tablets) => tablets.layout = Default::default(),
        TableKind::View { query, .. } => query.clear(),
        TableKind::Linked { .. } | TableKind::Unreadable { .. } => {}
    }
}

impl Run {
    pub async fn sight(&self, snapshot: &mut Snapshot, database: &str) -> Result<Sight> {
        let rights = self.user_rights(snapshot).await?;
        let found = if rights.is_admin() { None } else { snapshot.database(database).await? };
        Ok(Sight { rights, is_enforced: self.engine.policy.is_enforced, database_owner: found.map(|one| one.owner) })
    }

    /// The table or view that a name means, as it may be described to the user.
    pub async fn described(&self, name: &Name) -> Result<Entry> {
        let mut snapshot = self.snapshot().await?;
        let mut entry = self.entry_in(&mut snapshot, name).await?;
        if entry.home == skep_hive::Home::Session {
            return Ok(Entry { table: self.masked(entry.table), ..entry });
        }
        let (object, sight) =
            (Object::Table(entry.table.name.clone()), self.sight(&mut snapshot, &entry.table.name.database).await?);
        let denied = || Error::Denied(format!("{} has no right on {object}", self.context.user));
        entry.table = sight.of(entry.table).ok_or_else(denied)?;
        Ok(entry)
    }

    /// Of these databases of one catalog, those in which the user may see something.
    pub async fn databases_in_sight(&self, snapshot: &mut Snapshot, all: Vec<String>) -> Result<Vec<String>> {
        let (rights, mut seen) = (self.user_rights(snapshot).await?, Vec::new());
        for name in all {
            if self.sees_database(snapshot, &rights, &name).await? {
                seen.push(name);
            }
        }
        Ok(seen)
    }

    pub(super) async fn sees_database(&self, snapshot: &mut Snapshot, rights: &Rights, name: &str) -> Result<bool> {
        let object = Object::Database(name.to_owned());
        let is_open = name.rsplit('.').next() == Some(DEFAULT_DATABASE) || information_schema::is_it(name);
        if is_open || rights.may_see(&object, NO_OWNERS) {
            return Ok(true);
        }
        let owns = |table: &Table| rights.owns(&[&table.definition.description.owner]);
        Ok(catalog_of(name).is_none()
            && (rights.owns(&snapshot.owners(&object).await?) || snapshot.tables(name).await?.iter().any(owns)))
    }

    pub async fn resources_in_sight(&self, snapshot: &mut Snapshot) -> Result<Vec<(String, Resource)>> {
        let rights = self.user_rights(snapshot).await?;
        let is_seen = |(name, resource): &(String, Resource)| {
            rights.may_see(&Object::Resource(name.clone()), resource.owner.as_slice())
        };
        Ok(snapshot.resources().await?.into_iter().filter(is_seen).collect())
    }

    /// Only an admin sees other users' jobs.
    pub async fn jobs_in_sight(&self, snapshot: &mut Snapshot, mut jobs: Vec<Job>) -> Result<Vec<Job>> {
        let rights = self.user_rights(snapshot).await?;
        jobs.retain(|job| rights.owns(&[&job.submitter.user]));
        Ok(jobs)
    }
}
