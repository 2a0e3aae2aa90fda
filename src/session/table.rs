//! The sessions that are live on this gateway, and the limits on their number.

use std::collections::HashMap;
use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;
use skep_idl::tcli::TSessionHandle;
use skep_metastore::SessionStore;
use uuid::Uuid;

use super::handle::Signer;
use super::{Activity, Session, Socket, Terms, User};
use crate::config::Config;
use crate::error::{Error, Result};

pub struct Sessions {
    pub(super) config: Arc<Config>,
    pub(super) store: SessionStore,
    pub(super) signer: Signer,
    /// Held while a handle that is not live becomes so, or two calls would make two sessions of it.
    pub(super) restoring: tokio::sync::Mutex<()>,
    /// When expired records were last removed.
    pub(super) swept: Activity,
    live: DashMap<Uuid, Arc<Session>>,
    counts: Arc<Mutex<Counts>>,
}

#[derive(Default)]
struct Counts {
    all: u32,
    by_user: HashMap<User, u32>,
}

/// A session's place under both limits.
pub(super) struct Slot {
    counts: Arc<Mutex<Counts>>,
    user: User,
}

impl Sessions {
    pub async fn open(config: &Arc<Config>) -> Result<Self> {
        let store = SessionStore::open(&config.metastore()).await?;
        Ok(Self {
            config: Arc::clone(config),
            signer: Signer::new(&store.key().await?),
            store,
            restoring: tokio::sync::Mutex::default(),
            swept: Activity::now(),
            live: DashMap::new(),
            counts: Arc::default(),
        })
    }

    /// A session with no record yet, which is not live until it is listed.
    pub fn create(&self, id: Uuid, terms: Terms, socket: Option<&Arc<Socket>>) -> Result<Arc<Session>> {
        let slot = self.slot(&terms.owner.user)?;
        Ok(Arc::new(Session::new(id, terms, socket, slot)))
    }

    pub fn list(&self, session: &Arc<Session>) {
        self.live.insert(session.id, Arc::clone(session));
        tracing::debug!(session = %session.id, user = ?session.terms.owner.user.0, "Opened a session");
    }

    /// Leaves a later session with the same id.
    pub fn forget(&self, session: &Session) {
        self.live.remove_if(&session.id, |_, live| std::ptr::eq(&**live, session));
    }

    pub fn get(&self, id: Uuid) -> Option<Arc<Session>> {
        self.live.get(&id).map(|session| Arc::clone(&session))
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        self.live.iter().map(|session| Arc::clone(&session)).collect()
    }

    pub fn handle(&self, session: &Session) -> TSessionHandle {
        self.signer.handle(session.id)
    }

    pub fn new_public_id(&self) -> Uuid {
        self.signer.public_id(Uuid::new_v4())
    }

    pub fn handle_for_public_id(&self, id: Uuid) -> Option<TSessionHandle> {
        (self.signer.public_id(id) == id).then(|| self.signer.handle(id))
    }

    fn slot(&self, user: &User) -> Result<Slot> {
        let Config { max_sessions, max_sessions_per_user, .. } = *self.config;
        let mut counts = self.counts.lock();
        if counts.all >= max_sessions.get() {
            return Err(Error::Limit(format!(
                "The limit of {max_sessions} open sessions is reached (session.max_count)"
            )));
        }
        let own = counts.by_user.entry(user.clone()).or_default();
        if *own >= max_sessions_per_user.get() {
            return Err(Error::Limit(format!(
                "{} has the limit of {own} open sessions (session.max_per_user)",
                user.0
            )));
        }
        *own += 1;
        counts.all += 1;
        Ok(Slot { counts: Arc::clone(&self.counts), user: user.clone() })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        counts.all -= 1;
        match counts.by_user.get_mut(&self.user) {
            Some(own) if *own > 1 => *own -= 1,
            _ => drop(counts.by_user.remove(&self.user)),
        }
    }
}
