//! CSV as `LOAD LABEL` reads it. Every field is text, and a record that does not fit is a row with a fault.

mod fields;
mod file;
mod top;

use arrow::datatypes::{DataType, Fields};
use skep_functions::types;

pub use self::file::CsvFile;
use super::csv::Dialect;
use super::ends::Ends;
use super::faults::shown;
use crate::{Error, Result};

const MAX_SEPARATOR_BYTES: usize = 50;
const SEPARATOR_KEY: &str = "COLUMNS TERMINATED BY";
const TERMINATOR_KEY: &str = "ROWS TERMINATED BY";

/// As the statement spells them. `None` was not said.
pub struct CsvOptions<'a> {
    pub separator: Option<&'a str>,
    pub terminator: Option<&'a str>,
    pub enclose: Option<&'a str>,
    pub escape: Option<&'a str>,
    pub skip_header: u64,
    pub trim_space: Option<bool>,
}

pub struct Column {
    pub name: String,
    pub content: Content,
}

/// What a field is expected to hold. It never changes a value, and only shows which records are no rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Also a field of which nothing is known.
    Text,
    /// A number, a date or a time.
    Digits,
    /// In which quotes are part of the value.
    Json,
}

/// What the files of one source have in common.
pub struct Csv {
    dialect: Dialect,
    skip_header: u64,
    has_declared_separator: bool,
    has_declared_enclose: bool,
    has_declared_trim: bool,
    columns: Vec<Column>,
    fields: Fields,
}

impl Csv {
    pub fn new(options: &CsvOptions, columns: Vec<Column>) -> Result<Self> {
        let separator = options.separator.map(|text| separator(SEPARATOR_KEY, text)).transpose()?;
        let ends = match options.terminator.map(|text| self::separator(TERMINATOR_KEY, text)).transpose()? {
            None => Ends::Any,
            Some(end) if end == b"\n" => Ends::Feed,
            Some(end) => Ends::Exactly(end),
        };
        let quote = character("enclose", options.enclose)?;
        let dialect = Dialect {
            separator: separator.unwrap_or(b"\t".into()),
            quote,
            // A doubled quote is always plain, which is all that a quote as the escape can mean.
            escape: character("escape", options.escape)?.filter(|escape| Some(*escape) != quote),
            escapes_anywhere: true,
            comment: None,
            trims: [options.trim_space.unwrap_or(false); 2],
            spans_lines: true,
            ends,
            keys: [SEPARATOR_KEY, "enclose", "escape"],
        };
        check_distinct(&dialect)?;
        Ok(Self {
            dialect,
            skip_header: options.skip_header,
            has_declared_separator: options.separator.is_some(),
            has_declared_enclose: options.enclose.is_some(),
            has_declared_trim: options.trim_space.is_some(),
            fields: types::fields(columns.iter().map(|column| (&column.name, DataType::Utf8))),
            columns,
        })
    }
}

fn check_distinct(Dialect { separator, quote, escape, ends, .. }: &Dialect) -> Result<()> {
    let terminator = if let Ends::Exactly(end) = ends { &end[..] } else { b"\r\n" };
    let clash = if ends.line_length(separator) < separator.len() {
        format!("{SEPARATOR_KEY} {} holds the end of a row", shown(separator))
    } else if quote.iter().chain(escape).any(|mark| separator.contains(mark) || terminator.contains(mark)) {
        format!("enclose and escape must not be part of {SEPARATOR_KEY} or {TERMINATOR_KEY}")
    } else {
        return Ok(());
    };
    Err(Error::Declaration(clash))
}

fn separator(key: &str, text: &str) -> Result<Vec<u8>> {
    let bytes = spelled(key, text)?;
    if !(1..=MAX_SEPARATOR_BYTES).contains(&bytes.len()) {
        let length = bytes.len();
        return Err(Error::Declaration(format!("{key} must have 1 to {MAX_SEPARATOR_BYTES} bytes, and has {length}")));
    }
    Ok(bytes)
}

fn character(key: &str, text: Option<&str>) -> Result<Option<u8>> {
    match &spelled(key, text.unwrap_or_default())?[..] {
        [] => Ok(None),
        [byte] if byte.is_ascii() => Ok(Some(*byte)),
        other => Err(Error::Declaration(format!("{key} must be one ASCII character or empty, not {}", shown(other)))),
    }
}

/// `\x01`, `\x0d0a` and `\x0d\x0a` are bytes in hex. `\t`, `\n` and `\r` are read even with their backslash doubled.
fn spelled(key: &str, text: &str) -> Result<Vec<u8>> {
    let lower = text.to_ascii_lowercase();
    if !lower.starts_with(r"\x") {
        let controls = text.replace(r"\t", "\t").replace(r"\n", "\n").replace(r"\r", "\r");
        return Ok(if controls.bytes().all(|byte| byte.is_ascii_control()) { controls } else { text.into() }.into());
    }
    let digits: Option<Vec<u32>> = lower.replace(r"\x", "").chars().map(|digit| digit.to_digit(16)).collect();
    match digits.filter(|digits| !digits.is_empty() && digits.len() % 2 == 0) {
        Some(digits) => Ok(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()),
        None => Err(Error::Declaration(format!(
            r"{key} {} begins with \x, so two hex digits must follow for each byte",
            shown(text.as_bytes())
        ))),
    }
}
