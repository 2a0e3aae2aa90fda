//! `information_schema.tasks` and `task_runs`. A task is a view, and a run is one batch of one of its refresh jobs.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::json;
use skep_dialect::quoted_name;
use skep_functions::Zone;
use skep_metastore::jobs::{Cause, Job, JobId, Kind, Stage};
use skep_metastore::views::{Batch, Origin, Progress, Request, Trigger};
use skep_metastore::warehouse::now;
use skep_metastore::{Snapshot, Table};

use super::definition_of;
use super::show::timer_text;
use crate::error::Result;
use crate::result::{Row, cell, time_text};
use crate::run::Run;

const TASKS: &str = "tasks";

/// The name and header of each view of `information_schema`. Times are text, in the session's zone.
pub const LISTINGS: [(&str, &str); 2] = [
    (
        "task_runs",
        "query_id task_name create_time finish_time state database definition expire_time error_code:int \
         error_message progress extra_message",
    ),
    (TASKS, "task_name create_time schedule database definition expire_time"),
];

const KEEP_MILLIS: i64 = 86_400_000;

impl Run {
    pub async fn task_listing(&self, snapshot: &mut Snapshot, name: &str) -> Result<Vec<Row>> {
        let (mut views, zone) = (Vec::new(), self.zone()?);
        for database in snapshot.database_names().await? {
            let (all, sight) = (views_in(snapshot, &database).await?, self.sight(snapshot, &database).await?);
            views.extend(all.into_iter().filter(|view| sight.has_refreshes(view)));
        }
        if name == TASKS {
            return views.iter().map(|view| task_row(view, zone)).collect();
        }
        let views: HashMap<_, _> = views.iter().map(|view| (view.id.as_str(), view)).collect();
        let (mut batches, mut rows) = (snapshot.batches(None).await?.into_iter().into_group_map(), Vec::new());
        let jobs = snapshot.jobs(&[Kind::Refresh], None).await?;
        for job in self.jobs_in_sight(snapshot, jobs).await? {
            if job.due <= now() && job.ended.is_none_or(|ended| now() < ended + KEEP_MILLIS) {
                let view = views.get(job.name.as_str()).copied();
                rows.extend(run_rows(&job, batches.remove(&job.id).unwrap_or_default(), view, zone)?);
            }
        }
        Ok(rows)
    }
}

pub async fn views_in(snapshot: &mut Snapshot, database: &str) -> Result<Vec<Table>> {
    Ok(snapshot.tables(database).await?.into_iter().filter(|one| one.definition.materialization().is_some()).collect())
}

fn task_row(view: &Table, zone: Zone) -> Result<Row> {
    let schedule = match &definition_of(view)?.trigger {
        Trigger::Manual => "MANUAL".into(),
        Trigger::Change => "EVENT_TRIGGERED".into(),
        timer => format!("PERIODICAL {}", timer_text(timer, zone)),
    };
    let (name, created) = (task_name(view.id.as_str()), time_text(view.definition.description.created * 1000, zone));
    Ok(vec![cell(name), created, cell(schedule), cell(&view.name.database), statement_of(view)])
}

/// Each batch that has been committed, and one more row unless that is all there is to say.
fn run_rows(job: &Job, mut batches: Vec<Batch>, view: Option<&Table>, zone: Zone) -> Result<Vec<Row>> {
    let (request, progress, committed) = (Request::of(job)?, Progress::of(job)?, batches.len());
    if job.stage != Stage::Finished || committed == 0 {
        let batch = progress.current.clone().unwrap_or(Batch { started: job.created, ..Batch::default() });
        batches.push(Batch { finished: job.ended, ..batch });
    }
    let row = |(number, batch): (usize, Batch)| {
        let state = if number < committed { "SUCCESS" } else { state_of(job, &progress) };
        let (code, message) = if number < committed { (0, None) } else { error_of(job) };
        let extra = json!({
            "isManual": request.origin == Origin::Statement,
            "forceRefresh": request.is_forced,
            "partitionStart": request.range.as_ref().map(|range| &range.0),
            "partitionEnd": request.range.as_ref().map(|range| &range.1),
            "mvPartitionsToRefresh": batch.partitions,
            "refBasePartitionsToRefresh": batch.sources,
            "mergedInto": progress.merged_into.map(|other| query_id(other, 0)),
        });
        vec![
            cell(query_id(job.id, number)),
            cell(task_name(&job.name)),
            time_text(if number == 0 { job.created } else { batch.started }, zone),
            batch.finished.and_then(|time| time_text(time, zone)),
            cell(state),
            cell(&job.database),
            view.and_then(statement_of),
            job.ended.and_then(|time| time_text(time + KEEP_MILLIS, zone)),
            cell(code),
            message,
            cell(if number < committed || job.stage == Stage::Finished { "100%" } else { "0%" }),
            cell(extra),
        ]
    };
    Ok(batches.into_iter().enumerate().map(row).collect())
}

/// Of a job as a whole.
pub fn state_of(job: &Job, progress: &Progress) -> &'static str {
    match job.stage {
        Stage::Cancelled => "FAILED",
        Stage::Finished if progress.merged_into.is_some() => "MERGED",
        Stage::Finished if progress.done == 0 => "SKIPPED",
        Stage::Finished => "SUCCESS",
        _ if job.is_waiting() => "PENDING",
        _ => "RUNNING",
    }
}

/// The code is 0 for none, 1 for a failure, 2 for a cancel and 3 for a timeout.
pub fn error_of(job: &Job) -> (i32, Option<String>) {
    let code = job.failure.as_ref().map_or(0, |failure| match failure.cause {
        Cause::UserCancel => 2,
        Cause::Timeout => 3,
        _ => 1,
    });
    (code, job.failure.as_ref().map(|failure| failure.message.clone()))
}

/// REFRESH gives that of the first batch.
pub fn query_id(job: JobId, batch: usize) -> String {
    if batch == 0 { job.to_string() } else { format!("{job}-{}", batch + 1) }
}

pub fn task_name(view_id: &str) -> String {
    format!("mv-{view_id}")
}

/// What a refresh amounts to. It is only shown.
fn statement_of(view: &Table) -> Option<String> {
    Some(format!("INSERT OVERWRITE {} {}", quoted_name(&view.name.table), view.definition.materialization()?.query))
}
