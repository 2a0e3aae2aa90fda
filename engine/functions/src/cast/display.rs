//! Casts to strings. Nested values and intervals read otherwise than in a result, which follows Hive.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::*;
use datafusion::common::Result;

use crate::rows::Output;
use crate::time::{DAY, HOUR, MINUTE, SECOND};
use crate::types::{CALENDAR, DAY_TIME, STRING, WHOLE_DAYS, YEAR_MONTH};
use crate::{Cast, Exact, OnFailure, Renderer, renderer};

pub fn displayed(array: &ArrayRef, Cast { zone, on_failure }: Cast) -> Result<ArrayRef> {
    let array = zone.localize(array)?;
    let (write, nulls) = (writer(&array, on_failure == OnFailure::Wrap)?, array.logical_nulls());
    let text = |row| {
        let mut text = Vec::new();
        write(row, &mut text).map(|()| String::from_utf8(text).ok())
    };
    let texts =
        (0..array.len()).map(|row| if nulls.as_ref().is_some_and(|n| n.is_null(row)) { Ok(None) } else { text(row) });
    String::collect(texts, &STRING)
}

/// With `has_exponents`, a decimal below a millionth is written as Java writes it: `1.5E-8`.
fn writer(array: &ArrayRef, has_exponents: bool) -> Result<Renderer<'_>> {
    let (nulls, writer) = (array.logical_nulls(), |inner| writer(inner, has_exponents));
    let write: Renderer = match *array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            sequence(*b"[]", list.value_offsets(), writer(list.values())?)
        }
        DataType::Map(..) => {
            let (key, value) = (writer(array.as_map().keys())?, writer(array.as_map().values())?);
            let entry = move |index, out: &mut Vec<u8>| {
                key(index, out)?;
                out.extend(b" -> ");
                value(index, out)
            };
            sequence(*b"{}", array.as_map().value_offsets(), Box::new(entry))
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(writer).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| separated(*b"{}", fields.iter(), out, |field, out| field(row, out)))
        }
        DataType::Decimal128(_, scale @ 7..) if has_exponents => Box::new(move |row, out| {
            let number = Exact::new(array.as_primitive::<Decimal128Type>().value(row), scale.into());
            Ok(match number.precision() - 1 - number.scale {
                -6.. => write!(out, "{number}"),
                exponent => write!(out, "{}E{exponent}", Exact { scale: number.precision() - 1, ..number }),
            }?)
        }),
        YEAR_MONTH => interval(renderer(array)?, "YEAR TO MONTH"),
        DAY_TIME => {
            let padded = renderer(array)?;
            let trimmed = move |row, out: &mut Vec<u8>| {
                padded(row, out)?;
                while out.pop_if(|byte| *byte == b'0').is_some() {}
                out.pop_if(|byte| *byte == b'.');
                Ok(())
            };
            interval(Box::new(trimmed), "DAY TO SECOND")
        }
        WHOLE_DAYS => {
            let seconds = array.as_primitive::<DurationSecondType>();
            interval(Box::new(|row, out| Ok(write!(out, "{}", seconds.value(row) / (DAY / SECOND))?)), "DAY")
        }
        CALENDAR => Box::new(|row, out| calendar(array.as_primitive::<IntervalMonthDayNanoType>().value(row), out)),
        _ => renderer(array)?,
    };
    Ok(Box::new(move |row, out| match &nulls {
        Some(nulls) if nulls.is_null(row) => Ok(out.write_all(b"null")?),
        _ => write(row, out),
    }))
}

fn sequence<'a>(brackets: [u8; 2], offsets: &'a [i32], item: Renderer<'a>) -> Renderer<'a> {
    Box::new(move |row, out| separated(brackets, offsets[row] as usize..offsets[row + 1] as usize, out, &item))
}

fn separated<T>(
    brackets: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    crate::text::separated(brackets, b", ", items, out, write)
}

fn interval<'a>(amount: Renderer<'a>, unit: &'a str) -> Renderer<'a> {
    Box::new(move |row, out| {
        out.extend(b"INTERVAL '");
        amount(row, out)?;
        Ok(write!(out, "' {unit}")?)
    })
}

fn calendar(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano, out: &mut Vec<u8>) -> Result<()> {
    let (months, micros) = (i64::from(months), nanoseconds / 1000);
    let amounts = [months / 12, months % 12, days.into(), micros / HOUR, micros % HOUR / MINUTE];
    let named = amounts.into_iter().zip(["years", "months", "days", "hours", "minutes"]);
    let mut parts: Vec<_> =
        named.filter(|(amount, _)| *amount != 0).map(|(amount, unit)| format!("{amount} {unit}")).collect();
    if micros % MINUTE != 0 || parts.is_empty() {
        let seconds = Exact::new(micros % MINUTE, 6).to_string();
        parts.push(format!("{} seconds", seconds.trim_end_matches('0').trim_end_matches('.')));
    }
    Ok(out.write_all(parts.join(" ").as_bytes())?)
}
