//! A statement as the list of queries shows it, and its end, which the history, the metrics and both logs hear of.

use std::time::{Duration, SystemTime};

use skep_idl::SLOW_STATEMENT;
use skep_idl::link::PlanStep;
use skep_idl::tcli::{TOperationState, TStatus};
use skep_queue::{Effort, Sight, Stage, Verdict};

use super::status::share_read;
use super::{Known, Operation};
use crate::history::{Details, Failure, Place, Query, QueryDetail, State, Step};
use crate::monitor::{milliseconds, timestamp};
use crate::secrets::{MASK, Masked, step_before_secrets};

/// Of the texts of a statement that is still open, in bytes.
const MAX_DETAIL_SIZE: usize = 1 << 20;
/// Of a session's temporary views. More would take too long to search for each statement, and is taken to hold a secret.
const MAX_SEARCHED_SIZE: usize = 64 << 10;

/// How a statement has ended. Unlike the operation's state, it stays when the client closes the operation.
pub struct Ending {
    pub state: State,
    pub failure: Option<TStatus>,
    after: Duration,
}

impl Operation {
    /// Makes a change that may end the statement. Whoever sees that end finds it in the history and the metrics too.
    pub(super) fn advance(&self, change: impl FnOnce(&mut Known)) {
        let mut end = None;
        self.known.send_modify(|known| {
            change(known);
            if known.has_ended {
                end = self.note_end(known);
            }
        });
        end.into_iter().for_each(|(state, after)| self.log_end(state, after));
    }

    /// For a gateway that stops.
    pub fn end_as_it_stands(&self) {
        self.known.send_modify(|known| _ = self.note_end(known));
        self.audit();
    }

    /// `None` unless this is the first word of the end of a listed statement.
    fn note_end(&self, known: &mut Known) -> Option<(State, Duration)> {
        if known.ending.is_some() {
            return None;
        }
        let failure = known.late_failure.as_ref().or(known.failure.as_ref());
        let state = match known.state {
            _ if known.has_ended && failure.is_none() => State::Finished,
            TOperationState::CANCELED_STATE => State::Cancelled,
            TOperationState::TIMEDOUT_STATE => State::TimedOut,
            TOperationState::ERROR_STATE | TOperationState::FINISHED_STATE if failure.is_some() => State::Failed,
            _ => State::Closed,
        };
        let after = self.started.elapsed();
        known.ending = Some(Ending { state, failure: failure.filter(|_| state != State::Closed).cloned(), after });
        let this = self.this.upgrade().filter(|_| self.request.is_listed)?;
        self.gateway.monitor.count(state, known.took.unwrap_or(after), known.effort());
        self.gateway.history.add(this, self.size(known));
        Some((state, after))
    }

    fn log_end(&self, state: State, after: Duration) {
        let (user, session) = (self.session.terms.owner.user.0.as_str(), self.session.id);
        let (query, duration_ms, name) = (self.id, milliseconds(after), state.name());
        if state != State::Finished || after >= SLOW_STATEMENT {
            tracing::info!(%query, %session, user, state = name, duration_ms, "A statement has ended");
        } else {
            tracing::debug!(%query, %session, user, state = name, duration_ms, "A statement has ended");
        }
    }

    /// Roughly what it takes up in memory.
    fn size(&self, known: &Known) -> usize {
        let entries = self.session_state.settings.iter().chain(&self.session_state.temporaries);
        let texts = entries.flat_map(|(key, value)| [key, value]).chain(&known.log);
        let texts = texts.chain(known.plan.iter().map(|step| &step.detail));
        // Its variables can make it far longer than the request.
        let texts = texts.chain(self.masked.get().map(|masked| &masked.text));
        let result = known.whole_result.as_ref().map_or(0, |result| result.page.len());
        size_of::<Self>()
            + size_of::<Known>()
            + self.request.payload.len()
            + result
            + texts.map(String::len).sum::<usize>()
    }

    pub fn is_listed(&self) -> bool {
        self.request.is_listed
    }

    pub fn is_active(&self) -> bool {
        self.known.borrow().ending.is_none()
    }

    pub fn place_in_history(&self) -> Place {
        let created = self.started_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Place { created: created.as_micros() as i64, id: self.id }
    }

    /// `sight` is what the queue knows of it.
    pub fn state(&self, sight: Option<&Sight>) -> State {
        self.known.borrow().state(sight)
    }

    /// `None` while it is active.
    pub fn duration(&self) -> Option<Duration> {
        self.known.borrow().ending.as_ref().map(|ending| ending.after)
    }

