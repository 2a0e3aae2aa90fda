//! Submits, follows and cancels syncs. A job worker runs them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Extension, State};
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::body::Body as _;
use serde_json::json;
use skep_metastore::Snapshot;
use skep_metastore::jobs::{Cause, Event, Job, Kind, Stage};
use skep_metastore::syncs::Request;

use super::{Refusal, Result, Status, json, parameters, parse};
use crate::gateway::Gateway;
use crate::session::{Caller, User};

pub const SYNCS: &str = "/api/v1/syncs";

const MAX_BODY_SIZE: usize = 256 << 10;
const MAX_WAIT_SECONDS: u64 = 300;
const PAGE_SIZE: u64 = 100;
const MAX_PAGE_SIZE: u64 = 1000;

pub async fn submit(
    State(gateway): State<Arc<Gateway>>,
    uri: Uri,
    Extension(caller): Extension<Arc<Caller>>,
    body: Body,
) -> Result<Response> {
    let (user, []) = (caller.user(None, None).map_err(Refusal::invalid)?, parameters(&uri, [])?);
    let request: Request = parse(&receive(body, gateway.config.stall_timeout).await?).map_err(Refusal::invalid)?;
    let job = request.into_job(user.0).map_err(Refusal::invalid)?;
    gateway.drain.admit_session().map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
    let job = to_its_end(async move {
        let mut transaction = gateway.jobs.metastore.transaction().await?;
        let job = transaction.submit(job).await?;
        Ok(transaction.commit().await.map(|()| job)?)
    });
    let job = job.await?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("{SYNCS}/{}", job.id))], json(&Status::of(job))).into_response())
}

/// With `wait`, it answers once the sync has ended, or is no longer at `version` if that is given.
pub async fn follow(State(gateway): State<Arc<Gateway>>, uri: Uri) -> Result<Response> {
    let [wait, version] = parameters(&uri, ["wait", "version"])?;
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Refusal::invalid(format!("wait is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let (deadline, mut bell) = (Instant::now() + Duration::from_secs(wait.unwrap_or(0)), gateway.jobs.listen());
    loop {
        let status = Status::of(find(&mut gateway.jobs.metastore.snapshot().await?, &uri).await?);
        let left = deadline.saturating_duration_since(Instant::now());
        if status.ended.is_some() || left.is_zero() || version.is_some_and(|seen| seen != u64::from(status.version)) {
            return Ok(json(&status));
        }
        bell.wait(left).await;
    }
}

/// The newest come first, without what grows with their number of partitions.
pub async fn list(State(gateway): State<Arc<Gateway>>, uri: Uri) -> Result<Response> {
    let [limit, before] = parameters(&uri, ["limit", "before"])?;
    if limit > Some(MAX_PAGE_SIZE) {
        return Err(Refusal::invalid(format!("limit may be {MAX_PAGE_SIZE} at most")));
    }
    let before = before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX);
    let (mut snapshot, mut syncs) = (gateway.jobs.metastore.snapshot().await?, Vec::new());
    for id in snapshot.sync_ids(before, limit.unwrap_or(PAGE_SIZE) as i64).await? {
        syncs.extend(snapshot.job(id).await?.map(|job| Status { request: None, ..Status::of(job) }));
    }
    Ok(json(&json!({ "syncs": syncs })))
}

pub async fn cancel(
    State(gateway): State<Arc<Gateway>>,
    uri: Uri,
    Extension(caller): Extension<Arc<Caller>>,
) -> Result<Response> {
    let (User(user), []) = (caller.user(None, None).map_err(Refusal::invalid)?, parameters(&uri, [])?);
    to_its_end(async move {
        let mut transaction = gateway.jobs.metastore.transaction().await?;
        let mut job = find(&mut transaction, &uri).await?;
        if job.stage == Stage::Finished {
            let refusal = Refusal::new(StatusCode::CONFLICT, "The sync has finished, and cannot be cancelled");
            return Err(Refusal { id: Some(job.id), ..refusal });
        }
        if job.apply(Event::Cancel(Cause::UserCancel, format!("Cancelled by {user}"))) {
            transaction.put_job(&job).await?;
            transaction.commit().await?;
        }
        Ok(json(&Status::of(job)))
    })
    .await
}

/// The sync whose id ends the path.
async fn find(snapshot: &mut Snapshot, uri: &Uri) -> Result<Job> {
    let id = uri.path().rsplit('/').next().unwrap_or_default();
    let job = if let Ok(id) = id.parse() { snapshot.job(id).await? } else { None };
    let missing = format!("There is no sync {id:.100}. One that has ended is kept for jobs.keep_time");
    job.filter(|job| job.kind == Kind::Sync).ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, missing))
}

async fn receive(body: Body, patience: Duration) -> Result<Bytes> {
    let too_large = format!("The request must be complete, and no larger than {MAX_BODY_SIZE} bytes");
    let too_large = Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large);
    if body.size_hint().lower() > MAX_BODY_SIZE as u64 {
        return Err(too_large);
    }
    let stalled = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "The request took longer than server.stall_timeout");
    tokio::time::timeout(patience, axum::body::to_bytes(body, MAX_BODY_SIZE)).await.map_err(stalled)?.or(Err(too_large))
}

/// In a task of its own, so that a client that hangs up cannot come between a commit and the bell.
async fn to_its_end<T: Send + 'static>(change: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(change).await.map_err(|failure| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, failure))?
}
