//! Changing the catalog.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use sqlx::Any;
use sqlx::any::AnyArguments;
use sqlx::query::Query;

use crate::jobs::Bell;
use crate::model::*;
use crate::rights::Object;
use crate::snapshot::version;
use crate::warehouse::Remains;
use crate::{Error, Result, Snapshot};

/// A change that takes effect whole, at [`Transaction::commit`], or not at all. It reads like a [`Snapshot`].
pub struct Transaction {
    pub(crate) snapshot: Snapshot,
    pub(crate) bell: Arc<Bell>,
    /// Whether it has changed a job.
    pub(crate) rings: bool,
}

impl Transaction {
    /// Creates a database, or replaces its description.
    pub async fn put_database(&mut self, name: &str, description: &Description) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO databases (name, definition) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET definition = $2",
        );
        self.execute(query.bind(name).bind(serde_json::to_string(description)?)).await
    }

    /// The database must be empty.
    pub async fn drop_database(&mut self, name: &str) -> Result<()> {
        self.remove_grants_on(&Object::Database(name.into())).await?;
        self.execute(sqlx::query("DELETE FROM databases WHERE name = $1").bind(name)).await
    }

    /// Creates a table, or replaces the name and definition of the one with its id. The materialized views that it no
    /// longer fits become inactive, and its grants follow it.
    pub async fn put_table(&mut self, table: &Table) -> Result<()> {
        self.carry_grants(table).await?;
        self.write_table(table).await?;
        self.review_views(table, Some(table)).await
    }

    /// They must be in one database.
    pub async fn swap_names(&mut self, first: &Table, second: &Table) -> Result<()> {
        // No two may have one name even for a moment, and no table has the empty one.
        for (id, name) in [(&first.id, ""), (&second.id, &first.name.table), (&first.id, &second.name.table)] {
            // Read again, as one may be a view of the other, and have become inactive.
            let mut table = self.table_by_id(id).await?.ok_or(Error::TableDropped)?;
            name.clone_into(&mut table.name.table);
            self.put_table(&table).await?;
        }
        Ok(())
    }

    pub(crate) async fn write_table(&mut self, table: &Table) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO tables (id, database_name, name, definition) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (id) DO UPDATE SET database_name = $2, name = $3, definition = $4",
        );
        let query = query.bind(table.id.as_str()).bind(&table.name.database).bind(&table.name.table);
        self.execute(query.bind(serde_json::to_string(&table.definition)?)).await
    }

    /// A warehouse table's folder becomes garbage, and the materialized views that read a table become inactive.
    pub async fn drop_table(&mut self, table: &Table) -> Result<()> {
        self.review_views(table, None).await?;
        if table.definition.materialization().is_some() {
            self.cancel_refreshes(table, "The view was dropped").await?;
        }
        if let Some(tablets) = table.definition.tablets() {
            self.put_garbage(&table.id, tablets.revision + 1, &Remains::Folder(tablets.location.clone())).await?;
        }
        // A temporary table may have the name of a stored one, whose grants must stay.
        if let Some(stored) = self.table_by_id(&table.id).await? {
            self.remove_grants_on(&Object::Table(stored.name)).await?;
        }
        self.execute(sqlx::query("DELETE FROM tables WHERE id = $1").bind(table.id.as_str())).await
    }

    /// For a folder whose name is never used again.
    pub async fn drop_version(&mut self, folder: &Location) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM versions WHERE folder = $1").bind(folder.key())).await
    }

    /// Forgets the versions of the temporary tables that were in a scratch folder.
    pub async fn drop_versions_in(&mut self, folder: &Path) -> Result<()> {
        let query = sqlx::query("DELETE FROM versions WHERE folder LIKE $1");
        self.execute(query.bind(format!("{}/%", folder.display()))).await
    }

    /// Counts one more change to a table's files or partitions. `rewrites` says that it removes or moves some.
    pub async fn next_version(&mut self, folder: &Location, rewrites: bool) -> Result<Version> {
        let query = sqlx::query_as(
            "INSERT INTO versions (folder, mark, generation, rewritten) VALUES ($1, $2, 1, $3) \
             ON CONFLICT (folder) DO UPDATE SET generation = versions.generation + 1, \
                 rewritten = CASE WHEN $3 = 1 THEN versions.generation + 1 ELSE versions.rewritten END \
             RETURNING mark, generation, rewritten",
        );
        let query = query.bind(folder.key()).bind(Mark::random().0).bind(i64::from(rewrites));
        Ok(version(query.fetch_one(self.snapshot.connection().await?).await?))
    }

    /// Adds a partition, or replaces the definition of the one with its name.
    pub async fn put_partition(&mut self, table: &TableId, partition: &Partition, key: &[u8]) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO partitions (table_id, name, sort_key, location, definition) VALUES ($1, $2, $3, $4, $5) \
             ON CONFLICT (table_id, sort_key, name) DO UPDATE SET location = $4, definition = $5",
        );
        let query = query.bind(table.as_str()).bind(&partition.name).bind(key);
        let query = query.bind(partition.location.as_ref().map(Location::key));
        self.execute(query.bind(serde_json::to_string(partition)?)).await
    }

    pub async fn drop_partition(&mut self, table: &TableId, name: &str, key: &[u8]) -> Result<()> {
        let query = sqlx::query("DELETE FROM partitions WHERE table_id = $1 AND sort_key = $2 AND name = $3");
        self.execute(query.bind(table.as_str()).bind(key).bind(name)).await
    }

    /// Records an intent, or replaces it. Readers of `folder` finish its steps before they list files.
    pub async fn put_intent(&mut self, intent: &Intent, owner: &OwnerId, folder: Option<&Location>) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO intents (id, owner, folder, steps) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (id) DO UPDATE SET folder = excluded.folder, steps = excluded.steps",
        );
        let query = query.bind(intent.id.as_str()).bind(owner.as_str()).bind(folder.map(Location::key));
        self.execute(query.bind(serde_json::to_string(&intent.steps)?)).await
    }

    pub async fn remove_intent(&mut self, intent: &IntentId) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM intents WHERE id = $1").bind(intent.as_str())).await
    }

    pub async fn commit(self) -> Result<()> {
        if self.rings {
            return Arc::clone(&self.bell).commit_and_ring(self).await;
        }
        Ok(self.snapshot.commit().await?)
    }

    pub(crate) async fn execute(&mut self, query: Query<'_, Any, AnyArguments>) -> Result<()> {
        query.execute(self.snapshot.connection().await?).await?;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Snapshot {
        &mut self.snapshot
    }
}
