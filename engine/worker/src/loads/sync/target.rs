//! Readies the table that a sync writes, and finds what of it is to be replaced.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use futures::TryStreamExt;
use skep_dialect::load::Assignments;
use skep_dialect::warehouse::{Aspect, PartitionNames};
use skep_metastore::syncs::Request;
use skep_metastore::{Snapshot, Table};
use skep_warehouse::{PartitionKeys, WarehouseTable};

use super::declaration::declaration;
use super::mapping::Mapping;
use super::source::Origin;
use crate::error::{Error, Result};
use crate::materialized::refuse_if_view;
use crate::run::Run;

pub struct Target {
    pub table: WarehouseTable,
    /// Those to replace. `None` if it has no partitions.
    pub partitions: Option<Vec<String>>,
    pub assignments: Assignments,
    /// Whether its rows were looked at, to see that they may go. It must then not change before they do.
    pub was_read: bool,
}

impl Run {
    /// It creates only what is missing, so a sync that is taken over can simply do it again.
    pub(super) async fn ready_target(&self, request: &Request, origin: &Origin) -> Result<Target> {
        loop {
            let mut snapshot = self.snapshot().await?;
            if let Some(table) = existing(&mut snapshot, request).await? {
                let table = self.engine.warehouse.open(&mut snapshot, table).await?;
                drop(snapshot);
                let mapping = Mapping::new(request, origin, table.table(), self.zone()?)?;
                let assignments = mapping.assignments()?;
                let Some(keys) = mapping.keys_in(&table)? else {
                    return Ok(Target { table, partitions: None, assignments, was_read: false });
                };
                let cover = table.cover(&keys);
                if cover.is_complete {
                    self.operation.unless_stopped(mapping.refuse_shared_keys()).await??;
                    let was_read = !cover.shared.is_empty() && !request.overwrite_other_rows;
                    if was_read {
                        self.refuse_other_rows(&table, cover.shared, keys).await?;
                    }
                    return Ok(Target { table, partitions: Some(cover.all), assignments, was_read });
                }
            } else {
                drop(snapshot);
            }
            self.create_missing(request, origin).await?;
        }
    }

    /// A request that does not fit the table leaves nothing behind.
    async fn create_missing(&self, request: &Request, origin: &Origin) -> Result<()> {
        let (warehouse, name) = (&self.engine.warehouse, &request.target.0);
        let mut transaction = self.final_transaction().await?;
        let mut edit = match (existing(&mut transaction, request).await?, &request.create) {
            (Some(table), _) => warehouse.edit(&mut transaction, &table.id).await?,
            (None, Some(new)) => {
                let mut statement = declaration(request, new, origin)?;
                let description = self.description(std::mem::take(&mut statement.notes));
                warehouse.create(name.clone(), description, statement, self.zone()?)?
            }
            (None, None) => {
                return Err(Error::Invalid(format!(
                    "The target {name} does not exist. Set \"create\" to have it made"
                )));
            }
        };
        let table = edit.preview(warehouse);
        let mapping = Mapping::new(request, origin, table.table(), self.zone()?)?;
        mapping.assignments()?;
        if let Some(keys) = mapping.keys_in(&table)? {
            edit.add_missing_partitions(&keys)?;
        }
        edit.record(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Fails if any of these partitions holds a row that is from none of the Hive partitions that are copied.
    async fn refuse_other_rows(&self, table: &WarehouseTable, names: Vec<String>, keys: PartitionKeys) -> Result<()> {
        let rows = table.provider(&Aspect::Partitions(PartitionNames { is_temporary: false, names }))?;
        let key = table.table().definition.tablets().into_iter().flat_map(|tablets| &tablets.layout.partition_key);
        let columns = key.map(|name| Expr::Column(Column::new_unqualified(name)));
        let plan = LogicalPlanBuilder::scan("target", provider_as_source(rows), None)?.project(columns)?.build()?;
        let keys = Arc::new(keys);
        let search = |mut batches: SendableRecordBatchStream| {
            let keys = Arc::clone(&keys);
            async move {
                while let Some(batch) = batches.try_next().await? {
                    if let Some(other) = keys.first_other(batch.columns(), batch.num_rows())? {
                        return Ok(Some(other));
                    }
                }
                Ok::<_, Error>(None)
            }
        };
        let Some(other) = self.for_each_stream(&plan, search).await?.into_iter().flatten().next() else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "A partition of {} that the sync would replace also holds rows with {other}, which are not being copied. \
             Copy those too, or set \"overwrite_other_rows\" to let them go",
            table.table().name
        )))
    }
}

async fn existing(snapshot: &mut Snapshot, request: &Request) -> Result<Option<Table>> {
    let name = &request.target.0;
    snapshot.require_database(&name.database).await?;
    let Some(table) = snapshot.table(name).await? else { return Ok(None) };
    refuse_if_view(&table, "A sync")?;
    if table.definition.tablets().is_none() {
        return Err(Error::Invalid(format!("The target of a sync must be a warehouse table, and {name} is not")));
    }
    Ok(Some(table))
}
