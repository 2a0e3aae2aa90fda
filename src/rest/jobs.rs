//! Loads, syncs and refreshes. As in SQL, a job belongs to its submitter, and a refresh to its view's owner.

use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::Serialize;
use serde_json::json;
use skep_metastore::jobs::{Cause, Event, Job, JobId, Kind, Remark, Stage};
use skep_metastore::{Snapshot, Table, TableId};

use super::status::{Failure, Rows, time};
use super::{Actor, Refusal, Result, Segments, Status, json, parameters};
use crate::error::Error;
use crate::secrets::Masked;
use crate::session::now;

const REJECTED_ROWS: i64 = 100;
/// How many ids are read at a time.
const BATCH_SIZE: usize = 200;

/// The jobs that a route knows, and its word for one.
#[derive(Clone, Copy)]
pub struct Family(pub &'static str, pub &'static [Kind]);

const ALL: Family = Family("job", &[Kind::Load, Kind::Insert, Kind::Sync, Kind::Refresh]);
const LOAD: Family = Family("load", &[Kind::Load, Kind::Insert]);
pub const SYNC: Family = Family("sync", &[Kind::Sync]);
const REFRESH: Family = Family("refresh", &[Kind::Refresh]);
const FAMILIES: [Family; 3] = [LOAD, SYNC, REFRESH];

#[derive(Serialize)]
struct Summary {
    id: JobId,
    kind: &'static str,
    label: String,
    user: String,
    database: String,
    target: Option<String>,
    state: String,
    progress: Option<u8>,
    attempts: u32,
    rows: Option<Rows>,
    warnings: Vec<String>,
    created: String,
    started: Option<String>,
    ended: Option<String>,
    error: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejected_rows: Option<Vec<RejectedRow>>,
}

#[derive(Serialize)]
struct RejectedRow {
    place: String,
    reason: String,
    text: Option<String>,
}

pub async fn list(actor: Actor, uri: Uri) -> Result<Response> {
    let [kind, limit, before] = parameters(&uri, ["kind", "limit", "before"])?;
    let family = kind.choice(&FAMILIES.map(|family| (family.0, family)))?.unwrap_or(ALL);
    let (limit, before) = (limit.page_size()?, before.number(u64::MAX)?);
    let (mut snapshot, mut jobs) = (actor.gateway.jobs.metastore.snapshot().await?, Vec::new());
    let mut found = family.newest(&mut snapshot, &actor, before, limit + 1).await?;
    let next = found.split_off(limit.min(found.len())).first().map(|job| job.id + 1);
    for job in found {
        jobs.push(summary(&mut snapshot, job, None).await?);
    }
    Ok(json(&json!({ "jobs": jobs, "next": next })))
}

