//! FetchResults. A page of rows passes through as its site encoded it.

use bytes::Bytes;
use skep_idl::tcli::*;
use skep_idl::{Cell, LOG_FETCH_TYPE, encode};

use super::{Known, Operation};
use crate::error::{Error, Result};

/// What the client has been given since it last asked for the first row.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub enum Cursor {
    #[default]
    Nothing,
    /// The whole result, from the gateway's copy.
    Whole,
    /// Pages from the site, which has the position.
    Pages,
}

impl Operation {
    /// An encoded `TFetchResultsResp`.
    pub async fn fetch(&self, request: TFetchResultsReq) -> Result<Bytes> {
        let rewinds = match request.orientation {
            TFetchOrientation::FETCH_NEXT => false,
            TFetchOrientation::FETCH_FIRST => true,
            _ => return Err(Error::Unsupported("A fetch orientation other than FETCH_NEXT and FETCH_FIRST".into())),
        };
        let max_rows = if request.max_rows > 0 { request.max_rows } else { i64::MAX };
        match request.fetch_type {
            Some(LOG_FETCH_TYPE) => Ok(self.fetch_log(rewinds, max_rows as usize).await),
            None | Some(0) => self.fetch_rows(&request, rewinds, max_rows).await,
            Some(other) => Err(Error::Unsupported(format!("The fetch type {other}"))),
        }
    }

    async fn fetch_rows(&self, request: &TFetchResultsReq, rewinds: bool, max_rows: i64) -> Result<Bytes> {
        let mut cursor = self.cursor.lock().await;
        loop {
            self.outcome().await?;
            if let Some(page) = self.page_from_memory(&mut cursor, rewinds, max_rows) {
                return Ok(page);
            }
            match async { self.site()?.fetch(request.clone()).await }.await {
                Ok((page, report)) => {
                    self.absorb(report).await;
                    *cursor = Cursor::Pages;
                    return Ok(page);
                }
                Err(error) => self.start_again(error, *cursor != Cursor::Nothing).await,
            }
        }
    }

    fn page_from_memory(&self, cursor: &mut Cursor, rewinds: bool, max_rows: i64) -> Option<Bytes> {
        let known = self.known.borrow();
        if known.schema.is_none() {
            return Some(self.page(&[], &[], 0, false));
        }
        let whole = known.whole_result.as_ref()?;
        match if rewinds { Cursor::Nothing } else { *cursor } {
            Cursor::Whole => Some(whole.end_page.clone().into()),
            Cursor::Nothing if whole.row_count <= max_rows => {
                *cursor = Cursor::Whole;
                let page = whole.page.clone();
                drop(known);
                self.known.send_modify(Known::note_all_fetched);
                Some(page.into())
            }
            Cursor::Nothing | Cursor::Pages => None,
        }
    }

    /// Succeeds in every state: impyla fetches the log before each close, and raises if it cannot.
    async fn fetch_log(&self, rewinds: bool, max_lines: usize) -> Bytes {
        self.catch_up().await;
        let (mut lines, mut first, mut has_more) = (Vec::new(), 0, false);
        self.known.send_if_modified(|known| {
            first = if rewinds { 0 } else { known.log_cursor };
            lines.extend(known.log.iter().skip(first).take(max_lines).map(|line| vec![Cell::Text(line.clone())]));
            known.log_cursor = first + lines.len();
            has_more = known.log_cursor < known.log.len();
            false
        });
        self.page(&[TTypeId::STRING_TYPE], &lines, first, has_more)
    }

    fn page(&self, types: &[TTypeId], rows: &[Vec<Cell>], first_row: usize, has_more: bool) -> Bytes {
        let page = TRowSet::from_cells(types, rows, first_row, self.session.terms.protocol);
        encode(&TFetchResultsResp::new(TStatus::success(), has_more, page))
    }
}
