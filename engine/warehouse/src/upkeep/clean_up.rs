//! Revokes the leases of processes that have gone silent, and removes the files that no reader can reach.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use skep_metastore::warehouse::{Garbage, Purpose, Remains, now};
use skep_store::Place;

use crate::lease::live_leases;
use crate::{REQUESTS_AT_ONCE, Result, Warehouse};

impl Warehouse {
    /// Returns when there may be more to do.
    pub(super) async fn clean_up(self: &Arc<Self>) -> Result<i64> {
        let mut snapshot = self.metastore.snapshot().await?;
        let (leases, garbage) = (snapshot.leases().await?, snapshot.garbage().await?);
        drop(snapshot);
        if leases.iter().any(|lease| lease.expires < now()) {
            let mut transaction = self.metastore.transaction().await?;
            live_leases(&mut transaction).await?;
            transaction.commit().await?;
            return Ok(now());
        }

        let grace = self.settings.grace_time.as_millis() as i64;
        let is_read = |garbage: &Garbage| {
            leases.iter().any(|lease| match &lease.purpose {
                Purpose::Read { table, revision } => *table == garbage.table && *revision < garbage.revision,
                _ => false,
            })
        };
        let (free, kept): (Vec<_>, Vec<_>) =
            garbage.iter().partition(|one| one.since + grace <= now() && !is_read(one));
        let is_busy = !free.is_empty() && !self.remove(&free).await?;
        let waiting = kept.into_iter().chain(free.into_iter().filter(|_| is_busy));
        let due = waiting.map(|one| one.since + grace).map(|due| if due > now() { due } else { now() + grace });
        Ok(due.chain(leases.iter().map(|lease| lease.expires + 1)).min().unwrap_or(i64::MAX))
    }

    /// Returns false if another process is at it.
    async fn remove(self: &Arc<Self>, garbage: &[&Garbage]) -> Result<bool> {
        let mut transaction = self.metastore.transaction().await?;
        if live_leases(&mut transaction).await?.iter().any(|lease| lease.purpose == Purpose::CleanUp) {
            return Ok(false);
        }
        let (lease, mut removed, mut outcome) =
            (self.lease_in(transaction, |_| Purpose::CleanUp).await?, Vec::new(), Ok(true));
        for Garbage { id, .. } in garbage {
            let remains = self.metastore.snapshot().await?.remains(id).await?;
            // One that is stuck must not hold up the others.
            match self.remove_remains(remains).await {
                Ok(()) => removed.push(id),
                Err(error) => outcome = Err(error),
            }
        }
        let mut transaction = self.metastore.transaction().await?;
        for id in removed {
            transaction.drop_garbage(id).await?;
        }
        lease.redeem(&mut transaction).await?;
        transaction.commit().await?;
        outcome
    }

    async fn remove_remains(&self, remains: Option<Remains>) -> Result<()> {
        match remains {
            None => {}
            Some(Remains::Folder(folder)) => self.stores.unchecked(&folder)?.remove_folder().await?,
            Some(Remains::Files { folder, names }) => {
                let files: Vec<_> = names.iter().map(|name| self.stores.unchecked(&folder.join(name))).try_collect()?;
                let removals = files.iter().map(Place::remove_file).collect_vec();
                futures::stream::iter(removals).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
                files.iter().filter_map(Place::parent).for_each(|folder| folder.remove_if_empty());
            }
        }
        Ok(())
    }
}
