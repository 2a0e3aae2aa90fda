//! Aggregates of BITMAP and HLL values. A repeated input changes none of them, so DISTINCT has nothing to do.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::AggregateUDF;

use super::merge::{Intersection, merging};
use crate::call::Call;
use crate::registry::{Definition, define};
use crate::scalar::coerce_to_whole;
use crate::types::{BITMAP, HLL};
use crate::{Bitmap, Hll, Typed};

pub const FUNCTIONS: &[Definition] = &[
    define("bitmap_union(bitmap)", "The elements that any set has.", union),
    define("bitmap_intersect(bitmap)", "The elements that all sets have. NULLs are passed over.", |mut call| {
        call.coerce(0, &BITMAP)?;
        Ok(merged(call, merging::<Intersection>()))
    }),
    define("bitmap_agg(x)", "The set of the whole numbers.", |mut call| {
        coerce_to_whole(&mut call, 0)?;
        Ok(Typed::new(merged(call, merging::<Bitmap>()).expr, BITMAP))
    }),
    define("bitmap_union_count(bitmap)", "The number of elements that any set has.", union_count),
    define("bitmap_union_int(x)", "The number of distinct whole numbers.", |mut call| {
        if !call.type_of(0).is_integer() {
            coerce_to_whole(&mut call, 0)?;
        }
        call.clauses.is_distinct = true;
        super::total::count(call)
    }),
    define(
        "intersect_count(bitmap, key, value, ...)",
        "The number of elements that are, for each value, in a set whose key equals it.",
        intersect_count,
    ),
    define("hll_union hll_raw_agg(hll)", "The sketch of all the sketches' values.", hll_union),
    define("hll_union_agg(hll)", "The estimated number of distinct values in all the sketches.", hll_union_count),
];

fn merged(mut call: Call, function: Arc<AggregateUDF>) -> Typed {
    call.clauses.is_distinct = false;
    call.reduce(function, call.arguments[0].clone())
}

fn union(mut call: Call) -> Result<Typed> {
    call.coerce(0, &BITMAP)?;
    Ok(merged(call, merging::<Bitmap>()))
}

pub fn union_count(call: Call) -> Result<Typed> {
    call.context.call("bitmap_count", [union(call)?])
}

fn hll_union(mut call: Call) -> Result<Typed> {
    call.coerce(0, &HLL)?;
    Ok(merged(call, merging::<Hll>()))
}

pub fn hll_union_count(call: Call) -> Result<Typed> {
    call.context.call("hll_cardinality", [hll_union(call)?])
}

fn intersect_count(mut call: Call) -> Result<Typed> {
    call.coerce(0, &BITMAP)?;
    let (context, set, key) = (call.context, &call.arguments[0], &call.arguments[1]);
    let union_for = |value: &Typed| {
        let matches = context.call("=", [key.clone(), value.clone()])?;
        union(call.with([context.call("if", [matches, set.clone(), Typed::null(&BITMAP)?])?]))
    };
    let unions = call.arguments[2..].iter().map(union_for);
    // As a balanced tree, so that a long list of values does not make a deep expression.
    let common = itertools::Itertools::tree_reduce(unions, |a, b| context.call("bitmap_and", [a?, b?]));
    context.call("bitmap_count", common.transpose()?)
}
