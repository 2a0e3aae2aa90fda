//! Casts among numbers, and between them and the things that Spark counts: booleans, timestamps and intervals.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::*;
use datafusion::common::{Result, internal_err};

use crate::exact::{Exact, Rounding};
use crate::rows::Output;
use crate::time::{DAY, Instant, SECOND};
use crate::types::{BIGINT, DAY_TIME, DOUBLE, LARGEINT, WHOLE_DAYS, YEAR_MONTH};

#[derive(Clone, Copy)]
enum Number {
    Whole(i64),
    Real(f64),
    Decimal(i128, i8),
    /// A timestamp, which counts in seconds.
    Moment(i64),
}

/// Each pair of types gets a loop of its own, in which the kind of number is known.
pub fn numbers(array: &ArrayRef, to: &DataType, wraps: bool) -> Result<ArrayRef> {
    let from = array.data_type();
    macro_rules! read {
        ($array:expr, $arrow:ty, $number:expr) => {
            convert($array.as_primitive::<$arrow>().iter().map(|value| value.map($number)), from, to, wraps)
        };
    }
    match *from {
        DataType::Boolean if to.is_temporal() => read!(cast(array, &BIGINT)?, Int64Type, Number::Moment),
        DataType::Boolean | DataType::Int8 | DataType::Int16 | DataType::Int32 | BIGINT => {
            read!(cast(array, &BIGINT)?, Int64Type, Number::Whole)
        }
        DataType::Float32 | DOUBLE => read!(cast(array, &DOUBLE)?, Float64Type, Number::Real),
        DataType::Decimal128(_, scale) => read!(array, Decimal128Type, |digits| Number::Decimal(digits, scale)),
        LARGEINT => read!(array, Decimal256Type, |value| Number::Decimal(value.as_i128(), 0)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => read!(array, TimestampMicrosecondType, Number::Moment),
        YEAR_MONTH => read!(array, IntervalYearMonthType, |months| Number::Whole(months.into())),
        DAY_TIME => read!(array, DurationMicrosecondType, |micros| Number::Decimal(micros.into(), 6)),
        WHOLE_DAYS => read!(array, DurationSecondType, |seconds| Number::Whole(seconds / (DAY / SECOND))),
        ref other => internal_err!("{other} was cast as a number"),
    }
}

fn convert(all: impl Iterator<Item = Option<Number>>, from: &DataType, to: &DataType, wraps: bool) -> Result<ArrayRef> {
    fn each<T: Output>(
        all: impl Iterator<Item = Option<Number>>,
        to: &DataType,
        convert: impl Fn(Number) -> Option<T>,
    ) -> Result<ArrayRef> {
        T::collect(all.map(|number| Ok(number.and_then(&convert))), to)
    }
    match to {
        DataType::Boolean => each(all, to, |number| Some(number.real() != 0.0)),
        DataType::Int8 => each(all, to, |number| Some(number.whole(8, wraps)? as i8)),
        DataType::Int16 => each(all, to, |number| Some(number.whole(16, wraps)? as i16)),
        DataType::Int32 => each(all, to, |number| Some(number.whole(32, wraps)? as i32)),
        DataType::Int64 => each(all, to, |number| number.whole(64, wraps)),
        &LARGEINT => each(all, to, Number::large),
        DataType::Float32 => each(all, to, |number| Some(number.single())),
        DataType::Float64 => each(all, to, |number| Some(number.real())),
        DataType::Decimal128(_, scale) => each(all, to, |number| number.exact((*scale).into())),
        DataType::Timestamp(..) => each(all, to, |number| number.instant(wraps)),
        DataType::Binary => {
            let unused = 8 - from.primitive_width().unwrap_or(8);
            each(all, to, |number| Some(number.whole(64, true)?.to_be_bytes()[unused..].to_vec()))
        }
        other => internal_err!("a number was cast to {other}"),
    }
}

impl Number {
    /// The caller keeps the low `bits`.
    #[inline(always)]
    fn whole(self, bits: u32, wraps: bool) -> Option<i64> {
        let whole = match self {
            Self::Whole(value) => value.into(),
            // Java stops at the ends of an int or a long, and only then narrows.
            Self::Real(value) if wraps => return Some(if bits == 64 { value as i64 } else { (value as i32).into() }),
            Self::Real(value) if value.is_nan() => return None,
            Self::Real(value) => value as i128,
            Self::Decimal(..) => self.exact(0)?.rescale(0, Rounding::Down)?.as_i128(),
            Self::Moment(micros) => micros.div_euclid(SECOND).into(),
        };
        (wraps && !matches!(self, Self::Moment(_)) || (-1 << (bits - 1)..1 << (bits - 1)).contains(&whole))
            .then_some(whole as i64)
    }

    fn large(self) -> Option<i128> {
        match self {
            Self::Real(value) => (i128::MIN as f64..-(i128::MIN as f64)).contains(&value).then_some(value as i128),
            _ => self.exact(0)?.rescale(0, Rounding::Down)?.to_i128(),
        }
    }

    #[inline(always)]
    fn real(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) => value,
            Self::Decimal(digits, scale) => Exact::new(digits, scale.into()).to_f64(),
            Self::Moment(micros) => micros as f64 / SECOND as f64,
        }
    }

    fn single(self) -> f32 {
        match self {
            Self::Decimal(digits, scale) => Exact::new(digits, scale.into()).to_f32(),
            _ => self.real() as f32,
        }
    }

    /// A float is rounded half up to `scale` places.
    #[inline(always)]
    fn exact(self, scale: i32) -> Option<Exact> {
        match self {
            Self::Whole(value) => Some(Exact::new(value, 0)),
            Self::Decimal(digits, scale) => Some(Exact::new(digits, scale.into())),
            Self::Real(_) | Self::Moment(_) => Exact::of_rounded_float(self.real(), scale, Rounding::HalfUp),
        }
    }

    fn instant(self, wraps: bool) -> Option<Instant> {
        Some(Instant(match self {
            Self::Whole(seconds) => seconds.saturating_mul(SECOND),
            Self::Real(seconds) if seconds.is_finite() => Self::Real(seconds * SECOND as f64).whole(64, wraps)?,
            Self::Real(_) => return None,
            Self::Decimal(..) => self.exact(6)?.rescale(6, Rounding::Down)?.as_i128() as i64,
            Self::Moment(micros) => micros,
        }))
    }
}
