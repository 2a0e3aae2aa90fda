//! Hive's text form of values, written straight from Arrow buffers with no allocation per value.

use std::fmt::LowerExp;
use std::io::Write;

use arrow::array::{Array, ArrayAccessor, AsArray};
use arrow::datatypes::*;
use chrono::{Datelike, NaiveDate};
use datafusion::common::{Result, exec_datafusion_err, not_impl_err};

use crate::types::LARGEINT;

/// Appends the text of one row, which must not be NULL.
pub type Renderer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub fn renderer(array: &dyn Array) -> Result<Renderer<'_>> {
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| Ok(())),
        DataType::Boolean => each(array.as_boolean(), |value, out| Ok(write!(out, "{value}")?)),
        DataType::Int8 => each(array.as_primitive::<Int8Type>(), integer),
        DataType::Int16 => each(array.as_primitive::<Int16Type>(), integer),
        DataType::Int32 => each(array.as_primitive::<Int32Type>(), integer),
        DataType::Int64 => each(array.as_primitive::<Int64Type>(), integer),
        DataType::Float32 => each(array.as_primitive::<Float32Type>(), float),
        DataType::Float64 => each(array.as_primitive::<Float64Type>(), float),
        DataType::Decimal128(_, scale @ 0..) => {
            each(array.as_primitive::<Decimal128Type>(), |value, out| decimal(value, *scale as usize, out))
        }
        &LARGEINT => each(array.as_primitive::<Decimal256Type>(), |value, out| integer(value.as_i128(), out)),
        DataType::Utf8 => each(array.as_string::<i32>(), |value, out| Ok(out.write_all(value.as_bytes())?)),
        DataType::Utf8View => each(array.as_string_view(), |value, out| Ok(out.write_all(value.as_bytes())?)),
        DataType::Binary => {
            each(array.as_binary::<i32>(), |value, out| Ok(out.write_all(String::from_utf8_lossy(value).as_bytes())?))
        }
        DataType::Date32 => each(array.as_primitive::<Date32Type>(), date),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            each(array.as_primitive::<TimestampMicrosecondType>(), |micros, out| timestamp(micros, zone.is_some(), out))
        }
        DataType::Interval(IntervalUnit::YearMonth) => each(array.as_primitive::<IntervalYearMonthType>(), year_month),
        DataType::Duration(TimeUnit::Microsecond) => {
            each(array.as_primitive::<DurationMicrosecondType>(), |micros, out| {
                day_time(i128::from(micros) * 1000, out)
            })
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            sequence(*b"[]", list.value_offsets(), nested(list.values())?)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key, value) = (nested(map.keys())?, nested(map.values())?);
            let entry = move |index, out: &mut Vec<u8>| {
                key(index, out)?;
                out.push(b':');
                value(index, out)
            };
            sequence(*b"{}", map.value_offsets(), Box::new(entry))
        }
        DataType::Struct(fields) => {
            let values = array.as_struct().columns().iter().map(|column| nested(column)).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| {
                separated(*b"{}", b",", fields.iter().zip(&values), out, |(field, value), out| {
                    json_string(field.name(), out)?;
                    out.push(b':');
                    value(row, out)
                })
            })
        }
        other => return not_impl_err!("the text form of {other}"),
    })
}

/// A value inside an array, map or struct. Hive writes these as JSON, except that a map's keys may be numbers.
fn nested(array: &dyn Array) -> Result<Renderer<'_>> {
    let render = match array.data_type() {
        DataType::Utf8 => each(array.as_string::<i32>(), json_string),
        DataType::Binary => {
            each(array.as_binary::<i32>(), |value, out| json_string(&String::from_utf8_lossy(value), out))
        }
        _ => renderer(array)?,
    };
    let quote: &[u8] = if array.data_type().is_temporal() { b"\"" } else { b"" };
    let nulls = array.logical_nulls();
    Ok(Box::new(move |row, out| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(out.write_all(b"null")?);
        }
        out.extend_from_slice(quote);
        render(row, out)?;
        Ok(out.write_all(quote)?)
    }))
}

