//! Reading and writing jobs, and the labels that they hold.

use sqlx::Any;
use sqlx::any::AnyArguments;
use sqlx::query::QueryAs;

use super::{Cause, Event, Job, JobId, Kind, Stage};
use crate::rights::PUBLIC;
use crate::warehouse::now;
use crate::{Error, Result, Snapshot, Transaction};

impl Snapshot {
    pub async fn job(&mut self, id: JobId) -> Result<Option<Job>> {
        Ok(self.read_jobs(sqlx::query_as("SELECT id, definition FROM jobs WHERE id = $1").bind(id)).await?.pop())
    }

    /// Oldest first, as are all lists of jobs. With no database, those of all.
    pub async fn jobs(&mut self, kinds: &[Kind], database: Option<&str>) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for kind in kinds {
            let query =
                sqlx::query_as("SELECT id, definition FROM jobs WHERE kind = $1 AND ($2 = '' OR database_name = $2)");
            jobs.extend(self.read_jobs(query.bind(kind.key()).bind(database.unwrap_or_default())).await?);
        }
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    /// Those that have not ended, and those that have done so since `time`, in no order.
    pub async fn jobs_since(&mut self, time: i64) -> Result<Vec<Job>> {
        let query = sqlx::query_as("SELECT id, definition FROM jobs WHERE ended IS NULL OR ended > $1");
        self.read_jobs(query.bind(time)).await
    }

    /// The newest `limit` of these kinds, newest first. Some may have expired.
    pub async fn job_ids(&mut self, kinds: &[Kind], before: JobId, limit: usize) -> Result<Vec<JobId>> {
        let mut ids: Vec<JobId> = Vec::new();
        for kind in kinds {
            let query = sqlx::query_scalar("SELECT id FROM jobs WHERE kind = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
            let query = query.bind(kind.key()).bind(before).bind(limit as i64);
            ids.append(&mut query.fetch_all(self.connection().await?).await?);
        }
        ids.sort_by_key(|id| std::cmp::Reverse(*id));
        ids.truncate(limit);
        Ok(ids)
    }

    pub async fn jobs_named(&mut self, database: &str, name: &str) -> Result<Vec<Job>> {
        let query =
            sqlx::query_as("SELECT id, definition FROM jobs WHERE database_name = $1 AND name = $2 ORDER BY id");
        self.read_jobs(query.bind(database).bind(name)).await
    }

    /// Those that have not ended.
    pub async fn open_jobs_named(&mut self, database: &str, name: &str) -> Result<Vec<Job>> {
        let query = sqlx::query_as(
            "SELECT id, definition FROM jobs WHERE database_name = $1 AND name = $2 AND ended IS NULL ORDER BY id",
        );
        self.read_jobs(query.bind(database).bind(name)).await
    }

    /// The latest job that was given a label.
    pub async fn labelled(&mut self, database: &str, label: &str) -> Result<Option<Job>> {
        Ok(self.jobs_named(database, label).await?.into_iter().rfind(|job| Kind::LABELLED.contains(&job.kind)))
    }

    pub async fn check_label(&mut self, database: &str, label: &str) -> Result<()> {
        match self.labelled(database, label).await?.filter(|job| job.stage != Stage::Cancelled) {
            Some(Job { id, name, database, .. }) => Err(Error::LabelUsed { label: name, database, job: id }),
            None => Ok(()),
        }
    }

    /// Leaves out those that have expired.
    pub(super) async fn read_jobs(&mut self, query: QueryAs<'_, Any, (i64, String), AnyArguments>) -> Result<Vec<Job>> {
        let (mut jobs, oldest) = (Vec::new(), self.oldest_kept());
        for (id, json) in query.fetch_all(self.connection().await?).await? {
            let job = Job { id, ..serde_json::from_str(&json)? };
            jobs.extend(job.ended.is_none_or(|ended| ended > oldest).then_some(job));
        }
        Ok(jobs)
    }

    fn oldest_kept(&self) -> i64 {
        now() - self.metastore.limits.keep_time.as_millis() as i64
    }
}

impl Transaction {
    /// Records a new job and gives it its id. It fails if the label is taken, or too many loads and syncs are waiting.
    pub async fn submit(&mut self, mut job: Job) -> Result<Job> {
        self.require_database(&job.database).await?;
        if Kind::LABELLED.contains(&job.kind) {
            self.check_label(&job.database, &job.name).await?;
        }
        if matches!(job.kind, Kind::Load | Kind::Sync) {
            let waiting =
                sqlx::query_scalar("SELECT count(*) FROM jobs WHERE ended IS NULL AND holder IS NULL AND kind <> $1");
            let waiting: i64 = waiting.bind(Kind::Refresh.key()).fetch_one(self.snapshot.connection().await?).await?;
            if waiting >= self.metastore.limits.max_waiting.into() {
                return Err(Error::QueueFull(self.metastore.limits.max_waiting));
            }
        }
        let next = sqlx::query_scalar("UPDATE last_job SET id = id + 1 RETURNING id");
        job.id = next.fetch_one(self.snapshot.connection().await?).await?;
        self.put_job(&job).await?;
        Ok(job)
    }

