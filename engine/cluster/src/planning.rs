//! Plans for partitions that run in different processes, and so can share nothing.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use skep_dialect::range::Range;

use crate::{Plan, scans};

/// About how much one task should read, which is the most that is lost with it.
const TASK_SIZE: u64 = 128 << 20;
/// The scheduler keeps a record for each pair of partitions on the two sides of a shuffle.
const MAX_PARTITIONS: usize = 256;

/// More than there are slots, so that an executor which joins or finishes early finds work.
pub fn partitions_for(slots: usize, bytes: u64) -> usize {
    (2 * slots).max((bytes / TASK_SIZE) as usize).clamp(4, MAX_PARTITIONS)
}

pub fn for_cluster(local: &SessionState, partitions: usize) -> SessionState {
    let mut config = local.config().clone().with_target_partitions(partitions);
    let options = config.options_mut();
    options.execution.enable_file_stream_work_stealing = false;
    // It would cost a shuffle, and scans are split already.
    options.optimizer.enable_round_robin_repartition = false;
    // These filters are filled in by one operator for another, through memory.
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    let mut rules = Vec::new();
    for rule in local.physical_optimizers() {
        match rule.name() {
            "KeyFilters" => {}
            "join_selection" => rules.extend([Arc::clone(rule), Arc::new(Split)]),
            _ => rules.push(Arc::clone(rule)),
        }
    }
    SessionStateBuilder::new_from_existing(local.clone())
        .with_config(config)
        .with_physical_optimizer_rules(rules)
        .build()
}

/// Whether it is a join whose partitions share a build side, and must all have ended before it knows what to give.
pub fn shares_matches(plan: &Plan) -> bool {
    let gives_build_rows = |kind: &JoinType| {
        matches!(kind, JoinType::Left | JoinType::Full | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark)
    };
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return join.null_aware
            || (*join.partition_mode() == PartitionMode::CollectLeft && gives_build_rows(join.join_type()));
    }
    plan.downcast_ref::<NestedLoopJoinExec>().is_some_and(|join| gives_build_rows(join.join_type()))
}

/// Splits such joins by key where they can be, as the others must run in one task. It also splits `range()`, which the
/// worker spreads over its cores by dealing batches out. With the joins ordered, scans no longer need their bounds.
#[derive(Debug)]
struct Split;

impl PhysicalOptimizerRule for Split {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let split = plan.transform_up(|node| match node.downcast_ref::<HashJoinExec>() {
            Some(join) if shares_matches(&node) && !join.null_aware => {
                Ok(Transformed::yes(join.builder().with_partition_mode(PartitionMode::Partitioned).build_exec()?))
            }
            _ if let Some(range) = Range::of_plan(&*node) => {
                let batches = range.length / usize::from(config.execution.batch_size) as u64;
                let pieces = batches.clamp(1, config.execution.target_partitions as u64);
                Ok(Transformed::yes(scans::split_range(&node, range, pieces)?))
            }
            _ if let Some(scan) = scans::without_bounds(&node) => Ok(Transformed::yes(scan)),
            _ => Ok(Transformed::no(node)),
        });
        Ok(split?.data)
    }

    fn name(&self) -> &str {
        "Split"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
