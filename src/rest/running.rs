//! An operation that a request has started, in the same way as a Thrift call does. It ends when it is dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use axum::http::StatusCode;
use futures::FutureExt;
use skep_idl::PROXY_USER_KEY;
use skep_idl::tcli::TProtocolVersion;
use skep_metastore::syncs::Scalar;
use tokio::time::timeout;
use uuid::Uuid;

use super::reader::{Page, Reader};
use super::{Actor, Refusal, Result};
use crate::error::Error;
use crate::gateway::Gateway;
use crate::operation::{Operation, Request};
use crate::rows::Column;
use crate::service::settings;
use crate::session::{Activity, DEFAULT_FETCH_SIZE, Session, Terms, now};

/// An engine may be slow to start or to answer, and the client needs the id by which to cancel.
const START_PATIENCE: Duration = Duration::from_secs(1);
/// That of [`Error::Limit`].
const LIMIT_STATE: &str = "53000";

/// Where an operation runs.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    /// With none, the operation has a session of its own, of which the metastore keeps no record.
    #[serde(skip)]
    pub session: Option<String>,
    pub database: Option<String>,
    pub settings: BTreeMap<String, Scalar>,
}

pub struct Running {
    pub operation: Arc<Operation>,
    gateway: Arc<Gateway>,
    has_own_session: bool,
    reader: Reader,
    /// The operation's own activity also counts its running.
    asked: Activity,
    /// Whether the latest page named a next. The operation cannot tell, as the reader is ahead of the client.
    has_next: AtomicBool,
}

impl Running {
    pub async fn start(actor: &Actor, context: Context, mut request: Request) -> Result<Self> {
        let actor = actor.clone();
        // In a task of its own, which drops the result if the client has hung up, and leaves nothing half made.
        let task = tokio::spawn(async move {
            let Actor { gateway, caller, .. } = &actor;
            let has_own_session = context.session.is_none();
            let (session, database) = match context.session.clone() {
                None => (actor.open_session(Uuid::new_v4(), context).await?, None),
                Some(id) => {
                    request.overlay = actor.settings(context.settings)?;
                    (actor.session(&id).await?, context.database)
                }
            };
            let _turn = if database.is_some() { Some(session.database_turn.lock().await) } else { None };
            gateway.use_database(caller, &session, database).await.map_err(not_admitted)?;
            let admitted = gateway.admit_operation(caller, Arc::clone(&session), request);
            if admitted.is_err() && has_own_session {
                gateway.drop_session(&session);
            }
            let (operation, gateway) = (admitted.map_err(not_admitted)?, Arc::clone(gateway));
            let reader = Reader::new(Arc::clone(&operation));
            let (asked, has_next) = (Activity::now(), AtomicBool::new(false));
            Ok::<_, Refusal>(Self { operation, gateway, has_own_session, reader, asked, has_next })
        });
        let running = task.await??;
        let operation = Arc::clone(&running.operation);
        let _ = timeout(START_PATIENCE, tokio::spawn(async move { operation.start().await })).await;
        Ok(running)
    }

    /// Waits until they are known. A statement with no result has none.
    pub async fn columns(&self) -> Result<Vec<Column>> {
        let schema = self.reader.schema().await;
        self.note_call();
        schema.map(Column::all_of).map_err(|error| self.failure(error))
    }

    pub async fn page(&self, offset: u64, limit: usize) -> Result<Page> {
        let page = self.reader.page(offset, limit).await;
        self.has_next.store(page.as_ref().is_ok_and(|page| page.next.is_some()), SeqCst);
        self.note_call();
        page.map_err(|error| self.failure(error))
    }

    /// Whether it has ended, and has no rows left to give.
    pub fn is_spent(&self) -> bool {
        let operation = &self.operation;
        let is_partly_read = self.has_next.load(SeqCst) && matches!(operation.outcome().now_or_never(), Some(Ok(())));
        !operation.is_busy() && !is_partly_read && (operation.is_delivered() || !operation.handle().has_result_set)
    }

    pub fn note_call(&self) {
        self.asked.touch();
        self.operation.touch();
        self.operation.note_told();
    }

    pub fn idle_time(&self) -> Duration {
        if self.reader.is_in_use() { Duration::ZERO } else { self.asked.idle_time() }
    }

    /// Whether it has been closed from outside, as with its session.
    pub fn is_closed(&self) -> bool {
        self.gateway.operation_by_id(self.operation.id).is_none()
    }

    pub fn end(&self) {
        let (gateway, operation) = (Arc::clone(&self.gateway), Arc::clone(&self.operation));
        let (has_own_session, id, session) = (self.has_own_session, operation.id, Arc::clone(&operation.session));
        let close = move || if has_own_session { gateway.drop_session(&session) } else { gateway.close_operation(id) };
        if !operation.is_busy() {
            return close();
        }
        // A write may be past cancelling, and the audit log must then say that it took effect.
        tokio::spawn(async move {
            operation.cancel().await;
            let _ = operation.outcome().await;
            close();
        });
    }

    fn failure(&self, error: Error) -> Refusal {
        let closed = || Refusal::new(StatusCode::CONFLICT, "The query was closed, or its session was");
        Refusal { query: Some(self.operation.id.to_string()), ..if self.is_closed() { closed() } else { error.into() } }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}

impl Actor {
    /// It has no record yet.
    pub async fn open_session(&self, id: Uuid, context: Context) -> Result<Arc<Session>> {
        self.gateway.drain.admit_session()?;
        let protocol = TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V11;
        let terms = Terms { owner: self.identity.clone(), protocol, fetch_size: DEFAULT_FETCH_SIZE, opened: now() };
        let settings = self.settings(context.settings)?;
        self.gateway.open_session(&self.caller, id, terms, settings, context.database).await.map_err(not_admitted)
    }

    /// One that the user has opened over REST, on any gateway.
    pub async fn session(&self, id: &str) -> Result<Arc<Session>> {
        let missing = || Refusal::no_session(id);
        let handle = id.parse().ok().and_then(|id| self.gateway.sessions.handle_for_public_id(id));
        match self.gateway.session(&self.caller, Some(&handle.ok_or_else(missing)?), &[]).await {
            Ok(session) if session.terms.owner.user == self.identity.user => Ok(session),
            Ok(_) | Err(Error::InvalidSession) => Err(missing()),
            Err(error) => Err(not_admitted(error)),
        }
    }

    fn settings(&self, given: BTreeMap<String, Scalar>) -> Result<BTreeMap<String, String>> {
        let with_value = |(key, Scalar(value)): (String, Scalar)| match value {
            Some(value) => Ok((key, value)),
            None => Err(Refusal::invalid(format!("The setting {key:.100} is null. Give it a value, or leave it out"))),
        };
        let mut given = given.into_iter().map(with_value).collect::<Result<_>>()?;
        if !self.gateway.take_proxy_users(&mut given).is_empty() {
            return Err(Refusal::invalid(format!("Name the user in the parameter doAs, and not in {PROXY_USER_KEY}")));
        }
        Ok(settings(given))
    }
}

/// A limit on sessions or operations passes, unlike one that a statement has run into.
fn not_admitted(error: Error) -> Refusal {
    let is_full = match &error {
        Error::Failed(status) => status.sql_state.as_deref() == Some(LIMIT_STATE),
        other => matches!(other, Error::Limit(_)),
    };
    let refusal = Refusal::from(error);
    if is_full { Refusal { status: StatusCode::TOO_MANY_REQUESTS, ..refusal } } else { refusal }
}
