//! One partition that is larger than memory, and so is in a file.
//!
//! An aggregate over all of it takes one pass. Any other call has only the columns that it reads in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema};
use async_stream::try_stream;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::WindowExpr;
use futures::TryStreamExt;
use skep_vector::batch_of;

use super::{calls, columns_read, may_have_filter, need};
use crate::batches::{array_size, detached, slices};
use crate::memory::Need;
use crate::operator::{Batches, Task};
use crate::spool::Spool;

enum Values {
    Same(ScalarValue),
    Each(ArrayRef),
}

pub fn results(task: Task, rows: Spool) -> Batches {
    Box::pin(try_stream! {
        let (need, mut all, mut held) = (need(&task), Vec::new(), 0);
        for call in calls(&task) {
            let values = match total(&call).filter(|_| !may_have_filter(&call)) {
                Some(aggregate) => Values::Same(accumulated(&call, aggregate, &rows, &need, held).await?),
                None => Values::Each(evaluated(&call, &rows, &need, held).await?),
            };
            held += match &values {
                Values::Same(value) => value.size(),
                Values::Each(values) => array_size(values),
            };
            need.set(held)?;
            all.push(values);
        }

        let (mut input, mut offset) = (rows.read()?, 0);
        while let Some(piece) = input.try_next().await? {
            for batch in slices(piece, task.batch_rows()) {
                let (mut columns, count) = (batch.columns().to_vec(), batch.num_rows());
                for values in &all {
                    columns.push(match values {
                        Values::Same(value) => value.to_array_of_size(count)?,
                        Values::Each(values) => values.slice(offset, count),
                    });
                }
                offset += count;
                yield detached(&batch_of(&task.original.schema(), columns, count)?)?;
            }
        }
    })
}

/// What DataFusion takes for each row while it computes a call, beside the result.
pub fn working_size(call: &Arc<dyn WindowExpr>) -> usize {
    let is_ranking = call.as_any().downcast_ref::<StandardWindowExpr>().is_some_and(|standard| {
        let evaluator = standard.get_standard_func_expr().create_evaluator();
        evaluator.is_ok_and(|evaluator| !evaluator.uses_window_frame())
    });
    match total(call) {
        Some(_) => 0,
        None if is_ranking => size_of::<std::ops::Range<usize>>(),
        None => size_of::<ScalarValue>(),
    }
}

/// The call's aggregate, if each row's frame is the whole partition.
fn total(call: &Arc<dyn WindowExpr>) -> Option<&AggregateFunctionExpr> {
    let frame = call.get_window_frame();
    let all_are_peers = frame.units == WindowFrameUnits::Range && call.order_by().is_empty();
    let is_open = |bound: &WindowFrameBound| {
        bound.is_unbounded() || (all_are_peers && matches!(bound, WindowFrameBound::CurrentRow))
    };
    let plain = call.as_any().downcast_ref::<PlainAggregateWindowExpr>()?;
    (is_open(&frame.start_bound) && is_open(&frame.end_bound)).then(|| plain.get_aggregate_expr())
}

async fn accumulated(
    call: &Arc<dyn WindowExpr>,
    aggregate: &AggregateFunctionExpr,
    rows: &Spool,
    need: &Need,
    held: usize,
) -> Result<ScalarValue> {
    let (mut accumulator, mut input) = (aggregate.create_accumulator()?, rows.read()?);
    while let Some(batch) = input.try_next().await? {
        accumulator.update_batch(&call.evaluate_args(&batch)?)?;
        need.set(held + accumulator.size())?;
    }
    accumulator.evaluate()
}

async fn evaluated(call: &Arc<dyn WindowExpr>, rows: &Spool, need: &Need, held: usize) -> Result<ArrayRef> {
    let mut input = rows.read()?;
    let schema = input.schema();
    let read = columns_read(call, schema.fields().len());
    let mut pieces = vec![Vec::new(); schema.fields().len()];
    let mut needed = held + rows.rows * (working_size(call) + size_of::<u64>());
    need.set(needed)?;
    while let Some(batch) = input.try_next().await? {
        for place in &read {
            needed += array_size(batch.column(*place));
            pieces[*place].push(Arc::clone(batch.column(*place)));
        }
        need.set(needed)?;
    }

    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (field, pieces) in schema.fields().iter().zip(pieces) {
        if pieces.is_empty() {
            fields.push(Field::new(field.name(), DataType::Null, true));
            columns.push(Arc::new(NullArray::new(rows.rows)));
        } else {
            fields.push(Field::clone(field));
            columns.push(concat(&Vec::from_iter(pieces.iter().map(|piece| piece.as_ref())))?);
        }
    }
    let partition: RecordBatch = batch_of(&Arc::new(Schema::new(fields)), columns, rows.rows)?;
    call.evaluate(&partition)
}
