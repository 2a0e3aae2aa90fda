//! Numbers and values written as Java's formatters write them.

use std::sync::LazyLock;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;
use regex::{Captures, Regex};

use crate::call::Call;
use crate::exact::Rounding;
use crate::kernel::{Batch, check_size};
use crate::registry::{Definition, define};
use crate::rows::Output;
use crate::types::{self, *};
use crate::{Cast, Exact, OnFailure, Typed};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "format_string printf(format, ...)",
        "The arguments, written by a format such as '%s has %.2f'.",
        |mut call| {
            call.coerce(0, &STRING)?;
            let cast = Cast { zone: call.context.zone(), on_failure: OnFailure::Wrap };
            call.kernel(move |batch| format_all(batch, cast))
        },
    ),
    define(
        "format_number(x, places)",
        "x with commas between thousands, to so many places or by a pattern such as '#,##0.0#'.",
        format_number,
    ),
];

/// An argument, in each of the forms that a conversion may ask for.
struct Value<'a> {
    text: &'a str,
    data_type: &'a DataType,
    number: Option<Exact>,
}

fn format_all(batch: &Batch, cast: Cast) -> Result<ArrayRef> {
    let both = |array: &ArrayRef| {
        let number = match array.data_type() {
            whole if whole.is_integer() => cast.apply(array, &BIGINT)?,
            real if real.is_floating() => cast.apply(array, &DOUBLE)?,
            _ => array.clone(),
        };
        Ok((cast.apply(array, &STRING)?, number))
    };
    let columns = batch.operands.iter().map(|operand| both(&operand.array)).collect::<Result<Vec<_>>>()?;
    let formatted = |row| {
        let value = |index: usize| {
            let (position, (text, number)) = (batch[index].valid(row)?, &columns[index]);
            let number = match *number.data_type() {
                BIGINT => Some(Exact::new(number.as_primitive::<Int64Type>().value(position), 0)),
                DOUBLE => Exact::of_float(number.as_primitive::<Float64Type>().value(position)),
                DataType::Decimal128(_, scale) => {
                    Some(Exact::new(number.as_primitive::<Decimal128Type>().value(position), scale.into()))
                }
                _ => None,
            };
            Some(Value {
                text: text.as_string_view().value(position),
                data_type: batch[index].array.data_type(),
                number,
            })
        };
        value(0).map(|format| printf(format.text, &(1..columns.len()).map(value).collect_vec())).transpose()
    };
    String::collect((0..batch.rows).map(formatted), &STRING)
}

fn printf(format: &str, values: &[Option<Value>]) -> Result<String> {
    const SPECIFIER: &str =
        r"%(?:(?<index>[1-9][0-9]*)\$)?(?<flags>[-#+ 0,(]*)(?<width>[0-9]+)?(?:\.(?<places>[0-9]+))?(?<kind>.?)";
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SPECIFIER).ok());
    let (mut out, mut copied, mut next) = (String::new(), 0, 1..);
    for found in PATTERN.iter().flat_map(|pattern| pattern.captures_iter(format)) {
        let whole = found.get_match();
        out.push_str(&format[std::mem::replace(&mut copied, whole.end())..whole.start()]);
        let text = match &found["kind"] {
            "%" => "%".into(),
            "n" => "\n".into(),
            _ => {
                let value =
                    number_in(&found, "index")?.or_else(|| next.next()).and_then(|number| values.get(number - 1));
                convert(
                    &found,
                    value.ok_or_else(|| exec_datafusion_err!("The format has no argument for '{}'", &found[0]))?,
                )?
            }
        };
        let fill = " ".repeat(number_in(&found, "width")?.unwrap_or(0).saturating_sub(text.chars().count()));
        out.extend(if found["flags"].contains('-') { [text, fill] } else { [fill, text] });
        check_size(out.len())?;
    }
    Ok(out + &format[copied..])
}

fn number_in(found: &Captures, name: &str) -> Result<Option<usize>> {
    found.name(name).map(|digits| check_size(digits.as_str().parse().unwrap_or(usize::MAX))).transpose()
}

