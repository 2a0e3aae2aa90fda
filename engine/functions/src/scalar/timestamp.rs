//! Functions that give, move or write timestamps. They read clocks in the session's zone.

use std::rc::Rc;

use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta};
use datafusion::common::{Result, plan_err};

use super::date::first_day;
use crate::call::Call;
use crate::exact::Rounding;
use crate::registry::{Definition, define};
use crate::rows::ok;
use crate::time::{DAY, DatePattern, HOUR, Instant, MINUTE, SECOND, Zone, out_of_range};
use crate::types::{self, *};
use crate::{Exact, Typed};

type Pattern = Rc<DatePattern>;

pub const FUNCTIONS: &[Definition] = &[
    define("date_format(timestamp, pattern)", "The time, written by a pattern such as 'yyyy-MM-dd HH:mm'.", {
        rows!(zone, |at: Instant, pattern: Pattern| pattern.format(at, zone))
    }),
    define(
        "to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz(text[, pattern])",
        "The timestamp that the text stands for, or NULL.",
        parse,
    ),
    define(
        "unix_timestamp to_unix_timestamp([time[, pattern = 'yyyy-MM-dd HH:mm:ss']])",
        "The seconds since 1970, now or at a time.",
        |call| {
            if call.count() == 0 {
                return Ok(Typed::literal(call.context.session().now.0 / SECOND));
            }
            let then = call.with([]);
            rows!(then.with([parse(call)?]); |at: Instant| at.0.div_euclid(SECOND))
        },
    ),
    define(
        "from_unixtime(seconds[, pattern = 'yyyy-MM-dd HH:mm:ss'])",
        "The time so many seconds after 1970, as text.",
        rows!(zone, |seconds: i64, pattern: Pattern| pattern.format(Instant(seconds.wrapping_mul(SECOND)), zone)),
    ),
    define("unix_seconds(timestamp)", "The whole seconds since 1970.", rows!(|at: Instant| at.0.div_euclid(SECOND))),
    define("unix_millis(timestamp)", "The whole milliseconds since 1970.", rows!(|at: Instant| at.0.div_euclid(1000))),
    define("unix_micros(timestamp)", "The microseconds since 1970.", rows!(|at: Instant| at.0)),
    define("timestamp_seconds(seconds)", "The timestamp so many seconds after 1970.", |mut call| {
        match call.coerce_to_number(0)? {
            whole if whole.is_integer() => {
                rows!(call; |seconds: i64| seconds.checked_mul(SECOND).map(Instant).ok_or_else(out_of_range))
            }
            _ => call.forward("timestamp"),
        }
    }),
    define("timestamp_millis(millis)", "The timestamp so many milliseconds after 1970.", {
        rows!(|millis: i64| millis.checked_mul(1000).map(Instant).ok_or_else(out_of_range))
    }),
    define(
        "timestamp_micros(micros)",
        "The timestamp so many microseconds after 1970.",
        rows!(|micros: i64| Instant(micros)),
    ),
    define("from_utc_timestamp(timestamp, zone)", "What clocks in the zone read when those in UTC read so.", {
        rows!(|at: Instant, zone: Rc<Zone>| zone.wall_clock(at))
    }),
    define("to_utc_timestamp(timestamp, zone)", "What clocks in UTC read when those in the zone read so.", {
        rows!(|at: Instant, zone: Rc<Zone>| at.utc().map(|time| zone.instant(time)))
    }),
    define(
        "convert_timezone([from, ]to, timestamp)",
        "What clocks in one zone read when those in another read so.",
        |mut call| {
            let zone = call.context.zone();
            if call.count() == 2 {
                call.arguments.insert(0, Typed::literal(zone.to_string()));
            }
            rows!(call; |from: Rc<Zone>, to: Rc<Zone>, at: Instant| {
                ok(zone.instant(to.local(from.instant(zone.local(at)?))?))
            })
        },
    ),
    define("date_trunc(unit, timestamp)", "The start of the timestamp's year, month, day, hour or other unit.", {
        rows!(zone, |unit: &str, at: Instant| truncate(at, &unit.to_lowercase(), zone))
    }),
    define(
        "make_timestamp try_make_timestamp make_timestamp_ltz try_make_timestamp_ltz make_timestamp_ntz \
            try_make_timestamp_ntz(year, month, day, hour, minute, second[, zone])",
        "The timestamp, or NULL if there is none such.",
        make,
    ),
    define("timestampadd(unit, count, timestamp)", "The timestamp so many units later.", |mut call| {
        let ((months, micros), zone) = (unit(&mut call)?, call.context.zone());
        rows!(call; |count: i64, start: Instant| {
            let months = count.checked_mul(months).and_then(|months| months.try_into().ok()).ok_or_else(out_of_range)?;
            let micros = count.checked_mul(micros).ok_or_else(out_of_range)?;
            zone.add(start, months, micros / DAY, micros % DAY)
        })
    }),
    define("timestampdiff(unit, start, end)", "The whole units from start to end.", |mut call| {
        let ((months, micros), zone) = (unit(&mut call)?, call.context.zone());
        rows!(call; |start: Instant, end: Instant| {
            if months == 0 {
                return ok(zone.wall_clock(end).0.saturating_sub(zone.wall_clock(start).0) / micros);
            }
            let (start, end) = (zone.local(start)?, zone.local(end)?);
            let (first, last) = (start.min(end), start.max(end));
            let begun = (last.year() - first.year()) * 12 + last.month() as i32 - first.month() as i32;
            let whole = i64::from(begun) - i64::from((last.day(), last.time()) < (first.day(), first.time()));
            ok(if end < start { -whole } else { whole } / months)
        })
    }),
];

