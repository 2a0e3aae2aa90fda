//! A table's files as one listing found them. A materialized view reads exactly those, and remembers what they were.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::table::Listed;
use crate::{HiveTable, Part, Result};

/// Properties that Hive, Spark and ANALYZE change as a matter of course, by how their keys begin.
const BOOKKEEPING: [&str; 9] = [
    "COLUMN_STATS_ACCURATE",
    "last_modified_",
    "numFiles",
    "numPartitions",
    "numRows",
    "rawDataSize",
    "spark.sql.statistics.",
    "totalSize",
    "transient_lastDdlTime",
];

/// By the partitions' names.
pub(crate) type Inventory = Arc<BTreeMap<String, Arc<(Part, Listed)>>>;

impl HiveTable {
    /// Lists all of its files. From then on its scans read those and no others.
    pub async fn with_inventory(self) -> Result<Self> {
        let parts = self.partitions(&[]).await?;
        let listed = self.visible_files(&parts).await?;
        let entries = parts.into_iter().zip(listed).map(|entry| (entry.0.partition.name.clone(), Arc::new(entry)));
        Ok(Self { inventory: Some(Arc::new(entries.collect())), ..self })
    }

    /// The same table with only some of the partitions in its inventory.
    pub fn only<'a>(&self, names: impl Iterator<Item = &'a str>) -> Self {
        let entries = names.filter_map(|name| Some((name.to_owned(), Arc::clone(self.inventory.as_ref()?.get(name)?))));
        Self { inventory: Some(Arc::new(entries.collect())), ..self.clone() }
    }

    /// Each partition in its inventory, with a text that changes when its files do, or the way in which they are read.
    pub fn states(&self) -> impl Iterator<Item = (&Part, String)> {
        let definition = &self.table.definition;
        let columns = definition.all_columns().map(|column| format!("{} {}", column.name, column.type_name)).join(",");
        let properties = definition.description.properties.iter();
        let properties = text_of(properties.filter(|(key, _)| !BOOKKEEPING.iter().any(|start| key.starts_with(start))));
        self.inventory.iter().flat_map(|all| all.values()).map(move |entry| {
            let (part, Listed { location, files, .. }) = &**entry;
            let files = files.iter().map(|file| {
                let (size, time) = (file.object.size, file.object.last_modified.timestamp_micros());
                format!("{}/{} {size} {time}", file.folder, file.name)
            });
            let encoding = self.encoding_of(part);
            let lines = [
                format!("{} {columns} {properties}", self.table.name),
                format!("{} {} {}", part.partition.name, location.key(), part.unreadable.is_some()),
                format!("{} {}", encoding.format.classes().serde, text_of(encoding.options.iter())),
            ];
            (part, lines.into_iter().chain(files.sorted()).join("\n"))
        })
    }

    /// `None` if it has no inventory.
    pub(crate) fn parts_in_inventory(&self) -> Option<Vec<Part>> {
        Some(self.inventory.as_ref()?.values().map(|entry| entry.0.clone()).collect())
    }

    pub(crate) async fn files_to_read(&self, parts: &[Part]) -> Result<Vec<Listed>> {
        match &self.inventory {
            Some(all) => Ok(parts.iter().filter_map(|part| Some(all.get(&part.partition.name)?.1.clone())).collect()),
            None => self.visible_files(parts).await,
        }
    }
}

fn text_of<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    pairs.map(|(key, value)| format!("{key}={value}")).join(",")
}
