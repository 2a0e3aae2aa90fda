//! Writes a task's rows as Ballista's shuffle files, and takes their fingerprint.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::ipc::CompressionType;
use async_stream::try_stream;
use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::sort_shuffle::SortShuffleConfig;
use ballista_core::execution_plans::{DEFAULT_SHUFFLE_CHANNEL_CAPACITY, SortShuffleWriterExec, create_shuffle_path};
use ballista_core::serde::protobuf;
use ballista_core::utils::write_stream_to_disk;
use ballista_executor::execution_engine::{DefaultQueryStageExec, QueryStageExecutor, ShuffleWriterVariant};
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use futures::{StreamExt, TryStreamExt};
use tokio_util::sync::CancellationToken;

use super::work::Running;
use crate::Plan;
use crate::node::{Batches, Node, Role, partitions};
use crate::protocol::{Shape, Written};

pub struct Writing<'a> {
    folder: &'a str,
    running: &'a Running,
    context: Arc<TaskContext>,
    /// Of this try alone, as an earlier one may still be writing.
    file: u64,
    sum: Arc<AtomicU64>,
}

impl<'a> Writing<'a> {
    pub fn new(folder: &'a str, running: &'a Running, context: Arc<TaskContext>) -> Self {
        Self { folder, running, context, file: fastrand::u64(..), sum: Arc::default() }
    }

    /// Each partition as one output.
    pub async fn keep(self, plan: &Plan) -> Result<Written> {
        let (rows, this) = (self.tapped(plan), &self);
        let writes = (0..partitions(plan)).map(async |partition| -> Result<_> {
            let output = this.running.task.partition + partition;
            let path = path_of(this.folder, this.running, this.file, output)?;
            std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
            let (mut batches, time) = (rows.execute(partition, Arc::clone(&this.context))?, Time::new());
            let compression = Some(CompressionType::LZ4_FRAME);
            let writing =
                write_stream_to_disk(&mut batches, &path, &time, DEFAULT_SHUFFLE_CHANNEL_CAPACITY, compression);
            let counts: protobuf::PartitionStats = writing.await.map_err(unwrapped)?.into();
            Ok((output, counts.num_rows as u64))
        });
        let rows = futures::future::try_join_all(writes).await?;
        Ok(self.written(rows.into_iter().collect()))
    }

    /// Deals the rows of the one partition out to all outputs.
    pub async fn deal(self, plan: &Plan, outputs: Partitioning, memory: usize) -> Result<Written> {
        let mut rows: BTreeMap<_, _> = (0..outputs.partition_count()).map(|output| (output, 0)).collect();
        let (job, stage) = (JobId::new(&self.running.attempt.job), self.running.attempt.stage);
        let config = SortShuffleConfig::new(true, self.context.session_config().batch_size());
        let config = config.with_memory_limit_per_task_bytes(memory);
        let writer =
            SortShuffleWriterExec::try_new(job, stage, self.tapped(plan), self.folder.into(), outputs, config)?;
        let writer = DefaultQueryStageExec::new(ShuffleWriterVariant::Sort(writer.with_task_id(self.file as usize)));
        for output in writer.execute_query_stage(self.file as usize, Arc::clone(&self.context)).await? {
            rows.insert(output.partition_id as usize, output.num_rows);
        }
        Ok(self.written(rows))
    }

    fn tapped(&self, plan: &Plan) -> Plan {
        let (stop, sum) = (self.running.stop.clone(), Arc::clone(&self.sum));
        let tap = Tap { stop, sum, is_ordered: self.running.task.is_last };
        Node::plan(tap, Arc::clone(plan.properties()), vec![Arc::clone(plan)])
    }

    fn written(&self, rows: BTreeMap<usize, u64>) -> Written {
        let mut hasher = DefaultHasher::new();
        (self.sum.load(Relaxed), &rows).hash(&mut hasher);
        Written { file: self.file, rows, fingerprint: hasher.finish(), steps: Vec::new() }
    }
}

/// Whether the files of an earlier try are still there.
pub fn is_intact(folder: &str, running: &Running, written: &Written) -> bool {
    written.rows.keys().all(|output| path_of(folder, running, written.file, *output).is_ok_and(|path| path.exists()))
}

fn path_of(folder: &str, running: &Running, file: u64, output: usize) -> Result<PathBuf> {
    let (job, is_shared) = (JobId::new(&running.attempt.job), running.task.stage.shape == Shape::Hashed);
    create_shuffle_path(folder, &job, running.attempt.stage, output, Some(file), is_shared)
}

fn unwrapped(error: BallistaError) -> DataFusionError {
    match error {
        BallistaError::DataFusionError(error) => *error,
        BallistaError::ArrowError(error) => (*error).into(),
        BallistaError::IoError(error) => error.into(),
        other => other.into_datafusion(),
    }
}

/// Passes rows on to a writer. Ballista's cannot be cancelled, but ends when its input fails.
struct Tap {
    stop: CancellationToken,
    /// Of the rows' hashes.
    sum: Arc<AtomicU64>,
    /// Whether their order counts, as it does for a worker that goes on from the row at which it was cut off.
    is_ordered: bool,
}

impl Role for Tap {
    const NAME: &str = "TapExec";

    fn open(&self, children: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (stop, sum, is_ordered) = (self.stop.clone(), Arc::clone(&self.sum), self.is_ordered);
        let (mut batches, mut weight) = (children[0].execute(partition, context)?, 2 * partition as u64 + 1);
        let batches = try_stream! {
            let stopped = || exec_datafusion_err!("the task was stopped");
            while let Some(batch) = stop.run_until_cancelled(batches.try_next()).await.ok_or_else(stopped)?? {
                let weighted = hashes(&batch)?.into_iter().map(|hash| {
                    if is_ordered {
                        weight = weight.wrapping_mul(0x9e37_79b9_7f4a_7c15);
                    }
                    hash.wrapping_mul(weight)
                });
                sum.fetch_add(weighted.fold(0, u64::wrapping_add), Relaxed);
                // Otherwise a few rows would take along all the buffers that they point into.
                yield skep_spill::compact(batch)?;
            }
        };
        Ok(batches.boxed())
    }
}

fn hashes(batch: &RecordBatch) -> Result<Vec<u64>> {
    let mut hashes = vec![0; batch.num_rows()];
    create_hashes(batch.columns(), REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
    Ok(hashes)
}
