//! Whom a request runs as, and its line in the audit log.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use skep_metastore::jobs::{Job, JobId};
use skep_metastore::rights::Rights;

use super::{Refusal, Result};
use crate::audit::{Entry, Event, Outcome};
use crate::gateway::Gateway;
use crate::session::{Caller, Identity};

/// Every handler takes one, and reaches the gateway only through it.
#[derive(Clone)]
pub struct Actor {
    pub gateway: Arc<Gateway>,
    pub identity: Identity,
    pub rights: Rights,
    pub caller: Arc<Caller>,
    /// The method and the path.
    call: String,
    started: Instant,
}

impl FromRequestParts<Routed> for Actor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, Routed(gateway): &Routed) -> Result<Self> {
        let unknown = || Refusal::new(StatusCode::UNAUTHORIZED, "The request has no login");
        let caller = parts.extensions.get::<Arc<Caller>>().cloned().ok_or_else(unknown)?;
        let identity = gateway.identify(&caller, &[], None).await?;
        let rights = gateway.rights(&identity.user).await?;
        let call = format!("{} {}", parts.method, parts.uri.path());
        Ok(Self { gateway: Arc::clone(gateway), identity, rights, caller, call, started: Instant::now() })
    }
}

/// The routes' state, which no handler can open.
#[derive(Clone)]
pub struct Routed(Arc<Gateway>);

impl From<Arc<Gateway>> for Routed {
    fn from(gateway: Arc<Gateway>) -> Self {
        Self(gateway)
    }
}

impl Actor {
    pub fn address(&self) -> IpAddr {
        self.caller.peer
    }

    pub fn may_see(&self, job: &Job) -> bool {
        self.rights.owns(&[&job.submitter.user])
    }

    /// A later account of the same name is someone else.
    pub fn is(&self, owner: &Identity) -> bool {
        owner.user == self.identity.user && (owner.account.is_none() || owner.account == self.identity.account)
    }

    /// For something that the client is told does not exist.
    pub fn audit_refusal(&self, error: &str, job: Option<JobId>) {
        self.gateway.audit.record(Entry { job, error: Some(error), ..self.entry() });
    }

    /// In a task of its own, so that hanging up cannot come between a commit and the bell or the audit line.
    pub async fn change<T, F>(
        self,
        details: String,
        job: fn(&T) -> Option<JobId>,
        change: impl FnOnce(Self) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let change = change(self.clone());
        let task = tokio::spawn(async move {
            let result = change.await;
            self.audit_change(&details, result.as_ref().map(job));
            result
        });
        task.await?
    }

    /// Of a request to change something. `details` follow the path.
    pub fn audit_change(&self, details: &str, result: std::result::Result<Option<JobId>, &Refusal>) {
        self.gateway.audit.record(Entry {
            event: Event::Request,
            outcome: match result {
                Ok(_) => Outcome::Ok,
                Err(refusal) if refusal.status == StatusCode::FORBIDDEN => Outcome::Denied,
                Err(_) => Outcome::Failed,
            },
            text: Some(&format!("{}{details}", self.call)),
            job: result.ok().flatten(),
            // That of a malformed request may quote any part of it.
            error: result
                .err()
                .filter(|refusal| refusal.status != StatusCode::BAD_REQUEST)
                .map(|refusal| &*refusal.error),
            duration_ms: Some(self.started.elapsed().as_millis()),
            ..self.entry()
        });
    }

    fn entry(&self) -> Entry<'_> {
        Entry { text: Some(&self.call), ..self.caller.entry(self.rights.user()) }
    }
}
