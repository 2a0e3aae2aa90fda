//! Tables with ENGINE=HIVE, each of which shows some columns of a Hive table in the metastore of a resource.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use skep_hms::Client;
use skep_metastore::{Column, Snapshot, TableName};

use crate::{Environment, Error, HiveTable, Home, Result};

/// How a Hive table was reached, if not by its own name.
#[derive(Debug, Clone)]
pub(crate) struct Link {
    pub source: TableName,
    /// `None` if the resource stands for this deployment, in which `source` is then a name like any other.
    pub client: Option<Arc<Client>>,
    /// The positions of the columns that it shows.
    pub shown: Vec<usize>,
    pub schema: SchemaRef,
}

impl HiveTable {
    /// The table `source` of a resource, as one that has only `columns`. With none it has them all.
    pub async fn of_resource(
        environment: Environment,
        snapshot: &mut Snapshot,
        resource: &str,
        source: &TableName,
        columns: &[Column],
    ) -> Result<Self> {
        let storage = Arc::clone(&environment.storage);
        let refused = |what: &str| Error::Refused(format!("The resource {resource} {what}"));
        let found = snapshot.resource(resource).await?.ok_or_else(|| refused("does not exist"))?;
        if !found.is_hive() {
            return Err(refused("is not of type hive"));
        }
        let client = found.metastore_uris().map(|uris| storage.client_of(resource, uris));
        let remote = match &client {
            Some(client) => Some((&**client, source.database.as_str())),
            None => storage.attached(&source.database)?,
        };
        let found = match remote {
            Some((client, database)) => {
                let found = client.table(database, &source.table).await?;
                found.map(|found| (found.table, Home::Attached { read_only: found.read_only }))
            }
            None => snapshot.table(source).await?.map(|table| (table, Home::Catalog)),
        };
        let (table, home) = found.ok_or_else(|| refused(&format!("has no table {source}")))?;
        let table = Self::new(environment, table, home)?.as_of(snapshot).await?;

        let whole = table.schema.table_schema();
        let position = |Column { name, .. }: &Column| {
            let hint = || skep_dialect::suggestion(name, whole.fields().iter().map(|field| field.name().as_str()));
            let missing = |_| Error::Refused(format!("The Hive table {source} has no column '{name}'{}", hint()));
            whole.index_of(name).map_err(missing)
        };
        let shown: Vec<_> = match columns {
            [] => (0..whole.fields().len()).collect(),
            _ => columns.iter().map(position).collect::<Result<_>>()?,
        };
        let schema = Arc::new(whole.project(&shown).map_err(|error| Error::Engine(error.into()))?);
        Ok(Self { link: Some(Link { source: source.clone(), client, shown, schema }), ..table })
    }

    /// The columns that a query of it has.
    pub fn shown_columns(&self) -> Vec<&Column> {
        let all: Vec<_> = self.table.definition.all_columns().collect();
        match &self.link {
            Some(link) => link.shown.iter().map(|position| all[*position]).collect(),
            None => all,
        }
    }

    /// The Hive Metastore that lists its partitions, with its database's name there and its own.
    pub(crate) fn remote(&self) -> Result<Option<(&Client, &str, &str)>> {
        let TableName { database, table } = self.link.as_ref().map_or(&self.table.name, |link| &link.source);
        Ok(match self.link.as_ref().and_then(|link| link.client.as_ref()) {
            Some(client) => Some((client, database, table)),
            None => self.storage().attached(database)?.map(|(client, database)| (client, database, table.as_str())),
        })
    }
}