    pub fn detail(&self) -> QueryDetail {
        let sights = if self.is_active() { self.gateway.pool.desk.sights() } else { Vec::new() };
        // In this order, so that the log and plan of one that is shown as ended are its last.
        let query = self.summary(sights.iter().find(|sight| sight.operation == self.id.as_bytes()));
        QueryDetail::new(query.within(MAX_DETAIL_SIZE), self.details().within(MAX_DETAIL_SIZE))
    }

    pub fn summary(&self, sight: Option<&Sight>) -> Query {
        // Before the borrow, for which every report would wait.
        let masked = self.masked();
        let known = self.known.borrow();
        let (state, ending) = (known.state(sight), known.ending.as_ref());
        let (sight, usage, progress) =
            (sight.filter(|_| ending.is_none()), known.usage.as_ref(), known.progress.as_ref());
        Query {
            id: self.id.to_string(),
            session: self.session.id.to_string(),
            user: self.session.terms.owner.user.0.clone(),
            database: self.session_state.database.clone(),
            engine_id: known.engine,
            resource_group: usage.map(|usage| &usage.resource_group).or(sight.map(|sight| &sight.group)).cloned(),
            state,
            queue_place: sight.and_then(|sight| match (sight.standing.stage, sight.standing.verdict) {
                (Stage::Queued(wait), _) | (_, Verdict::Suspended(wait)) => Some(wait.place),
                _ => None,
            }),
            statement: masked.text_after(state == State::Failed).into_owned(),
            created: timestamp(self.started_at),
            ended: ending.map(|ending| timestamp(self.started_at + ending.after)),
            duration_ms: milliseconds(ending.map_or_else(|| self.started.elapsed(), |ending| ending.after)),
            cpu_ms: usage.map(|usage| usage.cpu_micros as f64 / 1000.0),
            progress: match state {
                State::Finished => Some(1.0),
                _ => progress.filter(|progress| progress.rows_expected > 0).map(share_read),
            },
            rows_read: progress.map(|progress| progress.rows_read),
            bytes_read: progress.map(|progress| progress.bytes_read),
            rows: known.result_rows,
            modified_rows: known.modified_rows.filter(|rows| *rows >= 0),
            has_result: known.has_result_set,
            memory_bytes: sight.map(|sight| sight.usage.memory),
            peak_memory_bytes: usage.map(|usage| usage.peak_memory),
            spilled_bytes: usage.map(|usage| usage.spilled_bytes),
            error: ending.and_then(|ending| ending.failure.as_ref()).map(|failure| Failure {
                message: masked.hidden.scrub(failure.message()),
                sql_state: failure.sql_state.clone(),
            }),
        }
    }

    /// A plan has literals without their quotes and escapes, or folded into others, so a secret cannot be found there.
    fn may_plan_a_secret(&self) -> bool {
        let (Masked { text, uses_secret, .. }, views) = (self.masked(), &self.session_state.temporaries);
        *uses_secret
            || text.contains(MASK)
            || views.values().map(String::len).sum::<usize>() > MAX_SEARCHED_SIZE
            || views.values().any(|definition| step_before_secrets(definition) != *definition)
    }

    pub fn details(&self) -> Details {
        let (hidden, has_plan) = (&self.masked().hidden, !self.known.borrow().plan.is_empty());
        let is_bare = has_plan && self.may_plan_a_secret();
        let step = |PlanStep { depth, name, detail, rows, micros }: &PlanStep| Step {
            depth: *depth,
            name: name.clone(),
            detail: if is_bare { String::new() } else { step_before_secrets(&hidden.scrub(detail)) },
            rows: *rows,
            time_ms: micros.map(|micros| micros as f64 / 1000.0),
        };
        let known = self.known.borrow();
        Details {
            log: known.log.iter().map(|line| hidden.scrub(line)).collect(),
            steps: known.plan.iter().map(step).collect(),
        }
    }
}

impl Known {
    fn state(&self, sight: Option<&Sight>) -> State {
        match (&self.ending, sight.map(|sight| (sight.standing.stage, sight.standing.verdict))) {
            (Some(ending), _) => ending.state,
            _ if self.is_streaming() => State::Streaming,
            (_, Some((Stage::Queued(_), _))) => State::Queued,
            (_, Some((_, Verdict::Suspended(_)))) => State::Suspended,
            // It waits for an engine.
            (_, None) if self.placement.is_none() => State::Queued,
            _ => State::Running,
        }
    }

    fn effort(&self) -> Effort {
        let (usage, progress) = (self.usage.as_ref(), self.progress.as_ref());
        Effort {
            cpu: Duration::from_micros(usage.map_or(0, |usage| usage.cpu_micros as u64)),
            rows_read: progress.map_or(0, |progress| progress.rows_read as u64),
            bytes_read: progress.map_or(0, |progress| progress.bytes_read as u64),
            bytes_spilled: usage.map_or(0, |usage| usage.spilled_bytes as u64),
        }
    }
}
