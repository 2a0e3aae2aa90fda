//! Makes a plan of one partition of a stage, so that no operator waits for partitions that run elsewhere.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{PlanProperties, replace_children_if_necessary};
use futures::StreamExt;

use crate::Plan;
use crate::node::{Batches, Node, Role, partitions};

pub fn narrow(plan: &Plan, mut partition: usize) -> Result<Plan> {
    match partitions(plan) {
        0 => Ok(Arc::new(EmptyExec::new(plan.schema()))),
        1 => Ok(Arc::clone(plan)),
        _ if plan.children().is_empty() => Ok(pick(plan, Arc::clone(plan), partition)),
        _ if plan.is::<UnionExec>() => {
            for side in plan.children() {
                match partition.checked_sub(partitions(side)) {
                    Some(further) => partition = further,
                    None => return Ok(pick(plan, narrow(side, partition)?, 0)),
                }
            }
            internal_err!("a union lacks a task's partition")
        }
        _ => {
            let children = plan.children().into_iter().map(|child| narrow(child, partition));
            replace_children_if_necessary(Arc::clone(plan), children.collect::<Result<_>>()?)
        }
    }
}

/// One partition of `input`, in the place of `original`.
fn pick(original: &Plan, input: Plan, partition: usize) -> Plan {
    let partitioning = match &original.properties().partitioning {
        Partitioning::Hash(keys, _) => Partitioning::Hash(keys.clone(), 1),
        _ => Partitioning::UnknownPartitioning(1),
    };
    let properties = PlanProperties::clone(original.properties()).with_partitioning(partitioning);
    Node::plan(Pick(partition), Arc::new(properties), vec![input])
}

pub struct Pick(usize);

impl Role for Pick {
    const NAME: &str = "PickExec";

    fn open(&self, children: &[Plan], _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(children[0].execute(self.0, context)?.boxed())
    }
}