fn parse(mut call: Call) -> Result<Typed> {
    if call.count() == 2 && !is_datetime(call.type_of(0)) {
        call.coerce(0, &STRING)?;
    }
    if call.count() == 1 || *call.type_of(0) != STRING {
        return call.context.cast(call.take(0), &TIMESTAMP);
    }
    let zone = call.context.zone();
    rows!(call; |text: &str, pattern: Pattern| pattern.parse(text, zone))
}

fn micros_in(unit: &str) -> Option<i64> {
    Some(match unit {
        "microsecond" => 1,
        "millisecond" => 1000,
        "second" => SECOND,
        "minute" => MINUTE,
        "hour" => HOUR,
        "day" | "dd" | "dayofyear" => DAY,
        _ => return None,
    })
}

/// Takes the first argument, and gives its size in months and in microseconds. One of them is 0.
fn unit(call: &mut Call) -> Result<(i64, i64)> {
    let name = call.constant_text(0)?.unwrap_or_default().to_lowercase();
    call.arguments.remove(0);
    match (name.as_str(), micros_in(&name)) {
        ("year", _) => Ok((12, 0)),
        ("quarter", _) => Ok((3, 0)),
        ("month", _) => Ok((1, 0)),
        ("week", _) => Ok((0, 7 * DAY)),
        (_, Some(micros)) => Ok((0, micros)),
        _ => plan_err!("{} has no unit '{name:.100}'", call.name),
    }
}

fn truncate(at: Instant, unit: &str, zone: Zone) -> Result<Option<Instant>> {
    Ok(match micros_in(unit) {
        Some(DAY) => Some(zone.midnight(zone.local(at)?.date())),
        Some(size) => Some(zone.instant_near(Instant(zone.wall_clock(at).0.div_euclid(size) * size).utc()?, at)),
        None => first_day(zone.local(at)?.date(), unit).map(|date| zone.midnight(date)),
    })
}

fn make(mut call: Call) -> Result<Typed> {
    call.coerce(5, &types::decimal(16, 6))?;
    if call.count() == 6 {
        call.arguments.push(Typed::literal(call.context.zone().to_string()));
    }
    rows!(call; |year: i32, month: i32, day: i32, hour: i32, minute: i32, second: Exact, zone: Rc<Zone>| {
        let micros = second.rescale(6, Rounding::Down).map(|micros| micros.as_i128() as i64);
        let micros = micros.filter(|micros| (0..=MINUTE).contains(micros))?;
        let time = NaiveTime::from_hms_opt(hour as u32, minute as u32, 0)?;
        let start = NaiveDate::from_ymd_opt(year, month as u32, day as u32)?.and_time(time);
        Some(zone.instant(start.checked_add_signed(TimeDelta::microseconds(micros))?))
    })
}
