//! Runs a statement to its end, or submits one to be followed.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use skep_idl::encode;
use skep_idl::tcli::TExecuteStatementReq;
use skep_metastore::syncs::Scalar;

use super::reader::MAX_PAGE_ROWS;
use super::results::{VALUES, find, json_row};
use super::running::{Context, Running};
use super::{Actor, Refusal, Result, Segments, json, parameters, parse, receive};
use crate::operation::Request;
use crate::rows::{Bare, Column};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement {
    sql: String,
    session: Option<String>,
    database: Option<String>,
    #[serde(default)]
    settings: BTreeMap<String, Scalar>,
    timeout_seconds: Option<NonZeroU32>,
}

#[derive(Serialize)]
struct Whole {
    id: String,
    columns: Vec<Column>,
    rows: Vec<Box<RawValue>>,
    modified_rows: Option<i64>,
}

/// The server drops this future when the client hangs up, and with it the statement.
pub async fn run(actor: Actor, uri: Uri, body: Body) -> Result<Response> {
    let [values] = parameters(&uri, ["values"])?;
    let bare = values.choice(&VALUES)?.unwrap_or(Bare::Scalars);
    let running = start(&actor, body).await?;
    let (id, columns) = (running.operation.id.to_string(), running.columns().await?);
    let (limit, mut size, mut rows, mut next) = (actor.gateway.config.rest.max_result_size, 0, Vec::new(), Some(0));
    while let Some(offset) = next {
        let page = running.page(offset, MAX_PAGE_ROWS).await?;
        for row in page.rows() {
            let row = json_row(row, &columns, bare)?;
            size += row.get().len() as u64;
            if size > limit.as_u64() {
                let error = format!(
                    "The result is larger than rest.max_result_size ({limit}). Add a LIMIT, or POST the statement to \
                     /api/v1/queries, and read /api/v1/queries/ID/rows or /api/v1/queries/ID/result"
                );
                return Err(Refusal { query: Some(id), ..Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, error) });
            }
            rows.push(row);
        }
        next = page.next;
    }
    let modified_rows = running.operation.status(false).await.num_modified_rows.filter(|count| *count >= 0);
    Ok(json(&Whole { id, columns, rows, modified_rows }))
}

pub async fn submit(actor: Actor, uri: Uri, body: Body) -> Result<Response> {
    let ([], submissions) = (parameters(&uri, [])?, &actor.gateway.submissions);
    submissions.make_room(&actor)?;
    let running = Arc::new(start(&actor, body).await?);
    submissions.add(Arc::clone(&running));
    running.note_call();
    let location = format!("{}/{}", uri.path(), running.operation.id);
    Ok((StatusCode::ACCEPTED, [(LOCATION, location)], json(&running.operation.detail())).into_response())
}

pub async fn close(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<StatusCode> {
    let [] = parameters(&uri, [])?;
    let running = find(&actor, &id, actor.rights.is_admin())?;
    actor.gateway.submissions.remove(&running);
    if !actor.is(&running.operation.session.terms.owner) {
        actor.audit_change("", Ok(None));
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn start(actor: &Actor, body: Body) -> Result<Running> {
    let config = &actor.gateway.config;
    let body = receive(body, config.max_message_size.as_u64() as usize, config.stall_timeout).await?;
    let Statement { sql, session, database, settings, timeout_seconds } = parse(&body).map_err(Refusal::invalid)?;
    let timeout = timeout_seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
    let payload = encode(&TExecuteStatementReq::new(None, sql.clone(), None, true, None));
    let request = Request::statement(&sql, payload, BTreeMap::new(), timeout);
    Running::start(actor, Context { session, database, settings }, request).await
}
