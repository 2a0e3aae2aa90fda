//! What others may see of an operation: its line in the audit log, and its text and errors without their secrets.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use skep_idl::tcli::{TExecuteStatementReq, TStatus};
use skep_idl::{Method, decode};
use tokio::task::block_in_place;

use super::Operation;
use super::record::Ending;
use crate::audit::{Entry, Event, Outcome};
use crate::command::Command;
use crate::error::DENIED_STATE;
use crate::history::State;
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

    /// Worked out only when it is needed. While the audit log is off, that is after most statements have ended.
    pub(super) fn masked(&self) -> &Masked {
        self.masked.get().unwrap_or_else(|| {
            self.read_text(|sql| {
                // The gateway's own statements take no variables.
                let expands = !matches!(self.request.command, Command::Inspect(_));
                let mask = if expands { Masked::expanded } else { Masked::as_written };
                self.masked.get_or_init(|| mask(sql, &self.session_state.settings))
            })
        })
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
    pub fn without_secrets(&self, mut failure: TStatus) -> TStatus {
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
        if !self.gateway.audit.is_on() || self.is_active() || self.is_audited.swap(true, SeqCst) {
            return;
        }
        let (masked, known) = (self.masked(), self.known.borrow());
        let Some(Ending { state, failure, .. }) = &known.ending else { return };
        let failure = failure.as_ref().filter(|_| *state == State::Failed);
        let outcome = match state {
            State::Finished => Outcome::Ok,
            State::Cancelled => Outcome::Cancelled,
            State::TimedOut => Outcome::TimedOut,
            _ if failure.is_some_and(|failure| failure.sql_state.as_deref() == Some(DENIED_STATE)) => Outcome::Denied,
            State::Failed => Outcome::Failed,
            _ => Outcome::Closed,
        };
        let text = masked.text_after(matches!(outcome, Outcome::Failed));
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
            text: Some(&text),
            error: failure.map(|failure| masked.hidden.scrub(failure.message())).as_deref(),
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
