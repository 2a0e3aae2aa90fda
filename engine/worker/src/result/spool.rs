//! Holds a result between the query that makes it and the client that reads it.
//!
//! The first rows stay in memory and the rest go to unnamed files, which the system removes however the worker ends.
//! The query waits while it is far enough ahead of the client. Rows that were read are kept for FETCH_FIRST, up to a
//! limit.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::error::{Error, Result};

const MEMORY_SIZE: u64 = 1 << 20;
const FILE_SIZE: u64 = 64 << 20;
const READ_AHEAD: u64 = 32 << 20;
/// A query that has had to wait goes on only from here, so that it does not queue again for each batch.
const RESUME_AHEAD: u64 = 24 << 20;
const MAX_PAGE_SIZE: u64 = 16 << 20;
/// A guess at what Arrow's stream adds to a batch: its schema, and a bitmap for each column.
const HEADERS_SIZE: u64 = 64 << 10;
/// How long a fetch that has some rows waits for a full page.
const PAGE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Spool {
    index: watch::Sender<Index>,
    folder: PathBuf,
    max_size: u64,
    /// The file being filled, and its length.
    file: Mutex<Option<(Arc<File>, u64)>>,
    /// The chunk that was last read from disk, by its first row. It usually holds the next page too.
    decoded: Mutex<Option<(usize, RecordBatch)>>,
}

#[derive(Default)]
struct Index {
    chunks: VecDeque<Chunk>,
    rows: usize,
    size: u64,
    /// The next row that the client gets.
    cursor: usize,
    ended: bool,
}

#[derive(Clone)]
struct Chunk {
    first_row: usize,
    rows: usize,
    size_before: u64,
    size: u64,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Memory(RecordBatch),
    Disk { file: Arc<File>, offset: u64 },
}

pub struct Taken {
    pub batches: Vec<RecordBatch>,
    pub first_row: usize,
    pub may_have_more: bool,
}

impl Index {
    fn unread(&self) -> impl Iterator<Item = &Chunk> {
        self.chunks.range(self.chunks.partition_point(|chunk| chunk.first_row + chunk.rows <= self.cursor)..)
    }

    fn unread_size(&self) -> u64 {
        self.unread().next().map_or(0, |chunk| self.size - chunk.size_before)
    }

    fn has_page(&self, rows: usize) -> bool {
        self.ended || self.rows - self.cursor >= rows || self.unread_size() >= RESUME_AHEAD
    }
}

impl Spool {
    pub fn new(folder: &Path, max_size: u64) -> Self {
        Self {
            index: watch::Sender::default(),
            folder: folder.to_owned(),
            max_size,
            file: Mutex::default(),
            decoded: Mutex::default(),
        }
    }

    pub fn push(&self, batch: RecordBatch) -> Result<()> {
        let (rows, in_memory) = (batch.num_rows(), batch.get_array_memory_size() as u64);
        if rows == 0 {
            return Ok(());
        }
        let fits = self.index.borrow().size + in_memory <= MEMORY_SIZE;
        let (place, size) = if fits { (Place::Memory(batch), in_memory) } else { self.store(&batch, in_memory)? };
        self.index.send_modify(|index| {
            index.chunks.push_back(Chunk { first_row: index.rows, rows, size_before: index.size, size, place });
            index.rows += rows;
            index.size += size;
            let (cursor, total) = (index.cursor, index.size);
            let is_spare =
                |chunk: &mut Chunk| chunk.first_row + chunk.rows <= cursor && total - chunk.size_before > self.max_size;
            while index.chunks.pop_front_if(is_spare).is_some() {}
        });
        Ok(())
    }

    pub fn end(&self) {
        self.index.send_modify(|index| index.ended = true);
    }

    pub fn has_ended(&self) -> bool {
        self.index.borrow().ended
    }

    pub fn has_more_than_a_page(&self, rows: usize) -> bool {
        self.index.borrow().has_page(rows.saturating_add(1))
    }

    pub fn rows(&self) -> usize {
        self.index.borrow().rows
    }

    pub fn position(&self) -> usize {
        self.index.borrow().cursor
    }

    pub fn is_full(&self) -> bool {
        self.index.borrow().unread_size() >= READ_AHEAD
    }

    pub async fn until_room(&self) {
        self.until(|index| index.unread_size() < RESUME_AHEAD).await;
    }

