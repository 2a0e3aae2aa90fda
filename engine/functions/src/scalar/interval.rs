//! Functions that make intervals.

use arrow::datatypes::IntervalMonthDayNano;

use crate::Exact;
use crate::registry::{Definition, define};
use crate::time::{DAY, HOUR, MINUTE, Months, Span, out_of_range};
use crate::types::decimal;

pub const FUNCTIONS: &[Definition] = &[
    define("make_ym_interval([years = 0[, months = 0]])", "A year-month interval.", {
        rows!(|years: i32, months: i32| total_months(years, months).map(Months).ok_or_else(out_of_range))
    }),
    define(
        "make_dt_interval([days = 0[, hours = 0[, minutes = 0[, seconds = 0]]]])",
        "A day-time interval.",
        |mut call| {
            call.coerce(3, &decimal(18, 6))?;
            rows!(call; |days: i32, hours: i32, minutes: i32, seconds: Exact| {
                total_micros(days, hours, minutes, seconds).map(Span).ok_or_else(out_of_range)
            })
        },
    ),
    define(
        "make_interval try_make_interval\
            ([years = 0[, months = 0[, weeks = 0[, days = 0[, hours = 0[, minutes = 0[, seconds = 0]]]]]]])",
        "An interval of months, days and time together, or NULL if it overflows.",
        |mut call| {
            call.coerce(6, &decimal(18, 6))?;
            rows!(call; |years: i32, months: i32, weeks: i32, days: i32, hours: i32, minutes: i32, seconds: Exact| {
                let nanos = total_micros(0, hours, minutes, seconds)?.checked_mul(1000)?;
                let days = weeks.checked_mul(7)?.checked_add(days)?;
                Some(IntervalMonthDayNano::new(total_months(years, months)?, days, nanos))
            })
        },
    ),
];

fn total_months(years: i32, months: i32) -> Option<i32> {
    years.checked_mul(12)?.checked_add(months)
}

/// `seconds` has six places.
fn total_micros(days: i32, hours: i32, minutes: i32, seconds: Exact) -> Option<i64> {
    let parts =
        [(days, DAY), (hours, HOUR), (minutes, MINUTE)].map(|(count, unit)| i128::from(count) * i128::from(unit));
    (parts.iter().sum::<i128>() + seconds.digits.as_i128()).try_into().ok()
}
