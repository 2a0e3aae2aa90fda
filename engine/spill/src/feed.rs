//! A plan made of streams that are running already, to be the input of one of DataFusion's operators.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
};
use futures::{Stream, stream};
use parking_lot::Mutex;

use crate::Plan;

pub struct Feed {
    properties: Arc<PlanProperties>,
    streams: Mutex<Vec<Option<SendableRecordBatchStream>>>,
    source: Option<Plan>,
}

impl Feed {
    pub fn of(rows: SendableRecordBatchStream) -> Plan {
        let feed = Self::new(EquivalenceProperties::new(rows.schema()), 1, None);
        feed.put(0, rows);
        feed
    }

    pub fn of_batches(schema: &SchemaRef, all: Vec<RecordBatch>) -> Plan {
        Self::of(batches(schema, stream::iter(all.into_iter().map(Ok))))
    }

    /// For streams of `source`. A join looks at its probe side for an order to keep, and for a reader of its key filter.
    pub fn standing_for(source: &Plan, streams: usize) -> Arc<Self> {
        let order = EquivalenceProperties::new_with_orderings(source.schema(), source.output_ordering().cloned());
        Self::new(order, streams, Some(Arc::clone(source)))
    }

    fn new(order: EquivalenceProperties, streams: usize, source: Option<Plan>) -> Arc<Self> {
        let partitioning = Partitioning::UnknownPartitioning(streams);
        let properties = PlanProperties::new(order, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Self::with_properties(Arc::new(properties), source)
    }

    pub fn with_properties(properties: Arc<PlanProperties>, source: Option<Plan>) -> Arc<Self> {
        let streams = Mutex::new((0..properties.partitioning.partition_count()).map(|_| None).collect());
        Arc::new(Self { properties, streams, source })
    }

    pub fn put(&self, partition: usize, rows: SendableRecordBatchStream) {
        self.streams.lock()[partition] = Some(rows);
    }
}

pub fn batches(
    schema: &SchemaRef,
    rows: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(Arc::clone(schema), rows))
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for Feed {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Feed {
    fn name(&self) -> &str {
        "Feed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.source.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        internal_err!("a running operator's input cannot be replaced")
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.streams.lock().get_mut(partition).and_then(Option::take);
        rows.ok_or_else(|| internal_datafusion_err!("partition {partition} of an operator's input was read twice"))
    }
}
