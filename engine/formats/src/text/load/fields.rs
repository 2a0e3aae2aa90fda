//! Cuts a record into its values, or says why it is no row.

use std::borrow::Cow;

use memchr::{memchr_iter, memchr2};

use super::top::Top;
use super::{Content, Csv, SEPARATOR_KEY, TERMINATOR_KEY};
use crate::text::csv::Token;
use crate::text::ends::Ends;
use crate::text::faults::shown;
use crate::text::records::{BYTE_ORDER_MARK, Record};

const NULL: &[u8] = br"\N";
/// Those that a message suggests, with their spelling in SQL.
pub const USUAL_SEPARATORS: [(u8, &str); 5] = [(b',', ","), (b';', ";"), (b'\t', r"\t"), (b'|', "|"), (1, r"\\x01")];

pub enum Verdict {
    Row,
    /// It is passed over, and not counted.
    Empty,
    Fault(String),
}

/// The buffers that all records of a block share.
#[derive(Default)]
pub struct Cells<'a> {
    tokens: Vec<Token<'a>>,
    /// One for each column, if the record is a row. `None` is NULL.
    pub values: Vec<Option<Cow<'a, str>>>,
}

impl Csv {
    pub(super) fn judge<'a>(&self, record: &'a Record, top: &Top, cells: &mut Cells<'a>) -> Verdict {
        // Files that were joined end to end keep each one's mark and header.
        let bytes = record.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&record.bytes);
        cells.tokens.clear();
        for token in self.dialect.checked_tokens(bytes) {
            match token {
                Ok(token) => cells.tokens.push(token),
                Err(misquote) => {
                    let hint = self.other_separator(bytes).map(|hint| format!("its quotes do not fit; {hint}"));
                    return Verdict::Fault(hint.unwrap_or(misquote.cause));
                }
            }
        }
        if self.is_empty(bytes, &cells.tokens) {
            return Verdict::Empty;
        }
        let fault = top.fault_of(record.line, bytes).or_else(|| self.misfit(bytes, &cells.tokens, top));
        fault.map_or_else(|| self.values(cells), Err).map_or_else(Verdict::Fault, |()| Verdict::Row)
    }

    /// A spreadsheet saves an empty row as bare separators. Where all columns are text, that may well be a row.
    pub(super) fn is_empty(&self, record: &[u8], tokens: &[Token]) -> bool {
        let width = self.columns.len();
        let is_blank = |token: &Token| !token.is_quoted && token.text.trim_ascii().is_empty();
        let may_be_row = || tokens.len() == width && self.columns.iter().all(|it| it.content == Content::Text);
        record.is_empty() || (tokens.iter().all(is_blank) && !may_be_row())
    }

    fn misfit(&self, record: &[u8], tokens: &[Token], top: &Top) -> Option<String> {
        let (count, width) = (tokens.len(), self.columns.len());
        let has_only_spare = || count == top.fields && tokens[width..].iter().all(|token| token.text.is_empty());
        if count != width && !(count > width && has_only_spare()) {
            let (fields, are) = (if count == 1 { "field" } else { "fields" }, if width == 1 { "is" } else { "are" });
            let hint = self.hint(record, tokens, top).map(|hint| format!("; {hint}")).unwrap_or_default();
            return Some(format!("it has {count} {fields}, and {width} {are} expected{hint}"));
        }
        self.undeclared_quotes(tokens).or_else(|| self.total(&tokens[0]))
    }

    /// Whether a record has line breaks that would end it, had no other row end been declared.
    pub(super) fn spans_lines(&self, tokens: &[Token]) -> bool {
        let has_line_break = |token: &Token| !token.is_quoted && memchr2(b'\n', b'\r', token.text).is_some();
        self.dialect.ends != Ends::Any && tokens.iter().any(has_line_break)
    }

    /// Why a record may have the wrong number of fields.
    fn hint(&self, record: &[u8], tokens: &[Token], top: &Top) -> Option<String> {
        if self.spans_lines(tokens) {
            return Some(format!("it holds line breaks. If they end rows, leave out {TERMINATOR_KEY}"));
        }
        self.other_separator(record).or_else(|| self.undeclared_quotes(tokens)).or_else(|| {
            let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
            let is_like_all = tokens.len() == top.fields;
            is_like_all.then(|| format!("list the file's fields in place of ({:.200})", names.join(", ")))
        })
    }

    /// One that gives the expected number of fields, or else the commonest in a record that ours does not split.
    fn other_separator(&self, record: &[u8]) -> Option<String> {
        let outside_quotes = || record.split(|byte| *byte == b'"').step_by(2);
        let count = |byte: u8| outside_quotes().map(|text| memchr_iter(byte, text).count()).sum::<usize>();
        let others = USUAL_SEPARATORS.iter().filter(|(byte, _)| self.dialect.separator != [*byte]);
        let counts = others.map(|(byte, spelling)| (count(*byte), spelling)).filter(|(count, _)| *count > 0);
        let is_unsplit = || outside_quotes().all(|text| !text.contains(&self.dialect.separator[0]));
        let fitting = counts.clone().find(|(count, _)| count + 1 == self.columns.len());
        let (_, spelling) = fitting.or_else(|| counts.max_by_key(|(count, _)| *count).filter(|_| is_unsplit()))?;
        Some(format!("it seems to be separated by '{spelling}'. Say {SEPARATOR_KEY} '{spelling}'"))
    }

    /// Also the first part of a field in quotes that a separator or a line break has cut.
    fn undeclared_quotes(&self, tokens: &[Token]) -> Option<String> {
        let looks_quoted = |text: &[u8]| {
            text.starts_with(b"\"") && (text.ends_with(b"\"") || memchr_iter(b'"', text).count() % 2 == 1)
        };
        let is_json = |at: usize| self.columns.get(at).is_some_and(|column| column.content == Content::Json);
        let mut fields = tokens.iter().enumerate().take_while(|_| !self.has_declared_enclose);
        let (_, token) = fields.find(|(at, token)| looks_quoted(token.text.trim_ascii()) && !is_json(*at))?;
        Some(format!(
            "the field {} is in quotes. Say (enclose = '\"') to remove them, or (enclose = '') to keep them",
            shown(token.text)
        ))
    }

    fn total(&self, first: &Token) -> Option<String> {
        let word = first.text.trim_ascii();
        let word = word.strip_suffix(b":").unwrap_or(word);
        let is_word = |known: &&str| known.as_bytes().eq_ignore_ascii_case(word);
        let is_total = self.columns[0].content == Content::Digits
            && ["total", "totals", "subtotal", "grand total", "sum"].iter().any(is_word);
        is_total.then(|| format!("it begins with {}, so it seems to be a row of totals. Remove it", shown(first.text)))
    }

    fn values(&self, Cells { tokens, values }: &mut Cells) -> Result<(), String> {
        values.clear();
        for (token, column) in tokens.iter().zip(&self.columns) {
            let text = match self.dialect.content(token) {
                Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
                Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
            };
            let Some(text) = text else {
                let (text, name) = (shown(token.text), &column.name);
                return Err(format!("{text} in column '{name}' is not UTF-8. Save the file as UTF-8"));
            };
            values.push((token.text != NULL).then_some(text));
        }
        Ok(())
    }
}
