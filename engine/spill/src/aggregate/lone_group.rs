//! A group that no hash can split any further.
//!
//! The sets of its DISTINCT counts, sums and averages become rows again, whose repeats an aggregate of their own removes.
//! Its other states have to fit in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use futures::TryStreamExt;

use super::buckets;
use super::table::{Function, Layout, Source, Table};
use crate::batches::slices;
use crate::memory::Need;
use crate::operator::{Batches, Task};
use crate::spool::Spool;

pub async fn table(task: &Task, layout: &Arc<Layout>, states: &Spool) -> Result<Table> {
    let advice = "Group by more columns, or use an aggregate that keeps fewer values";
    let need = Need::new("One group of an aggregate", advice, &task.context);
    let (of_sets, others): (Vec<_>, Vec<_>) =
        layout.functions.iter().enumerate().partition(|(_, function)| reduces_a_set(layout, function));

    let (mut table, mut groups, mut input) = (Table::new(layout)?, Vec::new(), states.read()?);
    while let Some(batch) = input.try_next().await? {
        table.find_groups(layout.keys_of(&batch), batch.num_rows())?;
        groups.extend(table.groups.iter().map(|group| *group as u32));
        others.iter().try_for_each(|(place, _)| table.merge(*place, &batch))?;
        need.set(table.size())?;
    }

    let count = table.group_count();
    for (place, Function { call, state }) in of_sets {
        let value_type = call.expressions()[0].data_type(&layout.rows)?;
        let mut accumulator = table.accumulator(&without_distinct(call, &layout.rows)?)?;
        // So that it knows of the groups whose sets are empty.
        accumulator.update_batch(&[new_null_array(&value_type, 1)], &[0], None, count)?;
        let fields = [Field::new("group", DataType::UInt32, false), Field::new("value", value_type, true)];
        let pairs = Arc::new(Schema::new(fields.to_vec()));
        let members = members(Box::pin(states.read()?), state.start, groups.clone(), &pairs, task.batch_rows());
        let mut distinct = buckets::results(task.clone(), Layout::distinct(&pairs), Source::States, members);
        while let Some(batch) = distinct.try_next().await? {
            let groups = batch.column(0).as_primitive::<UInt32Type>().values().iter().map(|group| *group as usize);
            accumulator.update_batch(&batch.columns()[1..], &Vec::from_iter(groups), None, count)?;
        }
        table.accumulators[place] = accumulator;
    }
    Ok(table)
}

fn reduces_a_set(layout: &Layout, Function { call, state }: &Function) -> bool {
    let is_known = match call.fun().name() {
        "count" | "sum" => true,
        "avg" => *call.field().data_type() == DataType::Float64,
        _ => false,
    };
    is_known
        && call.is_distinct()
        && call.expressions().len() == 1
        && state.len() == 1
        && matches!(layout.states.field(state.start).data_type(), DataType::List(_))
}

fn without_distinct(call: &AggregateFunctionExpr, rows: &SchemaRef) -> Result<Arc<AggregateFunctionExpr>> {
    let builder = AggregateExprBuilder::new(Arc::new(call.fun().clone()), call.expressions());
    Ok(Arc::new(builder.schema(Arc::clone(rows)).alias(call.name()).build()?))
}

/// Each member of the sets in one column, with its group. `groups` has that of each row.
fn members(mut states: Batches, column: usize, groups: Vec<u32>, pairs: &SchemaRef, batch_rows: usize) -> Batches {
    let pairs = Arc::clone(pairs);
    Box::pin(try_stream! {
        let mut groups = groups.into_iter();
        while let Some(batch) = states.try_next().await? {
            for (set, group) in batch.column(column).as_list::<i32>().iter().zip(&mut groups) {
                let Some(set) = set else { continue };
                let group: ArrayRef = Arc::new(UInt32Array::from_value(group, set.len()));
                let values = cast(&set, pairs.field(1).data_type())?;
                for slice in slices(RecordBatch::try_new(Arc::clone(&pairs), vec![group, values])?, batch_rows) {
                    yield slice;
                }
            }
        }
    })
}
