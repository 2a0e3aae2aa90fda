//! Dates, instants and time zones. The calendar is the proleptic Gregorian one, as in Spark.

mod format;
mod iso;
mod mysql;
mod parse;
mod pattern;
mod zone;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

pub use self::iso::{parse_date, parse_timestamp};
pub use self::mysql::parse_mysql_date;
pub use self::pattern::DatePattern;
pub use self::zone::Zone;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAY_NAMES: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A date, as days since 1970.
#[derive(Debug, Clone, Copy)]
pub struct Days(pub i32);

/// A timestamp, as microseconds since 1970 in UTC.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Instant(pub i64);

/// A year-month interval.
#[derive(Debug, Clone, Copy)]
pub struct Months(pub i32);

/// A day-time interval, in microseconds.
#[derive(Debug, Clone, Copy)]
pub struct Span(pub i64);

const DAYS_BEFORE_1970: i32 = 719_163;

impl Days {
    pub fn of(date: NaiveDate) -> Self {
        Self(date.num_days_from_ce() - DAYS_BEFORE_1970)
    }

    pub fn date(self) -> Result<NaiveDate> {
        self.0.checked_add(DAYS_BEFORE_1970).and_then(NaiveDate::from_num_days_from_ce_opt).ok_or_else(out_of_range)
    }
}

impl Instant {
    pub fn of_utc(time: NaiveDateTime) -> Self {
        Self(time.and_utc().timestamp_micros())
    }

    pub fn utc(self) -> Result<NaiveDateTime> {
        DateTime::from_timestamp_micros(self.0).map(|time| time.naive_utc()).ok_or_else(out_of_range)
    }
}

pub fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("A date, timestamp or interval is out of range")
}

/// A day that the new month lacks becomes its last.
pub fn add_months(date: NaiveDate, months: i32) -> Result<NaiveDate> {
    let distance = chrono::Months::new(months.unsigned_abs());
    if months < 0 { date.checked_sub_months(distance) } else { date.checked_add_months(distance) }
        .ok_or_else(out_of_range)
}

/// Takes from `least` to `most` digits off the front of `text`.
fn take_number(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let length = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let number = text[..length].parse().ok().filter(|_| length >= least)?;
    *text = &text[length..];
    Some(number)
}

/// Takes up to `most` digits of a second's fraction, and gives microseconds.
fn take_fraction(text: &mut &str, most: usize) -> i64 {
    let (digits, rest) = text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits.bytes().chain([b'0'; 6]).take(6).fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'))
}

/// Takes `prefix` off the front of `text`, in any letter case.
fn take_text(text: &mut &str, prefix: &str) -> bool {
    let found = text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    if found {
        *text = &text[prefix.len()..];
    }
    found
}
