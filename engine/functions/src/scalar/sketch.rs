//! Functions on BITMAP and HLL values.

use std::rc::Rc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal256Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use itertools::Itertools;
use twox_hash::XxHash64;

use super::hash::standard_murmur3;
use super::transform;
use crate::call::Call;
use crate::kernel::check_size;
use crate::registry::{Definition, define};
use crate::rows::{List, Output};
use crate::sketch::element;
use crate::types::{BINARY, BITMAP, LARGEINT, STRING};
use crate::{Bitmap, Exact, Hll, Typed};

/// StarRocks's, so that sets built there and here can be compared.
const MURMUR_SEED: u32 = 104_729;

pub const FUNCTIONS: &[Definition] = &[
    define("to_bitmap(x)", "The set of one whole number, from 0 to 2^64 - 1.", |mut call| {
        coerce_to_whole(&mut call, 0)?;
        rows!(call; |x: i128| element(x).map(|x| Bitmap::from_iter([x])))
    }),
    define("bitmap_hash(text)", "The set of the text's 32-bit hash. Empty for NULL.", |call| {
        rows!(as_bytes(call)?; |bytes: Option<&[u8]>| {
            Bitmap::from_iter(bytes.map(|bytes| standard_murmur3(MURMUR_SEED, bytes).into()))
        })
    }),
    define("bitmap_hash64(text)", "The set of the text's 64-bit hash. Empty for NULL.", |call| {
        let hash = |bytes: &[u8]| XxHash64::oneshot(0, bytes);
        rows!(as_bytes(call)?; |bytes: Option<&[u8]>| Bitmap::from_iter(bytes.map(hash)))
    }),
    define("bitmap_empty()", "The empty set.", |_| {
        Ok(Typed::literal(ScalarValue::LargeBinary(Some(Bitmap::default().to_bytes()))))
    }),
    define(
        "bitmap_from_string(text)",
        "The set of the numbers between commas, or NULL if one is not valid.",
        rows!(|text: &str| match text.trim() {
            "" => Some(Bitmap::default()),
            text => text.split(',').map(|number| number.trim().parse::<u64>().ok()).collect::<Option<Bitmap>>(),
        }),
    ),
    define(
        "bitmap_to_string(bitmap)",
        "The elements in ascending order, between commas.",
        rows!(|set: Rc<Bitmap>| {
            let longest = set.0.max().and_then(u64::checked_ilog10).unwrap_or(0) as usize + 2;
            check_size((set.0.len() as usize).saturating_mul(longest)).map(|_| set.0.iter().join(","))
        }),
    ),
    define("bitmap_count(bitmap)", "The size of a BITMAP, 0 for NULL; or how many bits of a BINARY are set.", count),
    define(
        "bitmap_and(bitmap, other)",
        "The elements that both sets have.",
        rows!(|a: Rc<Bitmap>, b: Rc<Bitmap>| Bitmap(&a.0 & &b.0)),
    ),
    define(
        "bitmap_or(bitmap, other)",
        "The elements that either set has.",
        rows!(|a: Rc<Bitmap>, b: Rc<Bitmap>| Bitmap(&a.0 | &b.0)),
    ),
    define(
        "bitmap_xor(bitmap, other)",
        "The elements that exactly one set has.",
        rows!(|a: Rc<Bitmap>, b: Rc<Bitmap>| Bitmap(&a.0 ^ &b.0)),
    ),
    define(
        "bitmap_andnot(bitmap, other)",
        "The elements that only the first set has.",
        rows!(|a: Rc<Bitmap>, b: Rc<Bitmap>| Bitmap(&a.0 - &b.0)),
    ),
    define("bitmap_remove(bitmap, x)", "The set without x.", |mut call| {
        coerce_to_whole(&mut call, 1)?;
        rows!(call; |set: Rc<Bitmap>, x: i128| Bitmap(&set.0 - Bitmap::from_iter(u64::try_from(x)).0))
    }),
    define("bitmap_contains(bitmap, x)", "Whether the set has x.", |mut call| {
        coerce_to_whole(&mut call, 1)?;
        rows!(call; |set: Rc<Bitmap>, x: i128| u64::try_from(x).is_ok_and(|x| set.0.contains(x)))
    }),
    define(
        "bitmap_has_any(bitmap, other)",
        "Whether the sets share an element.",
        rows!(|a: Rc<Bitmap>, b: Rc<Bitmap>| !a.0.is_disjoint(&b.0)),
    ),
    define(
        "bitmap_min(bitmap)",
        "The smallest element, as a LARGEINT. NULL for the empty set.",
        rows!(|set: Rc<Bitmap>| set.0.min().map(i128::from)),
    ),
    define(
        "bitmap_max(bitmap)",
        "The largest element, as a LARGEINT. NULL for the empty set.",
        rows!(|set: Rc<Bitmap>| set.0.max().map(i128::from)),
    ),
    define(
        "bitmap_to_array(bitmap)",
        "The elements in ascending order, as an array of LARGEINT.",
        rows!(|set: Rc<Bitmap>| {
            check_size(set.0.len() as usize).map(|_| List(set.0.iter().map(i128::from).collect_vec()))
        }),
    ),
    define("array_to_bitmap(array)", "The set of an array's items. NULL items are passed over.", from_array),
    define(
        "bitmap_subset_in_range(bitmap, low, high)",
        "The elements from low and below high. NULL if high is not above low, or low is past the last element.",
        |mut call| {
            (1..3).try_for_each(|position| coerce_to_whole(&mut call, position))?;
            rows!(call; |set: Rc<Bitmap>, low: i128, high: i128| subset(&set, low, high))
        },
    ),
    define(
        "hll_hash(x)",
        "The sketch of one value's text. Empty for NULL.",
        |call| rows!(as_bytes(call)?; |bytes: Option<&[u8]>| bytes.map(Hll::of).unwrap_or_default()),
    ),
    define("hll_empty()", "The sketch of no values.", |call| call.context.call("hll_hash", [Typed::null(&STRING)?])),
    define(
        "hll_cardinality(hll)",
        "The estimated number of distinct values in a sketch. 0 for NULL.",
        rows!(|sketch: Option<Hll>| sketch.map_or(0, |sketch| sketch.cardinality())),
    ),
];

