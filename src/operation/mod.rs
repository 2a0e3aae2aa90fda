//! The gateway's side of an operation: all that clients ask about it, kept in memory, apart from its rows.

mod audit;
mod driver;
mod fetch;
mod site;
mod status;

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use skep_idl::Method;
use skep_idl::link::{Progress, Report, SessionState, WholeResult};
use skep_idl::tcli::{THandleIdentifier, TOperationHandle, TOperationState, TOperationType, TStatus, TTableSchema};
use subtle::ConstantTimeEq;
use tokio::sync::{OnceCell, watch};
use uuid::Uuid;

use self::fetch::Cursor;
use self::site::Placement;
use crate::command::Command;
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::pool::Lease;
use crate::secrets::Masked;
use crate::session::{Activity, Caller, Session};

/// The newest lines of an operation's log that are kept.
const MAX_LOG_LINES: usize = 2000;

/// The call that starts an operation.
pub struct Request {
    pub method: Method,
    /// The request struct, which goes to the worker as it came.
    pub payload: Bytes,
    /// Settings for this operation alone.
    pub overlay: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    pub command: Command,
}

impl Request {
    pub fn statement(sql: &str, payload: Bytes, overlay: BTreeMap<String, String>, timeout: Option<Duration>) -> Self {
        Self { method: Method::ExecuteStatement, payload, overlay, timeout, command: Command::of(sql) }
    }

    pub fn metadata(method: Method, payload: Bytes) -> Self {
        Self { method, payload, overlay: BTreeMap::new(), timeout: None, command: Command::Browse }
    }
}

pub struct Operation {
    pub id: Uuid,
    secret: Uuid,
    pub session: Arc<Session>,
    pub activity: Activity,
    gateway: Arc<Gateway>,
    request: Request,
    peer: IpAddr,
    /// The login that started it, unless that is the session's user.
    proxy: Option<String>,
    masked: OnceLock<Masked>,
    is_audited: AtomicBool,
    /// As it was at the start, so that a second run means the same as the first.
    session_state: SessionState,
    started: Instant,
    started_at: SystemTime,
    known: watch::Sender<Known>,
    /// What came of making the statement's changes to its session, which several reports may bring.
    changed: OnceCell<Option<TStatus>>,
    /// Held for the whole of a fetch.
    cursor: tokio::sync::Mutex<Cursor>,
}

/// What the reports from its site have said so far.
struct Known {
    state: TOperationState,
    is_kind_known: bool,
    has_result_set: bool,
    writes: bool,
    /// Whether the worker has stopped working on it.
    has_ended: bool,
    /// Whether the client has had all that there is: the last row, or else the outcome.
    is_delivered: bool,
    failure: Option<TStatus>,
    took: Option<Duration>,
    progress: Option<Progress>,
    schema: Option<TTableSchema>,
    whole_result: Option<WholeResult>,
    modified_rows: Option<i64>,
    /// As many as its engine has made so far.
    result_rows: Option<i64>,
    foreign_engine: Option<String>,
    log: VecDeque<String>,
    log_cursor: usize,
    placement: Option<Placement>,
    attempts: usize,
}

impl Operation {
    pub fn new(gateway: Arc<Gateway>, caller: &Caller, session: Arc<Session>, mut request: Request) -> Self {
        let mut session_state = session.state();
        session_state.settings.append(&mut request.overlay);
        let known = Known {
            state: TOperationState::RUNNING_STATE,
            is_kind_known: false,
            has_result_set: false,
            writes: false,
            has_ended: false,
            is_delivered: false,
            failure: None,
            took: None,
            progress: None,
            schema: None,
            whole_result: None,
            modified_rows: None,
            result_rows: None,
            foreign_engine: None,
            log: VecDeque::new(),
            log_cursor: 0,
            placement: None,
            attempts: 0,
        };
        Self {
            id: Uuid::new_v4(),
            secret: Uuid::new_v4(),
            peer: caller.peer,
            proxy: caller.proxy_for(&session.terms.owner.user.0).map(str::to_owned),
            masked: OnceLock::new(),
            is_audited: AtomicBool::new(false),
            session,
            activity: Activity::now(),
            gateway,
            request,
            session_state,
            started: Instant::now(),
            started_at: SystemTime::now(),
            known: watch::Sender::new(known),
            changed: OnceCell::new(),
            cursor: tokio::sync::Mutex::default(),
        }
    }

    pub fn handle(&self) -> TOperationHandle {
        let operation_type = match self.request.method {
            Method::GetTypeInfo => TOperationType::GET_TYPE_INFO,
            Method::GetCatalogs => TOperationType::GET_CATALOGS,
            Method::GetSchemas => TOperationType::GET_SCHEMAS,
            Method::GetTables => TOperationType::GET_TABLES,
            Method::GetTableTypes => TOperationType::GET_TABLE_TYPES,
            Method::GetColumns => TOperationType::GET_COLUMNS,
            Method::GetFunctions | Method::GetPrimaryKeys | Method::GetCrossReference => TOperationType::GET_FUNCTIONS,
            _ => TOperationType::EXECUTE_STATEMENT,
        };
        let id = THandleIdentifier::from_uuids(self.id, self.secret);
        TOperationHandle::new(id, operation_type, self.known.borrow().has_result_set, None)
    }

