//! Reading `/api/v1/queries`: the statements of every client, while they run and afterwards.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::Serialize;
use tokio::time::timeout;

use super::{Actor, Refusal, Result, Segments, json, parameters};
use crate::history::{Query, Scope, Search, Viewer};

const MAX_WAIT_SECONDS: u64 = 60;
const MAX_SEARCH_LENGTH: usize = 4096;
/// For a worker's latest report. Without it, the one before is shown.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Page {
    queries: Vec<Query>,
    next: Option<String>,
}

pub async fn list(actor: Actor, uri: Uri) -> Result<Response> {
    let [state, user, search, limit, before] = parameters(&uri, ["state", "user", "search", "limit", "before"])?;
    let search = Search {
        scope: state.choice(&[("active", Scope::Active), ("past", Scope::Past)])?.unwrap_or(Scope::Both),
        user: user.text.filter(|user| !user.is_empty()),
        text: search.text.unwrap_or_default(),
        before: before.text.map(|text| text.parse()).transpose()?,
        limit: limit.page_size()?,
    };
    if search.text.len() > MAX_SEARCH_LENGTH {
        return Err(Refusal::invalid(format!("search may have {MAX_SEARCH_LENGTH} bytes at most")));
    }
    let (queries, next) = actor.gateway.queries(viewer(&actor), &search).await?;
    Ok(json(&Page { queries, next: next.map(|place| place.to_string()) }))
}

pub async fn show(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<Response> {
    let [wait] = parameters(&uri, ["wait"])?;
    let wait = Duration::from_secs(wait.number(MAX_WAIT_SECONDS)?.unwrap_or(0));
    let missing =
        || Refusal::new(StatusCode::NOT_FOUND, format!("There is no query {id:.100}, or it is no longer kept"));
    let id = id.parse().map_err(|_| missing())?;
    let Some(operation) = actor.gateway.operation_by_id(id).filter(|operation| operation.is_listed()) else {
        return Ok(json(&actor.gateway.history.query(viewer(&actor), id).await?.ok_or_else(missing)?));
    };
    if !viewer(&actor).sees_operation(&operation) {
        return Err(missing());
    }
    let _ = timeout(wait, operation.outcome()).await;
    // In a task of its own, since a report that is dropped takes its lines of the log with it.
    let streaming = Arc::clone(&operation);
    let _ = timeout(REPORT_TIMEOUT, tokio::spawn(async move { streaming.catch_up().await })).await;
    actor.gateway.submissions.note_poll(id);
    Ok(json(&operation.detail()))
}

fn viewer(actor: &Actor) -> Viewer<'_> {
    Viewer { rights: &actor.rights, identity: &actor.identity }
}
