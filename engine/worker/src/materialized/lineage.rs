//! Follows a view's partition column down its query's plan, to the scan of the reference table.
//!
//! A partition can be computed from its own base partitions only if every step on the way keeps rows with different
//! values apart. The other side of a join, or a subquery, may be anything: a change there makes all partitions stale.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, TableScan};
use itertools::Itertools;
use skep_dialect::Planned;
use skep_functions::{Context, Typed, types};
use skep_metastore::Table;
use skep_metastore::views::Conversion;
use skep_warehouse::view::{converted, period_of};

use super::stored_outputs;
use crate::error::{Error, Result};

pub type Provider = Arc<dyn TableProvider>;

/// Where one of a plan's columns comes from.
pub struct Lineage<'a> {
    /// Which input to take at each step.
    path: Vec<usize>,
    pub scan: &'a TableScan,
    pub column: Column,
    /// In terms of that column.
    value: Expr,
}

/// The error follows the column's name.
pub fn trace(mut plan: &LogicalPlan, place: usize) -> std::result::Result<Lineage<'_>, &'static str> {
    let mut column = Column::from(plan.schema().qualified_field(place));
    let (mut value, mut path) = (Expr::Column(column.clone()), Vec::new());
    loop {
        let is_it = |expr: &Expr| expr.try_as_col() == Some(&column);
        let side = match plan {
            LogicalPlan::TableScan(scan) => return Ok(Lineage { path, scan, column, value }),
            LogicalPlan::Projection(projection) => {
                let place = projection.schema.maybe_index_of_column(&column).ok_or(NOT_STORED)?;
                let inner = projection.expr[place].clone().unalias();
                let read = inner.column_refs().into_iter().exactly_one().map_err(|_| NOT_STORED)?.clone();
                let replace =
                    |expr| Ok(if is_it(&expr) { Transformed::yes(inner.clone()) } else { Transformed::no(expr) });
                value = value.transform_up(replace).map_err(|_| NOT_STORED)?.data;
                if size_of_tree(&value) > MAX_NODES {
                    return Err(NOT_STORED);
                }
                column = read;
                0
            }
            LogicalPlan::Aggregate(groups) if groups.group_expr.iter().any(is_it) => 0,
            LogicalPlan::Aggregate(_) => return Err("is not a plain key of the query's GROUP BY"),
            LogicalPlan::Window(window) => {
                let parts_by_it = |call: &Expr| match call.clone().unalias() {
                    Expr::WindowFunction(call) => call.params.partition_by.iter().any(is_it),
                    _ => false,
                };
                if !window.window_expr.iter().all(parts_by_it) {
                    return Err("is not in the PARTITION BY of each of the query's windows");
                }
                0
            }
            LogicalPlan::Join(join) => match (join.join_type, join.left.schema().has_column(&column)) {
                (
                    JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark,
                    true,
                ) => 0,
                (JoinType::Inner | JoinType::Right | JoinType::RightSemi | JoinType::RightAnti, false) => 1,
                _ => return Err("comes from the side of an outer join that may be filled with NULLs"),
            },
            LogicalPlan::Unnest(unnest) if !unnest.exec_columns.contains(&column) => 0,
            LogicalPlan::Filter(_) => 0,
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => 0,
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => {
                return Err("comes through a LIMIT, so which rows it has depends on all partitions");
            }
            LogicalPlan::Union(_) => return Err("comes through a set operation, and so not from one table"),
            _ => return Err(NOT_STORED),
        };
        path.push(side);
        plan = plan.inputs().get(side).copied().ok_or(NOT_STORED)?;
    }
}

pub const NOT_STORED: &str = "does not come from a partition column of one base table, as it is or through date_trunc, \
    trunc, to_date or str2date";
/// No chain of conversions is this large, and views over views could double an expression at each step.
const MAX_NODES: usize = 64;

fn size_of_tree(expr: &Expr) -> usize {
    let mut nodes = 0;
    let _ = expr.exists(|_| {
        nodes += 1;
        Ok(false)
    });
    nodes
}

impl Lineage<'_> {
    /// The conversions that make the value from the stored column. They are found by building each that may be
    /// there as the binder would, with whatever casts that takes, and looking for the result.
    pub fn conversions(&self, context: &Context) -> Option<Vec<Conversion>> {
        let mut candidates = vec![Conversion::AsDate, Conversion::AsTimestamp];
        let _ = self.value.exists(|expr| {
            if let Some(Some(text)) = expr.as_literal().and_then(|value| value.try_as_str()) {
                let truncations = [Conversion::DateTrunc, Conversion::Trunc].map(|make| make(text.into()));
                candidates.extend(truncations.into_iter().filter(|one| period_of(one).is_some()));
                candidates.extend([Conversion::Str2Date, Conversion::ToDate].map(|make| make(text.into())));
            }
            Ok(false)
        });
        let stored = self.scan.projected_schema.qualified_field_from_column(&self.column).ok()?.1.data_type();
        let mut value =
            context.cast(Typed::column(self.column.clone(), stored.clone()), &types::in_query(stored)).ok()?;
        let mut found = Vec::new();
        while value.expr != self.value {
            let built = candidates.iter().filter_map(|one| Some((one, converted(context, one, value.clone()).ok()?)));
            let is_there = |next: &Typed| self.value.exists(|expr| Ok(*expr == next.expr)).unwrap_or(false);
            // Of equals the last is taken, which is then the plain cast.
            let (conversion, next) = built
                .filter(|(_, next)| next.expr != value.expr && is_there(next))
                .rev()
                .max_by_key(|(_, next)| size_of_tree(&next.expr))?;
            found.push(conversion.clone());
            value = next;
        }
        Some(found)
    }
}

/// A partitioned view's query, with `source` in the place of its reference table.
pub fn restricted(view: &Table, planned: &Planned, source: &Provider) -> Result<LogicalPlan> {
    let lost = |why: &str| Error::Invalid(format!("The partition column of {} {why}", view.name));
    let name = view.definition.tablets().and_then(|tablets| tablets.layout.partition_key.first());
    let place = view.definition.columns.iter().position(|column| Some(&column.name) == name);
    let (place, outputs) = place.zip(stored_outputs(view, planned)).ok_or_else(|| lost("is not in its query"))?;
    replaced(&planned.plan, &trace(&planned.plan, outputs[place]).map_err(lost)?.path, source)
}

fn replaced(plan: &LogicalPlan, path: &[usize], source: &Provider) -> Result<LogicalPlan> {
    if let LogicalPlan::TableScan(scan) = plan {
        return Ok(LogicalPlan::TableScan(TableScan {
            source: provider_as_source(Arc::clone(source)),
            ..scan.clone()
        }));
    }
    let mut sides = 0..;
    let rebuilt = plan.clone().map_children(|input| match path.split_first() {
        Some((side, rest)) if sides.next() == Some(*side) => Ok(Transformed::yes(replaced(&input, rest, source)?)),
        _ => Ok(Transformed::no(input)),
    });
    Ok(rebuilt?.data)
}
