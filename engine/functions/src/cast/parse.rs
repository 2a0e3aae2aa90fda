//! Casts from strings.

use std::str::FromStr;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err};

use super::{Cast, OnFailure};
use crate::kernel::Batch;
use crate::time::{Days, Instant, parse_date, parse_timestamp};
use crate::types::LARGEINT;
use crate::{Context, Exact, Session};

pub fn strings(batch: &Batch, Cast { zone, on_failure }: Cast) -> Result<ArrayRef> {
    let cuts = on_failure == OnFailure::Wrap;
    macro_rules! each {
        ($parse:expr) => {
            rows!(@collect batch; |text: &str| $parse(trim_blanks(text)))
        };
    }
    match batch.returns {
        DataType::Boolean => each!(boolean),
        DataType::Int8 => each!(|text| whole::<i8>(text, cuts)),
        DataType::Int16 => each!(|text| whole::<i16>(text, cuts)),
        DataType::Int32 => each!(|text| whole::<i32>(text, cuts)),
        DataType::Int64 => each!(|text| whole::<i64>(text, cuts)),
        &LARGEINT => each!(|text| whole::<i128>(text, cuts)),
        DataType::Float32 => each!(real::<f32>),
        DataType::Float64 => each!(real::<f64>),
        DataType::Decimal128(..) => each!(Exact::parse),
        DataType::Date32 => each!(parse_date),
        DataType::Timestamp(..) => each!(|text| parse_timestamp(text, zone)),
        DataType::Binary => rows!(@collect batch; |text: &str| text.as_bytes()),
        other => internal_err!("a string was cast to {other}"),
    }
}

/// Without the spaces and control characters at its ends.
fn trim_blanks(text: &str) -> &str {
    text.trim_matches(|c: char| c == ' ' || c.is_ascii_control())
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// With `cuts`, `4.9` is 4.
fn whole<T: FromStr + Default>(text: &str, cuts: bool) -> Option<T> {
    match text.split_once('.').filter(|(_, fraction)| cuts && fraction.bytes().all(|byte| byte.is_ascii_digit())) {
        Some(("" | "+" | "-", _)) => Some(T::default()),
        Some((whole, _)) => whole.parse().ok(),
        None => text.parse().ok(),
    }
}

/// Java also takes the suffixes of its literals, as in `1.5d`.
fn real<T: FromStr>(text: &str) -> Option<T> {
    let unsuffixed =
        text.strip_suffix(['d', 'D', 'f', 'F']).filter(|rest| rest.ends_with(|c: char| !c.is_alphabetic()));
    unsuffixed.unwrap_or(text).parse().ok()
}

/// The words that Spark reads as a time, in a constant only.
pub fn named_moment(text: &str, context: &Context) -> Option<Instant> {
    let days = match text.trim().to_ascii_lowercase().as_str() {
        "epoch" => return Some(Instant(0)),
        "now" => return Some(context.session().now),
        "yesterday" => -1,
        "today" => 0,
        "tomorrow" => 1,
        _ => return None,
    };
    let Session { zone, now, .. } = *context.session();
    Some(zone.midnight(Days(zone.date(now).0 + days).date().ok()?))
}
