//! Runs one task.

use std::sync::Arc;

use ballista_core::JobId;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::prelude::SessionConfig;

use super::Executor;
use super::narrow::narrow;
use super::work::Running;
use super::writing::Writing;
use crate::codec::Codec;
use crate::input::{Pieces, scans_in};
use crate::protocol::{Shape, Written};
use crate::scans::shares;
use crate::steps::steps_of;

impl Executor {
    pub async fn run(&self, running: &Running) -> Result<Written> {
        let (task, context) = (&running.task, self.context(running));
        let stage = Codec::new(&self.host.extensions, task.partition).decode(&task.stage.plan, &context)?;
        let stage = task.stage.shares.iter().try_fold(stage, |stage, share| shares::put_in(stage, share))?;
        let dealer = stage.downcast_ref::<RepartitionExec>().filter(|_| task.stage.shape == Shape::Hashed);
        let plan = match task.stage.shape {
            Shape::Whole => Arc::clone(&stage),
            _ => narrow(dealer.map_or(&stage, RepartitionExec::input), task.partition)?,
        };

        running.scans.get_or_init(|| scans_in(&plan));

        let plan = (self.host.watch)(skep_spill::spillable(plan)?, &running.stop)?;
        let writing = Writing::new(&self.folder, running, context);
        let mut written = match dealer {
            // The rest of the memory is for the operators that feed it.
            Some(dealer) => writing.deal(&plan, dealer.partitioning().clone(), self.task_memory / 4).await?,
            None => writing.keep(&plan).await?,
        };
        if task.is_analyzed {
            written.steps = steps_of(&plan);
        }
        Ok(written)
    }

    fn context(&self, running: &Running) -> Arc<TaskContext> {
        let pieces = Pieces { job: JobId::new(&running.attempt.job), all: running.task.pieces.clone() };
        let mut config = SessionConfig::new().with_target_partitions(1).with_extension(Arc::new(pieces));
        config.set_extension(Arc::new(crate::TaskPartition(running.task.partition)));
        config.options_mut().execution.enable_file_stream_work_stealing = false;
        skep_optimizer::configure(config.options_mut());
        skep_spill::configure(config.options_mut(), self.task_memory);
        let memory_pool = skep_spill::shared(Arc::new(GreedyMemoryPool::new(self.task_memory)));
        let runtime = Arc::new(RuntimeEnv { memory_pool, ..self.runtime.clone() });
        Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime))
    }
}
