//! Functions that take a lambda.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, interleave, take};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::{Result, exec_err, plan_err};
use itertools::Itertools;

use super::array::of_array;
use super::structs::{field_at, record};
use crate::call::Call;
use crate::kernel::Batch;
use crate::lambda::Lambda;
use crate::pool::Items;
use crate::registry::{Definition, define};
use crate::rows::List;
use crate::types::{self, BOOLEAN, INT};
use crate::{Typed, nested, wider_type};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "transform(array, lambda)",
        "The lambda's result for each item, which may also be given its index.",
        |call| transform(&call, first(&call), |item| call.apply(1, item, 1)),
    ),
    define(
        "filter(array, lambda)",
        "The items for which the lambda is true. It may also be given their index.",
        |call| keep(&call, first(&call), |item| call.apply(1, item, 1)),
    ),
    define("exists(array, lambda)", "Whether the lambda is true for any item.", |call| {
        each(
            &call,
            first(&call),
            |item| condition(&call, call.apply(1, &item[..1], 1)?),
            |_| BOOLEAN,
            |lists, tests| any(lists, tests, true),
        )
    }),
    define("forall(array, lambda)", "Whether the lambda is true for every item.", |call| {
        each(
            &call,
            first(&call),
            |item| condition(&call, call.apply(1, &item[..1], 1)?),
            |_| BOOLEAN,
            |lists, tests| any(lists, tests, false),
        )
    }),
    define(
        "zip_with(a, b, lambda)",
        "The lambda's result for the items at each position. NULLs pad the shorter array.",
        |call| {
            let pairs = call.context.call("arrays_zip", call.arguments[..2].to_vec())?;
            transform(&call, pairs, |pair| call.apply(2, &halves(&pair[0])?, 2))
        },
    ),
    define(
        "aggregate reduce(array, start, merge_lambda[, finish_lambda])",
        "The items merged one by one into a value, and then finished.",
        aggregate,
    ),
    define(
        "array_sort(array[, lambda])",
        "The items in order, with NULLs last, or as a lambda that gives -1, 0 or 1 orders them.",
        sort,
    ),
    define("map_filter(map, lambda)", "The entries for whose key and value the lambda is true.", |call| {
        let kept = keep(&call, entries(&call)?, |pair| call.apply(1, &halves(&pair[0])?, 2))?;
        call.context.call("map_from_entries", [kept])
    }),
    define(
        "transform_keys(map, lambda)",
        "The map with each key replaced by the lambda's result for the entry.",
        |call| replace(call, 0),
    ),
    define(
        "transform_values(map, lambda)",
        "The map with each value replaced by the lambda's result for the entry.",
        |call| replace(call, 1),
    ),
    define(
        "map_zip_with(a, b, lambda)",
        "For each key of either map, the lambda's result for it and both values.",
        |call| {
            let context = call.context;
            let keys = |map: &Typed| context.call("map_keys", [map.clone()]);
            context.share(first(&call), |a| {
                context.share(call.arguments[1].clone(), |b| {
                    let pairs = transform(&call, context.call("array_union", [keys(&a)?, keys(&b)?])?, |key| {
                        let [key, a, b] =
                            [key[0].clone(), context.part(a, key[0].clone())?, context.part(b, key[0].clone())?];
                        Ok(record([("key", key.clone()), ("value", call.apply(2, &[key, a, b], 3)?)]))
                    });
                    context.call("map_from_entries", [pairs?])
                })
            })
        },
    ),
];

fn first(call: &Call) -> Typed {
    call.arguments[0].clone()
}

fn entries(call: &Call) -> Result<Typed> {
    call.entry_types(0)?;
    call.context.call("map_entries", [first(call)])
}

fn halves(pair: &Typed) -> Result<[Typed; 2]> {
    Ok([field_at(pair.clone(), 0)?, field_at(pair.clone(), 1)?])
}

fn condition(call: &Call, test: Typed) -> Result<Typed> {
    match test.data_type {
        BOOLEAN | DataType::Null => call.context.cast(test, &BOOLEAN),
        other => plan_err!("The lambda of {} must give a boolean, not {}", call.name, types::name(&other)),
    }
}

/// Runs `body` on each item and its index, for all rows at once. `finish` is given the arrays and the results.
fn each(
    call: &Call,
    array: Typed,
    body: impl FnOnce(&[Typed]) -> Result<Typed>,
    returns: impl FnOnce(DataType) -> DataType,
    finish: fn(&ListArray, ArrayRef) -> Result<ArrayRef>,
) -> Result<Typed> {
    let mut call = call.with([array]);
    let parameters = [call.item_type(0)?, INT];
    let arguments = std::mem::take(&mut call.arguments);
    call.with_lambda((arguments, &parameters), body, returns, move |batch, lambda| {
        let lists = nested::compact(batch.column(0)?.as_list())?;
        let places = (0..batch.rows).flat_map(|row| (0..lists.value_length(row)).map(move |index| (row as u32, index)));
        let (owners, indexes): (Vec<_>, Vec<_>) = places.unzip();
        finish(
            &lists,
            lambda.run(vec![lists.values().clone(), Arc::new(Int32Array::from(indexes))], batch, &owners.into())?,
        )
    })
}

pub fn transform(call: &Call, array: Typed, body: impl FnOnce(&[Typed]) -> Result<Typed>) -> Result<Typed> {
    each(call, array, body, types::list, nested::list_like)
}

