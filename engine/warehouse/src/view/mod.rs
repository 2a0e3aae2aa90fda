//! What a materialized view needs beside being a table: partitions that follow those of its reference table.
//!
//! Each of the reference table's partitions belongs to exactly one *slot*, which is a partition that the view has or
//! should have. Where one would fall into several, those are joined. So a slot is computed from whole base partitions.

mod conversion;
mod follow;
mod slots;

use datafusion::common::ScalarValue;
use skep_metastore::views::Reading;
use skep_metastore::warehouse::{Bound, Bounds};

pub use conversion::{converted, period_of};
pub use slots::Slot;

use crate::partition::Partition;
use crate::{Result, WarehouseTable, key, refuse};

/// A partition of a view's reference table, of either kind.
#[derive(Debug)]
pub struct BasePartition {
    pub name: String,
    /// Whether its name would also suit a partition of the view that has the same values.
    pub lends_name: bool,
    pub stamp: u64,
    pub extent: Extent,
}

/// The values that one of the partition columns may have in a partition.
#[derive(Debug)]
pub enum Extent {
    /// With no lower bound, it holds NULL too.
    Range(Option<ScalarValue>, Option<ScalarValue>),
    Values(Vec<ScalarValue>),
}

/// Sums up a text that changes whenever the rows of a base partition may have. It is a storage format.
pub fn stamp(state: &str) -> u64 {
    key::hash(state.as_bytes())
}

/// The stamp of several partitions together, in any order.
pub fn joint_stamp(stamps: impl IntoIterator<Item = u64>) -> u64 {
    stamps.into_iter().fold(0, u64::wrapping_add)
}

impl WarehouseTable {
    /// Of all its partitions.
    pub fn stamp(&self) -> u64 {
        joint_stamp(self.state.partitions.of_kind(false).map(|partition| self.stamp_of(partition)))
    }

    /// An overwrite starts the versions again, but under a new id. A compaction changes neither.
    fn stamp_of(&self, partition: &Partition) -> u64 {
        stamp(&format!("{} {} {}", self.table().id, partition.id, partition.record.version))
    }

    /// Its partitions, as a view sees them that follows one of its partition columns.
    pub fn partitions_by(&self, column: &str) -> Result<Vec<BasePartition>> {
        let (shape, names) = (self.shape(), &self.shape().layout().partition_key);
        let Some(place) = names.iter().position(|name| name == column) else {
            return refuse(format!("{column} is not a partition column of {}", self.table().name));
        };
        let value = |text: Option<&str>| -> Result<ScalarValue> {
            Ok(ScalarValue::try_from_array(&shape.parse(shape.partition_key[place], text)?, 0)?)
        };
        let limit = |bound: &Bound| match &bound.values[..] {
            [] => Ok(None),
            [text] if names.len() == 1 && !bound.then_max => value(Some(text)).map(Some),
            _ => refuse(format!("A view cannot follow {}, whose ranges go by several values", self.table().name)),
        };
        let base = |partition: &Partition| {
            let extent = match &partition.record.bounds {
                Bounds::Range { lower, upper } => Extent::Range(limit(lower)?, limit(upper)?),
                Bounds::List(tuples) => {
                    Extent::Values(tuples.iter().map(|tuple| value(tuple[place].as_deref())).collect::<Result<_>>()?)
                }
            };
            let (name, stamp) = (partition.record.name.clone(), self.stamp_of(partition));
            Ok(BasePartition { name, lends_name: names.len() == 1, stamp, extent })
        };
        self.state.partitions.of_kind(false).map(|partition| base(partition)).collect()
    }

    /// For each of a view's partitions. `None` for one that no refresh has filled.
    pub fn readings(&self) -> impl Iterator<Item = Option<Reading>> {
        self.state.partitions.of_kind(false).map(|partition| partition.record.reading)
    }

    /// In a table that merges rows as it reads them, it may be too high.
    pub fn row_count(&self) -> u64 {
        let segments = self.state.partitions.of_kind(false).flat_map(|partition| &partition.segments);
        segments.map(|segment| segment.live_rows()).sum()
    }
}
