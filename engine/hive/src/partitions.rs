//! Finds a table's partitions, wherever their list is kept.

use std::collections::HashSet;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Fields};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_functions::{Cast, OnFailure, Zone, convert, types};
use skep_metastore::{Encoding, Location, Partition, partition_values};

use crate::keys::key_ranges;
use crate::{Error, HiveTable, Home, Result, Test};

/// A partition with its values. A table with no partition columns is one of these, with an empty name.
#[derive(Debug, Clone, Default)]
pub struct Part {
    pub partition: Partition,
    pub values: Vec<ScalarValue>,
    /// Follows "x is", if its files cannot be read.
    pub(crate) unreadable: Option<String>,
}

impl HiveTable {
    pub fn is_partitioned(&self) -> bool {
        !self.partition_columns().is_empty()
    }

    pub fn partition_columns(&self) -> &Fields {
        self.schema.table_partition_cols()
    }

    pub fn location_of(&self, part: &Part) -> Location {
        part.partition.location.clone().unwrap_or_else(|| self.files.location.join(&part.partition.name))
    }

    pub fn encoding_of<'a>(&'a self, part: &'a Part) -> &'a Encoding {
        part.partition.encoding.as_ref().unwrap_or(&self.files.encoding)
    }

    /// The partitions that pass all of the tests, by name.
    pub async fn partitions(&self, tests: &[Test]) -> Result<Vec<Part>> {
        self.settle().await?;
        if !self.is_partitioned() {
            return Ok(vec![Part::default()]);
        }
        let mut parts = match self.remote()? {
            _ if self.home == Home::Session => self.in_folders(&[], true).await?,
            Some((catalog, database, table)) => {
                let conditions = tests.iter().filter_map(|test| test.condition(self.partition_columns())).collect_vec();
                let found = catalog.partitions(database, table, &conditions).await?;
                let split = |(name, partition): (_, std::result::Result<_, _>)| match partition {
                    Ok(partition) => (partition, None),
                    Err(what) => (Partition { name, ..Partition::default() }, Some(what)),
                };
                let (partitions, faults): (Vec<_>, Vec<_>) = found.into_iter().map(split).unzip();
                let parts = self.with_values(partitions)?.into_iter().zip(faults);
                parts.map(|(part, unreadable)| Part { unreadable, ..part }).collect()
            }
            None => {
                let (mut snapshot, mut found) = (self.storage().metastore.snapshot().await?, Vec::new());
                for keys in key_ranges(tests) {
                    found.extend(snapshot.partitions(&self.table.id, &keys).await?);
                }
                found.sort_by(|a, b| a.name.cmp(&b.name));
                self.with_values(found)?
            }
        };
        parts.retain(|part| tests.iter().all(|test| test.passes(&part.values)));
        Ok(parts)
    }

    /// Like [`HiveTable::partitions`], but a Hive Metastore is spared sending more than their names.
    pub async fn partition_names(&self, tests: &[Test]) -> Result<Vec<String>> {
        match self.remote()? {
            Some((catalog, database, table)) if tests.is_empty() && self.home != Home::Session => {
                self.settle().await?;
                Ok(catalog.partition_names(database, table).await?)
            }
            _ => Ok(self.partitions(tests).await?.into_iter().map(|part| part.partition.name).collect()),
        }
    }

    /// The partitions whose folders are in the table's and hold files, but for those of the `known` ones.
    pub(crate) async fn in_folders(&self, known: &[Part], is_strict: bool) -> Result<Vec<Part>> {
        let (root, columns) = (&self.files.location, &self.table.definition.partition_columns);
        let known: HashSet<_> = known.iter().map(|part| self.location_of(part).key()).collect();
        let is_known = |folder: &str| {
            let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
            !known.is_empty() && ends.into_iter().any(|end| known.contains(&root.join(&folder[..end]).key()))
        };
        let (names, strays) = self.storage().find(root).await?.partitions(columns, is_known);
        if let Some(path) = strays.first() {
            let layout = columns.iter().map(|column| format!("{}=...", column.name)).join("/");
            let first = format!("{path} is not in a partition's folder, which is {layout}");
            if is_strict {
                return Err(Error::Invalid(first));
            }
            self.environment.notices.add(
                "Files that are in no partition, and are not read",
                strays.len() as u64,
                || first,
            );
        }
        self.named(names)
    }

