//! Joins up the small batches that a selective step leaves, since each costs the later steps a fixed time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::physical_plan::coalesce::{LimitedBatchCoalescer, PushBatchStatus};
use futures::TryStreamExt;
use futures::stream::BoxStream;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The first `fetch` rows. A batch with over a quarter of the `usual` rows is passed on without a copy.
pub fn coalesced(mut input: Batches, schema: &SchemaRef, usual: usize, fetch: Option<usize>) -> Batches {
    let mut buffer = LimitedBatchCoalescer::new(Arc::clone(schema), usual.div_ceil(2), fetch);
    Box::pin(try_stream! {
        while let Some(batch) = input.try_next().await? {
            if buffer.push_batch(batch)? == PushBatchStatus::LimitReached {
                break;
            }
            while let Some(full) = buffer.next_completed_batch() {
                yield full;
            }
        }
        drop(input);
        buffer.finish()?;
        while let Some(rest) = buffer.next_completed_batch() {
            yield rest;
        }
    })
}
