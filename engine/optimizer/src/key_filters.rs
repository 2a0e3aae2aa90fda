//! Sends the keys on a join's build side to the scan under its probe side, which can then skip rows with no partner.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;

use crate::Plan;
use crate::estimate::Estimator;
use crate::lineage::{are_whole, column_at, key_positions, origin, pads};

// What is done with a filter, by the largest share of rows that it is expected to pass.
/// It goes to the scan, which skips row groups and pages by it.
const SEND: f64 = 0.99;
/// It is also tested on each row after the scan, if that spares a join or an aggregate. Whole keys get a key set for that.
const TEST_ABOVE_SCAN: f64 = 0.3;

#[derive(Debug)]
pub struct KeyFilters;

impl PhysicalOptimizerRule for KeyFilters {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        add_filters(plan, false, &mut Estimator::default(), config)
    }

    fn name(&self) -> &str {
        "KeyFilters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A join with a filter waits until all of its partitions are read, so it gets none if some `may_go_unread`. That is so
/// on the probe side of a partitioned join, which skips a partition that has no build rows.
fn add_filters(plan: Plan, may_go_unread: bool, estimator: &mut Estimator, config: &ConfigOptions) -> Result<Plan> {
    let plan = if may_go_unread { plan } else { with_key_filter(&plan, estimator, config)?.unwrap_or(plan) };
    let mut may_go_unread = may_go_unread && !plan.is::<RepartitionExec>() && !plan.is::<CoalescePartitionsExec>();
    let is_partitioned =
        plan.downcast_ref::<HashJoinExec>().is_some_and(|join| *join.partition_mode() == PartitionMode::Partitioned);
    let filtered = plan.map_children(|input| {
        let input = add_filters(input, may_go_unread, estimator, config)?;
        // The probe side is the second input.
        may_go_unread |= is_partitioned;
        Ok(Transformed::yes(input))
    });
    Ok(filtered?.data)
}

fn with_key_filter(plan: &Plan, estimator: &mut Estimator, config: &ConfigOptions) -> Result<Option<Plan>> {
    let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| drops_unmatched_probe_rows(join)) else {
        return Ok(None);
    };
    let Some(keys) = key_positions(join) else { return Ok(None) };
    let keys: Vec<_> = keys.into_iter().map(|(_, probe)| probe).collect();
    let schema = join.right().schema();
    // The filter holds the keys' bounds, and NaN and nested values have no order that all of its readers agree on.
    if keys.iter().map(|key| schema.field(*key).data_type()).any(|key| key.is_floating() || key.is_nested()) {
        return Ok(None);
    }
    let columns = keys.iter().map(|key| column_at(join.right(), *key)).collect();
    let filter = Arc::new(DynamicFilterPhysicalExpr::new(columns, lit(true)));
    let sending = Sending { filter: &filter, share: estimator.matched_shares(join)?.1, config };
    let Some(probe) = sending.down(join.right(), &keys, false)? else { return Ok(None) };
    let join = join.builder().with_new_children(vec![Arc::clone(join.left()), probe])?.build()?;
    Ok(Some(Arc::new(join.with_dynamic_filter_expr(filter)?)))
}

pub fn drops_unmatched_probe_rows(join: &HashJoinExec) -> bool {
    use JoinType::*;
    matches!(join.join_type(), Inner | Left | LeftSemi | RightSemi | LeftAnti | LeftMark)
        && *join.partition_mode() == PartitionMode::CollectLeft
        && join.null_equality() == NullEquality::NullEqualsNothing
        && !join.null_aware
}

struct Sending<'a> {
    filter: &'a Arc<DynamicFilterPhysicalExpr>,
    /// Of the rows that are expected to pass.
    share: f64,
    config: &'a ConfigOptions,
}

impl Sending<'_> {
    /// `plan` with the filter in place, if `keys` all lead to one scan. `saves_work` is true below a join or an
    /// aggregate.
    fn down(&self, plan: &Plan, keys: &[usize], saves_work: bool) -> Result<Option<Plan>> {
        let aggregate = plan.downcast_ref::<AggregateExec>();
        if plan.fetch().is_some() || aggregate.is_some_and(|aggregate| aggregate.limit_options().is_some()) {
            return Ok(None);
        }
        if let Some(scan) = plan.downcast_ref::<DataSourceExec>() {
            return self.at_scan(scan, keys.iter().map(|key| column_at(plan, *key)).collect(), saves_work);
        }
        let Some(origins) = keys.iter().map(|key| origin(plan, *key)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let (input, join) = (origins[0].input, plan.downcast_ref::<HashJoinExec>());
        if origins.iter().any(|origin| origin.input != input) || join.is_some_and(|join| pads(join, input)) {
            return Ok(None);
        }
        let keys: Vec<_> = origins.iter().map(|origin| origin.column).collect();
        let mut inputs: Vec<_> = plan.children().into_iter().cloned().collect();
        let saves_work = saves_work || aggregate.is_some() || join.is_some();
        let Some(filtered) = self.down(&inputs[input], &keys, saves_work)? else { return Ok(None) };
        inputs[input] = filtered;
        let mut inputs = inputs.into_iter();
        Ok(Some(Arc::clone(plan).map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data))
    }

    fn at_scan(
        &self,
        scan: &DataSourceExec,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        saves_work: bool,
    ) -> Result<Option<Plan>> {
        // The reader would compute such a column a second time, to prune by it.
        let files = scan.data_source().downcast_ref::<FileScanConfig>();
        let columns = files.and_then(|files| files.file_source().projection());
        if columns.is_some_and(|columns| columns.iter().any(|column| is_volatile(&column.expr))) {
            return Ok(None);
        }
        let has_key_sets = are_whole(&keys, &scan.schema());
        let filter = Arc::clone(self.filter).with_new_children(keys)?;
        if self.share > SEND {
            return Ok(None);
        }
        let pushed = scan.data_source().try_pushdown_filters(vec![Arc::clone(&filter)], self.config)?;
        let Some(source) = pushed.updated_node else { return Ok(None) };
        let scan: Plan = Arc::new(scan.clone().with_data_source(source));
        if has_key_sets || !saves_work || self.share > TEST_ABOVE_SCAN {
            return Ok(Some(scan));
        }
        Ok(Some(Arc::new(FilterExec::try_new(filter, scan)?)))
    }
}
