//! The wildcards of a path, as Hadoop spells them.

use glob::Pattern;

use crate::{Error, Result};

const MAX_ALTERNATIVES: usize = 4096;

/// One name in a path.
pub enum Level {
    Literal(String),
    Wild(Pattern),
}

impl Level {
    /// A backslash makes the next character plain, and `[^a]` is `[!a]`.
    pub fn new(name: &str, whole: &str) -> Result<Self> {
        let (mut plain, mut pattern, mut is_wild, mut chars) = (String::new(), String::new(), false, name.chars());
        while let Some(c) = chars.next() {
            if c == '\\' {
                let next = chars.next().unwrap_or(c);
                plain.push(next);
                pattern += &Pattern::escape(&next.to_string());
            } else if c == '*' && pattern.ends_with('*') {
                return Err(invalid(whole, "** is not supported. Write /* for each level"));
            } else {
                is_wild |= "*?[".contains(c);
                plain.push(c);
                pattern.push(if c == '^' && pattern.ends_with('[') { '!' } else { c });
            }
        }
        if !is_wild {
            return Ok(Self::Literal(plain));
        }
        Pattern::new(&pattern).map(Self::Wild).map_err(|_| invalid(whole, r"a [ is not closed. A plain one is \\["))
    }

    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(name) = self { Some(name) } else { None }
    }

    /// A hidden folder is entered only by a pattern that spells its first character, as `_day=*` does.
    pub fn matches(&self, name: &str, is_last: bool) -> bool {
        let Self::Wild(pattern) = self else { return self.literal() == Some(name) };
        pattern.matches(name) && (!is_hidden(name) || (!is_last && is_hidden(pattern.as_str())))
    }
}

/// Hadoop's rule for what is not data, or is still being written.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.']) || name.ends_with("._COPYING_")
}

/// The scheme and host of a URI, in which nothing is a wildcard, and the path.
pub fn split_origin(pattern: &str) -> (&str, &str) {
    let Some(colon) = pattern.find(":/").filter(|_| !pattern.starts_with('/')) else { return ("", pattern) };
    let host = if pattern[colon..].starts_with("://") { colon + 3 } else { colon + 1 };
    pattern.split_at(pattern[host..].find('/').map_or(pattern.len(), |slash| host + slash))
}

/// Spells out `{a,b}`, which may nest and may hold slashes.
pub fn alternatives(pattern: &str) -> Result<Vec<String>> {
    // For each open brace: what came before it, and its alternatives that are complete.
    let mut open: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    let (mut current, mut chars) = (vec![String::new()], pattern.chars());
    let too_many = || invalid(pattern, &format!("its braces stand for more than {MAX_ALTERNATIVES} paths"));
    while let Some(c) = chars.next() {
        match (c, open.last_mut()) {
            ('{', _) => open.push((std::mem::replace(&mut current, vec![String::new()]), Vec::new())),
            (',' | '}', Some((before, complete))) => {
                complete.append(&mut current);
                if before.len() * complete.len() > MAX_ALTERNATIVES {
                    return Err(too_many());
                }
                if c == ',' {
                    current.push(String::new());
                } else {
                    current = before
                        .iter()
                        .flat_map(|start| complete.iter().map(move |end| format!("{start}{end}")))
                        .collect();
                    open.pop();
                }
            }
            _ => {
                let escaped = if c == '\\' { chars.next() } else { None };
                current.iter_mut().for_each(|text| text.extend([c].into_iter().chain(escaped)));
            }
        }
    }
    if open.is_empty() { Ok(current) } else { Err(invalid(pattern, r"a { is not closed. A plain one is \\{")) }
}

pub fn invalid(pattern: &str, cause: &str) -> Error {
    Error::Invalid(format!("The path '{pattern:.500}' cannot be used: {cause}"))
}
