//! GetOperationStatus, answered from memory: hive-jdbc 2.3 calls it once for every row that it reads.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use skep_idl::link::Progress;
use skep_idl::tcli::*;
use uuid::Uuid;

use super::{Known, Operation};
use crate::command::Command;
use crate::session::Session;

// How long a call waits for the operation to end. JDBC polls with no sleep, but its cancel and log calls wait behind
// the poll. The older Python clients sleep between polls, dbt for five seconds.
const POLL_FOR_PROGRESS_BAR: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(1);
const POLL_BEFORE_V10: Duration = Duration::from_secs(5);

const PROGRESS_SETTING: &str = "hive.server2.in.place.progress";

/// An operation that an engine is still working on.
pub struct Process {
    pub id: Uuid,
    pub session: Arc<Session>,
    pub database: String,
    pub engine: Option<u64>,
    pub state: &'static str,
    pub elapsed: Duration,
    pub rows_read: Option<i64>,
    pub statement: String,
}

impl Operation {
    pub fn as_process(&self) -> Option<Process> {
        if self.known.borrow().has_ended || matches!(self.request.command, Command::Inspect(_)) {
            return None;
        }
        // Before the borrow, for which every report would wait.
        let statement = format!("{:.1000}", self.masked().text);
        let known = self.known.borrow();
        let engine = known.placement.as_ref().and_then(|placement| Some(placement.lease.as_ref()?.id));
        Some(Process {
            id: self.id,
            session: Arc::clone(&self.session),
            database: self.session_state.database.clone(),
            engine,
            state: match engine {
                None => "waiting",
                Some(_) if known.state.is_terminal() => "streaming",
                Some(_) => "running",
            },
            elapsed: self.started.elapsed(),
            rows_read: known.progress.as_ref().map(|progress| progress.rows_read),
            statement,
        })
    }

    pub async fn status(&self, wants_progress: bool) -> TGetOperationStatusResp {
        if !self.known.borrow().state.is_terminal() {
            let wait = match self.session.terms.protocol >= TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V10 {
                true if wants_progress => POLL_FOR_PROGRESS_BAR,
                true => POLL,
                false => POLL_BEFORE_V10,
            };
            let _ = tokio::time::timeout(wait, self.outcome()).await;
        }
        self.note_told();
        let known = self.known.borrow();
        let failure = known.failure.clone().unwrap_or_else(TStatus::success);
        TGetOperationStatusResp {
            status: TStatus::success(),
            operation_state: Some(known.state),
            sql_state: failure.sql_state,
            error_code: failure.error_code,
            error_message: failure.error_message,
            task_status: None,
            operation_started: Some(epoch_millis(self.started_at)),
            operation_completed: known.took.map(|took| epoch_millis(self.started_at + took)),
            has_result_set: Some(known.has_result_set),
            progress_update_response: wants_progress.then(|| self.progress_bar(&known)),
            num_modified_rows: Some(known.modified_rows.unwrap_or(-1)),
        }
    }

    fn progress_bar(&self, known: &Known) -> TProgressUpdateResp {
        let start = epoch_millis(self.started_at);
        let is_off =
            self.session_state.settings.get(PROGRESS_SETTING).is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let was_quick = known.took.is_some_and(|took| took < POLL_FOR_PROGRESS_BAR);
        let Some(progress @ Progress { rows_read, bytes_read, rows_expected }) =
            known.progress.as_ref().filter(|_| !is_off && !was_quick)
        else {
            return TProgressUpdateResp::new(
                Vec::new(),
                Vec::new(),
                0.0.into(),
                TJobExecutionStatus::NOT_AVAILABLE,
                String::new(),
                start,
            );
        };

        let read = share_read(progress);
        let (share, status, word) = match known.state {
            TOperationState::FINISHED_STATE => (1.0, TJobExecutionStatus::COMPLETE, "SUCCEEDED"),
            state if state.is_terminal() => (read, TJobExecutionStatus::COMPLETE, "STOPPED"),
            _ => (read, TJobExecutionStatus::IN_PROGRESS, "RUNNING"),
        };
        // beeline formats exactly nine cells, in columns of fixed width.
        let header = ["STAGE", "MODE", "STATUS", "TOTAL", "ROWS READ", "", "BYTES", "", ""].map(str::to_owned);
        let bytes = ByteSize(*bytes_read as u64).display().iec_short().to_string();
        let row = ["Scan", "native", word, &rounded(*rows_expected), &rounded(*rows_read), "", &bytes, "", ""]
            .map(str::to_owned);
        TProgressUpdateResp::new(header.into(), vec![row.into()], share.into(), status, "INPUT READ".into(), start)
    }
}

/// Of the input. Work remains after the last row, so it stops short of all.
pub(super) fn share_read(progress: &Progress) -> f64 {
    (progress.rows_read as f64 / progress.rows_expected.max(1) as f64).min(0.99)
}

/// At most five characters, such as `6.0M`.
fn rounded(count: i64) -> String {
    let units = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "")];
    match units.into_iter().find(|(size, _)| count as f64 >= *size) {
        Some((_, "")) => format!("{}K", count / 1000),
        Some((size, unit)) => format!("{:.*}{unit}", usize::from((count as f64) < 99.0 * size), count as f64 / size),
        None => count.to_string(),
    }
}

fn epoch_millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
