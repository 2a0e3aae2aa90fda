//! Spill files, and the operators that use them when memory runs out.
//!
//! DataFusion's own spilling needs memory that it may not get, and counts a slice or a string view as the whole buffer
//! behind it. So its operators only do the computing here, each on as many rows as fit, and ours decide what fits.

mod aggregate;
mod batches;
mod boundaries;
mod disk;
mod feed;
mod join;
mod kernel;
mod memory;
mod operator;
mod sort;
mod spool;
mod window;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::{ConfigOptions, SpillCompression};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;

pub use batches::compact;
pub use disk::{Settings, counted, disk};
pub use join::with_loop_filter;
pub use memory::shared;

type Plan = Arc<dyn ExecutionPlan>;

/// The options for a process whose operators have `memory_limit` bytes.
pub fn configure(options: &mut ConfigOptions, memory_limit: usize) {
    // Batches on their way between operators are in no reservation, so a small limit gets fewer and smaller ones.
    const MEMORY_PER_PARTITION: usize = 32 << 20;
    const MEMORY_PER_ROW: usize = 8 << 10;

    let execution = &mut options.execution;
    execution.spill_compression = SpillCompression::Lz4Frame;
    execution.target_partitions = execution.target_partitions.min((memory_limit / MEMORY_PER_PARTITION).max(2));
    let rows = (memory_limit / execution.target_partitions.max(1) / MEMORY_PER_ROW).next_power_of_two();
    // Setting a size fails only for zero.
    _ = options.set("datafusion.execution.batch_size", &rows.clamp(1024, 8192).to_string());
    // RepartitionExec opens a second file when two inputs spill at once, but reads none before the first has ended,
    // which can be never. So each ends with its first batch.
    _ = options.set("datafusion.execution.max_spill_file_size_bytes", "1");
}

/// Puts operators that can spill in the place of those that cannot. It is the last step before a plan runs.
pub fn spillable(plan: Plan) -> Result<Plan> {
    let replaced = join::spillable(plan)?.transform_up(|node| {
        for strategy_for in [sort::strategy, aggregate::strategy, window::strategy] {
            if let Some(strategy) = strategy_for(&node)? {
                return Ok(Transformed::yes(operator::SpillingExec::around(node, strategy)));
            }
        }
        Ok(Transformed::no(node))
    });
    Ok(replaced?.data)
}