fn convert(found: &Captures, value: &Option<Value>) -> Result<String> {
    let (kind, flags, places) = (found["kind"].to_lowercase(), &found["flags"], number_in(found, "places")?);
    let cut = |text: &str| text.chars().take(places.unwrap_or(usize::MAX)).collect();
    let text: String = match (kind.as_str(), value) {
        ("b", _) => {
            cut(value.as_ref().map_or("false", |value| if *value.data_type == BOOLEAN { value.text } else { "true" }))
        }
        ("s" | "d" | "x" | "o" | "c" | "f" | "e", None) => cut("null"),
        ("s", Some(value)) => cut(value.text),
        ("f" | "e", Some(Value { number: None, data_type, text })) if data_type.is_floating() => (*text).into(),
        (_, Some(Value { number: Some(number), data_type, .. }))
            if data_type.is_integer() != ["f", "e"].contains(&&*kind) =>
        {
            let (size, places) = (Exact { digits: number.digits.wrapping_abs(), ..*number }, places.unwrap_or(6));
            let bits =
                number.digits.as_i128() as u64 & u64::MAX >> (64 - 8 * data_type.primitive_width().unwrap_or(8).min(8));
            let digits = match kind.as_str() {
                "d" => size.to_string(),
                "f" => format!("{:.*}", places.min(u16::MAX.into()), size.round(places as i32, Rounding::HalfUp)),
                "e" => scientific(size, places.min(u16::MAX.into())),
                "x" => format!("{}{bits:x}", if flags.contains('#') { "0x" } else { "" }),
                "o" => format!("{}{bits:o}", if flags.contains('#') { "0" } else { "" }),
                "c" => char::from_u32(bits as u32).unwrap_or(char::REPLACEMENT_CHARACTER).into(),
                _ => return exec_err!("A format cannot have '{}'", &found[0]),
            };
            signed(digits, number.digits.is_negative() && "dfe".contains(&kind), flags, number_in(found, "width")?)
        }
        _ => {
            return exec_err!(
                "'{}' cannot write {}",
                &found[0],
                value.as_ref().map_or("NULL".into(), |v| types::name(v.data_type))
            );
        }
    };
    Ok(if found["kind"] == kind { text } else { text.to_uppercase() })
}

fn scientific(size: Exact, places: usize) -> String {
    let exponent_of = |x: Exact| if x.digits.as_i128() == 0 { 0 } else { x.precision() - 1 - x.scale };
    let rounded = size.round(places as i32 - exponent_of(size), Rounding::HalfUp);
    let exponent = exponent_of(rounded);
    let mantissa = Exact { scale: rounded.scale + exponent, ..rounded }.round(places as i32, Rounding::Down);
    format!("{mantissa:.places$}e{exponent:+03}")
}

fn signed(digits: String, is_negative: bool, flags: &str, width: Option<usize>) -> String {
    let digits = if flags.contains(',') { grouped(&digits, 3) } else { digits };
    let (before, after) = match is_negative {
        true if flags.contains('(') => ("(", ")"),
        true => ("-", ""),
        false => (["+", " "].into_iter().find(|sign| flags.contains(sign)).unwrap_or(""), ""),
    };
    let zeros =
        width.filter(|_| flags.contains('0')).unwrap_or(0).saturating_sub(before.len() + digits.len() + after.len());
    format!("{before}{}{digits}{after}", "0".repeat(zeros))
}

/// With a comma between each `size` digits of the whole part.
fn grouped(digits: &str, size: usize) -> String {
    let (whole, rest) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    whole.as_bytes().rchunks(size.max(1)).rev().map(String::from_utf8_lossy).join(",") + rest
}

fn format_number(mut call: Call) -> Result<Typed> {
    // A float goes by its exact binary value here, and not by its shortest digits.
    let text = match call.coerce_to_number(0)? {
        real if real.is_floating() => rows!(call.with([call.arguments[0].clone()]); |x: f64| match x.abs() {
            ..1e15 => format!("{x:.60}"),
            _ => format!("{x:e}"),
        })?,
        _ => call.take(0),
    };
    call.arguments[0] = text;
    if call.type_of(1).is_string() {
        return rows!(call; |x: &str, pattern: &str| by_pattern(x, pattern));
    }
    call.require_int(1)?;
    rows!(call; |x: &str, places: i32| {
        (places >= 0).then(|| by_pattern(x, &format!("#,##0.{}", "0".repeat(places.min(340) as usize))))
    })
}

/// The patterns of Java's DecimalFormat that have text around `#`, `0`, `,` and `.`, and perhaps a `%`.
fn by_pattern(number: &str, pattern: &str) -> Result<String> {
    let pattern = if pattern.is_empty() { "#,##0" } else { pattern };
    let is_digit = |c| "#0,.".contains(c);
    let (before, rest) = pattern.split_at(pattern.find(is_digit).unwrap_or(pattern.len()));
    let (digits, after) = rest.split_at(rest.find(|c| !is_digit(c)).unwrap_or(rest.len()));
    if after.contains(is_digit) || pattern.contains([';', '\'']) || digits.len() > 1000 {
        return exec_err!("format_number cannot follow the pattern '{pattern:.100}'");
    }
    let Some(exact) = Exact::parse(number) else { return Ok(number.replace("inf", "∞")) };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let size =
        Exact { digits: exact.digits.wrapping_abs(), scale: exact.scale - if pattern.contains('%') { 2 } else { 0 } };
    let rounded = format!("{:.1}", size.round(fraction.len() as i32, Rounding::HalfEven));
    let (units, places) = rounded.split_once('.').unwrap_or_default();
    let least_units = whole.matches('0').count().max(usize::from(!digits.contains('0')));
    let units = format!("{:0>least_units$}", units.trim_start_matches('0'));
    let units = whole.rsplit_once(',').map_or_else(|| units.clone(), |(_, group)| grouped(&units, group.len()));
    let places = format!("{:0<1$}", places.trim_end_matches('0'), fraction.matches('0').count());
    let (sign, point) = (if number.starts_with('-') { "-" } else { "" }, if places.is_empty() { "" } else { "." });
    Ok(format!("{sign}{before}{units}{point}{places}{after}"))
}
