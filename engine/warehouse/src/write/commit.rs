//! Makes what a write has staged part of the table, as that is by then.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use skep_metastore::Transaction;
use skep_metastore::warehouse::{KeyModel, now};

use super::{Mode, Staged, Write};
use crate::partition::{Partition, Partitions};
use crate::segment::Segment;
use crate::supersede::{among, superseded};
use crate::{Edit, Error, Lease, Result, WarehouseTable, buffer_size, merge};

/// The search for older rows is repeated outside the transaction until it finds no more than this to go through.
const ROWS_SEARCHED_IN_TRANSACTION: u64 = 100_000;
const MAX_SEARCHES: usize = 5;

impl Write {
    /// Does as much as can be done before the transaction, which holds up every other.
    pub async fn prepare(&self, staged: &mut Staged) -> Result<()> {
        let table = &self.table;
        for segments in staged.segments.values_mut() {
            match self.shape().model() {
                KeyModel::Duplicate => {}
                KeyModel::Aggregate | KeyModel::Unique => self.flatten(segments).await?,
                KeyModel::Primary if matches!(self.options.mode, Mode::Merge(_)) => {}
                KeyModel::Primary => among(table, segments).await?,
            }
        }
        let mut searched = self.supersede(table, staged).await?;
        for _ in 0..MAX_SEARCHES {
            if searched + staged.rows as u64 <= ROWS_SEARCHED_IN_TRANSACTION || searched == 0 {
                break;
            }
            let now = table.warehouse.reopen(&table.table().id).await?;
            searched = self.supersede(&now, staged).await?;
        }
        Ok(())
    }

    /// Merges one tablet's new runs until they are few enough for a scan to merge in memory.
    async fn flatten(&self, segments: &mut Vec<Arc<Segment>>) -> Result<()> {
        let folder = &self.staging.folder;
        let (place, memory) = (self.table.folder()?, buffer_size(&*folder.memory));
        while merge::groups(segments, memory).nth(1).is_some() {
            let inputs = std::mem::take(segments);
            for group in merge::groups(&inputs, memory).collect_vec() {
                segments.extend(merge::rewrite(&self.table, folder, group).await?);
                for segment in group {
                    place.join(&segment.record.file).remove_file().await?;
                }
            }
        }
        Ok(())
    }

    /// Marks the rows that an upsert replaces, in the segments that it has not searched yet. Says how many they hold.
    ///
    /// A merge has marked its own. If it finds more, another write has added a key that it took to be new.
    async fn supersede(&self, table: &WarehouseTable, staged: &mut Staged) -> Result<u64> {
        if self.shape().model() != KeyModel::Primary || !matches!(self.options.mode, Mode::Append | Mode::Merge(_)) {
            return Ok(0);
        }
        let (current, mut rows) =
            (self.current(&table.state.partitions, staged.segments.keys().map(|tablet| tablet.target))?, 0);
        for (tablet, newer) in staged.segments.clone() {
            let Some(partition) = &current[&tablet.target] else { continue };
            let older = partition
                .tablet(tablet.bucket)
                .iter()
                .filter(|segment| !staged.searched.contains(&segment.record.file));
            let older = older.cloned().collect_vec();
            for (segment, found) in older.iter().zip(superseded(table, &older, &newer).await?) {
                if !found.is_empty() && matches!(self.options.mode, Mode::Merge(_)) {
                    return Err(Error::Conflict(self.table().name.clone()));
                }
                rows += segment.live_rows();
                staged.searched.insert(segment.record.file.clone());
                staged.delete(partition.id, segment.record.file.clone(), found);
            }
        }
        Ok(rows)
    }

    /// What has become of some of the router's targets. `None` for a new one that no other write has made either.
    fn current(
        &self,
        partitions: &Partitions,
        targets: impl Iterator<Item = usize>,
    ) -> Result<BTreeMap<usize, Option<Arc<Partition>>>> {
        let router = self.staging.router.lock();
        let formal = partitions.of_kind(false).filter(|_| !router.new_targets().is_empty());
        let by_span: HashMap<_, _> = formal.flat_map(|one| one.spans.iter().map(move |span| (span, one))).collect();
        let find = |place: usize| {
            let target = &router.targets[place];
            let found = if place < router.existing {
                partitions.0.get(&target.id)
            } else {
                by_span.get(&target.spans[0]).copied()
            };
            let is_same = |found: &Arc<Partition>| {
                (found.record.is_temporary, found.record.buckets) == (target.record.is_temporary, target.record.buckets)
            };
            if found.map_or(place < router.existing, |found| !is_same(found)) {
                return Err(Error::Failed(format!(
                    "The partition {} of {} was replaced, truncated or dropped while the statement ran, so nothing \
                     was written",
                    target.name(self.shape()),
                    self.shape().table.name
                )));
            }
            Ok((place, found.cloned()))
        };
        targets.dedup().map(find).collect()
    }

