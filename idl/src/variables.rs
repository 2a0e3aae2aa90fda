//! `${name}` expansion, the one rewrite that Hive defines on text. The gateway audits what a worker runs, so both use this.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::settings::{SUBSTITUTE, value_of};
use crate::{MAX_STATEMENT_SIZE, VARIABLE_PREFIX};

/// Hive's `hive.variable.substitute.depth`.
const MAX_ROUNDS: usize = 40;
/// Over all rounds. A byte that is read counts as one, and a reference as [`WORK_PER_REFERENCE`].
const MAX_WORK: usize = 8 * MAX_STATEMENT_SIZE;
const WORK_PER_REFERENCE: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("The statement is larger than the limit of {MAX_STATEMENT_SIZE} bytes")]
    TooLarge,
    #[error("Variables refer to each other more than the limit of {MAX_ROUNDS} levels deep")]
    TooDeep,
    #[error("The statement's variables take more than the limit of work to expand. Use fewer, or nest them less")]
    TooMuchWork,
}

/// Whether the session wants its variables expanded.
pub fn are_on(settings: &BTreeMap<String, String>) -> bool {
    !value_of(settings, SUBSTITUTE).is_some_and(|value| value.eq_ignore_ascii_case("false"))
}

/// Replaces each reference to a variable or a setting, in values too. Any other stays as it is, as in Hive. `inspect`
/// is shown the text before each round.
pub fn expand<'a>(
    sql: &'a str,
    settings: &BTreeMap<String, String>,
    mut inspect: impl FnMut(&str),
) -> Result<Cow<'a, str>, Error> {
    let (mut sql, mut work) = (Cow::Borrowed(sql), 0);
    for _ in 0..MAX_ROUNDS {
        if !sql.contains("${") {
            return Ok(sql);
        }
        work += sql.len() + WORK_PER_REFERENCE * references(&sql).count();
        if work > MAX_WORK {
            return Err(Error::TooMuchWork);
        }
        inspect(&sql);
        let (mut expanded, mut done) = (String::new(), 0);
        for (span, name) in references(&sql) {
            let variable = value_of(settings, &[VARIABLE_PREFIX, name].concat());
            let Some(value) = variable.or_else(|| value_of(settings, name)) else { continue };
            expanded.extend([&sql[done..span.start], value]);
            done = span.end;
            if expanded.len() > MAX_STATEMENT_SIZE {
                return Err(Error::TooLarge);
            }
        }
        if done == 0 {
            return Ok(sql);
        }
        sql = Cow::Owned(expanded + &sql[done..]);
    }
    Err(Error::TooDeep)
}

/// The place and the name of each `${name}`. A name has no space and no `$`.
pub fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices("${").filter_map(|(start, _)| {
        let rest = &text[start + 2..];
        let (name, after) = rest.split_at(rest.find(|c: char| c == '}' || c == '$' || c.is_whitespace())?);
        (!name.is_empty() && after.starts_with('}')).then_some((start..start + name.len() + 3, name))
    })
}
