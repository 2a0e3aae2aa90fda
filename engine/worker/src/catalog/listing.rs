//! Lists catalogs, and the databases and tables that the user may see.

use std::collections::BTreeMap;

use skep_hms::Summary;
use skep_idl::OWN_CATALOG;
use skep_metastore::{Description, Location, Snapshot, Table, TableKind, TableName};

use super::{information_schema, qualified};
use crate::error::{Error, Result};
use crate::pattern::Pattern;
use crate::run::Run;

impl Run {
    /// Our own comes first.
    pub fn catalog_names(&self) -> Vec<String> {
        std::iter::once(OWN_CATALOG.to_owned()).chain(self.engine.storage.catalogs.keys().cloned()).collect()
    }

    /// Bare names.
    pub async fn database_names(
        &self,
        snapshot: &mut Snapshot,
        catalog: Option<&str>,
        pattern: &Pattern,
    ) -> Result<Vec<String>> {
        let prefix = qualified(catalog, "");
        let all = match self.engine.storage.attached(&prefix)? {
            Some((catalog, _)) => catalog.database_names().await?,
            None => snapshot.database_names().await?,
        };
        let matching = all.iter().filter(|name| pattern.matches(name)).map(|name| qualified(catalog, name)).collect();
        let seen = self.databases_in_sight(snapshot, matching).await?;
        Ok(seen.into_iter().map(|mut name| name.split_off(prefix.len())).collect())
    }

    pub async fn has_database(&self, snapshot: &mut Snapshot, name: &str) -> Result<bool> {
        match self.require_database(snapshot, name).await {
            Err(Error::Catalog(skep_metastore::Error::DatabaseNotFound(_))) => Ok(false),
            found => found.map(|_| true),
        }
    }

    pub async fn require_database(
        &self,
        snapshot: &mut Snapshot,
        name: &str,
    ) -> Result<(Description, Option<Location>)> {
        let found = match self.engine.storage.attached(name)? {
            _ if information_schema::is_it(name) => Some((information_schema::description(), None)),
            Some((catalog, name)) => catalog.database(name).await?.map(|(found, location)| (found, Some(location))),
            None => snapshot.database(name).await?.map(|found| (found, Some(skep_hive::database_location(name)))),
        };
        Ok(found.ok_or_else(|| skep_metastore::Error::DatabaseNotFound(name.to_owned()))?)
    }

    /// A database's tables and views, the session's own among them, by name. It asks little of a Hive Metastore.
    pub async fn summaries(&self, snapshot: &mut Snapshot, database: &str) -> Result<Vec<Summary>> {
        let summary = |Table { name, definition, .. }| Summary {
            is_view: definition.is_view() || name.database.is_empty(),
            is_external: !matches!(&definition.kind, TableKind::Hive(files) if files.is_managed()),
            comment: definition.description.comment,
            database: name.database,
            table: name.table,
        };
        let Some((catalog, name)) = self.remote(database)? else {
            return Ok(self.tables(snapshot, database, &Pattern::ALL).await?.into_iter().map(summary).collect());
        };
        let sight = self.sight(snapshot, database).await?;
        let stored = catalog.summaries(name).await?.into_iter();
        let stored = stored
            .filter(|found| sight.has_name(TableName { database: database.into(), table: found.table.clone() }))
            .map(|found| Summary { database: database.into(), ..found });
        let all = stored.chain(self.temporaries_in(database)?.into_iter().map(summary));
        Ok(all.map(|found| (found.table.clone(), found)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// Like [`Run::summaries`], but whole, and only those whose names match.
    pub async fn tables(&self, snapshot: &mut Snapshot, database: &str, pattern: &Pattern) -> Result<Vec<Table>> {
        let sight = self.sight(snapshot, database).await?;
        let stored = match self.remote(database)? {
            Some((catalog, name)) => {
                let names = catalog.summaries(name).await?.into_iter().map(|found| found.table);
                let is_seen =
                    |name: &String| sight.has_name(TableName { database: database.into(), table: name.clone() });
                catalog
                    .tables(name, &names.filter(|name| pattern.matches(name) && is_seen(name)).collect::<Vec<_>>())
                    .await?
            }
            None if information_schema::is_it(database) => information_schema::views(database).collect(),
            None => snapshot.tables(database).await?,
        };
        let all = stored.into_iter().filter_map(|table| sight.of(table)).chain(self.temporaries_in(database)?);
        let all = all.filter(|table| pattern.matches(&table.name.table));
        Ok(all.map(|table| (table.name.table.clone(), table)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    fn remote<'a>(&self, database: &'a str) -> Result<Option<(&skep_hms::Client, &'a str)>> {
        Ok(self.engine.storage.attached(database)?.filter(|_| !information_schema::is_it(database)))
    }

    fn temporaries_in(&self, database: &str) -> Result<Vec<Table>> {
        let keys = self.context.session.temporaries.keys();
        let keys = keys.filter(|key| key.rsplit_once('.').map_or("", |(database, _)| database) == database);
        keys.filter_map(|key| self.temporary(key).transpose()).map(|entry| Ok(self.masked(entry?.table))).collect()
    }
}
