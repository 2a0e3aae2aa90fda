//! One revision of a table, with all of its partitions and segments.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use roaring::RoaringBitmap;
use skep_dialect::warehouse::PartitionNames;
use skep_metastore::warehouse::Changes;
use skep_metastore::{Snapshot, Table, TableId};
use skep_store::Place;

use crate::lease::Hold;
use crate::partition::{Partition, Partitions};
use crate::segment::{Counts, Reader, Segment};
use crate::shape::Shape;
use crate::{Error, Result, Warehouse};

#[derive(Debug)]
pub struct State {
    pub shape: Arc<Shape>,
    pub partitions: Partitions,
}

/// A revision whose files stay for as long as this, or a copy of it, is kept.
#[derive(Debug, Clone)]
pub struct WarehouseTable {
    pub(crate) warehouse: Arc<Warehouse>,
    pub(crate) state: Arc<State>,
    _hold: Arc<Hold>,
}

impl WarehouseTable {
    pub(crate) fn new(warehouse: &Arc<Warehouse>, state: Arc<State>) -> Self {
        let hold = warehouse.leases.hold(&state.shape.table.id, state.shape.tablets.revision);
        Self { warehouse: Arc::clone(warehouse), state, _hold: hold }
    }

    pub fn table(&self) -> &Table {
        &self.state.shape.table
    }

    pub fn partition_ids(&self, names: &PartitionNames) -> Result<Vec<i64>> {
        Ok(self.state.partitions.chosen(self.shape(), Some(names))?.iter().map(|partition| partition.id).collect())
    }

    pub(crate) fn shape(&self) -> &Arc<Shape> {
        &self.state.shape
    }

    /// Where its segments are.
    pub(crate) fn folder(&self) -> Result<Place> {
        Ok(self.warehouse.stores.unchecked(&self.shape().tablets.location)?)
    }

    /// It keeps no file from being removed, so the table must be kept for as long as it is used.
    pub(crate) fn reader(&self, counts: Counts) -> Result<Arc<Reader>> {
        let (shape, caches) = (Arc::clone(self.shape()), Arc::clone(&self.warehouse.caches));
        Ok(Arc::new(Reader { shape, folder: self.folder()?, caches, counts }))
    }
}

impl Warehouse {
    /// `table` must come from `snapshot`. If this process has that revision already, nothing more is read.
    pub async fn open(self: &Arc<Self>, snapshot: &mut Snapshot, table: Table) -> Result<WarehouseTable> {
        let state = self.state_of(snapshot, table).await?;
        let (mut known, shape) = (self.known.lock(), &state.shape);
        if known.peek(&shape.table.id).is_none_or(|known| known.shape.tablets.revision <= shape.tablets.revision) {
            known.insert(shape.table.id.clone(), Arc::clone(&state));
        }
        Ok(WarehouseTable::new(self, state))
    }

    /// The table as it is now.
    pub async fn reopen(self: &Arc<Self>, id: &TableId) -> Result<WarehouseTable> {
        let mut snapshot = self.metastore.snapshot().await?;
        let table = snapshot.table_by_id(id).await?.ok_or(skep_metastore::Error::TableDropped)?;
        self.open(&mut snapshot, table).await
    }

    /// It does not remember the result, so `snapshot` may be a transaction that never commits.
    pub(crate) async fn state_of(&self, snapshot: &mut Snapshot, table: Table) -> Result<Arc<State>> {
        let known = self.known.lock().get(&table.id).cloned();
        if let Some(known) = known.as_ref().filter(|known| known.shape.table == table) {
            return Ok(Arc::clone(known));
        }
        let shape = Arc::new(Shape::new(table)?);
        let known = known.filter(|known| known.shape.tablets.revision <= shape.tablets.revision);
        let since = known.as_ref().map_or(0, |known| known.shape.tablets.revision);
        let changes = snapshot.changes_since(&shape.table.id, since).await?;
        let partitions =
            updated(&shape, known.as_ref().map_or(&Partitions::default(), |known| &known.partitions), changes)?;
        Ok(Arc::new(State { shape, partitions }))
    }
}

/// Shares with `old` all that has not changed.
fn updated(shape: &Shape, old: &Partitions, changes: Changes) -> Result<Partitions> {
    let corrupt =
        |cause: String| Error::Corrupt { what: format!("The catalog's entry for {}", shape.table.name), cause };
    let mut changed = HashMap::new();
    for (record, deleted) in changes.segments {
        let deleted = RoaringBitmap::deserialize_from(&deleted[..])
            .map_err(|error| corrupt(format!("the deleted rows of {} cannot be read: {error}", record.file)))?;
        changed.insert(record.file.clone(), Arc::new(Segment::new(record, deleted)));
    }
    let (mut files, mut partitions) = (changes.files.into_iter().into_group_map(), BTreeMap::new());
    for (id, record) in changes.partitions {
        let Some(record) = record else {
            let unchanged = old.0.get(&id).ok_or_else(|| corrupt(format!("partition {id} is from no revision")))?;
            partitions.insert(id, Arc::clone(unchanged));
            continue;
        };
        let before = old.0.get(&id).map(|old| old.by_file()).unwrap_or_default();
        let mut partition = Partition::new(shape, id, record)?;
        let names = files.remove(&id).unwrap_or_default();
        partition.add(names.iter().filter_map(|file| changed.get(file).or(before.get(file).copied())).cloned());
        if partition.segments.len() != partition.record.segments {
            let (name, expected, found) = (&partition.record.name, partition.record.segments, partition.segments.len());
            return Err(corrupt(format!("the partition {name} should have {expected} segments, and has {found}")));
        }
        partitions.insert(id, Arc::new(partition));
    }
    Ok(Partitions(partitions))
}
