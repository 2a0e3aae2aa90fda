//! Runs one operation from its request to its end, on the operation's own thread.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::{FutureExt, Stream, StreamExt};
use skep_idl::link::Context;
use skep_idl::tcli::TExecuteStatementReq;
use skep_idl::{Method, decode};
use skep_metastore::{Snapshot, Transaction};
use tokio::sync::SemaphorePermit;
use tokio::task::JoinSet;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::jobs::Claim;
use crate::operation::{Event, Kind, Operation, Outcome, Phase};
use crate::result::{Column, Listing, ResultSet};
use crate::watched::watch;

pub struct Run {
    pub engine: Arc<Engine>,
    pub operation: Arc<Operation>,
    pub context: Context,
    /// The job that it carries out. `None` for a client's call.
    pub claim: Option<Arc<Claim>>,
}

impl Run {
    pub fn to_end(&self, method: Method, request: &[u8]) {
        let outcome = self.block_on(self.dispatch(method, request));
        match outcome {
            Ok(outcome) => self.operation.finish(outcome),
            Err(error) => drop(self.operation.apply(Event::Fail(error.to_status()))),
        }
    }

    /// A panic fails this work and no other.
    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.engine.compute.block_on(work)));
        self.operation.meter.let_go_of_scans();
        outcome.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::Internal(text.unwrap_or("a panic").to_owned()))
        })
    }

    async fn dispatch(&self, method: Method, request: &[u8]) -> Result<Outcome> {
        if method == Method::ExecuteStatement {
            return self.statement(&parse_request::<TExecuteStatementReq>(request)?.statement).await;
        }
        self.operation.set_kind(Kind { has_result_set: true, writes: false });
        self.list(self.metadata(method, request).await?).await
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.engine.storage.metastore.snapshot().await?)
    }

    /// Starts the transaction that ends the statement. From here on it cannot be cancelled.
    ///
    /// A job may have any number of them. Each fails with [`Error::Stopped`] if the job has been cancelled or taken over.
    /// In each, the user's rights are checked again.
    pub async fn final_transaction(&self) -> Result<Transaction> {
        let commits =
            || self.operation.apply(Event::Commit) || matches!(self.operation.state().phase, Phase::Committing);
        if self.claim.is_none() && !commits() {
            return Err(Error::Stopped);
        }
        let mut transaction = self.engine.storage.metastore.transaction().await?;
        if let Some(claim) = &self.claim {
            claim.job_in(&mut transaction).await?;
        }
        self.reauthorize(&mut transaction).await.map(|()| transaction)
    }

    /// Waits for a place among the running statements.
    pub async fn admit(&self) -> Result<SemaphorePermit<'_>> {
        if let Ok(place) = self.engine.places.try_acquire() {
            return Ok(place);
        }
        self.operation.log("Queued behind this user's other statements (worker.max_running_statements)".into());
        self.operation.unless_stopped(self.engine.places.acquire()).await?.map_err(|_| Error::Stopped)
    }

    /// Optimizes a plan and readies it to run as part of this operation.
    pub async fn prepare(&self, plan: &LogicalPlan) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        self.prepare_in(self.engine.datafusion(plan), plan).await
    }

    pub async fn prepare_in(
        &self,
        state: SessionState,
        plan: &LogicalPlan,
    ) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        let plan = self.operation.unless_stopped(state.create_physical_plan(plan)).await??;
        self.operation.log(format!("Planned in {}", self.operation.elapsed()));
        Ok((watch(plan, &self.operation.meter, &self.operation.stop)?, state.task_ctx()))
    }

    /// Gives each stream of a plan to a task of its own, and returns their results in the streams' order.
    pub async fn for_each_stream<T, E, F>(
        &self,
        plan: &LogicalPlan,
        work: impl Fn(SendableRecordBatchStream) -> F,
    ) -> Result<Vec<T>>
    where
        T: Send + 'static,
        E: Into<Error> + Send + 'static,
        F: Future<Output = std::result::Result<T, E>> + Send + 'static,
    {
        let (plan, context) = self.prepare(plan).await?;
        self.side_by_side(execute_stream_partitioned(plan, context)?.into_iter().map(work)).await
    }

    /// Runs each as a task of its own, and returns their results in order.
    pub async fn side_by_side<T, E, F>(&self, work: impl Iterator<Item = F>) -> Result<Vec<T>>
    where
        T: Send + 'static,
        E: Into<Error> + Send + 'static,
        F: Future<Output = std::result::Result<T, E>> + Send + 'static,
    {
        let mut tasks: JoinSet<_> =
            work.enumerate().map(|(place, one)| one.map(move |result| (place, result))).collect();
        let collect = async {
            let mut results = BTreeMap::new();
            while let Some(joined) = self.operation.unless_stopped(tasks.join_next()).await? {
                let (place, result) = joined.map_err(|error| Error::Internal(error.to_string()))?;
                results.insert(place, result.map_err(Into::into)?);
            }
            Ok(results.into_values().collect())
        };
        let results = collect.await;
        // No task may still be writing when the staged files are removed.
        tasks.shutdown().await;
        results
    }

    pub async fn list(&self, listing: Listing) -> Result<Outcome> {
        let (columns, batch) = listing.into_batch()?;
        self.deliver(columns, futures::stream::iter([Ok(batch)]), None).await
    }

    /// Spools rows as fast as the client takes them. `place` is given up with the first page, since a client may
    /// never come for the rest.
    pub async fn deliver(
        &self,
        columns: Vec<Column>,
        mut batches: impl Stream<Item = datafusion::common::Result<RecordBatch>> + Unpin,
        mut place: Option<SemaphorePermit<'_>>,
    ) -> Result<Outcome> {
        let Self { engine, operation, context, .. } = self;
        let result = Arc::new(ResultSet::new(columns, context.protocol, &engine.scratch, engine.max_spool_size));
        let page_rows = context.fetch_size as usize;
        operation.set_result(Arc::clone(&result));
        while let Some(batch) = operation.unless_stopped(batches.next()).await? {
            result.push(&batch?)?;
            if result.spool.has_more_than_a_page(page_rows) && operation.apply(Event::FirstPage) {
                place.take();
            }
            operation.unless_stopped(result.spool.until_room()).await?;
        }
        // Before the last page can be fetched, after which a client reads the log for the last time.
        operation.notices.report().into_iter().for_each(|line| operation.log(line));
        result.spool.end();
        Ok(Outcome { whole_result: result.whole(page_rows)?, ..Outcome::default() })
    }
}

pub fn parse_request<R: skep_idl::Request>(bytes: &[u8]) -> Result<R> {
    decode(bytes).map_err(|error| Error::Internal(error.to_string()))
}
