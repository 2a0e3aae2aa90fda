//! Reads a CSV file in parts.
//!
//! Only a reader that began at the top knows whether a line break is in quotes, and which line it is on. So one scout
//! goes through a file that is split, finds only where records end, and tells each part where to begin.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Int64Builder, StringViewBuilder};
use arrow::datatypes::Fields;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use object_store::ObjectMeta;
use tokio::sync::Mutex;

use super::Csv;
use super::fields::{Cells, Verdict};
use super::top::Top;
use crate::load::{LoadFile, Rows, Share};
use crate::text::compression::Codec;
use crate::text::header::TITLE_ROWS;
use crate::text::input::File;
use crate::text::part::{BLOCK_BYTES, GRAIN};
use crate::text::records::{Framing, Position, Record, Records};
use crate::{Origin, Result};

pub struct CsvFile {
    csv: Arc<Csv>,
    file: File,
    is_compressed: bool,
    scout: Mutex<Scout>,
}

#[derive(Default)]
struct Scout {
    /// For each multiple of [`GRAIN`] but 0, the first record that begins there or later.
    starts: Vec<Position>,
    /// It is taken out while it moves, so that one that has failed is not used again.
    cursor: Option<Cursor>,
}

/// A place among the records below the header.
struct Cursor {
    records: Records,
    top: Arc<Top>,
    /// Those that were read for the survey. They begin in the first grain.
    surveyed: VecDeque<Record>,
}

impl CsvFile {
    /// `name` is the file's path as the user knows it, whose end says how it is compressed.
    pub fn new(csv: Arc<Csv>, origin: &Origin, file: &ObjectMeta, name: &str) -> Result<Self> {
        let is_compressed = Codec::of_file(name)?.is_some();
        Ok(Self { csv, file: File::of_load(origin, file, name), is_compressed, scout: Mutex::default() })
    }

    fn framing(&self) -> Framing<'_> {
        Framing::Forgiving(&self.csv.dialect)
    }

    /// Little is fetched past `end` unless it is read.
    async fn records(&self, from: Position, end: u64) -> Result<Records> {
        Records::resume(self.file.clone(), self.csv.dialect.ends.clone(), from, end).await
    }

    async fn first_cursor(&self, end: u64) -> Result<Cursor> {
        let (mut records, mut header, mut first) = (self.records(Position::default(), end).await?, None, Vec::new());
        for _ in 0..self.csv.skip_header {
            let Some(record) = records.next(self.framing()).await? else { break };
            header = Some(record).filter(|record| !record.bytes.is_empty()).or(header);
        }
        while first.len() < TITLE_ROWS
            && records.position().offset < GRAIN
            && let Some(record) = records.next(self.framing()).await?
        {
            first.push(record);
        }
        match self.csv.survey(header.as_ref(), &first) {
            Ok(top) => Ok(Cursor { records, top: Arc::new(top), surveyed: first.into() }),
            Err(flaw) => Err(records.error(flaw).await),
        }
    }

    /// The lock is let go after each grain, so a part starts as soon as the scout has passed it.
    async fn later_cursor(&self, grain: usize, end: u64) -> Result<Cursor> {
        let (start, top) = loop {
            let mut scout = self.scout.lock().await;
            let mut cursor = match scout.cursor.take() {
                Some(cursor) => cursor,
                None => self.first_cursor(u64::MAX).await.inspect(|_| scout.starts.clear())?,
            };
            if scout.starts.len() < grain {
                let next = (scout.starts.len() as u64 + 1) * GRAIN;
                while cursor.records.position().offset < next && cursor.records.next(self.framing()).await?.is_some() {}
                scout.starts.push(cursor.records.position());
            }
            let top = Arc::clone(&scout.cursor.insert(cursor).top);
            if let Some(start) = scout.starts.get(grain - 1) {
                break (*start, top);
            }
        };
        Ok(Cursor { records: self.records(start, end).await?, top, surveyed: VecDeque::new() })
    }

    /// The next of the records that begin before `end`.
    async fn block(&self, cursor: &mut Cursor, end: u64, most: usize) -> Result<Vec<Record>> {
        let (mut block, mut size) = (Vec::from(std::mem::take(&mut cursor.surveyed)), 0);
        while block.len() < most
            && size < BLOCK_BYTES
            && cursor.records.position().offset < end
            && let Some(record) = cursor.records.next(self.framing()).await?
        {
            size += record.bytes.len();
            block.push(record);
        }
        Ok(block)
    }

    fn rows(&self, block: &[Record], top: &Top, share: &Share, progress: u64) -> Rows {
        let builder = || StringViewBuilder::with_capacity(block.len());
        let mut columns: Vec<_> = share.columns.iter().map(|(position, _)| (*position, builder())).collect();
        let (mut faults, mut records) = (builder(), share.keeps_records.then(builder));
        let (mut lines, mut cells) = (Int64Builder::with_capacity(block.len()), Cells::default());
        for record in block {
            let fault = match self.csv.judge(record, top, &mut cells) {
                Verdict::Row => None,
                Verdict::Empty => continue,
                Verdict::Fault(cause) => Some(cause),
            };
            for (position, column) in &mut columns {
                column.append_option(if fault.is_none() { cells.values[*position].as_deref() } else { None });
            }
            faults.append_option(fault);
            lines.append_value(record.line as i64 + 1);
            if let Some(records) = &mut records {
                records.append_value(String::from_utf8_lossy(&record.bytes));
            }
        }
        Rows {
            columns: columns.into_iter().map(|(_, mut column)| Arc::new(column.finish()) as _).collect(),
            lines: lines.finish(),
            faults: Some(faults.finish()),
            records: records.map(|mut records| records.finish()),
            progress,
        }
    }
}

impl LoadFile for CsvFile {
    fn columns(&self) -> &Fields {
        &self.csv.fields
    }

    fn is_splittable(&self) -> bool {
        !self.is_compressed
    }

    fn read(self: Arc<Self>, share: Share) -> BoxStream<'static, Result<Rows>> {
        let start = share.bytes.start.next_multiple_of(GRAIN);
        let end = if self.is_compressed { u64::MAX } else { share.bytes.end.next_multiple_of(GRAIN) };
        if start >= end.min(self.file.size()) {
            return stream::empty().boxed();
        }
        let opened = async move {
            let cursor = match start / GRAIN {
                0 => self.first_cursor(end).await?,
                grain => self.later_cursor(grain as usize, end).await?,
            };
            Ok(stream::try_unfold(Part { file: self, share, cursor, start, end }, Part::next))
        };
        opened.try_flatten_stream().boxed()
    }
}

struct Part {
    file: Arc<CsvFile>,
    share: Share,
    cursor: Cursor,
    start: u64,
    end: u64,
}

impl Part {
    async fn next(mut self) -> Result<Option<(Rows, Self)>> {
        let Self { file, share, cursor, start, end } = &mut self;
        let block = file.block(cursor, *end, share.batch_size).await?;
        if block.is_empty() {
            return Ok(None);
        }
        let progress = if file.is_compressed { file.file.fetched() } else { cursor.records.position().offset - *start };
        let rows = file.rows(&block, &cursor.top, share, progress);
        Ok(Some((rows, self)))
    }
}