    /// Ends the lease, and adds the rows to the edit. Returns the partitions that `partition_live_number` drops.
    pub async fn commit(
        &self,
        transaction: &mut Transaction,
        lease: &Lease,
        edit: &mut Edit,
        mut staged: Staged,
    ) -> Result<Vec<String>> {
        if let Mode::Merge(_) = self.options.mode {
            // A partition that is gone is no conflict, after which the load would start again.
            self.current(&edit.partitions, staged.segments.keys().map(|tablet| tablet.target))?;
        }
        let gives_way = !staged.deleted.is_empty()
            && matches!(self.options.mode, Mode::Modify(_))
            && lease.must_give_way(transaction, &self.table().id).await?;
        if gives_way || !self.is_unchanged(edit, &staged) {
            return Err(Error::Conflict(self.table().name.clone()));
        }
        lease.redeem(transaction).await?;
        self.supersede(&edit.preview(&self.table.warehouse), &mut staged).await?;
        let mut targets: BTreeSet<_> = staged.segments.keys().map(|tablet| tablet.target).collect();
        let (overwrites, is_named) =
            (matches!(self.options.mode, Mode::Overwrite { .. }), self.options.partitions.is_some());
        if overwrites && is_named {
            targets.extend(0..self.staging.router.lock().existing);
        }
        let mut ids = self.create_missing(edit, targets.into_iter())?;

        let mut changed: BTreeSet<_> = ids.values().chain(staged.deleted.keys()).copied().collect();
        if let Mode::Overwrite { is_dynamic, .. } = self.options.mode {
            if !is_named && !is_dynamic {
                changed.extend(edit.partitions.of_kind(false).map(|partition| partition.id));
            }
            let twins: HashMap<_, _> = changed.iter().filter_map(|id| Some((*id, edit.renew(*id)?))).collect();
            ids.values_mut().for_each(|id| *id = twins[id]);
            changed = twins.into_values().collect();
        }
        let mut added =
            staged.segments.into_iter().map(|(tablet, segments)| (ids[&tablet.target], segments)).into_group_map();
        for id in changed {
            let Some(partition) = edit.partition(id) else { continue };
            let (version, mut deleted) = (partition.record.version + 1, staged.deleted.remove(&id).unwrap_or_default());
            (partition.record.version, partition.record.written) = (version, now());
            for segment in &mut partition.segments {
                if let Some(rows) = deleted.remove(&segment.record.file) {
                    Arc::make_mut(segment).deleted |= rows;
                }
            }
            // Before the new ones are added: a file becomes garbage only by leaving the list.
            partition.segments.retain(|segment| segment.live_rows() > 0);
            partition.add(added.remove(&id).into_iter().flatten().flatten().map(|mut segment| {
                Arc::make_mut(&mut segment).record.versions = (version, version);
                segment
            }));
        }
        edit.expire_partitions()
    }

    /// For a write that has failed. The partitions that its rows have called for outlive it.
    pub async fn keep_new_partitions(&self) -> Result<()> {
        let new = self.staging.router.lock().new_targets();
        if new.is_empty() {
            return Ok(());
        }
        let warehouse = &self.table.warehouse;
        let mut transaction = warehouse.metastore.transaction().await?;
        let mut edit = warehouse.edit(&mut transaction, &self.table().id).await?;
        self.create_missing(&mut edit, new)?;
        edit.record(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// The id of each of these targets.
    fn create_missing(&self, edit: &mut Edit, targets: impl Iterator<Item = usize>) -> Result<BTreeMap<usize, i64>> {
        let current = self.current(&edit.partitions, targets)?;
        if current.values().all(Option::is_some) {
            return Ok(current.into_iter().filter_map(|(place, found)| Some((place, found?.id))).collect());
        }
        let mut names: HashSet<_> =
            edit.partitions.all().map(|partition| partition.record.name.to_lowercase()).collect();
        let mut create = |place: usize| {
            let mut partition = self.staging.router.lock().targets[place].twin();
            while !names.insert(partition.record.name.to_lowercase()) {
                partition.record.name += &format!("_{:08x}", crc32c::crc32c(&partition.spans[0].start));
            }
            edit.insert(partition)
        };
        let ids = current
            .into_iter()
            .map(|(place, found)| (place, found.map_or_else(|| create(place), |found| found.id)))
            .collect();
        edit.partitions.check().map(|()| ids)
    }

    /// Whether the rows that the write was computed from are still the table's.
    fn is_unchanged(&self, edit: &Edit, staged: &Staged) -> bool {
        match &self.options.mode {
            Mode::Append => true,
            Mode::Overwrite { read, .. } => read.iter().all(|read| self.replaces_only_what_it_read(edit, read, staged)),
            Mode::Modify(_) | Mode::Merge(_) => staged.deleted.iter().all(|(id, files)| {
                let segments = edit.partitions.0.get(id).into_iter().flat_map(|partition| &partition.segments);
                let intact = segments
                    .filter(|one| files.get(&one.record.file).is_some_and(|rows| rows.is_disjoint(&one.deleted)));
                intact.count() == files.len()
            }),
        }
    }

    /// An overwrite that rewrites a table's own rows would lose those that were written meanwhile.
    fn replaces_only_what_it_read(&self, edit: &Edit, read: &WarehouseTable, staged: &Staged) -> bool {
        let router = self.staging.router.lock();
        let written: HashSet<_> =
            staged.segments.keys().map(|tablet| &router.targets[tablet.target].spans[0]).collect();
        let is_replaced = |partition: &Partition| match (&self.options.partitions, &self.options.mode) {
            (Some(_), _) => router.targets.iter().any(|target| target.id == partition.id),
            _ if partition.record.is_temporary => false,
            (_, Mode::Overwrite { is_dynamic: true, .. }) => partition.spans.iter().any(|span| written.contains(span)),
            _ => true,
        };
        let before = &read.state.partitions;
        edit.partitions.all().filter(|partition| is_replaced(partition)).all(|partition| {
            match before.0.get(&partition.id) {
                Some(old) => old.record.version == partition.record.version,
                None => partition.segments.is_empty(),
            }
        })
    }
}
