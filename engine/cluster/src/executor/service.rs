//! The calls that Ballista's scheduler makes to an executor.

use std::sync::Arc;

use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpc;
use ballista_core::serde::protobuf::{
    CancelTasksParams, CancelTasksResult, LaunchMultiTaskParams, LaunchMultiTaskResult, LaunchTaskParams,
    LaunchTaskResult, RemoveJobDataParams, RemoveJobDataResult, StopExecutorParams, StopExecutorResult,
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use plan_prost::Message;
use tonic::{Request, Response, Status};

use super::Executor;
use crate::protocol::{self, Attempt, Task};

pub struct Service(pub Arc<Executor>);

fn task_in(plan: &[u8]) -> Result<Task, Status> {
    match PhysicalPlanNode::decode(plan).ok().and_then(|plan| plan.physical_plan_type) {
        Some(PhysicalPlanType::Extension(task)) => protocol::decode(&task.node),
        _ => Err(Status::invalid_argument("this is not a task of Skep's")),
    }
}

#[async_trait::async_trait]
impl ExecutorGrpc for Service {
    async fn launch_multi_task(
        &self,
        request: Request<LaunchMultiTaskParams>,
    ) -> Result<Response<LaunchMultiTaskResult>, Status> {
        for group in request.into_inner().multi_tasks {
            // It names a folder.
            if group.job_id.is_empty() || !group.job_id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                return Err(Status::invalid_argument("this is not a job of Skep's"));
            }
            for task in &group.task_ids {
                let (job, stage) = (group.job_id.clone(), group.stage_id as usize);
                let attempt = Attempt { job, stage, stage_attempt: group.stage_attempt_num, id: task.task_id };
                Arc::clone(&self.0).launch(attempt, task_in(&group.plan)?);
            }
        }
        Ok(Response::new(LaunchMultiTaskResult::default()))
    }

    async fn launch_task(&self, _: Request<LaunchTaskParams>) -> Result<Response<LaunchTaskResult>, Status> {
        Err(Status::unimplemented("tasks come in groups"))
    }

    async fn cancel_tasks(&self, request: Request<CancelTasksParams>) -> Result<Response<CancelTasksResult>, Status> {
        for task in request.into_inner().task_infos {
            let meant = (task.job_id.as_str(), task.stage_id as usize, task.task_id);
            self.0.work.lock().cancel(|attempt| (attempt.job.as_str(), attempt.stage, attempt.id) == meant);
        }
        Ok(Response::new(CancelTasksResult { cancelled: true }))
    }

    /// The answer to a beat says so too, and cannot be missed.
    async fn remove_job_data(&self, _: Request<RemoveJobDataParams>) -> Result<Response<RemoveJobDataResult>, Status> {
        self.0.beat_now.notify_one();
        Ok(Response::new(RemoveJobDataResult {}))
    }

    /// Ballista asks this of an executor that has been silent. One that can answer had better join again.
    async fn stop_executor(&self, _: Request<StopExecutorParams>) -> Result<Response<StopExecutorResult>, Status> {
        Ok(Response::new(StopExecutorResult {}))
    }
}
