//! Bytes as text, text as bytes, and numbers in other bases.

use data_encoding::{BASE32, BASE64, BASE64_NOPAD, HEXUPPER, HEXUPPER_PERMISSIVE};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use itertools::Itertools;

use crate::Typed;
use crate::call::Call;
use crate::registry::{Definition, define};
use crate::types::BINARY;

pub const FUNCTIONS: &[Definition] = &[
    define(
        "base64(bytes)",
        "The bytes in Base64, in lines of 76 characters.",
        rows!(|bytes: &[u8]| { bytes.chunks(57).map(|line| BASE64.encode(line)).join("\r\n") }),
    ),
    define(
        "unbase64(text)",
        "The bytes that Base64 text stands for. Other characters are passed over.",
        rows!(|text: &str| { unbase64(text).ok_or_else(|| exec_datafusion_err!("'{text:.100}' is not Base64")) }),
    ),
    define("to_base32(bytes)", "The bytes in Base32.", rows!(|bytes: &[u8]| BASE32.encode(bytes))),
    define(
        "from_base32(text)",
        "The bytes that Base32 text stands for.",
        rows!(|text: &str| { BASE32.decode(text.as_bytes()).or_else(|_| exec_err!("'{text:.100}' is not Base32")) }),
    ),
    define("hex(x)", "A number, a string or bytes in hexadecimal.", |call| match call.type_of(0) {
        number if number.is_numeric() => rows!(call; |x: i64| format!("{x:X}")),
        _ => rows!(super::string::as_bytes(call)?; |bytes: &[u8]| HEXUPPER.encode(bytes)),
    }),
    define("unhex(text)", "The bytes that hexadecimal text stands for, or NULL.", rows!(|text: &str| unhex(text))),
    define("bin(x)", "A BIGINT in binary.", rows!(|x: i64| format!("{x:b}"))),
    define(
        "conv(digits, from, to)",
        "A number moved between bases from 2 to 36. A negative `to` gives a signed result.",
        rows!(|digits: &str, from: i32, to: i32| convert_base(digits.trim_matches(' '), from, to)),
    ),
    define("encode(text, charset)", "The text's bytes in US-ASCII, ISO-8859-1, UTF-8, UTF-16[BE|LE] or UTF-32.", {
        rows!(|text: &str, charset: &str| encode(text, charset))
    }),
    define(
        "decode(x, y, ...)",
        "Bytes as text, given a charset. Or, given pairs, the result for the search that equals x.",
        |call| {
            if call.count() > 2 {
                return choose(call);
            }
            rows!(call; |bytes: &[u8], charset: &str| decode(bytes, charset))
        },
    ),
    define("to_binary(text[, format = 'hex'])", "The bytes that text in hex, base64 or utf-8 stands for.", |call| {
        to_binary(call, false)
    }),
    define("try_to_binary(text[, format = 'hex'])", "As to_binary, but NULL for text that does not fit.", |call| {
        to_binary(call, true)
    }),
];

fn unhex(text: &str) -> Option<Vec<u8>> {
    HEXUPPER_PERMISSIVE.decode(format!("{}{text}", "0".repeat(text.len() % 2)).as_bytes()).ok()
}

fn unbase64(text: &str) -> Option<Vec<u8>> {
    let mut digits: Vec<_> =
        text.bytes().filter(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).collect();
    while digits.pop_if(|byte| *byte == b'=').is_some() {}
    // The spare bits of the last digit need not be zero.
    let (length, is_whole) = (digits.len() * 3 / 4, digits.len() % 4 != 1);
    digits.resize(digits.len().next_multiple_of(4), b'A');
    Some(BASE64_NOPAD.decode(&digits).ok().filter(|_| is_whole)?[..length].to_vec())
}

