//! Arithmetic on decimals, with Spark's result types.

use arrow::datatypes::{Decimal128Type, i256};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Expr;

use super::arithmetic::Operation;
use crate::call::Call;
use crate::exact::power_of_ten;
use crate::types::{self, MAX_PRECISION};
use crate::{Exact, Typed};

/// The places that a result keeps even when its whole digits need the room.
const MIN_SCALE: i32 = 6;

/// Beside a decimal, an integer that is written out has only its own digits, and so takes no room from the fraction.
pub fn narrow_literal(call: &mut Call) -> Result<()> {
    for position in [0, 1] {
        if let Expr::Literal(value, _) = &call.arguments[position].expr
            && call.type_of(1 - position).is_decimal()
            && matches!(value, ScalarValue::Int16(_) | ScalarValue::Int32(_) | ScalarValue::Int64(_))
            && let Some(exact) = Exact::parse(&value.to_string())
        {
            call.cast(position, &types::decimal(exact.precision(), 0))?;
        }
    }
    Ok(())
}

/// Gives each operand's precision and scale.
pub fn make_decimals(call: &mut Call) -> Result<[(i32, i32); 2]> {
    let digits = [0, 1].map(|position| types::digits(call.type_of(position)).unwrap_or((MAX_PRECISION, 0)));
    for (position, (precision, scale)) in digits.into_iter().enumerate() {
        call.cast(position, &types::decimal(precision, scale))?;
    }
    Ok(digits)
}

pub fn apply(mut call: Call, operation: Operation) -> Result<Typed> {
    let [(p1, s1), (p2, s2)] = make_decimals(&mut call)?;
    let (whole, scale) = match operation {
        Operation::Add | Operation::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Operation::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Operation::Divide => (p1 - s1 + s2, MIN_SCALE.max(s1 + p2 + 1)),
        Operation::Remainder | Operation::Modulo => ((p1 - s1).min(p2 - s2), s1.max(s2)),
    };
    let kept = scale.min((MAX_PRECISION - whole).max(MIN_SCALE));
    let call = call.returning(types::decimal(whole + kept, kept));

    let [unit1, unit2] = [s1, s2].map(|own| power_of_ten(scale - own).unwrap_or(1));
    match operation {
        Operation::Add if whole + scale <= MAX_PRECISION && s1 == s2 => in_range(call, i128::wrapping_add),
        Operation::Subtract if whole + scale <= MAX_PRECISION && s1 == s2 => in_range(call, i128::wrapping_sub),
        Operation::Add | Operation::Subtract if whole + scale <= MAX_PRECISION => {
            let unit2 = if operation == Operation::Add { unit2 } else { -unit2 };
            in_range(call, move |a, b| a.wrapping_mul(unit1).wrapping_add(b.wrapping_mul(unit2)))
        }
        Operation::Multiply if whole + scale <= MAX_PRECISION => in_range(call, i128::wrapping_mul),
        // The type allows for an overflow, but two factors of 64 bits have a product of at most 38 digits.
        Operation::Multiply if kept == scale => call.kernel(move |batch| {
            Ok(batch.binary::<Decimal128Type, Decimal128Type>(|a, b| match (i64::try_from(a), i64::try_from(b)) {
                (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
                _ => wide_product(a, b),
            }))
        }),
        _ => call.kernel(move |batch| {
            let (precision, scale) = types::digits(batch.returns).unwrap_or_default();
            Ok(batch.binary::<Decimal128Type, Decimal128Type>(|a, b| {
                exactly(Exact::new(a, s1), operation, Exact::new(b, s2), scale)?.to_decimal(precision, scale)
            }))
        }),
    }
}

/// For a result whose type holds every value that it could have.
fn in_range(call: Call, combine: impl Fn(i128, i128) -> i128 + Send + Sync + 'static) -> Result<Typed> {
    call.kernel(move |batch| Ok(batch.binary::<Decimal128Type, Decimal128Type>(|a, b| Some(combine(a, b)))))
}

#[cold]
fn wide_product(a: i128, b: i128) -> Option<i128> {
    Exact::new(a.checked_mul(b)?, 0).to_decimal(MAX_PRECISION, 0)
}

#[inline(always)]
fn exactly(a: Exact, operation: Operation, b: Exact, result_scale: i32) -> Option<Exact> {
    let aligned = |combine: fn(i256, i256) -> Option<i256>| {
        let (a, b, scale) = a.align(b)?;
        Some(Exact { digits: combine(a, b)?, scale })
    };
    match operation {
        Operation::Add => aligned(i256::checked_add),
        Operation::Subtract => aligned(i256::checked_sub),
        Operation::Multiply => Some(Exact { digits: a.digits.wrapping_mul(b.digits), scale: a.scale + b.scale }),
        Operation::Divide => a.divide(b, result_scale),
        Operation::Remainder => a.remainder(b),
        Operation::Modulo => {
            aligned(|a, b| a.checked_rem(b).map(|rest| if rest.is_negative() { (rest + b) % b } else { rest }))
        }
    }
}
