//! Work that outlives its statement: loads, syncs and the refreshes of materialized views.
//!
//! A job is a row. A job worker claims it under a lease, and commits its work only in a transaction that finds the job
//! still its own, so one that is taken over commits once. All times are in milliseconds since 1970, and the
//! `Serialize` types are a storage format.

mod bell;
mod load;
mod queue;
mod remarks;
mod store;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::bell::Bell;
pub use self::bell::Listener;
pub use self::load::{LoadOptions, LoadReport};
pub use self::queue::Outlook;
pub use self::remarks::Remark;
use crate::OwnerId;
use crate::warehouse::now;

pub type JobId = i64;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// 0 until it has been submitted.
    #[serde(skip)]
    pub id: JobId,
    pub kind: Kind,
    pub database: String,
    /// The label, or for a refresh whatever tells its view.
    pub name: String,
    pub submitter: Submitter,
    /// What to do, in a form that its kind defines.
    pub request: Value,
    /// How far it has come, likewise.
    pub report: Value,

    pub lane: Lane,
    pub priority: Priority,
    /// It does not start before this.
    pub due: i64,
    /// It is cancelled if it has not started by then.
    pub start_by: Option<i64>,
    /// It is cancelled if it has not finished by then.
    pub deadline: Option<i64>,

    pub stage: Stage,
    pub holder: Option<Holder>,
    /// How often it has been claimed.
    pub attempts: u32,
    pub created: i64,
    pub etl_started: Option<i64>,
    pub load_started: Option<i64>,
    pub ended: Option<i64>,
    /// Why it was cancelled.
    pub failure: Option<Failure>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Load,
    /// An INSERT with a label. It is recorded when it commits, and never runs.
    Insert,
    Sync,
    Refresh,
}

impl Kind {
    /// Those whose name is a label.
    pub const LABELLED: [Self; 3] = [Self::Load, Self::Insert, Self::Sync];

    fn key(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Insert => "insert",
            Self::Sync => "sync",
            Self::Refresh => "refresh",
        }
    }
}

/// The session in which a job runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Submitter {
    pub user: String,
    pub database: String,
    pub settings: BTreeMap<String, String>,
    /// The client's IP address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

/// At most `width` jobs of one lane run at a time, on all job workers together.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lane {
    pub name: String,
    pub width: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    Lowest,
    Low,
    #[default]
    Normal,
    High,
    Highest,
}

impl Priority {
    pub const ALL: [(&str, Self); 5] = [
        ("lowest", Self::Lowest),
        ("low", Self::Low),
        ("normal", Self::Normal),
        ("high", Self::High),
        ("highest", Self::Highest),
    ];
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Pending,
    Etl,
    Loading,
    Finished,
    Cancelled,
}

impl Stage {
    pub const ALL: [(&str, Self); 5] = [
        ("pending", Self::Pending),
        ("etl", Self::Etl),
        ("loading", Self::Loading),
        ("finished", Self::Finished),
        ("cancelled", Self::Cancelled),
    ];
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Holder {
    pub owner: OwnerId,
    pub expires: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    UserCancel,
    EtlSubmitFail,
    EtlRunFail,
    EtlQualityUnsatisfied,
    LoadRunFail,
    Timeout,
}

impl Cause {
    pub const ALL: [(&str, Self); 6] = [
        ("user_cancel", Self::UserCancel),
        ("etl_submit_fail", Self::EtlSubmitFail),
        ("etl_run_fail", Self::EtlRunFail),
        ("etl_quality_unsatisfied", Self::EtlQualityUnsatisfied),
        ("load_run_fail", Self::LoadRunFail),
        ("timeout", Self::Timeout),
    ];
}

/// What may happen to a job that has not ended.
#[derive(Debug)]
pub enum Event {
    Claim(Holder),
    /// Its job worker has gone. It starts again from the beginning.
    Release,
    StartEtl,
    StartLoading,
    Finish,
    /// Its work has failed, in the stage that it is in.
    Fail(String),
    Cancel(Cause, String),
}

impl Job {
    /// It is due at once, in a lane of its own name. Set what differs before it is submitted.
    pub fn new(kind: Kind, database: String, name: String, submitter: Submitter, request: Value) -> Self {
        let lane = Lane { name: format!("{} {database}.{name}", kind.key()), width: 1 };
        Self { kind, database, name, submitter, request, lane, created: now(), due: now(), ..Self::default() }
    }

    /// Returns whether the event still applied: an ended job never changes.
    pub fn apply(&mut self, event: Event) -> bool {
        if self.ended.is_some() {
            return false;
        }
        match event {
            Event::Claim(holder) => (self.holder, self.attempts) = (Some(holder), self.attempts + 1),
            Event::Release => {
                (self.holder, self.stage, self.etl_started, self.load_started) = (None, Stage::Pending, None, None);
            }
            Event::StartEtl => (self.stage, self.etl_started, self.load_started) = (Stage::Etl, Some(now()), None),
            Event::StartLoading => (self.stage, self.load_started) = (Stage::Loading, Some(now())),
            Event::Finish => (self.stage, self.holder, self.ended) = (Stage::Finished, None, Some(now())),
            Event::Fail(message) => {
                let cause = if self.stage == Stage::Loading { Cause::LoadRunFail } else { Cause::EtlRunFail };
                return self.apply(Event::Cancel(cause, message));
            }
            Event::Cancel(cause, message) => {
                (self.stage, self.holder, self.ended) = (Stage::Cancelled, None, Some(now()));
                self.failure = Some(Failure { cause, message });
            }
        }
        true
    }

    /// Whether it has not ended, and no job worker has it.
    pub fn is_waiting(&self) -> bool {
        self.ended.is_none() && self.holder.is_none()
    }

    /// Whether it is still in the run that `claimed` began.
    pub fn is_in_run(&self, claimed: &Self) -> bool {
        self.holder.is_some() && self.attempts == claimed.attempts
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Loads and syncs.
    pub max_waiting: u32,
    pub max_per_database: u32,
    /// For ended jobs, and so for their labels.
    pub keep_time: Duration,
    /// Of each kind, in each database.
    pub keep_count: u32,
}

impl Default for Limits {
    /// None, for a process that runs no jobs.
    fn default() -> Self {
        let keep_time = Duration::from_secs(u32::MAX.into());
        Self { max_waiting: u32::MAX, max_per_database: u32::MAX, keep_time, keep_count: u32::MAX }
    }
}
