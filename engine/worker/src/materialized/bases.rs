//! The tables that a view reads, of either kind, and the stamps that tell whether they have changed.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use itertools::Itertools;
use skep_dialect::warehouse::{Aspect, PartitionNames};
use skep_hive::HiveTable;
use skep_metastore::views::Materialization;
use skep_metastore::{Snapshot, Table};
use skep_warehouse::view::{BasePartition, Extent, joint_stamp, stamp};
use skep_warehouse::{Selection, WarehouseTable};

use super::lineage::Provider;
use crate::catalog::Entry;
use crate::error::{Error, Result};
use crate::run::Run;

#[derive(Clone)]
pub enum Base {
    Warehouse(WarehouseTable),
    Hive(Box<HiveTable>),
}

impl Run {
    pub(super) async fn base(&self, snapshot: &mut Snapshot, Entry { table, home, .. }: Entry) -> Result<Base> {
        Ok(match table.definition.tablets() {
            Some(_) => Base::Warehouse(self.engine.warehouse.open(snapshot, table).await?),
            None => Base::Hive(Box::new(HiveTable::load(self.environment()?, snapshot, table, home).await?)),
        })
    }
}

impl Base {
    /// `None` for rows that are stored nowhere, such as those of `range`.
    pub fn of_scan(scan: &TableScan) -> Result<Option<Self>> {
        let provider = source_as_provider(&scan.source)?;
        match provider.downcast_ref::<Selection>() {
            Some(Selection { names: Some(_), table, .. }) => Err(Error::Invalid(format!(
                "Not supported: a materialized view that names partitions of {}. Use WHERE",
                table.table().name
            ))),
            Some(selection) => Ok(Some(Self::Warehouse(selection.table.clone()))),
            None => Ok(provider.downcast_ref::<HiveTable>().map(|table| Self::Hive(Box::new(table.clone())))),
        }
    }

    /// One for each scan, so a table may be there twice.
    pub fn all_in(plan: &LogicalPlan) -> Result<Vec<Self>> {
        scans_in(plan)?.iter().filter_map(|scan| Self::of_scan(scan).transpose()).collect()
    }

    pub fn table(&self) -> &Table {
        match self {
            Self::Warehouse(table) => table.table(),
            Self::Hive(table) => &table.table,
        }
    }

    fn stamp(&self) -> u64 {
        match self {
            Self::Warehouse(table) => table.stamp(),
            Self::Hive(table) => joint_stamp(table.states().map(|(_, state)| stamp(&state))),
        }
    }
}

pub fn scans_in(plan: &LogicalPlan) -> Result<Vec<TableScan>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = step {
            found.push(scan.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// All that a view's query reads, at one moment.
pub struct Inputs {
    bases: Vec<Base>,
    pub reference: Option<Reference>,
    /// The stamp of what may matter to any of the view's partitions.
    pub others: u64,
}

/// The table whose partitions a view follows.
pub struct Reference {
    base: Base,
    column: String,
}

impl Inputs {
    /// Lists the files of the Hive tables.
    pub async fn of(definition: &Materialization, found: Vec<Base>) -> Result<Self> {
        let mut bases = Vec::new();
        for base in found.into_iter().unique_by(|base| base.table().name.clone()) {
            bases.push(match base {
                Base::Hive(table) => Base::Hive(Box::new(table.with_inventory().await?)),
                Base::Warehouse(_) => base,
            });
        }
        let derivation = definition.partitioning.as_ref();
        let name = derivation.and_then(|derivation| definition.sources.get(derivation.source)).map(|one| one.name());
        let is_reference = |base: &&Base| name.as_ref() == Some(&base.table().name);
        let reference = derivation
            .zip(bases.iter().find(is_reference))
            .map(|(derivation, base)| Reference { base: base.clone(), column: derivation.column.clone() });
        if derivation.is_some() && reference.is_none() {
            return Err(Error::Invalid("The view's query no longer reads its reference table".into()));
        }
        let is_read_twice = derivation.is_some_and(|derivation| derivation.is_read_twice);
        let others = joint_stamp(bases.iter().filter(|base| is_read_twice || !is_reference(base)).map(Base::stamp));
        Ok(Self { bases, reference, others })
    }

    pub fn reference_stamp(&self) -> u64 {
        joint_stamp(self.reference.iter().map(|reference| reference.base.stamp()))
    }

    /// Makes a plan read the very files from which the stamps were made.
    pub fn pin(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let pinned = plan.transform_up_with_subqueries(|step| {
            if let LogicalPlan::TableScan(scan) = &step
                && let Some(Base::Hive(read)) = Base::of_scan(scan)?
                && let Some(Base::Hive(listed)) = self.bases.iter().find(|base| base.table().name == read.table.name)
            {
                let source = provider_as_source(Arc::new(HiveTable::clone(listed)));
                return Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan.clone() })));
            }
            Ok(Transformed::no(step))
        });
        Ok(pinned?.data)
    }
}

impl Reference {
    pub fn partitions(&self) -> Result<Vec<BasePartition>> {
        let table = match &self.base {
            Base::Warehouse(table) => return Ok(table.partitions_by(&self.column)?),
            Base::Hive(table) => table,
        };
        let (place, _) = table.partition_columns().find(&self.column).ok_or_else(|| {
            Error::Invalid(format!("{} is no longer a partition column of {}", self.column, table.table.name))
        })?;
        let partitions = table.states().map(|(part, state)| {
            let extent = Extent::Values(vec![table.values_in_query(part)?.swap_remove(place)]);
            Ok(BasePartition { name: part.partition.name.clone(), lends_name: false, stamp: stamp(&state), extent })
        });
        partitions.collect()
    }

    /// The table with only these of its partitions.
    pub fn only(&self, names: &HashSet<&str>) -> Result<Provider> {
        Ok(match &self.base {
            Base::Warehouse(table) => {
                let names = names.iter().sorted().map(|name| (*name).to_owned()).collect();
                table.provider(&Aspect::Partitions(PartitionNames { is_temporary: false, names }))?
            }
            Base::Hive(table) => Arc::new(table.only(names.iter().copied())),
        })
    }
}
