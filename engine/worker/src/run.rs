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
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;

use crate::admission::Place;
use crate::cluster::Placement;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::jobs::Claim;
use crate::operation::{Event, Kind, Operation, Outcome, Phase};
use crate::result::{Column, Listing, ResultSet};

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
        if method == Method::ExecuteStatement {
            self.operation.log_end();
        }
    }

    /// A panic fails this work and no other.
    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _span = self.operation.span.enter();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.engine.compute.block_on(self.operation.cpu.count(work))));
        self.operation.meter.let_go_of_scans();
        self.operation.profile.let_go();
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

    pub fn with_setting(&self, key: &str, value: Option<&str>) -> Self {
        let mut context = self.context.clone();
        context.session.settings.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        let (engine, operation) = (Arc::clone(&self.engine), Arc::clone(&self.operation));
        Self { engine, operation, context, claim: self.claim.clone() }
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

    /// Optimizes a plan and readies it to run as part of this operation.
    pub async fn prepare(&self, plan: &LogicalPlan) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        self.prepare_anywhere(self.engine.datafusion(plan), plan, 1).await
    }

    /// If it runs on the cluster, its rows come in so many `streams`.
    async fn prepare_anywhere(
        &self,
        state: SessionState,
        plan: &LogicalPlan,
        streams: usize,
    ) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        let local = self.physical_plan(&state, plan).await?;
        if let Some(Placement { stages: Some(stages), .. }) = self.place(&state, plan, &local).await?
            && let Some(job) = self.submit(stages, drop).await?
        {
            return Ok((job.output(streams)?, self.task_context(&state)));
        }
        Ok((self.runnable(local)?, self.task_context(&state)))
    }

    /// Always in the worker.
    pub async fn prepare_in(
        &self,
        state: SessionState,
        plan: &LogicalPlan,
    ) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        let plan = self.physical_plan(&state, plan).await?;
        Ok((self.runnable(plan)?, self.task_context(&state)))
    }

    /// The last steps for a plan that runs in the worker.
    pub fn runnable(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = skep_optimizer::with_sieves(plan, &|scan| self.engine.paged(scan))?;
        Ok(self.watched(skep_spill::spillable(plan)?)?)
    }

    async fn physical_plan(&self, state: &SessionState, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = match skep_optimizer::row_of_literals(plan) {
            Some(row) => row,
            None => self.operation.unless_stopped(state.create_physical_plan(plan)).await??,
        };
        self.operation.log(format!("Planned in {}", self.operation.elapsed()));
        Ok(plan)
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
        let state = self.engine.datafusion(plan);
        let cores = state.config().target_partitions();
        let (plan, context) = self.prepare_anywhere(state, plan, cores).await?;
        let results = self.side_by_side(execute_stream_partitioned(plan, context)?.into_iter().map(work)).await;
        self.operation.profile.let_go();
        results
    }

    /// Runs each as a task of its own, and returns their results in order.
    pub async fn side_by_side<T, E, F>(&self, work: impl Iterator<Item = F>) -> Result<Vec<T>>
    where
        T: Send + 'static,
        E: Into<Error> + Send + 'static,
        F: Future<Output = std::result::Result<T, E>> + Send + 'static,
    {
        let tracker = TaskTracker::new();
        let work = work.map(|one| skep_governor::inherit(tracker.track_future(one)));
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
        tracker.close();
        tracker.wait().await;
        results
    }

    pub async fn list(&self, listing: Listing) -> Result<Outcome> {
        let (columns, batch) = listing.into_batch()?;
        self.deliver(columns, futures::stream::iter([Ok(batch)]), None).await
    }

    /// Spools rows as fast as the client takes them. The statement keeps its place until the last of them.
    pub async fn deliver(
        &self,
        columns: Vec<Column>,
        mut batches: impl Stream<Item = datafusion::common::Result<RecordBatch>> + Unpin,
        _place: Option<Place>,
    ) -> Result<Outcome> {
        let Self { engine, operation, context, .. } = self;
        let result = Arc::new(ResultSet::new(columns, context, &engine.scratch, engine.max_spool_size)?);
        let page_rows = context.fetch_size as usize;
        operation.set_result(Arc::clone(&result));
        while let Some(batch) = operation.unless_stopped(batches.next()).await? {
            result.push(&batch?)?;
            if result.spool.has_more_than_a_page(page_rows) {
                operation.apply(Event::FirstPage);
            }
            self.until_room(&result).await?;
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