fn each<'a, A: ArrayAccessor + 'a>(array: A, write: impl Fn(A::Item, &mut Vec<u8>) -> Result<()> + 'a) -> Renderer<'a> {
    Box::new(move |row, out| write(array.value(row), out))
}

fn sequence<'a>(brackets: [u8; 2], offsets: &'a [i32], item: Renderer<'a>) -> Renderer<'a> {
    Box::new(move |row, out| separated(brackets, b",", offsets[row] as usize..offsets[row + 1] as usize, out, &item))
}

pub(crate) fn separated<T>(
    [open, close]: [u8; 2],
    separator: &[u8],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.extend(separator);
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn json_string(value: &str, out: &mut Vec<u8>) -> Result<()> {
    Ok(serde_json::to_writer(out, value).map_err(std::io::Error::from)?)
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) -> Result<()> {
    Ok(out.write_all(itoa::Buffer::new().format(value).as_bytes())?)
}

fn padded(value: impl itoa::Integer, width: usize, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

fn sign(negative: bool, out: &mut Vec<u8>) {
    out.extend(negative.then_some(b'-'));
}

/// As Java writes it: `1.0`, `0.001`, `1.0E-4`, `1.2E7`.
pub(crate) fn float<T: Into<f64> + LowerExp + std::fmt::Debug + Copy>(value: T, out: &mut Vec<u8>) -> Result<()> {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        sign(wide < 0.0, out);
        return Ok(out.write_all(b"Infinity")?);
    }
    if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return Ok(write!(out, "{value:?}")?);
    }
    let start = out.len();
    write!(out, "{value:e}")?;
    let exponent = start + out[start..].iter().take_while(|byte| **byte != b'e').count();
    let marker: &[u8] = if out[start..].contains(&b'.') { b"E" } else { b".0E" };
    out.splice(exponent..=exponent, marker.iter().copied());
    Ok(())
}

fn decimal(value: i128, scale: usize, out: &mut Vec<u8>) -> Result<()> {
    sign(value < 0, out);
    if let Ok(mut rest) = u64::try_from(value.unsigned_abs())
        && (1..20).contains(&scale)
    {
        // From the last digit to the first.
        let (mut text, mut start) = ([b'.'; 21], 21);
        let point = text.len() - scale - 1;
        while rest > 0 || start >= point {
            start -= 1;
            if start != point {
                (text[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
            }
        }
        return Ok(out.write_all(&text[start..])?);
    }
    padded(value.unsigned_abs(), scale + 1, out);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
    Ok(())
}

fn date(days: i32, out: &mut Vec<u8>) -> Result<()> {
    let date = NaiveDate::from_epoch_days(days);
    let date = date.ok_or_else(|| exec_datafusion_err!("A date {days} days from 1970 is out of range"))?;
    let year = date.year().unsigned_abs();
    sign(date.year() < 0, out);
    if year > 9999 {
        out.extend((date.year() > 0).then_some(b'+'));
        integer(year / 10_000, out)?;
    }
    let pair = |number: u32| [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8];
    let [[a, b], [c, d], [e, f], [g, h]] = [year / 100, year, date.month(), date.day()].map(pair);
    Ok(out.write_all(&[a, b, c, d, b'-', e, f, b'-', g, h])?)
}

fn timestamp(micros: i64, with_zone: bool, out: &mut Vec<u8>) -> Result<()> {
    const MICROS_PER_DAY: i64 = 86_400_000_000;
    date(micros.div_euclid(MICROS_PER_DAY) as i32, out)?;
    time_of_day(micros.rem_euclid(MICROS_PER_DAY) as u64 * 1000, out);
    while out.ends_with(b"0") {
        out.pop();
    }
    if out.ends_with(b".") {
        if with_zone { out.push(b'0') } else { out.truncate(out.len() - 1) }
    }
    Ok(out.write_all(if with_zone { b" UTC" } else { b"" })?)
}

fn year_month(months: i32, out: &mut Vec<u8>) -> Result<()> {
    sign(months < 0, out);
    Ok(write!(out, "{}-{}", months.unsigned_abs() / 12, months.unsigned_abs() % 12)?)
}

fn day_time(nanos: i128, out: &mut Vec<u8>) -> Result<()> {
    sign(nanos < 0, out);
    integer(nanos.abs() / NANOS_PER_DAY, out)?;
    time_of_day((nanos.abs() % NANOS_PER_DAY) as u64, out);
    Ok(())
}

/// ` HH:MM:SS.fffffffff`
fn time_of_day(nanos: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    let parts = [(b' ', seconds / 3600, 2), (b':', seconds / 60 % 60, 2), (b':', seconds % 60, 2), (b'.', fraction, 9)];
    for (separator, value, width) in parts {
        out.push(separator);
        padded(value, width, out);
    }
}
