//! CREATE, ALTER and DROP RESOURCE GROUP.

use skep_dialect::groups::{Alteration, Properties, Statement};
use skep_metastore::Transaction;
use skep_metastore::groups::{Conditions, Group, Groups};

use super::no_such_group;
use super::properties::{altered, check_cores, new_group};
use crate::catalog::{catalog_of, qualified};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

/// Each statement looks through all of them.
const MAX_GROUPS: usize = 1000;
const MAX_CLASSIFIERS: usize = 5000;

impl Run {
    pub async fn group_statement(&self, statement: Statement) -> Result<Outcome> {
        match statement {
            Statement::Show(show) => return self.list(self.show_groups(show).await?).await,
            Statement::Create { name, if_not_exists, classifiers, properties } => {
                self.create_group(name, if_not_exists, classifiers, &properties).await
            }
            Statement::Alter { name, change } => self.alter_group(&name, change).await,
            Statement::Drop { name, if_exists } => self.drop_group(&name, if_exists).await,
        }
        .map(|()| Outcome::default())
    }

    async fn create_group(
        &self,
        name: String,
        if_not_exists: bool,
        classifiers: Vec<Conditions>,
        properties: &Properties,
    ) -> Result<()> {
        let mut transaction = self.final_transaction().await?;
        let groups = transaction.groups().await?;
        let group = new_group(transaction.next_group_id().await?, name, properties)?;
        if groups.named(&group.name).is_some() {
            return if if_not_exists {
                Ok(())
            } else {
                Err(Error::AlreadyExists(format!("Resource group {}", group.name)))
            };
        }
        if groups.all.len() >= MAX_GROUPS {
            return Err(Error::Invalid(format!("The limit of {MAX_GROUPS} resource groups has been reached")));
        }
        put(&mut transaction, &groups, &group).await?;
        self.add_classifiers(&mut transaction, &groups, &group, classifiers).await?;
        Ok(transaction.commit().await?)
    }

    async fn alter_group(&self, name: &str, change: Alteration) -> Result<()> {
        let mut transaction = self.final_transaction().await?;
        let groups = transaction.groups().await?;
        let group = groups.named(name).ok_or_else(|| no_such_group(name))?;
        let own: Vec<_> = groups.classifiers_of(group).map(|classifier| classifier.id).collect();
        match change {
            Alteration::Set(properties) => {
                put(&mut transaction, &groups, &altered(group.clone(), &properties)?).await?
            }
            Alteration::AddClassifiers(new) => self.add_classifiers(&mut transaction, &groups, group, new).await?,
            Alteration::DropAllClassifiers => drop_classifiers(&mut transaction, own).await?,
            Alteration::DropClassifiers(ids) => {
                if let Some(id) = ids.iter().find(|id| !own.contains(id)) {
                    return Err(Error::Invalid(format!(
                        "{name} has no classifier {id}. SHOW RESOURCE GROUP {name} gives their ids"
                    )));
                }
                drop_classifiers(&mut transaction, own.into_iter().filter(|id| ids.contains(id)).collect()).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    async fn drop_group(&self, name: &str, if_exists: bool) -> Result<()> {
        let mut transaction = self.final_transaction().await?;
        match transaction.groups().await?.named(name) {
            None if if_exists => return Ok(()),
            None => return Err(no_such_group(name)),
            Some(group) if group.is_built_in() => {
                return Err(Error::Invalid(format!("{name} is built in. It can be altered, but not dropped")));
            }
            Some(group) => transaction.drop_group(group).await?,
        }
        Ok(transaction.commit().await?)
    }

    async fn add_classifiers(
        &self,
        transaction: &mut Transaction,
        groups: &Groups,
        group: &Group,
        classifiers: Vec<Conditions>,
    ) -> Result<()> {
        if groups.classifiers.len() + classifiers.len() > MAX_CLASSIFIERS {
            return Err(Error::Invalid(format!(
                "All groups together are limited to {MAX_CLASSIFIERS} classifiers. One on a role serves many users"
            )));
        }
        let (roles, databases) = (transaction.roles().await?, transaction.database_names().await?);
        // Either may be made later, but a slip of the pen would otherwise go unnoticed.
        let warn = |kind: &str, name: &str| self.operation.log(format!("Warning: there is no {kind} {name} yet"));
        for mut conditions in classifiers {
            conditions.databases = conditions.databases.iter().map(|written| full_name(written)).collect();
            conditions.role.iter().filter(|role| !roles.contains(*role)).for_each(|role| warn("role", role));
            let own = conditions.databases.iter().filter(|name| catalog_of(name).is_none());
            own.filter(|name| databases.binary_search(name).is_err()).for_each(|name| warn("database", name));
            transaction.add_classifier(group, &conditions).await?;
        }
        Ok(())
    }
}

/// A database with no catalog in front is in Skep's own, wherever the admin's session is.
fn full_name(written: &str) -> String {
    written.split_once('.').map_or_else(|| written.to_owned(), |(catalog, name)| qualified(Some(catalog), name))
}

async fn put(transaction: &mut Transaction, groups: &Groups, group: &Group) -> Result<()> {
    check_cores(group, groups, skep_governor::core_count())?;
    Ok(transaction.put_group(group).await?)
}

async fn drop_classifiers(transaction: &mut Transaction, ids: Vec<i64>) -> Result<()> {
    for id in ids {
        transaction.drop_classifier(id).await?;
    }
    Ok(())
}
