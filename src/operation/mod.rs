//! The gateway's side of an operation: all that clients ask about it, kept in memory, apart from its rows.

mod audit;
mod driver;
mod fetch;
mod known;
mod record;
mod site;
mod status;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use skep_idl::link::{ArrowFormat, Report, SessionState};
use skep_idl::tcli::{
    THandleIdentifier, TOperationHandle, TOperationState, TOperationType, TProtocolVersion, TStatus, TTableSchema,
};
use skep_idl::{Method, result_format};
use subtle::ConstantTimeEq;
use tokio::sync::{OnceCell, watch};
use uuid::Uuid;

use self::fetch::Cursor;
use self::known::Known;
pub use self::status::Process;
use crate::command::Command;
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::secrets::Masked;
use crate::session::{Activity, Caller, Session};

/// Only a worker heeds it. The error is for a bad setting.
type WantedFormat = std::result::Result<Option<ArrowFormat>, String>;

/// The call that starts an operation.
pub struct Request {
    pub method: Method,
    /// The request struct, which goes to the worker as it came.
    pub payload: Bytes,
    /// Settings for this operation alone.
    pub overlay: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    pub command: Command,
    /// Whether it is among the queries that users see, and that the metrics count.
    is_listed: bool,
    /// Whether its pages go to a client as they are, so that the client may choose their format.
    has_choice_of_format: bool,
}

impl Request {
    pub fn statement(sql: &str, payload: Bytes, overlay: BTreeMap<String, String>, timeout: Option<Duration>) -> Self {
        Self {
            method: Method::ExecuteStatement,
            payload,
            overlay,
            timeout,
            command: Command::of(sql),
            is_listed: true,
            has_choice_of_format: false,
        }
    }

    pub fn metadata(method: Method, payload: Bytes) -> Self {
        Self {
            method,
            payload,
            overlay: BTreeMap::new(),
            timeout: None,
            command: Command::Browse,
            is_listed: false,
            has_choice_of_format: false,
        }
    }

    /// For a statement that the gateway has made up itself.
    pub fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    /// For a statement that came by Thrift.
    pub fn with_choice_of_format(self) -> Self {
        Self { has_choice_of_format: true, ..self }
    }

    fn take_format(&mut self, session: &SessionState, protocol: TProtocolVersion) -> WantedFormat {
        if !self.has_choice_of_format {
            return Ok(None);
        }
        match result_format::take_choice(&mut self.overlay, &session.settings) {
            // These are how a user finds and mends the setting.
            Err(_)
                if matches!(
                    self.command,
                    Command::Set { .. } | Command::Reset { .. } | Command::ShowSettings { .. }
                ) =>
            {
                Ok(None)
            }
            // Arrow travels in a column, and older versions have none.
            Ok(_) if protocol < TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V6 => Ok(None),
            choice => choice,
        }
    }
}

pub struct Operation {
    pub id: Uuid,
    secret: Uuid,
    pub session: Arc<Session>,
    pub activity: Activity,
    this: Weak<Self>,
    gateway: Arc<Gateway>,
    request: Request,
    peer: IpAddr,
    /// The login that started it, unless that is the session's user.
    proxy: Option<String>,
    masked: OnceLock<Masked>,
    is_audited: AtomicBool,
    /// As it was at the start, so that a second run means the same as the first.
    session_state: SessionState,
    wanted_format: WantedFormat,
    started: Instant,
    started_at: SystemTime,
    known: watch::Sender<Known>,
    /// What came of making the statement's changes to its session, which several reports may bring.
    changed: OnceCell<Option<TStatus>>,
    /// Held for the whole of a fetch.
    cursor: tokio::sync::Mutex<Cursor>,
}

impl Operation {
    pub fn new(gateway: Arc<Gateway>, caller: &Caller, session: Arc<Session>, mut request: Request) -> Arc<Self> {
        let mut session_state = session.state();
        let wanted_format = request.take_format(&session_state, session.terms.protocol);
        session_state.settings.append(&mut request.overlay);
        Arc::new_cyclic(|this| Self {
            id: Uuid::new_v4(),
            this: Weak::clone(this),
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
            wanted_format,
            started: Instant::now(),
            started_at: SystemTime::now(),
            known: watch::Sender::new(Known::new()),
            changed: OnceCell::new(),
            cursor: tokio::sync::Mutex::default(),
        })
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

    /// That of its pages, once it has finished.
    pub fn format(&self) -> Option<ArrowFormat> {
        let known = self.known.borrow();
        known.schema.as_ref().and(known.format.clone())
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
        self.advance(|known| stop = known.absorb(report, self.started.elapsed()));
        if let Some((state, failure)) = stop {
            self.stop(state, failure);
        }
        self.audit();
        state
    }

    /// Ends the operation without success, unless it has ended so already, and lets go of its worker.
    fn stop(&self, state: TOperationState, failure: TStatus) {
        let failure = if state == TOperationState::ERROR_STATE { self.without_secrets(failure) } else { failure };
        self.advance(|known| {
            if !known.is_stopped() {
                (known.state, known.failure, known.has_ended) = (state, Some(failure), true);
                known.took.get_or_insert(self.started.elapsed());
            }
            known.placement = None;
        });
        self.audit();
    }
}
