//! One operation's state, shared by the thread that runs it and the link that reports on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use skep_formats::Notices;
use skep_governor::Account;
use skep_idl::SLOW_STATEMENT;
use skep_idl::link::{Progress, Report, SessionChange, WholeResult};
use skep_idl::tcli::{TOperationState, TStatus};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use crate::admission::Tab;
use crate::error::{Error, Result};
use crate::groups::Grouping;
use crate::profile::Profile;
use crate::result::ResultSet;
use crate::rights::Clearance;
use crate::watched::Meter;

/// How long the reply to a new statement waits for it, so that a quick one costs one hop.
pub const QUICK: Duration = Duration::from_millis(50);
const PROGRESS_LOG_INTERVAL: Duration = Duration::from_secs(1);

pub struct Operation {
    state: watch::Sender<State>,
    /// Cancelled when the operation ends without finishing.
    pub stop: CancellationToken,
    pub meter: Arc<Meter>,
    pub cpu: Arc<Account>,
    pub tab: Tab,
    pub notices: Arc<Notices>,
    pub clearance: Clearance,
    pub grouping: Grouping,
    pub profile: Profile,
    /// Names it in the server's log.
    pub span: Span,
    started: Instant,
}

#[derive(Default)]
pub struct State {
    pub phase: Phase,
    /// Known once the statement has been parsed.
    pub kind: Option<Kind>,
    pub result: Option<Arc<ResultSet>>,
    /// Whether the gateway has asked for the status, and so knows whether the statement writes.
    polled: bool,
    log: Vec<String>,
    progress_logged_at: Duration,
    outcome: Outcome,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Kind {
    pub has_result_set: bool,
    pub writes: bool,
}

/// What a statement that succeeds leaves behind, apart from its rows.
#[derive(Debug, Default)]
pub struct Outcome {
    pub changes: Vec<SessionChange>,
    pub modified_rows: Option<usize>,
    pub whole_result: Option<WholeResult>,
}

#[derive(Debug, Clone, Default)]
pub enum Phase {
    #[default]
    Running,
    /// Too late to cancel.
    Committing,
    /// The first page is ready, and more rows are to come.
    Streaming,
    Finished,
    /// `state` is what the client is told: FINISHED for a failure after the first page.
    Stopped {
        state: TOperationState,
        failure: TStatus,
    },
}

pub enum Event {
    Commit,
    /// The commit has found a conflict, and changed nothing.
    Withdraw,
    FirstPage,
    Finish,
    Fail(TStatus),
    /// Of a limit. It comes from outside the statement's own thread, and so must not cut into a commit.
    Exceed(TStatus),
    Cancel,
    TimeOut(Duration),
}

impl Phase {
    fn after(&self, event: Event) -> Option<Self> {
        use Phase::*;
        let stopped = |state, failure| Some(Stopped { state, failure });
        match (self, event) {
            (Running, Event::Commit) => Some(Committing),
            (Committing, Event::Withdraw) => Some(Running),
            (Running, Event::FirstPage) => Some(Streaming),
            (Running | Committing | Streaming, Event::Finish) => Some(Finished),
            (Running | Committing, Event::Fail(failure)) | (Running, Event::Exceed(failure)) => {
                stopped(TOperationState::ERROR_STATE, failure)
            }
            (Streaming | Finished, Event::Fail(failure)) | (Streaming, Event::Exceed(failure)) => {
                stopped(TOperationState::FINISHED_STATE, failure)
            }
            (Running | Streaming, Event::Cancel) => {
                stopped(TOperationState::CANCELED_STATE, TStatus::error("HY008", 0, "Query was cancelled".into()))
            }
            (Running | Streaming, Event::TimeOut(limit)) => {
                let text = format!("Query timed out after {} seconds", limit.as_secs_f64().round());
                stopped(TOperationState::TIMEDOUT_STATE, TStatus::error("HYT00", 0, text))
            }
            _ => None,
        }
    }

    pub fn for_client(&self) -> TOperationState {
        match self {
            // Also while queued: Superset takes PENDING for done.
            Self::Running | Self::Committing => TOperationState::RUNNING_STATE,
            Self::Streaming | Self::Finished => TOperationState::FINISHED_STATE,
            Self::Stopped { state, .. } => *state,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Finished | Self::Stopped { .. })
    }

    pub fn failure(&self) -> Option<&TStatus> {
        if let Self::Stopped { failure, .. } = self { Some(failure) } else { None }
    }
}

impl Operation {
    pub fn new(span: Span) -> Self {
        Self {
            state: watch::Sender::default(),
            stop: CancellationToken::new(),
            meter: Arc::default(),
            cpu: Arc::default(),
            tab: Tab::default(),
            notices: Arc::default(),
            clearance: Clearance::default(),
            grouping: Grouping::default(),
            profile: Profile::default(),
            span,
            started: Instant::now(),
        }
    }

