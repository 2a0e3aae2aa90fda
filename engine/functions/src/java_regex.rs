//! Java's regular expressions, translated for `fancy-regex`, which backtracks only where a pattern needs it.

use std::iter::Peekable;
use std::ops::Range;
use std::str::Chars;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use fancy_regex::{Regex, RegexBuilder};

use crate::rows::Pattern;

const BACKTRACK_LIMIT: usize = 10_000_000;
const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

pub struct JavaRegex {
    plain: Regex,
    /// Java's `$` also matches before a last line break. That takes a lookahead, which is slow, so only text that
    /// ends in a line break gets it.
    for_final_break: Option<Regex>,
}

/// The span of each group, with the whole match first.
pub type Groups = Vec<Option<Range<usize>>>;

impl Pattern for JavaRegex {
    fn compile(text: &str) -> Result<Self> {
        let build = |pattern: &str| {
            let built = RegexBuilder::new(pattern).backtrack_limit(BACKTRACK_LIMIT).build();
            built.map_err(|cause| exec_datafusion_err!("The regular expression '{text:.100}' is not valid: {cause}"))
        };
        let (plain, exact) = (translate(text, "$"), translate(text, r"(?:$|(?=(?:\r\n|\n|\r)\z))"));
        Ok(Self { for_final_break: (exact != plain).then(|| build(&exact)).transpose()?, plain: build(&plain)? })
    }
}

impl JavaRegex {
    fn regex_for(&self, text: &str) -> &Regex {
        self.for_final_break.as_ref().filter(|_| text.ends_with(['\n', '\r'])).unwrap_or(&self.plain)
    }

    pub fn is_empty(&self) -> bool {
        self.plain.as_str().is_empty()
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.regex_for(text).is_match(text).map_err(gave_up)
    }

    /// Checks that the pattern has the group.
    pub fn group(&self, index: i32) -> Result<usize> {
        match usize::try_from(index) {
            Ok(index) if index < self.plain.captures_len() => Ok(index),
            _ => {
                exec_err!("The regular expression has no group {index}; its last is {}", self.plain.captures_len() - 1)
            }
        }
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.plain.capture_names().position(|known| known == Some(name))
    }

    /// Unlike Rust, Java finds an empty match right after another match.
    pub fn matches(&self, text: &str, with_groups: bool) -> impl Iterator<Item = Result<Groups>> {
        let (regex, mut from) = (self.regex_for(text), 0);
        std::iter::from_fn(move || {
            let start = std::mem::replace(&mut from, usize::MAX);
            let found = match start {
                _ if start > text.len() => return None,
                _ if with_groups => regex.captures_from_pos(text, start).map(|found| {
                    found.map(|groups| groups.iter().map(|group| group.map(|group| group.range())).collect())
                }),
                _ => regex.find_from_pos(text, start).map(|found| found.map(|whole| vec![Some(whole.range())])),
            };
            if let Ok(Some(groups)) = &found
                && let Some(whole) = &groups[0]
            {
                let step =
                    if whole.is_empty() { text[whole.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
                from = whole.end + step;
            }
            found.map_err(gave_up).transpose()
        })
    }
}

fn gave_up(cause: fancy_regex::Error) -> DataFusionError {
    exec_datafusion_err!("A regular expression went over the limit of {BACKTRACK_LIMIT} steps back: {cause}")
}

fn translate(pattern: &str, end: &str) -> String {
    let flags = pattern.split("(?").skip(1).flat_map(|rest| rest.chars().take_while(char::is_ascii_alphabetic));
    let has_flag = |flag| flags.clone().any(|given| given == flag);
    let (mut out, mut chars, mut classes) = (String::new(), pattern.chars().peekable(), 0);
    while let Some(c) = chars.next() {
        match c {
            '\\' => escape(&mut chars, has_flag('U'), end, &mut out),
            '[' => {
                classes += 1;
                out.push('[');
                out.extend(chars.next_if_eq(&'^'));
                out.push_str(chars.next_if_eq(&']').map_or("", |_| r"\]"));
                out.push_str(chars.next_if_eq(&':').map_or("", |_| r"\x3a"));
            }
            ']' if classes > 0 => {
                classes -= 1;
                out.push(']');
            }
            // Doubled, these are operators on classes in Rust.
            '~' | '-' if classes > 0 && chars.peek() == Some(&c) => out.extend(['\\', c]),
            _ if classes > 0 => out.push(c),
            '.' if !has_flag('s') => out.push_str(&format!("[^{LINE_ENDS}]")),
            '$' if !has_flag('m') => out.push_str(end),
            '(' if chars.next_if_eq(&'?').is_some() => {
                let given: String = std::iter::from_fn(|| chars.next_if(char::is_ascii_alphabetic)).collect();
                let kept = given.replace(['U', 'u', 'd'], "");
                out.push_str(&format!("(?{}", if kept.is_empty() && !given.is_empty() { "u" } else { &kept }));
            }
            _ => out.push(c),
        }
    }
    out
}

/// What follows a backslash. Java's classes are ASCII unless the pattern has the flag `U`.
fn escape(chars: &mut Peekable<Chars>, is_unicode: bool, end: &str, out: &mut String) {
    let Some(c) = chars.next() else { return out.push('\\') };
    let class = |members: &str| format!("[{}{members}]", if c.is_uppercase() { "^" } else { "" });
    out.push_str(&match c {
        'd' | 'D' if !is_unicode => class("0-9"),
        'w' | 'W' if !is_unicode => class("0-9A-Za-z_"),
        's' | 'S' if !is_unicode => class(r"\x20\t\n\x0B\f\r"),
        'h' | 'H' => class(r"\t\p{Zs}"),
        'v' | 'V' => class(&format!(r"\x0B\f{LINE_ENDS}")),
        'R' => format!(r"(?:\r\n|[\x0B\f{LINE_ENDS}])"),
        'Z' => end.to_owned(),
        'Q' => {
            let mut quoted = String::new();
            while let Some(c) = chars.next().filter(|c| *c != '\\' || chars.next_if_eq(&'E').is_none()) {
                quoted.push(c);
            }
            regex::escape(&quoted)
        }
        '0' => {
            let digits: String = (0..3).map_while(|_| chars.next_if(|digit| digit.is_digit(8))).collect();
            format!(r"\x{{{:x}}}", u32::from_str_radix(&digits, 8).unwrap_or(0))
        }
        'p' | 'P' if chars.next_if_eq(&'{').is_some() => {
            const POSIX: &str = "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
            match chars.take_while(|c| *c != '}').collect::<String>() {
                name if POSIX.split(' ').any(|known| known == name) => class(&format!("[:{}:]", name.to_lowercase())),
                name => format!(r"\{c}{{{}}}", name.strip_prefix("Is").unwrap_or(&name)),
            }
        }
        _ if c.is_ascii_alphanumeric() => format!(r"\{c}"),
        _ => format!(r"\x{{{:x}}}", u32::from(c)),
    });
}