fn keep(call: &Call, array: Typed, test: impl FnOnce(&[Typed]) -> Result<Typed>) -> Result<Typed> {
    let returns = types::list(call.with([array.clone()]).item_type(0)?);
    each(
        call,
        array,
        |item| condition(call, test(item)?),
        |_| returns,
        |lists, tests| {
            let tests = tests.as_boolean();
            let kept = |bounds: &[i32]| {
                (bounds[0] as usize..bounds[1] as usize).filter(|n| tests.is_valid(*n) && tests.value(*n)).count()
            };
            nested::list(
                OffsetBuffer::from_lengths(lists.offsets().windows(2).map(kept)),
                filter(lists.values(), tests)?,
                lists.nulls().cloned(),
            )
        },
    )
}

/// `decisive` if any test gives it, else NULL if any test is NULL, else the opposite.
fn any(lists: &ListArray, tests: ArrayRef, decisive: bool) -> Result<ArrayRef> {
    let tests = tests.as_boolean().iter().collect_vec();
    let answers = lists.offsets().windows(2).enumerate().map(|(row, bounds)| {
        match &tests[bounds[0] as usize..bounds[1] as usize] {
            own if own.contains(&Some(decisive)) => Some(decisive),
            own => (lists.is_valid(row) && !own.contains(&None)).then_some(!decisive),
        }
    });
    Ok(Arc::new(answers.collect::<BooleanArray>()))
}

fn replace(call: Call, side: usize) -> Result<Typed> {
    let pairs = transform(&call, entries(&call)?, |pair| {
        let mut pair = halves(&pair[0])?;
        pair[side] = call.apply(1, &pair, 2)?;
        Ok(record(["key", "value"].into_iter().zip(pair)))
    });
    call.context.call("map_from_entries", [pairs?])
}

fn aggregate(mut call: Call) -> Result<Typed> {
    let parameters = [call.type_of(1).clone(), call.item_type(0)?];
    let (context, state) = (call.context, &parameters[0]);
    let merge = |parameters: &[Typed]| match call.apply(2, parameters, 2)? {
        merged if wider_type(&merged.data_type, state).as_ref() == Some(state) => context.cast(merged, state),
        merged => plan_err!(
            "{} starts with {}, but its lambda gives {}",
            call.name,
            types::name(state),
            types::name(&merged.data_type)
        ),
    };
    let merged = call.with_lambda((call.arguments[..2].to_vec(), &parameters), merge, |same| same, fold)?;
    if call.count() == 3 {
        return Ok(merged);
    }
    let finished = context.share(merged, |merged| call.apply(3, &[merged], 1))?;
    context.call("nvl2", [first(&call), finished.clone(), Typed::null(&finished.data_type)?])
}

/// Merges the first items of all rows, then the second, and so on.
fn fold(batch: &Batch, merge: &Lambda) -> Result<ArrayRef> {
    let lists = nested::compact(batch.column(0)?.as_list())?;
    let mut steps = vec![arrow::array::new_null_array(batch.returns, 1), batch.column(1)?];
    // Where each row's latest value is.
    let mut latest = (0..batch.rows).map(|row| if lists.is_valid(row) { (1, row) } else { (0, 0) }).collect_vec();
    let mut rows = (0..batch.rows).collect_vec();
    for index in 0.. {
        rows.retain(|row| lists.value_length(*row) > index);
        if rows.is_empty() {
            break;
        }
        let picks =
            |pick: &dyn Fn(usize) -> usize| UInt32Array::from_iter_values(rows.iter().map(|row| pick(*row) as u32));
        let states = take(&steps[steps.len() - 1], &picks(&|row| latest[row].1), None)?;
        let items = take(lists.values(), &picks(&|row| (lists.offsets()[row] + index) as usize), None)?;
        steps.push(merge.run(vec![states, items], batch, &picks(&|row| row))?);
        rows.iter().enumerate().for_each(|(place, row)| latest[*row] = (steps.len() - 1, place));
    }
    Ok(interleave(&steps.iter().map(AsRef::as_ref).collect_vec(), &latest)?)
}

fn sort(mut call: Call) -> Result<Typed> {
    if call.count() == 1 {
        return rows!(of_array(call)?.comparing()?; pool; |items: Items| {
            List(items.sorted_by_key(|item| (pool.is_null(*item), pool.key(*item))))
        });
    }
    let parameters = [call.item_type(0)?, call.item_type(0)?];
    let compare = |pair: &[Typed]| match call.apply(1, pair, 2)? {
        order if order.data_type == INT => Ok(order),
        other => plan_err!("The lambda of array_sort must give an int, not {}", types::name(&other.data_type)),
    };
    call.with_lambda((vec![first(&call)], &parameters), compare, |_| call.type_of(0).clone(), sort_by)
}

/// By binary insertion, which is stable and ends even if the lambda contradicts itself.
fn sort_by(batch: &Batch, compare: &Lambda) -> Result<ArrayRef> {
    let (lists, mut picks) = (nested::compact(batch.column(0)?.as_list())?, Vec::<u32>::new());
    for (row, bounds) in lists.offsets().windows(2).enumerate() {
        for item in bounds[0] as u32..bounds[1] as u32 {
            let (mut low, mut high) = (bounds[0] as usize, picks.len());
            while low < high {
                let middle = low.midpoint(high);
                let pair = [item, picks[middle]].map(|pick| lists.values().slice(pick as usize, 1));
                match compare
                    .run(pair.into(), batch, &vec![row as u32].into())?
                    .as_primitive::<Int32Type>()
                    .iter()
                    .next()
                    .flatten()
                {
                    Some(..0) => high = middle,
                    Some(_) => low = middle + 1,
                    None => return exec_err!("The lambda of array_sort gave NULL"),
                }
            }
            picks.insert(low, item);
        }
    }
    nested::list_like(&lists, take(lists.values(), &UInt32Array::from(picks), None)?)
}
