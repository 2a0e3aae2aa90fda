//! Functions on the bits of integers.

use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::Operator;

use crate::Typed;
use crate::call::Call;
use crate::operator::native;
use crate::registry::{Definition, define};
use crate::types::{BIGINT, BOOLEAN, INT, LARGEINT};

pub const FUNCTIONS: &[Definition] = &[
    define("&(a, b)", "The bits that both have.", |call| combine(call, Operator::BitwiseAnd)),
    define("|(a, b)", "The bits that either has.", |call| combine(call, Operator::BitwiseOr)),
    define("^(a, b)", "The bits that exactly one has.", |call| combine(call, Operator::BitwiseXor)),
    define("~(x)", "Every bit flipped.", |mut call| {
        call.arguments.push(Typed::literal(-1_i8));
        combine(call, Operator::BitwiseXor)
    }),
    define("shiftleft <<(x, count)", "x shifted left.", |call| match *call.type_of(0) {
        LARGEINT => Err(call.wrong_type(0, "int or bigint")),
        BIGINT => rows!(call; |x: i64, count: i32| x.wrapping_shl(count as u32)),
        _ => rows!(call; |x: i32, count: i32| x.wrapping_shl(count as u32)),
    }),
    define("shiftright >>(x, count)", "x shifted right, keeping its sign.", |call| match *call.type_of(0) {
        LARGEINT => Err(call.wrong_type(0, "int or bigint")),
        BIGINT => rows!(call; |x: i64, count: i32| x.wrapping_shr(count as u32)),
        _ => rows!(call; |x: i32, count: i32| x.wrapping_shr(count as u32)),
    }),
    define("shiftrightunsigned >>>(x, count)", "x shifted right, with zeros coming in.", |call| {
        match *call.type_of(0) {
            LARGEINT => Err(call.wrong_type(0, "int or bigint")),
            BIGINT => rows!(call; |x: i64, count: i32| (x as u64).wrapping_shr(count as u32) as i64),
            _ => rows!(call; |x: i32, count: i32| (x as u32).wrapping_shr(count as u32) as i32),
        }
    }),
    define("bit_count(x)", "How many bits are set, with x taken as 64 bits.", |mut call| {
        if *call.type_of(0) == BOOLEAN {
            call.cast(0, &INT)?;
        }
        width(&mut call)?;
        rows!(call; |x: i64| x.count_ones() as i32)
    }),
    define("bit_get getbit(x, position)", "One bit of x, counted from 0 at the right.", |mut call| {
        let bits = width(&mut call)?;
        call.note(&bits);
        rows!(call; |x: i64, position: i32| match position {
            0.. if position < bits => Ok((x >> position & 1) as i8),
            _ => exec_err!("The bit position {position} is not from 0 to {}", bits - 1),
        })
    }),
    define(
        "bitmap_bucket_number(x)",
        "Which bitmap of 32,768 bits stands for x.",
        rows!(|x: i64| { if x > 0 { 1 + (x - 1) / BITMAP_BITS } else { x / BITMAP_BITS } }),
    ),
    define(
        "bitmap_bit_position(x)",
        "Which bit of its bitmap stands for x.",
        rows!(|x: i64| { if x > 0 { (x - 1) % BITMAP_BITS } else { x.wrapping_neg() % BITMAP_BITS } }),
    ),
];

const BITMAP_BITS: i64 = 32_768;

/// The bits of the first argument, which must be an integer.
pub fn width(call: &mut Call) -> Result<i32> {
    if call.type_of(0).is_null() {
        call.cast(0, &INT)?;
    }
    if *call.type_of(0) == LARGEINT {
        return Err(call.wrong_type(0, "an integer of up to 64 bits"));
    }
    let bytes = call.type_of(0).primitive_width().filter(|_| call.type_of(0).is_integer());
    bytes.map(|bytes| 8 * bytes as i32).ok_or_else(|| call.wrong_type(0, "an integer"))
}

fn combine(mut call: Call, operator: Operator) -> Result<Typed> {
    call.unify()?;
    width(&mut call)?;
    call.unify()?;
    // DataFusion would simplify `x ^ x` to 0, even where x is NULL.
    if operator == Operator::BitwiseXor {
        let (context, own) = (call.context, call.type_of(0).clone());
        return context.cast(rows!(call; |a: i64, b: i64| a ^ b)?, &own);
    }
    Ok(native(call, operator))
}
