//! Merges adjacent runs of a tablet into one. It changes no row and no version, and no write waits for it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use roaring::RoaringBitmap;
use skep_dialect::warehouse::Depth;
use skep_metastore::warehouse::{KeyModel, Role, now};
use skep_metastore::{Error::TableDropped, TableId};

use super::policy;
use crate::partition::Partitions;
use crate::segment::{Folder, Segment, runs};
use crate::supersede::{delete, superseded};
use crate::{Error, Lease, Result, Warehouse, WarehouseTable, buffer_size, merge};

/// After this, other tables and the clean-up have their turn.
const TURN: Duration = Duration::from_secs(10);
const RETRY_AFTER_FAILURE_MILLIS: i64 = 60_000;
/// How often ALTER TABLE ... COMPACT goes over the table, if deletes keep undoing its work.
const MAX_PASSES: usize = 20;

/// Segments of one tablet that are to become one run.
struct Job {
    partition: i64,
    inputs: Vec<Arc<Segment>>,
}

impl Warehouse {
    /// Then puts the table back in the queue, for when there is more to do.
    pub(super) async fn compact_what_is_due(self: &Arc<Self>, id: &TableId) -> Result<()> {
        let not_before = match self.take_turn(id).await {
            Ok(()) => 0,
            Err(Error::Catalog(TableDropped)) => return Ok(()),
            Err(error) => {
                tracing::warn!("Cannot compact a table: {error}");
                now() + RETRY_AFTER_FAILURE_MILLIS
            }
        };
        let mut transaction = self.metastore.transaction().await?;
        let due = match self.edit(&mut transaction, id).await {
            Ok(edit) => due_work(&edit.partitions).map(|(due, ..)| due).min(),
            Err(Error::Catalog(TableDropped)) => return Ok(()),
            Err(_) => Some(now() + RETRY_AFTER_FAILURE_MILLIS),
        };
        transaction.unqueue_compaction(id).await?;
        if let Some(due) = due {
            transaction.queue_compaction(id, due.max(not_before)).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn take_turn(self: &Arc<Self>, id: &TableId) -> Result<()> {
        let (table, started, mut outcome) = (self.reopen(id).await?, Instant::now(), Ok(()));
        let due = due_work(&table.state.partitions).filter(|(due, ..)| *due <= now());
        let jobs = due.flat_map(|(_, partition, segments)| jobs(self, partition, segments)).collect_vec();
        for job in jobs.iter().take_while(|_| started.elapsed() < TURN) {
            let Some(lease) = self.try_lease(&table, Role::Compaction).await? else { break };
            // One damaged file must not stop the other tablets.
            outcome = outcome.and(self.run(id, job, lease).await);
        }
        outcome
    }

    async fn run(self: &Arc<Self>, id: &TableId, job: &Job, lease: Lease) -> Result<()> {
        let outcome = self.merge_and_commit(id, job, &lease).await;
        if !matches!(outcome, Ok(true)) {
            lease.release().await;
        }
        outcome.map(drop)
    }

    /// Returns false if the table has changed so that the result is of no use.
    async fn merge_and_commit(self: &Arc<Self>, id: &TableId, job: &Job, lease: &Lease) -> Result<bool> {
        let table = self.reopen(id).await?;
        let Some(mut inputs) = job.inputs_in(&table.state.partitions) else { return Ok(false) };
        let folder = Folder::new(&table, lease, Arc::clone(&self.memory))?;
        let mut outputs = merge::rewrite(&table, &folder, &inputs).await?;
        if !job.follow_deletes(&self.reopen(id).await?, &mut inputs, &mut outputs).await? {
            return Ok(false);
        }

        let mut transaction = self.metastore.transaction().await?;
        let mut edit = self.edit(&mut transaction, id).await?;
        if lease.must_give_way(&mut transaction, id).await?
            || !job.follow_deletes(&edit.preview(self), &mut inputs, &mut outputs).await?
        {
            return Ok(false);
        }
        let Some(partition) = edit.partition(job.partition) else { return Ok(false) };
        let replaced: HashSet<_> = inputs.iter().map(|segment| &segment.record.file).collect();
        partition.segments.retain(|segment| !replaced.contains(&segment.record.file));
        // One with no rows left is listed too, or its file would never be removed. The next write or merge drops it.
        partition.add(outputs);
        lease.redeem(&mut transaction).await?;
        edit.record(&mut transaction).await?;
        transaction.commit().await?;
        Ok(true)
    }
}

impl WarehouseTable {
    /// ALTER TABLE ... COMPACT. It leaves what is written meanwhile.
    pub async fn compact(&self, depth: Depth, names: &[String]) -> Result<()> {
        let (warehouse, id, partitions) = (&self.warehouse, &self.table().id, &self.state.partitions);
        let chosen = partitions.all().filter(|one| {
            names.is_empty() || names.iter().any(|name| one.name(self.shape()).eq_ignore_ascii_case(name))
        });
        names.iter().try_for_each(|name| partitions.require(self.shape(), name, false).map(drop))?;
        let versions: HashMap<_, _> = chosen.map(|partition| (partition.id, partition.record.version)).collect();
        for pass in 0..MAX_PASSES {
            let (table, mut todo) = (warehouse.reopen(id).await?, Vec::new());
            for partition in table.state.partitions.all() {
                let Some(version) = versions.get(&partition.id) else { continue };
                for tablet in partition.tablets() {
                    let old = &tablet[..tablet.partition_point(|segment| segment.record.versions.0 <= *version)];
                    let base = runs(old).next().filter(|_| depth == Depth::Cumulative).map_or(0, <[_]>::len);
                    // Deletes that came later are no reason to start over.
                    let is_done =
                        pass > 0 && partition.record.version > *version && runs(&old[base..]).nth(1).is_none();
                    todo.extend(jobs(warehouse, partition.id, &old[base..]).filter(|_| !is_done));
                }
            }
            if todo.is_empty() {
                return Ok(());
            }
            for job in todo {
                warehouse.run(id, &job, warehouse.lease(&table, Role::Compaction).await?).await?;
            }
        }
        Err(Error::Failed(format!(
            "Other statements kept changing {}, so it is not fully compacted",
            self.table().name
        )))
    }
}

impl Job {
    /// With their deleted rows of now. `None` if one is gone, as it may be from before the job had its lease.
    fn inputs_in(&self, partitions: &Partitions) -> Option<Vec<Arc<Segment>>> {
        let current = partitions.0.get(&self.partition)?.by_file();
        self.inputs.iter().map(|input| current.get(&input.record.file).copied().cloned()).collect()
    }

    /// Deletes from the outputs what has been deleted from the inputs since they were read. Only a primary key tells
    /// where a row went, so in other tables a delete ends the job.
    async fn follow_deletes(
        &self,
        table: &WarehouseTable,
        inputs: &mut [Arc<Segment>],
        outputs: &mut [Arc<Segment>],
    ) -> Result<bool> {
        let Some(current) = table.state.partitions.0.get(&self.partition).map(|partition| partition.by_file()) else {
            return Ok(false);
        };
        let mut gone = Vec::new();
        for input in inputs.iter_mut() {
            let mut all = RoaringBitmap::new();
            all.insert_range(0..input.record.rows);
            // While this job has the lease, only a delete of its last row takes a segment out of its partition.
            let deleted = current.get(&input.record.file).map_or(&all, |now| &now.deleted).clone();
            if deleted.len() > input.deleted.len() {
                gone.push(Arc::new(Segment::new(input.record.clone(), all - (&deleted - &input.deleted))));
                Arc::make_mut(input).deleted = deleted;
            }
        }
        if !gone.is_empty() && table.shape().model() != KeyModel::Primary {
            return Ok(false);
        }
        let found = superseded(table, outputs, &gone).await?;
        delete(outputs, found);
        Ok(true)
    }
}

/// Each tablet's next compaction, with its time and its partition.
fn due_work(partitions: &Partitions) -> impl Iterator<Item = (i64, i64, &[Arc<Segment>])> {
    partitions.all().flat_map(|partition| {
        let planned = partition.tablets().filter_map(|tablet| policy::next(tablet, partition.record.written));
        planned.map(|(due, segments)| (due, partition.id, segments))
    })
}

fn jobs(warehouse: &Warehouse, partition: i64, segments: &[Arc<Segment>]) -> impl Iterator<Item = Job> {
    let groups = merge::groups(segments, buffer_size(&*warehouse.memory)).filter(|group| policy::has_work(group));
    groups.map(move |inputs| Job { partition, inputs: inputs.to_vec() })
}
