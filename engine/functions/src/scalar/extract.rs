//! The fields of dates, timestamps and intervals.

use arrow::datatypes::{DataType, IntervalMonthDayNano as Calendar};
use chrono::{Datelike, NaiveDate};
use datafusion::common::{Result, plan_err};

use crate::call::Call;
use crate::registry::{Definition, define};
use crate::time::{DAY, DAY_NAMES, HOUR, Instant, MINUTE, MONTH_NAMES, Months, SECOND, Span, Zone};
use crate::types::{self, *};
use crate::{Exact, Typed};

pub const FUNCTIONS: &[Definition] = &[
    define("year(date)", "The year.", rows!(|date: NaiveDate| date.year())),
    define("quarter(date)", "The quarter, from 1 to 4.", rows!(|date: NaiveDate| date.quarter() as i32)),
    define("month(date)", "The month, from 1 to 12.", rows!(|date: NaiveDate| date.month() as i32)),
    define("day dayofmonth(date)", "The day of the month.", rows!(|date: NaiveDate| date.day() as i32)),
    define("dayofyear(date)", "The day of the year, from 1.", rows!(|date: NaiveDate| date.ordinal() as i32)),
    define(
        "dayofweek(date)",
        "1 for Sunday up to 7 for Saturday.",
        rows!(|date: NaiveDate| date.weekday().number_from_sunday() as i32),
    ),
    define("weekday(date)", "0 for Monday up to 6 for Sunday.", rows!(|date: NaiveDate| date.weekday() as i32)),
    define("weekofyear(date)", "The ISO week, from 1 to 53.", rows!(|date: NaiveDate| date.iso_week().week() as i32)),
    define(
        "dayname(date)",
        "The weekday, in three letters.",
        rows!(|date: NaiveDate| &DAY_NAMES[date.weekday() as usize][..3]),
    ),
    define(
        "monthname(date)",
        "The month, in three letters.",
        rows!(|date: NaiveDate| &MONTH_NAMES[date.month0() as usize][..3]),
    ),
    define(
        "hour(timestamp)",
        "The hour, from 0 to 23.",
        rows!(zone, |at: Instant| (time_of_day(at, zone) / HOUR) as i32),
    ),
    define(
        "minute(timestamp)",
        "The minute.",
        rows!(zone, |at: Instant| (time_of_day(at, zone) % HOUR / MINUTE) as i32),
    ),
    define(
        "second(timestamp)",
        "The whole second.",
        rows!(zone, |at: Instant| (time_of_day(at, zone) % MINUTE / SECOND) as i32),
    ),
    define(
        "extract date_part datepart(field, x)",
        "A field, such as YEAR or DOW, of a date, timestamp or interval.",
        extract,
    ),
];

fn time_of_day(instant: Instant, zone: Zone) -> i64 {
    zone.wall_clock(instant).0.rem_euclid(DAY)
}

fn extract(mut call: Call) -> Result<Typed> {
    let Some(written) = call.constant_text(0)? else { return Typed::null(&DOUBLE) };
    call.arguments.remove(0);
    let (lower, zone) = (written.to_lowercase(), call.context.zone());
    let field = match lower.as_str() {
        "y" | "years" | "yr" | "yrs" => "year",
        "qtr" => "quarter",
        "mon" | "mons" | "months" => "month",
        "w" | "week" | "weeks" => "weekofyear",
        "d" | "days" => "day",
        "dow" => "dayofweek",
        "doy" => "dayofyear",
        "h" | "hours" | "hr" | "hrs" => "hour",
        "m" | "min" | "mins" | "minutes" => "minute",
        "s" | "sec" | "seconds" | "secs" => "second",
        other => other,
    };
    match field {
        _ if is_interval(call.type_of(0)) => of_interval(call, field),
        "year" | "quarter" | "month" | "weekofyear" | "day" | "dayofweek" | "dayofyear" | "hour" | "minute" => {
            call.forward(field)
        }
        "yearofweek" => rows!(call; |date: NaiveDate| date.iso_week().year()),
        "dayofweek_iso" | "dow_iso" => rows!(call; |date: NaiveDate| date.weekday().number_from_monday() as i32),
        "second" => rows!(call.returning(decimal(8, 6)); |at: Instant| Exact::new(time_of_day(at, zone) % MINUTE, 6)),
        _ => plan_err!("A date or timestamp has no field {written:.100}"),
    }
}

fn of_interval(call: Call, field: &str) -> Result<Typed> {
    let (context, own) = (call.context, call.type_of(0).clone());
    let months = |call: Call| match own {
        CALENDAR => rows!(call; |interval: Calendar| interval.months),
        _ => rows!(call; |months: Months| months.0),
    };
    let micros = |call: Call| match own {
        CALENDAR => rows!(call; |interval: Calendar| interval.nanoseconds / 1000),
        _ => rows!(call; |span: Span| span.0),
    };
    let narrow = |value: Result<Typed>| context.cast(value?, &DataType::Int8);
    let then = call.with([]);
    match (field, &own) {
        ("year", &YEAR_MONTH | &CALENDAR) => rows!(then.with([months(call)?]); |months: i32| months / 12),
        ("month", &YEAR_MONTH | &CALENDAR) => narrow(rows!(then.with([months(call)?]); |months: i32| months % 12)),
        ("day", &CALENDAR) => rows!(call; |interval: Calendar| interval.days),
        ("day", &DAY_TIME | &WHOLE_DAYS) => rows!(call; |span: Span| (span.0 / DAY) as i32),
        ("hour", &DAY_TIME | &CALENDAR) => narrow(rows!(then.with([micros(call)?]); |micros: i64| micros % DAY / HOUR)),
        ("minute", &DAY_TIME | &CALENDAR) => {
            narrow(rows!(then.with([micros(call)?]); |micros: i64| micros % HOUR / MINUTE))
        }
        ("second", &DAY_TIME | &CALENDAR) => {
            rows!(then.with([micros(call)?]).returning(decimal(8, 6)); |micros: i64| Exact::new(micros % MINUTE, 6))
        }
        _ => plan_err!("An {} has no field {field:.100}", types::name(&own)),
    }
}
