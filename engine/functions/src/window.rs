//! Functions that need a window, and aggregates that are given one.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, ReversedUDWF, WindowFunctionDefinition, WindowUDF, cast, lit};

use crate::Typed;
use crate::call::Call;
use crate::picking::Picking;
use crate::registry::{Definition, define};
use crate::sliding::recomputed;
use crate::types::{DOUBLE, INT};

pub const FUNCTIONS: &[Definition] = &[
    define("row_number()", "The row's number in its partition, from 1.", |_| {
        counted(row_number::row_number_udwf(), vec![])
    }),
    define("rank(...)", "1 more than the number of rows that come before, ties aside. Arguments mean nothing.", |_| {
        counted(rank::rank_udwf(), vec![])
    }),
    define("dense_rank(...)", "The rank, with no gaps after ties.", |_| counted(rank::dense_rank_udwf(), vec![])),
    define("percent_rank(...)", "The rank, from 0 to 1.", |_| {
        Ok(window(rank::percent_rank_udwf(), vec![], false, DOUBLE))
    }),
    define("cume_dist()", "The share of rows that do not come after this one.", |_| {
        Ok(window(cume_dist::cume_dist_udwf(), vec![], false, DOUBLE))
    }),
    define("ntile([buckets = 1])", "Which of so many even buckets the row falls in.", |mut call| {
        counted(ntile::ntile_udwf(), vec![positive(&mut call, 0)?])
    }),
    define("lag(x[, rows = 1[, default]])", "x from so many rows before, or the default.", |call| shifted(call, -1)),
    define("lead(x[, rows = 1[, default]])", "x from so many rows after, or the default.", |call| shifted(call, 1)),
    define("nth_value(x, n)", "x from the frame's n-th row.", |mut call| {
        let (n, value) = (positive(&mut call, 1)?, call.take(0));
        Ok(window(nth_value::nth_value_udwf(), vec![value.expr, n], call.ignores_nulls(), value.data_type))
    }),
];

fn window(function: Arc<WindowUDF>, arguments: Vec<Expr>, ignores_nulls: bool, returns: DataType) -> Typed {
    let mut call = WindowFunction::new(function, arguments);
    call.params.null_treatment = ignores_nulls.then_some(NullTreatment::IgnoreNulls);
    Typed::new(call.into(), returns)
}

/// DataFusion counts in unsigned integers.
fn counted(function: Arc<WindowUDF>, arguments: Vec<Expr>) -> Result<Typed> {
    Ok(Typed::new(cast(window(function, arguments, false, DataType::UInt64).expr, INT), INT))
}

fn positive(call: &mut Call, position: usize) -> Result<Expr> {
    match call.constant_int(position)? {
        Some(number @ 1..) => Ok(lit(i64::from(number))),
        _ => plan_err!("Argument {} of {} must be at least 1", position + 1, call.name),
    }
}

fn shifted(mut call: Call, direction: i64) -> Result<Typed> {
    let Some(rows) = call.constant_int(1)? else { return plan_err!("The offset of {} cannot be NULL", call.name) };
    let (context, ignores_nulls, value) = (call.context, call.ignores_nulls(), call.take(0));
    let shift = |value: Typed| match i64::from(rows) * direction {
        0 => value,
        ahead @ 1.. => window(lead_lag::lead_udwf(), vec![value.expr, lit(ahead)], ignores_nulls, value.data_type),
        ahead => window(lead_lag::lag_udwf(), vec![value.expr, lit(-ahead)], ignores_nulls, value.data_type),
    };
    if call.count() == 2 {
        return Ok(shift(value));
    }
    if !value.data_type.is_null() {
        call.coerce(2, &value.data_type)?;
    }
    // DataFusion's own default must be a constant, so a second call says whether there is such a row.
    let marker = if ignores_nulls { value.clone() } else { Typed::literal(true) };
    context.call("nvl2", [shift(marker), shift(value), call.take(2)])
}

/// The aggregate as a call that can be given a window.
pub fn over_window(AggregateFunction { func, params }: AggregateFunction) -> Result<WindowFunction> {
    if !params.order_by.is_empty() {
        return not_impl_err!("WITHIN GROUP together with OVER");
    }
    let mut call = match func.name() {
        "first_value" | "last_value" if params.filter.is_some() => {
            return not_impl_err!("FILTER on first or last with OVER");
        }
        "first_value" => WindowFunction::new(nth_value::first_value_udwf(), params.args),
        "last_value" => WindowFunction::new(nth_value::last_value_udwf(), params.args),
        _ => WindowFunction::new(func, params.args),
    };
    (call.params.filter, call.params.distinct, call.params.null_treatment) =
        (params.filter, params.distinct, params.null_treatment);
    Ok(call)
}

/// Has a function hold the details that a plan would lose on its way to a cluster.
pub fn self_contained(mut call: WindowFunction) -> WindowFunction {
    let ignores_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
    if let WindowFunctionDefinition::WindowUDF(function) = &mut call.fun
        && (ignores_nulls || matches!(function.reverse_expr(), ReversedUDWF::Reversed(_)))
    {
        *function = Picking { function: Arc::clone(function), ignores_nulls, is_reversed: false }.into_function();
    }
    call
}

/// Has an aggregate computed afresh for each frame, unless it can take back exactly the rows that leave one.
pub fn made_exact(mut call: WindowFunction, argument: Option<&DataType>) -> WindowFunction {
    if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
        && !call.params.window_frame.is_ever_expanding()
    {
        let is_exact = argument.is_some_and(|argument| !argument.is_floating() && !argument.is_nested());
        if call.params.distinct || !is_exact || !["count", "sum", "min", "max"].contains(&function.name()) {
            *function = recomputed(Arc::clone(function));
        }
    }
    call
}