/// Makes a LARGEINT of an argument that stands for an element. A fraction is an error, where a cast would cut it.
pub fn coerce_to_whole(call: &mut Call, position: usize) -> Result<()> {
    let (name, given) = (call.name, call.with([call.arguments[position].clone()]));
    call.arguments[position] = match call.type_of(position) {
        &LARGEINT => return Ok(()),
        whole if whole.is_integer() || whole.is_null() => rows!(given; |x: i64| i128::from(x))?,
        DataType::Decimal128(..) | &STRING => rows!(given; |text: &str| {
            let whole = Exact::parse(text.trim()).and_then(Exact::to_whole);
            whole.ok_or_else(|| exec_datafusion_err!("{name} needs a whole number, not '{text:.100}'"))
        })?,
        _ => return Err(call.wrong_type(position, "an integer, a decimal or a string")),
    };
    Ok(())
}

/// The bytes of the first argument's text, or its own if it is a BINARY.
fn as_bytes(mut call: Call) -> Result<Call> {
    if *call.type_of(0) != BINARY {
        call.coerce(0, &STRING)?;
    }
    Ok(call)
}

/// Spark has a function of this name too, for BINARY.
fn count(call: Call) -> Result<Typed> {
    match *call.type_of(0) {
        BINARY | STRING => {
            rows!(call; |bytes: &[u8]| bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>())
        }
        _ => rows!(call; |set: Option<Rc<Bitmap>>| set.map_or(0, |set| set.0.len() as i64)),
    }
}

fn from_array(mut call: Call) -> Result<Typed> {
    call.item_type(0)?;
    let items = call.take(0);
    let wholes = transform(&call, items, |parameters| {
        let mut each = call.with([parameters[0].clone()]);
        coerce_to_whole(&mut each, 0).map(|()| each.take(0))
    })?;
    call.with([wholes]).kernel(|batch| {
        let lists = batch.column(0)?;
        let set = |items: ArrayRef| {
            items.as_primitive::<Decimal256Type>().iter().flatten().map(|x| element(x.as_i128())).collect()
        };
        Bitmap::collect(lists.as_list::<i32>().iter().map(|items| items.map(set).transpose()), &BITMAP)
    })
}

fn subset(set: &Bitmap, low: i128, high: i128) -> Option<Bitmap> {
    if high <= low || low > set.0.max()?.into() {
        return None;
    }
    let mut kept = set.clone();
    if let Ok(low @ 1..) = u64::try_from(low) {
        kept.0.remove_range(..low);
    }
    if let Ok(high) = u64::try_from(high.max(0)) {
        kept.0.remove_range(high..);
    }
    Some(kept)
}
