//! Keeps a live session and its record in the metastore the same.
//!
//! The record is the truth. Each call that names the session checks it, since another gateway may have changed or
//! closed the session, and each change is written there before the client hears of it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use skep_idl::link::{SessionChange, SessionState};
use skep_idl::tcli::TProtocolVersion;
use skep_metastore::{Edition, Revision, SessionDefinition, SessionRecord};
use uuid::Uuid;

use super::{Identity, Session, Sessions, Terms, User, now};
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::pool::Choice;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// What this gateway knows of a session's record.
pub struct Stamp {
    revision: Revision,
    expires: i64,
    /// Of the store, just before the record was last read.
    read_at: Option<Edition>,
}

pub struct Sweep {
    started: i64,
    pub recorded: HashSet<Uuid>,
}

impl Gateway {
    /// Brings a session up to date with its record. Drops it, and fails, if it cannot be served here any more.
    pub async fn refresh(&self, session: &Session) -> Result<()> {
        let outcome = self.sessions.catch_up(session, &mut *session.stamp.lock().await).await;
        if let Err(Error::InvalidSession | Error::LostSession(_)) = outcome {
            self.drop_session(session);
        }
        outcome
    }
}

impl Sessions {
    /// Makes all of the changes, or none. It also records that the session has gained temporary objects elsewhere.
    pub async fn change(&self, session: &Session, changes: &[SessionChange]) -> Result<()> {
        let mut stamp = session.stamp.lock().await;
        loop {
            let state = session.changed(changes)?;
            Choice::of(&self.config, session, &state.settings)?;
            if let Some(known) = &mut *stamp {
                let Some(revision) =
                    self.store.update(session.id, &known.revision, &definition(session, &state)).await?
                else {
                    self.catch_up(session, &mut stamp).await?;
                    continue;
                };
                known.revision = revision;
            }
            *session.state.lock() = state;
            return Ok(());
        }
    }

    pub async fn record(&self, session: &Session) -> Result<()> {
        let (mut stamp, expires) = (session.stamp.lock().await, self.expiry(session, 2));
        let revision = self.store.create(session.id, &definition(session, &session.state()), expires).await?;
        *stamp = Some(Stamp { revision, expires, read_at: None });
        Ok(())
    }

    /// The session of a record, if there is one. A caller who may not have it learns nothing of it, and takes no slot.
    pub(super) async fn restore(
        &self,
        id: Uuid,
        may_have: impl FnOnce(&Identity) -> bool,
    ) -> Result<Option<Arc<Session>>> {
        let Some(SessionRecord { revision, expires, definition: Some(stored), .. }) =
            self.store.read(id, None, now()).await?
        else {
            return Ok(None);
        };
        let SessionDefinition { protocol, fetch_size, opened, .. } = stored;
        let owner =
            Identity { user: User(stored.user.clone()), proxy: stored.proxy.clone(), account: stored.account.clone() };
        if !may_have(&owner) {
            return Err(Error::InvalidSession);
        }
        let terms = Terms { owner, protocol: TProtocolVersion(protocol), fetch_size, opened };
        let state = state_in(stored)?;
        let session = self.create(id, terms, None)?;
        *session.state.lock() = state;
        *session.stamp.lock().await = Some(Stamp { revision, expires, read_at: None });
        Ok(Some(session))
    }

    pub(super) async fn has_record(&self, id: Uuid) -> Result<bool> {
        Ok(self.store.read(id, None, now()).await?.is_some())
    }

    async fn catch_up(&self, session: &Session, stamp: &mut Option<Stamp>) -> Result<()> {
        let Some(stamp) = stamp else { return Ok(()) };
        let edition = self.store.edition();
        if edition.is_some() && edition == stamp.read_at && stamp.expires >= self.expiry(session, 1) {
            return Ok(());
        }
        // Even if it has expired: the session is still here, so an overloaded gateway was only late to renew it.
        let record = self.store.read(session.id, Some(&stamp.revision), 0).await?.ok_or(Error::InvalidSession)?;
        if let Some(stored) = record.definition {
            *session.state.lock() = state_in(stored)?;
        }
        *stamp = Stamp { revision: record.revision, expires: record.expires, read_at: None };
        if record.holder != self.store.gateway || stamp.expires < self.expiry(session, 1) {
            let expires = self.expiry(session, 2);
            self.store.hold(session.id, expires).await?;
            stamp.expires = expires;
        }
        stamp.read_at = edition;
        Ok(())
    }

    /// Whether its record would soon expire before the session does.
    pub async fn is_due(&self, session: &Session) -> bool {
        session.stamp.lock().await.as_ref().is_some_and(|stamp| stamp.expires < self.expiry(session, 1))
    }

    /// When the session will have been idle for too long, plus some margins, which spare most calls a write.
    fn expiry(&self, session: &Session, margins: u32) -> i64 {
        let timeout = self.config.session_idle_timeout;
        let margin = (timeout / 32).max(Duration::from_secs(2));
        now() + (timeout + margin * margins).as_millis() as i64 - session.activity.idle_time().as_millis() as i64
    }

    pub async fn remove_record(&self, session: &Session) -> Result<()> {
        let is_recorded = session.stamp.lock().await.is_some();
        Ok(if is_recorded { self.store.remove(session.id).await } else { Ok(()) }?)
    }

    /// For a session that has been idle here, but may be in use on another gateway.
    pub async fn release_record(&self, session: &Session) -> Result<()> {
        let is_recorded = session.stamp.lock().await.is_some();
        Ok(if is_recorded { self.store.remove_if_held(session.id).await } else { Ok(()) }?)
    }

    /// Now and then, lists the records.
    pub async fn start_sweep(&self) -> Result<Option<Sweep>> {
        if self.swept.idle_time() < SWEEP_INTERVAL {
            return Ok(None);
        }
        self.swept.touch();
        Ok(Some(Sweep { started: now(), recorded: self.store.ids().await? }))
    }

    /// Removes the records that a gateway left when it ended. Those of this one's sessions must have been renewed since
    /// the start, however long that took.
    pub async fn end_sweep(&self, sweep: Sweep) -> Result<()> {
        Ok(self.store.remove_expired(sweep.started).await?)
    }
}

fn definition(session: &Session, state: &SessionState) -> SessionDefinition {
    let Terms { owner: Identity { user, proxy, account }, protocol, fetch_size, opened } = session.terms.clone();
    SessionDefinition {
        user: user.0,
        proxy,
        account,
        protocol: protocol.0,
        fetch_size,
        opened,
        database: state.database.clone(),
        settings: state.settings.clone(),
        has_temporary_objects: !state.temporaries.is_empty() || session.attachments.hold_temporary_objects(),
    }
}

fn state_in(stored: SessionDefinition) -> Result<SessionState> {
    if stored.has_temporary_objects {
        return Err(Error::LostSession("they were made on another gateway, or before a restart".into()));
    }
    Ok(SessionState::new(stored.database, stored.settings, BTreeMap::new()))
}
