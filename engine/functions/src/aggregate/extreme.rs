//! Aggregates that pick one value.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, UInt32Array};
use arrow::compute::take;
use datafusion::common::Result;
use datafusion::functions_aggregate::first_last::{first_value_udaf, last_value_udaf};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{AggregateUDF, Expr};

use crate::Typed;
use crate::call::Call;
use crate::kernel::Kernel;
use crate::pool::converter;
use crate::registry::{Definition, define};
use crate::types::BINARY;

pub const FUNCTIONS: &[Definition] = &[
    define("min(x)", "The smallest value.", |call| extreme(call, min_udaf())),
    define("max(x)", "The largest value. NaN is larger than any number.", |call| extreme(call, max_udaf())),
    define("min_by(x, key)", "x from the row with the smallest key.", |call| by_key(call, min_udaf())),
    define("max_by(x, key)", "x from the row with the largest key.", |call| by_key(call, max_udaf())),
    define("first first_value any_value(x[, ignore_nulls = false])", "x from the first row.", |call| {
        at_end(call, first_value_udaf())
    }),
    define("last last_value(x[, ignore_nulls = false])", "x from the last row.", |call| {
        at_end(call, last_value_udaf())
    }),
];

fn extreme(mut call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    call.clauses.is_distinct = false;
    let value = call.arguments[0].clone();
    if value.data_type.is_nested() || value.data_type.is_null() {
        return by_key(call, function);
    }
    if !value.data_type.is_floating() {
        return call.require_orderable(0).map(|()| call.reduce(function, value));
    }
    // DataFusion's answer with NaN or infinity depends on the order of the rows. These integers sort as the floats do.
    let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let picked = call.reduce(function, rows!(call.with([value]); |x: f64| flip(x.to_bits() as i64))?);
    call.context.cast(rows!(call.with([picked]); |bits: i64| f64::from_bits(flip(bits) as u64))?, call.type_of(0))
}

/// Picks among bytes that begin with the key, and from which the value can be read back.
fn by_key(mut call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    call.clauses.is_distinct = false;
    call.require_orderable(call.count() - 1)?;
    call.arguments.reverse();
    let types: Vec<_> = call.arguments.iter().map(|argument| argument.data_type.clone()).collect();
    let encoded = Kernel::new("row_bytes", BINARY, |batch| {
        let columns = batch.columns()?;
        let rows = converter(columns.iter().map(Array::data_type))?.convert_columns(&columns)?;
        Ok(Arc::new(
            (0..batch.rows).map(|row| batch[0].valid(row).map(|_| rows.row(row).data())).collect::<BinaryArray>(),
        ))
    });
    let picked = call.reduce(function, call.place(encoded, call.arguments.clone()));
    let decoded = Kernel::new(call.name, types[types.len() - 1].clone(), move |batch| {
        let (converter, column, mut next) = (converter(&types)?, batch.column(0)?, 0..);
        let (parser, bytes) = (converter.parser(), column.as_binary::<i32>());
        let columns = converter.convert_rows(bytes.iter().flatten().map(|row| parser.parse(row)))?;
        Ok(take(
            &columns[types.len() - 1],
            &bytes.iter().map(|row| row.and_then(|_| next.next())).collect::<UInt32Array>(),
            None,
        )?)
    });
    Ok(call.place(decoded, [picked]))
}

fn at_end(mut call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    call.clauses.is_distinct = false;
    let ignores_nulls = call.ignores_nulls() | call.constant_flag(1)?;
    let mut picked = call.reduce(function, call.arguments[0].clone());
    if let Expr::AggregateFunction(inner) = &mut picked.expr {
        inner.params.null_treatment = ignores_nulls.then_some(NullTreatment::IgnoreNulls);
    }
    Ok(picked)
}
