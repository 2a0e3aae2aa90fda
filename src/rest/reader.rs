//! Pages of a result by offset, over a cursor that can only go on or return to the start.

use std::collections::VecDeque;
use std::sync::Arc;

use skep_idl::tcli::{TFetchOrientation, TFetchResultsReq, TFetchResultsResp, TRowSet, TTableSchema};
use skep_idl::{Cell, decode};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::error::{Error, Result};
use crate::operation::Operation;
use crate::session::DEFAULT_FETCH_SIZE;

pub const MAX_PAGE_ROWS: usize = 10_000;
/// A page that has this many bytes in memory is not filled further.
const FULL_SIZE: usize = 16 << 20;

pub struct Reader {
    operation: Arc<Operation>,
    window: Arc<Mutex<Window>>,
}

/// The rows from the start of the last page up to the cursor. So that page can be read again at no cost.
#[derive(Default)]
struct Window {
    first: u64,
    rows: VecDeque<Vec<Cell>>,
    size: usize,
    reaches_end: bool,
}

/// No other can be read until it is dropped.
pub struct Page {
    window: OwnedMutexGuard<Window>,
    length: usize,
    /// The offset of the next row, if there is one.
    pub next: Option<u64>,
}

impl Page {
    pub fn rows(&self) -> impl Iterator<Item = &Vec<Cell>> {
        self.window.rows.iter().take(self.length)
    }

    /// For a page that will not be asked for again. A query's last one would otherwise be held until it expires.
    pub fn discard(mut self) {
        let end = self.window.first + self.length as u64;
        self.window.skip_to(end);
        self.window.rows.shrink_to_fit();
    }
}

impl Reader {
    pub fn new(operation: Arc<Operation>) -> Self {
        Self { operation, window: Arc::default() }
    }

    pub fn is_in_use(&self) -> bool {
        self.window.try_lock().is_err()
    }

    pub async fn schema(&self) -> Result<TTableSchema> {
        let _in_use = self.window.lock().await;
        self.operation.schema().await
    }

    /// It reads a row beyond the page, to know whether that is the last.
    pub async fn page(&self, offset: u64, limit: usize) -> Result<Page> {
        let mut window = Arc::clone(&self.window).lock_owned().await;
        self.operation.outcome().await?;
        loop {
            window.skip_to(offset);
            let (held, rewinds) = (window.rows.len(), offset < window.first);
            if !rewinds && (window.reaches_end || held > limit || held > 1 && window.size >= FULL_SIZE) {
                let length = limit.min(if window.reaches_end { held } else { held - 1 });
                return Ok(Page { window, length, next: (length < held).then(|| offset + length as u64) });
            }
            let cursor = if rewinds { 0 } else { window.first + held as u64 };
            let missing = offset.saturating_add(limit as u64 + 1) - cursor;
            let count = missing.clamp(DEFAULT_FETCH_SIZE as u64, MAX_PAGE_ROWS as u64 + 1);
            // In a task of its own, or a client that hung up would take with it rows that the cursor has passed.
            let operation = Arc::clone(&self.operation);
            let fetch = tokio::spawn(async move { window.fetch(&operation, rewinds, count).await.map(|()| window) });
            window = fetch.await.map_err(|failure| Error::Internal(std::io::Error::from(failure).into()))??;
        }
    }
}

impl Window {
    fn skip_to(&mut self, offset: u64) {
        while self.first < offset
            && let Some(row) = self.rows.pop_front()
        {
            (self.first, self.size) = (self.first + 1, self.size - size_of_row(&row));
        }
    }

    async fn fetch(&mut self, operation: &Operation, rewinds: bool, count: u64) -> Result<()> {
        let orientation = if rewinds { TFetchOrientation::FETCH_FIRST } else { TFetchOrientation::FETCH_NEXT };
        let request = TFetchResultsReq::new(operation.handle(), orientation, count as i64, None);
        let reply: TFetchResultsResp = decode(&operation.fetch(request).await?)?;
        reply.status.into_result().map_err(|failure| operation.without_secrets(*failure))?;
        if rewinds {
            *self = Self::default();
        }
        let rows = reply.results.map(TRowSet::into_cells).unwrap_or_default();
        self.reaches_end = rows.is_empty();
        self.size += rows.iter().map(|row| size_of_row(row)).sum::<usize>();
        self.rows.extend(rows);
        Ok(())
    }
}

fn size_of_row(row: &[Cell]) -> usize {
    let beyond = |cell: &Cell| match cell {
        Cell::Text(text) => text.len(),
        Cell::Binary(bytes) => bytes.len(),
        _ => 0,
    };
    size_of_val(row) + row.iter().map(beyond).sum::<usize>()
}
