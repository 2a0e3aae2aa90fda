//! A statement's place in the queue, and its memory. The decisions are those of `skep_queue`.

mod memory;
mod queue;
mod seat;
mod share;
mod tab;

use std::sync::Arc;

use datafusion::common::Result as EngineResult;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::ExecutionPlan;

pub use self::queue::Queue;
use self::seat::Seat;
pub use self::tab::Tab;
use crate::error::Result;
use crate::result::ResultSet;
use crate::run::Run;
use crate::watched::watch;

/// The statement's turn and its memory last as long as one of these does.
pub type Place = Arc<Seat>;

impl Run {
    /// Waits for a place among the running statements, unless this one has a place already.
    pub async fn admit(&self) -> Result<Place> {
        if let Some(seat) = self.operation.tab.seat() {
            return Ok(seat);
        }
        let seat = Seat::enter(self, self.resource_group().await?);
        seat.until_started().await?;
        self.operation.tab.open(&seat);
        self.engine.queue.follow(&seat);
        Ok(seat)
    }

    /// Waits while the statement is too far ahead of its client, who may never come for the rest. Another statement
    /// has its turn meanwhile.
    pub async fn until_room(&self, result: &ResultSet) -> Result<()> {
        let seat = self.operation.tab.seat();
        seat.iter().for_each(|seat| seat.note_first_page());
        match seat {
            _ if !result.spool.is_full() => Ok(()),
            Some(seat) => seat.park(result).await,
            None => self.operation.unless_stopped(result.spool.until_room()).await,
        }
    }

    /// Whether it has failed only because it had to let go of memory that others were waiting for.
    pub fn starts_again_for_memory(&self) -> bool {
        let is_due = self.operation.tab.take_restart();
        if is_due {
            self.operation.log("Starting again, since it and others each held memory that another waited for".into());
        }
        is_due
    }

    /// All that this statement reserves. Without a place, it is the worker's own.
    pub fn memory(&self) -> Arc<dyn MemoryPool> {
        skep_spill::shared(self.operation.tab.seat().map_or_else(|| self.engine.queue.upkeep(), |seat| seat.pool()))
    }

    /// For running a plan with this statement's memory.
    pub fn task_context(&self, state: &SessionState) -> Arc<TaskContext> {
        let mut runtime = RuntimeEnv { memory_pool: self.memory(), ..RuntimeEnv::clone(state.runtime_env()) };
        // It makes no folder, and so cannot fail.
        if let Ok(disk) = skep_spill::counted(&runtime.disk_manager, Arc::clone(&self.operation.tab.spilled)) {
            runtime.disk_manager = disk;
        }
        Arc::new(TaskContext::from(state).with_runtime(Arc::new(runtime)))
    }

    pub fn watched(&self, plan: Arc<dyn ExecutionPlan>) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let plan = watch(plan, &self.operation.meter, &self.operation.stop)?;
        // Nobody asks for a job's.
        if self.claim.is_none() {
            self.operation.profile.follow(&plan);
        }
        Ok(plan)
    }
}