    /// Fails if a new partition would share its folder with one that was renamed or given that location.
    pub(crate) async fn refuse_shared_folders(&self, new: &[Part]) -> Result<()> {
        if self.home != Home::Catalog || self.files.is_managed() || !self.is_partitioned() {
            return Ok(());
        }
        let mut snapshot = self.storage().metastore.snapshot().await?;
        for part in new.iter().filter(|part| part.partition.location.is_none()) {
            if let Some(other) = snapshot.partition_at(&self.table.id, &self.location_of(part)).await? {
                return Err(Error::Refused(format!(
                    "The folder {} of {} holds the files of the partition {other}. Add the partition with a LOCATION \
                     of its own first",
                    part.partition.name, self.table.name
                )));
            }
        }
        Ok(())
    }

    /// A folder gives a timestamp as a clock shows it, and a query has the instant.
    pub fn values_in_query(&self, part: &Part) -> Result<Vec<ScalarValue>> {
        let cast = Cast { zone: self.environment.zone, on_failure: OnFailure::Error };
        let value = |value: &ScalarValue| match value.data_type() {
            data_type if cast.zone != Zone::Utc && types::is_timestamp(&data_type) => {
                let shown = convert(&value.to_array()?, &DataType::Utf8)?;
                ScalarValue::try_from_array(&cast.apply(&shown, &data_type)?, 0)
            }
            _ => Ok(value.clone()),
        };
        Ok(part.values.iter().map(value).try_collect()?)
    }

    /// Partitions of these names in the table's own folder and format, whether or not the table has them.
    pub fn named(&self, names: impl IntoIterator<Item = String>) -> Result<Vec<Part>> {
        self.with_values(names.into_iter().map(|name| Partition { name, ..Partition::default() }).collect())
    }

    /// Those of the table's partitions that have the values of one of `wanted`, and perhaps others.
    pub(crate) async fn like(&self, wanted: &[Part]) -> Result<Vec<Part>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let test = |column| Test::OneOf(column, wanted.iter().map(|part| part.values[column].clone()).collect());
        self.partitions(&(0..self.partition_columns().len()).map(test).collect_vec()).await
    }

    /// The table's own partition with the values of `wanted`.
    pub async fn existing(&self, wanted: &Part) -> Result<Part> {
        let found = self.like(std::slice::from_ref(wanted)).await?;
        found.into_iter().next().ok_or_else(|| self.missing(&wanted.partition.name))
    }

    pub(crate) fn missing(&self, name: &str) -> Error {
        Error::Refused(format!("Partition not found in {}: {name}", self.table.name))
    }

    fn with_values(&self, partitions: Vec<Partition>) -> Result<Vec<Part>> {
        let mut texts = partitions.iter().map(|partition| partition_values(&partition.name)).collect_vec();
        let mut columns = Vec::new();
        for field in self.partition_columns() {
            let column: StringArray = texts.iter_mut().map(|values| values.next()?.1).collect();
            let column: ArrayRef = std::sync::Arc::new(column);
            columns.push(convert(&column, field.data_type()).map_err(|_| {
                let is_bad = |row: &usize| convert(&column.slice(*row, 1), field.data_type()).is_err();
                let name = (0..column.len()).find(is_bad).map_or("", |row| &partitions[row].name);
                let data_type = types::name(field.data_type());
                Error::Invalid(format!(
                    "The partition folder {name} holds a value that is not of its column's type, {data_type}"
                ))
            })?);
        }
        drop(texts);
        let part = |(row, partition)| {
            let values = columns.iter().map(|column| ScalarValue::try_from_array(column, row)).try_collect()?;
            Ok(Part { partition, values, unreadable: None })
        };
        partitions.into_iter().enumerate().map(part).collect()
    }
}