    /// Returns whether the event still applied.
    pub fn apply(&self, event: Event) -> bool {
        self.state.send_if_modified(|state| {
            let Some(phase) = state.phase.after(event) else { return false };
            let (elapsed, used) = (self.elapsed(), || self.tab.summary(self.cpu.used()));
            state.log.extend(self.notices.report());
            match &phase {
                Phase::Running | Phase::Committing => {}
                Phase::Streaming => state.log.push(format!("The first rows are ready after {elapsed}")),
                Phase::Finished => state.log.push(format!("Finished in {elapsed}{}{}", self.amount_read(), used())),
                Phase::Stopped { failure, .. } => {
                    let cause = failure.error_message.as_deref().unwrap_or("");
                    state.log.push(format!("Stopped after {elapsed}{}: {cause}", used()));
                    self.stop.cancel();
                }
            }
            state.kind.get_or_insert_default();
            state.phase = phase;
            true
        })
    }

    /// Stops it for going past a limit, which `text` names.
    pub fn exceed(&self, text: String) -> Error {
        self.apply(Event::Exceed(TStatus::error("53000", 0, text)));
        Error::Stopped
    }

    pub fn finish(&self, outcome: Outcome) {
        self.quietly(|state| state.outcome = outcome);
        self.apply(Event::Finish);
    }

    /// Whether it could start again with no one the wiser.
    pub fn has_done_nothing(&self) -> bool {
        let state = self.state();
        matches!(state.phase, Phase::Running) && state.result.is_none()
    }

    pub fn set_kind(&self, kind: Kind) {
        self.state.send_if_modified(|state| {
            state.kind = Some(kind);
            // Until then the link waits for the end of a read, and would only be woken to wait again.
            kind.writes || self.started.elapsed() >= QUICK
        });
    }

    pub fn set_result(&self, result: Arc<ResultSet>) {
        self.quietly(|state| state.result = Some(result));
    }

    pub fn set_polled(&self) {
        self.state.send_if_modified(|state| !std::mem::replace(&mut state.polled, true));
    }

    pub fn log(&self, line: String) {
        self.quietly(|state| state.log.push(line));
    }

    /// Changes the state without waking anyone.
    fn quietly(&self, change: impl FnOnce(&mut State)) {
        self.state.send_if_modified(|state| {
            change(state);
            false
        });
    }

    pub fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is ours, so the channel stays open.
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    pub async fn until_polled(&self) -> Result<()> {
        self.unless_stopped(self.until(|state| state.polled)).await
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.stop.run_until_cancelled(work).await.ok_or(Error::Stopped)
    }

    pub fn report(&self) -> Report {
        let mut log = Vec::new();
        self.quietly(|state| {
            let elapsed = self.started.elapsed();
            if !state.phase.has_ended() && elapsed - state.progress_logged_at >= PROGRESS_LOG_INTERVAL {
                state.progress_logged_at = elapsed;
                let doing = if self.tab.is_waiting() { "Still waiting after" } else { "Running for" };
                state.log.push(format!("{doing} {}{}", self.elapsed(), self.amount_read()));
            }
            log = std::mem::take(&mut state.log);
        });
        let state = self.state();
        let kind = state.kind.unwrap_or_default();
        let outcome = matches!(state.phase, Phase::Finished).then_some(&state.outcome);
        Report {
            state: state.phase.for_client(),
            has_result_set: kind.has_result_set,
            writes: kind.writes,
            ended: state.phase.has_ended(),
            log,
            changes: outcome.map(|outcome| outcome.changes.clone()).unwrap_or_default(),
            failure: state.phase.failure().cloned(),
            progress: self.meter.progress(),
            all_fetched: state.result.as_ref().is_some_and(|result| result.is_all_fetched()),
            result_rows: state.result.as_ref().map(|result| result.spool.rows() as i64),
            schema: state.result.as_ref().map(|result| result.schema()),
            whole_result: outcome.and_then(|outcome| outcome.whole_result.clone()),
            modified_rows: outcome.and_then(|outcome| Some(outcome.modified_rows? as i64)),
            usage: self.grouping.name().map(|group| self.tab.usage(group, self.cpu.used())),
            plan: self.profile.news(state.phase.has_ended(), self.notices.is_veiled()),
        }
    }

    /// Its line in the server's log, once its thread is done with it.
    pub fn log_end(&self) {
        let (has_failed, took) = (self.state().phase.failure().is_some(), self.started.elapsed());
        let verb = if has_failed { "stopped" } else { "finished" };
        let line = || {
            let used = self.tab.summary(self.cpu.used());
            format!("The worker has {verb} after {}{}{used}", self.elapsed(), self.amount_read())
        };
        if has_failed || took >= SLOW_STATEMENT {
            tracing::info!(parent: &self.span, "{}", line());
        } else {
            tracing::debug!(parent: &self.span, "{}", line());
        }
    }

    pub fn elapsed(&self) -> String {
        format!("{:.3} s", self.started.elapsed().as_secs_f64())
    }

    fn amount_read(&self) -> String {
        self.meter.progress().map_or(String::new(), |Progress { rows_read, bytes_read, .. }| {
            format!("; read {rows_read} rows and {}", ByteSize(bytes_read as u64))
        })
    }
}
