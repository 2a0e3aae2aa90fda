//! What the reports from an operation's site have said so far.

use std::collections::VecDeque;
use std::time::Duration;

use skep_idl::link::{ArrowFormat, PlanStep, Progress, Report, Usage, WholeResult};
use skep_idl::tcli::{TOperationState, TStatus, TTableSchema};

use super::record::Ending;
use super::site::Placement;
use crate::error::Error;
use crate::pool::Lease;

/// The newest lines of an operation's log that are kept.
const MAX_LOG_LINES: usize = 2000;

pub struct Known {
    pub state: TOperationState,
    pub is_kind_known: bool,
    pub has_result_set: bool,
    pub writes: bool,
    /// Whether the worker has stopped working on it.
    pub has_ended: bool,
    /// Whether the client has had all that there is: the last row, or else the outcome.
    pub is_delivered: bool,
    pub failure: Option<TStatus>,
    /// One after the first page, which leaves the state at FINISHED.
    pub late_failure: Option<TStatus>,
    pub ending: Option<Ending>,
    /// Until its outcome or its first page.
    pub took: Option<Duration>,
    pub progress: Option<Progress>,
    pub usage: Option<Usage>,
    pub plan: Vec<PlanStep>,
    pub engine: Option<u64>,
    pub schema: Option<TTableSchema>,
    pub format: Option<ArrowFormat>,
    pub whole_result: Option<WholeResult>,
    pub modified_rows: Option<i64>,
    /// As many as its engine has made so far.
    pub result_rows: Option<i64>,
    pub foreign_engine: Option<String>,
    pub log: VecDeque<String>,
    pub log_cursor: usize,
    pub placement: Option<Placement>,
    pub attempts: usize,
}

impl Known {
    pub fn new() -> Self {
        Self {
            state: TOperationState::RUNNING_STATE,
            is_kind_known: false,
            has_result_set: false,
            writes: false,
            has_ended: false,
            is_delivered: false,
            failure: None,
            late_failure: None,
            ending: None,
            took: None,
            progress: None,
            usage: None,
            plan: Vec::new(),
            engine: None,
            schema: None,
            format: None,
            whole_result: None,
            modified_rows: None,
            result_rows: None,
            foreign_engine: None,
            log: VecDeque::new(),
            log_cursor: 0,
            placement: None,
            attempts: 0,
        }
    }

    /// Returns the state and failure to stop with, if there are any.
    pub fn absorb(&mut self, report: Report, elapsed: Duration) -> Option<(TOperationState, TStatus)> {
        report.log.into_iter().for_each(|line| self.log(line));
        self.result_rows = self.result_rows.max(report.result_rows);
        if report.ended || !self.has_ended {
            (self.progress, self.usage) = (report.progress, report.usage);
            self.plan = report.plan.unwrap_or_else(|| std::mem::take(&mut self.plan));
        }
        if self.is_stopped() {
            return None;
        }
        (self.is_kind_known, self.writes) = (true, report.writes);
        self.has_result_set |= report.has_result_set;
        if !report.state.is_terminal() {
            return None;
        }
        if report.state != TOperationState::FINISHED_STATE {
            return report.failure.map(|failure| (report.state, failure));
        }
        if self.state != report.state {
            (self.state, self.took, self.schema) = (report.state, Some(elapsed), report.schema);
        } else if self.schema != report.schema {
            let error = Error::WorkerEnded("and the statement gave other columns when it was run again".into());
            return Some((TOperationState::ERROR_STATE, error.into()));
        }
        (self.has_ended, self.late_failure) = (self.has_ended || report.ended, report.failure);
        self.modified_rows = report.modified_rows;
        self.whole_result = self.whole_result.take().or(report.whole_result);
        self.placement.iter_mut().flat_map(|placement| &mut placement.lease).for_each(Lease::finish);
        if self.schema.is_none() {
            self.placement = None;
        } else if report.all_fetched {
            self.note_all_fetched();
        }
        None
    }

    pub fn note_all_fetched(&mut self) {
        self.is_delivered = true;
        self.placement.iter_mut().for_each(|placement| placement.lease = None);
    }

    pub fn is_streaming(&self) -> bool {
        self.state.is_terminal() && !self.has_ended
    }

    pub fn is_stopped(&self) -> bool {
        self.failure.is_some()
    }

    pub fn log(&mut self, line: String) {
        if self.log.len() == MAX_LOG_LINES {
            self.log.pop_front();
            self.log_cursor = self.log_cursor.saturating_sub(1);
        }
        self.log.push_back(line);
    }
}
