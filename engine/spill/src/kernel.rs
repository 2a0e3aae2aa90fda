//! Runs one of DataFusion's operators on the batches that it is given, with no limit of its own.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::prelude::SessionConfig;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{FutureExt, StreamExt};

use crate::feed::{Feed, batches};
use crate::operator::{Batches, Task};

pub struct Kernel {
    /// Each batch is taken out again before `push` returns.
    input: UnboundedSender<RecordBatch>,
    output: Batches,
    pool: Arc<dyn MemoryPool>,
}

impl Kernel {
    pub fn start(task: &Task) -> Result<Self> {
        let (input, receiver) = unbounded();
        let feed = Feed::with_properties(Arc::clone(task.child().properties()), None);
        feed.put(task.partition, batches(&task.child().schema(), receiver.map(Ok)));
        let keep = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
        let operator = Arc::clone(&task.original).replace_children(vec![feed], keep)?;
        let pool: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let runtime = RuntimeEnv { memory_pool: Arc::clone(&pool), ..RuntimeEnv::clone(&task.context.runtime_env()) };
        let context = derived(&task.context, task.context.session_config().clone(), Arc::new(runtime));
        Ok(Self { input, output: operator.execute(task.partition, context)?.fuse().boxed(), pool })
    }

    /// Returns the output that needs no more input.
    pub fn push(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        _ = self.input.unbounded_send(batch);
        let mut ready = Vec::new();
        // Once it has its input, what it waits for must wake the caller of `finish`.
        while !self.is_satisfied()
            && let Some(Some(batch)) = self.output.next().now_or_never()
        {
            ready.push(batch?);
        }
        Ok(ready)
    }

    /// Whether it wants no more input, as it has reached a limit.
    pub fn is_satisfied(&self) -> bool {
        self.input.is_closed()
    }

    /// By the operator's own count.
    pub fn size(&self) -> usize {
        self.pool.reserved()
    }

    /// Ends its input, and returns the rest of its output.
    pub fn finish(self) -> Batches {
        self.output
    }
}

/// A running plan holds its functions, so they need not be copied.
pub fn derived(context: &TaskContext, config: SessionConfig, runtime: Arc<RuntimeEnv>) -> Arc<TaskContext> {
    let (task, session) = (context.task_id(), context.session_id());
    let (scalar, higher_order, aggregate, window) = (HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new());
    Arc::new(TaskContext::new(task, session, config, scalar, higher_order, aggregate, window, runtime))
}
