//! What each kind of scan supplies.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use skep_formats::Notices;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A scan as the worker writes it down.
pub struct Leaf {
    /// The [`Kind::name`] of what can read it.
    pub kind: String,
    /// For EXPLAIN and logs, so it must hold no secret. The bytes may.
    pub label: String,
    pub schema: SchemaRef,
    pub common: Vec<u8>,
    /// One for each partition.
    pub pieces: Vec<Vec<u8>>,
}

/// Reads what a [`Leaf`] says. The same piece must give the same rows in the same order, however often it is read.
#[async_trait]
pub trait Kind: Send + Sync {
    fn name(&self) -> &'static str;

    async fn open(&self, task: Task) -> Result<Batches>;
}

/// The reading of one partition.
pub struct Task {
    pub common: Bytes,
    pub piece: Bytes,
    pub schema: SchemaRef,
    pub context: Arc<TaskContext>,
    /// They reach the client's log.
    pub notices: Arc<Notices>,
    pub(super) metrics: Arc<Mutex<Vec<ExecutionPlanMetricsSet>>>,
}

impl Task {
    /// Makes figures part of the leaf's own. The client's progress shows `bytes_scanned`.
    pub fn report(&self, metrics: ExecutionPlanMetricsSet) {
        self.metrics.lock().push(metrics);
    }
}
