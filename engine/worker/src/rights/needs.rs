//! What a statement may need of its user, and whether the user has it.
//!
//! A need on something that does not exist is met, and the statement itself then says what is missing.

use skep_metastore::rights::{Object, Privilege, Rights};
use skep_metastore::{Location, Snapshot, TableId, TableName};

use super::{Permit, lacks, unless};
use crate::catalog::{Key, catalog_of, information_schema};
use crate::error::Result;
use crate::run::Run;

#[derive(Debug, Clone)]
pub enum Need {
    /// The text follows "only an admin may".
    Admin(&'static str),
    On(Privilege, Object),
    /// On a table, whatever it is called by now.
    OnTable(Privilege, TableId),
    /// Any right on it, or on a part of it.
    Sight(Object),
    /// A right on the table as a whole, and not only on some columns.
    Definition(TableName),
    /// To read all of its columns.
    AllRows(Key),
    /// To read the columns by which it is partitioned.
    PartitionValues(Key),
    /// To own the table, or its database.
    Ownership(TableName),
    /// To be the one with whose rights the view is read. The text follows "only its owner may".
    Authorship(TableName, &'static str),
    /// To replace rows of the table, or to create it if it is not there.
    OverwriteOrCreate(TableName),
    /// To have submitted the load that has this label in this database.
    Submission(String, String),
    /// To use the resource, and to read the whole of this table of it.
    Link(String, TableName),
    Place(Privilege, Location),
    /// To write there, if the folder has to be made. The owner of the table that it is for may stand in.
    Folder(Location, Option<TableName>),
    /// To write at each place that the table or a partition of it names. The table's owner may stand in.
    Files(TableName),
    /// For anyone but its owner, to point the table or a partition of it at this place.
    Relocation(TableName, Location),
}

impl Run {
    pub(super) async fn check_needs(&self, snapshot: &mut Snapshot, needs: &[Need]) -> Result<()> {
        let rights = self.user_rights(snapshot).await?;
        if !rights.is_admin() {
            for need in needs {
                self.check_need(snapshot, &rights, need).await?;
            }
        }
        Ok(())
    }

    async fn check_need(&self, snapshot: &mut Snapshot, rights: &Rights, need: &Need) -> Result<()> {
        let user = rights.user();
        match need {
            Need::Admin(what) => unless(false, || format!("only an admin may {what}")),
            Need::On(privilege, object) => check(snapshot, rights, *privilege, object).await,
            Need::OnTable(privilege, id) => match snapshot.table_by_id(id).await? {
                Some(table) => check(snapshot, rights, *privilege, &Object::Table(table.name)).await,
                None => Ok(()),
            },
            Need::Sight(object) => {
                let is_met = match object {
                    Object::Database(name) => {
                        self.sees_database(snapshot, rights, name).await? || !self.has_database(snapshot, name).await?
                    }
                    _ => owners(snapshot, object).await?.is_none_or(|owners| rights.may_see(object, &owners)),
                };
                unless(is_met, || format!("{user} has no right on {object}"))
            }
            Need::Definition(name) => {
                let object = Object::Table(name.clone());
                let is_met = owners(snapshot, &object).await?.is_none_or(|owners| has_any(rights, &object, &owners));
                unless(is_met, || format!("{user} has no right on the whole of {object}"))
            }
            Need::AllRows(key) => self.check_reading(snapshot, key, |_| false).await,
            Need::PartitionValues(key) => self.check_reading(snapshot, key, Permit::has_partitions).await,
            Need::Ownership(name) => {
                let owners = owners(snapshot, &Object::Table(name.clone())).await?;
                unless(owners.is_none_or(|owners| rights.owns(&owners)), || {
                    format!("only its owner may move {name} to another database")
                })
            }
            Need::Authorship(name, what) => {
                let is_met =
                    snapshot.table(name).await?.is_none_or(|view| rights.owns(&[view.definition.description.owner]));
                unless(is_met, || format!("only the owner of {name} may {what}"))
            }
            Need::OverwriteOrCreate(name) => {
                if snapshot.table(name).await?.is_none() {
                    return check(snapshot, rights, Privilege::Create, &Object::Database(name.database.clone())).await;
                }
                let object = Object::Table(name.clone());
                check(snapshot, rights, Privilege::Insert, &object).await?;
                check(snapshot, rights, Privilege::Delete, &object).await
            }
            Need::Submission(database, label) => {
                let is_met = snapshot.labelled(database, label).await?.is_none_or(|job| job.submitter.user == user);
                unless(is_met, || "only an admin may cancel or alter another user's load".into())
            }
            Need::Link(resource, table) => self.check_link(snapshot, resource, table).await,
            Need::Place(privilege, location) => self.check_place(&[rights], *privilege, location),
            Need::Folder(location, table) => self.check_folder(snapshot, rights, location, table.as_ref()).await,
            Need::Files(name) => self.check_files(snapshot, rights, name).await,
            Need::Relocation(name, location) => {
                if snapshot.table(name).await?.is_none_or(|table| rights.owns(&[table.definition.description.owner])) {
                    return Ok(());
                }
                // Rows that others write would land there, and they would be written with the owner's rights.
                check(snapshot, rights, Privilege::Select, &Object::Table(name.clone())).await?;
                self.check_place(&[rights], Privilege::Insert, location)
            }
        }
    }
}

async fn check(snapshot: &mut Snapshot, rights: &Rights, privilege: Privilege, object: &Object) -> Result<()> {
    let is_met = owners(snapshot, object).await?.is_none_or(|owners| rights.has(privilege, object, &owners));
    unless(is_met, || lacks(rights, privilege, object))
}

pub fn has_any(rights: &Rights, object: &Object, owners: &[String]) -> bool {
    object.privileges().iter().any(|privilege| rights.has(*privilege, object, owners))
}

/// `None` if there is nothing to protect. A Hive Metastore is not asked: its owners count for nothing here.
async fn owners(snapshot: &mut Snapshot, object: &Object) -> Result<Option<Vec<String>>> {
    let exists = match object {
        Object::Database(database)
        | Object::Table(TableName { database, .. })
        | Object::Column(TableName { database, .. }, _)
            if catalog_of(database).is_some() =>
        {
            !information_schema::is_it(database)
        }
        Object::Database(name) => snapshot.database(name).await?.is_some(),
        Object::Table(name) | Object::Column(name, _) => snapshot.table(name).await?.is_some(),
        Object::Resource(name) => snapshot.resource(name).await?.is_some(),
        Object::Server | Object::Uri(_) | Object::Engine(_) | Object::ResourceGroup(_) => true,
    };
    Ok(if exists { Some(snapshot.owners(object).await?) } else { None })
}
