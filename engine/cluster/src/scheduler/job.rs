//! What the scheduler knows of a job, beyond the states of its stages.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ballista_core::serde::protobuf::failed_task::FailedReason;
use ballista_core::serde::protobuf::{
    FailedTask, FetchPartitionError, ShuffleWritePartition, SuccessfulTask, TaskStatus, task_status,
};
use ballista_scheduler::state::execution_stage::StageOutput;

use crate::protocol::{Ending, Failure, FailureKind, Piece, Progress, Report, Shape, Submission, Task, Written};
use crate::steps::{StageSteps, Step};

/// A stage, and one of its partitions.
pub type TaskKey = (usize, usize);

/// A task that kills its executor would otherwise go on killing them.
const MAX_LOSSES: usize = 3;

pub struct Job {
    pub submission: Arc<Submission>,
    /// Those that have been given its tasks, and are not known to be lost.
    pub executors: HashSet<String>,
    /// Each unfinished attempt, with its executor.
    pub running: HashSet<(TaskKey, String)>,
    /// How many executors each task has been lost with.
    losses: HashMap<TaskKey, usize>,
    /// Where each task has last finished, and its file there.
    pub finished: BTreeMap<TaskKey, (String, u64)>,
    /// With the partition that each was written for.
    files: HashMap<u64, (usize, Written)>,
    counts: HashMap<TaskKey, BTreeMap<String, u64>>,
    /// The fingerprints of the outputs that tasks have been given to read.
    used: HashMap<TaskKey, u64>,
    pub has_diverged: bool,
    /// The latest of any task.
    pub failure: Option<Failure>,
}

impl Job {
    pub fn new(submission: Arc<Submission>) -> Self {
        Self {
            submission,
            executors: HashSet::new(),
            running: HashSet::new(),
            losses: HashMap::new(),
            finished: BTreeMap::new(),
            files: HashMap::new(),
            counts: HashMap::new(),
            used: HashMap::new(),
            has_diverged: false,
            failure: None,
        }
    }

    /// Gives what Ballista is to be told, if the task has ended.
    pub fn record(&mut self, executor: &str, report: Report) -> Option<TaskStatus> {
        let Report { attempt, partition, counts, ending } = report;
        let shape = self.submission.stages.get(attempt.stage.checked_sub(1)?)?.shape;
        let key = (attempt.stage, partition);
        if !counts.is_empty() && (matches!(ending, Some(Ending::Finished(_))) || !self.finished.contains_key(&key)) {
            self.counts.insert(key, counts);
        }
        let failed = |error: String, retryable, count_to_failures, reason| {
            task_status::Status::Failed(FailedTask { error, retryable, count_to_failures, failed_reason: Some(reason) })
        };
        let ending = ending?;
        self.running.remove(&(key, executor.to_owned()));
        let status = match ending {
            Ending::Finished(written) => {
                let partitions = written.rows.iter().map(|(output, rows)| ShuffleWritePartition {
                    partition_id: *output as u64,
                    num_rows: *rows,
                    file_id: Some(written.file),
                    is_sort_shuffle: shape == Shape::Hashed,
                    ..Default::default()
                });
                let (executor_id, partitions) = (executor.to_owned(), partitions.collect());
                self.finished.insert(key, (executor.to_owned(), written.file));
                self.files.insert(written.file, (partition, written));
                task_status::Status::Successful(SuccessfulTask { executor_id, partitions, ..Default::default() })
            }
            Ending::Failed(failure) => {
                let may_pass = failure.kind == FailureKind::Io;
                self.failure = Some(failure);
                let reason = match may_pass {
                    true => FailedReason::IoError(Default::default()),
                    false => FailedReason::ExecutionError(Default::default()),
                };
                // Ballista logs this, and the error's own text may quote a table's data.
                failed("a task has failed".into(), may_pass, true, reason)
            }
            Ending::Unfetched { executor, stage, cause } => {
                let lost =
                    FetchPartitionError { executor_id: executor, map_stage_id: stage as u32, map_partition_id: 0 };
                failed(cause, false, false, FailedReason::FetchPartitionError(lost))
            }
            Ending::Cancelled => failed("cancelled".into(), true, false, FailedReason::TaskKilled(Default::default())),
        };
        Some(TaskStatus {
            task_id: attempt.id,
            job_id: attempt.job,
            stage_id: attempt.stage as u32,
            stage_attempt_num: attempt.stage_attempt,
            status: Some(status),
            ..Default::default()
        })
    }

