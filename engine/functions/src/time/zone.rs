//! Time zones, named as Java names them.

use std::fmt;

use chrono::{LocalResult, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;
use datafusion::common::{Result, exec_datafusion_err};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{DAY, Days, Instant, SECOND, add_months, out_of_range, take_number, take_text};
use crate::rows::Pattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Utc,
    /// Seconds east of UTC.
    Fixed(i32),
    Named(Tz),
}

/// The three-letter names that Java accepts, and that the zone database lacks.
const SHORT_NAMES: [(&str, Tz); 12] = [
    ("AET", Tz::Australia__Sydney),
    ("AST", Tz::America__Anchorage),
    ("BET", Tz::America__Sao_Paulo),
    ("BST", Tz::Asia__Dhaka),
    ("CST", Tz::America__Chicago),
    ("CTT", Tz::Asia__Shanghai),
    ("EAT", Tz::Africa__Addis_Ababa),
    ("ECT", Tz::Europe__Paris),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("NST", Tz::Pacific__Auckland),
    ("PST", Tz::America__Los_Angeles),
];

impl Zone {
    /// Reads `Asia/Shanghai`, `PST`, `+08:00` or `GMT+8`.
    pub fn parse(name: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
        if name == "Z" || offset == Some("") {
            return Some(Self::Utc);
        }
        let short = || SHORT_NAMES.iter().find(|(short, _)| *short == name).map(|(_, zone)| *zone);
        Self::parse_offset(offset.unwrap_or(name)).or_else(|| name.parse().ok().or_else(short).map(Self::Named))
    }

    fn parse_offset(text: &str) -> Option<Self> {
        let (sign, mut rest) = (if text.starts_with('-') { -1 } else { 1 }, text.strip_prefix(['+', '-'])?);
        let mut seconds = take_number(&mut rest, 1, 2)? * 3600;
        for unit in [60, 1] {
            if take_text(&mut rest, ":") || !rest.is_empty() {
                seconds += unit * take_number(&mut rest, 1, 2).filter(|part| *part < 60)?;
            }
        }
        (rest.is_empty() && seconds <= 18 * 3600).then_some(Self::Fixed(sign * seconds as i32))
    }

    /// Microseconds east of UTC.
    pub(crate) fn offset_at(self, instant: Instant) -> i64 {
        let seconds = match (self, instant.utc()) {
            (Self::Fixed(seconds), _) => seconds,
            (Self::Named(zone), Ok(time)) => zone.offset_from_utc_datetime(&time).fix().local_minus_utc(),
            _ => 0,
        };
        i64::from(seconds) * SECOND
    }

    /// The instant at which a clock in UTC reads as this zone's does at `instant`.
    pub(crate) fn wall_clock(self, instant: Instant) -> Instant {
        if self == Self::Utc { instant } else { Instant(instant.0.saturating_add(self.offset_at(instant))) }
    }

    pub fn local(self, instant: Instant) -> Result<NaiveDateTime> {
        self.wall_clock(instant).utc()
    }

    pub(crate) fn date(self, instant: Instant) -> Days {
        Days(self.wall_clock(instant).0.div_euclid(DAY) as i32)
    }

    /// A time that comes twice is the earlier. One that the clocks skip is read by the offset before the change.
    pub fn instant(self, local: NaiveDateTime) -> Instant {
        let as_utc = Instant::of_utc(local).0;
        let offset = match self {
            Self::Named(zone) if let Some(offset) = zone.offset_from_local_datetime(&local).earliest() => {
                i64::from(offset.fix().local_minus_utc()) * SECOND
            }
            _ => self.offset_at(Instant(as_utc - DAY)),
        };
        Instant(as_utc - offset)
    }

    /// The same, except that a time which comes twice keeps the offset of `near`.
    pub(crate) fn instant_near(self, local: NaiveDateTime, near: Instant) -> Instant {
        let offset = self.offset_at(near);
        let kept = Instant(Instant::of_utc(local).0 - offset);
        if self.offset_at(kept) == offset { kept } else { self.instant(local) }
    }

    pub(crate) fn comes_twice(self, local: NaiveDateTime) -> bool {
        matches!(self, Self::Named(zone) if matches!(zone.offset_from_local_datetime(&local), LocalResult::Ambiguous(..)))
    }

    pub(crate) fn midnight(self, date: NaiveDate) -> Instant {
        self.instant(date.and_time(NaiveTime::MIN))
    }

    /// Months and days move the calendar and keep the time of day. Microseconds pass on the clock.
    pub(crate) fn add(self, start: Instant, months: i32, days: i64, micros: i64) -> Result<Instant> {
        let local = self.local(start)?;
        let date = add_months(local.date(), months)?;
        let date = TimeDelta::try_days(days).and_then(|days| date.checked_add_signed(days)).ok_or_else(out_of_range)?;
        self.instant_near(date.and_time(local.time()), start)
            .0
            .checked_add(micros)
            .map(Instant)
            .ok_or_else(out_of_range)
    }
}

impl Pattern for Zone {
    fn compile(name: &str) -> Result<Self> {
        Self::parse(name).ok_or_else(|| exec_datafusion_err!("'{name:.100}' is not a time zone"))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Utc => f.write_str("UTC"),
            Self::Named(zone) => f.write_str(zone.name()),
            Self::Fixed(seconds) => {
                let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
                write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)?;
                if seconds % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", seconds.abs() % 60) }
            }
        }
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::parse(&name).ok_or_else(|| D::Error::custom(format!("there is no time zone {name}")))
    }
}
