//! Finds, or makes, the formal partitions that hold some values of the partition key.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_dialect::HiveType;
use skep_dialect::warehouse::PartitionOptions;
use skep_functions::{Days, Zone};
use skep_metastore::warehouse::{Bound, Bounds, Scheme};

use super::{Partition, automatic};
use crate::key::{Key, Keys};
use crate::shape::Shape;
use crate::write::fitted;
use crate::{Edit, Error, Result, WarehouseTable, refuse};

/// Values of a table's partition key.
#[derive(Debug)]
pub struct PartitionKeys {
    shape: Arc<Shape>,
    /// One for each column of the key.
    columns: Vec<ArrayRef>,
    /// Each distinct key, with a row that has it.
    rows: BTreeMap<Vec<u8>, usize>,
}

/// The partitions that hold some keys, by name.
#[derive(Debug, Default)]
pub struct Cover {
    pub all: Vec<String>,
    /// Those of them whose bounds may allow other keys too.
    pub shared: Vec<String>,
    pub is_complete: bool,
}

impl WarehouseTable {
    /// Converts values as a write would, and fails for one that it would reject. The table must be partitioned.
    pub fn partition_keys(&self, given: &[ArrayRef], zone: Zone) -> Result<PartitionKeys> {
        let (shape, mut columns) = (self.shape(), Vec::new());
        for (values, column) in given.iter().zip(&shape.partition_key) {
            let mut fault = None;
            let values = fitted(values, &shape.types[*column], zone, &mut |_, cause| {
                fault.get_or_insert_with(cause);
            })?;
            if let Some(fault) = fault {
                let name = &shape.columns()[*column].name;
                return refuse(format!("A partition does not fit {}: in {name}, {fault}", shape.table.name));
            }
            columns.push(values);
        }
        let keys = Keys::new(&columns, columns.first().map_or(0, |first| first.len()))?;
        let rows = keys.iter().map(<[u8]>::to_vec).zip(0..).collect();
        Ok(PartitionKeys { shape: Arc::clone(shape), columns, rows })
    }

    pub fn cover(&self, keys: &PartitionKeys) -> Cover {
        let (mut cover, mut held) = (Cover::default(), 0);
        for partition in self.state.partitions.in_order(false) {
            let count = keys.in_partition(partition).count();
            if count == 0 {
                continue;
            }
            held += count;
            cover.all.push(partition.record.name.clone());
            if count != partition.listed.len() {
                cover.shared.push(partition.record.name.clone());
            }
        }
        Cover { is_complete: held == keys.rows.len(), ..cover }
    }
}

impl PartitionKeys {
    /// The first row of the key's columns that has none of these keys, as `a = '1', b = NULL`.
    pub fn first_other(&self, columns: &[ArrayRef], rows: usize) -> Result<Option<String>> {
        let other = Keys::new(columns, rows)?.iter().position(|key| !self.rows.contains_key(key));
        other.map(|row| self.describe(columns, row)).transpose()
    }

    fn describe(&self, columns: &[ArrayRef], row: usize) -> Result<String> {
        let pair = |(column, values): (&usize, _)| {
            let value = self.shape.spell(*column, values, row)?.map_or("NULL".into(), |text| format!("'{text:.100}'"));
            Ok::<_, Error>(format!("{} = {value}", self.shape.columns()[*column].name))
        };
        self.shape.partition_key.iter().zip(columns).map(pair).process_results(|mut pairs| pairs.join(", "))
    }

    fn in_partition<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = usize> {
        let spans = partition.spans.iter().filter(|span| !span.is_empty());
        spans.flat_map(|span| self.rows.range(span.start.to_vec()..span.end.to_vec())).map(|(_, row)| *row)
    }

    /// The partition for one row. Its name may be taken.
    fn new_partition(&self, row: usize) -> Result<Partition> {
        let shape = &self.shape;
        // Only the key's columns are looked at.
        let mut all = vec![Arc::clone(&self.columns[0]); shape.types.len()];
        shape.partition_key.iter().zip(&self.columns).for_each(|(column, values)| all[*column] = Arc::clone(values));
        let listed = automatic(shape, &all, row)?;
        let (Scheme::Range, Bounds::List(tuples)) = (shape.layout().partitioning, &listed.record.bounds) else {
            return Ok(listed);
        };
        let lower: Option<Vec<_>> = tuples.iter().flatten().cloned().collect();
        let Some((lower, upper)) = lower.and_then(|lower| Some((lower.clone(), self.following(lower, row)?))) else {
            return refuse(format!(
                "{} has no partition for {}, and a range can be made only of one DATE or one integer. Add the \
                 partition first",
                shape.table.name,
                self.describe(&self.columns, row)?
            ));
        };
        let bound = |values| Bound { values, then_max: false };
        let bounds = Bounds::Range { lower: bound(lower), upper: bound(upper) };
        Partition::empty(shape, listed.record.name, bounds, &PartitionOptions::default())
    }

    /// The same values, but for the next day or number in the last column.
    fn following(&self, mut values: Vec<String>, row: usize) -> Option<Vec<String>> {
        let (last, data_type) = (values.pop()?, &self.shape.types[*self.shape.partition_key.last()?]);
        values.push(match (ScalarValue::try_from_array(self.columns.last()?, row).ok()?, data_type) {
            (ScalarValue::Date32(days), _) => Days(days?).date().ok()?.succ_opt()?.to_string(),
            (_, HiveType::Timestamp) => return None,
            _ => last.parse::<i128>().ok()?.checked_add(1)?.to_string(),
        });
        Some(values)
    }
}

impl Edit {
    /// Adds a formal partition for each key that has none.
    pub fn add_missing_partitions(&mut self, keys: &PartitionKeys) -> Result<()> {
        let mut held: HashSet<_> = self.partitions.of_kind(false).flat_map(|one| keys.in_partition(one)).collect();
        let mut names: HashSet<_> = self.partitions.all().map(|one| one.record.name.to_lowercase()).collect();
        for (key, row) in &keys.rows {
            if held.contains(row) {
                continue;
            }
            let mut partition = keys.new_partition(*row)?;
            if !partition.spans[0].contains(&Key(key.clone())) {
                return refuse(format!("No partition can be made for {}", keys.describe(&keys.columns, *row)?));
            }
            while !names.insert(partition.record.name.to_lowercase()) {
                partition.record.name += &format!("_{:08x}", crc32c::crc32c(key));
            }
            held.extend(keys.in_partition(&partition));
            self.insert(partition);
        }
        self.partitions.check()
    }
}
