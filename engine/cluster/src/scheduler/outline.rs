//! The plans that Ballista's scheduler is given, in which it finds nothing to change.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use crate::Plan;
use crate::node::{Node, Role, plain};
use crate::protocol::{Stage, Task};

struct Outline;

impl Role for Outline {
    const NAME: &str = "StageExec";
}

impl Role for Task {
    const NAME: &str = "TaskExec";
}

/// A node for each stage, with a shuffle over it. One more at the top stands for the worker, and never runs: so the job
/// goes on while the worker reads its output, and what is lost of that is made again like any other.
pub fn of_job(stages: &[Stage]) -> Result<Plan> {
    let mut shuffles: Vec<Option<Plan>> = Vec::new();
    for stage in stages {
        let inputs = stage.inputs.iter().map(|link| shuffles.get_mut(link.stage.checked_sub(1)?)?.take());
        let inputs = inputs.collect::<Option<_>>().ok_or_else(|| internal_datafusion_err!("the stages are no tree"))?;
        let outputs = Partitioning::Hash(Vec::new(), stage.outputs);
        shuffles.push(Some(Arc::new(RepartitionExec::try_new(node(Outline, stage.tasks, inputs), outputs)?)));
    }
    Ok(node(Outline, 1, shuffles.into_iter().flatten().collect()))
}

pub fn of_task(task: Task) -> Plan {
    node(task, 1, Vec::new())
}

fn node(role: impl Role, partitions: usize, inputs: Vec<Plan>) -> Plan {
    Node::plan(role, plain(Arc::new(Schema::empty()), partitions), inputs)
}

/// Writes a task for its executor.
#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Plan, buf: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        let Some(task) = node.downcast_ref::<Node<Task>>() else { return internal_err!("only tasks are sent") };
        serde_json::to_writer(buf, &task.role).map_err(|error| internal_datafusion_err!("{error}"))
    }

    fn try_decode(
        &self,
        _: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        internal_err!("the scheduler reads no plans")
    }
}
