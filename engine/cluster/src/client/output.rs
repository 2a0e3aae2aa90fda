//! Reads a job's last stage, and goes on from the same row when a piece of it has had to be made again.

use std::sync::Arc;
use std::time::Instant;

use async_stream::try_stream;
use ballista_core::JobId;
use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use futures::StreamExt;

use super::{Job, RETRY_INTERVAL, Trouble};
use crate::Plan;
use crate::fetch::fetch;
use crate::node::{Batches, Role};
use crate::protocol::{PATIENCE, Piece};

pub struct Output {
    pub job: Arc<Job>,
    /// How many of the stage's outputs make one partition, and how many it has.
    pub joined: usize,
    pub count: usize,
}

impl Role for Output {
    const NAME: &str = "JobOutputExec";

    fn open(&self, _: &[Plan], partition: usize, _: Arc<TaskContext>) -> Result<Batches> {
        let (job, first) = (Arc::clone(&self.job), partition * self.joined);
        let outputs = futures::stream::iter(first..self.count.min(first + self.joined));
        Ok(outputs.flat_map(move |output| read(Arc::clone(&job), output)).boxed())
    }
}

pub fn diverged() -> Trouble {
    Trouble::Unusable(
        "rows were lost in the cluster, and the query does not give the same ones twice; run it again".into(),
    )
}

fn read(job: Arc<Job>, output: usize) -> Batches {
    let batches = try_stream! {
        let (mut given, mut earlier, mut failing_since) = (0, Vec::<Piece>::new(), None);
        loop {
            let (id, pieces) = pieces_of(&job, output).await.map_err(external)?;
            let differ = pieces.iter().map(|piece| piece.fingerprint).ne(earlier.iter().map(|piece| piece.fingerprint));
            if given > 0 && differ {
                Err(external(diverged()))?;
            }
            if pieces != earlier {
                failing_since = None;
            }
            earlier.clone_from(&pieces);

            let (mut batches, mut seen, mut failure) = (fetch(id, pieces), 0, None);
            while let Some(batch) = batches.next().await {
                match batch {
                    Ok(batch) => {
                        seen += batch.num_rows();
                        if seen > given {
                            let new = seen - std::mem::replace(&mut given, seen);
                            failing_since = None;
                            yield batch.slice(batch.num_rows() - new, new);
                        }
                    }
                    Err(error) => failure = Some(error),
                }
            }
            let Some(failure) = failure else { break };
            // The scheduler will soon find the executor dead, unless only this worker cannot reach it.
            if failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                Err(external(Trouble::Unusable(failure.message().into_owned())))?;
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    };
    batches.boxed()
}

/// Waits while they are being made.
async fn pieces_of(job: &Job, output: usize) -> Result<(JobId, Vec<Piece>), Trouble> {
    loop {
        job.until_output().await?;
        let mut found = None;
        job.state.send_if_modified(|state| {
            if let Some(pieces) = &state.pieces {
                let pieces = pieces.iter().filter(|piece| piece.output == output).cloned().collect();
                (found, state.is_read) = (Some((JobId::new(&state.id), pieces)), true);
            }
            false
        });
        if let Some(found) = found {
            return Ok(found);
        }
    }
}

fn external(trouble: Trouble) -> DataFusionError {
    DataFusionError::External(Box::new(trouble))
}
