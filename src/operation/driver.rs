//! Places an operation, follows it until its first page is ready, and moves it if its worker dies.

use std::sync::Arc;

use skep_idl::tcli::{TOperationState, TStatus};

use super::Operation;
use super::site::{Route, Site, cancelled};
use crate::error::{Error, Result};
use crate::pool::Kind;

/// A statement that kills its worker would otherwise go on killing them.
const MAX_ATTEMPTS: usize = 3;

impl Operation {
    /// Returns once it is known whether there will be rows. A task follows the operation from there.
    pub async fn start(self: &Arc<Self>) {
        if self.request.is_listed {
            let (user, session) = (self.session.terms.owner.user.0.as_str(), self.session.id);
            tracing::debug!(query = %self.id, %session, user, "A statement has started");
        }
        let operation = Arc::clone(self);
        match self.route() {
            Ok(Route::Foreign(choice)) => {
                // Spark gives every statement a result, and the client must have its handle to watch the launch.
                if let Kind::Spark { .. } = choice.kind {
                    self.presume_rows();
                }
                tokio::spawn(async move { operation.follow(operation.submit(&Route::Foreign(choice)).await).await });
                let _ = self.known.subscribe().wait_for(|known| known.is_kind_known || known.is_stopped()).await;
            }
            Ok(route) => match self.recover(self.submit(&route).await, false).await {
                Ok(state) if state.is_terminal() => {}
                Ok(state) => drop(tokio::spawn(async move { operation.follow(Ok(state)).await })),
                Err(error) => self.fail(error),
            },
            Err(error) => self.fail(error),
        }
    }

    /// Runs it on a new worker until its first page is ready, or fails it with `error`.
    pub(super) async fn start_again(&self, error: Error, has_delivered: bool) {
        match self.recover(Err(error), has_delivered).await {
            Ok(state) => self.follow(Ok(state)).await,
            Err(error) => self.fail(error),
        }
    }

    pub async fn cancel(&self) {
        if self.known.borrow().has_ended {
            return;
        }
        // Only the worker knows whether a write has begun to commit. If it is gone, `follow` reports that.
        match async { self.site()?.cancel().await }.await {
            Ok(report) => drop(self.absorb(report).await),
            Err(_) if self.known.borrow().writes => {}
            Err(_) => self.stop(TOperationState::CANCELED_STATE, cancelled()),
        }
    }

    async fn follow(&self, mut latest: Result<TOperationState>) {
        loop {
            match self.recover(latest, false).await {
                Ok(state) if state.is_terminal() => return,
                Ok(_) => latest = self.poll().await,
                Err(error) => return self.fail(error),
            }
        }
    }

    /// Nothing follows a result that streams, so this asks for its latest report.
    pub async fn catch_up(&self) {
        if self.known.borrow().is_streaming() {
            let _ = self.poll().await;
        }
    }

    /// Returns the operation's state at its site.
    pub(super) async fn poll(&self) -> Result<TOperationState> {
        Ok(self.absorb(self.site()?.poll().await?).await)
    }

    /// The one place that decides whether an operation may be run again.
    ///
    /// A write starts only when it is polled, which is after the reply that says that it writes. So a worker that dies
    /// before that reply has changed nothing.
    async fn recover(&self, mut latest: Result<TOperationState>, has_delivered: bool) -> Result<TOperationState> {
        while let Err(error @ Error::WorkerEnded(_)) = latest {
            let obstacle = match &*self.known.borrow() {
                known if known.is_stopped() => return Ok(known.state),
                known if known.writes => {
                    Some("during a write, which took effect in full or not at all. Check before you repeat it")
                }
                _ if has_delivered => Some("after part of the result was delivered. Run the statement again"),
                known if known.attempts >= MAX_ATTEMPTS => Some("each time the statement was tried"),
                _ => None,
            };
            if let Some(obstacle) = obstacle {
                return Err(TStatus::error("HY000", 0, format!("{error} {obstacle}")).into());
            }
            self.known.send_modify(|known| {
                known.log(format!("{error}. Starting the statement again in a new one"));
                (known.has_ended, known.whole_result, known.placement) = (false, None, None);
            });
            latest = self.submit(&self.route()?).await;
        }
        latest
    }

    async fn submit(&self, route: &Route) -> Result<TOperationState> {
        self.known.send_modify(|known| known.attempts += 1);
        let (placement, report) = self.place(route).await?;
        self.known.send_modify(|known| {
            known.engine = placement.lease.as_ref().map(|lease| lease.id);
            known.placement = (!known.is_stopped()).then_some(placement);
        });
        Ok(self.absorb(report).await)
    }

    pub(super) fn site(&self) -> Result<Arc<dyn Site>> {
        let known = self.known.borrow();
        known.placement.as_ref().map(|placement| Arc::clone(&placement.site)).ok_or(Error::InvalidOperation)
    }

    fn fail(&self, error: Error) {
        // A reply on another connection may have finished it and closed it on the worker, which is no failure.
        let has_finished = matches!(&*self.known.borrow(), known if known.has_ended && known.schema.is_none());
        if !has_finished {
            self.stop(TOperationState::ERROR_STATE, error.into());
        }
    }
}
