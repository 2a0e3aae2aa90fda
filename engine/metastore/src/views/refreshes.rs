//! A view's refreshes, as jobs that are named by its id. A schedule is one such job that is not due yet.

use serde::{Deserialize, Serialize};

use super::Trigger;
use crate::jobs::{Cause, Event, Job, JobId, Kind, Submitter};
use crate::warehouse::now;
use crate::{Result, Snapshot, Table, TableId, Transaction};

/// A refresh job's request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub origin: Origin,
    /// START and END, as they were written.
    pub range: Option<(String, String)>,
    pub is_forced: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Statement,
    Change,
    Timer,
}

/// A refresh job's report.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The waiting job that does the work of this one.
    pub merged_into: Option<JobId>,
    /// When its first run began.
    pub started: Option<i64>,
    /// How many batches it has committed.
    pub done: i64,
    /// The one after those, while it runs or once it has failed.
    pub current: Option<Batch>,
}

/// The partitions that one transaction of a refresh replaces.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Batch {
    pub started: i64,
    pub finished: Option<i64>,
    pub partitions: Vec<String>,
    /// Those of the reference table from which they are made.
    pub sources: Vec<String>,
}

impl Request {
    /// For all that is stale.
    pub fn new(origin: Origin) -> Self {
        Self { origin, range: None, is_forced: false }
    }

    pub fn of(job: &Job) -> Result<Self> {
        Ok(Self::deserialize(&job.request)?)
    }

    /// Whether it does all that the other would.
    fn covers(&self, other: &Self) -> bool {
        let has_range = self.range == other.range || (self.range.is_none() && !other.is_forced);
        has_range
            && (self.is_forced || !other.is_forced)
            && (self.origin == Origin::Statement || other.origin != Origin::Statement)
    }
}

impl Progress {
    pub fn of(job: &Job) -> Result<Self> {
        Ok(Option::deserialize(&job.report)?.unwrap_or_default())
    }

    pub fn put_in(&self, job: &mut Job) -> Result<()> {
        job.report = serde_json::to_value(self)?;
        Ok(())
    }
}

impl Snapshot {
    /// Those that run or wait, with the next of its schedule.
    pub async fn open_refreshes(&mut self, view: &Table) -> Result<Vec<Job>> {
        let mut jobs = self.open_jobs_named(&view.name.database, view.id.as_str()).await?;
        jobs.retain(|job| job.kind == Kind::Refresh);
        Ok(jobs)
    }

    /// The last that has run and ended, however long ago, with its batches.
    pub async fn last_refresh(&mut self, view: &TableId) -> Result<Option<(Job, Vec<Batch>)>> {
        let query = sqlx::query_scalar("SELECT definition FROM last_refreshes WHERE view_id = $1").bind(view.as_str());
        let json: Option<String> = query.fetch_optional(self.connection().await?).await?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// Those that a job has committed, in order. With no job, those of all.
    pub async fn batches(&mut self, job: Option<JobId>) -> Result<Vec<(JobId, Batch)>> {
        let query = sqlx::query_as(
            "SELECT job_id, definition FROM refresh_batches WHERE job_id BETWEEN $1 AND $2 ORDER BY job_id, number",
        );
        let query = query.bind(job.unwrap_or(0)).bind(job.unwrap_or(JobId::MAX));
        let rows: Vec<(JobId, String)> = query.fetch_all(self.connection().await?).await?;
        rows.into_iter().map(|(job, json)| Ok((job, serde_json::from_str(&json)?))).collect()
    }
}

impl Transaction {
    /// The new job has ended already if one that waits will do its work.
    pub async fn request_refresh(&mut self, view: &Table, request: Request) -> Result<Job> {
        let mut job = new_job(view, &request)?;
        for other in self.open_refreshes(view).await? {
            if other.is_waiting() && other.due <= job.due && Request::of(&other)?.covers(&request) {
                Progress { merged_into: Some(other.id), ..Progress::default() }.put_in(&mut job)?;
                job.apply(Event::Finish);
                break;
            }
        }
        self.submit(job).await
    }

    /// Sees to it that a view with a timer has a job waiting for it.
    pub async fn keep_schedule(&mut self, view: &Table) -> Result<()> {
        let definition = view.definition.materialization().filter(|definition| definition.inactive.is_none());
        let Some(&Trigger::Timer { start, seconds, .. }) = definition.map(|definition| &definition.trigger) else {
            return Ok(());
        };
        if !self.scheduled(view).await?.is_empty() {
            return Ok(());
        }
        let (period, elapsed) = (seconds * 1000, now() - start);
        let due = if elapsed < 0 { start } else { start + (elapsed / period + 1) * period };
        self.submit(Job { due, created: due, ..new_job(view, &Request::new(Origin::Timer))? }).await.map(drop)
    }

    pub async fn drop_schedule(&mut self, view: &Table) -> Result<()> {
        for job in self.scheduled(view).await? {
            self.drop_job(job).await?;
        }
        Ok(())
    }

    /// Ends all that run or are due, and the schedule. Returns how many of the former there were.
    pub async fn cancel_refreshes(&mut self, view: &Table, reason: &str) -> Result<usize> {
        let mut count = 0;
        for mut job in self.open_refreshes(view).await? {
            if job.is_waiting() && job.due > now() {
                self.drop_job(job.id).await?;
            } else {
                count += usize::from(job.apply(Event::Cancel(Cause::UserCancel, reason.into())));
                self.put_job(&job).await?;
            }
        }
        Ok(count)
    }

    pub async fn put_batch(&mut self, job: JobId, number: i64, batch: &Batch) -> Result<()> {
        let query = sqlx::query("INSERT INTO refresh_batches (job_id, number, definition) VALUES ($1, $2, $3)");
        self.execute(query.bind(job).bind(number).bind(serde_json::to_string(batch)?)).await
    }

    /// Copies a refresh that has run and ended, since the job itself is soon forgotten.
    pub async fn keep_last_refresh(&mut self, job: &Job) -> Result<()> {
        if job.kind != Kind::Refresh || job.ended.is_none() || job.attempts == 0 {
            return Ok(());
        }
        let batches: Vec<_> = self.batches(Some(job.id)).await?.into_iter().map(|(_, batch)| batch).collect();
        let query = sqlx::query(
            "INSERT INTO last_refreshes (view_id, definition) SELECT id, $2 FROM tables WHERE id = $1 \
             ON CONFLICT (view_id) DO UPDATE SET definition = excluded.definition",
        );
        self.execute(query.bind(&job.name).bind(serde_json::to_string(&(job, batches))?)).await
    }

    /// The timer's jobs that have never started.
    async fn scheduled(&mut self, view: &Table) -> Result<Vec<JobId>> {
        let mut found = Vec::new();
        for job in self.open_refreshes(view).await? {
            found.extend((job.attempts == 0 && Request::of(&job)?.origin == Origin::Timer).then_some(job.id));
        }
        Ok(found)
    }
}

fn new_job(Table { id, name, definition }: &Table, request: &Request) -> Result<Job> {
    let (user, database) = (definition.description.owner.clone(), name.database.clone());
    let submitter = Submitter { user, database: database.clone(), ..Submitter::default() };
    Ok(Job::new(Kind::Refresh, database, id.to_string(), submitter, serde_json::to_value(request)?))
}
