//! Scans in a form that an executor can run, with no catalog and no settings.
//!
//! The worker has listed the files and pruned the blocks. Each scan becomes a [`Leaf`]: bytes that its
//! partitions have in common, and a *piece* for each. A [`Kind`] of scan says only how to write and read those.

mod codec;
mod hive;
mod kind;
mod leaf;
mod notices;
mod range;
pub mod shares;
mod warehouse;

use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DataFusionError, Result, Statistics, internal_datafusion_err, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use skep_dialect::range::Range;

pub use codec::ScanCodec;
pub use kind::{Batches, Kind, Leaf, Task};
use leaf::Shipped;
pub use notices::take_notice;
pub(crate) use range::ship as split_range;

type Plan = Arc<dyn ExecutionPlan>;

/// Makes every leaf one that can be sent, with the same partitions in the same order. The result keeps the files of
/// warehouse tables from being removed, so it must be kept until the job has ended.
pub fn shippable(plan: Plan) -> Result<Plan> {
    let shipped = plan.transform_up(|node| {
        if !node.children().is_empty() || travels_as_it_is(&node) {
            return Ok(Transformed::no(node));
        }
        let shipped = if node.output_ordering().is_some() {
            None
        } else if let Some(scan) = source_of(&node) {
            hive::ship(&node, scan)?
        } else if let Some(scan) = source_of(&node) {
            Some(warehouse::ship(&node, scan)?)
        } else {
            Range::of_plan(&*node).map(|numbers| range::ship(&node, numbers, 1)).transpose()?
        };
        match shipped {
            Some(shipped) => Ok(Transformed::yes(shipped)),
            None => not_impl_err!("reading from a {} on the cluster", node.name()),
        }
    });
    Ok(shipped?.data)
}

/// A scan without its columns' least and greatest values. From those DataFusion infers that a filtered column is
/// constant, and leaves out sorts that an executor, which has no statistics, would then miss.
pub(crate) fn without_bounds(node: &Plan) -> Option<Plan> {
    let unbounded = |mut statistics: Statistics| {
        for column in &mut statistics.column_statistics {
            (column.min_value, column.max_value) = (Precision::Absent, Precision::Absent);
        }
        statistics
    };
    if let Some(scan) = source_of::<FileScanConfig>(node) {
        let scan = FileScanConfigBuilder::from(scan.clone()).with_statistics(unbounded(scan.statistics()));
        return Some(DataSourceExec::from_data_source(scan.build()));
    }
    Some(DataSourceExec::from_data_source(source_of::<skep_warehouse::Source>(node)?.map_statistics(unbounded)))
}

/// Roughly, of a plan that has not been made shippable. Rows that are in the worker's memory count for nothing.
pub fn bytes_to_read(plan: &Plan) -> u64 {
    if let Some(scan) = source_of::<FileScanConfig>(plan) {
        scan.file_groups.iter().flat_map(FileGroup::iter).map(|file| file.effective_size()).sum()
    } else if let Some(scan) = source_of::<skep_warehouse::Source>(plan) {
        scan.bytes_to_read()
    } else if let Some(range) = Range::of_plan(&**plan) {
        range.length.saturating_mul(size_of::<i64>() as u64)
    } else {
        plan.children().into_iter().map(bytes_to_read).fold(0, u64::saturating_add)
    }
}

/// DataFusion has a form for all but the first.
fn travels_as_it_is(leaf: &Plan) -> bool {
    source_of::<Shipped>(leaf).is_some()
        || source_of::<MemorySourceConfig>(leaf).is_some()
        || leaf.is::<EmptyExec>()
        || leaf.is::<PlaceholderRowExec>()
}

fn source_of<T: DataSource>(plan: &Plan) -> Option<&T> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

fn to_json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| internal_datafusion_err!("Cannot send a scan: {error}"))
}

fn from_json<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // The error's own text may quote a secret.
    serde_json::from_slice(bytes).map_err(|error| unreadable(format!("JSON, at byte {}", error.column())))
}

fn unreadable(cause: impl std::fmt::Display) -> DataFusionError {
    DataFusionError::Execution(format!(
        "A scan cannot be decoded ({cause}). Executors must run the same version of Skep as the gateway"
    ))
}
