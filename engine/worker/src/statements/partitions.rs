//! ALTER TABLE on partitions, TRUNCATE and MSCK REPAIR TABLE.

use itertools::Itertools;
use skep_dialect::{Comparison, Name, PartitionChange, PartitionSpec, PartitionValue};
use skep_hive::{Change, HiveTable, Home, Part};
use skep_metastore::partition_name;

use super::formats::altered;
use super::partition_spec::{fixed_values, one_part, test_of, tests_of};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::rights::Need;
use crate::run::Run;

impl Run {
    pub(super) async fn alter_partitions(&self, name: &Name, change: PartitionChange) -> Result<Outcome> {
        let table = self.alterable(name).await?;
        let change = self.resolve_change(&table, change).await?;
        let is_about_files = matches!(change, Change::Truncate(_) | Change::Drop { .. } | Change::Repair { .. });
        if table.home == Home::Session && !is_about_files {
            return Err(Error::Invalid(format!(
                "{name} is temporary, so its partitions are the folders that have files"
            )));
        }
        let (adds, drops) = match change {
            Change::Repair { adds, drops, .. } => (adds, drops),
            _ => (matches!(change, Change::Add { .. }), matches!(change, Change::Drop { .. })),
        };
        let name = table.table.name.clone();
        let (added, dropped) = self.commit_one(table, change).await?;
        let lines = [
            (adds, format!("Added {added} partitions to {name}")),
            (drops, format!("Dropped {dropped} partitions of {name}")),
        ];
        lines.into_iter().filter(|(applies, _)| *applies).for_each(|(_, line)| self.operation.log(line));
        Ok(Outcome::default())
    }

    /// `month = '07'` of an INT column is the folder `month=07`, if that is the one with files.
    async fn as_spelled(&self, table: &HiveTable, spec: PartitionSpec, is_in_table: bool) -> Result<Part> {
        let spelled = |column: &String| match spec.iter().find(|(name, _)| name == column) {
            Some((_, PartitionValue::Static(value))) => value.as_deref(),
            _ => None,
        };
        let name = partition_name(
            table.partition_columns().iter().map(|field| (field.name().as_str(), spelled(field.name()))),
        );
        let part = one_part(table, spec, self.zone()?)?;
        let differs = is_in_table && name != part.partition.name;
        if differs && !self.engine.storage.find(&table.files.location.join(&name)).await?.is_empty() {
            return Ok(table.named([name])?.pop().unwrap_or(part));
        }
        Ok(part)
    }

    async fn resolve_change(&self, table: &HiveTable, change: PartitionChange) -> Result<Change> {
        let (zone, stores) = (self.zone()?, &self.engine.storage.stores);
        Ok(match change {
            PartitionChange::Add { partitions, if_not_exists } => {
                let mut parts = Vec::new();
                for (spec, location) in partitions {
                    let mut part = self.as_spelled(table, spec, location.is_none()).await?;
                    part.partition.location = location.map(|text| stores.locate(&text)).transpose()?;
                    parts.push(part);
                }
                let name = (table.home == Home::Catalog).then(|| table.table.name.clone());
                self.require(parts.iter().map(|part| Need::Folder(table.location_of(part), name.clone())).collect())
                    .await?;
                Change::Add { parts, if_not_exists }
            }
            PartitionChange::Drop { partitions, if_exists } => {
                let wanted = |all: Vec<Comparison>| -> Result<_> {
                    let text = |(name, operator, value): &Comparison| {
                        format!("{name}{operator}{}", value.as_deref().unwrap_or("NULL"))
                    };
                    Ok((
                        all.iter().map(text).join(", "),
                        all.into_iter().map(|one| test_of(table, one, zone)).try_collect()?,
                    ))
                };
                Change::Drop { wanted: partitions.into_iter().map(wanted).try_collect()?, if_exists }
            }
            PartitionChange::Rename { from, to } => {
                Change::Rename { from: one_part(table, from, zone)?, to: one_part(table, to, zone)? }
            }
            PartitionChange::SetLocation(spec, text) => Change::Redefine {
                part: one_part(table, spec, zone)?,
                location: Some(stores.locate(&text)?),
                encoding: None,
            },
            PartitionChange::SetFormat(spec, clauses) => {
                let part = table.existing(&one_part(table, spec, zone)?).await?;
                let encoding = altered(table.encoding_of(&part), clauses)?;
                table.format(&encoding)?;
                Change::Redefine { part, location: None, encoding: Some(encoding) }
            }
            PartitionChange::Truncate(spec) => {
                Change::Truncate(tests_of(table, &fixed_values(&table.table, spec, zone)?)?)
            }
            PartitionChange::Repair { adds, drops } => Change::Repair { adds, drops, is_strict: false },
        })
    }
}
