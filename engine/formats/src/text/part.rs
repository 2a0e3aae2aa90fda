//! The records of one part of a file that are rows: not its header, its footer or its comments.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::datatypes::Fields;

use super::TextFormat;
use super::compression::Codec;
use super::faults::{Faults, Flaw};
use super::header::Header;
use super::input::File;
use super::records::{Framing, Record, Records};
use crate::{Notices, Result};

/// Parts begin at multiples of this, so that the first holds all of a header.
pub const GRAIN: u64 = 1 << 20;
/// A block ends with the record that brings it to this size.
pub const BLOCK_BYTES: usize = 4 << 20;

pub struct Part {
    format: TextFormat,
    /// Empty while they are being inferred.
    columns: Fields,
    records: Records,
    is_at_end: bool,
    /// The last of the header's lines.
    header: Option<Record>,
    /// The latest records, which are the footer if no more follow.
    held_back: VecDeque<Record>,
}

impl TextFormat {
    /// The bytes in which the rows of a part begin. `None` if it has none, because another part reads them.
    pub fn share_of(&self, file: &File, range: &Range<u64>) -> Result<Option<Range<u64>>> {
        let are_lines = match self.syntax.framing() {
            Framing::Line => true,
            Framing::Quoted(dialect) | Framing::Forgiving(dialect) => !dialect.spans_lines,
            Framing::File => false,
        };
        let share = if are_lines && self.margins.footer == 0 && Codec::of_file(&file.name)?.is_none() {
            range.start.next_multiple_of(GRAIN)..range.end.next_multiple_of(GRAIN)
        } else {
            range.start..if range.start == 0 { u64::MAX } else { 0 }
        };
        Ok((share.start < share.end.min(file.size())).then_some(share))
    }
}

impl Part {
    pub async fn open(format: &TextFormat, file: File, share: Range<u64>, columns: Fields) -> Result<Self> {
        let (syntax, is_first) = (&format.syntax, share.start == 0);
        let (mut records, mut header) = (Records::open(file, share).await?, None);
        let mut missing = if is_first { format.margins.header.lines() } else { 0 };
        while missing > 0
            && let Some(record) = records.next(syntax.framing()).await?
        {
            if format.margins.header != Header::FirstRow || !syntax.skips(&record.bytes, columns.len()) {
                (header, missing) = (Some(record), missing - 1);
            }
        }
        if missing > 0 && records.has_successor() {
            return Err(records
                .error(Flaw { line: 0, cause: "the header does not end in the first MiB".into() })
                .await);
        }
        Ok(Self { format: format.clone(), columns, records, is_at_end: false, header, held_back: VecDeque::new() })
    }

    pub fn header(&self) -> Option<&Record> {
        self.header.as_ref()
    }

    /// There is at least one block, and any may be empty.
    pub async fn next_block(&mut self, most: usize) -> Result<Option<Vec<Record>>> {
        if self.is_at_end {
            return Ok(None);
        }
        let (syntax, mut block, mut size) = (&self.format.syntax, Vec::new(), 0);
        while block.len() < most && size < BLOCK_BYTES {
            let Some(record) = self.records.next(syntax.framing()).await? else {
                self.is_at_end = true;
                break;
            };
            self.held_back.push_back(record);
            if self.held_back.len() > self.format.margins.footer.into()
                && let Some(record) = self.held_back.pop_front()
            {
                size += record.bytes.len() + 1;
                block.extend(Some(record).filter(|record| !syntax.skips(&record.bytes, self.columns.len())));
            }
        }
        Ok(Some(block))
    }

    pub async fn refuse(&mut self, flaw: Option<Flaw>) -> Result<()> {
        match flaw {
            Some(flaw) => Err(self.records.error(flaw).await),
            None => Ok(()),
        }
    }

    pub async fn report(&mut self, faults: Faults, notices: &Notices) -> Result<()> {
        for (kind, count, first) in faults.notices(self.format.mode) {
            let first = if notices.has(kind) { String::new() } else { self.records.describe(first).await? };
            notices.add(kind, count, || first);
        }
        Ok(())
    }
}
