//! Which type values take when they meet, by Spark's rules with ANSI mode off.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Float32, Float64, Int8, Int16, Int32, Int64, List, Map, Null, Struct};

use crate::types::{self, *};

/// The type of a column, a CASE or an array that holds values of both types. A string takes in numbers and dates.
pub fn wider_type(left: &DataType, right: &DataType) -> Option<DataType> {
    let takes_in = |text: &DataType, other: &DataType| {
        text.is_string() && !other.is_nested() && ![BOOLEAN, BINARY, CALENDAR, BITMAP, HLL].contains(other)
    };
    if takes_in(left, right) || takes_in(right, left) {
        return Some(STRING);
    }
    meet(left, right, wider_type)
}

/// The same, except that a string meets only a string.
pub fn wider_type_of_kind(left: &DataType, right: &DataType) -> Option<DataType> {
    meet(left, right, wider_type_of_kind)
}

/// The type in which `<`, `=` and the like compare. A string becomes what it is compared with.
pub fn comparison_type(left: &DataType, right: &DataType) -> Option<DataType> {
    match (left, right) {
        (&STRING, other) | (other, &STRING) if other.is_decimal() && *other != LARGEINT => Some(DOUBLE),
        (&STRING, other) | (other, &STRING) if !other.is_nested() && !other.is_null() => Some(other.clone()),
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let common = left
                .iter()
                .zip(right)
                .map(|(left, right)| Some((left.name(), wider_type_of_kind(left.data_type(), right.data_type())?)));
            Some(Struct(fields(common.collect::<Option<Vec<_>>>()?)))
        }
        _ => wider_type_of_kind(left, right),
    }
}

fn meet(left: &DataType, right: &DataType, inner: fn(&DataType, &DataType) -> Option<DataType>) -> Option<DataType> {
    let inside = || children(left).into_iter().zip(children(right)).map(|(left, right)| inner(left, right));
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if left.is_numeric() && right.is_numeric() => wider_number(left, right)?,
        _ if is_datetime(left) && is_datetime(right) => TIMESTAMP,
        _ if is_day_time(left) && is_day_time(right) => DAY_TIME,
        (List(_), List(_)) => list(inside().next()??),
        (Map(..), Map(..)) => types::map(inside().next()??, inside().nth(1)??),
        (Struct(left), Struct(right))
            if left.len() == right.len()
                && left.iter().zip(right).all(|(left, right)| left.name().eq_ignore_ascii_case(right.name())) =>
        {
            Struct(fields(left.iter().map(|field| field.name()).zip(inside().collect::<Option<Vec<_>>>()?)))
        }
        _ => return None,
    })
}

fn wider_number(left: &DataType, right: &DataType) -> Option<DataType> {
    if !left.is_decimal() && !right.is_decimal() {
        return [Float64, Float32, Int64, Int32, Int16, Int8]
            .into_iter()
            .find(|widest| [left, right].contains(&widest));
    }
    if let (&LARGEINT, other) | (other, &LARGEINT) = (left, right) {
        return Some(match digits(other) {
            Some((_, 0)) => LARGEINT,
            Some((_, scale)) => decimal(MAX_PRECISION, scale),
            None => DOUBLE,
        });
    }
    let Some(((left_precision, left_scale), (right_precision, right_scale))) = digits(left).zip(digits(right)) else {
        return Some(DOUBLE);
    };
    // Where 38 digits cannot hold both, the fraction gives way.
    let whole = (left_precision - left_scale).max(right_precision - right_scale);
    let scale = left_scale.max(right_scale).min(MAX_PRECISION - whole);
    Some(decimal(whole + scale, scale))
}

/// Whether an argument is cast to the type of its parameter unasked.
pub fn casts_implicitly(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to || from.is_null() => true,
        (List(_), List(_)) | (Map(..), Map(..)) => {
            children(from).into_iter().zip(children(to)).all(|(from, to)| casts_implicitly(from, to))
        }
        (_, &STRING) => !from.is_nested() && !is_sketch(from),
        (&STRING, _) => to.is_numeric() || is_datetime(to) || *to == BINARY,
        _ => [DataType::is_numeric, is_datetime, is_day_time].iter().any(|is_kind| is_kind(from) && is_kind(to)),
    }
}
