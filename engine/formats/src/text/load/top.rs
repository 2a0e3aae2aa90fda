//! What the first records of a file show: a header that was not declared, or fields in another order.
//!
//! Fields go to columns by position. Names are read only to refuse what would be misread.

use bytes::Bytes;
use memchr::memchr_iter;

use super::fields::USUAL_SEPARATORS;
use super::{Content, Csv, SEPARATOR_KEY};
use crate::text::charset::Charset;
use crate::text::faults::{Flaw, shown};
use crate::text::header::{misplaced, names};
use crate::text::records::Record;

/// What stands for a number without being one.
const NOT_LABELS: [&str; 12] = ["", r"\n", "null", "none", "na", "n/a", "nan", "inf", "infinity", "true", "false", "-"];

#[derive(Default)]
pub struct Top {
    /// How many fields most of the first rows have, or else 0. Where that is more than there are columns,
    /// empty ones at the end are no fault, as many programs end each line with a separator.
    pub fields: usize,
    /// A header that names the columns, which files that were joined would repeat.
    names: Option<Bytes>,
    /// The last line of a header that was not skipped, and the `skip_header` that would skip it.
    unskipped: Option<(u64, u64)>,
}

impl Top {
    pub fn fault_of(&self, line: u64, record: &[u8]) -> Option<String> {
        match self.unskipped.filter(|(last, _)| line <= *last) {
            Some((last, count)) if line == last => {
                Some(format!("it seems to be a header. Say (skip_header = {count})"))
            }
            Some((last, count)) => {
                Some(format!("it is above the header on line {}. Say (skip_header = {count})", last + 1))
            }
            None => (self.names.as_deref() == Some(record)).then(|| "it repeats the header. Remove it".into()),
        }
    }
}

/// A record that might be a header or a row.
struct Line<'a> {
    record: &'a Record,
    labels: Vec<String>,
    /// How many records end with it.
    count: u64,
}

impl Csv {
    /// `header` is the last record that was skipped and is not blank, and `records` are the first of the others.
    pub(super) fn survey(&self, header: Option<&Record>, records: &[Record]) -> Result<Top, Flaw> {
        let header = header.and_then(|record| self.line(record, self.skip_header));
        let counted = records.iter().zip(1..).map(|(record, count)| (record, self.skip_header + count));
        let lines: Vec<_> = counted.filter_map(|(record, count)| self.line(record, count)).collect();

        let skipped = header.as_ref().filter(|header| self.holds_names(header));
        let found = lines.iter().position(|line| skipped.is_none() && self.holds_names(line));
        let named = skipped.or(found.map(|at| &lines[at]));
        if let Some(line) = named.or(header.as_ref()) {
            self.check_order(line)?;
        }
        // A header may have other names than the columns, or a second line with units.
        let below = found.map_or(0, |at| at + 1);
        let last = if self.holds_labels(&lines[below..]) { Some(below) } else { found };
        let rows = &lines[last.map_or(0, |at| at + 1)..];
        self.check_split(rows)?;
        named.zip(rows.first()).map_or(Ok(()), |(header, row)| self.check_spaces(header, row))?;
        let counts = || rows.iter().map(|row| row.labels.len());
        let is_usual = |count: &usize| 2 * counts().filter(|other| other == count).count() > rows.len();
        Ok(Top {
            fields: counts().find(is_usual).unwrap_or(0),
            names: named.map(|line| line.record.bytes.clone()).filter(|_| self.columns.len() > 1),
            unskipped: last.map(|at| (lines[at].record.line, lines[at].count)),
        })
    }

    fn line<'a>(&self, record: &'a Record, count: u64) -> Option<Line<'a>> {
        let tokens: Vec<_> = self.dialect.tokens(&record.bytes).collect();
        let labels = tokens.iter().map(|token| Charset::Utf8.label(&self.dialect.content(token))).collect();
        (!self.is_empty(&record.bytes, &tokens) && !self.spans_lines(&tokens)).then_some(Line { record, labels, count })
    }

    /// Whether it names most of the columns. A single name could be a value, anywhere but at the very top.
    fn holds_names(&self, Line { labels, count, .. }: &Line) -> bool {
        let named = self.fields.iter().filter(|field| labels.iter().any(|label| names(label, field))).count();
        2 * named > self.fields.len() && (named > 1 || *count == 1)
    }

    /// Whether the first line has a word and no number where numbers belong, and the second has several numbers.
    fn holds_labels(&self, lines: &[Line]) -> bool {
        let [first, second, ..] = lines else { return false };
        let has_digit = |text: &String| text.bytes().any(|byte| byte.is_ascii_digit());
        let is_word = |text: &String| !NOT_LABELS.contains(&text.to_lowercase().as_str());
        let pairs = self.columns.iter().zip(first.labels.iter().zip(&second.labels));
        let pairs = pairs.filter(|(column, _)| column.content == Content::Digits).map(|(_, pair)| pair);
        let mut above_numbers = pairs.clone().filter(|(_, value)| has_digit(value)).map(|(label, _)| label);
        !pairs.clone().any(|(label, _)| has_digit(label))
            && above_numbers.clone().filter(|label| label.is_empty() || is_word(label)).count() > 1
            && above_numbers.any(is_word)
    }

    fn check_order(&self, header: &Line) -> Result<(), Flaw> {
        let Some((label, position, column)) = misplaced(&header.labels, &self.fields) else { return Ok(()) };
        let cause = format!(
            "the header has {} as field {}, but it is column {} of the load. Fields are read by position, so list the \
             columns in the file's order",
            shown(label.as_bytes()),
            position + 1,
            column + 1
        );
        Err(Flaw { line: header.record.line, cause })
    }

    /// A space after each separator of the header too is no part of the values.
    fn check_spaces(&self, header: &Line, row: &Line) -> Result<(), Flaw> {
        let is_spaced = |line: &Line| {
            let mut later = self.dialect.tokens(&line.record.bytes).skip(1).filter(|token| !token.is_quoted).peekable();
            later.peek().is_some() && later.all(|token| token.text.starts_with(b" "))
        };
        let would_keep = self.columns.iter().skip(1).any(|column| column.content == Content::Text);
        if self.has_declared_trim || !would_keep || !is_spaced(header) || !is_spaced(row) {
            return Ok(());
        }
        let cause = "a space follows each separator. Say (trim_space = true) to drop them, or false to keep them";
        Err(Flaw { line: row.record.line, cause: cause.into() })
    }

    /// With one column, no count of fields shows that the separator is not the default.
    fn check_split(&self, rows: &[Line]) -> Result<(), Flaw> {
        let ([_], [first, _, ..], false) = (&self.columns[..], rows, self.has_declared_separator) else {
            return Ok(());
        };
        let count = |row: &Line, byte: u8| match &row.record.bytes[..] {
            [b'{' | b'[' | b'"', ..] => 0,
            text => memchr_iter(byte, text).count(),
        };
        let is_shared =
            |byte: u8| count(first, byte) > 0 && rows.iter().all(|row| count(row, byte) == count(first, byte));
        let mut others = USUAL_SEPARATORS.iter().filter(|(byte, _)| self.dialect.separator != [*byte]);
        let Some((_, spelling)) = others.find(|(byte, _)| is_shared(*byte)) else { return Ok(()) };
        let cause = format!(
            "each line would be one value, but seems to be separated by '{spelling}'. Say {SEPARATOR_KEY} \
             '{spelling}' and list the fields, or {SEPARATOR_KEY} '\\t' to load whole lines"
        );
        Err(Flaw { line: first.record.line, cause })
    }
}
