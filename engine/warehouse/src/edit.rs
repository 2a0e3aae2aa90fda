//! A change to one table. It is made on a copy in memory, and the difference is then recorded.

use std::sync::Arc;

use itertools::Itertools;
use skep_metastore::warehouse::{PartitionKey, Remains, Tablets, now};
use skep_metastore::{Table, TableId, TableKind, Transaction};

use crate::partition::{Partition, Partitions};
use crate::shape::Shape;
use crate::state::State;
use crate::{Result, Warehouse, WarehouseTable};

pub struct Edit {
    pub(crate) shape: Arc<Shape>,
    /// Those that the catalog has.
    before: Partitions,
    pub(crate) partitions: Partitions,
    /// Those that were written to and dropped in this same edit have files that `before` does not know.
    pub(crate) expired: Vec<Arc<Partition>>,
    last_partition: i64,
}

impl Warehouse {
    /// Starts from the table as the transaction sees it.
    pub async fn edit(&self, transaction: &mut Transaction, id: &TableId) -> Result<Edit> {
        let table = transaction.table_by_id(id).await?.ok_or(skep_metastore::Error::TableDropped)?;
        let State { shape, partitions } = &*self.state_of(transaction, table).await?;
        Ok(Edit::new(Arc::clone(shape), partitions.clone()))
    }
}

impl Edit {
    pub(crate) fn new(shape: Arc<Shape>, before: Partitions) -> Self {
        Self {
            last_partition: shape.tablets.last_partition,
            shape,
            partitions: before.clone(),
            before,
            expired: Vec::new(),
        }
    }

    pub fn table(&self) -> &Table {
        &self.shape.table
    }

    /// The table as it will be, for writing to one that is not in the catalog yet.
    pub fn preview(&self, warehouse: &Arc<Warehouse>) -> WarehouseTable {
        let state = State { shape: Arc::clone(&self.shape), partitions: self.partitions.clone() };
        WarehouseTable::new(warehouse, Arc::new(state))
    }

    /// Adds a partition under an id that no other has had.
    pub(crate) fn insert(&mut self, partition: Partition) -> i64 {
        self.last_partition += 1;
        self.partitions.0.insert(self.last_partition, Arc::new(Partition { id: self.last_partition, ..partition }));
        self.last_partition
    }

    /// Puts an empty twin in a partition's place, so that a write to the old one cannot commit.
    pub(crate) fn renew(&mut self, id: i64) -> Option<i64> {
        self.partitions.0.remove(&id).map(|old| self.insert(old.twin()))
    }

    pub(crate) fn partition(&mut self, id: i64) -> Option<&mut Partition> {
        self.partitions.0.get_mut(&id).map(Arc::make_mut)
    }

    /// Whether it adds or drops any.
    pub fn changes_partitions(&self) -> bool {
        !self.before.0.keys().eq(self.partitions.0.keys())
    }

    /// Whether a query could tell, unlike after a compaction.
    fn changes_rows(&self) -> bool {
        let version = |partition: &Arc<Partition>| (partition.id, partition.record.version);
        !self.before.of_kind(false).map(version).eq(self.partitions.of_kind(false).map(version))
    }

    /// Makes this the table's next revision. The files that it no longer has become garbage, and the materialized views
    /// that follow its commits are due for a refresh.
    pub async fn record(self, transaction: &mut Transaction) -> Result<()> {
        let (mut table, revision) = (self.shape.table.clone(), self.shape.tablets.revision + 1);
        let tablets = Tablets { revision, last_partition: self.last_partition, ..self.shape.tablets.clone() };
        table.definition.kind = TableKind::Warehouse(tablets);
        transaction.put_table(&table).await?;
        if self.shape.tablets.has_views && self.changes_rows() {
            transaction.trigger_views(&table).await?;
        }

        let (key, mut garbage) = (|id| PartitionKey { table: &table.id, id, revision }, Vec::new());
        for dropped in self.before.all().filter(|old| !self.partitions.0.contains_key(&old.id)) {
            transaction.drop_warehouse_partition(key(dropped.id)).await?;
            garbage.extend(dropped.segments.iter().map(|segment| segment.record.file.clone()));
        }
        garbage.extend(self.expired.iter().flat_map(|one| &one.segments).map(|segment| segment.record.file.clone()));
        let mut has_written = false;
        for partition in self.partitions.all() {
            let old = self.before.0.get(&partition.id);
            if old.is_some_and(|old| Arc::ptr_eq(old, partition)) {
                continue;
            }
            let mut record = partition.record.clone();
            record.segments = partition.segments.len();
            transaction.put_warehouse_partition(key(partition.id), &record).await?;
            let mut old = old.map(|old| old.by_file()).unwrap_or_default();
            for segment in &partition.segments {
                if old.remove(&segment.record.file).is_none_or(|old| !Arc::ptr_eq(old, segment)) {
                    transaction.put_segment(key(partition.id), &segment.record, &segment.deleted_bytes()).await?;
                    has_written = true;
                }
            }
            for file in old.into_keys() {
                transaction.drop_segment(key(partition.id), file).await?;
                garbage.push(file.clone());
            }
        }
        if !garbage.is_empty() {
            let remains = Remains::Files {
                folder: self.shape.tablets.location.clone(),
                names: garbage.into_iter().unique().collect(),
            };
            transaction.put_garbage(&table.id, revision, &remains).await?;
        }
        if has_written {
            transaction.queue_compaction(&table.id, now()).await?;
        }
        Ok(())
    }
}
