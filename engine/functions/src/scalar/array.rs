//! Functions that make arrays and pick from them.

use std::iter::{once, repeat_n};

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::session::generator;
use crate::call::Call;
use crate::coercion::wider_type_of_kind;
use crate::kernel::{Batch, check_size};
use crate::pool::{Item, Items};
use crate::registry::{Definition, define};
use crate::rows::{List, ok};
use crate::types::{self, STRING};
use crate::{Typed, nested};

pub const FUNCTIONS: &[Definition] = &[
    define("array(...)", "An array of the arguments.", |mut call| call.unify().and_then(|_| call.kernel(array))),
    define("size cardinality(collection)", "The number of items in an array or map, or -1 for NULL.", |mut call| {
        if call.entry_types(0).is_err() {
            call.item_type(0)?;
        }
        rows!(call; |items: Option<Items>| items.map_or(-1, |items| items.len() as i32))
    }),
    define(
        "array_size(array)",
        "The number of items.",
        |call| rows!(of_array(call)?; |items: Items| items.len() as i32),
    ),
    define(
        "get(array, index)",
        "The item at an index from 0, or NULL.",
        |call| rows!(of_array(call)?; pool; |items: Items, index: i32| items.clone().nth(index.try_into().ok()?)),
    ),
    define(
        "element_at try_element_at(collection, key)",
        "An array's item from 1, or from its end if negative, or a map's value.",
        |call| {
            if call.entry_types(0).is_ok() {
                return super::map::value_at(call);
            }
            rows!(of_array(call)?; pool; |items: Items, position: i32| {
                ok(start_of(&items, position)?.and_then(|index| items.clone().nth(index)))
            })
        },
    ),
    define(
        "slice(array, start, length)",
        "So many items from a position, which counts from the end if negative.",
        |call| {
            rows!(of_array(call)?; pool; |items: Items, start: i32, length: i32| {
                if length < 0 {
                    return exec_err!("A slice cannot have the length {length}");
                }
                Ok(List(items.clone().skip(start_of(&items, start)?.unwrap_or(usize::MAX)).take(length as usize)))
            })
        },
    ),
    define("array_repeat(x, count)", "An array of x, so many times.", |call| {
        rows!(call; pool; |item: Item, count: i32| {
            check_size(count.max(0) as usize).map(|count| List(repeat_n(item.0, count)))
        })
    }),
    define(
        "array_append(array, x)",
        "The array with x at its end.",
        |call| rows!(with_item(call, 1)?; pool; |items: Items, item: Item| List(items.chain(once(item.0)))),
    ),
    define(
        "array_prepend(array, x)",
        "The array with x at its start.",
        |call| rows!(with_item(call, 1)?; pool; |items: Items, item: Item| List(once(item.0).chain(items))),
    ),
    define("array_insert(array, position, x)", "The array with x at a position. NULLs fill any gap.", |call| {
        rows!(with_item(call, 2)?; pool; |items: Items, position: i32, item: Item| {
            insert(items, position, item)
        })
    }),
    define(
        "array_compact(array)",
        "The array without its NULLs.",
        |call| rows!(of_array(call)?; pool; |items: Items| List(items.filter(|item| !pool.is_null(*item)))),
    ),
    define("shuffle(array[, seed])", "The items in a random order.", |mut call| {
        let random = generator(&mut call, 1)?;
        rows!(of_array(call)?.keep(1).volatile(true); pool; |items: Items| {
            let mut picks = items.collect_vec();
            random.lock().shuffle(&mut picks);
            List(picks)
        })
    }),
    define("flatten(arrays)", "The items of all the arrays in an array. NULL if one of those is NULL.", |mut call| {
        match call.item_type(0)? {
            DataType::List(_) => call.kernel(flatten),
            _ => Err(call.wrong_type(0, "an array of arrays")),
        }
    }),
    define("arrays_zip(array, ...)", "An array of structs, each with the items at one position.", |mut call| {
        (0..call.count()).try_for_each(|position| call.item_type(position).map(drop))?;
        let name =
            |position: usize| call.clauses.names.get(position).cloned().flatten().unwrap_or(position.to_string());
        let names = (0..call.count()).map(name).collect_vec();
        call.note(&names);
        call.kernel(move |batch| zip(batch, &names))
    }),
    define(
        "array_join(array, separator[, for_null])",
        "The items as text, joined. NULLs are left out, unless given a text.",
        |mut call| {
            call.coerce(0, &types::list(STRING))?;
            let (context, separator) = (call.context, call.arguments.remove(1));
            context.share(call.take(0), |mut items| {
                let mut is_missing = Typed::boolean(items.expr.clone().is_null());
                if call.count() == 2 {
                    is_missing.expr = is_missing.expr.or(call.arguments[1].expr.clone().is_null());
                    call.arguments[0] = items;
                    call.coerce(1, &STRING)?;
                    items = rows!(call; pool; |items: Items, other: Item| {
                        List(items.map(move |item| if pool.is_null(item) { other.0 } else { item }))
                    })?;
                }
                context.call("if", [is_missing, Typed::null(&STRING)?, context.call("concat_ws", [separator, items])?])
            })
        },
    ),
];

