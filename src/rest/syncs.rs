//! Submits, follows and cancels syncs. A job worker runs them.

use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use skep_metastore::Snapshot;
use skep_metastore::jobs::Job;
use skep_metastore::rights::{Object, Privilege, Rights};
use skep_metastore::syncs::Request;

use super::jobs::SYNC;
use super::{Actor, Refusal, Result, Segments, Status, json, parameters, parse, receive};
use crate::error::Error;

pub const SYNCS: &str = "/api/v1/syncs";

const MAX_BODY_SIZE: usize = 256 << 10;
const MAX_WAIT_SECONDS: u64 = 300;

pub async fn submit(actor: Actor, uri: Uri, body: Body) -> Result<Response> {
    let request = async {
        let [] = parameters(&uri, [])?;
        parse::<Request>(&receive(body, MAX_BODY_SIZE, actor.gateway.config.stall_timeout).await?)
            .map_err(Refusal::invalid)
    };
    let request = request.await.inspect_err(|refusal| actor.audit_change("", Err(refusal)))?;
    let details = format!(" from {} to {}", request.source.0, request.target.0);
    let job = actor.change(
        details,
        |job: &Job| Some(job.id),
        |actor| async move {
            let mut job = request.clone().into_job(actor.rights.user().to_owned()).map_err(Refusal::invalid)?;
            job.submitter.address = Some(actor.address().to_string());
            actor.gateway.drain.admit_session()?;
            let mut transaction = actor.gateway.jobs.metastore.transaction().await?;
            check_rights(&mut transaction, &actor.rights, &request).await?;
            let job = transaction.submit(job).await?;
            Ok(transaction.commit().await.map(|()| job)?)
        },
    );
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
pub async fn follow(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<Response> {
    let jobs = &actor.gateway.jobs;
    let [wait, version] = parameters(&uri, ["wait", "version"])?;
    let (wait, version) = (wait.number(u64::MAX)?, version.number(u64::MAX)?);
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Refusal::invalid(format!("wait is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let (deadline, mut bell) = (Instant::now() + Duration::from_secs(wait.unwrap_or(0)), jobs.listen());
    loop {
        let status = Status::of(SYNC.find(&mut jobs.metastore.snapshot().await?, &actor, &id).await?);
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
    let (limit, before) = (limit.page_size()?, before.number(u64::MAX)?);
    let jobs = SYNC.newest(&mut actor.gateway.jobs.metastore.snapshot().await?, &actor, before, limit).await?;
    let syncs: Vec<_> = jobs.into_iter().map(|job| Status { request: None, ..Status::of(job) }).collect();
    Ok(json(&json!({ "syncs": syncs })))
}

pub async fn cancel(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    Ok(json(&Status::of(SYNC.cancel(actor, id).await?)))
}
