//! `range()`, in stretches.

use async_trait::async_trait;
use datafusion::common::Result;
use futures::StreamExt;
use skep_dialect::range::Range;

use super::{Batches, Kind, Leaf, Plan, Task, from_json, to_json};

pub struct Numbers;

pub fn ship(plan: &Plan, Range { start, step, length }: Range, pieces: u64) -> Result<Plan> {
    let bound = |piece: u64| (u128::from(length) * u128::from(piece) / u128::from(pieces)) as u64;
    let stretch = |piece| {
        let (first, end) = (bound(piece), bound(piece + 1));
        to_json(&(start.wrapping_add(step.wrapping_mul(first as i64)), step, end - first))
    };
    let leaf = Leaf {
        kind: Numbers.name().into(),
        label: format!("range from {start}, step={step}, rows={length}"),
        schema: plan.schema(),
        common: Vec::new(),
        pieces: (0..pieces).map(stretch).collect::<Result<_>>()?,
    };
    leaf.in_place_of(plan)
}

#[async_trait]
impl Kind for Numbers {
    fn name(&self) -> &'static str {
        "range"
    }

    async fn open(&self, task: Task) -> Result<Batches> {
        let (start, step, length) = from_json(&task.piece)?;
        Ok(Range { start, step, length }.plan(task.schema).execute(0, task.context)?.boxed())
    }
}
