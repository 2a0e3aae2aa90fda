//! A worker's side of a job: submits it, follows it, and submits it again if the scheduler dies.

mod output;

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::Result as EngineResult;
use datafusion::common::runtime::SpawnedTask;
use datafusion::physical_plan::replace_children_if_necessary;
use futures::TryStreamExt;
use tokio::sync::watch;
use tonic::{Code, Status};

use self::output::Output;
use crate::Plan;
use crate::node::{Node, partitions, plain};
use crate::protocol::{self, Call, Event, Failure, PATIENCE, Piece, Progress, Submission};
use crate::stages::Stages;
use crate::steps::StageSteps;

/// How often a job is submitted.
const MAX_TRIES: usize = 3;
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, thiserror::Error)]
pub enum Trouble {
    /// The plan is not at fault, and may well run elsewhere.
    #[error("{0}")]
    Unusable(String),
    #[error("{}", .0.message)]
    Task(Failure),
}

pub trait Observer: Send + 'static {
    /// A line for the client's log.
    fn log(&mut self, line: String);

    fn progress(&mut self, progress: &Progress);

    /// The steps of the tasks that have finished, if the job is analyzed.
    fn analysis(&mut self, stages: &[StageSteps]);

    /// Every task has finished, for the first time.
    fn finished(&mut self, progress: &Progress);
}

/// How many tasks the cluster can run at once, which is at least one.
pub async fn slots(scheduler: &str) -> Result<usize, Trouble> {
    let asking = async { protocol::ask(&protocol::channel(scheduler)?, &Call::Slots).await };
    match asking.await {
        Ok(0) => Err(Trouble::Unusable(format!("the scheduler at {scheduler} has no executor"))),
        Ok(slots) => Ok(slots),
        Err(status) => Err(unusable(scheduler, &status)),
    }
}

fn unusable(scheduler: &str, status: &Status) -> Trouble {
    let verb = if is_refusal(status) { "refuses" } else { "cannot be reached" };
    Trouble::Unusable(format!("the scheduler at {scheduler} {verb}: {}", protocol::cause(status)))
}

fn is_refusal(status: &Status) -> bool {
    matches!(status.code(), Code::FailedPrecondition | Code::ResourceExhausted)
}

/// A job whose last stage has finished. It ends when this, and all plans and streams made from it, are dropped.
pub struct Job {
    stages: Stages,
    state: watch::Sender<State>,
    _following: SpawnedTask<()>,
}

#[derive(Default)]
struct State {
    id: String,
    /// `None` while they are being made.
    pieces: Option<Vec<Piece>>,
    /// Whether any have been asked for.
    is_read: bool,
    analysis: Vec<StageSteps>,
    trouble: Option<Trouble>,
}

impl Job {
    pub async fn run(
        scheduler: &str,
        stages: Stages,
        is_analyzed: bool,
        observer: impl Observer,
    ) -> Result<Arc<Self>, Trouble> {
        let (state, scheduler) = (watch::Sender::<State>::default(), scheduler.to_owned());
        let call = Call::Run(Arc::new(Submission { stages: stages.all.clone(), is_analyzed }));
        let follower = Follower { scheduler, call, state: state.clone(), observer, fingerprints: None };
        let job = Arc::new(Self { stages, state, _following: SpawnedTask::spawn(follower.follow()) });
        job.until_output().await.map(|()| job)
    }

    async fn until_output(&self) -> Result<(), Trouble> {
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| state.pieces.is_some() || state.trouble.is_some()).await;
        state.ok().and_then(|state| state.trouble.clone()).map_or(Ok(()), Err)
    }

    /// The plan's rows, each exactly once. Its partitions are joined, in turn, into at most `streams`, unless each has an
    /// order that is still needed.
    pub fn output(self: Arc<Self>, streams: usize) -> EngineResult<Plan> {
        let (last, merge) = (Arc::clone(&self.stages.output), self.stages.merge.clone());
        let (count, is_ordered) = (partitions(&last), last.properties().output_ordering().is_some());
        let joined =
            if is_ordered && (merge.is_some() || streams > 1) { 1 } else { count.div_ceil(streams.max(1)).max(1) };
        let properties =
            if joined == 1 { Arc::clone(last.properties()) } else { plain(last.schema(), count.div_ceil(joined)) };
        let rows = Node::plan(Output { job: self, joined, count }, properties, Vec::new());
        match merge {
            Some(merge) => replace_children_if_necessary(merge, vec![rows]),
            None => Ok(rows),
        }
    }

    /// Each stage's operators with their metrics, if it was run to be analyzed.
    pub fn analysis(&self) -> String {
        self.state.borrow().analysis.iter().map(ToString::to_string).collect()
    }
}

