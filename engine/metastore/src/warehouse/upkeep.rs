//! Leases, the queue of compactions, and files that wait to be removed.

use serde::{Deserialize, Serialize};

use super::now;
use crate::{GarbageId, LeaseId, Location, Result, Snapshot, TableId, Transaction};

/// A process's word that it is still at some work. Anyone may revoke it once it has expired.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Files that the table had at this revision must stay.
    Read {
        table: TableId,
        revision: i64,
    },
    /// The folder's files are committed together with the end of the lease, or else are garbage.
    Write {
        table: TableId,
        folder: Location,
        role: Role,
    },
    CleanUp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Statement,
    /// A DELETE or UPDATE that has lost a race, and which compaction therefore waits for.
    Retry,
    /// A table has one at a time.
    Compaction,
}

#[derive(Debug, Clone)]
pub struct LeaseRecord {
    pub id: LeaseId,
    pub expires: i64,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remains {
    Files { folder: Location, names: Vec<String> },
    Folder(Location),
}

#[derive(Debug, Clone)]
pub struct Garbage {
    pub id: GarbageId,
    pub table: TableId,
    /// The table's first revision without it.
    pub revision: i64,
    pub since: i64,
}

impl Snapshot {
    pub async fn leases(&mut self) -> Result<Vec<LeaseRecord>> {
        let rows: Vec<(String, i64, String)> =
            sqlx::query_as("SELECT id, expires, definition FROM leases").fetch_all(self.connection().await?).await?;
        rows.into_iter()
            .map(|(id, expires, json)| {
                Ok(LeaseRecord { id: LeaseId(id), expires, purpose: serde_json::from_str(&json)? })
            })
            .collect()
    }

    /// Each table with when it is due, soonest first.
    pub async fn compactions(&mut self) -> Result<Vec<(TableId, i64)>> {
        let query = sqlx::query_as("SELECT table_id, due FROM compactions ORDER BY due");
        let rows: Vec<(String, i64)> = query.fetch_all(self.connection().await?).await?;
        Ok(rows.into_iter().map(|(table, due)| (TableId(table), due)).collect())
    }

    /// Oldest first.
    pub async fn garbage(&mut self) -> Result<Vec<Garbage>> {
        let query = sqlx::query_as("SELECT id, table_id, revision, since FROM garbage ORDER BY since");
        let rows: Vec<(String, String, i64, i64)> = query.fetch_all(self.connection().await?).await?;
        let garbage =
            |(id, table, revision, since)| Garbage { id: GarbageId(id), table: TableId(table), revision, since };
        Ok(rows.into_iter().map(garbage).collect())
    }

    pub async fn remains(&mut self, garbage: &GarbageId) -> Result<Option<Remains>> {
        let query = sqlx::query_scalar("SELECT remains FROM garbage WHERE id = $1").bind(garbage.as_str());
        let json: Option<String> = query.fetch_optional(self.connection().await?).await?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }
}

impl Transaction {
    pub async fn put_lease(&mut self, LeaseRecord { id, expires, purpose }: &LeaseRecord) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO leases (id, expires, definition) VALUES ($1, $2, $3) \
             ON CONFLICT (id) DO UPDATE SET expires = $2, definition = $3",
        );
        self.execute(query.bind(id.as_str()).bind(expires).bind(serde_json::to_string(purpose)?)).await
    }

    /// One that was revoked stays so.
    pub async fn renew_lease(&mut self, lease: &LeaseId, expires: i64) -> Result<()> {
        self.execute(sqlx::query("UPDATE leases SET expires = $1 WHERE id = $2").bind(expires).bind(lease.as_str()))
            .await
    }

    /// Returns whether it was there.
    pub async fn end_lease(&mut self, lease: &LeaseId) -> Result<bool> {
        let query = sqlx::query("DELETE FROM leases WHERE id = $1").bind(lease.as_str());
        Ok(query.execute(self.snapshot.connection().await?).await?.rows_affected() > 0)
    }

    /// An earlier time that is there already stands.
    pub async fn queue_compaction(&mut self, table: &TableId, due: i64) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO compactions (table_id, due) VALUES ($1, $2) \
             ON CONFLICT (table_id) DO UPDATE SET due = $2 WHERE compactions.due > $2",
        );
        self.execute(query.bind(table.as_str()).bind(due)).await
    }

    pub async fn unqueue_compaction(&mut self, table: &TableId) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM compactions WHERE table_id = $1").bind(table.as_str())).await
    }

    pub async fn put_garbage(&mut self, table: &TableId, revision: i64, remains: &Remains) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO garbage (id, table_id, revision, since, remains) VALUES ($1, $2, $3, $4, $5)");
        let query = query.bind(GarbageId::random().0).bind(table.as_str()).bind(revision).bind(now());
        self.execute(query.bind(serde_json::to_string(remains)?)).await
    }

    pub async fn drop_garbage(&mut self, garbage: &GarbageId) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM garbage WHERE id = $1").bind(garbage.as_str())).await
    }
}
