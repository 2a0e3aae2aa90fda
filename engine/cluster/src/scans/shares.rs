//! Takes the pieces out of a stage's plan, so that a task is sent its own and not a whole table's list of files.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::union::UnionExec;
use plan_prost::Message;

use super::{Plan, Shipped, source_of, unreadable};

/// What one task reads.
#[derive(Message)]
#[prost(prost_path = "plan_prost")]
struct Share {
    /// For each shipped leaf, from left to right.
    #[prost(message, repeated, tag = 1)]
    leaves: Vec<Part>,
}

#[derive(Message)]
#[prost(prost_path = "plan_prost")]
struct Part {
    #[prost(uint64, tag = 1)]
    partition: u64,
    /// `None` under a union, in the branches that other tasks run.
    #[prost(bytes = "bytes", optional, tag = 2)]
    piece: Option<Bytes>,
}

/// The plan with no pieces, and a share for each task. A task runs the partition that has its number, which every
/// operator but a union must make from the same partition of its scans. Were it to open any other, it would fail.
pub fn take_out(stage: &Plan, tasks: usize) -> Result<(Plan, Vec<Arc<str>>)> {
    let shares = (0..tasks).map(|task| Share { leaves: parts_of(stage, Some(task)) });
    let shares = shares.map(|share| BASE64_STANDARD.encode(share.encode_to_vec()).into()).collect();
    Ok((with_pieces(Arc::clone(stage), |pieces| pieces.fill(None))?, shares))
}

pub fn put_in(stage: Plan, share: &str) -> Result<Plan> {
    let share = BASE64_STANDARD.decode(share).map_err(unreadable)?;
    let mut parts = Share::decode(&share[..]).map_err(unreadable)?.leaves.into_iter();
    with_pieces(stage, |pieces| {
        if let Some(Part { partition, piece }) = parts.next()
            && let Some(place) = pieces.get_mut(partition as usize)
        {
            *place = piece;
        }
    })
}

fn parts_of(plan: &Plan, mut partition: Option<usize>) -> Vec<Part> {
    if let Some(leaf) = source_of::<Shipped>(plan) {
        let piece = partition.and_then(|partition| leaf.pieces.get(partition)?.clone());
        return vec![Part { partition: partition.unwrap_or_default() as u64, piece }];
    }
    let parts = plan.children().into_iter().flat_map(|child| {
        let (mut own, count) = (partition, child.output_partitioning().partition_count());
        if plan.is::<UnionExec>() {
            own = partition.filter(|partition| *partition < count);
            partition = partition.and_then(|partition| partition.checked_sub(count));
        }
        parts_of(child, own)
    });
    parts.collect()
}

fn with_pieces(plan: Plan, mut change: impl FnMut(&mut [Option<Bytes>])) -> Result<Plan> {
    let changed = plan.transform_up(|node| {
        let Some(mut leaf) = source_of::<Shipped>(&node).cloned() else { return Ok(Transformed::no(node)) };
        change(&mut leaf.pieces);
        Ok(Transformed::yes(DataSourceExec::from_data_source(leaf) as Plan))
    });
    Ok(changed?.data)
}
