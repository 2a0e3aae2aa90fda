//! Where an operation runs: on a worker, on a foreign engine, or in the gateway. Each reports as a worker does.

mod foreign;
mod gateway;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use skep_idl::link::Report;
use skep_idl::result_format;
use skep_idl::tcli::{TFetchResultsReq, TOperationState, TStatus};
use skep_idl::variables::expand;
use tokio::time::sleep;

use super::Operation;
use crate::command::{Command, Inspection};
use crate::error::{Error, Result};
use crate::foreign::concerns_an_account;
use crate::pool::{Choice, Kind, Lease};

#[async_trait]
pub trait Site: Send + Sync {
    /// Waits a little for the operation to end.
    async fn poll(&self) -> Result<Report>;
    async fn cancel(&self) -> Result<Report>;
    /// An encoded `TFetchResultsResp` of rows.
    async fn fetch(&self, request: TFetchResultsReq) -> Result<(Bytes, Report)>;
    async fn close(&self);

    /// Whether there is nothing left to close.
    fn is_forgotten(&self) -> bool {
        false
    }
}

/// An operation's existence at a site. Dropping it closes the operation there.
pub struct Placement {
    pub site: Arc<dyn Site>,
    /// Given up once the client has the whole result, since Hue never closes its operations.
    pub lease: Option<Lease>,
}

impl Drop for Placement {
    fn drop(&mut self) {
        if !self.site.is_forgotten() {
            let site = Arc::clone(&self.site);
            tokio::spawn(async move { site.close().await });
        }
    }
}

pub enum Route {
    Gateway(Inspection),
    /// Any worker will do.
    Light(Option<Choice>),
    Worker(Choice),
    Foreign(Choice),
}

impl Operation {
    pub(super) fn route(&self) -> Result<Route> {
        self.wanted_format.clone().map_err(Error::Invalid)?;
        let command = &self.request.command;
        let choice = Choice::of(&self.gateway.config, &self.session, &self.session_state.settings);
        let kind = choice.as_ref().map_or(&Kind::Native, |choice| &choice.kind);
        Ok(if let Command::Inspect(inspection) = command {
            Route::Gateway(inspection.clone())
        } else if command.key().is_some_and(|key| kind.is_chosen_by(key) || result_format::KEYS.contains(&key)) {
            // So that a session can always change its engine or its format, and starts no engine to do so.
            Route::Light(choice.ok())
        } else {
            match choice? {
                choice if choice.kind != Kind::Native && concerns_an_account(&self.expanded_text()?) => {
                    Route::Light(None)
                }
                choice if choice.kind != Kind::Native => Route::Foreign(choice),
                choice if command.is_light() => Route::Light(Some(choice)),
                choice => Route::Worker(choice),
            }
        })
    }

    /// For a foreign engine. Each has a switch of its own against variables, so none is heeded.
    fn expanded_text(&self) -> Result<String> {
        self.read_text(|sql| match expand(sql, &self.session_state.settings, |_| ()) {
            Ok(expanded) => Ok(expanded.into_owned()),
            Err(error) if self.gateway.config.auth.is_on() => Err(Error::Limit(error.to_string())),
            Err(_) => Ok(sql.to_owned()),
        })
    }

    /// Starts the operation, and returns the first report on it.
    pub(super) async fn place(&self, route: &Route) -> Result<(Placement, Report)> {
        let (pool, log) = (&self.gateway.pool, |line| self.log(line));
        match route {
            Route::Gateway(inspection) => gateway::place(self, inspection).await,
            Route::Light(choice) => {
                worker::place(self, self.wait_for(pool.borrow(choice.as_ref(), &log)).await??).await
            }
            Route::Worker(choice) => worker::place(self, self.wait_for(pool.lease(choice, &log)).await??).await,
            Route::Foreign(choice) => foreign::place(self, choice).await,
        }
    }

    /// Waits for something that comes before the engine has the operation, and can time it or cancel it.
    async fn wait_for<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let time_out = async {
            match self.time_left() {
                Some(left) => sleep(left).await,
                None => std::future::pending().await,
            }
            self.stop(TOperationState::TIMEDOUT_STATE, timed_out());
        };
        let until_stopped = async {
            let _ = self.known.subscribe().wait_for(|known| known.is_stopped()).await;
        };
        tokio::select! {
            biased;
            () = until_stopped => Err(Error::InvalidOperation),
            value = future => Ok(value),
            () = time_out => Err(timed_out().into()),
        }
    }
}

fn timed_out() -> TStatus {
    TStatus::error("HYT00", 0, "Query timed out".into())
}

pub fn cancelled() -> TStatus {
    TStatus::error("HY008", 0, "Query was cancelled".into())
}
