//! A session. It belongs to its handle, never to a socket, an engine or a gateway.

mod caller;
mod handle;
mod identity;
mod record;
mod resolve;
mod table;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use skep_idl::DEFAULT_DATABASE;
use skep_idl::link::{Entry, SessionChange, SessionState};
use skep_idl::tcli::TProtocolVersion;
use uuid::Uuid;

pub use self::caller::{Caller, Socket, User};
pub use self::identity::Identity;
use self::record::Stamp;
pub use self::table::Sessions;
use self::table::Slot;
use crate::error::{Error, Result};
use crate::foreign::Attachments;

/// The settings, variables and temporary views of one session, in bytes.
const MAX_STATE_SIZE: usize = 16 << 20;
pub const DEFAULT_FETCH_SIZE: i32 = 1000;

/// What is fixed when a session opens.
#[derive(Clone)]
pub struct Terms {
    pub owner: Identity,
    pub protocol: TProtocolVersion,
    pub fetch_size: i32,
    /// Milliseconds since 1970.
    pub opened: i64,
}

pub struct Session {
    pub id: Uuid,
    pub terms: Terms,
    pub activity: Activity,
    pub attachments: Attachments,
    /// Held from a request's USE until its statement is admitted, or another request's USE could come between.
    pub database_turn: tokio::sync::Mutex<()>,
    state: Mutex<SessionState>,
    /// `None` while it has no record. Held while the state is read from the record, or changed.
    stamp: tokio::sync::Mutex<Option<Stamp>>,
    /// Present if the session has no handle, and belongs to a connection instead.
    socket: Option<Weak<Socket>>,
    /// `None` once the session is closed.
    open: Mutex<Option<Open>>,
}

struct Open {
    operations: HashSet<Uuid>,
    _slot: Slot,
}

impl Session {
    fn new(id: Uuid, terms: Terms, socket: Option<&Arc<Socket>>, slot: Slot) -> Self {
        Self {
            id,
            terms,
            activity: Activity::now(),
            attachments: Attachments::default(),
            database_turn: tokio::sync::Mutex::default(),
            state: Mutex::new(SessionState::new(DEFAULT_DATABASE.into(), BTreeMap::new(), BTreeMap::new())),
            stamp: tokio::sync::Mutex::default(),
            socket: socket.map(Arc::downgrade),
            open: Mutex::new(Some(Open { operations: HashSet::new(), _slot: slot })),
        }
    }

    pub fn state(&self) -> SessionState {
        self.state.lock().clone()
    }

    /// The state as it would be after `changes`.
    fn changed(&self, changes: &[SessionChange]) -> Result<SessionState> {
        let mut state = self.state();
        for change in changes.iter().cloned() {
            match change {
                SessionChange::Database(name) => state.database = name,
                SessionChange::Setting(entry) => put(&mut state.settings, entry),
                SessionChange::Temporary(entry) => put(&mut state.temporaries, entry),
            }
        }
        let size: usize =
            state.settings.iter().chain(&state.temporaries).map(|(key, value)| key.len() + value.len()).sum();
        if size > MAX_STATE_SIZE {
            return Err(Error::Limit(format!(
                "A session's settings and temporary views are limited to {MAX_STATE_SIZE} bytes"
            )));
        }
        Ok(state)
    }

    pub fn adopt(&self, operation: Uuid, limit: usize) -> Result<()> {
        let mut open = self.open.lock();
        let operations = &mut open.as_mut().ok_or(Error::InvalidSession)?.operations;
        if operations.len() >= limit {
            return Err(Error::Limit(format!(
                "The session has the limit of {limit} open operations (session.max_operations); close some"
            )));
        }
        operations.insert(operation);
        Ok(())
    }

    pub fn forget(&self, operation: Uuid) {
        if let Some(open) = &mut *self.open.lock() {
            open.operations.remove(&operation);
        }
    }

    /// `None` once the session is closed.
    pub fn operation_count(&self) -> Option<usize> {
        self.open.lock().as_ref().map(|open| open.operations.len())
    }

    /// Whether nothing can reach it any more: its connection has closed, and its operations too.
    pub fn is_abandoned(&self) -> bool {
        self.socket.as_ref().is_some_and(|socket| socket.strong_count() == 0) && self.operation_count() == Some(0)
    }

    /// Returns the operations that were open.
    pub fn close(&self) -> HashSet<Uuid> {
        self.attachments.close();
        self.open.lock().take().map(|open| open.operations).unwrap_or_default()
    }
}

fn put(map: &mut BTreeMap<String, String>, Entry { key, value }: Entry) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

/// When something was last used.
pub struct Activity(Mutex<Instant>);

impl Activity {
    pub fn now() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    pub fn touch(&self) {
        *self.0.lock() = Instant::now();
    }

    pub fn idle_time(&self) -> Duration {
        self.0.lock().elapsed()
    }
}

/// The time in milliseconds since 1970.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}
