//! One run of one job.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use skep_idl::link::{Context, SessionState};
use skep_idl::tcli::TProtocolVersion;
use skep_metastore::Transaction;
use skep_metastore::jobs::{Event, Job, Kind, Submitter};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::operation::Operation;
use crate::run::Run;
use crate::statements::MAX_TRIES;

type Reporter = Box<dyn Fn() -> Value + Send>;

pub struct Claim {
    /// As it was when it was claimed.
    pub job: Job,
    reporter: Mutex<Option<Reporter>>,
}

impl Claim {
    /// From now on the job's report follows this, on each beat and with each change of stage.
    pub fn report_with(&self, reporter: impl Fn() -> Value + Send + 'static) {
        *self.reporter.lock() = Some(Box::new(reporter));
    }

    /// Returns whether it has changed.
    pub(super) fn update_report(&self, job: &mut Job) -> bool {
        let report = self.reporter.lock().as_ref().map(|reporter| reporter());
        report.filter(|report| *report != job.report).map(|report| job.report = report).is_some()
    }

    /// The job as it is now. [`Error::Stopped`] if it has been cancelled or taken over, or has run out of time.
    pub async fn job_in(&self, transaction: &mut Transaction) -> Result<Job> {
        transaction.job_in_run(&self.job).await?.ok_or(Error::Stopped)
    }

    /// For [`Event::Finish`], give the transaction that publishes the work.
    pub async fn apply(&self, transaction: &mut Transaction, event: Event) -> Result<()> {
        let mut job = self.job_in(transaction).await?;
        self.update_report(&mut job);
        job.apply(event);
        Ok(transaction.put_job(&job).await?)
    }
}

impl Run {
    pub(super) fn for_job(engine: Arc<Engine>, job: Job) -> Self {
        let Submitter { user, database, settings, address } = job.submitter.clone();
        let context = Context {
            operation_id: Vec::new(),
            user,
            protocol: TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V10,
            session: SessionState { database, settings, temporaries: Default::default() },
            fetch_size: 0,
            timeout_millis: None,
            temporary_folder: String::new(),
            proxy: None,
            address,
            arrow: None,
        };
        let operation = Arc::new(Operation::new(tracing::error_span!("job", job = job.id)));
        let claim = Some(Arc::new(Claim { job, reporter: Mutex::default() }));
        Self { engine, operation, context, claim }
    }

    /// This session, for a job to run in later.
    pub fn submitter(&self) -> Submitter {
        let SessionState { database, settings, .. } = self.context.session.clone();
        Submitter { user: self.context.user.clone(), database, settings, address: self.context.address.clone() }
    }

    pub fn claim(&self) -> Result<&Claim> {
        self.claim.as_deref().ok_or_else(|| Error::Internal("a job's work was asked of a statement".into()))
    }

    /// Changes the job's stage, in a transaction of its own.
    pub async fn advance(&self, event: Event) -> Result<()> {
        let mut transaction = self.engine.storage.metastore.transaction().await?;
        self.claim()?.apply(&mut transaction, event).await?;
        Ok(transaction.commit().await?)
    }

    /// If its end cannot be recorded, the job's lease runs out, and it starts again.
    pub(super) fn job_to_end(&self) {
        let outcome = self.block_on(self.job());
        let excess = self.operation.state().phase.failure().and_then(|failure| failure.error_message.clone());
        let event = match (outcome, excess) {
            (Ok(()), _) => Event::Finish,
            (Err(_), Some(excess)) => Event::Fail(excess),
            (Err(Error::Stopped), None) => return,
            // The gateway has died, and this worker is about to. That is no fault of the job, which starts again.
            (Err(_), None) if self.engine.queue.channel.has_lost_desk() => return,
            (Err(error), None) => Event::Fail(error.cause()),
        };
        self.engine.warehouse.wake();
        match self.block_on(self.advance(event)) {
            Ok(()) | Err(Error::Stopped) => {}
            Err(error) => tracing::warn!("Cannot record the end of a job: {error}"),
        }
    }

    /// Each kind's work may start again at any point, and may end the job itself.
    async fn job(&self) -> Result<()> {
        let (job, mut tries) = (&self.claim()?.job, 1);
        loop {
            let _place = self.admit().await?;
            let outcome = match job.kind {
                Kind::Load => self.load_job(job).await,
                Kind::Sync => self.sync(job).await,
                Kind::Refresh => self.refresh(job).await,
                Kind::Insert => Ok(()),
            };
            if tries == MAX_TRIES
                || !outcome.as_ref().is_err_and(|error| self.starts_again_for_memory() || error.is_stale())
            {
                return outcome;
            }
            tries += 1;
            self.operation.notices.clear();
        }
    }
}
