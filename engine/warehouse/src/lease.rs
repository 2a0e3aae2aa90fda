//! What this process has told the others that it is doing, and the heartbeat that keeps that true.
//!
//! A write takes its lease before its first file and ends it in the transaction that commits, which fails if the lease
//! was revoked. A read tells no one, unless it lasts for more than a beat: until then the grace time covers it.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_metastore::warehouse::{LeaseRecord, Purpose, Remains, Role, now};
use skep_metastore::{LeaseId, TableId, Transaction};
use skep_store::Place;
use tokio::runtime::Handle;

use crate::shape::Shape;
use crate::{Error, Result, Warehouse, WarehouseTable};

/// How many beats fit in the shorter of a lease's life and the grace time.
const BEATS: u32 = 5;
/// How often one who waits for a lease looks whether it is free.
const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub struct Leases {
    taken: Mutex<HashSet<LeaseId>>,
    holds: Mutex<Vec<Weak<Hold>>>,
}

/// A revision that is being read.
#[derive(Debug)]
pub struct Hold {
    table: TableId,
    revision: i64,
    since: Instant,
}

impl Leases {
    pub fn hold(&self, table: &TableId, revision: i64) -> Arc<Hold> {
        let (hold, mut holds) =
            (Arc::new(Hold { table: table.clone(), revision, since: Instant::now() }), self.holds.lock());
        if holds.len() == holds.capacity() {
            holds.retain(|hold| hold.strong_count() > 0);
        }
        holds.push(Arc::downgrade(&hold));
        hold
    }

    /// The oldest revision of each table that has been read for this long.
    fn held_for(&self, time: Duration) -> HashMap<TableId, i64> {
        let mut oldest = HashMap::new();
        for hold in self.holds.lock().iter().filter_map(Weak::upgrade).filter(|hold| hold.since.elapsed() >= time) {
            let revision = oldest.entry(hold.table.clone()).or_insert(hold.revision);
            *revision = hold.revision.min(*revision);
        }
        oldest
    }
}

/// It is renewed until it is redeemed, released or dropped.
#[derive(Debug)]
pub struct Lease {
    warehouse: Arc<Warehouse>,
    pub(crate) id: LeaseId,
    purpose: Purpose,
    /// A commit that reports a failure may still have happened.
    may_have_committed: AtomicBool,
    is_released: bool,
}

