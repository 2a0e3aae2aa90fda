//! Which value of the target's partition key each Hive partition becomes.

use std::collections::HashSet;

use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_dialect::HiveType;
use skep_hive::column_type;
use skep_metastore::syncs::Scalar;
use skep_warehouse::{PartitionKeys, WarehouseTable};

use super::mapping::{Fill, Mapping};
use crate::error::{Error, Result};

struct KeyColumn<'a> {
    fill: &'a Fill<'a>,
    data_type: HiveType,
    /// Among the source's partition columns. `None` if its default is its only value.
    place: Option<usize>,
}

impl Mapping<'_> {
    /// The keys that are copied. `None` if the table, which is the target, has no partitions.
    pub fn keys_in(&self, table: &WarehouseTable) -> Result<Option<PartitionKeys>> {
        let columns = self.key_columns()?;
        let mut chosen_by = self.request.partitions.iter().flatten().flat_map(|selector| selector.0.0.keys());
        let is_in_key = |name: &String| columns.iter().filter_map(|one| one.fill.source).any(|one| one.name == *name);
        if let Some(name) = chosen_by.find(|name| !is_in_key(name) && !self.request.overwrite_other_rows) {
            return Err(Error::Invalid(format!(
                "{} is not partitioned by {name}, so copying some values of {name} would remove the rows of the \
                 others. Leave {name} out of \"partitions\", or set \"overwrite_other_rows\" if that is meant",
                self.target.name
            )));
        }
        let mut arrays = Vec::new();
        for column in &columns {
            let values = self.origin.partitions.iter().map(|values| self.key_value(column, values));
            arrays.push(ScalarValue::iter_to_array(values.collect::<Result<Vec<_>>>()?)?);
        }
        Ok(if arrays.is_empty() { None } else { Some(table.partition_keys(&arrays, self.zone)?) })
    }

    /// A conversion or a default can give two Hive partitions one key, as two hours have one DATE. Copying only one of
    /// them would remove the rows of the other.
    pub async fn refuse_shared_keys(&self) -> Result<()> {
        let (columns, source) = (self.key_columns()?, &self.origin.table);
        let may_merge = |KeyColumn { fill, .. }: &KeyColumn| {
            fill.source.is_some_and(|source| source.type_name != fill.column.type_name || fill.default.is_some())
        };
        if self.request.partitions.is_none() || self.request.overwrite_other_rows || !columns.iter().any(may_merge) {
            return Ok(());
        }
        let key = |values: &[ScalarValue]| -> Option<Vec<_>> {
            columns.iter().map(|column| self.key_value(column, values).ok()).collect()
        };
        let copied: HashSet<_> = self.origin.partitions.iter().collect();
        let keys: HashSet<_> = copied.iter().filter_map(|values| key(values)).collect();
        for part in source.named(source.partition_names(&[]).await?)? {
            let values = source.values_in_query(&part)?;
            if !copied.contains(&values) && key(&values).is_some_and(|key| keys.contains(&key)) {
                return Err(Error::Invalid(format!(
                    "The Hive partition {} belongs to a partition of {} that the sync would replace. Copy it too, or \
                     set \"overwrite_other_rows\" to let its rows go",
                    part.partition.name, self.target.name
                )));
            }
        }
        Ok(())
    }

    fn key_columns(&self) -> Result<Vec<KeyColumn<'_>>> {
        let names = self.target.definition.tablets().into_iter().flat_map(|tablets| &tablets.layout.partition_key);
        let fills = names.filter_map(|name| self.fills.iter().find(|fill| fill.column.name == *name));
        let columns = fills.map(|fill| {
            let place = self.origin.partition_columns().iter().position(|column| Some(column) == fill.source);
            if fill.function.is_some() || (place.is_none() && (fill.source.is_some() || fill.default.is_none())) {
                return Err(Error::Invalid(format!(
                    "{} is partitioned by {}, which must come from a partition column of {} or from \"defaults\" \
                     alone. A sync tells by those which partitions to replace",
                    self.target.name, fill.column.name, self.request.source.0
                )));
            }
            Ok(KeyColumn { fill, data_type: column_type(fill.column)?, place })
        });
        columns.try_collect()
    }

    /// For the Hive partition that has these values.
    fn key_value(
        &self,
        KeyColumn { fill, data_type, place }: &KeyColumn,
        values: &[ScalarValue],
    ) -> Result<ScalarValue> {
        let default = || ScalarValue::Utf8View(fill.default.and_then(|Scalar(text)| text.clone()));
        let value = place.map(|place| values[place].clone()).filter(|value| !value.is_null()).unwrap_or_else(default);
        self.converted(&value, data_type)?.ok_or_else(|| {
            let (table, column, text) = (&self.target.name, &fill.column.name, value.to_string());
            Error::Invalid(format!(
                "A partition does not fit {table}: in {column}, '{text:.100}' is not a valid {data_type}"
            ))
        })
    }
}