pub fn of_array(mut call: Call) -> Result<Call> {
    call.item_type(0).map(|_| call)
}

/// Gives the array in the first argument and the value at `position` one item type.
pub fn with_item(mut call: Call, position: usize) -> Result<Call> {
    let item = call.item_type(0)?;
    let common = wider_type_of_kind(&item, call.type_of(position))
        .ok_or_else(|| call.wrong_type(position, &types::name(&item)))?;
    call.cast(0, &types::list(common.clone()))?;
    call.cast(position, &common).map(|()| call)
}

pub fn reverse(call: Call) -> Result<Typed> {
    rows!(call; pool; |items: Items| List(items.rev()))
}

/// The index of a position from 1, or from the end. `None` if it lies before the start.
fn start_of(items: &Items, position: i32) -> Result<Option<usize>> {
    match position {
        0 => exec_err!("Positions in an array count from 1, not 0"),
        1.. => Ok(Some(position as usize - 1)),
        _ => Ok(items.len().checked_sub(position.unsigned_abs() as usize)),
    }
}

fn insert(items: Items, position: i32, item: Item) -> Result<List<Vec<Option<u32>>>> {
    start_of(&items, position)?;
    let index = check_size(position.unsigned_abs() as usize)? - 1;
    let mut picks = items.map(Some).collect_vec();
    let turn = |picks: &mut [Option<u32>]| {
        if position < 0 {
            picks.reverse()
        }
    };
    turn(&mut picks);
    picks.resize(picks.len().max(index), None);
    picks.insert(index, Some(item.0));
    turn(&mut picks);
    Ok(List(picks))
}

fn array(batch: &Batch) -> Result<ArrayRef> {
    let picks = (0..batch.rows)
        .flat_map(|row| batch.operands.iter().enumerate().map(move |(n, operand)| (n, operand.position(row))));
    let items = match &batch.operands[..] {
        [] => new_empty_array(&DataType::Null),
        operands => {
            interleave(&operands.iter().map(|operand| operand.array.as_ref()).collect_vec(), &picks.collect_vec())?
        }
    };
    nested::list(OffsetBuffer::from_lengths(repeat_n(batch.operands.len(), batch.rows)), items, None)
}

fn flatten(batch: &Batch) -> Result<ArrayRef> {
    let outer = nested::compact(batch.column(0)?.as_list())?;
    let inner = outer.values().as_list::<i32>();
    let is_whole = |row| {
        outer.is_valid(row) && (outer.offsets()[row]..outer.offsets()[row + 1]).all(|n| inner.is_valid(n as usize))
    };
    let offsets = outer.offsets().iter().map(|offset| inner.offsets()[*offset as usize]).collect();
    nested::list(OffsetBuffer::new(offsets), inner.values().clone(), Some((0..batch.rows).map(is_whole).collect()))
}

fn zip(batch: &Batch, names: &[String]) -> Result<ArrayRef> {
    let columns = batch.columns()?;
    let lists = columns.iter().map(|column| column.as_list::<i32>()).collect_vec();
    let nulls = lists.iter().fold(None, |nulls, list| NullBuffer::union(nulls.as_ref(), list.nulls()));
    let lengths = (0..batch.rows)
        .map(|row| lists.iter().map(|list| list.value_length(row) as usize).max().unwrap_or(0))
        .collect_vec();
    let padded = |list: &arrow::array::ListArray| {
        let row_picks = |(bounds, length): (&[i32], &usize)| {
            (bounds[0] as u32..bounds[1] as u32).map(Some).pad_using(*length, |_| None)
        };
        take(list.values(), &list.offsets().windows(2).zip(&lengths).flat_map(row_picks).collect::<UInt32Array>(), None)
    };
    let fields: Vec<_> = lists.into_iter().map(padded).try_collect()?;
    let records = nested::record(names.iter().zip(fields), None, lengths.iter().sum())?;
    nested::list(OffsetBuffer::from_lengths(lengths), records, nulls)
}
