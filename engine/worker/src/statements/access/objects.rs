//! The objects that these statements name, and their owners.

use skep_dialect::access::Target;
use skep_idl::DEFAULT_DATABASE;
use skep_metastore::rights::{Object, check_user_name};
use skep_metastore::{Snapshot, TableName};

use crate::catalog::{Key, catalog_of, information_schema};
use crate::error::{Error, Result};
use crate::groups::no_such_group;
use crate::run::Run;
use crate::statements::columns::no_such_column;

/// In bytes. With the rest of a grant it must fit an entry of PostgreSQL's index.
const MAX_NAME_LENGTH: usize = 1500;

impl Run {
    /// Whether it exists is not looked at.
    pub(super) fn object(&self, target: &Target) -> Result<Object> {
        Ok(match target {
            Target::Server => Object::Server,
            Target::Database(name) => Object::Database(self.database(name)),
            Target::Table(name) => Object::Table(self.stored_name(name)),
            Target::Uri(text) => Object::Uri(self.engine.storage.stores.spelling(text)?),
            Target::Resource(name) => Object::Resource(name.clone()),
            Target::Engine(name) => Object::Engine(name.clone()),
            Target::ResourceGroup(name) => Object::ResourceGroup(name.clone()),
        })
    }

    /// Fails for what can have no grants.
    pub(super) fn grantable(&self, target: &Target) -> Result<Object> {
        let object = self.object(target)?;
        let fault = match (target, &object) {
            (Target::Table(name), _) if matches!(self.namespace().key(name), Key::Temporary(_)) => {
                format!("{name} is temporary, so no other session can use it")
            }
            (Target::Uri(text), _) if text.contains('*') => {
                "A grant on a URI covers all that is under it, and takes no wildcard".into()
            }
            (_, Object::Uri(name) | Object::Engine(name) | Object::Resource(name))
                if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || name.contains(char::is_control) =>
            {
                format!("A URI or name in a grant must have 1 to {MAX_NAME_LENGTH} bytes, and no control character")
            }
            _ if database_of(&object).is_some_and(information_schema::is_it) => {
                "information_schema has no grants. It shows each user what that user may see".into()
            }
            _ => return Ok(object),
        };
        Err(Error::Invalid(fault))
    }

    /// Fails unless the object is there, and those of `parts` that are its columns. Call it only for a user who may know.
    pub(super) async fn require_object(
        &self,
        snapshot: &mut Snapshot,
        object: &Object,
        parts: &[&Object],
    ) -> Result<()> {
        match object {
            Object::Database(name) => self.require_database(snapshot, name).await.map(drop),
            Object::Table(name) | Object::Column(name, _) => {
                let found = self.find(snapshot, &Key::Stored(name.clone())).await?;
                let table = found.ok_or_else(|| Error::TableNotFound(name.to_string()))?.table.definition;
                parts.iter().try_for_each(|part| match part {
                    Object::Column(_, name) if table.all_columns().all(|column| column.name != *name) => {
                        Err(no_such_column(&table, name))
                    }
                    _ => Ok(()),
                })
            }
            Object::Resource(name) => snapshot.resource(name).await?.map(drop).ok_or_else(|| no_such_resource(name)),
            Object::ResourceGroup(name) => {
                snapshot.groups().await?.named(name).map(drop).ok_or_else(|| no_such_group(name))
            }
            // Only the gateway knows the engines, and a place may be made later.
            Object::Server | Object::Uri(_) | Object::Engine(_) => Ok(()),
        }
    }

    pub(super) async fn set_owner(&self, target: &Target, owner: String) -> Result<()> {
        let mut transaction = self.admins_transaction("change the owner of a database or resource").await?;
        check_user_name(&owner)?;
        match self.object(target)? {
            Object::Database(name) if name == DEFAULT_DATABASE => {
                return Err(Error::Invalid("The default database is shared by all, and cannot have an owner".into()));
            }
            Object::Database(name) => {
                let name = self.own_database(name)?;
                let mut database = transaction.require_database(&name).await?;
                database.owner = owner;
                transaction.put_database(&name, &database).await?;
            }
            Object::Resource(name) => {
                let mut resource = transaction.resource(&name).await?.ok_or_else(|| no_such_resource(&name))?;
                resource.owner = Some(owner);
                transaction.put_resource(&name, &resource).await?;
            }
            other => return Err(Error::Invalid(format!("Name a database or a resource, not {other}"))),
        }
        Ok(transaction.commit().await?)
    }
}

/// Whether it is in a Hive Metastore, which no transaction may wait for.
pub fn is_attached(object: &Object) -> bool {
    database_of(object).and_then(catalog_of).is_some()
}

fn database_of(object: &Object) -> Option<&str> {
    match object {
        Object::Database(database)
        | Object::Table(TableName { database, .. })
        | Object::Column(TableName { database, .. }, _) => Some(database),
        Object::Server | Object::Uri(_) | Object::Resource(_) | Object::Engine(_) | Object::ResourceGroup(_) => None,
    }
}

fn no_such_resource(name: &str) -> Error {
    Error::Invalid(format!("Resource not found: {name}. SHOW RESOURCES lists them"))
}
