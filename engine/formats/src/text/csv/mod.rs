//! CSV, as Spark's `USING csv` and Hive's OpenCSVSerde have it.

mod dialect;
mod survey;
mod write;

use std::borrow::Cow;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Fields};
use skep_functions::Zone;

pub use self::dialect::{Dialect, Misquote, Token};
use super::ends::Ends;
use super::faults::Faults;
use super::options::{Options, single};
use super::records::{Framing, Record};
use super::spelling::{Cell, Spelling};
use super::{RowWriter, Survey, Syntax};
use crate::Result;

#[derive(Debug)]
pub struct Csv {
    dialect: Dialect,
    /// Spark's `nullValue`. Hive has no text for NULL.
    null: Option<Vec<u8>>,
    /// Spark's `emptyValue`, for which `""` stands.
    empty: Vec<u8>,
    quotes_all: bool,
    infers_types: bool,
    has_declared_separator: bool,
    spelling: Spelling,
}

impl Csv {
    pub fn of_hive(options: &Options, zone: Zone) -> Result<Self> {
        let spelling = Spelling::new(options, zone)?;
        let separator = options.parsed(&["separatorChar"], "one character", |text| {
            single(text).and_then(|_| spelling.charset.encode(text))
        })?;
        let dialect = Dialect {
            separator: separator.as_deref().unwrap_or(b",").into(),
            quote: character(options, "quoteChar", Some(b'"'))?,
            escape: character(options, "escapeChar", Some(b'\\'))?,
            escapes_anywhere: false,
            comment: None,
            trims: [false; 2],
            spans_lines: true,
            ends: Ends::Any,
            keys: ["separatorChar", "quoteChar", "escapeChar"],
        };
        Ok(Self {
            dialect: dialect.checked()?,
            null: None,
            empty: Vec::new(),
            quotes_all: true,
            infers_types: false,
            has_declared_separator: separator.is_some(),
            spelling,
        })
    }

    pub fn of_spark(options: &Options, zone: Zone) -> Result<Self> {
        let mut spelling = Spelling::new(options, zone)?;
        spelling.is_base64 = false;
        let encoded = |text: &str| spelling.charset.encode(text).map(Cow::into_owned);
        let text = |key| options.parsed(&[key], "in the table's encoding", encoded).map(Option::unwrap_or_default);
        let flag = |key| options.flag(key).map(Option::unwrap_or_default);
        let separator = options.parsed(&["sep", "delimiter"], r"some characters, or \t", |text| match text {
            r"\t" => encoded("\t"),
            r"\\" => encoded(r"\"),
            _ => encoded(text).filter(|_| !text.is_empty() && !text.contains('\\')),
        })?;
        let dialect = Dialect {
            separator: separator.as_deref().unwrap_or(b",").into(),
            quote: character(options, "quote", Some(b'"'))?,
            escape: character(options, "escape", Some(b'\\'))?,
            escapes_anywhere: false,
            comment: character(options, "comment", None)?,
            trims: [flag("ignoreLeadingWhiteSpace")?, flag("ignoreTrailingWhiteSpace")?],
            spans_lines: options.flag("multiLine")?.unwrap_or(true),
            ends: Ends::Any,
            keys: ["sep", "quote", "escape"],
        };
        Ok(Self {
            dialect: dialect.checked()?,
            null: Some(text("nullValue")?),
            empty: text("emptyValue")?,
            quotes_all: flag("quoteAll")?,
            infers_types: flag("inferSchema")?,
            has_declared_separator: separator.is_some(),
            spelling,
        })
    }

    /// The cells of the `wanted` columns.
    fn cells<'a>(
        &'a self,
        records: &'a [Record],
        width: usize,
        wanted: &[usize],
        faults: &mut Faults,
    ) -> Vec<Vec<Cell<'a>>> {
        let mut columns: Vec<_> = wanted.iter().map(|_| Vec::with_capacity(records.len())).collect();
        let mut tokens = Vec::new();
        for record in records {
            let row = faults.begin_row(record.line);
            tokens.clear();
            // In Hive's CSV of one column, a blank line is NULL.
            tokens.extend(self.dialect.tokens(&record.bytes).filter(|_| !record.bytes.is_empty()));
            let has_extra = tokens.iter().skip(width).any(|token| !token.text.is_empty());
            faults.count_fields(row, record, tokens.len().max(1), has_extra, width);
            for (column, position) in columns.iter_mut().zip(wanted) {
                column.push(Cell { row, text: tokens.get(*position).and_then(|token| self.text(token)) });
            }
        }
        columns
    }

    fn text<'a>(&'a self, token: &Token<'a>) -> Option<Cow<'a, [u8]>> {
        let text = match token {
            Token { text: [], is_quoted: false } if self.null.is_some() => return None,
            Token { text: [], .. } => Cow::Borrowed(&self.empty[..]),
            _ => self.dialect.content(token),
        };
        (self.null.as_deref() != Some(&text)).then_some(text)
    }
}

/// An empty text or NUL turns the character off.
fn character(options: &Options, key: &'static str, default: Option<u8>) -> Result<Option<u8>> {
    let declared = options.parsed(&[key], "one ASCII character, or empty", |text| match text.as_bytes() {
        [] | [0] => Some(None),
        [byte] => Some(Some(*byte)),
        _ => None,
    })?;
    Ok(declared.unwrap_or(default))
}

impl Syntax for Csv {
    fn framing(&self) -> Framing<'_> {
        if self.dialect.quote.is_some() { Framing::Quoted(&self.dialect) } else { Framing::Line }
    }

    fn objection_to(&self, data_type: &DataType) -> Option<&'static str> {
        data_type.is_nested().then_some("CSV holds no arrays, maps or structs. Use to_json(), or another format")
    }

    fn skips(&self, record: &[u8], width: usize) -> bool {
        let is_blank = record.iter().all(|byte| self.dialect.is_padding(*byte));
        self.dialect.is_comment(record) || (is_blank && (self.spelling.is_spark || width != 1))
    }

    fn labels(&self, record: &[u8]) -> Option<Vec<String>> {
        Some(
            self.dialect
                .tokens(record)
                .map(|token| self.spelling.charset.label(&self.dialect.content(&token)))
                .collect(),
        )
    }

    fn read(&self, records: &[Record], table: &Fields, wanted: &[usize], faults: &mut Faults) -> Result<Vec<ArrayRef>> {
        let (fields, cells) = (wanted.iter().map(|at| &table[*at]), self.cells(records, table.len(), wanted, faults));
        fields
            .zip(cells)
            .map(|(field, cells)| self.spelling.read(&cells, field.data_type(), field.name(), faults))
            .collect()
    }

    fn writer<'a>(&'a self, batch: &RecordBatch) -> Result<RowWriter<'a>> {
        self.row_writer(batch)
    }

    fn survey(&self) -> Option<Box<dyn Survey + '_>> {
        Some(Box::new(survey::Columns::new(self)))
    }
}
