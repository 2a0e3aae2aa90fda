//! Warehouse tables. A piece is one scanner's splits.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, TryStreamExt};
use skep_warehouse::{PortableScan, Source};

use super::{Batches, Kind, Leaf, Plan, Task, from_json, to_json};

pub struct Warehouse;

pub fn ship(plan: &Plan, source: &Source) -> Result<Plan> {
    let (scan, shares) = source.portable()?;
    let leaf = Leaf {
        kind: Warehouse.name().into(),
        label: format!("warehouse={}", source.table_name()),
        schema: plan.schema(),
        common: to_json(&scan)?,
        pieces: shares.iter().map(to_json).collect::<Result<_>>()?,
    };
    leaf.in_place_of(plan)
}

#[async_trait]
impl Kind for Warehouse {
    fn name(&self) -> &'static str {
        "warehouse"
    }

    async fn open(&self, task: Task) -> Result<Batches> {
        let (scan, metrics) = (from_json::<PortableScan>(&task.common)?, ExecutionPlanMetricsSet::new());
        let batches = scan.read(from_json(&task.piece)?, Arc::clone(task.context.memory_pool()), &metrics)?;
        task.report(metrics);
        Ok(batches.err_into().boxed())
    }
}
