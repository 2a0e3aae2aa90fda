//! A short way through the optimizer for a query that only picks rows and columns of one table, or reads none.
//!
//! All of DataFusion's rules together take longer than finding a row by its key does, and only six can apply here.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, TableScan};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::{BareColumns, BothZeros, ConstantsLast, ListsApart, Plan, Rule};

/// Up to so many bytes, a lookup gains less from other cores than it takes to plan for them.
const SMALL_FILES: u64 = 32 << 20;

/// The scan under a plan that does nothing else.
pub fn scan_of_lookup(plan: &LogicalPlan) -> Option<&TableScan> {
    let is_column = |expr| matches!(unaliased(expr), Expr::Column(_));
    match plan {
        LogicalPlan::TableScan(scan) => Some(scan),
        LogicalPlan::Filter(filter) => scan_of_lookup(&filter.input),
        LogicalPlan::Projection(projection) if projection.expr.iter().all(is_column) => {
            scan_of_lookup(&projection.input)
        }
        _ => None,
    }
}

/// Whether it reads no table and gives one row, as `SELECT 1` does.
pub fn is_constant(plan: &LogicalPlan) -> bool {
    let is_plain = |expr: &Expr| expr.exists(|part| Ok(matches!(part, Expr::ScalarSubquery(_)))).is_ok_and(|has| !has);
    match plan {
        LogicalPlan::EmptyRelation(_) => true,
        LogicalPlan::Projection(projection) => projection.expr.iter().all(is_plain) && is_constant(&projection.input),
        _ => false,
    }
}

/// The finished plan of a query with nothing to compute, such as those by which pools check their connections.
pub fn row_of_literals(plan: &LogicalPlan) -> Option<Plan> {
    let names = plan.schema().fields().iter().map(|field| field.name().clone());
    let columns = literals(plan)?.into_iter().map(|value| lit(value.clone())).zip(names);
    let one_row = Arc::new(PlaceholderRowExec::new(Arc::new(Schema::empty())));
    Some(Arc::new(ProjectionExec::try_new(columns, one_row).ok()?))
}

fn literals(plan: &LogicalPlan) -> Option<Vec<&ScalarValue>> {
    match plan {
        LogicalPlan::EmptyRelation(empty) if empty.produce_one_row && empty.schema.fields().is_empty() => {
            Some(Vec::new())
        }
        LogicalPlan::Projection(projection) => {
            let inputs = literals(&projection.input)?;
            let values = projection.expr.iter().map(|expr| match unaliased(expr) {
                Expr::Column(column) => Some(inputs[projection.input.schema().maybe_index_of_column(column)?]),
                other => other.as_literal(),
            });
            values.collect()
        }
        _ => None,
    }
}

fn unaliased(expr: &Expr) -> &Expr {
    if let Expr::Alias(alias) = expr { unaliased(&alias.expr) } else { expr }
}

/// The places of the table's columns that a lookup compares with one value.
pub fn pinned_by_lookup(mut plan: &LogicalPlan) -> Vec<usize> {
    let mut pinned = Vec::new();
    loop {
        match plan {
            LogicalPlan::Filter(filter) => {
                pinned.extend(split_conjunction(&filter.predicate).into_iter().filter_map(pin))
            }
            LogicalPlan::Projection(table) if matches!(*table.input, LogicalPlan::TableScan(_)) => {
                return pinned.into_iter().filter_map(|column| table.schema.maybe_index_of_column(column)).collect();
            }
            _ => {}
        }
        let [input] = plan.inputs()[..] else { return Vec::new() };
        plan = input;
    }
}

fn pin(condition: &Expr) -> Option<&Column> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
    let value = if let Expr::Cast(cast) = &**left { &cast.expr } else { left };
    value.try_as_col().filter(|_| !right.any_column_refs())
}

/// A scan of anything but files must prune and split by itself.
pub fn for_lookups(full: &SessionState) -> SessionState {
    let mut config = full.config().clone();
    config.options_mut().optimizer.max_passes = 1;
    SessionStateBuilder::new_from_existing(full.clone())
        .with_config(config)
        .with_optimizer_rules(vec![
            Arc::new(ListsApart),
            Arc::new(SimplifyExpressions::new()),
            Arc::new(ConstantsLast::default()),
            Arc::new(BareColumns),
            Arc::new(OptimizeProjections::new()),
            Arc::new(BothZeros),
        ])
        .with_physical_optimizer_rules(vec![Arc::new(ForFiles(full.physical_optimizers().to_vec()))])
        .build()
}

/// Runs the usual physical rules on a lookup in large files. Small ones need only be told what to skip.
#[derive(Debug)]
struct ForFiles(Vec<Rule>);

impl PhysicalOptimizerRule for ForFiles {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let is_wanted: fn(&&Rule) -> bool = match size_of_files(&plan) {
            0 => return Ok(plan),
            1..=SMALL_FILES => |rule| rule.name() == "FilterPushdown",
            _ => |_| true,
        };
        self.0.iter().filter(is_wanted).try_fold(plan, |plan, rule| rule.optimize(plan, config))
    }

    fn name(&self) -> &str {
        "ForFiles"
    }

    fn schema_check(&self) -> bool {
        false
    }
}

fn size_of_files(plan: &Plan) -> u64 {
    match plan.downcast_ref::<DataSourceExec>().and_then(|scan| scan.data_source().downcast_ref::<FileScanConfig>()) {
        Some(scan) => scan.file_groups.iter().flat_map(FileGroup::iter).map(|file| file.object_meta.size).sum(),
        None => plan.children().into_iter().map(size_of_files).sum(),
    }
}
