//! Windows. Their input is sorted by the PARTITION BY keys, and DataFusion's operators count none of what they keep.

mod oversized;
mod sliding;
mod whole;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{InputOrderMode, PhysicalExpr, WindowExpr};

use crate::Plan;
use crate::boundaries::Boundaries;
use crate::memory::Need;
use crate::operator::{Strategy, Task};

type Calls = Vec<Arc<dyn WindowExpr>>;

pub fn strategy(node: &Plan) -> Result<Option<Strategy>> {
    Ok(match node.downcast_ref::<BoundedWindowAggExec>() {
        // The other modes are for endless inputs.
        Some(window) => (window.input_order_mode == InputOrderMode::Sorted).then_some(sliding::run as Strategy),
        None => node.is::<WindowAggExec>().then_some(whole::run as Strategy),
    })
}

fn calls(task: &Task) -> Calls {
    let sliding = task.original.downcast_ref().map(BoundedWindowAggExec::window_expr);
    sliding.or(task.original.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default().to_vec()
}

fn need(task: &Task) -> Need {
    Need::new(
        "One partition of a window",
        "Add columns to its PARTITION BY, or give it a narrower frame or shorter strings",
        &task.context,
    )
}

/// DataFusion shows an aggregate's FILTER in no other way. Should that text change, this errs on the safe side.
fn may_have_filter(call: &Arc<dyn WindowExpr>) -> bool {
    !call.as_any().is::<StandardWindowExpr>() && !format!("{call:?}").ends_with("filter: None }")
}

/// The places of the input's columns that a call reads within one partition.
fn columns_read(call: &Arc<dyn WindowExpr>, column_count: usize) -> BTreeSet<usize> {
    if may_have_filter(call) {
        return (0..column_count).collect();
    }
    let all = call.all_expressions();
    columns_in(all.args.iter().chain(&all.order_by_exprs))
}

fn columns_in<'a>(expressions: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>) -> BTreeSet<usize> {
    expressions.into_iter().flat_map(collect_columns).map(|column| column.index()).collect()
}

fn boundaries(calls: &Calls) -> Boundaries {
    Boundaries::new(calls.first().map(|call| call.partition_by().to_vec()).unwrap_or_default())
}
