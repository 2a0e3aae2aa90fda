//! Finds, restores or opens the session of a call. `docs/sessions.md` has these rules as a table.

use std::sync::Arc;

use skep_idl::tcli::{THandleIdentifier, TProtocolVersion, TSessionHandle};
use uuid::Uuid;

use super::{Caller, DEFAULT_FETCH_SIZE, Identity, Session, Terms, now};
use crate::error::{Error, Result};
use crate::gateway::Gateway;

impl Gateway {
    /// Every call that can carry a session handle comes through here. `named` are the proxy users in its own settings.
    pub async fn session(
        &self,
        caller: &Caller,
        handle: Option<&TSessionHandle>,
        named: &[String],
    ) -> Result<Arc<Session>> {
        let handle = handle.map(|handle| &handle.session_id).filter(|handle| handle.guid.iter().any(|byte| *byte != 0));
        // First, so that the answer to a dropped account does not depend on the handle.
        let account = if self.config.auth.is_on() { self.check_login(caller).await? } else { None };
        let in_use = |session| self.in_use(caller, account.as_deref(), session, named);
        if let Some(id) = handle.and_then(|handle| self.sessions.signer.verify(handle)) {
            return in_use(self.live_or_restored(caller, id, async || Err(Error::InvalidSession)).await?).await;
        }
        let owner = self.identify(caller, named, None).await?;
        if self.only_acts_for_others(&owner.user) {
            return Err(Error::InvalidSession);
        }
        let Some(handle) = handle else { return in_use(self.session_for_socket(owner, caller)?).await };
        let id = self.sessions.signer.id_for(&owner, handle);
        let outcome = async { in_use(self.session_for_handle(caller, id, owner, handle).await?).await }.await;
        // Such a client has no other handle to turn to. It has been told once, and its next call starts afresh.
        if let Err(Error::LostSession(_)) = outcome {
            self.sessions.store.remove(id).await?;
        }
        outcome
    }

    async fn in_use(
        &self,
        caller: &Caller,
        account: Option<&str>,
        session: Arc<Session>,
        named: &[String],
    ) -> Result<Arc<Session>> {
        if self.config.auth.is_on() {
            self.check_session(caller, account, &session, named).await?;
        }
        session.activity.touch();
        self.refresh(&session).await?;
        Ok(session)
    }

    async fn live_or_restored(
        &self,
        caller: &Caller,
        id: Uuid,
        otherwise: impl AsyncFnOnce() -> Result<Arc<Session>>,
    ) -> Result<Arc<Session>> {
        if let Some(session) = self.sessions.get(id) {
            return Ok(session);
        }
        let _restoring = self.sessions.restoring.lock().await;
        if let Some(session) = self.sessions.get(id) {
            return Ok(session);
        }
        let session = match self.sessions.restore(id, |owner| self.is_holder(caller, owner, id, None)).await? {
            Some(session) => session,
            None => otherwise().await?,
        };
        self.sessions.list(&session);
        Ok(session)
    }

    /// For a handle that the deployment never issued.
    async fn session_for_handle(
        &self,
        caller: &Caller,
        id: Uuid,
        owner: Identity,
        handle: &THandleIdentifier,
    ) -> Result<Arc<Session>> {
        let open = async || {
            if let Some(claimed) = handle.id()
                && (self.sessions.get(claimed).is_some() || self.sessions.has_record(claimed).await?)
            {
                return Err(Error::InvalidSession);
            }
            self.drain.admit_session()?;
            let session = self.sessions.create(id, lazy_terms(owner), None)?;
            self.sessions.record(&session).await?;
            Ok(session)
        };
        self.live_or_restored(caller, id, open).await
    }

    fn session_for_socket(&self, owner: Identity, caller: &Caller) -> Result<Arc<Session>> {
        let mut bound = caller.socket.sessions.lock();
        match bound.get(&owner) {
            Some(session) if session.operation_count().is_some() => Ok(Arc::clone(session)),
            // It was killed, or has expired. One call fails, so that its state does not vanish in silence.
            Some(_) => {
                bound.remove(&owner);
                Err(Error::InvalidSession)
            }
            None => {
                self.drain.admit_session()?;
                let session = self.sessions.create(Uuid::new_v4(), lazy_terms(owner.clone()), Some(&caller.socket))?;
                self.sessions.list(&session);
                bound.insert(owner, Arc::clone(&session));
                Ok(session)
            }
        }
    }
}

impl Caller {
    /// After CloseSession, the connection's next call with no handle opens another.
    pub fn let_go_of(&self, session: &Session) {
        self.socket.sessions.lock().retain(|_, bound| bound.id != session.id);
    }
}

/// Columnar results, and no type that an older client lacks.
fn lazy_terms(owner: Identity) -> Terms {
    Terms {
        owner,
        protocol: TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V7,
        fetch_size: DEFAULT_FETCH_SIZE,
        opened: now(),
    }
}
