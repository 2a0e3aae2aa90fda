//! Casts among numbers, and between them and the things that Spark counts: booleans, timestamps and intervals.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::*;
use datafusion::common::{Result, internal_err};

use crate::exact::{Exact, Rounding};
use crate::rows::Output;
use crate::time::{DAY, Instant, SECOND};
use crate::types::{DAY_TIME, LARGEINT, WHOLE_DAYS, YEAR_MONTH};

#[derive(Clone, Copy)]
enum Number {
    Whole(i64),
    Real(f64),
    Decimal(i128, i8),
    /// A timestamp, which counts in seconds.
    Moment(i64),
}

pub fn numbers(array: &ArrayRef, to: &DataType, wraps: bool) -> Result<ArrayRef> {
    let read = reader(array, to)?;
    let all = (0..array.len()).map(|row| array.is_valid(row).then(|| read(row)));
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
        DataType::Decimal128(..) => each(all, to, Number::exact),
        DataType::Timestamp(..) => each(all, to, |number| number.instant(wraps)),
        DataType::Binary => {
            let unused = 8 - array.data_type().primitive_width().unwrap_or(8);
            each(all, to, |number| Some(number.whole(64, true)?.to_be_bytes()[unused..].to_vec()))
        }
        other => internal_err!("a number was cast to {other}"),
    }
}

fn reader<'a>(array: &'a ArrayRef, to: &DataType) -> Result<Box<dyn Fn(usize) -> Number + 'a>> {
    fn of<'a, T: ArrowPrimitiveType>(
        array: &'a ArrayRef,
        number: impl Fn(T::Native) -> Number + 'a,
    ) -> Box<dyn Fn(usize) -> Number + 'a> {
        let values = array.as_primitive::<T>().values();
        Box::new(move |row| number(values[row]))
    }
    Ok(match *array.data_type() {
        DataType::Boolean if to.is_temporal() => Box::new(|row| Number::Moment(array.as_boolean().value(row).into())),
        DataType::Boolean => Box::new(|row| Number::Whole(array.as_boolean().value(row).into())),
        DataType::Int8 => of::<Int8Type>(array, |value| Number::Whole(value.into())),
        DataType::Int16 => of::<Int16Type>(array, |value| Number::Whole(value.into())),
        DataType::Int32 => of::<Int32Type>(array, |value| Number::Whole(value.into())),
        DataType::Int64 => of::<Int64Type>(array, Number::Whole),
        DataType::Float32 => of::<Float32Type>(array, |value| Number::Real(value.into())),
        DataType::Float64 => of::<Float64Type>(array, Number::Real),
        DataType::Decimal128(_, scale) => of::<Decimal128Type>(array, move |digits| Number::Decimal(digits, scale)),
        LARGEINT => of::<Decimal256Type>(array, |value| Number::Decimal(value.as_i128(), 0)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => of::<TimestampMicrosecondType>(array, Number::Moment),
        YEAR_MONTH => of::<IntervalYearMonthType>(array, |months| Number::Whole(months.into())),
        DAY_TIME => of::<DurationMicrosecondType>(array, |micros| Number::Decimal(micros.into(), 6)),
        WHOLE_DAYS => of::<DurationSecondType>(array, |seconds| Number::Whole(seconds / (DAY / SECOND))),
        ref other => return internal_err!("{other} was cast as a number"),
    })
}

impl Number {
    /// The caller keeps the low `bits`.
    fn whole(self, bits: u32, wraps: bool) -> Option<i64> {
        let whole = match self {
            Self::Whole(value) => value.into(),
            // Java stops at the ends of an int or a long, and only then narrows.
            Self::Real(value) if wraps => return Some(if bits == 64 { value as i64 } else { (value as i32).into() }),
            Self::Real(value) if value.is_nan() => return None,
            Self::Real(value) => value as i128,
            Self::Decimal(..) => self.exact()?.rescale(0, Rounding::Down)?.as_i128(),
            Self::Moment(micros) => return Self::Whole(micros.div_euclid(SECOND)).whole(bits, false),
        };
        (wraps || (-1 << (bits - 1)..1 << (bits - 1)).contains(&whole)).then_some(whole as i64)
    }

    fn large(self) -> Option<i128> {
        match self {
            Self::Real(value) => (i128::MIN as f64..-(i128::MIN as f64)).contains(&value).then_some(value as i128),
            _ => self.exact()?.rescale(0, Rounding::Down)?.to_i128(),
        }
    }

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

    fn exact(self) -> Option<Exact> {
        match self {
            Self::Whole(value) => Some(Exact::new(value, 0)),
            Self::Decimal(digits, scale) => Some(Exact::new(digits, scale.into())),
            Self::Real(_) | Self::Moment(_) => Exact::of_float(self.real()),
        }
    }

    fn instant(self, wraps: bool) -> Option<Instant> {
        Some(Instant(match self {
            Self::Whole(seconds) => seconds.saturating_mul(SECOND),
            Self::Real(seconds) if seconds.is_finite() => Self::Real(seconds * SECOND as f64).whole(64, wraps)?,
            Self::Real(_) => return None,
            Self::Decimal(..) => self.exact()?.rescale(6, Rounding::Down)?.as_i128() as i64,
            Self::Moment(micros) => micros,
        }))
    }
}
