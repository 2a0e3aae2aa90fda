//! Functions that compare the items of arrays.

use std::collections::HashSet;

use datafusion::common::Result;
use itertools::Itertools;

use super::array::{of_array, with_item};
use crate::call::Call;
use crate::coercion::wider_type_of_kind;
use crate::pool::{Item, Items, Pool};
use crate::registry::{Definition, define};
use crate::rows::List;
use crate::types;

pub const FUNCTIONS: &[Definition] = &[
    define("array_contains(array, x)", "Whether x is an item. NULL if it is not, but an item is NULL.", |call| {
        rows!(with_item(call, 1)?.comparing()?; pool; |items: Items, x: Item| {
            let is_found = position(pool, items.clone(), x)? > 0;
            (is_found || !has_null(pool, items)).then_some(is_found)
        })
    }),
    define(
        "array_position(array, x)",
        "Where x first is, from 1, or 0.",
        |call| rows!(with_item(call, 1)?.comparing()?; pool; |items: Items, x: Item| position(pool, items, x)),
    ),
    define("array_remove(array, x)", "The array without the items that equal x.", |call| {
        rows!(with_item(call, 1)?.comparing()?; pool; |items: Items, x: Item| {
            (!pool.is_null(x.0)).then_some(List(items.filter(move |item| pool.key(*item) != pool.key(x.0))))
        })
    }),
    define(
        "array_distinct(array)",
        "The array without repeats.",
        |call| rows!(of_array(call)?.comparing()?; pool; |items: Items| distinct(pool, items)),
    ),
    define(
        "array_union(a, b)",
        "The items in either array, without repeats.",
        |call| rows!(of_two(call)?; pool; |a: Items, b: Items| distinct(pool, a.chain(b))),
    ),
    define(
        "array_intersect(a, b)",
        "The items in both arrays, without repeats.",
        |call| rows!(of_two(call)?; pool; |a: Items, b: Items| distinct(pool, a.filter(is_among(pool, b, true)))),
    ),
    define(
        "array_except(a, b)",
        "The items in a and not in b, without repeats.",
        |call| rows!(of_two(call)?; pool; |a: Items, b: Items| distinct(pool, a.filter(is_among(pool, b, false)))),
    ),
    define("arrays_overlap(a, b)", "Whether the arrays share an item. NULL if only a NULL could be one.", |call| {
        rows!(of_two(call)?; pool; |a: Items, b: Items| {
            let is_shared = a.clone().filter(is_among(pool, b.clone(), true)).any(|item| !pool.is_null(item));
            let is_sure = is_shared || a.is_empty() || b.is_empty() || !(has_null(pool, a) || has_null(pool, b));
            is_sure.then_some(is_shared)
        })
    }),
    define("array_min(array)", "The smallest item that is not NULL.", |call| {
        rows!(of_array(call)?.comparing()?; pool; |items: Items| {
            items.filter(|item| !pool.is_null(*item)).min_by_key(|item| pool.key(*item))
        })
    }),
    define("array_max(array)", "The largest item that is not NULL.", |call| {
        rows!(of_array(call)?.comparing()?; pool; |items: Items| {
            items.filter(|item| !pool.is_null(*item)).max_by_key(|item| pool.key(*item))
        })
    }),
    define("sort_array(array[, ascending = true])", "The items in order, with NULL as the smallest.", |call| {
        rows!(of_array(call)?.comparing()?; pool; |items: Items, is_ascending: bool| {
            List(items.sorted_by(|a, b| {
                let order = pool.key(*a).cmp(&pool.key(*b));
                if is_ascending { order } else { order.reverse() }
            }))
        })
    }),
];

fn of_two(mut call: Call) -> Result<Call> {
    let (first, second) = (call.item_type(0)?, call.item_type(1)?);
    let common =
        wider_type_of_kind(&first, &second).ok_or_else(|| call.wrong_type(1, &types::name(call.type_of(0))))?;
    (0..2).try_for_each(|position| call.cast(position, &types::list(common.clone())))?;
    call.comparing()
}

fn has_null(pool: &Pool, mut items: Items) -> bool {
    items.any(|item| pool.is_null(item))
}

fn position(pool: &Pool, mut items: Items, Item(x): Item) -> Option<i64> {
    (!pool.is_null(x)).then(|| items.position(|item| pool.key(item) == pool.key(x)).map_or(0, |index| index as i64 + 1))
}

fn distinct(pool: &Pool, items: impl Iterator<Item = u32>) -> List<Vec<u32>> {
    List(items.unique_by(|item| pool.key(*item)).collect())
}

fn is_among(pool: &Pool, items: Items, wanted: bool) -> impl Fn(&u32) -> bool {
    let keys: HashSet<_> = items.map(|item| pool.key(item)).collect();
    move |item| keys.contains(&pool.key(*item)) == wanted
}