pub async fn show(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<Response> {
    let ([], mut snapshot) = (parameters(&uri, [])?, actor.gateway.jobs.metastore.snapshot().await?);
    let job = ALL.find(&mut snapshot, &actor, &id).await?;
    let rejections = snapshot.rejections(job.id, REJECTED_ROWS).await?;
    Ok(json(&summary(&mut snapshot, job, Some(rejections)).await?))
}

pub async fn cancel(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<Response> {
    let ([], metastore) = (parameters(&uri, [])?, actor.gateway.jobs.metastore.clone());
    let job = ALL.cancel(actor, id).await?;
    Ok(json(&summary(&mut metastore.snapshot().await?, job, None).await?))
}

impl Family {
    /// It is short only at the end, however many jobs of others lie between.
    pub async fn newest(
        self,
        snapshot: &mut Snapshot,
        actor: &Actor,
        before: Option<u64>,
        limit: usize,
    ) -> Result<Vec<Job>> {
        let (mut before, mut jobs) = (before.and_then(|id| id.try_into().ok()).unwrap_or(JobId::MAX), Vec::new());
        while let ids @ [.., last] = &snapshot.job_ids(self.1, before, BATCH_SIZE).await?[..] {
            before = *last;
            for id in ids {
                if jobs.len() == limit {
                    return Ok(jobs);
                }
                jobs.extend(snapshot.job(*id).await?.filter(|job| is_due(job) && actor.may_see(job)));
            }
        }
        Ok(jobs)
    }

    /// Someone else's is as one that does not exist.
    pub async fn find(self, snapshot: &mut Snapshot, actor: &Actor, id: &str) -> Result<Job> {
        let Self(word, kinds) = self;
        let job = if let Ok(id) = id.parse() { snapshot.job(id).await? } else { None };
        match job.filter(|job| kinds.contains(&job.kind) && is_due(job)) {
            Some(job) if actor.may_see(&job) => return Ok(job),
            Some(job) => actor.audit_refusal(&format!("The {word} belongs to {}", job.submitter.user), Some(job.id)),
            None => {}
        }
        let missing = format!("There is no {word} {id:.100}. One that has ended is kept for jobs.keep_time");
        Err(Refusal::new(StatusCode::NOT_FOUND, missing))
    }

    /// It may be repeated. A view keeps its schedule.
    pub async fn cancel(self, actor: Actor, id: String) -> Result<Job> {
        self.find(&mut actor.gateway.jobs.metastore.snapshot().await?, &actor, &id).await?;
        let cancelled = actor.change(
            String::new(),
            |job: &Job| Some(job.id),
            move |actor| async move {
                let mut transaction = actor.gateway.jobs.metastore.transaction().await?;
                let mut job = self.find(&mut transaction, &actor, &id).await?;
                let view = if job.kind == Kind::Refresh { targets(&mut transaction, &job).await?.pop() } else { None };
                if let Some(view) =
                    view.as_ref().filter(|view| !actor.rights.owns(&[&view.definition.description.owner]))
                {
                    return Err(
                        Error::Denied(format!("only the owner of {} may cancel its refreshes", view.name)).into()
                    );
                }
                if job.stage == Stage::Finished {
                    let error = format!("The {} has finished, and cannot be cancelled", self.0);
                    return Err(Refusal { id: Some(job.id), ..Refusal::new(StatusCode::CONFLICT, error) });
                }
                if job.apply(Event::Cancel(Cause::UserCancel, format!("Cancelled by {}", actor.rights.user()))) {
                    transaction.put_job(&job).await?;
                    if let Some(view) = &view {
                        transaction.keep_schedule(view).await?;
                    }
                    transaction.commit().await?;
                }
                Ok(job)
            },
        );
        cancelled.await
    }
}

/// A view's schedule is kept as a job that is not.
fn is_due(job: &Job) -> bool {
    job.kind != Kind::Refresh || job.due <= now()
}

/// The request is left out, since a load's statement may hold keys. An error may quote them too.
async fn summary(snapshot: &mut Snapshot, mut job: Job, rejections: Option<Vec<Remark>>) -> Result<Summary> {
    let mut names: Vec<_> = targets(snapshot, &job).await?.iter().map(|table| table.name.to_string()).collect();
    names.extend(job.request["target"].as_str().map(str::to_owned));
    names.sort();
    names.dedup();
    let statement = job.request["statement"].as_str().unwrap_or_default();
    let secrets = Masked::as_written(statement, &job.submitter.settings).secrets;
    let rejected = |Remark { source, line, reason, record, .. }| RejectedRow {
        place: secrets.scrub(&line.map_or_else(|| source.clone(), |line| format!("{source}, line {line}"))),
        reason,
        text: record,
    };
    let kind = FAMILIES.iter().find(|family| family.1.contains(&job.kind)).unwrap_or(&ALL).0;
    let (is_refresh, stage, database) = (job.kind == Kind::Refresh, job.stage, std::mem::take(&mut job.database));
    let started = job.etl_started.or(job.load_started).map(time);
    let Status { id, label, user, state, progress, attempts, rows, warnings, created, ended, error, .. } =
        Status::of(job);
    Ok(Summary {
        id,
        kind,
        label: if is_refresh { format!("mv-{label}") } else { label },
        user,
        database,
        target: (!names.is_empty()).then(|| names.join(", ")),
        state,
        progress: (!is_refresh || matches!(stage, Stage::Pending | Stage::Finished)).then_some(progress),
        attempts,
        rows: (!is_refresh).then_some(rows),
        warnings: warnings.iter().map(|warning| secrets.scrub(warning)).collect(),
        created,
        started,
        ended,
        error: error.map(|failure| Failure { message: secrets.scrub(&failure.message), ..failure }),
        rejected_rows: rejections.map(|all| all.into_iter().map(rejected).collect()),
    })
}

/// A load's tables or a refresh's view, as far as they still exist.
async fn targets(snapshot: &mut Snapshot, job: &Job) -> Result<Vec<Table>> {
    let pinned = job.request["targets"].as_array().into_iter().flatten().filter_map(|target| target["table"].as_str());
    let ids: Vec<_> = pinned.chain((job.kind == Kind::Refresh).then_some(&*job.name)).map(str::to_owned).collect();
    let mut tables = Vec::new();
    for id in ids {
        tables.extend(snapshot.table_by_id(&TableId::from(id)).await?);
    }
    Ok(tables)
}
