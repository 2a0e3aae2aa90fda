//! The keys of a join's build side, for the sieves under its probe side.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::Plan;
use crate::whole::{Wholes, united};

const MAX_WORDS: u64 = 1 << 20;
/// Up to this many are too few to ask for.
const FREE_WORDS: u64 = 1 << 12;

/// A set that is there once its build side has been read.
pub type Promised = Arc<OnceLock<KeySet>>;

/// A bit for each remainder of a key by a power of two. While there are as many bits as numbers within the bounds, it is
/// exact. After that it also holds keys that were never added.
#[derive(Debug)]
pub struct KeySet {
    pub(crate) bounds: Option<(i64, i64)>,
    words: Vec<u64>,
    /// It can no longer tell which keys were added.
    is_folded: bool,
    memory: MemoryReservation,
}

impl KeySet {
    pub(crate) fn new(memory: MemoryReservation) -> Self {
        Self { bounds: None, words: vec![0], is_folded: false, memory }
    }

    pub(crate) fn add(&mut self, keys: &Wholes) {
        let bounds = united(self.bounds, keys.bounds());
        let needed = bounds.map_or(1, |(least, most)| (most.abs_diff(least) / 64 + 1).next_power_of_two());
        if needed > self.words.len() as u64 && !self.is_folded {
            let mut words = needed.min(MAX_WORDS);
            while words > FREE_WORDS.max(self.words.len() as u64) && self.memory.try_resize(8 * words as usize).is_err()
            {
                words /= 2;
            }
            self.spread_over(words as usize);
            self.is_folded = words < needed;
        }
        self.bounds = bounds;
        let words = &mut self.words[..];
        keys.for_each(|_, key| set(words, key));
    }

    fn spread_over(&mut self, words: usize) {
        let old = std::mem::replace(&mut self.words, vec![0; words]);
        let (least, mask) = (self.bounds.map_or(0, |(least, _)| least), old.len() as i64 * 64 - 1);
        for (word, mut bits) in (0_i64..).zip(old) {
            while bits != 0 {
                let remainder = word * 64 + i64::from(bits.trailing_zeros());
                set(&mut self.words, least + (remainder.wrapping_sub(least) & mask));
                bits &= bits - 1;
            }
        }
    }

    /// Whether a key may have been added.
    pub(crate) fn test(&self) -> impl Fn(i64) -> bool {
        let (words, (least, most)) = (&self.words[..], self.bounds.unwrap_or_default());
        let (mask, range) = (words.len() - 1, most.abs_diff(least));
        move |key| {
            (key.wrapping_sub(least) as u64 <= range) & (words[(key >> 6) as usize & mask] >> (key & 63) & 1 == 1)
        }
    }
}

#[inline]
fn set(words: &mut [u64], key: i64) {
    words[(key >> 6) as usize & (words.len() - 1)] |= 1 << (key & 63);
}

/// Passes on a build side of one partition, and makes a set of each of some whole columns.
#[derive(Debug, Clone)]
pub struct KeySetExec {
    input: Plan,
    sets: Vec<(usize, Promised)>,
    metrics: ExecutionPlanMetricsSet,
}

impl KeySetExec {
    pub fn over(input: Plan, sets: Vec<(usize, Promised)>) -> Plan {
        Arc::new(Self { input, sets, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl DisplayAs for KeySetExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        write!(f, "KeySetExec: keys=[{}]", self.sets.iter().map(|(key, _)| schema.field(*key).name()).format(", "))
    }
}

impl ExecutionPlan for KeySetExec {
    fn name(&self) -> &str {
        "KeySetExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(children.swap_remove(0), self.sets.clone()))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new("Key set").with_can_spill(true).register(context.memory_pool());
        let sets =
            self.sets.iter().map(|(key, promised)| (*key, KeySet::new(memory.new_empty()), Arc::clone(promised)));
        let (mut sets, metrics) = (sets.collect_vec(), BaselineMetrics::new(&self.metrics, partition));
        let mut input = self.input.execute(partition, context)?;
        let batches = try_stream! {
            while let Some(batch) = input.try_next().await? {
                for (key, set, _) in &mut sets {
                    let _timer = metrics.elapsed_compute().timer();
                    set.add(&Wholes::of(batch.column(*key))?);
                }
                metrics.record_output(batch.num_rows());
                yield batch;
            }
            for (_, set, promised) in sets {
                promised.get_or_init(|| set);
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
