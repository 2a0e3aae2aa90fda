//! Rounding. A float is rounded by the digits with which it is written, as in Java.

use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::Result;

use crate::call::Call;
use crate::exact::Rounding;
use crate::registry::{Definition, define};
use crate::types::{self, BIGINT, DOUBLE, LARGEINT};
use crate::{Exact, Typed};

pub const FUNCTIONS: &[Definition] = &[
    define("round(x[, places = 0])", "x rounded to so many places, halves away from zero.", |call| {
        round(call, Rounding::HalfUp)
    }),
    define("bround(x[, places = 0])", "x rounded to so many places, halves to even.", |call| {
        round(call, Rounding::HalfEven)
    }),
    define("floor(x[, places])", "x rounded down.", |call| toward(call, Rounding::Floor)),
    define("ceil ceiling(x[, places])", "x rounded up.", |call| toward(call, Rounding::Ceiling)),
    define("rint(x)", "The nearest whole DOUBLE, halves to even.", rows!(|x: f64| x.round_ties_even())),
];

fn round(mut call: Call, rounding: Rounding) -> Result<Typed> {
    let (context, own) = (call.context, call.coerce_to_number(0)?);
    let Some(places) = call.constant_int(1)? else { return Typed::null(&own) };
    let (call, places) = (call.keep(1), places.clamp(-1000, 1000));
    match own {
        DataType::Decimal128(precision, scale) => {
            let whole = i32::from(precision) - i32::from(scale) + 1;
            let kept = places.clamp(0, scale.into());
            let call = call.returning(types::decimal((whole + kept).max(1 - places), kept));
            if places < 0 {
                return rows!(call; |x: Exact| x.round(places, rounding));
            }
            // The type has room for a carry.
            let rounded = move |digits: i128| Exact::new(digits, scale.into()).round(places, rounding).digits.as_i128();
            call.kernel(move |batch| batch.unary::<Decimal128Type>(rounded))
        }
        LARGEINT => rows!(call; |x: Exact| x.round(places, rounding).to_whole()),
        DOUBLE => rows!(call; |x: f64| Exact::of_rounded_float(x, places, rounding).map_or(x, Exact::to_f64)),
        DataType::Float32 => {
            rows!(call; |x: f32| Exact::of_rounded_float(x.into(), places, rounding).map_or(x, Exact::to_f32))
        }
        _ => {
            let rounded = rows!(call; |x: i64| {
                Exact::new(x, 0).round(places, rounding).rescale(0, rounding).map(|x| x.as_i128() as i64)
            });
            context.cast(rounded?, &own)
        }
    }
}

fn toward(mut call: Call, rounding: Rounding) -> Result<Typed> {
    if call.count() == 2 && call.type_of(0).is_string() {
        call.cast(0, &types::decimal(38, 18))?;
    }
    let own = call.coerce_to_number(0)?;
    if call.count() == 2 && own == LARGEINT {
        return round(call, rounding);
    }
    if call.count() == 2 {
        let (precision, scale) = types::digits(&own).unwrap_or(if own == DOUBLE { (30, 15) } else { (14, 7) });
        call.cast(0, &types::decimal(precision, scale))?;
        return round(call, rounding);
    }
    match own {
        DataType::Decimal128(_, 0) | BIGINT | LARGEINT => Ok(call.take(0)),
        DataType::Decimal128(..) => round(call.with([call.arguments[0].clone(), Typed::literal(0)]), rounding),
        _ => rows!(call; |x: f64| if rounding == Rounding::Floor { x.floor() as i64 } else { x.ceil() as i64 }),
    }
}
