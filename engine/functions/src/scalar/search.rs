//! Functions that look for one string in another.

use std::rc::Rc;

use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{Expr, Like};

use super::string::offset_of;
use crate::Typed;
use crate::call::Call;
use crate::kernel::check_size;
use crate::registry::{Definition, define};
use crate::rows::{Pattern, ok};
use crate::types::{BINARY, STRING};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "like(text, pattern[, escape])",
        "Whether the text fits a pattern, in which % is any text and _ one character.",
        like,
    ),
    define("ilike(text, pattern[, escape])", "LIKE in any letter case.", |mut call| {
        for position in [0, 1] {
            call.arguments[position] = call.context.call("lower", [call.take(position)])?;
        }
        like(call)
    }),
    define("contains(text, part)", "Whether the part is in the text.", |call| match is_binary(&call) {
        true => {
            rows!(call; |bytes: &[u8], part: &[u8]| {
                part.is_empty() || bytes.windows(part.len()).any(|window| window == part)
            })
        }
        false => rows!(call; |text: &str, part: &str| text.contains(part)),
    }),
    define("startswith(text, start)", "Whether the text starts so.", |call| match is_binary(&call) {
        true => rows!(call; |bytes: &[u8], start: &[u8]| bytes.starts_with(start)),
        false => rows!(call; |text: &str, start: &str| text.starts_with(start)),
    }),
    define("endswith(text, end)", "Whether the text ends so.", |call| match is_binary(&call) {
        true => rows!(call; |bytes: &[u8], end: &[u8]| bytes.ends_with(end)),
        false => rows!(call; |text: &str, end: &str| text.ends_with(end)),
    }),
    define(
        "instr(text, part)",
        "Where the part first is, from 1, or 0.",
        rows!(|text: &str, part: &str| locate(part, text, 1)),
    ),
    define("locate position(part, text[, start = 1])", "Where the part first is from the start on, or 0.", {
        rows!(|part: Option<&str>, text: Option<&str>, start: Option<i32>| start
            .map_or(Some(0), |start| Some(locate(part?, text?, start))))
    }),
    define(
        "find_in_set(word, list)",
        "The word's place in a list parted by commas, or 0.",
        rows!(|word: &str, list: &str| {
            list.split(',').position(|item| item == word).map_or(0, |index| index as i32 + 1)
        }),
    ),
    define(
        "replace(text, old[, new = ''])",
        "The text with each occurrence replaced.",
        rows!(|text: &str, old: &str, new: &str| {
            if old.is_empty() {
                return ok(text.to_owned());
            }
            if new.len() > old.len() {
                check_size(text.matches(old).count() * new.len())?;
            }
            ok(text.replace(old, new))
        }),
    ),
    define(
        "substring_index(text, separator, count)",
        "What comes before so many separators, or after them from the end.",
        rows!(|text: &str, separator: &str, count: i32| substring_index(text, separator, count)),
    ),
    define(
        "split_part(text, separator, n)",
        "The n-th part, or ''. A negative n counts from the end.",
        rows!(|text: &str, separator: &str, n: i32| {
            let parts: Vec<_> = if separator.is_empty() { vec![text] } else { text.split(separator).collect() };
            match n {
                0 => exec_err!("split_part counts from 1, not 0"),
                1.. => Ok(parts.get(n as usize - 1).copied().unwrap_or("")),
                _ => Ok(parts.iter().nth_back(n.unsigned_abs() as usize - 1).copied().unwrap_or("")),
            }
        }),
    ),
];

fn is_binary(call: &Call) -> bool {
    call.arguments.iter().all(|argument| argument.data_type == BINARY)
}

fn locate(part: &str, text: &str, start: i32) -> i32 {
    if start < 1 || part.is_empty() {
        return (start >= 1).into();
    }
    let rest = &text[offset_of(text, start as usize - 1)..];
    rest.find(part).map_or(0, |offset| start + rest[..offset].chars().count() as i32)
}

/// Occurrences may overlap.
fn substring_index<'a>(text: &'a str, separator: &str, count: i32) -> &'a str {
    if count == 0 || separator.is_empty() {
        return "";
    }
    let mut found =
        text.char_indices().map(|(offset, _)| offset).filter(|offset| text[*offset..].starts_with(separator));
    match count.unsigned_abs() as usize - 1 {
        skipped if count > 0 => found.nth(skipped).map_or(text, |offset| &text[..offset]),
        skipped => found.nth_back(skipped).map_or(text, |offset| &text[offset + separator.len()..]),
    }
}

fn like(mut call: Call) -> Result<Typed> {
    call.coerce_all(&STRING)?;
    let escape = if call.count() == 3 { call.constant_text(2)?.unwrap_or_default() } else { "\\".into() };
    if escape.chars().count() != 1 {
        return plan_err!("The ESCAPE of LIKE must be one character");
    }
    // DataFusion's is faster and can skip row groups, but reads escapes otherwise.
    if let Some(ScalarValue::Utf8View(Some(pattern))) = call.arguments[1].constant()?
        && !pattern.contains('\\')
        && !pattern.contains(&escape)
    {
        let (text, pattern) = (Box::new(call.take(0).expr), Box::new(Typed::literal(pattern).expr));
        return Ok(Typed::boolean(Expr::Like(Like::new(false, text, pattern, None, false))));
    }
    call.arguments[1] = call.context.call("concat", [Typed::literal(escape), call.take(1)])?;
    rows!(call.keep(2); |text: &str, pattern: Rc<Wildcards>| pattern.0.is_match(text))
}

/// Compiled from the escape character and then the pattern.
struct Wildcards(regex::Regex);

impl Pattern for Wildcards {
    fn compile(text: &str) -> Result<Self> {
        let (mut chars, mut regex) = (text.chars(), String::from("(?s)^"));
        let (escape, pattern) = (chars.next(), chars.as_str());
        while let Some(c) = chars.next() {
            match c {
                _ if Some(c) == escape => match chars.next().filter(|next| ['%', '_', c].contains(next)) {
                    Some(next) => regex.push_str(&regex::escape(next.encode_utf8(&mut [0; 4]))),
                    None => return exec_err!("In the pattern '{pattern:.100}', '{c}' must come before %, _ or itself"),
                },
                '%' => regex.push_str(".*"),
                '_' => regex.push('.'),
                _ => regex.push_str(&regex::escape(c.encode_utf8(&mut [0; 4]))),
            }
        }
        regex::Regex::new(&(regex + "$"))
            .map(Self)
            .map_err(|_| exec_datafusion_err!("The pattern '{pattern:.100}' is too long"))
    }
}
