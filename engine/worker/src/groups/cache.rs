//! The groups as a worker last read them. Each use checks their version, so a change holds from the next statement.

use std::sync::Arc;

use parking_lot::Mutex;
use skep_metastore::Metastore;
use skep_metastore::groups::{Groups, Standing};

use crate::error::Result;
use crate::run::Run;

#[derive(Default)]
pub struct Cache(Mutex<Arc<Groups>>);

impl Cache {
    /// No older than those among which the latest statement's group was chosen.
    pub fn latest(&self) -> Arc<Groups> {
        Arc::clone(&self.0.lock())
    }

    /// The groups of this moment. It takes one query unless they have changed.
    pub async fn refresh(&self, metastore: &Metastore) -> Result<Arc<Groups>> {
        self.as_of(metastore.groups_version().await?, metastore).await
    }

    async fn as_of(&self, version: i64, metastore: &Metastore) -> Result<Arc<Groups>> {
        if self.latest().version < version {
            let groups = metastore.snapshot().await?.groups().await?;
            let mut kept = self.0.lock();
            if kept.version < groups.version {
                *kept = Arc::new(groups);
            }
        }
        Ok(self.latest())
    }
}

impl Run {
    /// The groups of this moment, and as much of the user's standing as they make matter. It takes one query unless
    /// they have changed. Only the groups are kept, never the user's roles or grants.
    pub(super) async fn current_groups(&self, user: &str, asks_for_rights: bool) -> Result<(Arc<Groups>, Standing)> {
        let (metastore, policy, cache) = (&self.engine.storage.metastore, &self.engine.policy, &self.engine.groups);
        let needs_standing = |groups: &Groups| (asks_for_rights && policy.is_enforced) || groups.depend_on_roles();
        if !needs_standing(&cache.latest()) {
            let groups = cache.refresh(metastore).await?;
            if !needs_standing(&groups) {
                return Ok((groups, Standing::by_name(policy, user)));
            }
        }
        let (standing, version) = metastore.standing(policy, user).await?;
        Ok((cache.as_of(version, metastore).await?, standing))
    }
}
