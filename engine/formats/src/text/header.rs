//! The lines above and below a file's rows, and the signs that a header does not mean what the table declares.
//!
//! Fields go to columns by position. A header is read only to refuse a file that would be misread.

use arrow::datatypes::{Field, Fields};
use skep_metastore::FileFormat;

use super::TextFormat;
use super::faults::{Fault, Faults, shown};
use super::options::Options;
use super::records::Record;
use crate::{Result, names_of};

/// How many rows are searched for a header that has a title above it.
pub const TITLE_ROWS: usize = 20;

#[derive(Debug, Clone)]
pub struct Margins {
    pub header: Header,
    pub footer: u16,
    /// Spark's `enforceSchema`: true if a header may say anything, and false if it must name each column.
    ignores_names: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Header {
    /// Hive's, among which blank lines count.
    Lines(u16),
    /// Spark's.
    FirstRow,
}

impl Header {
    pub fn lines(self) -> u16 {
        if let Self::Lines(count) = self { count } else { 1 }
    }
}

impl Margins {
    pub fn new(kind: FileFormat, options: &Options) -> Result<Self> {
        let count = |key, most: u16| {
            let parse = |text: &str| text.trim().parse().ok().filter(|count| *count <= most);
            options.parsed(&[key], format_args!("a number from 0 to {most}"), parse).map(Option::unwrap_or_default)
        };
        let none = Self { header: Header::Lines(0), footer: 0, ignores_names: None };
        Ok(match kind {
            FileFormat::Json => none,
            FileFormat::Csv => {
                let header = if options.flag("header")? == Some(true) { Header::FirstRow } else { none.header };
                Self { header, ignores_names: options.flag("enforceSchema")?, ..none }
            }
            // A footer is held in memory, and 100 lines is Hive's limit too.
            _ => Self {
                header: Header::Lines(count("skip.header.line.count", 10_000)?),
                footer: count("skip.footer.line.count", 100)?,
                ..none
            },
        })
    }
}

impl TextFormat {
    /// `rows` are the first of a file.
    pub fn check_top(&self, header: Option<&Record>, rows: &[Record], columns: &Fields, faults: &mut Faults) {
        let holds_names = |record: &Record| {
            let labels = self.syntax.labels(&record.bytes).unwrap_or_default();
            labels.len() >= columns.len() && columns.iter().zip(&labels).all(|(column, label)| names(label, column))
        };
        let (separator_key, header_key) = match self.kind {
            FileFormat::Csv => ("sep", "header"),
            FileFormat::HiveCsv => ("separatorChar", "skip.header.line.count"),
            _ => ("field.delim", "skip.header.line.count"),
        };
        let Some(header) = header else {
            if let Some(first) = rows.first().filter(|first| holds_names(first)) {
                faults.add_at(Fault::NamesAsRow, first.line, || format!("if it is a header, set {header_key}"));
            }
            return;
        };
        let Some(labels) = self.syntax.labels(&header.bytes) else { return };
        if self.margins.ignores_names == Some(true) || holds_names(header) {
            return;
        }
        let (is_wide, first) = (columns.len() > 1, rows.first());
        let cause = if let Some(cause) = other_separator(&labels, first, separator_key).filter(|_| is_wide) {
            cause
        } else if let Some(row) = rows.iter().take(TITLE_ROWS).find(|row| is_wide && holds_names(row)) {
            let fix = if self.kind == FileFormat::Csv { "Remove it" } else { "Raise skip.header.line.count" };
            format!("{} is a title above the header {}. {fix}", shown(&header.bytes), shown(&row.bytes))
        } else if let Some((label, position, column)) = misplaced(&labels, columns) {
            format!(
                "the header has '{label}' as field {}, but the table has it as column {}. Fields are read by position, \
                 so declare the columns in the file's order",
                position + 1,
                column + 1
            )
        } else if self.margins.ignores_names == Some(false) {
            format!("the header {} does not name the table's columns, and enforceSchema is false", shown(&header.bytes))
        } else {
            return;
        };
        faults.add_at(Fault::Fatal, header.line, || cause);
    }
}

/// `Order ID` names `order_id`.
pub fn names(label: &str, column: &Field) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let label = letters(label);
    !label.is_empty() && names_of(column).iter().any(|name| letters(name) == label)
}

/// A label that names another column than its own, with its position and that column's.
pub fn misplaced<'a>(labels: &'a [String], columns: &Fields) -> Option<(&'a str, usize, usize)> {
    let is_in_place =
        |at: usize| columns.get(at).zip(labels.get(at)).is_some_and(|(column, label)| names(label, column));
    labels.iter().enumerate().filter(|(position, _)| !is_in_place(*position)).find_map(|(position, label)| {
        let column = (0..columns.len()).find(|at| !is_in_place(*at) && names(label, &columns[*at]))?;
        Some((label.as_str(), position, column))
    })
}

/// Why a header of one field looks like several, if it and the first row share a common separator.
pub fn other_separator(labels: &[String], first: Option<&Record>, key: &str) -> Option<String> {
    let [label] = labels else { return None };
    let is_shared = |byte: &u8| label.as_bytes().contains(byte) && first.is_none_or(|row| row.bytes.contains(byte));
    let separator = shown(&[b"\t;|,".iter().copied().find(is_shared)?]);
    Some(format!(
        "the header {} is one field. If {separator} separates fields, set {key} to it",
        shown(label.as_bytes())
    ))
}
