//! What one stream of a join works with: its share of the statement's memory, and its metrics.

use std::sync::Arc;

use datafusion::common::config::ExecutionOptions;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};

use crate::kernel::derived;
use crate::memory::limit_of;

/// The most that is taken without being granted. With less, a join could not go on at any useful speed.
const FLOOR: usize = 4 << 20;

#[derive(Clone)]
pub struct Work {
    pub context: Arc<TaskContext>,
    pub metrics: ExecutionPlanMetricsSet,
    pub partition: usize,
    /// How many streams of this join may run at once.
    pub streams: usize,
}

impl Work {
    pub fn memory(&self) -> Memory {
        let pool = Arc::clone(self.context.memory_pool());
        let consumer = MemoryConsumer::new(format!("Join[{}]", self.partition)).with_can_spill(true);
        Memory { reservation: consumer.register(&pool), pool }
    }

    /// For the table of one bucket. The rest of the memory is for the operators that take the join's rows.
    pub fn table_share(&self) -> usize {
        self.limit() / 3 / self.streams
    }

    /// For rows on their way to disk.
    pub fn buffer_share(&self) -> usize {
        self.limit() / 8 / self.streams
    }

    /// For a bloom filter that so many streams read. Every spilled join of a statement may hold one at the same time.
    pub fn filter_share(&self, readers: usize) -> usize {
        self.limit() / 32 / self.streams * readers
    }

    fn limit(&self) -> usize {
        limit_of(self.context.memory_pool())
    }

    /// For a join of DataFusion's whose memory has been reserved for it, and which therefore must not reserve it again.
    pub fn prepaid(&self, adjust: impl FnOnce(&mut ExecutionOptions)) -> Arc<TaskContext> {
        let mut config = self.context.session_config().clone();
        adjust(&mut config.options_mut().execution);
        let memory_pool = Arc::new(UnboundedMemoryPool::default());
        let runtime = Arc::new(RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&self.context.runtime_env()) });
        derived(&self.context, config, runtime)
    }

    pub fn counter(&self, name: &'static str) -> Count {
        MetricBuilder::new(&self.metrics).counter(name, self.partition)
    }

    pub fn clock(&self) -> Time {
        MetricBuilder::new(&self.metrics).elapsed_compute(self.partition)
    }
}

pub struct Memory {
    reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
}

impl Memory {
    /// For a whole table, which cannot be given back until its join has ended. So it must leave a quarter of the
    /// statement's memory to the other operators. A tiny one is never refused, as its probe side may be huge.
    pub fn try_hold(&self, bytes: usize) -> bool {
        let (more, limit) = (bytes.saturating_sub(self.reservation.size()), limit_of(&self.pool));
        let leaves_room = more == 0 || self.pool.reserved().saturating_add(more) <= limit / 4 * 3;
        if leaves_room && self.reservation.try_resize(bytes).is_ok() {
            return true;
        }
        let is_tiny = bytes <= FLOOR.min(limit / 64);
        if is_tiny {
            self.set(bytes);
        }
        is_tiny
    }

    /// Grows towards `wanted`, but not beyond `share`, and gives what it then holds.
    pub fn claim(&self, share: usize, wanted: usize) -> usize {
        let mut asked = wanted.min(share);
        let floor = FLOOR.min(share / 4).min(asked);
        while asked > self.reservation.size() && self.reservation.try_resize(asked).is_err() {
            asked /= 2;
        }
        self.set(floor.max(self.reservation.size()));
        self.reservation.size()
    }

    /// For memory that is in use already.
    pub fn set(&self, bytes: usize) {
        self.reservation.resize(bytes);
    }

    pub fn split(&self, bytes: usize) -> MemoryReservation {
        self.reservation.split(bytes)
    }
}
