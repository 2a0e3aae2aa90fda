//! Takes the casts off the columns that conditions compare with constants, once those have been pushed down.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;
use skep_functions::on_bare_columns;

#[derive(Debug)]
pub struct BareColumns;

impl OptimizerRule for BareColumns {
    fn name(&self) -> &str {
        "bare_columns"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let input = match &plan {
            LogicalPlan::Filter(filter) => filter.input.schema().inner().clone(),
            LogicalPlan::TableScan(scan) if !scan.filters.is_empty() => scan.source.schema(),
            _ => return Ok(Transformed::no(plan)),
        };
        let type_of = |column: &Column| {
            let named = input.fields().iter().filter(|field| *field.name() == column.name);
            Some(named.exactly_one().ok()?.data_type().clone())
        };
        let rewritten = plan.map_expressions(|condition| on_bare_columns(condition, &type_of))?;
        // An equality may have become two bounds, and a scan looks at each of its filters alone.
        Ok(rewritten.update_data(|mut plan| {
            if let LogicalPlan::TableScan(scan) = &mut plan {
                scan.filters = scan.filters.drain(..).flat_map(split_conjunction_owned).collect();
            }
            plan
        }))
    }
}