    /// Waits for a row at least, or for the end, since clients take an empty page for the end.
    pub async fn until_page(&self, rows: usize) {
        if tokio::time::timeout(PAGE_PATIENCE, self.until(|index| index.has_page(rows))).await.is_err() {
            self.until(|index| index.has_page(1)).await;
        }
    }

    async fn until(&self, condition: impl FnMut(&Index) -> bool) {
        // The sender is ours, so the channel stays open.
        let _ = self.index.subscribe().wait_for(condition).await;
    }

    pub fn rewind(&self) -> Result<()> {
        let rewound = self.index.send_if_modified(|index| {
            let has_start = index.chunks.front().is_none_or(|chunk| chunk.first_row == 0);
            if has_start {
                index.cursor = 0;
            }
            has_start
        });
        rewound.then_some(()).ok_or_else(|| {
            let limit = ByteSize(self.max_size);
            Error::Invalid(format!(
                "Cannot return to the first row of a result larger than worker.max_spool_size ({limit})"
            ))
        })
    }

    /// Moves the cursor past at most `max_rows` rows, and returns them.
    pub fn take(&self, max_rows: usize) -> Result<Taken> {
        let mut parts = Vec::new();
        let mut taken = Taken { batches: Vec::new(), first_row: 0, may_have_more: false };
        self.index.send_modify(|index| {
            let (mut cursor, mut room) = (index.cursor, MAX_PAGE_SIZE);
            for chunk in index.unread() {
                let (skipped, row_size) = (cursor - chunk.first_row, chunk.size.div_ceil(chunk.rows as u64));
                let affordable = ((room / row_size) as usize).max(parts.is_empty().into());
                let rows = (chunk.rows - skipped).min(max_rows - (cursor - index.cursor)).min(affordable);
                parts.extend((rows > 0).then(|| (chunk.clone(), skipped, rows)));
                (cursor, room) = (cursor + rows, room.saturating_sub(rows as u64 * row_size));
                if skipped + rows < chunk.rows {
                    break;
                }
            }
            taken.first_row = std::mem::replace(&mut index.cursor, cursor);
            taken.may_have_more = !index.ended || cursor < index.rows;
        });
        if parts.is_empty() && taken.may_have_more {
            return Err(Error::Invalid("Two fetches of one result ran at the same time".into()));
        }
        for (chunk, skipped, rows) in parts {
            taken.batches.push(self.load(&chunk)?.slice(skipped, rows));
        }
        Ok(taken)
    }

    /// Every row, if there are few, without moving the cursor.
    pub fn all_if_at_most(&self, rows: usize, size: usize) -> Option<Vec<RecordBatch>> {
        let index = self.index.borrow();
        let is_small = index.rows <= rows && index.size <= 16 * size as u64;
        let in_memory =
            |chunk: &Chunk| if let Place::Memory(batch) = &chunk.place { Some(batch.clone()) } else { None };
        is_small.then(|| index.chunks.iter().map(in_memory).collect())?
    }

    fn store(&self, batch: &RecordBatch, in_memory: u64) -> Result<(Place, u64)> {
        let bytes = Vec::with_capacity((in_memory + HEADERS_SIZE).min(MAX_PAGE_SIZE) as usize);
        let mut writer = StreamWriter::try_new(bytes, batch.schema_ref())?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;

        let mut current = self.file.lock();
        let (file, offset) = match current.take() {
            Some((file, length)) if length < FILE_SIZE => (file, length),
            _ => (Arc::new(tempfile::tempfile_in(&self.folder)?), 0),
        };
        file.write_all_at(&bytes, offset)?;
        *current = Some((Arc::clone(&file), offset + bytes.len() as u64));
        Ok((Place::Disk { file, offset }, bytes.len() as u64))
    }

    fn load(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let mut decoded = self.decoded.lock();
        match (&chunk.place, &*decoded) {
            (Place::Memory(batch), _) => Ok(batch.clone()),
            (_, Some((first_row, batch))) if *first_row == chunk.first_row => Ok(batch.clone()),
            (Place::Disk { file, offset }, _) => {
                let mut bytes = vec![0; chunk.size as usize];
                file.read_exact_at(&mut bytes, *offset)?;
                let batch = StreamDecoder::new().decode(&mut Buffer::from_vec::<u8>(bytes))?;
                let batch = batch.ok_or_else(|| Error::Internal("a spooled chunk holds no rows".into()))?;
                Ok(decoded.insert((chunk.first_row, batch)).1.clone())
            }
        }
    }
}