    pub fn is_opened_by(&self, handle: &THandleIdentifier) -> bool {
        handle.secret.ct_eq(self.secret.as_bytes()).into()
    }

    pub fn is_delivered(&self) -> bool {
        self.known.borrow().is_delivered
    }

    /// The client has been told the operation's state.
    pub fn note_told(&self) {
        self.known.send_if_modified(|known| {
            known.is_delivered |= known.is_stopped() || known.state.is_terminal() && !known.has_result_set;
            false
        });
    }

    pub fn touch(&self) {
        self.activity.touch();
        self.session.activity.touch();
    }

    /// Whether it is running, or a fetch is waiting on it.
    pub fn is_busy(&self) -> bool {
        !self.known.borrow().state.is_terminal() || self.cursor.try_lock().is_err()
    }

    /// Waits until the operation has finished, or has failed.
    pub async fn outcome(&self) -> Result<()> {
        let mut known = self.known.subscribe();
        let known = known.wait_for(|known| known.state.is_terminal()).await.map_err(|_| Error::InvalidOperation)?;
        known
            .failure
            .clone()
            .filter(|_| known.state != TOperationState::FINISHED_STATE)
            .map_or(Ok(()), |f| Err(f.into()))
    }

    pub async fn schema(&self) -> Result<TTableSchema> {
        self.outcome().await?;
        Ok(self.known.borrow().schema.clone().unwrap_or_else(|| TTableSchema::new(Vec::new())))
    }

    pub fn close(&self) {
        self.stop(TOperationState::CLOSED_STATE, Error::InvalidOperation.into());
    }

    /// For one that is never started.
    pub fn refuse(&self, error: Error) -> Error {
        let failure = TStatus::from(error);
        self.stop(TOperationState::ERROR_STATE, failure.clone());
        failure.into()
    }

    fn time_left(&self) -> Option<Duration> {
        self.request.timeout.map(|limit| limit.saturating_sub(self.started.elapsed()))
    }

    fn log(&self, line: String) {
        self.known.send_modify(|known| known.log(line));
    }

    /// For a client that must not wait until a foreign engine can say. If there prove to be none, the result is empty.
    fn presume_rows(&self) {
        self.known.send_modify(|known| (known.is_kind_known, known.has_result_set) = (true, true));
    }

    /// Takes in a report, and returns its state. Reports come over several connections, so one may be out of date.
    async fn absorb(&self, mut report: Report) -> TOperationState {
        let state = report.state;
        // A worker's log repeats the error.
        if report.failure.is_some() {
            report.log.iter_mut().for_each(|line| *line = self.masked().secrets.scrub(line));
        }
        if !report.changes.is_empty() && !self.known.borrow().is_stopped() {
            let change =
                || async { self.gateway.sessions.change(&self.session, &report.changes).await.err().map(Into::into) };
            if let Some(failure) = self.changed.get_or_init(change).await {
                (report.state, report.failure) = (TOperationState::ERROR_STATE, Some(failure.clone()));
            }
        }
        let mut stop = None;
        self.known.send_modify(|known| stop = known.absorb(report, self.started.elapsed()));
        if let Some((state, failure)) = stop {
            self.stop(state, failure);
        }
        self.audit();
        state
    }

    /// Ends the operation without success, unless it has ended so already, and lets go of its worker.
    fn stop(&self, state: TOperationState, failure: TStatus) {
        let failure = if state == TOperationState::ERROR_STATE { self.without_secrets(failure) } else { failure };
        self.known.send_modify(|known| {
            if !known.is_stopped() {
                (known.state, known.failure, known.has_ended) = (state, Some(failure), true);
                known.took.get_or_insert(self.started.elapsed());
            }
            known.placement = None;
        });
        self.audit();
    }
}

impl Known {
    /// Returns the state and failure to stop with, if there are any.
    fn absorb(&mut self, report: Report, elapsed: Duration) -> Option<(TOperationState, TStatus)> {
        report.log.into_iter().for_each(|line| self.log(line));
        (self.progress, self.result_rows) = (report.progress, self.result_rows.max(report.result_rows));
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
        self.has_ended |= report.ended;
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

    fn note_all_fetched(&mut self) {
        self.is_delivered = true;
        self.placement.iter_mut().for_each(|placement| placement.lease = None);
    }

    fn is_stopped(&self) -> bool {
        self.failure.is_some()
    }

    fn log(&mut self, line: String) {
        if self.log.len() == MAX_LOG_LINES {
            self.log.pop_front();
            self.log_cursor = self.log_cursor.saturating_sub(1);
        }
        self.log.push_back(line);
    }
}
