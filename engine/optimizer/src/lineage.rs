//! Where a column comes from. Columns are followed by position, since a join's output may repeat a name.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::JoinType;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use skep_vector::is_whole;

use crate::Plan;

/// A column of one of a node's inputs.
#[derive(Clone, Copy)]
pub struct Origin {
    pub input: usize,
    pub column: usize,
}

/// `None` if the node computes the column, or is of a kind that is not known here.
pub fn origin(plan: &Plan, column: usize) -> Option<Origin> {
    let column = if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return origin_in_join(join, join.projection.as_ref().map_or(column, |kept| kept[column]));
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        position(&projection.expr()[column].expr)?
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        filter.projection().as_ref().map_or(column, |kept| kept[column])
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let groups = Some(aggregate.group_expr()).filter(|groups| groups.is_single())?;
        position(&groups.expr().get(column)?.0)?
    } else {
        let only_moves_rows = plan.is::<RepartitionExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<CooperativeExec>()
            || plan.is::<SortExec>();
        only_moves_rows.then_some(column)?
    };
    Some(Origin { input: 0, column })
}

fn origin_in_join(join: &HashJoinExec, column: usize) -> Option<Origin> {
    let left_width = join.left().schema().fields().len();
    match join.join_type() {
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
            (column < join.right().schema().fields().len()).then_some(Origin { input: 1, column })
        }
        _ if column < left_width => Some(Origin { input: 0, column }),
        JoinType::LeftMark => None,
        _ => Some(Origin { input: 1, column: column - left_width }),
    }
}

/// The same, or the column that a projection has [`widened`].
pub fn origin_of_value(plan: &Plan, column: usize) -> Option<Origin> {
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return origin(plan, column) };
    Some(Origin { input: 0, column: widened(&projection.expr()[column].expr, &projection.input().schema())? })
}

/// The position of the column that `expr` is, if it is no more than that.
pub fn position(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// The same, or of the integer column that it widens, as to join an INT with a BIGINT.
pub fn widened(expr: &PhysicalExprRef, input: &Schema) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else { return position(expr) };
    let (column, to) = (position(cast.expr())?, cast.cast_type());
    let from = input.field(column).data_type();
    (from.is_signed_integer() && to.is_signed_integer() && from.primitive_width() <= to.primitive_width())
        .then_some(column)
}

pub fn column_at(plan: &Plan, position: usize) -> PhysicalExprRef {
    Arc::new(Column::new(plan.schema().field(position).name(), position))
}

/// The positions of a join's left and right keys, if all are plain columns.
pub fn key_positions(join: &HashJoinExec) -> Option<Vec<(usize, usize)>> {
    join.on().iter().map(|(left, right)| position(left).zip(position(right))).collect()
}

/// Whether the join gives rows in which the columns of this input are NULLs of its own making.
pub fn pads(join: &HashJoinExec, input: usize) -> bool {
    matches!((join.join_type(), input), (JoinType::Full, _) | (JoinType::Left, 1) | (JoinType::Right, 0))
}

pub fn are_whole<'a>(keys: impl IntoIterator<Item = &'a PhysicalExprRef>, schema: &Schema) -> bool {
    keys.into_iter().all(|key| key.data_type(schema).is_ok_and(|key| is_whole(&key)))
}
