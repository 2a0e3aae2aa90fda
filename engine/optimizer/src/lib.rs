//! Skep's rules for plans, in their places among DataFusion's.
//!
//! DataFusion joins tables in the order in which a query names them. These rules choose the order and each join's build
//! side from estimates, and send a join's keys down to the scan that feeds it. An estimate can make a plan slow, but
//! never changes its rows.
//!
//! Before all of that, [`rewrite`] puts materialized views into a logical plan, and [`logical_rules`] optimize it.
//! [`with_sieves`] comes last.

mod bare_columns;
mod build_order;
mod constants_last;
mod estimate;
mod join_graph;
mod join_order;
mod key_filters;
mod lineage;
mod lists_apart;
mod lookup;
mod pushdown;
pub mod rewrite;
mod selectivity;
mod sieves;
mod zeros;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;

use self::bare_columns::BareColumns;
use self::constants_last::ConstantsLast;
use self::lists_apart::ListsApart;
use self::zeros::BothZeros;
pub use lookup::{for_lookups, is_constant, pinned_by_lookup, row_of_literals, scan_of_lookup};
pub use sieves::with_sieves;

type Plan = Arc<dyn ExecutionPlan>;
type LogicalRule = Arc<dyn OptimizerRule + Send + Sync>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Every logical rule, in order.
pub fn logical_rules() -> Vec<LogicalRule> {
    let extended = |rule: LogicalRule| match rule.name() {
        "simplify_expressions" => vec![Arc::new(ListsApart), rule],
        "push_down_filter" => vec![Arc::new(ConstantsLast::default()) as LogicalRule, Arc::new(BareColumns)],
        _ => vec![rule],
    };
    Optimizer::new().rules.into_iter().flat_map(extended).chain([Arc::new(BothZeros) as LogicalRule]).collect()
}

/// Every physical rule, in order.
pub fn rules() -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    for rule in PhysicalOptimizer::new().rules {
        match rule.name() {
            "join_selection" => {
                rules.extend([Arc::new(join_order::JoinOrder) as Rule, rule, Arc::new(build_order::HideBuildOrder)])
            }
            name if name.starts_with("FilterPushdown") => rules.push(Arc::new(pushdown::WhereNamesDiffer(rule))),
            "SanityCheckPlan" => rules.extend([Arc::new(key_filters::KeyFilters) as Rule, rule]),
            _ => rules.push(rule),
        }
    }
    rules
}

/// The options that [`rules`] count on.
pub fn configure(options: &mut ConfigOptions) {
    options.optimizer.join_reordering = false;
    // With two of min and max, it leaves out the one that has met only NULLs so far, and skips that one's rows.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // A lookup of a few rows is not worth spreading over cores.
    options.execution.use_row_number_estimates_to_optimize_partitioning = true;
    // An array indexed by key beats a hash table even when it is sparse. These cost at most 1 MiB, or 400 bytes a row.
    options.execution.perfect_hash_join_small_build_threshold = 1 << 18;
    options.execution.perfect_hash_join_min_key_density = 0.01;
}
