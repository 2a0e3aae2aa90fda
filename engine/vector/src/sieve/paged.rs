//! A scan as a sieve reads it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::{BoxStream, poll_fn};
use futures::{StreamExt, TryStreamExt};

use crate::{Pages, Plan};

pub type PageStream = BoxStream<'static, Result<Pages>>;

pub trait Paged: fmt::Debug + Send + Sync {
    /// Of the pages.
    fn schema(&self) -> SchemaRef;

    /// The scan's own columns, in terms of the pages. None is volatile.
    fn columns(&self) -> Vec<PhysicalExprRef> {
        let schema = self.schema();
        let fields = schema.fields().iter().enumerate();
        fields.map(|(place, field)| Arc::new(Column::new(field.name(), place)) as PhysicalExprRef).collect()
    }

    /// Whether this is the better way to read it even with nothing to test.
    fn is_preferred(&self) -> bool {
        false
    }

    /// The rows that this partition of the scan would give, in their order.
    fn read(&self, partition: usize, context: Arc<TaskContext>) -> Result<PageStream>;
}

/// A scan that has only batches to give.
#[derive(Debug)]
pub struct Unpaged(pub Plan);

impl Paged for Unpaged {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn read(&self, partition: usize, context: Arc<TaskContext>) -> Result<PageStream> {
        Ok(self.0.execute(partition, context)?.map_ok(Pages::from).boxed())
    }
}

/// Adds the rows and the time to a scan's metrics.
pub fn measured(mut pages: PageStream, metrics: &ExecutionPlanMetricsSet, partition: usize) -> PageStream {
    let rows = MetricBuilder::new(metrics).output_rows(partition);
    let time = MetricBuilder::new(metrics).elapsed_compute(partition);
    let timed = poll_fn(move |waker| {
        let _timer = time.timer();
        pages.poll_next_unpin(waker)
    });
    timed.inspect_ok(move |pages| rows.add(pages.rows.len())).boxed()
}
