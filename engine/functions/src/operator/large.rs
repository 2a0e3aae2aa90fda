//! Operators on LARGEINT. As with a decimal, a result that overflows is NULL.

use std::sync::Arc;

use arrow::array::{AsArray, Decimal256Array};
use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, i256};
use datafusion::common::{Result, ScalarValue};

use super::arithmetic::Operation;
use crate::call::Call;
use crate::exact::Rounding;
use crate::types::{LARGEINT, STRING};
use crate::{Exact, Typed};

pub fn apply(call: Call, operation: Operation) -> Result<Typed> {
    let remainder = |a: i128, b: i128| (b != 0).then(|| a.wrapping_rem(b));
    match operation {
        Operation::Add => rows!(call; |a: i128, b: i128| a.checked_add(b)),
        Operation::Subtract => rows!(call; |a: i128, b: i128| a.checked_sub(b)),
        Operation::Multiply => rows!(call; |a: i128, b: i128| a.checked_mul(b)),
        Operation::Divide => rows!(call; |a: f64, b: f64| (b != 0.0).then(|| a / b)),
        Operation::Remainder => rows!(call; |a: i128, b: i128| remainder(a, b)),
        // With both negative, adding b and taking the remainder again would change nothing.
        Operation::Modulo => rows!(call; |a: i128, b: i128| {
            remainder(a, b).map(|rest| if rest < 0 && b > 0 { rest + b } else { rest })
        }),
    }
}

/// Whether one type is LARGEINT, and the other has values that lie between two of those.
pub fn meets_fraction(left: &DataType, right: &DataType) -> bool {
    (*left == LARGEINT && holds_fractions(right)) || (*right == LARGEINT && holds_fractions(left))
}

pub fn holds_fractions(data_type: &DataType) -> bool {
    matches!(*data_type, STRING | DataType::Decimal128(_, 1..))
}

/// No type holds both a LARGEINT and a fraction, so the two operands become keys that compare as their values do.
pub fn make_comparable(call: &mut Call) -> Result<()> {
    let other = usize::from(*call.type_of(0) == LARGEINT);
    call.cast(other, &STRING)?;
    // A whole constant leaves the LARGEINT as it is, so that the filter can reach the scan.
    if let Some(ScalarValue::Utf8View(Some(text))) = call.arguments[other].constant()?
        && let Some(whole) = Exact::parse(text.trim()).and_then(Exact::to_whole)
    {
        call.arguments[other] = call.context.cast(Typed::literal(whole.to_string()), &LARGEINT)?;
        return Ok(());
    }
    for position in [0, 1] {
        let operand = call.take(position);
        call.arguments[position] = call.with([operand]).kernel(|batch| {
            let column = batch.column(0)?;
            let keys: Decimal256Array = match column.as_string_view_opt() {
                Some(texts) => texts.iter().map(|text| Exact::parse(text?.trim()).map(key)).collect(),
                None => column.as_primitive::<Decimal256Type>().unary(|whole| whole.wrapping_add(whole)),
            };
            Ok(Arc::new(keys.with_precision_and_scale(DECIMAL256_MAX_PRECISION, 0)?))
        })?;
    }
    Ok(())
}

/// The floor plus the ceiling: twice a whole number, and odd between two. Numbers far out of range share a key.
fn key(number: Exact) -> i256 {
    let beyond = i256::from_parts(0, 1);
    let rounded = |rounding| {
        let whole = number.rescale(0, rounding).unwrap_or(number.digits.signum() * beyond);
        whole.clamp(-beyond, beyond)
    };
    rounded(Rounding::Floor) + rounded(Rounding::Ceiling)
}
