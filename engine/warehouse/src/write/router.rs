//! Finds each row's partition and bucket.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::admit::Verdicts;
use crate::key::{self, Keys};
use crate::partition::{MAX_NEW_PARTITIONS, Partition, automatic};
use crate::shape::{Shape, text_of};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tablet {
    /// A place among the router's partitions.
    pub target: usize,
    pub bucket: u32,
}

pub struct Router {
    shape: Arc<Shape>,
    /// Those that the write began with, and then those that its rows have called for.
    pub targets: Vec<Arc<Partition>>,
    pub existing: usize,
    is_named: bool,
    /// The start of each span, with its end and its target.
    spans: BTreeMap<Vec<u8>, (Vec<u8>, usize)>,
}

impl Router {
    /// If the statement has named the partitions, no other is made.
    pub fn new(shape: Arc<Shape>, chosen: Vec<Arc<Partition>>, is_named: bool) -> Self {
        let mut router = Self { shape, targets: Vec::new(), existing: chosen.len(), is_named, spans: BTreeMap::new() };
        chosen.into_iter().for_each(|partition| router.add(partition));
        router
    }

    pub fn new_targets(&self) -> Range<usize> {
        self.existing..self.targets.len()
    }

    /// The place of a partition that the rows of another router have called for.
    pub fn adopt(&mut self, partition: Partition) -> Result<usize> {
        let known = self.spans.get(&*partition.spans[0].start).map(|(_, target)| *target);
        if let Some(target) = known.filter(|target| self.new_targets().contains(target)) {
            return Ok(target);
        }
        self.check_room()?;
        self.add(Arc::new(partition));
        Ok(self.targets.len() - 1)
    }

    /// `spread` picks the bucket where the rows' values do not.
    pub fn route(
        &mut self,
        batch: &RecordBatch,
        spread: u32,
        verdicts: &mut Verdicts,
        mut put: impl FnMut(usize, Tablet),
    ) -> Result<()> {
        let (shape, rows) = (Arc::clone(&self.shape), batch.num_rows());
        let keys = |positions| Keys::of(batch.columns(), positions, rows);
        let (partition_keys, bucket_keys) = (keys(&shape.partition_key)?, keys(&shape.bucket_key)?);
        for (row, key) in partition_keys.iter().enumerate() {
            if verdicts.is_rejected[row] {
                continue;
            }
            let mut target = self.find(key);
            if target.is_none() && shape.layout().partitioning.is_automatic() && !self.is_named {
                target = self.create(batch, row, key)?;
            }
            let Some(target) = target else {
                verdicts.reject(row, || self.has_no_partition(batch, row));
                continue;
            };
            let buckets = self.targets[target].record.buckets;
            let bucket = if shape.bucket_key.is_empty() {
                spread % buckets
            } else {
                key::bucket_of(bucket_keys.get(row), buckets)
            };
            put(row, Tablet { target, bucket });
        }
        Ok(())
    }

    fn find(&self, key: &[u8]) -> Option<usize> {
        let (_, (end, target)) = self.spans.range::<[u8], _>((Unbounded, Included(key))).next_back()?;
        (key < end.as_slice()).then_some(*target)
    }

    fn add(&mut self, partition: Arc<Partition>) {
        self.spans
            .extend(partition.spans.iter().map(|span| (span.start.to_vec(), (span.end.to_vec(), self.targets.len()))));
        self.targets.push(partition);
    }

    fn check_room(&self) -> Result<()> {
        if self.new_targets().len() >= MAX_NEW_PARTITIONS {
            return Err(Error::Failed(format!(
                "The rows call for more than the limit of {MAX_NEW_PARTITIONS} new partitions"
            )));
        }
        Ok(())
    }

    /// `None` for a time that no slice holds: one that a change of the clocks leaves out.
    fn create(&mut self, batch: &RecordBatch, row: usize, key: &[u8]) -> Result<Option<usize>> {
        self.check_room()?;
        match automatic(&self.shape, batch.columns(), row) {
            Ok(partition) if *partition.spans[0].start <= *key && *key < *partition.spans[0].end => {
                self.add(Arc::new(partition))
            }
            Ok(_) | Err(Error::Refused(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(self.find(key))
    }

    fn has_no_partition(&self, batch: &RecordBatch, row: usize) -> String {
        let values = self.shape.partition_key.iter().map(|column| {
            let text = text_of(batch.column(*column), row, self.shape.options.zone).ok().flatten();
            format!(
                "{} = {}",
                self.shape.columns()[*column].name,
                text.map_or("NULL".into(), |text| format!("'{text:.100}'"))
            )
        });
        let which = if self.is_named { "partition that the statement names" } else { "partition" };
        format!("no {which} holds {}", values.format(", "))
    }
}
