//! The records by which a session outlives its gateway, and the key that signs their handles.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use sqlx::AnyPool;
use uuid::Uuid;

use crate::database::Part;
use crate::edition::{Edition, Editions};
use crate::{Address, GatewayId, Result, Revision};

static SESSIONS: Part = Part {
    name: "sessions",
    versions: "sessions_versions",
    migrations: &[include_str!("../migrations/sessions/0001_records.sql")],
    // A commit survives the death of any process, but waits for no disk. A power cut can lose the last few.
    pragmas: "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
};

/// Stored as JSON, so its shape is a storage format.
#[derive(Debug, Serialize, Deserialize)]
pub struct SessionDefinition {
    pub user: String,
    /// The login that opened it for `user`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    /// The id of the user's password account when it opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// As on the wire.
    pub protocol: i32,
    pub fetch_size: i32,
    /// Milliseconds since 1970, as are all times here.
    pub opened: i64,
    pub database: String,
    pub settings: BTreeMap<String, String>,
    pub has_temporary_objects: bool,
}

pub struct SessionRecord {
    pub revision: Revision,
    pub holder: GatewayId,
    pub expires: i64,
    /// `None` if the reader has this revision already.
    pub definition: Option<SessionDefinition>,
}

pub struct SessionStore {
    pool: AnyPool,
    editions: Editions,
    /// This process, which holds each session that it writes.
    pub gateway: GatewayId,
}

impl SessionStore {
    pub async fn open(address: &Address) -> Result<Self> {
        let pool = SESSIONS.open(address).await?;
        Ok(Self { pool, editions: Editions::of(&SESSIONS, address), gateway: GatewayId::random() })
    }

    /// While it is the same, so is every record.
    pub fn edition(&self) -> Option<Edition> {
        self.editions.current()
    }

    /// The deployment's key. The first gateway to ask makes it.
    pub async fn key(&self) -> Result<String> {
        let offer = sqlx::query("INSERT INTO secrets (name, value) VALUES ('handles', $1) ON CONFLICT DO NOTHING");
        offer.bind(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())).execute(&self.pool).await?;
        Ok(sqlx::query_scalar("SELECT value FROM secrets WHERE name = 'handles'").fetch_one(&self.pool).await?)
    }

    pub async fn read(&self, id: Uuid, known: Option<&Revision>, now: i64) -> Result<Option<SessionRecord>> {
        let query = sqlx::query_as(
            "SELECT revision, holder, expires, CASE WHEN revision = $1 THEN 'null' ELSE definition END \
             FROM sessions WHERE id = $2 AND expires > $3",
        );
        let query = query.bind(known.map_or("", Revision::as_str)).bind(id.to_string()).bind(now);
        let row: Option<(String, String, i64, String)> = query.fetch_optional(&self.pool).await?;
        let Some((revision, holder, expires, definition)) = row else { return Ok(None) };
        let definition = serde_json::from_str(&definition)?;
        Ok(Some(SessionRecord { revision: Revision(revision), holder: GatewayId(holder), expires, definition }))
    }

    pub async fn ids(&self) -> Result<HashSet<Uuid>> {
        let ids: Vec<String> = sqlx::query_scalar("SELECT id FROM sessions").fetch_all(&self.pool).await?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }

    /// Replaces any record with this id.
    pub async fn create(&self, id: Uuid, definition: &SessionDefinition, expires: i64) -> Result<Revision> {
        let revision = Revision::random();
        let query = sqlx::query(
            "INSERT INTO sessions (id, revision, holder, expires, definition) VALUES ($1, $2, $3, $4, $5) \
             ON CONFLICT (id) DO UPDATE SET revision = $2, holder = $3, expires = $4, definition = $5",
        );
        let query = query.bind(id.to_string()).bind(revision.as_str()).bind(self.gateway.as_str()).bind(expires);
        query.bind(serde_json::to_string(definition)?).execute(&self.pool).await?;
        Ok(revision)
    }

    /// `None` if the record is gone, or is no longer at the revision `known`.
    pub async fn update(&self, id: Uuid, known: &Revision, definition: &SessionDefinition) -> Result<Option<Revision>> {
        let revision = Revision::random();
        let query = sqlx::query("UPDATE sessions SET revision = $1, definition = $2 WHERE id = $3 AND revision = $4");
        let query = query.bind(revision.as_str()).bind(serde_json::to_string(definition)?);
        let done = query.bind(id.to_string()).bind(known.as_str()).execute(&self.pool).await?;
        Ok((done.rows_affected() > 0).then_some(revision))
    }

    pub async fn hold(&self, id: Uuid, expires: i64) -> Result<()> {
        let query = sqlx::query("UPDATE sessions SET holder = $1, expires = $2 WHERE id = $3");
        query.bind(self.gateway.as_str()).bind(expires).bind(id.to_string()).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn remove(&self, id: Uuid) -> Result<()> {
        sqlx::query("DELETE FROM sessions WHERE id = $1").bind(id.to_string()).execute(&self.pool).await?;
        Ok(())
    }

    /// Leaves the record of a session that has moved on to another gateway.
    pub async fn remove_if_held(&self, id: Uuid) -> Result<()> {
        let query = sqlx::query("DELETE FROM sessions WHERE id = $1 AND holder = $2");
        query.bind(id.to_string()).bind(self.gateway.as_str()).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn remove_expired(&self, now: i64) -> Result<()> {
        sqlx::query("DELETE FROM sessions WHERE expires <= $1").bind(now).execute(&self.pool).await?;
        Ok(())
    }
}
