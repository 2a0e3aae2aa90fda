//! The values of one expression for which a condition holds.

use std::ops::Range;

use arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;
use skep_functions::types;

use super::block::Block;

/// Numbers are held with this many places, so that those of different types compare.
const PLACES: u32 = 38;

/// Sorted, and apart.
#[derive(Clone)]
pub struct Ranges(Vec<Range<Cut>>);

/// A place between values. NULL lies between the first two.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Cut {
    Bottom,
    AfterNull,
    Beside(Value, Side),
    Top,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Before,
    After,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    Number(i256),
    Text(String),
}

impl Ranges {
    /// The one expression that a condition tests, and exactly the values for which the condition is `truth`.
    pub fn of<'a>(condition: &'a Expr, truth: bool, block: &Block) -> Option<(&'a Expr, Self)> {
        let (subject, holds) = match condition {
            Expr::Not(inner) => return Self::of(inner, !truth, block),
            Expr::IsNull(subject) | Expr::IsNotNull(subject) => {
                let null = Self(vec![Cut::Bottom..Cut::AfterNull]);
                let is_null = matches!(condition, Expr::IsNull(_)) == truth;
                return Some((unwidened(subject, block), if is_null { null } else { null.complement() }));
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let ((subject, left), (other, right)) = (Self::of(left, truth, block)?, Self::of(right, truth, block)?);
                let needs_both = (*op == Operator::And) == truth;
                return (subject == other)
                    .then(|| (subject, if needs_both { left.and(right) } else { left.or(right) }));
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if right.as_literal().is_some() => {
                let subject = unwidened(left, block);
                let Range { start, end } = point(right.as_literal()?, &block.type_of(subject)?)?;
                let ranges = match op {
                    Operator::Eq => vec![start..end],
                    Operator::NotEq => vec![Cut::AfterNull..start, end..Cut::Top],
                    Operator::Lt => vec![Cut::AfterNull..start],
                    Operator::LtEq => vec![Cut::AfterNull..end],
                    Operator::Gt => vec![end..Cut::Top],
                    Operator::GtEq => vec![start..Cut::Top],
                    _ => return None,
                };
                (subject, ranges)
            }
            Expr::InList(test) if !test.negated => {
                let subject = unwidened(&test.expr, block);
                let own = block.type_of(subject)?;
                (subject, test.list.iter().map(|item| point(item.as_literal()?, &own)).collect::<Option<_>>()?)
            }
            other => (other, vec![point(&true.into(), &DataType::Boolean)?]),
        };
        // These are neither true nor false for NULL.
        let holds = Self::new(holds);
        Some((subject, if truth { holds } else { holds.or(Self(vec![Cut::Bottom..Cut::AfterNull])).complement() }))
    }

    fn new(ranges: Vec<Range<Cut>>) -> Self {
        let mut joined = Vec::<Range<Cut>>::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()).sorted_by(|a, b| a.start.cmp(&b.start)) {
            match joined.last_mut().filter(|last| range.start <= last.end) {
                Some(last) if last.end < range.end => last.end = range.end,
                Some(_) => {}
                None => joined.push(range),
            }
        }
        Self(joined)
    }

    fn complement(self) -> Self {
        let cuts = self.0.into_iter().flat_map(|range| [range.start, range.end]);
        Self::new([Cut::Bottom].into_iter().chain(cuts).chain([Cut::Top]).tuples().map(|(a, b)| a..b).collect())
    }

    fn or(self, other: Self) -> Self {
        Self::new([self.0, other.0].concat())
    }

    pub fn and(self, other: Self) -> Self {
        self.complement().or(other.complement()).complement()
    }

    pub fn is_within(&self, other: Self) -> bool {
        self.clone().and(other.complement()).0.is_empty()
    }
}

/// Without the casts that give a number more digits.
fn unwidened<'a>(expr: &'a Expr, block: &Block) -> &'a Expr {
    let scale = |expr: &Expr| Some(types::digits(&block.type_of(expr)?)?.1);
    match expr {
        Expr::Cast(cast) if scale(&cast.expr).is_some_and(|own| Some(own) <= scale(expr)) => {
            unwidened(&cast.expr, block)
        }
        other => other,
    }
}

/// The cuts around a constant. Where there are only whole numbers, `> 4` and `>= 5` get the same cut.
fn point(constant: &ScalarValue, subject: &DataType) -> Option<Range<Cut>> {
    let value = value_of(constant)?;
    if let Value::Number(number) = value
        && (subject.is_integer() || *subject == DataType::Date32)
    {
        let one = i256::from(10).checked_pow(PLACES)?;
        let floor = number - (number % one + one) % one;
        let before = |whole| Cut::Beside(Value::Number(whole), Side::Before);
        return Some(before(if floor == number { floor } else { floor + one })..before(floor + one));
    }
    Some(Cut::Beside(value.clone(), Side::Before)..Cut::Beside(value, Side::After))
}

fn value_of(constant: &ScalarValue) -> Option<Value> {
    let (digits, scale) = match *constant {
        ScalarValue::Utf8View(ref text) => return text.clone().map(Value::Text),
        ScalarValue::Float32(number) => return value_of(&number.map(f64::from).into()),
        // Comparisons do not all agree on where NaN and `-0.0` belong. The bits of the others sort as they do.
        ScalarValue::Float64(Some(number)) if !number.is_nan() && number.to_bits() != (-0.0_f64).to_bits() => {
            (i128::from(number.abs().to_bits()) * if number < 0.0 { -1 } else { 1 }, 0)
        }
        ScalarValue::Boolean(flag) => (flag?.into(), 0),
        ScalarValue::Int8(number) => (number?.into(), 0),
        ScalarValue::Int16(number) => (number?.into(), 0),
        ScalarValue::Int32(number) | ScalarValue::Date32(number) => (number?.into(), 0),
        ScalarValue::Int64(number) | ScalarValue::TimestampMicrosecond(number, _) => (number?.into(), 0),
        ScalarValue::Decimal128(digits, _, scale) => (digits?, scale),
        ScalarValue::Decimal256(digits, _, scale) => (digits?.to_i128()?, scale),
        _ => return None,
    };
    let unit = i256::from(10).checked_pow(PLACES.checked_sub(scale.try_into().ok()?)?)?;
    i256::from_i128(digits).checked_mul(unit).map(Value::Number)
}
