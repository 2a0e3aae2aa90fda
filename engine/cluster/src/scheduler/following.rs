//! Runs one job for as long as its worker listens, and tells the worker how it goes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::JobId;
use ballista_core::serde::protobuf::job_status;
use ballista_core::serde::scheduler::ExecutorMetadata;
use ballista_scheduler::scheduler_server::JobIdGenerator;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use tokio::sync::{RwLock, mpsc};
use tonic::Status;

use super::job::Job;
use super::{Scheduler, outline};
use crate::protocol::{Event, PATIENCE, Piece, Progress, Submission};

const MAX_JOBS: usize = 1024;
/// How often a job is looked at while it runs, and while its output is read.
const RUNNING_INTERVAL: Duration = Duration::from_millis(10);
const READING_INTERVAL: Duration = Duration::from_millis(200);

tokio::task_local! {
    static JOB_ID: String;
}

/// Lets a job be in the books before Ballista can have its tasks bound.
pub struct ChosenIds;

#[async_trait::async_trait]
impl JobIdGenerator for ChosenIds {
    async fn next_id(&self) -> String {
        JOB_ID.try_with(String::clone).unwrap_or_default()
    }
}

pub fn start(scheduler: Arc<Scheduler>, submission: Arc<Submission>) -> Result<mpsc::Receiver<Event>, Status> {
    let id = format!("{:016x}", fastrand::u64(..));
    {
        let jobs = &mut scheduler.books.lock().jobs;
        if jobs.len() >= MAX_JOBS {
            return Err(Status::resource_exhausted(format!("it has {MAX_JOBS} jobs already")));
        }
        jobs.insert(id.clone(), Job::new(Arc::clone(&submission)));
    }
    let (events, receiver) = mpsc::channel(16);
    tokio::spawn(async move {
        tracing::info!("Job {id} has started");
        match submit(&scheduler, &id, &submission).await {
            Ok(graph) => drop(follow(&scheduler, &id, &graph, &events).await),
            Err(error) => drop(events.send(Event::Broken(format!("the scheduler cannot take the job: {error}"))).await),
        }
        scheduler.books.lock().jobs.remove(&id);
        if let Err(error) = scheduler.ballista.cancel_job(JobId::new(&id)).await {
            tracing::warn!("Cannot end the job {id}: {error}");
        }
        tracing::info!("Job {id} has ended");
    });
    Ok(receiver)
}

async fn submit(
    scheduler: &Scheduler,
    id: &str,
    submission: &Submission,
) -> Result<Arc<RwLock<ExecutionGraphBox>>, Box<dyn std::error::Error + Send + Sync>> {
    let config = SessionConfig::new().with_target_partitions(1).with_round_robin_repartition(false);
    let session = Arc::new(SessionContext::new_with_state(SessionStateBuilder::new().with_config(config).build()));
    let submitting = scheduler.ballista.submit_physical_plan("", session, outline::of_job(&submission.stages)?, None);
    let (id, jobs) = (JOB_ID.scope(id.to_owned(), submitting).await?, &scheduler.ballista.state.task_manager);
    loop {
        if let Some(job) = jobs.get_running_job_cache().get(&id) {
            return Ok(Arc::clone(&job.execution_graph));
        }
        if let Some(job_status::Status::Failed(_)) = jobs.get_job_status(&id).await?.and_then(|job| job.status) {
            // It may have run, and failed, since the last look.
            let graph = scheduler.jobs.get_execution_graph(&id).await?;
            return Ok(Arc::new(RwLock::new(graph.ok_or("Ballista cannot plan its stages")?)));
        }
        tokio::time::sleep(RUNNING_INTERVAL / 5).await;
    }
}

/// Ends with an error when the worker hangs up.
async fn follow(
    scheduler: &Scheduler,
    id: &str,
    graph: &RwLock<ExecutionGraphBox>,
    events: &mpsc::Sender<Event>,
) -> Result<(), mpsc::error::SendError<Event>> {
    events.send(Event::Started(id.to_owned())).await?;
    let mut told =
        Told { progress: Progress::default(), output: None, addresses: HashMap::new(), staffed: Instant::now() };
    while !events.is_closed() {
        let news = {
            // In this order, so that the worker hears of a lost executor before it has the output.
            let (graph, executors) = (graph.read().await, scheduler.executors().await);
            scheduler.books.lock().jobs.get_mut(id).map(|job| told.news(job, &graph, executors))
        };
        for event in news.into_iter().flatten() {
            let is_last = matches!(event, Event::Failed(_) | Event::Diverged | Event::Broken(_));
            events.send(event).await?;
            if is_last {
                return Ok(());
            }
        }
        let interval = if told.output.is_some() { READING_INTERVAL } else { RUNNING_INTERVAL };
        let _ = tokio::time::timeout(interval, events.closed()).await;
    }
    Ok(())
}

/// What the worker knows already.
struct Told {
    progress: Progress,
    output: Option<Vec<Piece>>,
    addresses: HashMap<String, String>,
    /// When the cluster last had an executor.
    staffed: Instant,
}

impl Told {
    fn news(&mut self, job: &mut Job, graph: &ExecutionGraphBox, executors: Vec<ExecutorMetadata>) -> Vec<Event> {
        let mut news = Vec::new();
        for executor in &executors {
            self.addresses.entry(executor.id.clone()).or_insert_with(|| format!("{}:{}", executor.host, executor.port));
            self.staffed = Instant::now();
        }
        let gone: Vec<_> = job.executors.extract_if(|id| executors.iter().all(|executor| executor.id != *id)).collect();
        for lost in gone {
            if let Err(failure) = job.lose(&lost) {
                return vec![Event::Failed(failure)];
            }
            let (address, kept) = (self.addresses.get(&lost).unwrap_or(&lost), job.finished.len());
            news.push(Event::Note(format!(
                "The executor at {address} was lost. Only its tasks run again: {kept} that have finished elsewhere are kept"
            )));
        }

        let (mut progress, last) = (job.progress(), job.submission.stages.len());
        let output = match graph.stages().get(&(last + 1)) {
            Some(ExecutionStage::Resolved(stage)) => stage.inputs.get(&last),
            Some(ExecutionStage::Running(stage)) => stage.inputs.get(&last),
            _ => None,
        };
        let output = output.map(|output| job.pieces(output, None));
        if output.is_some() {
            // Lost tasks whose outputs had all been used need not run again.
            progress.finished_tasks = progress.tasks;
        }
        if job.submission.is_analyzed && progress.finished_tasks != self.progress.finished_tasks && output.is_none() {
            news.push(Event::Analysis(job.analysis()));
        }
        if progress != self.progress {
            self.progress.clone_from(&progress);
            news.push(Event::Progress(progress));
        }

        if let Some(job_status::Status::Failed(failed)) = &graph.status().status {
            let broken = || Event::Broken(format!("the job has failed: {}", failed.error.trim_end()));
            news.push(job.failure.take().map_or_else(broken, Event::Failed));
        } else if job.has_diverged {
            news.push(Event::Diverged);
        } else if self.staffed.elapsed() > PATIENCE {
            news.push(Event::Broken(format!("the cluster has had no executor for {} seconds", PATIENCE.as_secs())));
        } else if output.as_ref().is_some_and(|pieces| pieces.len() != job.pieces_in_output()) {
            news.push(Event::Broken("a part of the job's output is missing".into()));
        } else if output != self.output {
            news.extend(job.submission.is_analyzed.then(|| Event::Analysis(job.analysis())));
            self.output.clone_from(&output);
            news.push(Event::Output(output));
        }
        news
    }
}
