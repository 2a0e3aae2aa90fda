//! Functions that give or move dates.

use std::rc::Rc;

use chrono::{Datelike, NaiveDate, Weekday};
use datafusion::common::Result;

use crate::Typed;
use crate::call::Call;
use crate::registry::{Definition, define};
use crate::rows::ok;
use crate::time::{DAY, DAY_NAMES, DatePattern, Days, Instant, SECOND, Zone, add_months, parse_mysql_date};
use crate::types::{DATE, INT, STRING, is_datetime};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "date_add dateadd(date, days[, timestamp])",
        "The date so many days later. With three arguments, timestampadd.",
        |call| {
            if call.count() == 3 { call.forward("timestampadd") } else { shift(call, 1) }
        },
    ),
    define("date_sub(date, days)", "The date so many days earlier.", |call| shift(call, -1)),
    define(
        "datediff date_diff(end, start[, timestamp])",
        "The days from start to end. With three arguments, timestampdiff.",
        |call| {
            if call.count() == 3 {
                call.forward("timestampdiff")
            } else {
                rows!(call; |end: Days, start: Days| end.0.wrapping_sub(start.0))
            }
        },
    ),
    define("add_months(date, months)", "The date so many months later, or that month's last day.", {
        rows!(|date: NaiveDate, months: i32| add_months(date, months))
    }),
    define(
        "last_day(date)",
        "The last day of the date's month.",
        rows!(|date: NaiveDate| date.with_day(date.num_days_in_month().into())),
    ),
    define(
        "next_day(date, weekday)",
        "The first later date that falls on a weekday such as 'MON'.",
        rows!(|date: NaiveDate, name: &str| {
            let is_named =
                |full: &&str| [&full[..2], &full[..3], full].iter().any(|form| form.eq_ignore_ascii_case(name));
            let wanted = DAY_NAMES.iter().position(is_named)? as i32;
            Some(Days(Days::of(date).0 + 1 + (wanted + 6 - date.weekday().num_days_from_monday() as i32) % 7))
        }),
    ),
    define(
        "months_between(end, start[, rounded = true])",
        "The months from start to end, with 31 days to a month's fraction.",
        rows!(zone, |end: Instant, start: Instant, is_rounded: bool| months_between(end, start, is_rounded, zone)),
    ),
    define("trunc(date, unit)", "The first day of the date's year, quarter, month or week.", {
        rows!(|date: NaiveDate, unit: &str| first_day(date, &unit.to_lowercase()))
    }),
    define("make_date(year, month, day)", "The date, or NULL if there is none such.", {
        rows!(|year: i32, month: i32, day: i32| NaiveDate::from_ymd_opt(year, month as u32, day as u32))
    }),
    define("to_date try_to_date(text[, pattern])", "The date that the text stands for, or NULL.", |mut call| {
        if !is_datetime(call.type_of(0)) {
            call.coerce(0, &STRING)?;
        }
        if call.count() == 1 || *call.type_of(0) != STRING {
            return call.context.cast(call.take(0), &DATE);
        }
        let zone = call.context.zone();
        rows!(call; |text: &str, pattern: Rc<DatePattern>| {
            ok(pattern.parse(text, zone)?.map(|instant| zone.date(instant)))
        })
    }),
    define("str2date(text, format)", "The date that the text stands for in a format such as '%Y%m%d', or NULL.", {
        rows!(|text: &str, format: &str| parse_mysql_date(text, format))
    }),
    define("unix_date(date)", "The days since 1970-01-01.", rows!(|date: Days| date.0)),
    define("date_from_unix_date(days)", "The date so many days after 1970-01-01.", rows!(|days: i32| Days(days))),
];

fn shift(mut call: Call, direction: i32) -> Result<Typed> {
    if call.type_of(1).is_string() {
        call.coerce(1, &INT)?;
    }
    call.require_int(1)?;
    rows!(call; |date: Days, days: i32| Days(date.0.wrapping_add(days.wrapping_mul(direction))))
}

pub fn first_day(date: NaiveDate, unit: &str) -> Option<NaiveDate> {
    match unit {
        "year" | "yyyy" | "yy" => date.with_ordinal(1),
        "quarter" => NaiveDate::from_ymd_opt(date.year(), date.month0() / 3 * 3 + 1, 1),
        "month" | "mm" | "mon" => date.with_day(1),
        "week" => date.week(Weekday::Mon).checked_first_day(),
        _ => None,
    }
}

fn months_between(end: Instant, start: Instant, is_rounded: bool, zone: Zone) -> Result<f64> {
    let (last, first) = (zone.local(end)?.date(), zone.local(start)?.date());
    let months = f64::from((last.year() - first.year()) * 12 + last.month() as i32 - first.month() as i32);
    let ends_month = |date: NaiveDate| date.day() == u32::from(date.num_days_in_month());
    if last.day() == first.day() || (ends_month(last) && ends_month(first)) {
        return Ok(months);
    }
    let into_month =
        |instant: Instant, date: NaiveDate| (instant.0 - zone.midnight(date).0 + i64::from(date.day()) * DAY) / SECOND;
    let exact = months + (into_month(end, last) - into_month(start, first)) as f64 / (31 * DAY / SECOND) as f64;
    Ok(if is_rounded { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact })
}
