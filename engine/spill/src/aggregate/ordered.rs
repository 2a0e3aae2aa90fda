//! The last step of an aggregate whose input is sorted by some of its keys, as its output then has to be.
//!
//! Rows that are equal in those keys form a stretch. Stretches that lie within one batch are left to DataFusion. One that
//! reaches the end of a batch may be of any length, and its groups may come in any order, so it can go to buckets.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::InputOrderMode;
use futures::TryStreamExt;
use futures::lock::Mutex;

use super::table::{Layout, Source};
use super::{aggregate_of, buckets};
use crate::batches::rows_of;
use crate::boundaries::Boundaries;
use crate::kernel::Kernel;
use crate::operator::{Batches, Task};

pub fn last_step(task: Task) -> Result<Batches> {
    let aggregate = aggregate_of(&task)?;
    let (layout, source, keys) = (Layout::of(aggregate)?, Source::of(aggregate)?, aggregate.group_expr().input_exprs());
    let sorted_keys = match aggregate.input_order_mode() {
        InputOrderMode::PartiallySorted(places) => places.iter().map(|place| Arc::clone(&keys[*place])).collect(),
        InputOrderMode::Sorted | InputOrderMode::Linear => keys,
    };
    let cursor = Cursor { input: task.input()?, boundaries: Boundaries::new(sorted_keys), short: None, start: None };
    let cursor = Arc::new(Mutex::new(cursor));
    Ok(Box::pin(try_stream! {
        loop {
            let stretch = long_stretch(Arc::clone(&cursor));
            let mut results = buckets::results(task.clone(), Arc::clone(&layout), source.clone(), stretch);
            while let Some(batch) = results.try_next().await? {
                yield batch;
            }
            let Some(short) = cursor.lock().await.short.take() else { break };
            if short.num_rows() > 0 {
                let mut kernel = Kernel::start(&task)?;
                let mut batches = kernel.push(short)?;
                batches.extend(kernel.finish().try_collect::<Vec<_>>().await?);
                for batch in batches {
                    yield batch;
                }
            }
        }
    }))
}

struct Cursor {
    input: SendableRecordBatchStream,
    boundaries: Boundaries,
    /// The stretches between the last long one and the next. `None` if the input ended instead.
    short: Option<RecordBatch>,
    /// The first rows of the next long one.
    start: Option<RecordBatch>,
}

fn long_stretch(cursor: Arc<Mutex<Cursor>>) -> Batches {
    Box::pin(try_stream! {
        let mut cursor = cursor.lock().await;
        if let Some(start) = cursor.start.take() {
            yield start;
        }
        while let Some(batch) = cursor.input.try_next().await? {
            let Some((first, last)) = cursor.boundaries.next(&batch)? else {
                yield batch;
                continue;
            };
            cursor.short = Some(rows_of(&batch, first..last));
            cursor.start = Some(rows_of(&batch, last..batch.num_rows()));
            yield rows_of(&batch, 0..first);
            break;
        }
    })
}
