//! What others may see of an operation: its line in the audit log, and its text and errors without their secrets.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use skep_idl::tcli::{TExecuteStatementReq, TOperationState, TStatus};
use skep_idl::{Method, decode};
use tokio::task::block_in_place;

use super::Operation;
use crate::audit::{Entry, Event, Outcome};
use crate::command::Command;
use crate::error::DENIED_STATE;
use crate::pool::NATIVE;
use crate::secrets::Masked;

/// Of a statement and its settings, in bytes.
const MAX_QUICK_SIZE: usize = 16 << 10;

impl Operation {
    /// The statement as the client sent it, or the name of a metadata call.
    pub(super) fn text(&self) -> String {
        let statement = (self.request.method == Method::ExecuteStatement)
            .then(|| decode::<TExecuteStatementReq>(&self.request.payload));
        statement
            .and_then(Result::ok)
            .map_or_else(|| self.request.method.name().to_owned(), |request| request.statement)
    }

    /// Worked out only when it is needed, which it is not for most statements while the audit log is off.
    pub(super) fn masked(&self) -> &Masked {
        self.masked.get().unwrap_or_else(|| {
            self.read_text(|sql| {
                // The gateway's own statements take no variables.
                let expands = self.is_watched() && !matches!(self.request.command, Command::Inspect(_));
                let mask = if expands { Masked::expanded } else { Masked::as_written };
                self.masked.get_or_init(|| mask(sql, &self.session_state.settings))
            })
        })
    }

    /// With no logins and no audit log, the gateway has no need to know what a statement's variables make of it.
    fn is_watched(&self) -> bool {
        self.gateway.config.auth.is_on() || self.gateway.audit.is_on()
    }

    /// If that could take long, the runtime first moves this thread's other tasks to another.
    pub(super) fn read_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        let sql = self.text();
        let settings: usize = self.session_state.settings.iter().map(|(key, value)| key.len() + value.len()).sum();
        if sql.len() + settings > MAX_QUICK_SIZE || sql.contains("${") {
            block_in_place(|| read(&sql))
        } else {
            read(&sql)
        }
    }

    /// Clients log their errors, and Hue keeps them.
    pub(super) fn without_secrets(&self, mut failure: TStatus) -> TStatus {
        let secrets = &self.masked().secrets;
        failure.error_message = failure.error_message.map(|text| secrets.scrub(&text));
        for line in failure.info_messages.iter_mut().flatten() {
            let span = message_in(line);
            line.replace_range(span.clone(), &secrets.scrub(&line[span]));
        }
        failure
    }

    /// Writes the operation's one line, if it has ended.
    pub(super) fn audit(&self) {
        if self.gateway.audit.is_on() && self.known.borrow().has_ended {
            self.audit_as_it_stands();
        }
    }

    pub fn audit_as_it_stands(&self) {
        if !self.gateway.audit.is_on() || self.is_audited.swap(true, SeqCst) {
            return;
        }
        let (Masked { text, secrets, hidden, uses_secret }, known) = (self.masked(), self.known.borrow());
        let outcome = match (known.state, &known.failure) {
            (_, None) if known.has_ended => Outcome::Ok,
            (_, None) | (TOperationState::CLOSED_STATE, _) => Outcome::Closed,
            (TOperationState::CANCELED_STATE, _) => Outcome::Cancelled,
            (TOperationState::TIMEDOUT_STATE, _) => Outcome::TimedOut,
            (_, Some(failure)) if failure.sql_state.as_deref() == Some(DENIED_STATE) => Outcome::Denied,
            (_, Some(_)) => Outcome::Failed,
        };
        // A secret that stands outside quotes is taken for a name, and the statement fails over it.
        let scrubbed = (*uses_secret && matches!(outcome, Outcome::Failed)).then(|| secrets.scrub(text));
        let failure = known.failure.as_ref().filter(|_| known.state == TOperationState::ERROR_STATE);
        self.gateway.audit.record(Entry {
            event: if self.request.method == Method::ExecuteStatement { Event::Statement } else { Event::Metadata },
            outcome,
            user: Some(&self.session.terms.owner.user.0),
            login: self.proxy.as_deref(),
            address: Some(self.peer),
            session: Some(self.session.id),
            operation: Some(self.id),
            engine: Some(known.foreign_engine.as_deref().unwrap_or(NATIVE)),
            database: Some(&self.session_state.database),
            text: Some(scrubbed.as_ref().unwrap_or(text)),
            error: failure.map(|failure| hidden.scrub(failure.message())).as_deref(),
            duration_ms: Some(self.started.elapsed().as_millis()),
            rows: known.modified_rows.or(known.result_rows),
            ..Entry::default()
        });
    }
}

/// hive-jdbc parses each line of a trace, as `*class:message:number:number` or as `class:file:method:number`.
fn message_in(line: &str) -> Range<usize> {
    let before_number = |text: &str| text.rfind(':').filter(|colon| text[colon + 1..].parse::<i32>().is_ok());
    let Some(last) = before_number(line) else { return 0..line.len() };
    match (line.find(':'), before_number(&line[..last])) {
        (Some(first), Some(end)) if line.starts_with('*') && first < end => first + 1..end,
        _ => 0..last,
    }
}