fn to_binary(mut call: Call, is_lenient: bool) -> Result<Typed> {
    let Some(format) = call.constant_text(1)? else { return Typed::null(&BINARY) };
    let read: fn(&str) -> Option<Vec<u8>> = match format.to_lowercase().as_str() {
        "hex" => unhex,
        "utf-8" | "utf8" => |text| Some(text.into()),
        "base64" => |text| {
            unbase64(text)
                .filter(|_| text.chars().all(|c| c.is_ascii_alphanumeric() || c.is_whitespace() || "+/=".contains(c)))
        },
        _ if is_lenient => |_| None,
        _ => return plan_err!("The format of to_binary is hex, base64 or utf-8, not '{format:.100}'"),
    };
    rows!(call.keep(1); |text: &str| match read(text) {
        None if !is_lenient => exec_err!("'{text:.100}' is not {format}"),
        bytes => Ok(bytes),
    })
}

/// Digits are read up to the first that the base lacks. Too large a number becomes the largest of 64 bits.
fn convert_base(text: &str, from: i32, to: i32) -> Option<String> {
    let (from, base) = (u32::try_from(from).ok()?, to.unsigned_abs());
    if text.is_empty() || ![from, base].iter().all(|base| (2..=36).contains(base)) {
        return None;
    }
    let (mut is_negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let digits = digits.chars().map_while(|c| c.to_digit(from));
    let mut value = digits.fold(0_u64, |value, digit| value.saturating_mul(from.into()).saturating_add(digit.into()));
    if is_negative && to > 0 {
        value = if (value as i64) < 0 { u64::MAX } else { value.wrapping_neg() };
    } else if to < 0 && (value as i64) < 0 {
        (value, is_negative) = (value.wrapping_neg(), true);
    }
    let rests = std::iter::successors(Some(value), |rest| Some(rest / u64::from(base)).filter(|rest| *rest > 0));
    let digits: Vec<_> = rests.filter_map(|rest| char::from_digit((rest % u64::from(base)) as u32, base)).collect();
    let sign = (is_negative && to < 0).then_some('-');
    Some(sign.into_iter().chain(digits.into_iter().rev().map(|digit| digit.to_ascii_uppercase())).collect())
}

fn encode(text: &str, charset: &str) -> Result<Vec<u8>> {
    let narrow = |limit| text.chars().map(|c| u8::try_from(c).ok().filter(|byte| *byte <= limit)).collect();
    let bytes = match charset.to_uppercase().as_str() {
        "UTF-8" => Some(text.into()),
        "US-ASCII" => narrow(0x7f),
        "ISO-8859-1" => narrow(0xff),
        "UTF-16" if !text.is_empty() => {
            Some([0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect())
        }
        "UTF-16BE" | "UTF-16" => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        "UTF-16LE" => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        "UTF-32" => Some(text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect()),
        _ => return exec_err!("There is no charset '{charset:.100}'"),
    };
    bytes.ok_or_else(|| exec_datafusion_err!("'{text:.100}' cannot be written in {charset}"))
}

fn decode(bytes: &[u8], charset: &str) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).try_collect().ok(),
        _ => None,
    };
    let text = match (charset.to_uppercase().as_str(), bytes) {
        ("UTF-8", _) => String::from_utf8(bytes.into()).ok(),
        ("US-ASCII", _) => String::from_utf8(bytes.into()).ok().filter(|text| text.is_ascii()),
        ("ISO-8859-1", _) => Some(bytes.iter().copied().map(char::from).collect()),
        ("UTF-16", [0xff, 0xfe, rest @ ..]) | ("UTF-16LE", rest) => utf16(rest, u16::from_le_bytes),
        ("UTF-16", [0xfe, 0xff, rest @ ..]) | ("UTF-16" | "UTF-16BE", rest) => utf16(rest, u16::from_be_bytes),
        ("UTF-32", _) => {
            bytes.chunks(4).map(|unit| char::from_u32(u32::from_be_bytes(unit.try_into().ok()?))).collect()
        }
        _ => return exec_err!("There is no charset '{charset:.100}'"),
    };
    text.ok_or_else(|| exec_datafusion_err!("The bytes are not text in {charset}"))
}

/// Oracle's `decode(x, search, result, ..., default)`.
fn choose(mut call: Call) -> Result<Typed> {
    let (context, value) = (call.context, call.arguments.remove(0));
    context.share(value, |value| {
        for search in (0..call.count() - 1).step_by(2) {
            call.arguments[search] = context.call("<=>", [value.clone(), call.take(search)])?;
        }
        call.forward("case")
    })
}
