//! Functions that measure, cut and join strings. Positions count characters, from 1.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::array;
use crate::Typed;
use crate::call::Call;
use crate::kernel::{Batch, check_size};
use crate::registry::{Definition, define};
use crate::rows::{Output, ok};
use crate::types::{self, BINARY, INT, STRING};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "length len char_length character_length(text)",
        "The number of characters, or of bytes in BINARY.",
        |call| match *call.type_of(0) {
            BINARY => call.forward("octet_length"),
            _ => rows!(call; |text: &str| text.chars().count() as i32),
        },
    ),
    define(
        "octet_length(text)",
        "The number of bytes.",
        |call| rows!(as_bytes(call)?; |bytes: &[u8]| bytes.len() as i32),
    ),
    define(
        "bit_length(text)",
        "The number of bits.",
        |call| rows!(as_bytes(call)?; |bytes: &[u8]| (8 * bytes.len()) as i32),
    ),
    define(
        "substring substr(text, start[, length = 2147483647])",
        "Part of a string. A negative start counts from the end.",
        |call| match *call.type_of(0) {
            BINARY => {
                rows!(call; |bytes: &[u8], start: i32, length: i32| {
                    &bytes[span(|| bytes.len(), start, length, bytes.len())]
                })
            }
            _ => rows!(call; |text: &str, start: i32, length: i32| substring(text, start, length)),
        },
    ),
    define("left(text, count)", "The first characters.", |mut call| {
        call.arguments.insert(1, Typed::literal(1));
        call.forward("substring")
    }),
    define(
        "right(text, count)",
        "The last characters.",
        rows!(|text: &str, count: i32| { if count <= 0 { "" } else { substring(text, -count, i32::MAX) } }),
    ),
    define("overlay(text, replacement, start[, length = -1])", "The string with a part replaced.", |call| match *call
        .type_of(0)
    {
        BINARY => rows!(call; |bytes: &[u8], new: &[u8], start: i32, length: i32| {
            let part = |start, length| &bytes[span(|| bytes.len(), start, length, bytes.len())];
            let length = if length < 0 { new.len() as i32 } else { length };
            [part(1, start.wrapping_sub(1)), new, part(start.wrapping_add(length), i32::MAX)].concat()
        }),
        _ => rows!(call; |text: &str, new: &str, start: i32, length: i32| {
            let length = if length < 0 { new.chars().count() as i32 } else { length };
            let rest = substring(text, start.wrapping_add(length), i32::MAX);
            [substring(text, 1, start.wrapping_sub(1)), new, rest].concat()
        }),
    }),
    define("concat ||(...)", "Strings, bytes or arrays, joined. NULL if any is NULL.", concat),
    define(
        "concat_ws(separator, ...)",
        "Strings and arrays of them, joined by the separator. NULLs are left out.",
        |mut call| {
            for position in 0..call.count() {
                let is_array = position > 0 && matches!(call.type_of(position), DataType::List(_));
                call.coerce(position, &if is_array { types::list(STRING) } else { STRING })?;
            }
            call.kernel(concat_with_separator)
        },
    ),
    define("elt(n, text, ...)", "The n-th of the strings, or NULL if there is none.", |mut call| {
        call.coerce(0, &INT)?;
        let common =
            if call.arguments[1..].iter().all(|argument| argument.data_type == BINARY) { BINARY } else { STRING };
        (1..call.count()).try_for_each(|position| call.coerce(position, &common))?;
        let number = call.arguments.remove(0);
        call.context.call(
            "try_element_at",
            [call.context.call("array", call.arguments)?, {
                call.context.call("nullifzero", [call.context.call("greatest", [number, Typed::literal(0)])?])?
            }],
        )
    }),
    define("repeat(text, count)", "The string, so many times.", rows!(|text: &str, count: i32| repeat(text, count))),
    define("space(count)", "So many spaces.", rows!(|count: i32| repeat(" ", count))),
    define("reverse(x)", "A string or an array, back to front.", |call| match call.type_of(0) {
        DataType::List(_) => array::reverse(call),
        &BINARY => rows!(call; |bytes: &[u8]| bytes.iter().rev().copied().collect::<Vec<_>>()),
        _ => rows!(call; |text: &str| text.chars().rev().collect::<String>()),
    }),
    define("lpad(text, length[, padding])", "The string, padded at its start or cut to the length.", |call| {
        pad(call, true)
    }),
    define("rpad(text, length[, padding])", "The string, padded at its end or cut to the length.", |call| {
        pad(call, false)
    }),
    define("trim([characters, ]text)", "The string without spaces, or the given characters, at its ends.", |call| {
        trim(call, true, true)
    }),
    define("ltrim([characters, ]text)", "The string without spaces, or the given characters, at its start.", |call| {
        trim(call, true, false)
    }),
    define("rtrim([characters, ]text)", "The string without spaces, or the given characters, at its end.", |call| {
        trim(call, false, true)
    }),
    define(
        "btrim(text[, characters])",
        "The string without spaces, or the given characters, at its ends.",
        |mut call| {
            call.arguments.reverse();
            trim(call, true, true)
        },
    ),
];

