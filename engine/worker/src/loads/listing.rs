//! SHOW LOAD, and the views of `information_schema` on loads.

use std::cmp::Reverse;
use std::collections::HashMap;

use regex::Regex;
use skep_dialect::load::{LabelTest, Show};
use skep_dialect::suggestion;
use skep_functions::Zone;
use skep_metastore::Snapshot;
use skep_metastore::jobs::{Cause, Job, Kind, LoadReport, Priority, Stage};
use skep_metastore::warehouse::keyword;

use crate::error::{Error, Result};
use crate::result::{Listing, Row, cell, time_text};
use crate::run::Run;

const SHOWN: &str = "JobId:bigint Label State Progress Type Priority EtlInfo TaskInfo ErrorMsg CreateTime EtlStartTime \
                     EtlFinishTime LoadStartTime LoadFinishTime URL JobDetails";
const LOADS: &str = "loads";

/// The name and header of each view.
pub const LISTINGS: [(&str, &str); 2] = [
    (
        "load_tracking_logs",
        "job_id:bigint label database_name tracking_log is_rejected:boolean source line:bigint reason record",
    ),
    (
        LOADS,
        "job_id:bigint label state progress type priority etl_info task_info error_msg create_time etl_start_time \
         etl_finish_time load_start_time load_finish_time tracking_sql job_details database_name user scan_rows:bigint \
         unselected_rows:bigint filtered_rows:bigint sink_rows:bigint nulled_values:bigint",
    ),
];

impl Run {
    pub async fn load_listing(&self, snapshot: &mut Snapshot, view: &str) -> Result<Vec<Row>> {
        let (jobs, zone) = (snapshot.jobs(&Kind::LABELLED, None).await?, self.zone()?);
        let jobs = self.jobs_in_sight(snapshot, jobs).await?;
        if view == LOADS {
            let row = |job: &Job| {
                let report = LoadReport::of(job);
                let counts = [report.scanned(), report.unselected, report.rejected, report.loaded, report.nulled];
                [shown(job, zone), vec![cell(&job.database), cell(&job.submitter.user)], counts.map(cell).into()]
                    .concat()
            };
            return Ok(jobs.iter().map(row).collect());
        }
        let jobs: HashMap<_, _> = jobs.iter().map(|job| (job.id, job)).collect();
        let rows = snapshot.remarks().await?.into_iter().filter_map(|(id, remark)| {
            let (job, fate) = (jobs.get(&id)?, if remark.is_rejected { "Rejected" } else { "Loaded as NULL" });
            let mut row = vec![cell(id), cell(&job.name), cell(&job.database), cell(format!("{fate}: {remark}"))];
            row.extend([
                cell(remark.is_rejected),
                Some(remark.source),
                remark.line.and_then(cell),
                Some(remark.reason),
                remark.record,
            ]);
            Some(row)
        });
        Ok(rows.collect())
    }

    pub(super) async fn show_loads(&self, show: Show) -> Result<Listing> {
        let (database, zone) = (self.database_of_load(show.database.as_deref())?, self.zone()?);
        let mut snapshot = self.snapshot().await?;
        snapshot.require_database(&database).await?;
        let jobs = match &show.label {
            Some(LabelTest::Equals(label)) => snapshot.jobs_named(&database, label).await?,
            _ => snapshot.jobs(&Kind::LABELLED, Some(&database)).await?,
        };
        let mut jobs = self.jobs_in_sight(&mut snapshot, jobs).await?;
        if let Some(LabelTest::Like(pattern)) = &show.label {
            let regex = Regex::new(&regex::escape(pattern).replace('%', ".*").replace('_', "."));
            let regex = regex.map_err(|_| Error::Invalid("The pattern is too long".into()))?;
            jobs.retain(|job| regex.is_match(&job.name));
        }
        jobs.retain(|job| Kind::LABELLED.contains(&job.kind) && show.stage.is_none_or(|stage| stage == job.stage));

        let mut rows: Vec<_> = jobs.iter().map(|job| shown(job, zone)).collect();
        if let Some((name, ascends)) = &show.order {
            let names: Vec<_> = Listing::columns(SHOWN).map(|(name, _)| name.to_lowercase()).collect();
            let column = names.iter().position(|known| known == name).ok_or_else(|| {
                let hint = suggestion(name, names.iter().map(String::as_str));
                Error::Invalid(format!("SHOW LOAD has no column '{name}'{hint}"))
            })?;
            // Of two ids, the longer is the larger.
            let key = |row: &Row| row[column].clone().map(|text| (if column == 0 { text.len() } else { 0 }, text));
            if *ascends { rows.sort_by_cached_key(key) } else { rows.sort_by_cached_key(|row| Reverse(key(row))) }
        }
        Ok(Listing::new(SHOWN, rows.into_iter().skip(show.offset).take(show.limit.unwrap_or(usize::MAX))))
    }
}

fn shown(job: &Job, zone: Zone) -> Row {
    let report = LoadReport::of(job);
    let LoadReport { unselected, rejected, loaded, nulled, max_filter_ratio, resource, .. } = &report;
    let kind = match job.kind {
        Kind::Insert => "INSERT",
        _ if resource.is_some() => "SPARK",
        _ => "BROKER",
    };
    let mut counts = format!("unselected.rows={unselected}; dpp.abnorm.ALL={rejected}; dpp.norm.ALL={loaded}");
    if *nulled > 0 {
        counts += &format!("; nulled.values={nulled}");
    }
    let timeout = job.deadline.map_or("N/A".into(), |deadline| ((deadline - job.created) / 1000).to_string());
    let resource = resource.as_deref().unwrap_or("N/A");
    let failure =
        job.failure.as_ref().map(|one| format!("type:{}; msg:{}", keyword(&Cause::ALL, one.cause), one.message));
    let tracking = (rejected + nulled > 0 && job.kind != Kind::Insert)
        .then(|| format!("SELECT tracking_log FROM information_schema.load_tracking_logs WHERE job_id = {}", job.id));
    let details = serde_json::json!({
        "ScannedRows": report.scanned(),
        "TaskNumber": report.tasks,
        "FileNumber": report.files,
        "FileSize": report.file_size,
        "NulledValues": nulled,
        "Attempts": job.attempts,
        "Warnings": report.warnings,
        "EtlSites": report.sites,
    });

    let mut row = vec![
        cell(job.id),
        cell(&job.name),
        cell(keyword(&Stage::ALL, job.stage)),
        cell(progress(job, &report)),
        cell(kind),
        cell(keyword(&Priority::ALL, job.priority)),
        (job.stage != Stage::Pending).then_some(counts),
        cell(format!("resource:{resource}; timeout(s):{timeout}; max_filter_ratio:{max_filter_ratio:?}")),
        failure,
    ];
    // A load with no resource has no ETL stage, which therefore takes no time.
    let times =
        [Some(job.created), job.etl_started.or(job.load_started), job.load_started, job.load_started, job.ended];
    row.extend(times.map(|millis| time_text(millis?, zone)));
    row.extend([tracking, cell(details)]);
    row
}

fn progress(job: &Job, report: &LoadReport) -> String {
    let (etl, load) = match job.stage {
        Stage::Cancelled => return "ETL:N/A; LOAD:N/A".into(),
        Stage::Pending => (0, 0),
        Stage::Etl => (report.percent.min(99), 0),
        Stage::Loading => (100, report.percent.min(99)),
        Stage::Finished => (100, 100),
    };
    format!("ETL:{etl}%; LOAD:{load}%")
}
