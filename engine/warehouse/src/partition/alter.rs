//! The statements that change a table's partitions.

use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_dialect::warehouse::{NewPartitions, PartitionNames, PartitionOptions};
use skep_functions::{Cast, OnFailure};
use skep_metastore::warehouse::{Scheme, now};

use super::Partition;
use crate::definition::flag;
use crate::key::Key;
use crate::scan::Domain;
use crate::{Edit, Result, refuse};

impl Edit {
    pub fn add_partitions(
        &mut self,
        partitions: NewPartitions,
        options: &PartitionOptions,
        is_temporary: bool,
        if_not_exists: bool,
    ) -> Result<()> {
        self.declare(partitions, options, is_temporary, if_not_exists)?;
        self.partitions.check()
    }

    pub fn drop_partitions(&mut self, mut names: PartitionNames, if_exists: bool) -> Result<()> {
        self.require_partitioning()?;
        names.names.retain(|name| !if_exists || self.partitions.require(&self.shape, name, names.is_temporary).is_ok());
        for partition in self.partitions.chosen(&self.shape, Some(&names))? {
            self.partitions.0.remove(&partition.id);
        }
        Ok(())
    }

    pub fn rename_partition(&mut self, from: &str, to: String) -> Result<()> {
        self.require_partitioning()?;
        let id = self.partitions.require(&self.shape, from, false)?.id;
        self.partition(id).into_iter().for_each(|partition| partition.record.name.clone_from(&to));
        self.partitions.check()
    }

    pub fn truncate(&mut self, names: Option<&PartitionNames>) -> Result<()> {
        if names.is_some_and(|names| names.is_temporary) {
            return refuse("A temporary partition cannot be truncated. Drop it, and add it again");
        }
        for partition in self.partitions.chosen(&self.shape, names)? {
            self.renew(partition.id);
        }
        self.partitions.0.retain(|_, partition| names.is_some() || !partition.record.is_temporary);
        Ok(())
    }

    pub fn replace_partitions(
        &mut self,
        formal: Vec<String>,
        temporary: Vec<String>,
        properties: &BTreeMap<String, String>,
    ) -> Result<()> {
        let (mut is_strict, mut keeps_names) = (true, false);
        for (key, value) in properties {
            match key.to_lowercase().as_str() {
                "strict_range" => is_strict = flag(key, value)?,
                "use_temp_partition_name" => keeps_names = flag(key, value)?,
                _ => {
                    return refuse(format!(
                        "REPLACE PARTITION takes strict_range and use_temp_partition_name, not '{key}'"
                    ));
                }
            }
        }
        let chosen =
            |is_temporary, names| self.partitions.chosen(&self.shape, Some(&PartitionNames { is_temporary, names }));
        let (old, new) = (chosen(false, formal)?, chosen(true, temporary)?);
        let values = |all: &[std::sync::Arc<Partition>]| Domain::new(all.iter().flat_map(|one| one.spans.clone()));
        if is_strict && values(&old) != values(&new) {
            return refuse(
                "The temporary partitions do not cover exactly the values of those that they replace. If that is \
                 meant, add PROPERTIES ('strict_range' = 'false')",
            );
        }
        self.partitions.0.retain(|id, _| old.iter().all(|old| old.id != *id));
        for (place, id) in new.iter().map(|new| new.id).enumerate() {
            let Some(Partition { record, .. }) = self.partition(id) else { continue };
            record.is_temporary = false;
            if !keeps_names && old.len() == new.len() {
                record.name.clone_from(&old[place].record.name);
            }
        }
        self.partitions.check()
    }

    /// Applies `partition_live_number`, and says which partitions it has dropped.
    pub(crate) fn expire_partitions(&mut self) -> Result<Vec<String>> {
        let Some(kept) = self.shape.options.live_partitions else { return Ok(Vec::new()) };
        let now = ScalarValue::TimestampMicrosecond(Some(now() * 1000), None).to_array()?;
        let cast = Cast { zone: self.shape.options.zone, on_failure: OnFailure::Error };
        let now = Key::of(&ScalarValue::try_from_array(
            &cast.apply(&now, self.shape.type_of(self.shape.partition_key[0]))?,
            0,
        )?)?;
        // The partition of NULLs has no age.
        let begun = self.partitions.in_order(false).filter(|one| one.listed.is_empty() && one.spans[0].start <= now);
        self.expired = begun.cloned().collect_vec();
        // One that a failed write has left behind must not push out one with rows.
        let oldest_kept = self.expired.iter().positions(|one| one.record.version > 1).nth_back(kept - 1);
        self.expired.truncate(oldest_kept.unwrap_or(0));
        self.expired.iter().for_each(|one| drop(self.partitions.0.remove(&one.id)));
        Ok(self.expired.iter().map(|one| one.record.name.clone()).collect())
    }

    fn require_partitioning(&self) -> Result<()> {
        match self.shape.layout().partitioning {
            Scheme::None => refuse(format!("{} is not partitioned", self.shape.table.name)),
            _ => Ok(()),
        }
    }
}
