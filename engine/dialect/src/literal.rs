//! The types that Spark gives to numbers written in a statement.

use arrow::datatypes::{Decimal256Type, i256};
use datafusion::common::ScalarValue;
use skep_functions::Exact;
use skep_functions::types::LARGEINT;

pub const SUFFIXES: [&str; 6] = ["y", "s", "l", "f", "d", "bd"];

/// Reads a number, with any sign and suffix. `None` if its type cannot hold it.
pub fn number(text: &str) -> Option<ScalarValue> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    match &text[digits.len()..] {
        "y" => digits.parse::<i8>().ok().map(Into::into),
        "s" => digits.parse::<i16>().ok().map(Into::into),
        "l" => digits.parse::<i64>().ok().map(Into::into),
        "f" => digits.parse::<f32>().ok().filter(|value| value.is_finite()).map(Into::into),
        "bd" => decimal(digits),
        suffix if suffix == "d" || digits.contains(['e', 'E']) => {
            digits.parse::<f64>().ok().filter(|value| value.is_finite()).map(Into::into)
        }
        _ => (digits.parse::<i32>().map(Into::into))
            .or_else(|_| digits.parse::<i64>().map(Into::into))
            .ok()
            .or_else(|| decimal(digits))
            .or_else(|| large(digits)),
    }
}

fn large(text: &str) -> Option<ScalarValue> {
    ScalarValue::new_primitive::<Decimal256Type>(Some(i256::from_i128(text.parse().ok()?)), &LARGEINT).ok()
}

fn decimal(text: &str) -> Option<ScalarValue> {
    let exact = Exact::parse(text)?;
    let scale = exact.scale.max(0);
    let precision = (exact.precision() + scale - exact.scale).max(scale);
    Some(ScalarValue::Decimal128(Some(exact.to_decimal(precision, scale)?), precision as u8, scale as i8))
}
