//! Reading the catalog. Lists are sorted here, since PostgreSQL would sort them by its locale.

use std::ops::Range;

use crate::memo::Question;
use crate::model::*;
use crate::{Error, Result, Snapshot};

impl Snapshot {
    pub async fn database_names(&mut self) -> Result<Vec<String>> {
        Ok(sorted(sqlx::query_scalar("SELECT name FROM databases").fetch_all(self.connection().await?).await?))
    }

    pub async fn database(&mut self, name: &str) -> Result<Option<Description>> {
        let query = sqlx::query_scalar("SELECT definition FROM databases WHERE name = $1").bind(name);
        let definition: Option<String> = query.fetch_optional(self.connection().await?).await?;
        Ok(definition.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub async fn require_database(&mut self, name: &str) -> Result<Description> {
        self.database(name).await?.ok_or_else(|| Error::DatabaseNotFound(name.to_owned()))
    }

    pub async fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        let question = Question::Table(name.clone());
        if let Some(known) = self.recall(&question) {
            return Ok(known);
        }
        let row = sqlx::query_as(
            "SELECT id, database_name, name, definition FROM tables WHERE database_name = $1 AND name = $2",
        );
        let row = row.bind(&name.database).bind(&name.table).fetch_optional(self.connection().await?).await?;
        Ok(self.remember(question, row.map(table).transpose()?))
    }

    pub async fn table_by_id(&mut self, id: &TableId) -> Result<Option<Table>> {
        let row = sqlx::query_as("SELECT id, database_name, name, definition FROM tables WHERE id = $1");
        row.bind(id.as_str()).fetch_optional(self.connection().await?).await?.map(table).transpose()
    }

    /// The tables and views of a database, by name.
    pub async fn tables(&mut self, database: &str) -> Result<Vec<Table>> {
        let rows = sqlx::query_as("SELECT id, database_name, name, definition FROM tables WHERE database_name = $1");
        let rows = rows.bind(database).fetch_all(self.connection().await?).await?;
        let mut tables = rows.into_iter().map(table).collect::<Result<Vec<_>>>()?;
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    pub async fn version(&mut self, folder: &Location) -> Result<Version> {
        let question = Question::Version(folder.key());
        if let Some(known) = self.recall(&question) {
            return Ok(known);
        }
        let query = sqlx::query_as("SELECT mark, generation, rewritten FROM versions WHERE folder = $1");
        let row = query.bind(folder.key()).fetch_optional(self.connection().await?).await?;
        Ok(self.remember(question, row.map(version).unwrap_or_default()))
    }

    /// A table's partitions whose keys are in a range, by name.
    pub async fn partitions(&mut self, table: &TableId, keys: &Range<Vec<u8>>) -> Result<Vec<Partition>> {
        let query = sqlx::query_as(
            "SELECT name, definition FROM partitions WHERE table_id = $1 AND sort_key >= $2 AND sort_key < $3",
        );
        let query = query.bind(table.as_str()).bind(&keys.start[..]).bind(&keys.end[..]);
        let mut rows: Vec<(String, String)> = query.fetch_all(self.connection().await?).await?;
        rows.sort_unstable();
        rows.into_iter().map(|(name, json)| Ok(Partition { name, ..serde_json::from_str(&json)? })).collect()
    }

    /// The name of a partition that was given this location.
    pub async fn partition_at(&mut self, table: &TableId, location: &Location) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT name FROM partitions WHERE table_id = $1 AND location = $2 LIMIT 1");
        Ok(query.bind(table.as_str()).bind(location.key()).fetch_optional(self.connection().await?).await?)
    }

    /// The writes to a table's folder that are committed but may not be in place yet.
    pub async fn committed_intents(&mut self, folder: &Location) -> Result<Vec<Intent>> {
        let question = Question::CommittedIntents(folder.key());
        if let Some(known) = self.recall(&question) {
            return Ok(known);
        }
        let intents = self.intents("SELECT id, steps FROM intents WHERE folder = $1", &folder.key()).await?;
        Ok(self.remember(question, intents))
    }

    pub async fn intents_of(&mut self, owner: &OwnerId) -> Result<Vec<Intent>> {
        self.intents("SELECT id, steps FROM intents WHERE owner = $1", owner.as_str()).await
    }

    pub async fn intent(&mut self, id: &IntentId) -> Result<Option<Intent>> {
        Ok(self.intents("SELECT id, steps FROM intents WHERE id = $1", id.as_str()).await?.pop())
    }

    /// The processes on one data folder that have intents.
    pub async fn intent_owners(&mut self, folder: &FolderId) -> Result<Vec<OwnerId>> {
        let query = sqlx::query_scalar("SELECT DISTINCT owner FROM intents WHERE owner LIKE $1");
        let owners = query.bind(format!("{folder}-%")).fetch_all(self.connection().await?).await?;
        Ok(owners.into_iter().map(OwnerId).collect())
    }

    async fn intents(&mut self, query: &'static str, key: &str) -> Result<Vec<Intent>> {
        let rows: Vec<(String, String)> = sqlx::query_as(query).bind(key).fetch_all(self.connection().await?).await?;
        rows.into_iter()
            .map(|(id, steps)| Ok(Intent { id: IntentId(id), steps: serde_json::from_str(&steps)? }))
            .collect()
    }
}

pub(crate) fn version((mark, generation, rewritten): (String, i64, i64)) -> Version {
    Version { mark: Some(Mark(mark)), generation, rewritten }
}

pub(crate) fn table((id, database, table, definition): (String, String, String, String)) -> Result<Table> {
    let definition = serde_json::from_str(&definition)?;
    Ok(Table { id: TableId(id), name: TableName { database, table }, definition })
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names
}
