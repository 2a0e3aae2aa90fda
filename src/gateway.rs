//! The gateway's state: its sessions, their operations, and the pool of engines.
//!
//! Loops run from [`Gateway::tend`]: one closes whatever has been idle for too long, one tends the pool, one the jobs,
//! and the monitor has its own.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use skep_idl::tcli::TOperationHandle;
use skep_metastore::{GatewayId, Scratch};
use uuid::Uuid;

use crate::audit::Audit;
use crate::auth::Logins;
use crate::config::Config;
use crate::discovery::Directory;
use crate::drain::Drain;
use crate::error::{Error, Result};
use crate::history::History;
use crate::jobs::Jobs;
use crate::monitor::Monitor;
use crate::operation::{Operation, Request};
use crate::pool::Pool;
use crate::rest::Submissions;
use crate::session::{Caller, Session, Sessions};

const TEND_INTERVAL: Duration = Duration::from_secs(1);

pub struct Gateway {
    pub config: Arc<Config>,
    /// Where it listens.
    pub address: SocketAddr,
    pub logins: Logins,
    pub audit: Audit,
    pub pool: Pool,
    pub sessions: Sessions,
    pub jobs: Jobs,
    pub drain: Drain,
    pub directory: Directory,
    pub submissions: Submissions,
    pub history: Arc<History>,
    pub monitor: Monitor,
    /// Holds the files of temporary tables, which no other gateway can serve.
    scratch: Scratch,
    operations: DashMap<Uuid, Arc<Operation>>,
}

impl Gateway {
    /// Returns once it can serve.
    pub async fn start(config: Arc<Config>, address: SocketAddr, create_demo: bool) -> Result<Self> {
        let (sessions, pool) = tokio::join!(Sessions::open(&config), Pool::start(Arc::clone(&config), create_demo));
        let (sessions, pool, jobs) = (sessions?, pool?, Jobs::open(&config).await?);
        let scratch = Scratch::claim(&config.data_dir, GatewayId::random().as_str()).map_err(Error::Scratch)?;
        let audit = Audit::open(&config).map_err(Error::Invalid)?;
        let logins = Logins::open(&config, &audit).await.map_err(Error::Invalid)?;
        let (drain, operations) = (Drain::default(), DashMap::new());
        let (history, monitor) = (History::start(Arc::clone(&config)), Monitor::new());
        Ok(Self {
            address,
            logins,
            audit,
            history,
            monitor,
            sessions,
            pool,
            jobs,
            config,
            drain,
            directory: Directory::default(),
            submissions: Submissions::default(),
            scratch,
            operations,
        })
    }

    /// Ends the engines, and gives the statements that were still running their places in the audit log and the history.
    pub async fn shut_down(&self) {
        self.pool.close().await;
        self.operations().iter().for_each(|operation| operation.end_as_it_stands());
        tokio::join!(self.audit.flush(), self.history.close());
    }

    /// Relative to the data folder.
    pub fn temporary_folder(&self, session: &Session) -> PathBuf {
        self.scratch.folder.join(session.id.simple().to_string())
    }

    /// Ends a session on every gateway.
    pub async fn close_session(&self, session: &Session) -> Result<()> {
        // The record goes first, or a call could restore the session meanwhile.
        let removed = self.sessions.remove_record(session).await;
        self.drop_session(session);
        removed
    }

    /// Ends a session here, and leaves its record.
    pub fn drop_session(&self, session: &Session) {
        self.sessions.forget(session);
        session.close().into_iter().for_each(|id| self.close_operation(id));
        self.pool.end_engines_of(session.id);
        let folder = self.config.data_dir.join(self.temporary_folder(session));
        if folder.exists() {
            // What a failure leaves goes with the rest of the gateway's folder.
            tokio::spawn(tokio::fs::remove_dir_all(folder));
        }
        tracing::debug!(session = %session.id, "Closed a session");
    }

