//! A shipped leaf as bytes. Decoding one opens no store and reads no piece.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use plan_prost::Message;

use super::leaf::Heading;
use super::{Kind, Plan, Shipped, from_json, hive, range, source_of, to_json, unreadable, warehouse};

/// What it writes may hold the keys to a store, and must never be logged.
pub struct ScanCodec {
    kinds: Vec<Arc<dyn Kind>>,
}

#[derive(Message)]
#[prost(prost_path = "plan_prost", skip_debug)]
struct Encoded {
    #[prost(bytes = "bytes", tag = 1)]
    heading: Bytes,
    #[prost(message, required, tag = 2)]
    schema: protobuf::Schema,
    #[prost(bytes = "bytes", tag = 3)]
    common: Bytes,
    #[prost(message, repeated, tag = 4)]
    pieces: Vec<Piece>,
}

#[derive(Message)]
#[prost(prost_path = "plan_prost")]
struct Piece {
    #[prost(bytes = "bytes", optional, tag = 1)]
    bytes: Option<Bytes>,
}

impl ScanCodec {
    /// It knows those kinds beside the ones that [`shippable`](super::shippable) makes.
    pub fn new(mut kinds: Vec<Arc<dyn Kind>>) -> Self {
        kinds.extend([Arc::new(hive::Hive) as Arc<dyn Kind>, Arc::new(warehouse::Warehouse), Arc::new(range::Numbers)]);
        Self { kinds }
    }
}

impl fmt::Debug for ScanCodec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.kinds.iter().map(|kind| kind.name())).finish()
    }
}

impl PhysicalExtensionCodec for ScanCodec {
    fn try_encode(&self, node: Plan, output: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        let Some(shipped) = source_of::<Shipped>(&node) else {
            return not_impl_err!("sending a {} to the cluster", node.name());
        };
        let leaf = Encoded {
            heading: to_json(&shipped.heading)?.into(),
            schema: protobuf::Schema::try_from(&*shipped.schema)?,
            common: shipped.common.clone(),
            pieces: shipped.pieces.iter().map(|piece| Piece { bytes: piece.clone() }).collect(),
        };
        output.extend(leaf.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let Encoded { heading, schema, common, pieces } = Encoded::decode(bytes).map_err(unreadable)?;
        let (schema, pieces) = (Arc::new(Schema::try_from(&schema)?), pieces.into_iter().map(|piece| piece.bytes));
        let heading: Heading = from_json(&heading)?;
        let reader = self.kinds.iter().find(|kind| kind.name() == heading.kind).cloned();
        Ok(DataSourceExec::from_data_source(Shipped::new(heading, schema, common, pieces.collect(), reader)))
    }
}
