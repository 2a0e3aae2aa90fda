//! The leaf through which a stage reads an earlier one.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use ballista_core::JobId;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{ConstExpr, EquivalenceProperties, Partitioning, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::protobuf;
use plan_prost::Message;
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::fetch::fetch;
use crate::functions::{decode_expression, encode_expression};
use crate::node::{Batches, Node, Role, properties};
use crate::protocol::Piece;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Input {
    pub stage: usize,
    /// How many make one of its partitions.
    pub pieces: usize,
    /// Whether it has one partition, with all of the stage's outputs in turn.
    pub joins_outputs: bool,
}

/// What a task's inputs find in its context.
pub struct Pieces {
    pub job: JobId,
    pub all: Vec<Piece>,
}

impl Role for Input {
    const NAME: &str = "StageInputExec";

    fn details(&self) -> String {
        format!(": stage={}", self.stage)
    }

    fn open(&self, _: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let Some(given) = context.session_config().get_extension::<Pieces>() else {
            return internal_err!("a stage's input is read outside a task");
        };
        let is_wanted = |piece: &&Piece| piece.stage == self.stage && (self.joins_outputs || piece.output == partition);
        let pieces: Vec<_> = given.all.iter().filter(is_wanted).cloned().collect();
        if pieces.len() != self.pieces {
            return internal_err!("a task has {} of {} pieces of stage {}", pieces.len(), self.pieces, self.stage);
        }
        Ok(fetch(given.job.clone(), pieces))
    }
}

/// The leaves that are no inputs.
pub fn scans_in(plan: &Plan) -> Vec<Plan> {
    match &plan.children()[..] {
        [] if !plan.is::<Node<Input>>() => vec![Arc::clone(plan)],
        children => children.iter().copied().flat_map(scans_in).collect(),
    }
}

type Encoded = Vec<u8>;

/// An input, with all that is known of its rows. Decoded operators choose their ways by that again, and must choose the
/// same ones.
#[derive(Serialize, Deserialize)]
struct Description {
    input: Input,
    schema: Encoded,
    partitions: usize,
    hashed_by: Option<Vec<Encoded>>,
    /// Each key, whether it descends, and whether its NULLs come first.
    orderings: Vec<Vec<(Encoded, bool, bool)>>,
    equals: Vec<Vec<Encoded>>,
    constants: Vec<Encoded>,
}

pub fn encode(node: &Node<Input>) -> Result<Vec<u8>> {
    let (known, partitioning) = (&node.properties().eq_properties, &node.properties().partitioning);
    let key = |key: &PhysicalSortExpr| -> Result<_> {
        Ok((encode_expression(&key.expr)?, key.options.descending, key.options.nulls_first))
    };
    let description = Description {
        input: *node.role,
        schema: protobuf::Schema::try_from(node.schema().as_ref())?.encode_to_vec(),
        partitions: partitioning.partition_count(),
        hashed_by: if let Partitioning::Hash(keys, _) = partitioning { Some(encode_all(keys)?) } else { None },
        orderings: known.oeq_class().iter().map(|keys| keys.iter().map(key).collect()).collect::<Result<_>>()?,
        equals: known.eq_group().iter().map(|class| encode_all(class.iter())).collect::<Result<_>>()?,
        constants: encode_all(known.constants().iter().map(|constant| &constant.expr))?,
    };
    serde_json::to_vec(&description).map_err(malformed)
}

fn encode_all<'a>(expressions: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>) -> Result<Vec<Encoded>> {
    expressions.into_iter().map(encode_expression).collect()
}

pub fn decode(bytes: &[u8]) -> Result<Plan> {
    let Description { input, schema, partitions, hashed_by, orderings, equals, constants } =
        serde_json::from_slice(bytes).map_err(malformed)?;
    let schema = Arc::new(Schema::try_from(&protobuf::Schema::decode(&schema[..]).map_err(malformed)?)?);
    let all = |all: &[Encoded]| all.iter().map(|one| decode_expression(one, &schema, 0)).collect::<Result<Vec<_>>>();

    let mut known = EquivalenceProperties::new(Arc::clone(&schema));
    for class in equals {
        for pair in all(&class)?.windows(2) {
            known.add_equal_conditions(Arc::clone(&pair[0]), Arc::clone(&pair[1]))?;
        }
    }
    known.add_constants(all(&constants)?.into_iter().map(ConstExpr::from))?;
    for keys in orderings {
        let keys = keys.into_iter().map(|(key, descending, nulls_first)| {
            Ok(PhysicalSortExpr::new(decode_expression(&key, &schema, 0)?, SortOptions { descending, nulls_first }))
        });
        known.add_ordering(keys.collect::<Result<Vec<_>>>()?);
    }
    let partitioning = match hashed_by {
        Some(keys) => Partitioning::Hash(all(&keys)?, partitions),
        None => Partitioning::UnknownPartitioning(partitions),
    };
    Ok(Node::plan(input, properties(known, partitioning), Vec::new()))
}

fn malformed(error: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a stage's input is malformed: {error}")
}