    /// Returns once it is known whether there will be rows.
    pub async fn start_operation(
        self: &Arc<Self>,
        caller: &Caller,
        session: Arc<Session>,
        request: Request,
    ) -> Result<Arc<Operation>> {
        let operation = self.admit_operation(caller, session, request)?;
        operation.start().await;
        Ok(operation)
    }

    /// The caller must start it.
    pub fn admit_operation(
        self: &Arc<Self>,
        caller: &Caller,
        session: Arc<Session>,
        request: Request,
    ) -> Result<Arc<Operation>> {
        let operation = Operation::new(Arc::clone(self), caller, session, request);
        let id = operation.id;
        // Listed first, so that a drain either sees it or refuses it.
        self.operations.insert(id, Arc::clone(&operation));
        let limit = self.config.max_operations.get() as usize;
        if let Err(error) = self.drain.admit_statement().and_then(|()| operation.session.adopt(id, limit)) {
            self.operations.remove(&id);
            return Err(operation.refuse(error));
        }
        Ok(operation)
    }

    /// It reads nothing from the metastore, as a client may call for each row.
    pub fn operation(&self, caller: &Caller, handle: &TOperationHandle) -> Result<Arc<Operation>> {
        let handle = &handle.operation_id;
        let operation = handle.id().and_then(|id| self.operation_by_id(id));
        let is_held = |Operation { id, session, .. }: &Operation| {
            self.is_holder(caller, &session.terms.owner, session.id, Some(*id))
        };
        let operation =
            operation.filter(|one| one.is_opened_by(handle) && is_held(one)).ok_or(Error::InvalidOperation)?;
        operation.touch();
        Ok(operation)
    }

    pub fn operation_by_id(&self, id: Uuid) -> Option<Arc<Operation>> {
        self.operations.get(&id).map(|operation| Arc::clone(&operation))
    }

    pub fn operations(&self) -> Vec<Arc<Operation>> {
        self.operations.iter().map(|operation| Arc::clone(&operation)).collect()
    }

    pub fn close_operation(&self, id: Uuid) {
        if let Some((_, operation)) = self.operations.remove(&id) {
            operation.session.forget(id);
            operation.close();
        }
    }

    /// Never returns. The loops are apart, so that a metastore that is away does not hold up the pool.
    pub async fn tend(&self) {
        let pool = async {
            loop {
                tokio::time::sleep(TEND_INTERVAL).await;
                self.tend_operations();
                self.submissions.tend(&self.config);
                self.pool.tend();
            }
        };
        let sessions = async {
            loop {
                tokio::time::sleep(TEND_INTERVAL).await;
                if let Err(error) = self.tend_sessions().await {
                    tracing::warn!("Cannot keep the sessions' records: {error}");
                }
            }
        };
        let heap = async {
            loop {
                tokio::time::sleep(skep_heap::REST).await;
                skep_heap::give_back();
            }
        };
        tokio::join!(pool, sessions, heap, self.jobs.tend(&self.config, &self.pool), self.watch());
    }

    fn tend_operations(&self) {
        for operation in self.operations() {
            if operation.is_busy() {
                operation.touch();
            } else if operation.activity.idle_time() > self.config.operation_idle_timeout {
                self.close_operation(operation.id);
            }
        }
    }

    async fn tend_sessions(&self) -> Result<()> {
        let sessions = self.sessions.all();
        let sweep = self.sessions.start_sweep().await?;
        for session in sessions {
            let is_missing = sweep.as_ref().is_some_and(|sweep| !sweep.recorded.contains(&session.id));
            if session.activity.idle_time() > self.config.session_idle_timeout || session.is_abandoned() {
                let released = self.sessions.release_record(&session).await;
                self.drop_session(&session);
                released?;
            } else if is_missing || self.sessions.is_due(&session).await {
                // Another gateway has closed it, or it is busy with calls that name only an operation.
                match self.refresh(&session).await {
                    Err(error @ Error::Metastore(_)) => return Err(error),
                    _live_or_closed => {}
                }
            }
        }
        match sweep {
            Some(sweep) => self.sessions.end_sweep(sweep).await,
            None => Ok(()),
        }
    }
}
