//! Runs one operation from its request to its end, on the operation's own thread.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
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
use crate::operation::{Event, Kind, Operation, Outcome, Phase};
use crate::result::{Column, Listing, ResultSet};
use crate::watched::watch;

pub struct Run {
    pub engine: Arc<Engine>,
    pub operation: Arc<Operation>,
    pub context: Context,
}

impl Run {
    pub fn to_end(&self, method: Method, request: &[u8]) {
        let work = || self.engine.compute.block_on(self.dispatch(method, request));
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::Internal(text.unwrap_or("a panic").to_owned()))
        });
        self.operation.meter.let_go_of_scans();
        match outcome {
            Ok(outcome) => self.operation.finish(outcome),
            Err(error) => drop(self.operation.apply(Event::Fail(error.to_status()))),
        }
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
    pub async fn final_transaction(&self) -> Result<Transaction> {
        if !self.operation.apply(Event::Commit) && !matches!(self.operation.state().phase, Phase::Committing) {
            return Err(Error::Stopped);
        }
        Ok(self.engine.storage.metastore.transaction().await?)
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
        let state = self.engine.datafusion(plan);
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
        let streams = execute_stream_partitioned(plan, context)?.into_iter().enumerate();
        let mut tasks: JoinSet<_> =
            streams.map(|(place, stream)| work(stream).map(move |result| (place, result))).collect();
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
        let Self { engine, operation, context } = self;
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
