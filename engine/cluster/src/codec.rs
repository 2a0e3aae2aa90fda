//! A stage's plan as text, and back.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::{Result, internal_datafusion_err, internal_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use crate::functions::FunctionCodec;
use crate::input::{self, Input};
use crate::node::Node;
use crate::scans::ScanCodec;
use crate::{Extensions, Plan};

/// The first byte of a stage's input. That of any other node is the place of its codec.
const INPUT: u8 = u8::MAX;

#[derive(Debug)]
pub struct Codec {
    functions: FunctionCodec,
    nodes: Vec<Arc<dyn PhysicalExtensionCodec>>,
}

impl Codec {
    /// `partition` is that of the task for which it decodes.
    pub fn new(extensions: &Extensions, partition: usize) -> Self {
        let Extensions { mut nodes, scans } = extensions.clone();
        nodes.push(Arc::new(ScanCodec::new(scans)));
        Self { functions: FunctionCodec::for_task(partition), nodes }
    }

    pub fn encode(&self, plan: Plan) -> Result<String> {
        Ok(BASE64_STANDARD.encode(physical_plan_to_bytes_with_extension_codec(plan, self)?))
    }

    pub fn decode(&self, text: &str, context: &TaskContext) -> Result<Plan> {
        let bytes = BASE64_STANDARD.decode(text).map_err(|error| internal_datafusion_err!("{error}"))?;
        physical_plan_from_bytes_with_extension_codec(&bytes, context, self)
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Plan, buf: &mut Vec<u8>, converter: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        if let Some(node) = node.downcast_ref::<Node<Input>>() {
            buf.push(INPUT);
            buf.extend(input::encode(node)?);
            return Ok(());
        }
        for (place, codec) in (0..).zip(&self.nodes) {
            let mut bytes = Vec::new();
            if codec.try_encode(Arc::clone(&node), &mut bytes, converter).is_ok() {
                buf.push(place);
                buf.extend(bytes);
                return Ok(());
            }
        }
        not_impl_err!("{} on a cluster", node.name())
    }

    fn try_decode(
        &self,
        buf: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match buf {
            [INPUT, bytes @ ..] => input::decode(bytes),
            [place, bytes @ ..] if let Some(codec) = self.nodes.get(usize::from(*place)) => {
                codec.try_decode(bytes, inputs, context, converter)
            }
            _ => internal_err!("a plan has a node of no known kind"),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udf(function, buf)
    }

    fn try_decode_udf(&self, name: &str, buf: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.functions.try_decode_udf(name, buf)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udaf(function, buf)
    }

    fn try_decode_udaf(&self, name: &str, buf: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.functions.try_decode_udaf(name, buf)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udwf(function, buf)
    }

    fn try_decode_udwf(&self, name: &str, buf: &[u8]) -> Result<Arc<WindowUDF>> {
        self.functions.try_decode_udwf(name, buf)
    }
}
