//! Reads stages' outputs from the executors that hold them.
//!
//! Ballista's own reader takes pieces in a random order, and holds each in memory whole. This one streams them in
//! order, so that a task which runs again gives the same rows.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use async_stream::try_stream;
use ballista_core::JobId;
use ballista_core::client::BallistaClient;
use ballista_core::error::BallistaError;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::scheduler::{PartitionId, ShuffleLayout};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt};

use crate::node::Batches;
use crate::protocol::{MAX_MESSAGE_SIZE, Piece, watchful};

/// How many bytes may be on their way to one reader.
const WINDOW: u32 = 2 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the output of stage {stage} from the executor at {address}: {cause}")]
pub struct Unfetched {
    pub executor: String,
    pub stage: usize,
    address: String,
    cause: String,
}

pub fn fetch(job: JobId, pieces: Vec<Piece>) -> Batches {
    let batches = try_stream! {
        let mut clients = HashMap::new();
        for piece in pieces.iter().filter(|piece| piece.rows > 0) {
            let mut batches = open(&mut clients, &job, piece).await.map_err(|error| unfetched(piece, error))?;
            let mut rows = 0;
            while let Some(batch) = batches.try_next().await.map_err(|error| unfetched(piece, error))? {
                rows += batch.num_rows() as u64;
                yield batch;
            }
            // A file that is cut short reads as one that has ended.
            if rows != piece.rows {
                Err(unfetched(piece, format!("it has {rows} rows, and not {}", piece.rows)))?;
            }
        }
    };
    batches.boxed()
}

async fn open(
    clients: &mut HashMap<String, BallistaClient>,
    job: &JobId,
    piece: &Piece,
) -> Result<SendableRecordBatchStream, BallistaError> {
    let client = match clients.entry(piece.executor.clone()) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let endpoint = Arc::new(BallistaConfigGrpcEndpoint::new(Arc::new(|endpoint| Ok(watchful(endpoint)))));
            let (host, port, tries) = (&piece.host, piece.port, 1);
            let connecting =
                BallistaClient::try_new(host, port, MAX_MESSAGE_SIZE, false, Some(endpoint), tries, 0, WINDOW, WINDOW);
            entry.insert(connecting.await?)
        }
    };
    let layout = if piece.is_shared { ShuffleLayout::Sort } else { ShuffleLayout::Passthrough };
    let id = PartitionId::new(job, piece.stage, piece.output);
    client.fetch_partition(&piece.executor, &id, Some(piece.file), layout, false).await
}

fn unfetched(piece: &Piece, cause: impl ToString) -> DataFusionError {
    let (executor, address) = (piece.executor.clone(), format!("{}:{}", piece.host, piece.port));
    DataFusionError::External(Box::new(Unfetched { executor, stage: piece.stage, address, cause: cause.to_string() }))
}
