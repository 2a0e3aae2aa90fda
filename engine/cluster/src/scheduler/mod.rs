//! `skep scheduler`: Ballista's scheduler, behind a service of our own.
//!
//! Nothing of Ballista's is on the port, so no one can hand it a logical plan, and it has no REST API or proxy.
//! One loop in Ballista takes events and has tasks [bound](binding), another looks for silent executors, and one for each
//! job [follows](following) it for its worker.

mod binding;
mod following;
mod job;
mod outline;
mod service;

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorResource, ExecutorSpecification, ExecutorStatus, ExecutorStoppedParams,
    HeartBeatParams, UpdateTaskStatusParams, executor_resource, executor_status,
};
use ballista_core::serde::scheduler::ExecutorMetadata;
use ballista_scheduler::cluster::{BallistaCluster, ClusterState, JobState};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use parking_lot::Mutex;
use tokio::io::{copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use self::job::Job;
use crate::protocol::{Beat, MAX_MESSAGE_SIZE, PATIENCE, SILENCE, State, watchful};

/// How often a stage may find an input gone.
const MAX_STAGE_FAILURES: usize = 8;

struct Scheduler {
    ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    cluster: Arc<dyn ClusterState>,
    jobs: Arc<dyn JobState>,
    books: Arc<Mutex<Books>>,
}

/// What Ballista does not keep.
#[derive(Default)]
struct Books {
    jobs: HashMap<String, Job>,
    /// By id.
    executors: HashMap<String, Member>,
}

struct Member {
    address: String,
    is_draining: bool,
    _watch: AbortOnDropHandle<()>,
}

impl Books {
    fn is_draining(&self, executor: &str) -> bool {
        self.executors.get(executor).is_some_and(|member| member.is_draining)
    }
}

/// Never returns, unless it fails.
pub async fn serve(listener: TcpListener) -> Result<(), Box<dyn std::error::Error>> {
    let books = Arc::<Mutex<Books>>::default();
    let session = || SessionConfig::new_with_ballista().with_ballista_grpc_client_max_message_size(MAX_MESSAGE_SIZE);
    let config = SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PushStaged,
        task_distribution: TaskDistributionPolicy::Custom(Arc::new(binding::Policy(Arc::clone(&books)))),
        executor_timeout_seconds: SILENCE.as_secs(),
        expire_dead_executor_interval_seconds: 1,
        finished_job_state_clean_up_interval_seconds: 1,
        stage_max_failures: MAX_STAGE_FAILURES,
        job_id_generator: Some(Arc::new(following::ChosenIds)),
        override_config_producer: Some(Arc::new(session)),
        override_physical_codec: Some(Arc::new(outline::Codec)),
        override_create_grpc_client_endpoint: Some(Arc::new(|endpoint| Ok(watchful(endpoint)))),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = Scheduler {
        cluster: cluster.cluster_state(),
        jobs: cluster.job_state(),
        ballista: create_scheduler(cluster, Arc::new(config)).await?,
        books,
    };
    let scheduler = Arc::new(scheduler);
    let service = FlightServiceServer::new(service::Service(Arc::clone(&scheduler)));
    // These pings end the jobs of a worker whose host has gone.
    let mut server = Server::builder().http2_keepalive_interval(Some(SILENCE)).http2_keepalive_timeout(Some(PATIENCE));
    let server = server.add_service(service.max_decoding_message_size(MAX_MESSAGE_SIZE));
    tokio::spawn(async move { scheduler.note_losses().await });
    Ok(server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await?)
}

impl Scheduler {
    async fn executors(&self) -> Vec<ExecutorMetadata> {
        self.cluster.registered_executor_metadata().await
    }

    async fn slots(&self) -> u32 {
        let executors = self.executors().await;
        let books = self.books.lock();
        executors.iter().filter(|one| !books.is_draining(&one.id)).map(|one| one.specification.vcores).sum()
    }

    /// Never returns. Ballista drops an executor that is silent or cannot be given a task.
    async fn note_losses(&self) {
        loop {
            let is_lost = |id: &String, _: &mut Member| self.cluster.get_executor_heartbeat(id).is_none();
            for (_, lost) in self.books.lock().executors.extract_if(is_lost) {
                tracing::warn!("The executor at {} was lost", lost.address);
            }
            tokio::time::sleep(SILENCE / 10).await;
        }
    }

    /// Drops an executor whose process has died without waiting for its silence, which only a frozen or lost host needs.
    async fn watch(self: Arc<Self>, executor: String, address: String) {
        loop {
            match TcpStream::connect(&address).await {
                Ok(mut link) => drop(copy(&mut link, &mut sink()).await),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => break,
                Err(_) => {}
            }
            tokio::time::sleep(SILENCE / 100).await;
        }
        // One that has drained closes its port just before it says so.
        if !self.books.lock().is_draining(&executor) {
            let _ = self.drop_executor(executor, "its port has closed").await;
        }
    }

    async fn drop_executor(&self, executor_id: String, reason: &str) -> Result<(), Status> {
        let stopped = ExecutorStoppedParams { executor_id, reason: reason.into() };
        self.ballista.executor_stopped(Request::new(stopped)).await.map(drop)
    }

    /// Gives the ids of all jobs. An executor that is not known, or no longer, is registered.
    async fn beat(self: &Arc<Self>, beat: Beat, host: String) -> Result<Vec<String>, Status> {
        let Beat { executor, port, slots, state, reports, .. } = beat;
        let address = format!("{host}:{port}");
        if state == State::Leaving {
            tracing::info!("The executor at {address} has left");
            self.books.lock().executors.remove(&executor);
            return self.drop_executor(executor, "it has left").await.map(|()| Vec::new());
        }

        let is_new = self.cluster.get_executor_heartbeat(&executor).is_none();
        let resources = vec![ExecutorResource { resource: Some(executor_resource::Resource::Vcores(slots)) }];
        let registration = ExecutorRegistration {
            id: executor.clone(),
            host: Some(host),
            port: port.into(),
            grpc_port: port.into(),
            specification: Some(ExecutorSpecification { resources }),
            os_info: Some(Default::default()),
            ballista_protocol_version: ballista_core::BALLISTA_PROTOCOL_VERSION,
        };
        let heartbeat = HeartBeatParams {
            executor_id: executor.clone(),
            metrics: Vec::new(),
            status: Some(ExecutorStatus { status: Some(executor_status::Status::Active(String::new())) }),
            metadata: Some(registration),
        };
        self.ballista.heart_beat_from_executor(Request::new(heartbeat)).await.map_err(|_| {
            Status::unavailable(format!("it cannot connect back to {address}; see --bind and --advertise"))
        })?;
        let is_draining = state == State::Draining;
        let enrol = || {
            let watch = tokio::spawn(Arc::clone(self).watch(executor.clone(), address.clone()));
            Member { address: address.clone(), is_draining: false, _watch: AbortOnDropHandle::new(watch) }
        };
        let was_draining = {
            let executors = &mut self.books.lock().executors;
            std::mem::replace(&mut executors.entry(executor.clone()).or_insert_with(enrol).is_draining, is_draining)
        };
        if is_new {
            tracing::info!("The executor at {address} has joined with {slots} slots");
        }
        if is_draining && !was_draining {
            tracing::info!("The executor at {address} is draining");
        }

        let (task_status, jobs) = {
            let jobs = &mut self.books.lock().jobs;
            let statuses = reports.into_iter().filter_map(|it| jobs.get_mut(&it.attempt.job)?.record(&executor, it));
            (statuses.collect(), jobs.keys().cloned().collect())
        };
        // Even with no status this has tasks bound, which a cancelled job's free slots do not by themselves.
        let update = UpdateTaskStatusParams { executor_id: executor, task_status };
        SchedulerGrpc::update_task_status(&self.ballista, Request::new(update)).await.map(|_| jobs)
    }
}
