//! `${name}` expansion, the one rewrite that Hive defines on text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::parser::from_password;
use crate::{Error, MAX_STATEMENT_SIZE, Result};

/// Hive's `hive.variable.substitute.depth`.
const MAX_ROUNDS: usize = 40;

#[allow(clippy::expect_used)]
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^}$\s]+)\}").expect("a constant pattern"));

/// Replaces each reference that `lookup` knows, in values too. Any other stays as it is, as in Hive.
pub fn expand_variables<'a, 'v>(sql: &'a str, lookup: impl Fn(&str) -> Option<&'v str>) -> Result<Cow<'a, str>> {
    let mut sql = Cow::Borrowed(sql);
    for _ in 0..MAX_ROUNDS {
        if !sql.contains("${") {
            return Ok(sql);
        }
        // To leave it alone would be no better: one who meant a variable would get a password that anyone can guess.
        if from_password(&sql).is_some_and(|rest| REFERENCE.is_match(rest)) {
            return Err(Error::Invalid(
                "A password takes no variable. For one that holds ${...} itself, SET hive.variable.substitute=false"
                    .into(),
            ));
        }
        let (mut expanded, mut done) = (String::new(), 0);
        for reference in REFERENCE.find_iter(&sql) {
            let Some(value) = lookup(&sql[reference.start() + 2..reference.end() - 1]) else { continue };
            expanded.extend([&sql[done..reference.start()], value]);
            done = reference.end();
            if expanded.len() > MAX_STATEMENT_SIZE {
                return Err(Error::TooLarge);
            }
        }
        if done == 0 {
            return Ok(sql);
        }
        sql = Cow::Owned(expanded + &sql[done..]);
    }
    Err(Error::Invalid(format!("Variables refer to each other more than the limit of {MAX_ROUNDS} levels deep")))
}
