//! USE, SET and RESET.

use itertools::Itertools;

use super::Reader;
use super::lexer::after_comments;
use super::passwords::announcement;
use crate::{Error, Result, Statement, TIME_ZONE};

/// StarRocks' global variables for its queue, each with what takes its place.
const QUEUE_VARIABLES: [(&str, &str); 7] = [
    ("enable_query_queue_select", "queries always queue, within the server's queue.* settings"),
    ("enable_query_queue_load", "loads always queue, within the server's queue.* settings"),
    ("enable_group_level_query_queue", "a group's statements always queue, within the server's queue.* settings"),
    ("query_queue_concurrency_limit", "use the server's setting queue.concurrency_limit"),
    ("query_queue_mem_used_pct_limit", "use the server's setting queue.memory_limit"),
    ("query_queue_max_queued_queries", "use the server's setting queue.max_length"),
    ("query_queue_pending_timeout_second", "use the server's setting queue.timeout"),
];

impl Reader<'_> {
    pub(super) fn use_database(&mut self) -> Result<Statement> {
        if self.is_name(1) {
            self.any_words(&["database", "schema", "namespace"]);
        }
        self.database().map(Statement::Use)
    }
}

/// SET and RESET take the rest of the statement as it stands, which need not be made of SQL tokens.
pub fn parse_setting(sql: &str) -> Result<Option<Statement>> {
    let sql = after_comments(sql).unwrap_or_default();
    let (verb, rest) = sql.split_at(sql.find(|c: char| c.is_whitespace() || c == ';').unwrap_or(sql.len()));
    let rest = rest.trim_end_matches(|c: char| c.is_whitespace() || c == ';').trim_start();
    let optional_key = || (!rest.is_empty()).then(|| key(rest)).transpose();

    Ok(Some(if verb.eq_ignore_ascii_case("reset") {
        Statement::Reset(optional_key()?)
    } else if !verb.eq_ignore_ascii_case("set") {
        return Ok(None);
    } else if has_second_statement(rest) {
        return Err(Error::Unsupported(
            "a second statement in one call; put a value with a semicolon in quotes".into(),
        ));
    } else if let Some(zone) = time_zone(rest) {
        Statement::Set { key: TIME_ZONE.into(), value: zone.into() }
    } else if rest == "-v" {
        Statement::ShowSettings { key: None, with_defaults: true }
    } else if let Some((name, value)) = rest.split_once('=') {
        refuse_queue_variable(name)?;
        Statement::Set { key: key(name)?, value: value.trim().to_owned() }
    } else {
        Statement::ShowSettings { key: optional_key()?, with_defaults: false }
    }))
}

fn refuse_queue_variable(name: &str) -> Result<()> {
    let name = format!("{:.100}", name.trim()).to_lowercase();
    let Some(variable) = ["global", "@@global."].iter().find_map(|scope| name.strip_prefix(scope)) else {
        return Ok(());
    };
    match QUEUE_VARIABLES.iter().find(|(known, _)| *known == variable.trim_start()) {
        Some((variable, instead)) => Err(Error::Unsupported(format!("SET GLOBAL {variable}; {instead}"))),
        None => Ok(()),
    }
}

/// The zone in `TIME ZONE 'Asia/Tokyo'` or `TIME ZONE LOCAL`.
fn time_zone(text: &str) -> Option<&str> {
    let [time, zone, name] = text.split_whitespace().collect_array()?;
    (time.eq_ignore_ascii_case("time") && zone.eq_ignore_ascii_case("zone")).then(|| name.trim_matches(['\'', '"']))
}

/// A semicolon inside a word, as in a JDBC URL, is part of the value.
fn has_second_statement(text: &str) -> bool {
    let unquoted = text.split(['\'', '"', '`']).step_by(2);
    unquoted.flat_map(|text| text.split(';').skip(1)).any(|after| after.starts_with(char::is_whitespace))
}

fn key(text: &str) -> Result<String> {
    match text.trim().trim_matches('`') {
        "" => Err(Error::Syntax("Expected: a setting's name before '='".into())),
        key if key.contains(char::is_whitespace) && announcement(key).is_some() => Err(Error::Unsupported(
            "this form of SET; a password is changed with ALTER USER name IDENTIFIED BY '...'".into(),
        )),
        key if key.contains(char::is_whitespace) => {
            Err(Error::Unsupported(format!("SET {key}; a setting is changed with SET key=value")))
        }
        key => Ok(key.to_owned()),
    }
}
