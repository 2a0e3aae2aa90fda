//! Resources: named sets of properties that loads run under, or that say where a Hive Metastore is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::rights::Object;
use crate::{Result, Snapshot, Transaction};

/// A key with one of these in it holds a secret.
const SECRET_WORDS: [&str; 7] = ["pass", "pwd", "secret", "token", "key", "credential", "private"];
const MASK: &str = "******";

#[derive(Clone, Serialize, Deserialize)]
pub struct Resource {
    pub properties: BTreeMap<String, String>,
    /// One with none is the admins'.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl Resource {
    pub const TYPE: &str = "type";
    pub const METASTORE_URIS: &str = "hive.metastore.uris";

    /// `spark` or `hive`
    pub fn kind(&self) -> &str {
        self.properties.get(Self::TYPE).map_or("", String::as_str)
    }

    pub fn is_hive(&self) -> bool {
        self.kind() == "hive"
    }

    /// `None` if it stands for this deployment's own catalogs.
    pub fn metastore_uris(&self) -> Option<&str> {
        self.properties.get(Self::METASTORE_URIS).map(String::as_str)
    }

    /// The properties as they may be shown. A secret may also be inside a value: a URI's login, or a JVM's option.
    pub fn masked(&self) -> impl Iterator<Item = (&str, &str)> {
        let names_one = |text: &str| SECRET_WORDS.iter().any(|word| text.to_lowercase().contains(word));
        self.properties.iter().map(move |(key, value)| {
            let has_login = value.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
            let is_secret = names_one(key) || has_login || (value.contains('=') && names_one(value));
            (key.as_str(), if is_secret { MASK } else { value })
        })
    }
}

impl std::fmt::Debug for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_map().entries(self.masked()).finish()
    }
}

impl Snapshot {
    /// Names are in lower case.
    pub async fn resource(&mut self, name: &str) -> Result<Option<Resource>> {
        let query = sqlx::query_scalar("SELECT definition FROM resources WHERE name = $1").bind(name);
        let json: Option<String> = query.fetch_optional(self.connection().await?).await?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub async fn resources(&mut self) -> Result<BTreeMap<String, Resource>> {
        let query = sqlx::query_as("SELECT name, definition FROM resources");
        let rows: Vec<(String, String)> = query.fetch_all(self.connection().await?).await?;
        rows.into_iter().map(|(name, json)| Ok((name, serde_json::from_str(&json)?))).collect()
    }
}

impl Transaction {
    /// Creates a resource, or replaces its properties.
    pub async fn put_resource(&mut self, name: &str, resource: &Resource) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO resources (name, definition) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET definition = $2",
        );
        self.execute(query.bind(name).bind(serde_json::to_string(resource)?)).await
    }

    pub async fn drop_resource(&mut self, name: &str) -> Result<()> {
        self.remove_grants_on(&Object::Resource(name.into())).await?;
        self.execute(sqlx::query("DELETE FROM resources WHERE name = $1").bind(name)).await
    }
}
