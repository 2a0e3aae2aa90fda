//! What this crate's plan nodes have in common.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::{BoxStream, StreamExt};

use crate::Plan;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

pub trait Role: Send + Sync + 'static {
    const NAME: &str;

    /// What EXPLAIN shows after the name.
    fn details(&self) -> String {
        String::new()
    }

    fn open(&self, _children: &[Plan], _partition: usize, _context: Arc<TaskContext>) -> Result<Batches> {
        internal_err!("{} cannot run", Self::NAME)
    }
}

/// Its properties are given, whatever its children are, and its batches get its schema.
pub struct Node<R> {
    pub role: Arc<R>,
    properties: Arc<PlanProperties>,
    children: Vec<Plan>,
}

impl<R: Role> Node<R> {
    pub fn plan(role: R, properties: Arc<PlanProperties>, children: Vec<Plan>) -> Plan {
        Arc::new(Self { role: Arc::new(role), properties, children })
    }
}

pub fn properties(known: EquivalenceProperties, partitioning: Partitioning) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(known, partitioning, EmissionType::Incremental, Boundedness::Bounded))
}

/// For rows of which nothing is known.
pub fn plain(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    properties(EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions))
}

pub fn partitions(plan: &Plan) -> usize {
    plan.properties().partitioning.partition_count()
}

/// A role may hold an encoded plan, and that the keys of a store.
impl<R: Role> fmt::Debug for Node<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl<R: Role> DisplayAs for Node<R> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", R::NAME, self.role.details())
    }
}

impl<R: Role> ExecutionPlan for Node<R> {
    fn name(&self) -> &str {
        R::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { role: Arc::clone(&self.role), properties: Arc::clone(&self.properties), children }))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let batches = self.role.open(&self.children, partition, context)?.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
