//! The result of a submitted query, in pages or as one download.

use std::sync::Arc;
use std::{io, iter};

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::{StatusCode, Uri, Version};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::value::RawValue;
use skep_idl::Cell;

use super::reader::{MAX_PAGE_ROWS, Page};
use super::running::Running;
use super::{Actor, Refusal, Result, Segments, json, parameters};
use crate::rows::{self, Bare, Column, is_formula, make_names_unique};

pub const VALUES: [(&str, Bare); 2] = [("json", Bare::Scalars), ("text", Bare::Nothing)];
const PAGE_ROWS: u64 = 1000;

#[derive(Serialize)]
struct Rows {
    columns: Vec<Column>,
    rows: Vec<Box<RawValue>>,
    next: Option<u64>,
}

pub async fn page(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<Response> {
    let [offset, limit, values] = parameters(&uri, ["offset", "limit", "values"])?;
    let (offset, bare) = (offset.number(u64::MAX)?.unwrap_or(0), values.choice(&VALUES)?.unwrap_or(Bare::Scalars));
    let limit = match limit.number(MAX_PAGE_ROWS as u64)?.unwrap_or(PAGE_ROWS) {
        0 => return Err(Refusal::invalid("limit must be 1 at least")),
        limit => limit as usize,
    };
    let running = find(&actor, &id, false)?;
    let (columns, page) = (running.columns().await?, running.page(offset, limit).await?);
    let rows = page.rows().map(|row| json_row(row, &columns, bare)).collect::<Result<_>>()?;
    Ok(json(&Rows { columns, rows, next: page.next }))
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Csv,
    Lines,
}

struct Download {
    running: Arc<Running>,
    columns: Vec<Column>,
    format: Format,
    bare: Bare,
}

enum Step {
    Read(u64),
    /// The connection, so that the body has no last chunk.
    Break,
}

pub async fn download(actor: Actor, Segments(id): Segments<String>, uri: Uri, version: Version) -> Result<Response> {
    let [format, values] = parameters(&uri, ["format", "values"])?;
    if version < Version::HTTP_11 {
        return Err(Refusal::invalid(
            "A download needs HTTP/1.1, as over 1.0 one that fails looks whole. In nginx, set proxy_http_version 1.1",
        ));
    }
    let format = format.choice(&[("csv", Format::Csv), ("jsonl", Format::Lines)])?.unwrap_or(Format::Csv);
    let (bare, running) = (values.choice(&VALUES)?.unwrap_or(Bare::Scalars), find(&actor, &id, false)?);
    let mut columns = running.columns().await?;
    let (content_type, extension) = match format {
        Format::Csv => ("text/csv; charset=utf-8", "csv"),
        Format::Lines => {
            make_names_unique(&mut columns);
            ("application/x-ndjson", "jsonl")
        }
    };
    let disposition = format!("attachment; filename=\"{}.{extension}\"", running.operation.id);
    let download = Arc::new(Download { running, columns, format, bare });
    // Before the status is sent, which can then tell of a failure.
    let (first, next) = download.read(0).await?;
    let rest = stream::unfold(next.map(Step::Read), move |step| {
        let download = Arc::clone(&download);
        async move { Some(download.take(step?).await) }
    });
    let body = Body::from_stream(stream::iter([Ok(first)]).chain(rest));
    Ok(([(CONTENT_TYPE, content_type.to_owned()), (CONTENT_DISPOSITION, disposition)], body).into_response())
}

impl Download {
    async fn take(&self, step: Step) -> (io::Result<Vec<u8>>, Option<Step>) {
        let Step::Read(offset) = step else {
            // The server sends what it has only when the body makes it wait.
            tokio::task::yield_now().await;
            return (Err(io::Error::other("the query failed while its result was being sent")), None);
        };
        match self.read(offset).await {
            Ok((bytes, next)) => (Ok(bytes), next.map(Step::Read)),
            // The break gives no cause. This quote is never closed, so that no reader takes the line for a row.
            Err(Refusal { error, .. }) => {
                let error = error.replace(|c: char| c == '"' || c.is_control(), " ");
                (Ok(format!("\"ERROR: the result is incomplete. {error}\n").into_bytes()), Some(Step::Break))
            }
        }
    }

    /// A page, and the offset of the next.
    async fn read(&self, offset: u64) -> Result<(Vec<u8>, Option<u64>)> {
        let page = self.running.page(offset, MAX_PAGE_ROWS).await?;
        let read = (self.encode(&page, offset == 0).map_err(Refusal::internal)?, page.next);
        page.discard();
        Ok(read)
    }

    fn encode(&self, page: &Page, is_first: bool) -> io::Result<Vec<u8>> {
        if self.format == Format::Lines {
            let lines: String = page.rows().map(|row| self.bare.object(row, &self.columns) + "\n").collect();
            return Ok(lines.into_bytes());
        }
        let inert = |text: String| if is_formula(&text) { format!("'{text}") } else { text };
        let header = iter::once(self.columns.iter().map(|column| inert(column.name.clone())).collect());
        let record = |row: &Vec<Cell>| row.iter().map(|cell| inert(rows::text(cell).unwrap_or_default())).collect();
        rows::csv(header.filter(|_| is_first && !self.columns.is_empty()).chain(page.rows().map(record)))
    }
}

pub fn json_row(row: &[Cell], columns: &[Column], bare: Bare) -> Result<Box<RawValue>> {
    RawValue::from_string(bare.array(row, columns)).map_err(Refusal::internal)
}

/// Someone else's is as one that does not exist. Not even an admin reads another's rows, as over Thrift.
pub fn find(actor: &Actor, id: &str, takes_anyones: bool) -> Result<Arc<Running>> {
    if let Some(running) = id.parse().ok().and_then(|id| actor.gateway.submissions.get(id)) {
        let owner = &running.operation.session.terms.owner;
        if takes_anyones || actor.is(owner) {
            return Ok(running);
        }
        actor.audit_refusal(&format!("The query belongs to {}", owner.user.0), None);
    }
    let missing = format!(
        "This gateway holds no result of the query {id:.100}. One from POST /api/v1/queries is kept until it is \
         deleted, or idle for rest.idle_timeout"
    );
    Err(Refusal::new(StatusCode::NOT_FOUND, missing))
}
