//! A gateway's orderly end. It opens no more sessions, and stops once it owes its clients nothing.

use std::time::Duration;

use skep_idl::DRAIN_METHOD;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::audit::{Entry, Event, Outcome};
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::session::Caller;

/// A client that called this recently is taken to be in the middle of something.
const QUIET: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// It only ever moves down this list.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
enum Stage {
    #[default]
    Serving,
    /// A script that has begun can go on.
    NoNewSessions,
    NoNewStatements,
}

#[derive(Clone, Default)]
pub struct Drain(watch::Sender<Stage>);

impl Drain {
    pub fn begin(&self, reason: &str) {
        if self.advance(Stage::NoNewSessions) {
            tracing::info!("Draining, because {reason}");
        }
    }

    pub fn end(&self) {
        self.advance(Stage::NoNewStatements);
    }

    pub fn has_begun(&self) -> bool {
        *self.0.borrow() > Stage::Serving
    }

    pub async fn until_begun(&self) {
        // The sender is ours, so the channel stays open.
        let _ = self.0.subscribe().wait_for(|stage| *stage > Stage::Serving).await;
    }

    pub fn admit_session(&self) -> Result<()> {
        self.admit_before(Stage::NoNewSessions)
    }

    pub fn admit_statement(&self) -> Result<()> {
        self.admit_before(Stage::NoNewStatements)
    }

    fn admit_before(&self, stage: Stage) -> Result<()> {
        if *self.0.borrow() < stage { Ok(()) } else { Err(Error::Draining) }
    }

    fn advance(&self, next: Stage) -> bool {
        self.0.send_if_modified(|stage| *stage < next && std::mem::replace(stage, next) != next)
    }
}

impl Gateway {
    pub async fn drain_for(&self, caller: &Caller) -> Result<()> {
        let user = self.identify(caller, &[], None).await?.user;
        if !self.rights(&user).await?.is_admin() {
            return Err(self.deny(caller, &user.0, "only an admin may drain a gateway".into()));
        }
        let entry = caller.entry(&user.0);
        self.audit.record(Entry { event: Event::Request, outcome: Outcome::Ok, text: Some(DRAIN_METHOD), ..entry });
        self.drain.begin(&format!("{:?} asked for it", user.0));
        Ok(())
    }

    pub async fn until_drained(&self) {
        self.drain.until_begun().await;
        let half = self.config.drain_timeout / 2;
        let is_quiet = || self.sessions.all().iter().all(|session| session.activity.idle_time() >= QUIET);
        let _ = timeout(half, until(|| is_quiet() && self.owed_operations() == 0)).await;
        // Checked again after this, since a statement may have begun since the last look.
        self.drain.end();
        match timeout(half, until(|| self.owed_operations() == 0)).await {
            Ok(()) => tracing::info!("Drained"),
            Err(_) => tracing::warn!("Stopping {} operations: server.drain_timeout has passed", self.owed_operations()),
        }
    }

    fn owed_operations(&self) -> usize {
        let operations = self.operations().into_iter().filter(|operation| {
            let is_read = operation.is_delivered() && !self.submissions.has_rows_left(operation.id);
            let patience = if is_read { QUIET } else { self.config.drain_idle_timeout };
            operation.is_busy() || operation.activity.idle_time() < patience
        });
        operations.count()
    }
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(CHECK_INTERVAL).await;
    }
}
