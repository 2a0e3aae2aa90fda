//! The Hive table that a sync copies, and those of its partitions that the request means.

use std::collections::{BTreeMap, HashMap, HashSet};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use itertools::Itertools;
use skep_dialect::Name;
use skep_hive::{HiveTable, Part, Test};
use skep_metastore::syncs::{Request, Selector};
use skep_metastore::{Column, TableName, partition_name};

use crate::catalog::{Entry, Key};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::statements::test_of;

pub struct Origin {
    pub table: HiveTable,
    /// The values of each partition to copy, as a query has them. A table with no partitions has one empty list.
    pub partitions: Vec<Vec<ScalarValue>>,
}

impl Origin {
    pub fn name(&self) -> Name {
        let name = &self.table.table.name;
        let TableName { database, table } = name.clone();
        Name { database: Some(database), table, written: name.to_string() }
    }

    pub fn partition_columns(&self) -> &[Column] {
        &self.table.table.definition.partition_columns
    }
}

impl Run {
    pub(super) async fn origin(&self, request: &Request) -> Result<Origin> {
        let (name, mut snapshot) = (&request.source.0, self.snapshot().await?);
        let found = self.find(&mut snapshot, &Key::Stored(name.clone())).await?;
        let Entry { table, home, .. } = found.ok_or_else(|| Error::TableNotFound(name.to_string()))?;
        if table.definition.is_view() || table.definition.tablets().is_some() {
            return Err(Error::Invalid(format!("The source of a sync must be a Hive table, and {name} is not")));
        }
        let table = HiveTable::load(self.environment()?, &mut snapshot, table, home).await?;
        drop(snapshot);
        let shown = table.shown_columns();
        if let Some(hidden) = table.table.definition.partition_columns.iter().find(|column| !shown.contains(column)) {
            return Err(Error::Invalid(format!("{name} must list the partition column {} to be synced", hidden.name)));
        }
        let parts = match &request.partitions {
            Some(selectors) => self.selected(&table, selectors).await?,
            None => table.partitions(&[]).await?,
        };
        if parts.is_empty() {
            return Err(Error::Invalid(format!("{name} has no partitions to copy")));
        }
        let partitions: Vec<_> = parts.iter().map(|part| table.values_in_query(part)).try_collect()?;
        Ok(Origin { table, partitions: partitions.into_iter().unique().collect() })
    }

    /// Fails if any selector matches nothing, since copying nothing would empty the target.
    async fn selected(&self, table: &HiveTable, selectors: &[Selector]) -> Result<Vec<Part>> {
        let (zone, mut wanted) = (self.zone()?, Vec::new());
        for Selector(values) in selectors {
            let mut fixed = BTreeMap::new();
            for (name, value) in &values.0 {
                if let Test::OneOf(place, one) = test_of(table, (name.clone(), Operator::Eq, value.0.clone()), zone)? {
                    fixed.extend(one.into_iter().map(|value| (place, value)));
                }
            }
            wanted.push(fixed);
        }
        // One question to the catalog, on the columns that every selector names.
        let test = |place| {
            let values = wanted.iter().map(|fixed| fixed.get(&place).cloned()).collect::<Option<HashSet<_>>>()?;
            Some(Test::OneOf(place, values))
        };
        let mut parts = table.partitions(&(0..table.partition_columns().len()).filter_map(test).collect_vec()).await?;

        let shapes = wanted.iter().map(|fixed| fixed.keys().copied().collect_vec()).unique().collect_vec();
        let mut is_found: HashMap<_, _> = wanted.iter().map(|fixed| (fixed.clone(), false)).collect();
        parts.retain(|part| {
            let seen_as = |places: &Vec<usize>| -> BTreeMap<_, _> {
                places.iter().map(|place| (*place, part.values[*place].clone())).collect()
            };
            let mark = |places| is_found.get_mut(&seen_as(places)).map(|is_found| *is_found = true);
            shapes.iter().filter_map(mark).count() > 0
        });
        let Some(missing) = wanted.iter().position(|fixed| !is_found[fixed]) else { return Ok(parts) };
        let values = selectors[missing].0.0.iter().map(|(name, value)| (name.as_str(), value.0.as_deref()));
        Err(Error::Invalid(format!("Partition not found in {}: {}", table.table.name, partition_name(values))))
    }
}
