//! Cuts text into records.

use std::ops::Range;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::AsyncReadExt;

use super::compression::Reader;
use super::csv::{Dialect, Misquote};
use super::ends::{Ends, line_ends};
use super::faults::Flaw;
use super::input::File;
use super::options::Options;
use crate::{Error, Result};

pub const MAX_RECORD_MIB: usize = 64;
const LEAST_READ: usize = 256 << 10;
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where a record ends.
#[derive(Clone, Copy)]
pub enum Framing<'a> {
    Line,
    /// At the first line end that is not in quotes.
    Quoted(&'a Dialect),
    /// The same, but a line whose quotes are misplaced may be a record, which its reader then rejects.
    Forgiving(&'a Dialect),
    File,
}

/// Where a record begins.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub offset: u64,
    /// As in [`Record::line`].
    pub line: u64,
}

pub struct Record {
    /// How many lines of its part come before it.
    pub line: u64,
    /// Without the line end.
    pub bytes: Bytes,
}

/// The records that begin in a range of a file.
pub struct Records {
    file: File,
    input: Reader,
    ends: Ends,
    is_drained: bool,
    buffer: BytesMut,
    /// How much of the buffer is whole lines.
    whole: usize,
    /// Where in the file the buffer, and the first record, begin.
    offset: u64,
    first_offset: u64,
    end: u64,
    line: u64,
    lines_before: Option<u64>,
}

impl Records {
    /// A range may begin after 0 only in a file that is not compressed, and whose records are single lines.
    pub async fn open(file: File, range: Range<u64>) -> Result<Self> {
        // The byte before the range tells whether a line begins with it.
        let from = Position { offset: range.start.saturating_sub(1), line: 0 };
        let mut records = Self::resume(file, Ends::Any, from, range.end).await?;
        records.end = range.end;
        if range.start > 0 {
            records.next(Framing::Line).await?;
            (records.first_offset, records.line) = (records.offset, 0);
        }
        Ok(records)
    }

    /// All records from one whose place and line in the file are known. Little is fetched past `end` unless it is read.
    pub async fn resume(file: File, ends: Ends, Position { offset, line }: Position, end: u64) -> Result<Self> {
        let mut records = Self {
            input: file.open(offset..end.min(file.size())).await?,
            file,
            ends,
            is_drained: false,
            buffer: BytesMut::new(),
            whole: 0,
            offset,
            first_offset: 0,
            end: u64::MAX,
            line,
            lines_before: None,
        };
        records.fill().await?;
        if offset == 0 && records.buffer.starts_with(BYTE_ORDER_MARK) {
            records.advance(BYTE_ORDER_MARK.len());
        }
        Ok(records)
    }

    /// That of the next record.
    pub fn position(&self) -> Position {
        Position { offset: self.offset, line: self.line }
    }

    pub async fn next(&mut self, framing: Framing<'_>) -> Result<Option<Record>> {
        while self.offset < self.end && !(self.is_drained && self.buffer.is_empty()) {
            let lines = &self.buffer[..self.whole];
            let found = match framing {
                _ if lines.is_empty() => Ok(None),
                Framing::Line => Ok(Some(self.ends.line_length(lines))),
                Framing::Quoted(dialect) => dialect.record_length(lines).map(Some),
                Framing::Forgiving(dialect) => dialect.forgiving_length(lines).map(Some),
                Framing::File => Ok(Some(lines.len())),
            };
            // A record that has met no line end may go on.
            let found = found.map(|length| length.filter(|length| *length < lines.len() || self.is_drained));
            let is_over = |length: usize| length > MAX_RECORD_MIB << 20;
            let (position, cause) = match found {
                Ok(Some(length)) if !is_over(length) => return Ok(Some(self.take(length, framing))),
                Ok(None) | Err(Misquote { is_open: true, .. }) if !self.is_drained && !is_over(self.buffer.len()) => {
                    self.fill().await?;
                    continue;
                }
                Ok(_) => (0, format!("a record is longer than the limit of {MAX_RECORD_MIB} MiB")),
                Err(Misquote { position, cause, .. }) => (position, cause),
            };
            let line = self.line + self.ends.count(&self.buffer[..position]);
            return Err(self.error(Flaw { line, cause }).await);
        }
        Ok(None)
    }

    /// Whether there is text that belongs to the next part.
    pub fn has_successor(&self) -> bool {
        self.end < self.file.size()
    }

    fn take(&mut self, length: usize, framing: Framing) -> Record {
        let mut bytes = self.advance(length + self.ends.length_at(&self.buffer[length..]));
        let line = self.line;
        self.line += if matches!(framing, Framing::Line) { 1 } else { self.ends.count(&bytes) };
        bytes.truncate(length);
        Record { line, bytes }
    }

    fn advance(&mut self, length: usize) -> Bytes {
        (self.whole, self.offset) = (self.whole.saturating_sub(length), self.offset + length as u64);
        self.buffer.copy_to_bytes(length)
    }

    /// It doubles the buffer, so that the search for the end of a long record is not repeated often.
    async fn fill(&mut self) -> Result<()> {
        let length = self.buffer.len();
        let wanted = (2 * length).clamp(LEAST_READ, (MAX_RECORD_MIB << 20) + LEAST_READ);
        self.buffer.reserve(wanted - length);
        while self.buffer.len() < wanted && !self.is_drained {
            let count = self.input.read_buf(&mut self.buffer).await.map_err(|error| self.file.failure(error))?;
            self.is_drained = count == 0;
        }
        self.whole = if self.is_drained { self.buffer.len() } else { self.ends.whole_length(&self.buffer) };
        Ok(())
    }

    pub async fn error(&mut self, flaw: Flaw) -> Error {
        self.describe(flaw).await.map_or_else(|error| error, Error::Invalid)
    }

    /// With the file's name and the line's number. For that, a later part must first count the lines before it.
    pub async fn describe(&mut self, Flaw { line, cause }: Flaw) -> Result<String> {
        let before = match self.lines_before {
            Some(known) => known,
            None => *self.lines_before.insert(lines_before(&self.file, self.first_offset).await?),
        };
        Ok(format!("{}, line {}: {cause}", self.file.name, before + line + 1))
    }
}

async fn lines_before(file: &File, offset: u64) -> Result<u64> {
    if offset == 0 {
        return Ok(0);
    }
    let mut input = file.open(0..offset).await?.take(offset);
    let (mut chunk, mut previous, mut count) = (Vec::with_capacity(LEAST_READ), 0, 0);
    while input.read_buf(&mut chunk).await.map_err(|error| file.failure(error))? > 0 {
        count += line_ends(previous, &chunk);
        previous = chunk.pop().unwrap_or(0);
        chunk.clear();
    }
    Ok(count)
}

/// The line end of new files.
pub fn line_end(options: &Options) -> Result<&'static str> {
    if options.is_spark {
        let known = |given| ["\n", "\r\n", "\r"].into_iter().find(|end| *end == given);
        return Ok(options.parsed(&["lineSep"], r"'\n', '\r\n' or '\r'", known)?.unwrap_or("\n"));
    }
    for key in ["line.delim", "textinputformat.record.delimiter"] {
        options.parsed(&[key], r"'\n'", |given| ["\n", "10"].contains(&given).then_some(()))?;
    }
    Ok("\n")
}
