//! The operator in which an executor does a load's ETL, and its codec.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err, not_impl_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use skep_cluster::TaskPartition;

use super::task::{Output, Work};
use crate::loads::forms::decode;

/// Writes each stream of a source's rows as segments, and gives the [`Output`] of that in their place.
pub struct EtlExec {
    /// An encoded [`Work`].
    work: Bytes,
    rows: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl EtlExec {
    pub fn new(work: Bytes, rows: Arc<dyn ExecutionPlan>) -> Self {
        let streams = Partitioning::UnknownPartitioning(rows.output_partitioning().partition_count());
        let schema = EquivalenceProperties::new(Output::schema());
        let properties = PlanProperties::new(schema, streams, EmissionType::Final, Boundedness::Bounded);
        Self { work, rows, properties: Arc::new(properties) }
    }
}

/// The work may hold secrets.
impl fmt::Debug for EtlExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for EtlExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for EtlExec {
    fn name(&self) -> &str {
        "EtlExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.rows]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.work.clone(), children.swap_remove(0))))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (mut work, memory) = (decode::<Work>(&self.work)?, Arc::clone(context.memory_pool()));
        let task = context.session_config().get_extension::<TaskPartition>();
        work.conversion.compile_for(task.map_or(partition, |task| task.0))?;
        let rows = self.rows.execute(partition, context)?;
        let mut stream = RecordBatchReceiverStream::builder(self.schema(), 1);
        let outputs = stream.tx();
        stream.spawn(async move { Ok(work.carry_out(rows, memory, outputs).await?) });
        Ok(stream.build())
    }
}

#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [rows] = inputs else { return internal_err!("A load's ETL has {} inputs", inputs.len()) };
        Ok(Arc::new(EtlExec::new(Bytes::copy_from_slice(bytes), Arc::clone(rows))))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(etl) = node.downcast_ref::<EtlExec>() else { return not_impl_err!("{} is no ETL", node.name()) };
        bytes.extend_from_slice(&etl.work);
        Ok(())
    }
}