impl Warehouse {
    /// For writing to a table. It waits for those that the role gives way to.
    pub async fn lease(self: &Arc<Self>, table: &WarehouseTable, role: Role) -> Result<Lease> {
        loop {
            match self.try_lease(table, role).await? {
                Some(lease) => return Ok(lease),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    pub(crate) async fn try_lease(self: &Arc<Self>, table: &WarehouseTable, role: Role) -> Result<Option<Lease>> {
        let (mut transaction, Shape { table, tablets, .. }) = (self.metastore.transaction().await?, &**table.shape());
        if role != Role::Statement {
            let leases = live_leases(&mut transaction).await?;
            if leases.iter().any(|other| writes(other, &table.id, role) || writes(other, &table.id, Role::Retry)) {
                return Ok(None);
            }
        }
        // A write's files are in a folder that is named after its lease.
        let purpose =
            |id: &LeaseId| Purpose::Write { table: table.id.clone(), folder: tablets.location.join(id.as_str()), role };
        self.lease_in(transaction, purpose).await.map(Some)
    }

    pub(crate) async fn lease_in(
        self: &Arc<Self>,
        mut transaction: Transaction,
        purpose: impl FnOnce(&LeaseId) -> Purpose,
    ) -> Result<Lease> {
        let id = LeaseId::random();
        let record = LeaseRecord { purpose: purpose(&id), id, expires: self.expiry() };
        transaction.put_lease(&record).await?;
        transaction.commit().await?;
        self.leases.taken.lock().insert(record.id.clone());
        let (warehouse, may_have_committed) = (Arc::clone(self), AtomicBool::new(false));
        Ok(Lease { warehouse, id: record.id, purpose: record.purpose, may_have_committed, is_released: false })
    }

    fn expiry(&self) -> i64 {
        now() + self.settings.lease_timeout.as_millis() as i64
    }

    /// The heartbeat. It must run on a thread that no query can hold up. An idle process writes nothing.
    pub async fn beat(self: Arc<Self>) {
        let (interval, mut reads) = (self.settings.lease_timeout.min(self.settings.grace_time) / BEATS, HashMap::new());
        loop {
            tokio::time::sleep(interval).await;
            if let Err(error) = self.renew(interval, &mut reads).await {
                tracing::warn!("Cannot renew this worker's leases: {error}");
            }
        }
    }

    /// `reads` has the lease that stands for this process's readers of each table.
    async fn renew(&self, interval: Duration, reads: &mut HashMap<TableId, LeaseId>) -> Result<()> {
        let (taken, held) = (self.leases.taken.lock().clone(), self.leases.held_for(interval));
        if taken.is_empty() && held.is_empty() && reads.is_empty() {
            return Ok(());
        }
        let mut transaction = self.metastore.transaction().await?;
        let expires = self.expiry();
        for lease in &taken {
            transaction.renew_lease(lease, expires).await?;
        }
        let ended: Vec<_> = reads.extract_if(|table, _| !held.contains_key(table)).collect();
        for (_, lease) in ended {
            transaction.end_lease(&lease).await?;
        }
        for (table, revision) in held {
            let id = reads.entry(table.clone()).or_insert_with(LeaseId::random).clone();
            transaction.put_lease(&LeaseRecord { id, expires, purpose: Purpose::Read { table, revision } }).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Revokes all others. The files of a revoked write become garbage.
pub async fn live_leases(transaction: &mut Transaction) -> Result<Vec<LeaseRecord>> {
    let (expired, live): (Vec<_>, _) = transaction.leases().await?.into_iter().partition(|lease| lease.expires < now());
    for lease in expired {
        transaction.end_lease(&lease.id).await?;
        if let Purpose::Write { table, folder, .. } = lease.purpose {
            transaction.put_garbage(&table, 0, &Remains::Folder(folder)).await?;
        }
    }
    Ok(live)
}

fn writes(lease: &LeaseRecord, id: &TableId, wanted: Role) -> bool {
    matches!(&lease.purpose, Purpose::Write { table, role, .. } if table == id && *role == wanted)
}

impl Lease {
    /// For a write that has failed, since revoking a lease takes its files away.
    pub async fn check(&self) -> Result<()> {
        let leases = self.warehouse.metastore.snapshot().await?.leases().await?;
        leases.iter().any(|lease| lease.id == self.id).then_some(()).ok_or(Error::Revoked)
    }

    /// Whether a DELETE or UPDATE that has lost a race needs the table's stored rows to stay where they are.
    pub(crate) async fn must_give_way(&self, transaction: &mut Transaction, table: &TableId) -> Result<bool> {
        Ok(live_leases(transaction).await?.iter().any(|other| other.id != self.id && writes(other, table, Role::Retry)))
    }

    /// Ends the lease together with the transaction, which must not commit if this fails.
    pub(crate) async fn redeem(&self, transaction: &mut Transaction) -> Result<()> {
        if !transaction.end_lease(&self.id).await? {
            return Err(Error::Revoked);
        }
        self.may_have_committed.store(true, Relaxed);
        Ok(())
    }

    /// Removes the files of a write that did not commit. What this cannot do is done when the lease expires.
    pub async fn release(mut self) {
        self.is_released = true;
        if let Err(error) = self.undo().await {
            tracing::warn!("Cannot remove the files of a write that failed: {error}");
        }
    }

    async fn undo(&self) -> Result<()> {
        let Warehouse { metastore, stores, .. } = &*self.warehouse;
        // A transaction waits for any commit that is still under way.
        if self.may_have_committed.load(Relaxed)
            && metastore.transaction().await?.leases().await?.iter().all(|lease| lease.id != self.id)
        {
            return Ok(());
        }
        // First, since on a full disk the catalog cannot be written.
        if let Purpose::Write { folder, .. } = &self.purpose {
            stores.unchecked(folder)?.remove_folder().await?;
        }
        let mut transaction = metastore.transaction().await?;
        transaction.end_lease(&self.id).await?;
        if let Purpose::Write { table, folder, .. } = &self.purpose
            && transaction.table_by_id(table).await?.is_none()
        {
            stores.unchecked(folder)?.parent().inspect(Place::remove_if_empty);
        }
        Ok(transaction.commit().await?)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.warehouse.leases.taken.lock().remove(&self.id);
        if !self.is_released
            && !*self.may_have_committed.get_mut()
            && let Ok(runtime) = Handle::try_current()
        {
            let (warehouse, id, purpose) = (Arc::clone(&self.warehouse), self.id.clone(), self.purpose.clone());
            runtime
                .spawn(Self { warehouse, id, purpose, may_have_committed: false.into(), is_released: true }.release());
        }
    }
}