    /// Records a change to a job. The commit rings the bell.
    pub async fn put_job(&mut self, job: &Job) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO jobs \
             (id, kind, database_name, name, lane, width, priority, due, alarm, holder, ended, definition) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, nullif($10, ''), nullif($11, 0), $12) \
             ON CONFLICT (id) DO UPDATE SET name = $4, lane = $5, width = $6, priority = $7, due = $8, alarm = $9, \
                 holder = excluded.holder, ended = excluded.ended, definition = $12",
        );
        let query = query.bind(job.id).bind(job.kind.key()).bind(&job.database).bind(&job.name);
        let query = query.bind(&job.lane.name).bind(i64::from(job.lane.width)).bind(job.priority as i64);
        let holder = job.holder.as_ref().map_or("", |holder| holder.owner.as_str());
        let query = query.bind(job.due).bind(job.alarm()).bind(holder).bind(job.ended.unwrap_or(0));
        self.execute(query.bind(serde_json::to_string(job)?)).await?;
        self.rings = true;
        self.keep_last_refresh(job).await?;
        if job.ended.is_some() { self.forget_old_jobs(job).await } else { Ok(()) }
    }

    /// Makes a dropped user's jobs nobody's, and ends those that have not ended. A view's refreshes stay scheduled.
    pub(crate) async fn disown_jobs(&mut self, user: &str) -> Result<()> {
        for mut job in self.read_jobs(sqlx::query_as("SELECT id, definition FROM jobs")).await? {
            if job.submitter.user != user {
                continue;
            }
            job.submitter.user = PUBLIC.into();
            if job.kind != Kind::Refresh && job.apply(Event::Cancel(Cause::UserCancel, "Its user was dropped".into())) {
                self.put_job(&job).await?;
            } else {
                let query = sqlx::query("UPDATE jobs SET definition = $2 WHERE id = $1").bind(job.id);
                self.execute(query.bind(serde_json::to_string(&job)?)).await?;
            }
        }
        Ok(())
    }

    pub async fn drop_job(&mut self, id: JobId) -> Result<()> {
        self.rings = true;
        self.execute(sqlx::query("DELETE FROM jobs WHERE id = $1").bind(id)).await
    }

    async fn forget_old_jobs(&mut self, like: &Job) -> Result<()> {
        let query = sqlx::query(
            "DELETE FROM jobs WHERE database_name = $1 AND kind = $2 AND (ended <= $3 OR ended < \
             (SELECT ended FROM jobs WHERE database_name = $1 AND kind = $2 AND ended IS NOT NULL \
              ORDER BY ended DESC LIMIT 1 OFFSET $4))",
        );
        let query = query.bind(&like.database).bind(like.kind.key()).bind(self.oldest_kept());
        self.execute(query.bind(i64::from(self.metastore.limits.keep_count) - 1)).await
    }
}
