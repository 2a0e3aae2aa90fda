//! Functions that take a regular expression.

use std::rc::Rc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::string::offset_of;
use crate::java_regex::{Groups, JavaRegex};
use crate::kernel::check_size;
use crate::registry::{Definition, define};
use crate::rows::{List, ok};

type Regex = Rc<JavaRegex>;

pub const FUNCTIONS: &[Definition] = &[
    define(
        "rlike regexp regexp_like(text, regex)",
        "Whether part of the text matches.",
        rows!(|text: &str, regex: Regex| regex.is_match(text)),
    ),
    define(
        "regexp_count(text, regex)",
        "How many matches there are.",
        rows!(|text: &str, regex: Regex| {
            regex.matches(text, false).try_fold(0, |count, found| found.map(|_| count + 1))
        }),
    ),
    define(
        "regexp_instr(text, regex[, group = 0])",
        "Where the first match begins, from 1, or 0.",
        rows!(|text: &str, regex: Regex, _group: i32| {
            let whole = regex.matches(text, false).next().transpose()?.and_then(|groups| groups[0].clone());
            ok(whole.map_or(0, |whole| text[..whole.start].chars().count() as i32 + 1))
        }),
    ),
    define(
        "regexp_substr(text, regex)",
        "The first match, or NULL.",
        rows!(|text: &str, regex: Regex| {
            ok(extract(text, &regex, 0).next().transpose()?.filter(|found| !found.is_empty()))
        }),
    ),
    define(
        "regexp_extract(text, regex[, group = 1])",
        "A group of the first match, or ''.",
        rows!(|text: &str, regex: Regex, group: i32| { extract(text, &regex, group).next().unwrap_or(Ok("")) }),
    ),
    define(
        "regexp_extract_all(text, regex[, group = 1])",
        "A group of every match.",
        rows!(|text: &str, regex: Regex, group: i32| {
            extract(text, &regex, group).collect::<Result<Vec<_>>>().map(List)
        }),
    ),
    define(
        "regexp_replace(text, regex, replacement[, start = 1])",
        "The text with every match replaced. $1 stands for a group.",
        rows!(|text: &str, regex: Regex, replacement: &str, start: i32| replace(text, &regex, replacement, start)),
    ),
    define("split(text, regex[, limit = -1])", "The parts between the matches, and at most so many.", {
        rows!(|text: &str, regex: Regex, limit: i32| split(text, &regex, limit).map(List))
    }),
];

fn group_text<'a>(text: &'a str, groups: &Groups, index: usize) -> &'a str {
    groups[index].clone().map_or("", |span| &text[span])
}

fn extract<'a>(text: &'a str, regex: &JavaRegex, group: i32) -> impl Iterator<Item = Result<&'a str>> {
    regex.matches(text, group != 0).map(move |groups| Ok(group_text(text, &groups?, regex.group(group)?)))
}

fn replace(text: &str, regex: &JavaRegex, replacement: &str, start: i32) -> Result<String> {
    if start < 1 {
        return exec_err!("regexp_replace starts from 1, not {start}");
    }
    let (before, rest) = text.split_at(offset_of(text, start as usize - 1));
    let (mut result, mut copied) = (before.to_owned(), 0);
    for groups in regex.matches(rest, replacement.contains('$')).take_while(|_| start == 1 || !rest.is_empty()) {
        let groups = groups?;
        let whole = groups[0].clone().unwrap_or_default();
        result.push_str(&rest[std::mem::replace(&mut copied, whole.end)..whole.start]);
        expand(replacement, regex, |index| group_text(rest, &groups, index), &mut result)?;
    }
    Ok(result + &rest[copied..])
}

/// Appends a replacement, in which `$1` and `${name}` are groups and a backslash quotes.
fn expand<'a>(replacement: &str, regex: &JavaRegex, group: impl Fn(usize) -> &'a str, out: &mut String) -> Result<()> {
    let invalid =
        || exec_datafusion_err!("In the replacement '{replacement:.100}', $ needs a group and \\ a character");
    let mut chars = replacement.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => out.push(chars.next().ok_or_else(invalid)?),
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = chars.by_ref().take_while(|c| *c != '}').collect();
                out.push_str(group(regex.group_named(&name).ok_or_else(invalid)?));
            }
            '$' => {
                let mut index = chars.next().and_then(|digit| digit.to_digit(10)).ok_or_else(invalid)? as i32;
                while let Some(longer) = chars.peek().and_then(|digit| Some(10 * index + digit.to_digit(10)? as i32))
                    && regex.group(longer).is_ok()
                {
                    (index, _) = (longer, chars.next());
                }
                out.push_str(group(regex.group(index)?));
            }
            _ => out.push(c),
        }
        check_size(out.len())?;
    }
    Ok(())
}

pub fn split<'a>(text: &'a str, regex: &JavaRegex, limit: i32) -> Result<Vec<&'a str>> {
    let (mut parts, mut from) = (Vec::new(), 0);
    for groups in regex.matches(text, false) {
        let whole = groups?[0].clone().unwrap_or_default();
        if parts.len() as i32 + 1 == limit || (whole.start == text.len() && regex.is_empty()) {
            break;
        }
        if whole.end > 0 {
            parts.push(&text[std::mem::replace(&mut from, whole.end)..whole.start]);
        }
    }
    parts.push(&text[from..]);
    Ok(parts)
}