    /// Forgets an executor's work. Fails if one of its tasks seems to be what kills executors.
    pub fn lose(&mut self, executor: &str) -> Result<(), Failure> {
        self.finished.retain(|_, (holder, _)| holder != executor);
        for (key, _) in self.running.extract_if(|(_, runner)| runner == executor) {
            *self.losses.entry(key).or_default() += 1;
        }
        let Some(((stage, _), _)) = self.losses.iter().find(|(_, losses)| **losses >= MAX_LOSSES) else {
            return Ok(());
        };
        let message =
            format!("{MAX_LOSSES} executors were lost while they ran one task of stage {stage}. See their logs");
        Err(Failure { sql_state: "HY000".into(), code: 0, message, kind: FailureKind::Other })
    }

    /// `None` if an input is no longer what other tasks have read, so that the job's parts would not fit together.
    pub fn task(&mut self, (id, partition): TaskKey, inputs: &HashMap<usize, StageOutput>) -> Option<Task> {
        let (mut stage, mut pieces) = (self.submission.stages.get(id - 1)?.clone(), Vec::new());
        stage.shares = stage.shares.into_iter().skip(partition).take(1).collect();
        for link in &stage.inputs {
            let only = link.is_aligned.then_some(partition);
            pieces.extend(inputs.get(&link.stage).into_iter().flat_map(|input| self.pieces(input, only)));
        }
        for piece in &pieces {
            let used = self.used.entry((piece.stage, piece.partition)).or_insert(piece.fingerprint);
            self.has_diverged |= *used != piece.fingerprint;
        }
        let (is_last, is_analyzed) = (id == self.submission.stages.len(), self.submission.is_analyzed);
        (!self.has_diverged).then_some(Task { stage, partition, pieces, is_last, is_analyzed })
    }

    /// Ballista lists a task's outputs a second time when it rolls the stage back. Here each comes once.
    pub fn pieces(&self, stage: &StageOutput, only: Option<usize>) -> Vec<Piece> {
        let outputs = stage.partition_locations.iter().filter(|(output, _)| only.is_none_or(|only| only == **output));
        let pieces = outputs.flat_map(|(_, locations)| locations).filter_map(|location| {
            let ((partition, written), output) =
                (self.files.get(&location.file_id?)?, location.partition_id.partition_id);
            let piece = Piece {
                executor: location.executor_meta.id.clone(),
                host: location.executor_meta.host.clone(),
                port: location.executor_meta.port,
                stage: location.partition_id.stage_id,
                partition: *partition,
                output,
                file: written.file,
                is_shared: location.is_sort_shuffle,
                rows: *written.rows.get(&output)?,
                fingerprint: written.fingerprint,
            };
            Some(((output, *partition), piece))
        });
        pieces.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub fn pieces_in_output(&self) -> usize {
        let last = self.submission.stages.last();
        last.map_or(0, |stage| if stage.shape == Shape::Hashed { stage.tasks * stage.outputs } else { stage.outputs })
    }

    pub fn progress(&self) -> Progress {
        let mut counts = BTreeMap::new();
        self.counts.values().for_each(|more| add(&mut counts, more));
        let tasks = self.submission.stages.iter().map(|stage| stage.tasks).sum();
        Progress { finished_tasks: self.finished.len(), tasks, counts }
    }

    /// The stages from the last to the first. The tasks of one have the same steps, unless they run the sides of a union.
    pub fn analysis(&self) -> Vec<StageSteps> {
        let mut kinds: Vec<StageSteps> = Vec::new();
        for ((stage, _), (_, file)) in &self.finished {
            let steps = self.files.get(file).map_or(&[][..], |(_, written)| &written.steps);
            let is_alike = |others: &[Step]| {
                others.iter().map(|it| (it.depth, &it.text)).eq(steps.iter().map(|it| (it.depth, &it.text)))
            };
            match kinds.iter_mut().find(|kind| kind.stage == *stage && is_alike(&kind.steps)) {
                Some(kind) => {
                    kind.tasks += 1;
                    kind.steps.iter_mut().zip(steps).for_each(|(sum, step)| add(&mut sum.metrics, &step.metrics));
                }
                None => kinds.push(StageSteps { stage: *stage, tasks: 1, steps: steps.to_vec() }),
            }
        }
        kinds.reverse();
        kinds
    }
}

fn add(sums: &mut BTreeMap<String, u64>, more: &BTreeMap<String, u64>) {
    for (name, count) in more {
        *sums.entry(name.clone()).or_default() += count;
    }
}