/// Makes bytes of the first argument: its own if it is BINARY, else those of its text.
pub fn as_bytes(mut call: Call) -> Result<Call> {
    if *call.type_of(0) != BINARY {
        call.coerce(0, &STRING)?;
    }
    Ok(call)
}

/// The units that `substring` takes, counted from 0 and cut at `limit`. `total` is needed only for a negative start.
fn span(total: impl FnOnce() -> usize, start: i32, length: i32, limit: usize) -> Range<usize> {
    let first = if start < 0 { total() as i64 + i64::from(start) } else { i64::from(start.max(1)) - 1 };
    let [first, end] = [first, first + i64::from(length)].map(|bound| bound.clamp(0, limit as i64) as usize);
    first..end.max(first)
}

fn substring(text: &str, start: i32, length: i32) -> &str {
    let characters = span(|| text.chars().count(), start, length, text.len());
    let rest = &text[offset_of(text, characters.start)..];
    &rest[..offset_of(rest, characters.len())]
}

/// Where the character after the first `count` begins.
pub fn offset_of(text: &str, count: usize) -> usize {
    match text.as_bytes().get(..count) {
        None => text.len(),
        Some(start) if start.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset),
    }
}

fn repeat(text: &str, count: i32) -> Result<String> {
    check_size(text.len() * count.max(0) as usize).map(|_| text.repeat(count.max(0) as usize))
}

fn concat(mut call: Call) -> Result<Typed> {
    if call.arguments.iter().any(|argument| matches!(argument.data_type, DataType::List(_))) {
        return call.context.call("flatten", [call.context.call("array", call.arguments)?]);
    }
    if call.count() > 0 && call.arguments.iter().all(|argument| argument.data_type == BINARY) {
        return call.kernel(|batch| {
            let parts = |row| {
                batch
                    .operands
                    .iter()
                    .map(|o| Some(o.array.as_binary::<i32>().value(o.valid(row)?)))
                    .collect::<Option<Vec<_>>>()
            };
            Output::collect((0..batch.rows).map(|row| Ok(parts(row).map(|parts| parts.concat()))), &BINARY)
        });
    }
    call.coerce_all(&STRING)?;
    call.kernel(|batch| {
        let columns: Vec<_> = batch.operands.iter().map(|operand| (operand, operand.array.as_string_view())).collect();
        let joined = |row| columns.iter().map(|(operand, texts)| Some(texts.value(operand.valid(row)?))).collect();
        String::collect((0..batch.rows).map(|row| Ok(joined(row))), &STRING)
    })
}

fn concat_with_separator(batch: &Batch) -> Result<arrow::array::ArrayRef> {
    let joined = |row| {
        let Some(position) = batch[0].valid(row) else { return Ok(None) };
        let (separator, mut parts) = (batch[0].array.as_string_view().value(position), Vec::new());
        for operand in &batch.operands[1..] {
            match (operand.valid(row), operand.array.as_list_opt::<i32>()) {
                (None, _) => {}
                (Some(position), None) => parts.push(operand.array.as_string_view().value(position)),
                (Some(position), Some(lists)) => {
                    let (texts, bounds) = (lists.values().as_string_view(), &lists.offsets()[position..]);
                    let present = (bounds[0] as usize..bounds[1] as usize).filter(|item| texts.is_valid(*item));
                    parts.extend(present.map(|item| texts.value(item)));
                }
            }
        }
        check_size(separator.len() * parts.len()).map(|_| Some(parts.join(separator)))
    };
    String::collect((0..batch.rows).map(joined), &STRING)
}

fn pad(mut call: Call, at_start: bool) -> Result<Typed> {
    fn padded<T: Copy>(units: Vec<T>, length: i32, padding: Vec<T>, at_start: bool) -> Result<Vec<T>> {
        let length = check_size(length.max(0) as usize)?;
        let fill = padding.into_iter().cycle().take(length.saturating_sub(units.len()));
        let kept = units.into_iter().take(length);
        Ok(if at_start { fill.chain(kept).collect() } else { kept.chain(fill).collect() })
    }
    if call.count() == 2 {
        let is_binary = *call.type_of(0) == BINARY;
        call.arguments.push(if is_binary {
            call.context.cast(Typed::literal("\0"), &BINARY)?
        } else {
            Typed::literal(" ")
        });
    }
    if [0, 2].iter().all(|position| *call.type_of(*position) == BINARY) {
        return rows!(call; |bytes: &[u8], length: i32, padding: &[u8]| {
            padded(bytes.into(), length, padding.into(), at_start)
        });
    }
    rows!(call; |text: &str, length: i32, padding: &str| {
        ok(String::from_iter(padded(text.chars().collect(), length, padding.chars().collect(), at_start)?))
    })
}

fn trim(mut call: Call, at_start: bool, at_end: bool) -> Result<Typed> {
    if call.count() == 1 {
        call.arguments.insert(0, Typed::literal(" "));
    }
    rows!(call; |unwanted: &str, text: &str| {
        let text = if at_start { text.trim_start_matches(|c| unwanted.contains(c)) } else { text };
        if at_end { text.trim_end_matches(|c| unwanted.contains(c)) } else { text }
    })
}
