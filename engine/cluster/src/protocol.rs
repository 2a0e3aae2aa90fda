//! What workers and executors say to the scheduler: JSON, in the actions of Arrow Flight.
//!
//! Every call names the caller's build, and only the scheduler's own is served. So none of this has a version.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow_flight::Action;
use arrow_flight::flight_service_client::FlightServiceClient;
use futures::stream::{BoxStream, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tonic::Status;
use tonic::transport::{Channel, Endpoint};

use crate::steps::{StageSteps, Step};

/// How long a process may be silent before it is taken for dead.
pub const SILENCE: Duration = Duration::from_secs(10);
/// How long a job waits for a scheduler or an executor, when it has none.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// What gRPC allows. One message to an executor holds a stage's plan once for each of its slots.
pub const MAX_MESSAGE_SIZE: usize = u32::MAX as usize;

/// The version, and a mark of the program's file. Functions and scans travel in forms that any change may alter.
pub static BUILD: LazyLock<String> = LazyLock::new(|| {
    let mark = || -> io::Result<u32> {
        // The first stays this program when an upgrade replaces the file.
        let file = File::open("/proc/self/exe").or_else(|_| File::open(std::env::current_exe()?))?;
        let mut bytes = file.metadata()?.len().to_le_bytes().to_vec();
        // The linker's digest of the whole is among the headers.
        file.take(1 << 16).read_to_end(&mut bytes)?;
        Ok(crc32c::crc32c(&bytes))
    };
    format!("{} (build {:08x})", env!("CARGO_PKG_VERSION"), mark().unwrap_or_default())
});

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Is answered with the number of slots that new jobs can use.
    Slots,
    /// Is answered with [`Event`]s. The job lasts until the caller hangs up.
    Run(Arc<Submission>),
    /// Is answered with the ids of all jobs.
    Beat(Beat),
}

#[derive(Serialize, Deserialize)]
pub struct Submission {
    /// Each after its inputs, in the order of the plan. They count from 1, as Ballista's do.
    pub stages: Vec<Stage>,
    /// Whether tasks report each of their steps.
    pub is_analyzed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    pub shape: Shape,
    pub tasks: usize,
    pub outputs: usize,
    pub inputs: Vec<Link>,
    /// In Base64. Only executors read it.
    pub plan: Arc<str>,
    /// For each task, what its scans read. A task is sent only its own.
    pub shares: Vec<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// Each task runs one partition, which is one output.
    Kept,
    /// Each task runs one partition, and deals its rows out to all outputs by their keys.
    Hashed,
    /// One task runs every partition, since they share state.
    Whole,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    pub stage: usize,
    /// Whether a task reads only the output that has its own number.
    pub is_aligned: bool,
}

/// What one task has written for one output of its stage.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub executor: String,
    pub host: String,
    pub port: u16,
    pub stage: usize,
    pub partition: usize,
    pub output: usize,
    pub file: u64,
    /// Whether the file has the task's other outputs too.
    pub is_shared: bool,
    pub rows: u64,
    /// Of all that the task has written.
    pub fingerprint: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub stage: Stage,
    pub partition: usize,
    /// By output, and then by partition.
    pub pieces: Vec<Piece>,
    pub is_last: bool,
    pub is_analyzed: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Started(String),
    /// For the client's log.
    Note(String),
    Progress(Progress),
    /// The last stage's pieces. `None` while some are being made again.
    Output(Option<Vec<Piece>>),
    /// Of the tasks that have finished.
    Analysis(Vec<StageSteps>),
    Failed(Failure),
    /// A task has run again and given other rows, after its first ones were used.
    Diverged,
    /// It has failed through no fault of its plan.
    Broken(String),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub finished_tasks: usize,
    pub tasks: usize,
    /// The sums of the scans' counting metrics.
    pub counts: BTreeMap<String, u64>,
}

impl Progress {
    pub fn rows_read(&self) -> u64 {
        self.counts.get("output_rows").copied().unwrap_or(0)
    }

    pub fn bytes_read(&self) -> u64 {
        self.counts.get("bytes_scanned").copied().unwrap_or(0)
    }
}

/// A task's error, as its client is to be told it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub sql_state: String,
    pub code: i32,
    pub message: String,
    pub kind: FailureKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FailureKind {
    /// Files or rows were replaced under the statement.
    Stale,
    /// A task has only its slot's part of the memory, and a worker may have more.
    OutOfMemory,
    /// Of a disk or a store. It may not happen again, or on another executor.
    Io,
    Other,
}

#[derive(Serialize, Deserialize)]
pub struct Beat {
    pub executor: String,
    /// `None` for the address that the call comes from.
    pub host: Option<String>,
    pub port: u16,
    pub slots: u32,
    pub state: State,
    /// On each running task, and each that has ended since the last beat that was answered.
    pub reports: Vec<Report>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum State {
    Working,
    Draining,
    Leaving,
}

/// Ballista's name for one try at a task.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub job: String,
    pub stage: usize,
    pub stage_attempt: u32,
    pub id: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub attempt: Attempt,
    pub partition: usize,
    pub counts: BTreeMap<String, u64>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Ending {
    Finished(Written),
    Failed(Failure),
    /// It could not read what that executor has written for that stage.
    Unfetched {
        executor: String,
        stage: usize,
        cause: String,
    },
    Cancelled,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    pub file: u64,
    /// By output. Those with none are here too, so that a reader can tell that it has every piece.
    pub rows: BTreeMap<usize, u64>,
    pub fingerprint: u64,
    pub steps: Vec<Step>,
}

/// Makes a connection fail when its peer freezes, and not only when it dies.
pub fn watchful(endpoint: Endpoint) -> Endpoint {
    endpoint.connect_timeout(SILENCE / 2).http2_keep_alive_interval(SILENCE / 5).keep_alive_timeout(SILENCE)
}

/// It connects at its first call, and again whenever it must.
pub fn channel(scheduler: &str) -> Result<Channel, Status> {
    let endpoint = Endpoint::from_shared(format!("http://{scheduler}"));
    Ok(watchful(endpoint.map_err(|_| Status::failed_precondition("its address must be HOST:PORT"))?).connect_lazy())
}

pub async fn call<T: DeserializeOwned>(
    channel: &Channel,
    call: &Call,
) -> Result<BoxStream<'static, Result<T, Status>>, Status> {
    let mut client = FlightServiceClient::new(channel.clone()).max_decoding_message_size(MAX_MESSAGE_SIZE);
    let answers = client.do_action(Action::new(BUILD.as_str(), encode(call)?)).await?;
    Ok(answers.into_inner().map(|answer| decode(&answer?.body)).boxed())
}

/// A call with one answer.
pub async fn ask<T: DeserializeOwned>(channel: &Channel, question: &Call) -> Result<T, Status> {
    let asking = async { call(channel, question).await?.next().await.ok_or(Status::unknown("it hung up"))? };
    tokio::time::timeout(SILENCE / 2, asking).await.map_err(|_| Status::deadline_exceeded("it does not answer"))?
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>, Status> {
    serde_json::to_vec(message).map_err(|error| Status::internal(error.to_string()))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
}

/// The innermost cause, since tonic's own text is only "transport error".
pub fn cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |error| error.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}
