//! REFRESH and CANCEL REFRESH, which only add and end jobs.

use std::time::Duration;

use skep_dialect::{Name, parse_query};
use skep_metastore::Table;
use skep_metastore::jobs::{Job, JobId};
use skep_metastore::views::{Origin, Progress, Request};

use super::history::query_id;
use super::{definition_of, is_denial, require_active};
use crate::error::{Error, Result};
use crate::operation::{Event, Outcome};
use crate::result::Listing;
use crate::run::Run;

/// For one view. Only those that differ in START and END add up, as the others are merged.
const MAX_WAITING: usize = 100;

impl Run {
    pub(super) async fn ask_for_refresh(
        &self,
        name: &Name,
        range: Option<(String, String)>,
        is_forced: bool,
        waits: bool,
    ) -> Result<Outcome> {
        self.check_owner_may_read(name).await?;
        let mut transaction = self.final_transaction().await?;
        let view = self.require_view(&mut transaction, name).await?;
        require_active(&view)?;
        if let Some(range) = &range {
            let opened = self.engine.warehouse.edit(&mut transaction, &view.id).await?.preview(&self.engine.warehouse);
            opened.between(range, self.as_view(&view)?.scope()?.functions()).map(drop)?;
        }
        let job = transaction.request_refresh(&view, Request { origin: Origin::Statement, range, is_forced }).await?;
        if job.ended.is_none() && transaction.open_refreshes(&view).await?.len() > MAX_WAITING {
            return Err(Error::Invalid(format!(
                "{name} has the limit of {MAX_WAITING} refreshes waiting. Retry later"
            )));
        }
        transaction.commit().await?;
        // From here on, cancelling the statement only ends the wait.
        self.operation.apply(Event::Withdraw);
        if waits {
            self.operation.log(format!("Waiting for the refresh {}", query_id(job.id, 0)));
            let doer = Progress::of(&job)?.merged_into.unwrap_or(job.id);
            self.operation.unless_stopped(self.until_refreshed(&view, doer)).await??;
        }
        self.list(Listing::of_lines("QUERY_ID", [query_id(job.id, 0)])).await
    }

    /// So that the statement fails, and not its job, which deals with any other fault.
    async fn check_owner_may_read(&self, name: &Name) -> Result<()> {
        if !self.engine.policy.is_enforced {
            return Ok(());
        }
        let view = self.require_view(&mut self.snapshot().await?, name).await?;
        match self.as_view(&view)?.plan(parse_query(&definition_of(&view)?.query)?).await {
            Err(error) if is_denial(&error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn until_refreshed(&self, view: &Table, job: JobId) -> Result<()> {
        let mut bell = self.engine.storage.metastore.listen().await?;
        let failed =
            |cause: &str| skep_warehouse::Error::Failed(format!("The refresh of {} failed. {cause}", view.name));
        loop {
            let found = self.snapshot().await?.job(job).await?;
            match found {
                None => return Err(failed("Its job is gone").into()),
                Some(Job { failure: Some(failure), .. }) => return Err(failed(&failure.message).into()),
                Some(Job { ended: Some(_), .. }) => return Ok(()),
                Some(_) => bell.wait(Duration::MAX).await,
            }
        }
    }

    /// Batches that have been committed stay, and so does the schedule.
    pub(super) async fn cancel_refresh(&self, name: &Name) -> Result<Outcome> {
        let mut transaction = self.final_transaction().await?;
        let view = self.require_view(&mut transaction, name).await?;
        let count = transaction.cancel_refreshes(&view, "It was cancelled by CANCEL REFRESH").await?;
        transaction.keep_schedule(&view).await?;
        transaction.commit().await?;
        self.operation.log(format!("Cancelled {count} running or waiting refreshes of {name}"));
        Ok(Outcome::default())
    }
}
