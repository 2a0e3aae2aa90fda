//! Which job runs next, and what becomes of one whose time or lease runs out.

use std::time::Duration;

use super::{Cause, Event, Job};
use crate::warehouse::now;
use crate::{Error, Metastore, OwnerId, Result, Snapshot, Transaction};

/// A job that takes down this many job workers is not given another.
const MAX_ATTEMPTS: u32 = 10;

/// What those who look after the queue need to know.
#[derive(Debug)]
pub struct Outlook {
    /// Whether any job has not ended.
    pub has_work: bool,
    /// When to look again if the bell stays silent.
    pub wait: Duration,
}

impl Job {
    /// When something must be done about it.
    pub(super) fn alarm(&self) -> i64 {
        let times = [self.deadline, self.holder.as_ref().map(|holder| holder.expires), self.must_start_by()];
        times.into_iter().flatten().min().unwrap_or(i64::MAX)
    }

    fn must_start_by(&self) -> Option<i64> {
        self.start_by.filter(|_| self.attempts == 0)
    }

    fn on_alarm(&self) -> Event {
        let passed = |time: Option<i64>| time.filter(|time| *time <= now()).map(|time| (time - self.created) / 1000);
        if let Some(seconds) = passed(self.deadline) {
            Event::Cancel(Cause::Timeout, format!("It did not finish within its timeout of {seconds} seconds"))
        } else if let Some(seconds) = passed(self.must_start_by()) {
            Event::Cancel(Cause::EtlSubmitFail, format!("No job worker had room for it within {seconds} seconds"))
        } else {
            self.on_loss_of_holder()
        }
    }

    fn on_loss_of_holder(&self) -> Event {
        if self.attempts < MAX_ATTEMPTS {
            return Event::Release;
        }
        Event::Fail(format!("Each of the {MAX_ATTEMPTS} job workers that ran it died or fell silent"))
    }
}

impl Metastore {
    /// Cancels the jobs that have timed out, and frees those whose lease has run out or whose holder `has_ended`.
    pub async fn tend_jobs(&self, has_ended: impl Fn(&OwnerId) -> bool) -> Result<Outlook> {
        if !self.snapshot().await?.neglected_jobs(&has_ended).await?.is_empty() {
            let mut transaction = self.transaction().await?;
            for (mut job, event) in transaction.neglected_jobs(&has_ended).await? {
                job.apply(event);
                transaction.put_job(&job).await?;
            }
            transaction.commit().await?;
        }
        let query = sqlx::query_as(
            "SELECT (SELECT min(alarm) FROM jobs WHERE ended IS NULL), \
             (SELECT min(due) FROM jobs WHERE ended IS NULL AND due > $1)",
        );
        let (alarm, due): (Option<i64>, Option<i64>) = query.bind(now()).fetch_one(&self.pool).await?;
        let next = alarm.into_iter().chain(due).min().unwrap_or(i64::MAX);
        let wait = Duration::from_millis((next - now()).max(1) as u64);
        Ok(Outlook { has_work: alarm.is_some(), wait })
    }
}

impl Snapshot {
    /// The most urgent job that is due and has room in its lane and its database.
    pub async fn next_job(&mut self) -> Result<Option<Job>> {
        // The sums keep the planner from the indexes on times, after which it would sort the whole queue.
        let query = sqlx::query_as(
            "SELECT id, definition FROM jobs WHERE ended IS NULL AND holder IS NULL \
             AND lane NOT IN \
                 (SELECT lane FROM jobs WHERE holder IS NOT NULL GROUP BY lane HAVING count(*) >= min(width)) \
             AND database_name NOT IN \
                 (SELECT database_name FROM jobs WHERE holder IS NOT NULL GROUP BY database_name HAVING count(*) >= $2) \
             AND due + 0 <= $1 AND alarm + 0 > $1 ORDER BY priority DESC, id LIMIT 1",
        );
        let query = query.bind(now()).bind(i64::from(self.metastore.limits.max_per_database));
        Ok(self.read_jobs(query).await?.pop())
    }

    /// Where a job would wait for its database to have room, a statement fails.
    pub async fn check_room_in(&mut self, database: &str) -> Result<()> {
        let query = sqlx::query_scalar("SELECT count(*) FROM jobs WHERE holder IS NOT NULL AND database_name = $1");
        let running: i64 = query.bind(database).fetch_one(self.connection().await?).await?;
        if running >= self.metastore.limits.max_per_database.into() {
            return Err(Error::DatabaseBusy(database.to_owned(), self.metastore.limits.max_per_database));
        }
        Ok(())
    }

    pub async fn running_jobs(&mut self) -> Result<Vec<Job>> {
        self.read_jobs(sqlx::query_as("SELECT id, definition FROM jobs WHERE holder IS NOT NULL")).await
    }

    async fn neglected_jobs(&mut self, has_ended: impl Fn(&OwnerId) -> bool) -> Result<Vec<(Job, Event)>> {
        let time = now();
        let query = sqlx::query_as("SELECT id, definition FROM jobs WHERE ended IS NULL AND alarm <= $1").bind(time);
        let overdue = self.read_jobs(query).await?.into_iter().map(|job| (job.on_alarm(), job));
        let is_orphan = |job: &Job| job.alarm() > time && job.holder.as_ref().is_some_and(|one| has_ended(&one.owner));
        let orphans =
            self.running_jobs().await?.into_iter().filter(is_orphan).map(|job| (job.on_loss_of_holder(), job));
        Ok(overdue.chain(orphans).map(|(event, job)| (job, event)).collect())
    }
}

impl Transaction {
    /// The fence: the job as it is now, if it is still in the run that `claimed` began and has time left.
    pub async fn job_in_run(&mut self, claimed: &Job) -> Result<Option<Job>> {
        let is_in_time = |job: &Job| job.deadline.is_none_or(|deadline| now() < deadline);
        Ok(self.job(claimed.id).await?.filter(|job| job.is_in_run(claimed) && is_in_time(job)))
    }
}
