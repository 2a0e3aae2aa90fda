//! A query as the REST routes give it. [`Query`] and [`Details`] are stored as JSON, so their shapes are a storage format.

use std::iter::Peekable;

use serde::{Deserialize, Serialize};

use crate::audit::shortened;

/// What the history counts for a step or a line, beyond its text.
const OVERHEAD: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Query {
    pub id: String,
    pub session: String,
    pub user: String,
    pub database: String,
    pub engine_id: Option<u64>,
    pub resource_group: Option<String>,
    pub state: State,
    pub queue_place: Option<usize>,
    pub statement: String,
    pub created: String,
    pub ended: Option<String>,
    pub duration_ms: f64,
    pub cpu_ms: Option<f64>,
    pub progress: Option<f64>,
    pub rows_read: Option<i64>,
    pub bytes_read: Option<i64>,
    pub rows: Option<i64>,
    pub modified_rows: Option<i64>,
    pub has_result: bool,
    pub memory_bytes: Option<u64>,
    pub peak_memory_bytes: Option<i64>,
    pub spilled_bytes: Option<i64>,
    pub error: Option<Failure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Suspended,
    /// The first page is ready, and more rows are to come.
    Streaming,
    Finished,
    Failed,
    Cancelled,
    TimedOut,
    /// By its client or its gateway, before it had ended.
    Closed,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    pub sql_state: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Details {
    pub log: Vec<String>,
    /// Each before its inputs, which are one level deeper.
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub depth: i32,
    pub name: String,
    pub detail: String,
    pub rows: Option<i64>,
    pub time_ms: Option<f64>,
}

#[derive(Serialize)]
pub struct QueryDetail {
    #[serde(flatten)]
    pub query: Query,
    log: Vec<String>,
    plan: Option<Operator>,
}

#[derive(Serialize)]
struct Operator {
    name: String,
    detail: String,
    rows: Option<i64>,
    time_ms: Option<f64>,
    children: Vec<Self>,
}

impl State {
    pub const ACTIVE: [Self; 4] = [Self::Queued, Self::Running, Self::Suspended, Self::Streaming];
    pub const ENDED: [Self; 5] = [Self::Finished, Self::Failed, Self::Cancelled, Self::TimedOut, Self::Closed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Suspended => "suspended",
            Self::Streaming => "streaming",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed_out",
            Self::Closed => "closed",
        }
    }
}

impl Query {
    /// Of `size` bytes, the statement gets a quarter and the error an eighth. [`Details::within`] shares out the rest.
    pub fn within(mut self, size: usize) -> Self {
        self.statement = shortened(&self.statement, size / 4).into_owned();
        if let Some(Failure { message, .. }) = &mut self.error {
            *message = shortened(message, size / 8).into_owned();
        }
        self
    }
}

impl Details {
    /// Of `size` bytes, the log gets an eighth, for its last lines, and the plan half, for its first steps.
    pub fn within(mut self, size: usize) -> Self {
        self.log.iter_mut().for_each(|line| *line = shortened(line, size / 16).into_owned());
        let left_out = self.log.len() - fitting(self.log.iter().rev().map(String::len), size / 8);
        if left_out > 0 {
            self.log.splice(..left_out, [format!("[{left_out} lines left out]")]);
        }
        let kept = fitting(self.steps.iter().map(|step| step.name.len() + step.detail.len()), size / 2);
        if let Some(depth) = self.steps.get(kept).map(|step| step.depth) {
            let detail = "The rest is over history.max_entry_size".into();
            self.steps.truncate(kept);
            self.steps.push(Step { depth, name: "...".into(), detail, rows: None, time_ms: None });
        }
        self
    }
}

/// How many of the first of these lengths fit.
fn fitting(lengths: impl Iterator<Item = usize>, room: usize) -> usize {
    let left = lengths.scan(room, |room, length| room.checked_sub(length + OVERHEAD).map(|left| *room = left));
    left.count()
}

impl QueryDetail {
    pub fn new(query: Query, Details { log, steps }: Details) -> Self {
        Self { query, log, plan: operators(&mut steps.into_iter().peekable(), 0).pop() }
    }
}

/// The worker has bounded the depth.
fn operators(steps: &mut Peekable<impl Iterator<Item = Step>>, depth: i32) -> Vec<Operator> {
    let mut siblings = Vec::new();
    while let Some(Step { name, detail, rows, time_ms, .. }) = steps.next_if(|step| step.depth >= depth) {
        siblings.push(Operator { name, detail, rows, time_ms, children: operators(steps, depth + 1) });
    }
    siblings
}
