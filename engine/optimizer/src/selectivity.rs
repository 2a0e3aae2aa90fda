//! The share of rows that a condition keeps, taking values to be spread evenly and columns to be independent.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, InListExpr, IsNotNullExpr, LikeExpr, Literal, NotExpr};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};

use crate::estimate::{Estimate, Values};
use crate::lineage::position;

/// For a test against a constant, where the column's values are not known.
const NARROW: f64 = 0.1;
/// For any other condition.
const BROAD: f64 = 0.5;

pub fn of(condition: &PhysicalExprRef, input: &Estimate) -> f64 {
    // Two bounds on one column are not independent: together they are one range.
    let mut ranges = BTreeMap::new();
    let mut share = 1.0;
    for term in split_conjunction(condition) {
        if let Some((column, from, to)) = range(term, input) {
            let (low, high) = ranges.entry(column).or_insert((0.0, 1.0));
            (*low, *high) = (from.max(*low), to.min(*high));
        } else {
            share *= of_term(term, input);
        }
    }
    ranges.values().fold(share, |share, (low, high)| share * (high - low).max(0.0))
}

/// The column that `term` bounds, and the part of its values that remains, on a scale from 0 to 1.
fn range(term: &PhysicalExprRef, input: &Estimate) -> Option<(usize, f64, f64)> {
    let comparison = term.downcast_ref::<BinaryExpr>()?;
    let column = position(comparison.left())?;
    let limit = number(comparison.right().downcast_ref::<Literal>()?.value())?;
    let (low, high) = input.columns[column].bounds?;
    let place = |value: f64| ((value - low) / (high - low + 1.0)).clamp(0.0, 1.0);
    match comparison.op() {
        Operator::Lt => Some((column, 0.0, place(limit))),
        Operator::LtEq => Some((column, 0.0, place(limit + 1.0))),
        Operator::GtEq => Some((column, place(limit), 1.0)),
        Operator::Gt => Some((column, place(limit + 1.0), 1.0)),
        _ => None,
    }
}

fn of_term(term: &PhysicalExprRef, input: &Estimate) -> f64 {
    let unless = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
    if let Some(binary) = term.downcast_ref::<BinaryExpr>() {
        match binary.op() {
            Operator::Or => 1.0 - (1.0 - of(binary.left(), input)) * (1.0 - of(binary.right(), input)),
            _ if !binary.right().is::<Literal>() => BROAD,
            Operator::Eq => of_one_value(input.values_of(binary.left())),
            Operator::NotEq => 1.0 - of_one_value(input.values_of(binary.left())),
            _ => NARROW,
        }
    } else if let Some(list) = term.downcast_ref::<InListExpr>() {
        unless(list.negated(), (list.list().len() as f64 * of_one_value(input.values_of(list.expr()))).min(BROAD))
    } else if let Some(like) = term.downcast_ref::<LikeExpr>() {
        unless(like.negated(), NARROW)
    } else if let Some(not) = term.downcast_ref::<NotExpr>() {
        1.0 - of(not.arg(), input)
    } else if term.is::<IsNotNullExpr>() {
        1.0
    } else {
        BROAD
    }
}

fn of_one_value(values: Values) -> f64 {
    if values.is_counted { 1.0 / values.distinct } else { NARROW }
}

/// A value's place on a line on which the values of its type are one apart.
pub fn number(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Decimal128(digits, ..) => digits.map(|digits| digits as f64),
        ScalarValue::Decimal256(digits, ..) => digits.map(|digits| digits.as_i128() as f64),
        ScalarValue::Date32(days) => days.map(f64::from),
        ScalarValue::TimestampMicrosecond(micros, _) => micros.map(|micros| micros as f64),
        _ if value.data_type().is_integer() => f64::try_from(value.cast_to(&DataType::Float64).ok()?).ok(),
        _ => None,
    }
}
