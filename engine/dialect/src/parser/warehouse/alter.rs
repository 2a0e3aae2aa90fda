//! The forms of ALTER TABLE that no Hive table takes.

use super::Reader;
use crate::Result;
use crate::warehouse::{Alteration, Depth, PartitionNames};

const COMPACTIONS: [(&str, Depth); 3] =
    [("compact", Depth::Base), ("base compact", Depth::Base), ("cumulative compact", Depth::Cumulative)];

impl Reader<'_> {
    pub(in crate::parser) fn warehouse_alteration(&mut self) -> Result<Option<Alteration>> {
        let names_partitions =
            self.is(1, "temporary") || self.is(1, "partitions") || (self.is(1, "partition") && self.is_name(2));
        Ok(Some(if names_partitions && self.words("add") {
            let (is_temporary, is_batch) = (self.words("temporary"), self.words("partitions"));
            if !is_batch {
                self.expect("partition")?;
            }
            let if_not_exists = self.words("if not exists");
            let partitions = if is_batch { self.batch() } else { self.partition() }?;
            Alteration::AddPartitions { partitions, is_temporary, if_not_exists, options: self.partition_options()? }
        } else if names_partitions && self.words("drop") {
            let is_temporary = self.words("temporary");
            let if_exists = self.partition_word().map(|()| self.words("if exists"))?;
            let names = PartitionNames { is_temporary, names: self.names()? };
            self.words("force");
            Alteration::DropPartitions { names, if_exists }
        } else if !self.is(1, "columns") && self.words("replace") {
            let formal = self.partition_word().and_then(|()| self.names())?;
            self.expect("with temporary")?;
            let temporary = self.partition_word().and_then(|()| self.names())?;
            let properties = self.after("properties", Self::properties)?.unwrap_or_default();
            Alteration::ReplacePartitions { formal, temporary, properties }
        } else if self.is_name(2) && self.words("rename partition") {
            Alteration::RenamePartition { from: self.identifier()?, to: self.short_name()? }
        } else if self.words("swap with") {
            Alteration::Swap(self.name()?)
        // Hive's own COMPACT takes a string.
        } else if !self.text(1).starts_with(['\'', '"'])
            && let Some(depth) = self.choose(&COMPACTIONS)
        {
            Alteration::Compact {
                depth,
                names: if self.at("(") || self.is_name(0) { self.names()? } else { Vec::new() },
            }
        } else {
            return Ok(None);
        }))
    }

    fn partition_word(&mut self) -> Result<()> {
        if self.words("partitions") { Ok(()) } else { self.expect("partition") }
    }
}
