//! Writes a kernel as a closure over one row. The closure's types say how arguments are cast and what is returned.

mod output;
mod pattern;
mod sketch;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::*;
use chrono::NaiveDate;
use datafusion::common::Result;

pub use self::output::List;
use self::output::primitive;
pub use self::pattern::Pattern;
use crate::kernel::Operand;
use crate::pool::Pooling;
use crate::time::{Days, Instant, Months, Span};
use crate::{Exact, types};

/// Builds a call from a closure. A row with a NULL argument gives NULL, unless that parameter is an `Option`.
///
/// - `rows!(|text: &str| ...)` is a whole function, and `rows!(zone, |...| ...)` one that needs the session's zone.
/// - `rows!(call; |...| ...)` finishes a call that a rule has prepared.
/// - `rows!(call; pool; |...| ...)` works on the items of arrays, through a [`Pool`](crate::pool::Pool).
macro_rules! rows {
    (|$($name:ident: $input:ty),*| $body:expr) => {
        |call| rows!(call; |$($name: $input),*| $body)
    };
    ($zone:ident, |$($name:ident: $input:ty),*| $body:expr) => {
        |call| {
            let $zone = call.context.zone();
            rows!(call; |$($name: $input),*| $body)
        }
    };
    ($call:expr; |$($name:ident: $input:ty),*| $body:expr) => {
        $call.by_row(&[$(<$input as $crate::rows::Input>::TYPE),*], move |batch| {
            rows!(@collect batch; |$($name: $input),*| $body)
        })
    };
    ($call:expr; $pool:ident; |$($name:ident: $input:ty),*| $body:expr) => {{
        let call = $call;
        let is_compared = call.compares_items;
        call.by_row(&[$(<$input as $crate::rows::Input>::TYPE),*], move |batch| {
            let pooled = [$(<$input as $crate::rows::Input>::POOLING),*];
            let ($pool, batch) = &$crate::pool::Pool::new(batch, &pooled, is_compared)?;
            $pool.fill(rows!(@collect batch; |$($name: $input),*| $body)?)
        })
    }};
    (@collect $batch:ident; |$($name:ident: $input:ty),*| $body:expr) => {{
        let [$($name),*] = &$batch.operands[..] else {
            return datafusion::common::internal_err!("a function's usage and its closure disagree");
        };
        $(let mut $name = <$input as $crate::rows::Input>::reader($name);)*
        let values = (0..$batch.rows).map(|row| {
            $(let Some($name) = $name(row)? else { return Ok(None) };)*
            Ok(Some($crate::rows::scoped(|| $body)))
        });
        $crate::rows::Output::collect(values, $batch.returns)
    }};
}

/// Gives `?` and `return` in a body a closure of their own.
pub fn scoped<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// `Ok`, with the error type that a body cannot name.
pub fn ok<T>(value: T) -> Result<T> {
    Ok(value)
}

pub trait Input<'a>: Sized {
    /// What the argument is cast to. With `None`, the rule has seen to its type.
    const TYPE: Option<DataType>;
    const POOLING: Pooling = Pooling::None;

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>>;
}

pub trait Output: Sized {
    /// Only a decimal needs to be told what it `returns`.
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, returns: &DataType) -> Result<ArrayRef>;
}

macro_rules! primitives {
    ($($native:ty: $arrow:ty, $wrap:expr, $unwrap:expr;)*) => {$(
        impl<'a> Input<'a> for $native {
            const TYPE: Option<DataType> = Some(<$arrow>::DATA_TYPE);

            fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
                let values = operand.array.as_primitive::<$arrow>().values();
                |row| Ok(operand.valid(row).map(|position| values[position]).map($wrap))
            }
        }

        impl Output for $native {
            fn collect(values: impl Iterator<Item = Result<Option<Self>>>, _: &DataType) -> Result<ArrayRef> {
                Ok(Arc::new(primitive::<$arrow, _>(values, |value: Self| Some(value).map($unwrap))?))
            }
        }
    )*};
}

primitives! {
    i8: Int8Type, i8::from, i8::from;
    i16: Int16Type, i16::from, i16::from;
    i32: Int32Type, i32::from, i32::from;
    i64: Int64Type, i64::from, i64::from;
    u32: UInt32Type, u32::from, u32::from;
    f32: Float32Type, f32::from, |value| one_nan(value.into()) as f32;
    f64: Float64Type, f64::from, one_nan;
    Days: Date32Type, Days, |days| days.0;
    Instant: TimestampMicrosecondType, Instant, |instant| instant.0;
    Months: IntervalYearMonthType, Months, |months| months.0;
    Span: DurationMicrosecondType, Span, |span| span.0;
    IntervalMonthDayNano: IntervalMonthDayNanoType, IntervalMonthDayNano::from, IntervalMonthDayNano::from;
}

/// Processors make NaNs with either sign, and Arrow would tell them apart and sort one of them first.
pub fn one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

impl<'a> Input<'a> for i128 {
    const TYPE: Option<DataType> = Some(types::LARGEINT);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let values = operand.array.as_primitive::<Decimal256Type>().values();
        |row| Ok(operand.valid(row).map(|position| values[position].as_i128()))
    }
}

impl<'a> Input<'a> for bool {
    const TYPE: Option<DataType> = Some(types::BOOLEAN);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let array = operand.array.as_boolean();
        |row| Ok(operand.valid(row).map(|position| array.value(position)))
    }
}

impl<'a> Input<'a> for &'a str {
    const TYPE: Option<DataType> = Some(types::STRING);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let array = operand.array.as_string_view();
        |row| Ok(operand.valid(row).map(|position| array.value(position)))
    }
}

impl<'a> Input<'a> for &'a [u8] {
    const TYPE: Option<DataType> = Some(types::BINARY);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let array = operand.array.as_binary::<i32>();
        |row| Ok(operand.valid(row).map(|position| array.value(position)))
    }
}

impl<'a> Input<'a> for NaiveDate {
    const TYPE: Option<DataType> = Some(types::DATE);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let mut days = Days::reader(operand);
        move |row| days(row)?.map(Days::date).transpose()
    }
}

impl<'a> Input<'a> for Exact {
    const TYPE: Option<DataType> = None;

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let decimals = operand.array.as_primitive_opt::<Decimal128Type>();
        let exact = move |position| match decimals {
            Some(array) => Exact::new(array.value(position), array.scale().into()),
            None => Exact { digits: operand.array.as_primitive::<Decimal256Type>().value(position), scale: 0 },
        };
        move |row| Ok(operand.valid(row).map(exact))
    }
}

impl<'a, T: Input<'a>> Input<'a> for Option<T> {
    const TYPE: Option<DataType> = T::TYPE;
    const POOLING: Pooling = T::POOLING;

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let mut read = T::reader(operand);
        move |row| read(row).map(Some)
    }
}
