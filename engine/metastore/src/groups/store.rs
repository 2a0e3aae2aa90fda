//! The stored groups and classifiers. Every change raises their version.

use super::{Classifier, Conditions, Group, Groups};
use crate::memo::Question;
use crate::rights::Object;
use crate::{Metastore, Result, Snapshot, Transaction};

const VERSION: &str = "SELECT version FROM group_counters";

impl Metastore {
    /// At most one query, outside any transaction. While the answer stays the same, so does [`Snapshot::groups`].
    pub async fn groups_version(&self) -> Result<i64> {
        let memo = self.memos.current();
        if let Some(known) = memo.as_ref().and_then(|memo| memo.get(&Question::GroupsVersion)) {
            return Ok(known);
        }
        // It may be of a later edition, but then nobody will be given this memo again.
        let version = sqlx::query_scalar(VERSION).fetch_one(&self.pool).await?;
        memo.inspect(|memo| memo.put(Question::GroupsVersion, version));
        Ok(version)
    }
}

impl Snapshot {
    pub async fn groups(&mut self) -> Result<Groups> {
        let version = sqlx::query_scalar(VERSION).fetch_one(self.connection().await?).await?;

        let query = sqlx::query_scalar("SELECT definition FROM resource_groups ORDER BY id");
        let definitions: Vec<String> = query.fetch_all(self.connection().await?).await?;
        let all = definitions.iter().map(|json| Ok(serde_json::from_str(json)?)).collect::<Result<_>>()?;

        let query = sqlx::query_as("SELECT id, group_id, definition FROM classifiers ORDER BY id");
        let rows: Vec<(i64, i64, String)> = query.fetch_all(self.connection().await?).await?;
        let classifiers = rows
            .into_iter()
            .map(|(id, group, json)| Ok(Classifier { id, group, conditions: serde_json::from_str(&json)? }));
        Ok(Groups { version, all, classifiers: classifiers.collect::<Result<_>>()? })
    }
}

impl Transaction {
    /// For a new group or classifier.
    pub async fn next_group_id(&mut self) -> Result<i64> {
        let query = sqlx::query_scalar("UPDATE group_counters SET last_id = last_id + 1 RETURNING last_id");
        Ok(query.fetch_one(self.snapshot.connection().await?).await?)
    }

    /// Creates a group, or replaces the properties of the one with its id.
    pub async fn put_group(&mut self, group: &Group) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO resource_groups (id, name, definition) VALUES ($1, $2, $3) \
             ON CONFLICT (id) DO UPDATE SET definition = $3",
        );
        self.execute(query.bind(group.id).bind(&group.name).bind(serde_json::to_string(group)?)).await?;
        self.raise_groups_version().await
    }

    /// With its classifiers, and the grants on it.
    pub async fn drop_group(&mut self, group: &Group) -> Result<()> {
        self.remove_grants_on(&Object::ResourceGroup(group.name.clone())).await?;
        self.execute(sqlx::query("DELETE FROM resource_groups WHERE id = $1").bind(group.id)).await?;
        self.raise_groups_version().await
    }

    pub async fn add_classifier(&mut self, group: &Group, conditions: &Conditions) -> Result<()> {
        let query = sqlx::query("INSERT INTO classifiers (id, group_id, definition) VALUES ($1, $2, $3)");
        let query = query.bind(self.next_group_id().await?).bind(group.id);
        self.execute(query.bind(serde_json::to_string(conditions)?)).await?;
        self.raise_groups_version().await
    }

    pub async fn drop_classifier(&mut self, id: i64) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM classifiers WHERE id = $1").bind(id)).await?;
        self.raise_groups_version().await
    }

    async fn raise_groups_version(&mut self) -> Result<()> {
        self.execute(sqlx::query("UPDATE group_counters SET version = version + 1")).await
    }
}