struct Follower<O> {
    scheduler: String,
    call: Call,
    state: watch::Sender<State>,
    observer: O,
    /// Of the latest output.
    fingerprints: Option<Vec<u64>>,
}

/// Why one submission has ended.
enum End {
    Lost(Status),
    Diverged,
    Final(Trouble),
}

impl<O: Observer> Follower<O> {
    async fn follow(mut self) {
        let mut tries = 0;
        let trouble = loop {
            let end = self.submit().await.unwrap_or_else(End::Lost);
            self.state.send_modify(|state| state.pieces = None);
            tries += 1;
            match end {
                End::Final(trouble) => break trouble,
                End::Lost(status) if tries == MAX_TRIES || is_refusal(&status) => {
                    break unusable(&self.scheduler, &status);
                }
                End::Diverged if tries == MAX_TRIES => break output::diverged(),
                End::Diverged => {
                    self.observer
                        .log("Starting the job again, since a lost task has given other rows this time".into());
                }
                End::Lost(_) => {
                    let line =
                        format!("The scheduler at {} was lost. The job starts again once it is back", self.scheduler);
                    self.observer.log(line);
                    if let Err(trouble) = until_usable(&self.scheduler).await {
                        break trouble;
                    }
                }
            }
        };
        self.state.send_modify(|state| state.trouble = Some(trouble));
    }

    async fn submit(&mut self) -> Result<End, Status> {
        let mut events = protocol::call(&protocol::channel(&self.scheduler)?, &self.call).await?;
        let (mut progress, mut is_first_output) = (Progress::default(), true);
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Started(id) => {
                    self.observer.log(format!("Running on the cluster at {} as job {id}", self.scheduler));
                    self.state.send_modify(|state| state.id = id);
                }
                Event::Note(line) => self.observer.log(line),
                Event::Progress(latest) => {
                    progress = latest;
                    self.observer.progress(&progress);
                }
                Event::Analysis(stages) => {
                    self.observer.analysis(&stages);
                    self.state.send_modify(|state| state.analysis = stages);
                }
                Event::Output(None) => self.state.send_modify(|state| state.pieces = None),
                Event::Output(Some(pieces)) => {
                    let fingerprints: Vec<_> = pieces.iter().map(|piece| piece.fingerprint).collect();
                    match self.fingerprints.replace(fingerprints) {
                        None => self.observer.finished(&progress),
                        // The partitions of two jobs make one result only if the jobs agree on all of them.
                        earlier if is_first_output && earlier != self.fingerprints && self.state.borrow().is_read => {
                            return Ok(End::Final(output::diverged()));
                        }
                        _ => {}
                    }
                    is_first_output = false;
                    self.state.send_modify(|state| state.pieces = Some(pieces));
                }
                Event::Failed(failure) => return Ok(End::Final(Trouble::Task(failure))),
                Event::Diverged => return Ok(End::Diverged),
                Event::Broken(cause) => return Ok(End::Final(Trouble::Unusable(cause))),
            }
        }
        Err(Status::unavailable("it hung up"))
    }
}

async fn until_usable(scheduler: &str) -> Result<usize, Trouble> {
    let began = Instant::now();
    loop {
        match slots(scheduler).await {
            Err(_) if began.elapsed() < PATIENCE => tokio::time::sleep(RETRY_INTERVAL).await,
            outcome => return outcome,
        }
    }
}
