//! Functions that change or judge a string letter by letter.

use datafusion::common::{Result, exec_err};

use super::string::as_bytes;
use crate::registry::{Definition, define};
use crate::rows::ok;

pub const FUNCTIONS: &[Definition] = &[
    define("upper ucase(text)", "The string in upper case.", rows!(|text: &str| text.to_uppercase())),
    define("lower lcase(text)", "The string in lower case.", rows!(|text: &str| text.to_lowercase())),
    define(
        "initcap(text)",
        "The string with a capital after each space, and the rest in lower case.",
        rows!(|text: &str| initcap(text)),
    ),
    define(
        "ascii(text)",
        "The code of the first character, or 0.",
        rows!(|text: &str| text.chars().next().map_or(0, |c| c as i32)),
    ),
    define(
        "chr char(code)",
        "The character with the code, modulo 256.",
        rows!(|code: i64| { if code < 0 { String::new() } else { char::from(code as u8).to_string() } }),
    ),
    define(
        "translate(text, from, to)",
        "Each character of `from` replaced by the one at its place in `to`.",
        rows!(|text: &str, from: &str, to: &str| {
            let replace = |c| from.chars().position(|known| known == c).map_or(Some(c), |place| to.chars().nth(place));
            text.chars().filter_map(replace).collect::<String>()
        }),
    ),
    define(
        "mask(text[, upper = 'X'[, lower = 'x'[, digit = 'n'[, other]]]])",
        "Each kind of character replaced by another. NULL leaves a kind as it is.",
        rows!(|text: &str, upper: Option<&str>, lower: Option<&str>, digit: Option<&str>, other: Option<&str>| {
            let [upper, lower, digit, other] = [one(upper)?, one(lower)?, one(digit)?, one(other)?];
            let masked = |c: char| match c {
                _ if c.is_uppercase() => upper,
                _ if c.is_lowercase() => lower,
                _ if c.is_numeric() => digit,
                _ => other,
            };
            ok(text.chars().map(|c| masked(c).unwrap_or(c)).collect::<String>())
        }),
    ),
    define(
        "quote(text)",
        "The string in single quotes, with those inside escaped.",
        rows!(|text: &str| format!("'{}'", text.replace('\'', "\\'"))),
    ),
    define("soundex(text)", "The Soundex code.", rows!(|text: &str| soundex(text))),
    define(
        "levenshtein(a, b[, limit = 2147483647])",
        "The edit distance, or -1 if it is over the limit.",
        rows!(|a: &str, b: &str, limit: i32| {
            check_pairs(a, b)
                .map(|()| Some(strsim::levenshtein(a, b) as i32).filter(|distance| *distance <= limit).unwrap_or(-1))
        }),
    ),
    define(
        "jaro_winkler_similarity(a, b)",
        "How alike two strings are, from 0 to 1.",
        rows!(|a: &str, b: &str| {
            check_pairs(a, b).map(|()| {
                // Unlike strsim's, Spark's rewards a shared start however unlike the rest is.
                let (jaro, shared) =
                    (strsim::jaro(a, b), a.chars().zip(b.chars()).take(4).take_while(|(a, b)| a == b).count());
                jaro + 0.1 * shared as f64 * (1.0 - jaro)
            })
        }),
    ),
    define(
        "luhn_check(digits)",
        "Whether the digits pass Luhn's check.",
        rows!(|digits: &str| {
            let weighted =
                digits.chars().rev().zip([1, 2].into_iter().cycle()).map(|(c, weight)| Some(c.to_digit(10)? * weight));
            !digits.is_empty()
                && weighted.map(|n| n.map(|n| n / 10 + n % 10)).sum::<Option<u32>>().is_some_and(|sum| sum % 10 == 0)
        }),
    ),
    define(
        "is_valid_utf8(bytes)",
        "Whether the bytes are UTF-8.",
        |call| rows!(as_bytes(call)?; |bytes: &[u8]| str::from_utf8(bytes).is_ok()),
    ),
    define(
        "make_valid_utf8(bytes)",
        "The text, with U+FFFD for what is not UTF-8.",
        |call| rows!(as_bytes(call)?; |bytes: &[u8]| String::from_utf8_lossy(bytes)),
    ),
    define(
        "try_validate_utf8(bytes)",
        "The text, or NULL if it is not UTF-8.",
        |call| rows!(as_bytes(call)?; |bytes: &[u8]| str::from_utf8(bytes).ok()),
    ),
    define("validate_utf8(bytes)", "The text, or an error if it is not UTF-8.", |call| {
        rows!(as_bytes(call)?; |bytes: &[u8]| {
            str::from_utf8(bytes).or_else(|cause| exec_err!("The bytes are not UTF-8: {cause}"))
        })
    }),
];

fn initcap(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for word in text.split_inclusive(' ') {
        let lower = word.to_lowercase();
        let mut letters = lower.chars();
        // A letter whose capital is two letters, such as ß, has only the first of them as a capital.
        let mut capital = letters.next().into_iter().flat_map(char::to_uppercase);
        result.extend(capital.next());
        result.extend(capital.flat_map(char::to_lowercase).chain(letters));
    }
    result
}

fn one(text: Option<&str>) -> Result<Option<char>> {
    text.map(|text| text.parse().or_else(|_| exec_err!("A mask must be one character, not '{text:.100}'"))).transpose()
}

/// These comparisons take time in proportion to the product of the lengths, and cannot be cancelled meanwhile.
fn check_pairs(a: &str, b: &str) -> Result<()> {
    const LIMIT: usize = 1 << 32;
    if a.len() * b.len() > LIMIT {
        return exec_err!(
            "Strings of {} and {} bytes are over the limit of {LIMIT} pairs to compare",
            a.len(),
            b.len()
        );
    }
    Ok(())
}

fn soundex(text: &str) -> String {
    // For A to Z. A vowel (0) parts equal codes, and H and W (7) do not.
    const CODES: &[u8] = b"01230127022455012623017202";
    let code = |byte: u8| byte.is_ascii_alphabetic().then(|| CODES[usize::from(byte.to_ascii_uppercase() - b'A')]);
    let Some((first, mut last)) = text.bytes().next().and_then(|first| Some((first, code(first)?))) else {
        return text.to_owned();
    };
    let mut result = String::from(char::from(first.to_ascii_uppercase()));
    for next in text.bytes().skip(1).map(|byte| code(byte).unwrap_or(b'0')).filter(|next| *next != b'7') {
        result.extend((next != b'0' && next != last).then_some(char::from(next)));
        last = next;
    }
    format!("{result:0<4.4}")
}
