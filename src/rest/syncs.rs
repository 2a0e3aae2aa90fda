//! Submits, follows and cancels syncs. A job worker runs them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::body::Body as _;
use serde_json::json;
use skep_metastore::Snapshot;
use skep_metastore::jobs::{Cause, Event, Job, Kind, Stage};
use skep_metastore::rights::{Object, Privilege, Rights};
use skep_metastore::syncs::Request;

use super::{Actor, Refusal, Result, Status, json, parameters, parse};
use crate::error::Error;

pub const SYNCS: &str = "/api/v1/syncs";

const MAX_BODY_SIZE: usize = 256 << 10;
const MAX_WAIT_SECONDS: u64 = 300;
const PAGE_SIZE: u64 = 100;
const MAX_PAGE_SIZE: u64 = 1000;

pub async fn submit(actor: Actor, uri: Uri, body: Body) -> Result<Response> {
    let request = async {
        let [] = parameters(&uri, [])?;
        parse::<Request>(&receive(body, actor.gateway.config.stall_timeout).await?).map_err(Refusal::invalid)
    };
    let request = request.await.inspect_err(|refusal| actor.audit_change("", Err(refusal)))?;
    let details = format!(" from {} to {}", request.source.0, request.target.0);
    let job = to_its_end(actor, details, |actor| async move {
        let job = request.clone().into_job(actor.rights.user().to_owned()).map_err(Refusal::invalid)?;
        actor.gateway.drain.admit_session()?;
        let mut transaction = actor.gateway.jobs.metastore.transaction().await?;
        check_rights(&mut transaction, &actor.rights, &request).await?;
        let job = transaction.submit(job).await?;
        Ok(transaction.commit().await.map(|()| job)?)
    });
    let job = job.await?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("{SYNCS}/{}", job.id))], json(&Status::of(job))).into_response())
}

/// Refuses what is sure to be refused. The job worker checks in full, a source in an attached catalog too.
async fn check_rights(snapshot: &mut Snapshot, rights: &Rights, request: &Request) -> Result<()> {
    if rights.is_admin() {
        return Ok(());
    }
    let (source, target) = (&request.source.0, &request.target.0);
    let mut needs = Vec::new();
    if !source.database.contains('.') {
        needs.push((Privilege::Select, Object::Table(source.clone())));
    }
    needs.push(if request.create.is_some() && snapshot.table(target).await?.is_none() {
        (Privilege::Create, Object::Database(target.database.clone()))
    } else {
        (Privilege::Insert, Object::Table(target.clone()))
    });
    for (privilege, object) in needs {
        if !rights.has_on_any_part(privilege, &object, &snapshot.owners(&object).await?) {
            return Err(Error::Denied(format!("{} lacks {privilege} on {object}", rights.user())).into());
        }
    }
    Ok(())
}

/// With `wait`, it answers once the sync has ended, or is no longer at `version` if that is given.
pub async fn follow(actor: Actor, uri: Uri) -> Result<Response> {
    let jobs = &actor.gateway.jobs;
    let [wait, version] = parameters(&uri, ["wait", "version"])?;
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Refusal::invalid(format!("wait is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let (deadline, mut bell) = (Instant::now() + Duration::from_secs(wait.unwrap_or(0)), jobs.listen());
    loop {
        let status = Status::of(find(&mut jobs.metastore.snapshot().await?, &actor, &uri).await?);
        let left = deadline.saturating_duration_since(Instant::now());
        if status.ended.is_some() || left.is_zero() || version.is_some_and(|seen| seen != u64::from(status.version)) {
            return Ok(json(&status));
        }
        bell.wait(left).await;
    }
}

/// The newest come first, without what grows with their number of partitions.
pub async fn list(actor: Actor, uri: Uri) -> Result<Response> {
    let [limit, before] = parameters(&uri, ["limit", "before"])?;
    if limit > Some(MAX_PAGE_SIZE) {
        return Err(Refusal::invalid(format!("limit may be {MAX_PAGE_SIZE} at most")));
    }
    let (mut before, limit) =
        (before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX), limit.unwrap_or(PAGE_SIZE) as usize);
    let (mut snapshot, mut syncs) = (actor.gateway.jobs.metastore.snapshot().await?, Vec::new());
    // A short page means the end, so it is filled however many syncs of others lie between.
    while syncs.len() < limit
        && let ids @ [.., last] = &snapshot.sync_ids(before, (limit - syncs.len()) as i64).await?[..]
    {
        before = *last;
        for id in ids {
            let job = snapshot.job(*id).await?.filter(|job| actor.may_see(job));
            syncs.extend(job.map(|job| Status { request: None, ..Status::of(job) }));
        }
    }
    Ok(json(&json!({ "syncs": syncs })))
}

pub async fn cancel(actor: Actor, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    find(&mut actor.gateway.jobs.metastore.snapshot().await?, &actor, &uri).await?;
    let job = to_its_end(actor, String::new(), |actor| async move {
        let mut transaction = actor.gateway.jobs.metastore.transaction().await?;
        let mut job = find(&mut transaction, &actor, &uri).await?;
        if job.stage == Stage::Finished {
            let refusal = Refusal::new(StatusCode::CONFLICT, "The sync has finished, and cannot be cancelled");
            return Err(Refusal { id: Some(job.id), ..refusal });
        }
        if job.apply(Event::Cancel(Cause::UserCancel, format!("Cancelled by {}", actor.rights.user()))) {
            transaction.put_job(&job).await?;
            transaction.commit().await?;
        }
        Ok(job)
    });
    Ok(json(&Status::of(job.await?)))
}

/// The sync whose id ends the path. Someone else's is as one that does not exist.
async fn find(snapshot: &mut Snapshot, actor: &Actor, uri: &Uri) -> Result<Job> {
    let id = uri.path().rsplit('/').next().unwrap_or_default();
    let job = if let Ok(id) = id.parse() { snapshot.job(id).await? } else { None };
    match job.filter(|job| job.kind == Kind::Sync) {
        Some(job) if actor.may_see(&job) => return Ok(job),
        Some(job) => actor.audit_refusal(&job),
        None => {}
    }
    let missing = format!("There is no sync {id:.100}. One that has ended is kept for jobs.keep_time");
    Err(Refusal::new(StatusCode::NOT_FOUND, missing))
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

/// In a task of its own, so that a client that hangs up cannot come between a commit and the bell or the audit line.
async fn to_its_end<F>(actor: Actor, details: String, change: impl FnOnce(Arc<Actor>) -> F) -> Result<Job>
where
    F: Future<Output = Result<Job>> + Send + 'static,
{
    let actor = Arc::new(actor);
    let change = change(Arc::clone(&actor));
    let task = tokio::spawn(async move {
        let result = change.await;
        actor.audit_change(&details, result.as_ref().map(|job| job.id));
        result
    });
    task.await.map_err(|failure| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, failure))?
}
