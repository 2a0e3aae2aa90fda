//! The spellings of dates and timestamps that a cast reads.

use chrono::{NaiveDate, NaiveTime, Utc};

use super::{Instant, Zone, take_fraction, take_number, take_text};

/// `2024`, `2024-3`, `2024-03-01`, or the last with anything after a space or a `T`.
pub fn parse_date(mut text: &str) -> Option<NaiveDate> {
    let (date, has_day) = take_date(&mut text)?;
    (text.is_empty() || (has_day && text.starts_with([' ', 'T']))).then_some(date)
}

/// A date, then perhaps a time, then perhaps a zone, which replaces the session's. A time alone is today's.
pub fn parse_timestamp(text: &str, zone: Zone) -> Option<Instant> {
    let mut rest = text;
    let (date, clock) = match take_date(&mut rest) {
        Some((date, _)) if rest.is_empty() => return Some(zone.midnight(date)),
        Some((date, has_day)) => (Some(date), rest.strip_prefix([' ', 'T']).filter(|_| has_day)?),
        None => (None, text.strip_prefix('T').or(text.contains(':').then_some(text))?),
    };
    let (time, own_zone) = parse_time(clock)?;
    let zone = own_zone.unwrap_or(zone);
    let today = || zone.local(Instant(Utc::now().timestamp_micros())).ok().map(|now| now.date());
    Some(zone.instant(date.or_else(today)?.and_time(time)))
}

/// Also says whether the day was written.
fn take_date(text: &mut &str) -> Option<(NaiveDate, bool)> {
    let sign = if !take_text(text, "+") && take_text(text, "-") { -1 } else { 1 };
    let year = sign * take_number(text, 4, 7)?;
    let mut part = || if take_text(text, "-") { take_number(text, 1, 2).map(Some) } else { Some(None) };
    let (month, day) = (part()?, part()?);
    Some((NaiveDate::from_ymd_opt(year as i32, month.unwrap_or(1) as u32, day.unwrap_or(1) as u32)?, day.is_some()))
}

fn parse_time(mut text: &str) -> Option<(NaiveTime, Option<Zone>)> {
    let text = &mut text;
    let hour = take_number(text, 1, 2)?;
    let mut part = || if take_text(text, ":") { take_number(text, 1, 2).map(Some) } else { Some(None) };
    let (minute, second) = (part()?, part()?);
    let micros = if second.is_some() && take_text(text, ".") { take_fraction(text, usize::MAX) } else { 0 };
    let zone = if text.is_empty() { None } else { Some(second.and(Zone::parse(text.trim()))?) };
    let (minute, second) = (minute.unwrap_or(0) as u32, second.unwrap_or(0) as u32);
    Some((NaiveTime::from_hms_micro_opt(hour as u32, minute, second, micros as u32)?, zone))
}
