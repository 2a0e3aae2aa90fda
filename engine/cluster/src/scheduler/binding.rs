//! Chooses an executor for each task that is ready.
//!
//! Ballista's own policies lose the slots of a stage that is rolled back, and run its finished tasks again. This one
//! counts the running tasks afresh each time, and sends a finished task back to the executor that still has its output.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::serde::protobuf::AvailableVcores;
use ballista_core::serde::scheduler::TaskKey;
use ballista_scheduler::cluster::{BoundTask, DistributionPolicy};
use ballista_scheduler::state::execution_graph::{ExecutionGraphBox, TaskDescription, create_task_info};
use ballista_scheduler::state::task_manager::JobInfoCache;
use datafusion::common::Result;
use parking_lot::Mutex;

use super::job::Job;
use super::{Books, outline};

pub struct Policy(pub Arc<Mutex<Books>>);

struct Slots {
    free: i64,
    takes_new_tasks: bool,
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[async_trait::async_trait]
impl DistributionPolicy for Policy {
    async fn bind_tasks(
        &self,
        budgets: Vec<&mut AvailableVcores>,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
    ) -> Result<Vec<BoundTask>> {
        let mut graphs = Vec::new();
        for job in jobs.values() {
            graphs.push(job.execution_graph.write().await);
        }
        let mut books = self.0.lock();
        // The last executors finish the running jobs before they leave.
        let all_drain = budgets.iter().all(|budget| books.is_draining(&budget.executor_id));
        let slots = budgets.iter().map(|AvailableVcores { executor_id, vcores }| {
            let takes_new_tasks = all_drain || !books.is_draining(executor_id);
            (executor_id.clone(), Slots { free: (*vcores).into(), takes_new_tasks })
        });
        let (mut executors, mut waiting) = (slots.collect::<HashMap<_, _>>(), Vec::new());
        for graph in graphs {
            let running = graph.running_tasks();
            for task in &running {
                executors.entry(task.executor_id.clone()).and_modify(|slots| slots.free -= 1);
            }
            waiting.push((running.len(), graph));
        }

        // Each slot goes to the job that has the fewest, and among those to the oldest.
        let mut bound = Vec::new();
        while let Some(next) = (0..waiting.len()).min_by_key(|at| (waiting[*at].0, waiting[*at].1.start_time())) {
            let (running, graph) = &mut waiting[next];
            match books.jobs.get_mut(graph.job_id().as_str()).and_then(|job| bind_one(job, graph, &mut executors)) {
                Some(task) => {
                    *running += 1;
                    bound.push(task);
                }
                None => drop(waiting.swap_remove(next)),
            }
        }
        Ok(bound)
    }

    fn name(&self) -> &str {
        "skep"
    }
}

fn bind_one(job: &mut Job, graph: &mut ExecutionGraphBox, executors: &mut HashMap<String, Slots>) -> Option<BoundTask> {
    let (job_id, workers_stage) = (graph.job_id().clone(), job.submission.stages.len() + 1);
    let stage = graph.fetch_running_stage(&[workers_stage])?;
    let partition = stage.pending.next_slice(1).pop()?;
    let key = (stage.stage_id, partition);

    let holder = job.finished.get(&key).map(|(executor, _)| executor).filter(|id| executors.contains_key(*id));
    let open = executors.iter().filter(|(_, slots)| slots.takes_new_tasks && slots.free > 0);
    let executor = holder.or(open.max_by_key(|(_, slots)| slots.free).map(|(id, _)| id)).cloned();
    let Some((executor, task)) = executor.and_then(|executor| Some((executor, job.task(key, &stage.inputs)?))) else {
        stage.pending.reschedule([partition]);
        return None;
    };
    executors.entry(executor.clone()).and_modify(|slots| slots.free -= 1);
    job.executors.insert(executor.clone());
    job.running.insert((key, executor.clone()));

    let task_id = stage.task_infos.len();
    let mut record = create_task_info(executor.clone(), task_id);
    record.global_input_partition_ids = vec![partition];
    stage.task_infos.push(record);
    let description = TaskDescription {
        session_id: String::new(),
        key: TaskKey { job_id, stage_id: stage.stage_id, task_id },
        stage_attempt_num: stage.stage_attempt_num,
        task_attempt: stage.task_failure_numbers[partition],
        global_input_partition_ids: vec![partition],
        // So that each budget stays its executor's whole number of slots.
        vcores_consumed: 0,
        plan: outline::of_task(task),
        session_config: Arc::clone(&stage.session_config),
    };
    Some((executor, description))
}
