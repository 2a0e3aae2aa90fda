//! Functions and expressions on their way to an executor.
//!
//! Each function travels with all that makes it again, so no process needs a registry, and a name that means one thing
//! to Skep and another to DataFusion does no harm. A function that cannot be made again exactly is refused.

mod kernels;
mod known;
mod messages;
mod portable;

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use plan_prost::Message;

pub use self::portable::portable;

/// Encodes and decodes scalar, aggregate and window functions. It has no nodes of its own.
#[derive(Debug, Clone, Copy, Default)]
pub struct FunctionCodec {
    partition: usize,
}

impl FunctionCodec {
    /// Each partition counts and draws numbers of its own, and the same ones if its task is run again.
    pub fn for_task(partition: usize) -> Self {
        Self { partition }
    }
}

impl PhysicalExtensionCodec for FunctionCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        not_impl_err!("{} on a cluster", node.name())
    }

    fn try_decode(
        &self,
        _: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Err(internal_datafusion_err!("the codec of functions has no nodes"))
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(kernels::describe(function)?.encode_to_vec());
        Ok(())
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        kernels::function(decode(bytes)?, self.partition)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(known::describe_aggregate(function)?.encode_to_vec());
        Ok(())
    }

    fn try_decode_udaf(&self, _: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        known::aggregate(decode(bytes)?)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(known::describe_window(function)?.encode_to_vec());
        Ok(())
    }

    fn try_decode_udwf(&self, _: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        known::window(decode(bytes)?)
    }
}

/// For an expression that runs outside any operator of DataFusion's.
pub fn encode_expression(expr: &Arc<dyn PhysicalExpr>) -> Result<Vec<u8>> {
    Ok(serialize_physical_expr(expr, &FunctionCodec::default())?.encode_to_vec())
}

/// `partition` is as for [`FunctionCodec::for_task`].
pub fn decode_expression(bytes: &[u8], input: &Schema, partition: usize) -> Result<Arc<dyn PhysicalExpr>> {
    parse_physical_expr(&decode(bytes)?, &TaskContext::default(), input, &FunctionCodec::for_task(partition))
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a function in the plan cannot be read: {cause}")
}
