//! Arithmetic on dates, timestamps and intervals.

use arrow::datatypes::DataType::{Int8, Int16, Int32, Null};
use arrow::datatypes::IntervalMonthDayNano as Calendar;
use arrow::datatypes::i256;
use chrono::NaiveDate;
use datafusion::common::{Result, exec_err, plan_err};

use super::arithmetic::Operation::{self, Add, Divide, Multiply, Subtract};
use crate::call::Call;
use crate::exact::Rounding;
use crate::rows::ok;
use crate::time::{DAY, Days, Instant, Months, Span, add_months, out_of_range};
use crate::types::{self, *};
use crate::{Exact, Typed};

pub fn apply(mut call: Call, operation: Operation) -> Result<Typed> {
    let context = call.context;
    let comes_second = |call: &Call| match operation {
        Add => rank(call.type_of(0)) < rank(call.type_of(1)),
        _ => operation == Multiply && !is_interval(call.type_of(0)),
    };
    if comes_second(&call) {
        call.arguments.swap(0, 1);
    }
    let (left, right) = (call.type_of(0).clone(), call.type_of(1).clone());
    let is_moment = |data_type| is_datetime(data_type) || matches!(*data_type, STRING | Null);
    match (&left, operation, &right) {
        (_, Multiply | Divide, _) if is_interval(&left) && !right.is_temporal() => {
            scale_interval(call, operation == Divide)
        }
        (&DATE, Add, Int8 | Int16 | Int32 | Null) => call.forward("date_add"),
        (&DATE, Subtract, Int8 | Int16 | Int32) => call.forward("date_sub"),
        (&DATE | &STRING | Null, Subtract, &DATE) | (&DATE, Subtract, &STRING | Null) => {
            let span = rows!(call; |a: Days, b: Days| Span((i64::from(a.0) - i64::from(b.0)).saturating_mul(DAY)));
            context.cast(span?, &WHOLE_DAYS)
        }
        (_, Subtract, _) if is_moment(&left) && is_moment(&right) => {
            let zone = context.zone();
            rows!(call; |a: Instant, b: Instant| Span(zone.wall_clock(a).0.saturating_sub(zone.wall_clock(b).0)))
        }
        (_, Subtract, _) if is_interval(&right) => {
            call.arguments[1] = negative(call.with([call.arguments[1].clone()]))?;
            apply(call, Add)
        }
        (&STRING, Add, _) if is_interval(&right) && right != YEAR_MONTH => context.cast(shift_instant(call)?, &STRING),
        (&DATE, Add, &YEAR_MONTH) => rows!(call; |date: NaiveDate, months: Months| add_months(date, months.0)),
        (&DATE, Add, &WHOLE_DAYS) => {
            rows!(call; |date: Days, span: Span| Days(date.0.wrapping_add((span.0 / DAY) as i32)))
        }
        (&DATE, Add, &CALENDAR) => context.cast(shift_instant(call)?, &DATE),
        (_, Add, _) if is_datetime(&left) && is_interval(&right) => shift_instant(call),
        (_, Add, Null) if is_timestamp(&left) => Typed::null(&left),
        (_, Add | Subtract, _) if is_interval(&left) && (is_interval(&right) || right.is_null()) => add_intervals(call),
        _ => plan_err!("Cannot apply {} to {} and {}", call.name, types::name(&left), types::name(&right)),
    }
}

/// In a sum, the operand of the higher rank is the one that is moved.
fn rank(data_type: &arrow::datatypes::DataType) -> u8 {
    match data_type {
        _ if is_datetime(data_type) => 3,
        &STRING => 2,
        _ => is_interval(data_type).into(),
    }
}

fn shift_instant(call: Call) -> Result<Typed> {
    let zone = call.context.zone();
    match *call.type_of(1) {
        YEAR_MONTH => rows!(call; |start: Instant, months: Months| zone.add(start, months.0, 0, 0)),
        CALENDAR => {
            rows!(call; |start: Instant, by: Calendar| {
                zone.add(start, by.months, by.days.into(), by.nanoseconds / 1000)
            })
        }
        _ => rows!(call; |start: Instant, span: Span| zone.add(start, 0, span.0 / DAY, span.0 % DAY)),
    }
}

fn add_intervals(mut call: Call) -> Result<Typed> {
    let (context, common, is_lenient) = (call.context, call.unify()?, call.name.starts_with("try_"));
    fn checked<T>(sum: Option<T>, is_lenient: bool) -> Result<Option<T>> {
        if sum.is_none() && !is_lenient { Err(out_of_range()) } else { Ok(sum) }
    }
    match common {
        YEAR_MONTH => rows!(call; |a: Months, b: Months| checked(a.0.checked_add(b.0).map(Months), is_lenient)),
        CALENDAR => rows!(call; |a: Calendar, b: Calendar| a.wrapping_add(b)),
        _ => {
            context.cast(rows!(call; |a: Span, b: Span| checked(a.0.checked_add(b.0).map(Span), is_lenient))?, &common)
        }
    }
}

pub fn negative(call: Call) -> Result<Typed> {
    let (context, own) = (call.context, call.type_of(0).clone());
    match own {
        YEAR_MONTH => rows!(call; |months: Months| months.0.checked_neg().map(Months).ok_or_else(out_of_range)),
        CALENDAR => rows!(call; |interval: Calendar| interval.wrapping_neg()),
        _ => context.cast(rows!(call; |span: Span| span.0.checked_neg().map(Span).ok_or_else(out_of_range))?, &own),
    }
}

/// An interval times a number, or divided by one. Halves round away from zero.
pub fn scale_interval(mut call: Call, divides: bool) -> Result<Typed> {
    call.coerce_to_number(1)?;
    let is_lenient = call.name.starts_with("try_");
    let scaled = move |amount: i64, factor: f64, limit: i64| {
        if divides && factor == 0.0 && !is_lenient {
            return exec_err!("An interval cannot be divided by zero");
        }
        let result = Exact::of_float(factor).and_then(|factor| match Exact::new(amount, 0) {
            amount if divides => amount.divide(factor, 0).map(|quotient| quotient.digits),
            amount => Exact { digits: amount.digits * factor.digits, ..factor }.rescale(0, Rounding::HalfUp),
        });
        match result.filter(|result| (i256::from(-limit - 1)..=i256::from(limit)).contains(result)) {
            None if !is_lenient => Err(out_of_range()),
            result => Ok(result.map(|result| result.as_i128() as i64)),
        }
    };
    match *call.type_of(0) {
        YEAR_MONTH => rows!(call; |months: Months, factor: f64| {
            ok(scaled(months.0.into(), factor, i32::MAX.into())?.map(|months| Months(months as i32)))
        }),
        CALENDAR => plan_err!("An interval of both months and days cannot be multiplied or divided"),
        _ => rows!(call; |span: Span, factor: f64| ok(scaled(span.0, factor, i64::MAX)?.map(Span))),
    }
}

pub fn whole_quotient(call: Call) -> Result<Typed> {
    match *call.type_of(0) {
        YEAR_MONTH => rows!(call; |a: Months, b: Months| i64::from(a.0).checked_div(b.0.into())),
        _ => rows!(call; |a: Span, b: Span| a.0.checked_div(b.0)),
    }
}
