//! The work that every worker offers to do in the background: compaction, and removing files.
//!
//! One loop looks at the catalog when this process has written, when something falls due, and otherwise once in a
//! lease's life, so that it takes over from a worker that has died.

mod clean_up;
mod compaction;
mod policy;

use std::sync::Arc;
use std::time::Duration;

use skep_metastore::warehouse::now;

use crate::{Result, Warehouse};

/// Between two rounds, so that a burst of writes is compacted together.
const PAUSE: Duration = Duration::from_millis(500);

impl Warehouse {
    /// Says that this process has changed the catalog.
    pub fn wake(&self) {
        self.has_work.notify_one();
    }

    pub async fn keep_up(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PAUSE).await;
            let due = self.round().await.unwrap_or_else(|error| {
                tracing::warn!("Cannot compact tables or remove their old files: {error}");
                i64::MAX
            });
            let wait = Duration::from_millis(due.saturating_sub(now()).max(0) as u64).min(self.settings.lease_timeout);
            let _ = tokio::time::timeout(wait, self.has_work.notified()).await;
        }
    }

    /// Returns when there is more to do.
    async fn round(self: &Arc<Self>) -> Result<i64> {
        let cleaned = self.clean_up().await;
        if !self.settings.compacts {
            return cleaned;
        }
        let queue = self.metastore.snapshot().await?.compactions().await?;
        for (table, _) in queue.iter().filter(|(_, due)| *due <= now()) {
            self.compact_what_is_due(table).await?;
        }
        Ok(cleaned?.min(queue.first().map_or(i64::MAX, |(_, due)| *due)))
    }
}
