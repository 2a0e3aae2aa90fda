//! What is told of a sync.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skep_metastore::jobs::{Cause, Job, JobId, LoadReport, Stage};
use skep_metastore::warehouse::keyword;

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub id: JobId,
    pub label: String,
    pub user: String,
    pub source: String,
    pub target: String,
    pub state: String,
    /// In percent. It is 100 only once the rows are visible.
    pub progress: u8,
    /// Differs whenever the state, the progress or the rows do.
    pub version: u32,
    pub attempts: u32,
    pub rows: Rows,
    pub warnings: Vec<String>,
    pub created: String,
    pub started: Option<String>,
    pub ended: Option<String>,
    pub error: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Value>,
}

#[derive(Debug, Hash, Serialize, Deserialize)]
pub struct Rows {
    pub loaded: u64,
    pub rejected: u64,
    pub values_made_null: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "type")]
    pub cause: String,
    pub message: String,
}

impl Status {
    pub fn of(job: Job) -> Self {
        let LoadReport { percent, loaded, rejected, nulled, warnings, .. } = LoadReport::of(&job);
        let (state, rows) = (keyword(&Stage::ALL, job.stage), Rows { loaded, rejected, values_made_null: nulled });
        let progress = if job.stage == Stage::Finished { 100 } else { percent.min(99) };
        let mut version = DefaultHasher::new();
        (&state, progress, job.attempts, &rows).hash(&mut version);
        let name = |field: &str| job.request[field].as_str().unwrap_or_default().to_owned();
        Self {
            id: job.id,
            source: name("source"),
            target: name("target"),
            label: job.name,
            user: job.submitter.user,
            state,
            progress,
            version: version.finish() as u32,
            attempts: job.attempts,
            rows,
            warnings,
            created: time(job.created),
            started: job.load_started.map(time),
            ended: job.ended.map(time),
            error: job.failure.map(|one| Failure { cause: keyword(&Cause::ALL, one.cause), message: one.message }),
            request: Some(job.request),
        }
    }
}

/// RFC 3339, of milliseconds since 1970.
pub fn time(millis: i64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs())).to_string()
}
