//! A write whose streams are staged by other processes, which have no catalog.
//!
//! A stream may be attempted many times. Each attempt's files have names of their own, and only those whose [`Receipt`]
//! is accepted are ever listed.

use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryPool;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_functions::Zone;
use skep_metastore::warehouse::PartitionRecord;

use super::admit::Rejects;
use super::{Mode, Router, Staged, Stager, Staging, Tablet, Write};
use crate::partition::Partition;
use crate::segment::{Permit, Segment};
use crate::{Result, refuse};

/// All that an attempt needs.
#[derive(Serialize, Deserialize)]
pub struct Order {
    permit: Permit,
    targets: Vec<PartitionRecord>,
    is_named: bool,
    zone: Zone,
    is_strict: bool,
}

/// One try at one stream.
pub struct Attempt(Staging);

/// What an attempt has written.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    rows: usize,
    rejects: Rejects,
    /// Those that its rows have called for. In its tablets, their places follow those of the order's targets.
    new_targets: Vec<PartitionRecord>,
    segments: Vec<(Tablet, Vec<Segment>)>,
}

impl Write {
    /// Lets other processes write, until [`Write::recall`]. This one must not stage any rows before then.
    pub async fn delegate(&self) -> Result<Order> {
        if matches!(self.options.mode, Mode::Merge(_) | Mode::Modify(_)) {
            return refuse("A write that changes stored rows cannot be done by another process");
        }
        let Staging { folder, router, zone, is_strict } = &self.staging;
        Ok(Order {
            permit: folder.permit().await?,
            targets: router.lock().targets.iter().map(|target| target.record.clone()).collect(),
            is_named: self.options.partitions.is_some(),
            zone: *zone,
            is_strict: *is_strict,
        })
    }

    /// Makes an attempt's rows this write's own. Give it one receipt for each stream.
    pub fn accept(&self, Receipt { rows, rejects, new_targets, segments }: Receipt) -> Result<Staged> {
        let mut router = self.staging.router.lock();
        let adopt = |record| router.adopt(Partition::new(self.shape(), 0, record)?);
        let adopted: Vec<_> = new_targets.into_iter().map(adopt).try_collect()?;
        let segments = segments.into_iter().map(|(Tablet { target, bucket }, segments)| {
            let target = target.checked_sub(router.existing).map_or(target, |new| adopted[new]);
            (Tablet { target, bucket }, segments.into_iter().map(Arc::new).collect())
        });
        Ok(Staged { rows, rejects, segments: segments.collect(), ..Staged::default() })
    }

    /// Stops the attempts that are still at work, and removes every file but those of `kept`.
    pub async fn recall(&self, kept: &Staged) -> Result<()> {
        let kept = kept.segments.values().flatten().map(|segment| segment.record.file.as_str()).collect();
        self.staging.folder.withdraw_permit(kept).await
    }
}

impl Order {
    /// It fails at once if the write has been recalled. The attempt's buffers reserve from `memory`.
    pub async fn attempt(self, memory: Arc<dyn MemoryPool>) -> Result<Attempt> {
        let Self { permit, targets, is_named, zone, is_strict } = self;
        let folder = permit.open(memory).await?;
        let targets = targets.into_iter().map(|record| Partition::new(&folder.shape, 0, record).map(Arc::new));
        let router = Mutex::new(Router::new(Arc::clone(&folder.shape), targets.try_collect()?, is_named));
        Ok(Attempt(Staging { folder, router, zone, is_strict }))
    }
}

impl Attempt {
    pub fn stager(&self, memory_limit: usize) -> Stager<'_> {
        Stager::new(&self.0, None, memory_limit)
    }

    pub fn receipt(&self, Staged { rows, rejects, segments, .. }: Staged) -> Receipt {
        let router = self.0.router.lock();
        let new_targets = router.targets[router.new_targets()].iter().map(|target| target.record.clone()).collect();
        let owned = |(tablet, run): (_, Vec<_>)| (tablet, run.into_iter().map(Arc::unwrap_or_clone).collect());
        Receipt { rows, rejects, new_targets, segments: segments.into_iter().map(owned).collect() }
    }
}
