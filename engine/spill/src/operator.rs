//! A node that stands for one of DataFusion's in a plan, and runs it in a way that can spill.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};
use futures::StreamExt;
use futures::stream::{BoxStream, poll_fn};

use crate::Plan;
use crate::batches::{detached, slices};
use crate::spool::Writer;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Gives the rows that the original operator would.
pub type Strategy = fn(Task) -> Result<Batches>;

/// One partition of one operator.
#[derive(Clone)]
pub struct Task {
    /// DataFusion's operator. It has one child.
    pub original: Plan,
    pub partition: usize,
    pub context: Arc<TaskContext>,
    pub metrics: SpillMetrics,
    pub time_in_child: Time,
}

impl Task {
    pub fn child(&self) -> &Plan {
        self.original.children()[0]
    }

    pub fn input(&self) -> Result<SendableRecordBatchStream> {
        self.input_in(Arc::clone(&self.context))
    }

    pub fn input_in(&self, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (mut input, time) = (self.child().execute(self.partition, context)?, self.time_in_child.clone());
        let timed = poll_fn(move |waker| {
            let _timer = time.timer();
            input.poll_next_unpin(waker)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.child().schema(), timed)))
    }

    pub fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }

    pub fn writer(&self, schema: &SchemaRef, piece_size: usize) -> Result<Writer> {
        Writer::new(&self.context, schema, &self.metrics, piece_size)
    }

    /// Cuts a result into batches of the usual length.
    pub fn output(&self, all: RecordBatch, copies: bool) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let copies = copies && all.num_rows() > self.batch_rows();
        slices(all, self.batch_rows()).map(move |slice| if copies { detached(&slice) } else { Ok(slice) })
    }
}

#[derive(Debug)]
pub struct SpillingExec {
    pub original: Plan,
    strategy: Strategy,
    metrics: ExecutionPlanMetricsSet,
}

impl SpillingExec {
    pub fn around(original: Plan, strategy: Strategy) -> Plan {
        Arc::new(Self { original, strategy, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl DisplayAs for SpillingExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.original.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingExec {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.original.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::around(replace_children_if_necessary(Arc::clone(&self.original), children)?, self.strategy))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Self::around(Arc::clone(&self.original).reset_state()?, self.strategy))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let metrics = SpillMetrics::new(&self.metrics, partition);
        let (baseline, in_child) = (BaselineMetrics::new(&self.metrics, partition), Time::new());
        let original = Arc::clone(&self.original);
        let mut rows =
            (self.strategy)(Task { original, partition, context, metrics, time_in_child: in_child.clone() })?;
        let measured = poll_fn(move |waker| {
            let (start, before) = (Instant::now(), in_child.value());
            let next = rows.poll_next_unpin(waker);
            let not_ours = Duration::from_nanos((in_child.value() - before) as u64);
            baseline.elapsed_compute().add_duration(start.elapsed().saturating_sub(not_ours));
            baseline.record_poll(next)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), measured)))
    }
}
