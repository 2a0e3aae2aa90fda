//! Partitions that are slices of time. The clock is that of the table's zone.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use chrono::{Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::common::ScalarValue;
use skep_functions::{Days, Instant};
use skep_metastore::warehouse::{Bound, Period, Unit};

use crate::shape::Shape;
use crate::{Error, Result};

enum Length {
    Hours(i64),
    Months(i64),
}

fn length(Period { count, unit }: Period) -> Length {
    let count = i64::from(count);
    match unit {
        Unit::Hour => Length::Hours(count),
        Unit::Day => Length::Hours(count * 24),
        Unit::Week => Length::Hours(count * 24 * 7),
        Unit::Month => Length::Months(count),
        Unit::Year => Length::Months(count * 12),
    }
}

/// The start of the slice that holds `time`. Slices are counted from the first day of the year 1, a Monday.
pub fn start_of(time: NaiveDateTime, period: Period) -> Result<NaiveDateTime> {
    let floor = || {
        let origin = NaiveDate::from_ymd_opt(1, 1, 1)?.and_time(NaiveTime::MIN);
        let (elapsed, length) = match length(period) {
            Length::Hours(hours) => (time.and_utc().timestamp() - origin.and_utc().timestamp(), hours * 3600),
            Length::Months(months) => (i64::from(time.year() - 1) * 12 + i64::from(time.month0()), months),
        };
        after(origin, period, elapsed.div_euclid(length)).ok()
    };
    floor().ok_or_else(|| out_of_range(time))
}

/// So many periods after `start`.
pub fn after(start: NaiveDateTime, period: Period, periods: i64) -> Result<NaiveDateTime> {
    let later = || match length(period) {
        Length::Hours(hours) => start.checked_add_signed(TimeDelta::try_hours(hours.checked_mul(periods)?)?),
        Length::Months(months) if periods < 0 => {
            start.checked_sub_months(Months::new((months * -periods).try_into().ok()?))
        }
        Length::Months(months) => start.checked_add_months(Months::new((months * periods).try_into().ok()?)),
    };
    later().ok_or_else(|| out_of_range(start))
}

fn out_of_range(time: NaiveDateTime) -> Error {
    Error::Refused(format!("No partition can be made for the time {time}"))
}

pub fn name(start: NaiveDateTime, unit: Unit) -> String {
    let pattern = match unit {
        Unit::Hour => "p%Y%m%d%H",
        Unit::Day | Unit::Week => "p%Y%m%d",
        Unit::Month => "p%Y%m",
        Unit::Year => "p%Y",
    };
    start.format(pattern).to_string().replace(['+', '-'], "_")
}

pub fn bound(shape: &Shape, time: NaiveDateTime) -> Bound {
    let is_date = *shape.type_of(shape.partition_key[0]) == DataType::Date32;
    Bound { values: vec![if is_date { time.date().to_string() } else { time.to_string() }], then_max: false }
}

/// `None` for NULL, and for a value that is no date or timestamp.
pub fn time_of(shape: &Shape, values: &ArrayRef, row: usize) -> Result<Option<NaiveDateTime>> {
    Ok(match ScalarValue::try_from_array(values, row)? {
        ScalarValue::Date32(Some(days)) => Some(Days(days).date()?.and_time(NaiveTime::MIN)),
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Some(shape.options.zone.local(Instant(micros))?),
        _ => None,
    })
}
