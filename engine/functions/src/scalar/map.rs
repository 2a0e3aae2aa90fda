//! Functions on maps.

use std::rc::Rc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};
use itertools::Itertools;

use super::regex::split;
use crate::call::Call;
use crate::coercion::{casts_implicitly, wider_type_of_kind};
use crate::java_regex::JavaRegex;
use crate::kernel::Batch;
use crate::pool::{Item, Items};
use crate::registry::{Definition, define};
use crate::rows::{List, ok};
use crate::{Typed, nested, types};

pub const FUNCTIONS: &[Definition] = &[
    define("map(...)", "A map of the keys and values, which are given in turn.", |call| {
        if call.count() % 2 == 1 {
            return plan_err!("map takes keys and values in turn, so it cannot take {} arguments", call.count());
        }
        let (keys, values): (Vec<_>, Vec<_>) = call.arguments.into_iter().tuples().unzip();
        call.context.call("map_from_arrays", [call.context.call("array", keys)?, call.context.call("array", values)?])
    }),
    define("map_from_arrays(keys, values)", "A map of the keys and the values at the same positions.", |mut call| {
        call.item_type(0)?;
        call.item_type(1)?;
        call.require_orderable(0)?;
        call.kernel(from_arrays)
    }),
    define(
        "map_from_entries(pairs)",
        "A map from an array of structs, each a key and its value.",
        |mut call| match call.item_type(0)? {
            DataType::Struct(pair) if pair.len() == 2 && types::is_orderable(pair[0].data_type()) => {
                call.kernel(from_entries)
            }
            _ => Err(call.wrong_type(0, "an array of structs with two fields")),
        },
    ),
    define("map_entries(map)", "An array of structs, each a key and its value.", |call| {
        call.entry_types(0)?;
        call.kernel(|batch| nested::entries(batch.column(0)?.as_map()))
    }),
    define("map_keys(map)", "The keys, as an array.", |call| side(call, 0)),
    define("map_values(map)", "The values, as an array.", |call| side(call, 1)),
    define("map_contains_key(map, key)", "Whether the map has the key.", |mut call| {
        call.arguments[0] = call.context.call("map_keys", [call.take(0)])?;
        call.forward("array_contains")
    }),
    define("map_concat(map, ...)", "One map with the entries of all. A key may be in only one.", |mut call| {
        call.unify()?;
        let entries: Vec<_> =
            call.arguments.into_iter().map(|map| call.context.call("map_entries", [map])).try_collect()?;
        call.context.call("map_from_entries", [call.context.call("concat", entries)?])
    }),
    define(
        "str_to_map(text[, between_pairs = ','[, in_pair = ':']])",
        "A map from text, split by two regular expressions.",
        |call| {
            let side = |index: usize| {
                let mut call = call.with(call.arguments.clone());
                call.note(&index);
                rows!(call; |text: &str, between: Rc<JavaRegex>, within: Rc<JavaRegex>| {
                    let part = |pair| ok(split(pair, &within, 2)?.get(index).copied());
                    split(text, &between, -1)?.into_iter().map(part).collect::<Result<Vec<_>>>().map(List)
                })
            };
            call.context.call("map_from_arrays", [side(0)?, side(1)?])
        },
    ),
];

fn side(call: Call, index: usize) -> Result<Typed> {
    call.entry_types(0)?;
    call.kernel(move |batch| {
        let column = batch.column(0)?;
        let map = column.as_map();
        nested::list(map.offsets().clone(), map.entries().column(index).clone(), map.nulls().cloned())
    })
}

pub fn value_at(mut call: Call) -> Result<Typed> {
    let (key, value) = call.entry_types(0)?;
    let common = wider_type_of_kind(&key, call.type_of(1))
        .or_else(|| casts_implicitly(call.type_of(1), &key).then(|| key.clone()));
    let common = common.ok_or_else(|| call.wrong_type(1, &types::name(&key)))?;
    call.cast(0, &types::map(common.clone(), value))?;
    call.cast(1, &common)?;
    rows!(call.comparing()?; pool; |keys: Items, wanted: Item| {
        keys.clone().find(|key| pool.key(*key) == pool.key(wanted.0))
    })
}

fn from_arrays(batch: &Batch) -> Result<ArrayRef> {
    let columns = batch.columns()?;
    let nulls = NullBuffer::union(columns[0].nulls(), columns[1].nulls());
    let present = |column: &ArrayRef| {
        let lists = column.as_list::<i32>();
        nested::compact(nested::list(lists.offsets().clone(), lists.values().clone(), nulls.clone())?.as_list())
    };
    let (keys, values) = (present(&columns[0])?, present(&columns[1])?);
    if keys.offsets() != values.offsets() {
        return exec_err!("A map needs as many values as keys");
    }
    let pairs = nested::record(
        [("key", keys.values().clone()), ("value", values.values().clone())],
        None,
        keys.values().len(),
    )?;
    nested::map(nested::list_like(&keys, pairs)?.as_list())
}

fn from_entries(batch: &Batch) -> Result<ArrayRef> {
    let column = batch.column(0)?;
    let lists = column.as_list::<i32>();
    let is_whole = |row| {
        lists.is_valid(row)
            && (lists.offsets()[row]..lists.offsets()[row + 1]).all(|n| lists.values().is_valid(n as usize))
    };
    nested::map(
        nested::list(lists.offsets().clone(), lists.values().clone(), Some((0..batch.rows).map(is_whole).collect()))?
            .as_list(),
    )
}
