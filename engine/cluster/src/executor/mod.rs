//! `skep executor`: runs the tasks that Ballista's scheduler sends, and serves their outputs through Ballista's shuffle.
//!
//! One loop sends the scheduler a *beat* every second, and at once when a task ends. A beat registers the executor and
//! reports on its tasks, and the answer says which jobs still exist. So whichever of the two has restarted or missed a
//! message, they agree again after the next. Tasks run on threads of their own, so that beats go on under any load.

mod narrow;
mod service;
mod task;
mod work;
mod writing;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpcServer;
use ballista_executor::flight_service::BallistaFlightService;
use datafusion::common::Result as EngineResult;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use parking_lot::Mutex;
use skep_idl::link::SpillSettings;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::Code;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

pub(crate) use self::narrow::Pick;
use self::work::Work;
use crate::protocol::{self, Beat, Call, Failure, MAX_MESSAGE_SIZE, PATIENCE, SILENCE, State};
use crate::{Extensions, Plan};

const BEAT_INTERVAL: Duration = Duration::from_secs(1);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Settings {
    pub scheduler: String,
    /// The name by which others reach it, if that is not the address that it is bound to.
    pub host: Option<String>,
    pub slots: usize,
    /// Each slot has an equal share.
    pub memory_limit: usize,
    /// Its own, for the outputs of stages.
    pub folder: PathBuf,
    pub spill: SpillSettings,
}

/// What a task does as a worker would.
pub struct Host {
    /// Its threads need deep stacks.
    pub compute: Handle,
    pub extensions: Extensions,
    pub describe: fn(DataFusionError) -> Failure,
    /// Makes a plan stop promptly.
    pub watch: fn(Plan, &CancellationToken) -> EngineResult<Plan>,
}

/// The two ways in which it is told to end.
#[derive(Clone, Default)]
pub struct Stop {
    /// Once no job needs it.
    pub drain: CancellationToken,
    pub now: CancellationToken,
}

struct Executor {
    host: Host,
    runtime: RuntimeEnv,
    folder: String,
    task_memory: usize,
    slots: Semaphore,
    work: Mutex<Work>,
    beat_now: Notify,
}

/// Fails if the scheduler refuses it.
pub async fn serve(listener: TcpListener, settings: Settings, host: Host, stop: Stop) -> Result<()> {
    let Settings { scheduler, host: name, slots, memory_limit, folder, spill } = settings;
    let folders =
        if spill.folders.is_empty() { vec![folder.clone()] } else { spill.folders.iter().map(PathBuf::from).collect() };
    let spill = skep_spill::Settings { folders, max_size: spill.max_size as u64, encrypts: spill.encrypts };
    let folder = folder.to_str().ok_or("the work folder's name is not UTF-8")?.to_owned();
    let executor = Arc::new(Executor {
        host,
        runtime: RuntimeEnvBuilder::new().with_disk_manager_builder(skep_spill::disk(spill)?).build()?,
        folder: folder.clone(),
        task_memory: memory_limit / slots,
        slots: Semaphore::new(slots),
        work: Mutex::default(),
        beat_now: Notify::new(),
    });

    let address = listener.local_addr()?;
    let name = name.or_else(|| match address.ip() {
        ip if ip.is_unspecified() => None,
        IpAddr::V4(ip) => Some(ip.to_string()),
        IpAddr::V6(ip) => Some(format!("[{ip}]")),
    });
    let id = uuid::Uuid::new_v4().to_string();
    let beat = |state, reports| {
        let (executor, host) = (id.clone(), name.clone());
        Call::Beat(Beat { executor, host, port: address.port(), slots: slots as u32, state, reports })
    };
    let tasks = ExecutorGrpcServer::new(service::Service(Arc::clone(&executor)));
    let mut server = Server::builder().http2_keepalive_interval(Some(SILENCE)).http2_keepalive_timeout(Some(PATIENCE));
    let serving = server
        .add_service(tasks.max_decoding_message_size(MAX_MESSAGE_SIZE))
        .add_service(FlightServiceServer::new(BallistaFlightService::new(folder)))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));

    let channel = protocol::channel(&scheduler)?;
    let beating = async {
        let (mut last_answer, mut standing) = (Instant::now(), None);
        loop {
            let state = if stop.drain.is_cancelled() { State::Draining } else { State::Working };
            let (reports, sent) = executor.work.lock().reports();
            let answer = protocol::ask::<Vec<String>>(&channel, &beat(state, reports)).await;
            if standing.replace(answer.is_ok()) != Some(answer.is_ok()) {
                match &answer {
                    Ok(_) => tracing::info!("Registered with the scheduler at {scheduler}"),
                    Err(status) if status.code() == Code::FailedPrecondition => {}
                    Err(status) => {
                        tracing::warn!("Waiting for the scheduler at {scheduler}: {}", protocol::cause(status))
                    }
                }
            }
            match answer {
                Ok(jobs) => {
                    last_answer = Instant::now();
                    executor.settle(sent, &jobs);
                }
                Err(status) if status.code() == Code::FailedPrecondition => {
                    return Err(format!("the scheduler at {scheduler} refuses this executor: {}", status.message()));
                }
                // Its jobs have been given up by now.
                Err(_) if last_answer.elapsed() > 2 * PATIENCE => executor.settle(sent, &[]),
                Err(_) => {}
            }
            if state == State::Draining && executor.work.lock().is_empty() {
                return Ok(());
            }
            tokio::select! {
                () = tokio::time::sleep(BEAT_INTERVAL) => {}
                () = executor.beat_now.notified() => {}
                () = stop.drain.cancelled(), if state == State::Working => {}
            }
        }
    };
    tokio::select! {
        outcome = serving => outcome?,
        outcome = beating => outcome?,
        () = stop.now.cancelled() => {}
    }
    // Otherwise it would be missed only after its silence.
    let _ = protocol::ask::<Vec<String>>(&channel, &beat(State::Leaving, Vec::new())).await;
    Ok(())
}
