//! How many rows a plan gives, judged from the row counts, bounds and distinct counts in its files' footers.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use crate::Plan;
use crate::lineage::{origin_of_value, position};
use crate::selectivity::{self, number};

/// For a source that does not know its size. Taken as large, so that a side of known size is built in its place.
const UNKNOWN_ROWS: f64 = 1e9;
/// Leaves room for the error in a count of distinct values.
const NEARLY_ALL: f64 = 0.9;

#[derive(Debug)]
pub struct Estimate {
    pub rows: f64,
    pub columns: Vec<Values>,
}

/// What a column holds where it is read or computed. Filters and joins change only `remaining`.
#[derive(Debug, Clone, Copy)]
pub struct Values {
    /// The rows there.
    pub rows: f64,
    /// An upper bound.
    pub distinct: f64,
    /// An upper bound on how many of those are still there.
    pub remaining: f64,
    pub bounds: Option<(f64, f64)>,
    /// Whether `distinct` rests on more than the number of rows.
    pub is_counted: bool,
}

impl Values {
    fn unknown(rows: f64) -> Self {
        Self { rows, distinct: rows, remaining: rows, bounds: None, is_counted: false }
    }

    /// As if it had every value of a primary key within its own range. One that repeats values may refer to only some of
    /// the keys, and a filter there picks from all of them.
    fn filled_from(&self, other: &Self) -> Self {
        let is_unique = |values: &Self| values.distinct >= values.rows * NEARLY_ALL;
        let Some(((low, high), (other_low, other_high))) = self.bounds.zip(other.bounds) else { return *self };
        let overlap = (high.min(other_high) - low.max(other_low) + 1.0) / (other_high - other_low + 1.0);
        let keys = if is_unique(other) && !is_unique(self) { other.distinct * overlap } else { 0.0 };
        Self { rows: self.rows.max(keys), distinct: self.distinct.max(keys), ..*self }
    }

    /// As if the column went on, as densely, across the other's range too, but for no more values than are left there.
    /// A filter that picks a year from a calendar of centuries is likely to pick one that has facts.
    fn widened_to(&self, other: &Self) -> Self {
        let Some(((low, high), (other_low, other_high))) = self.bounds.zip(other.bounds) else { return *self };
        let factor = (high.max(other_high) - low.min(other_low) + 1.0) / (high - low + 1.0);
        let factor = factor.min(other.remaining / self.distinct).max(1.0);
        Self { rows: self.rows * factor, distinct: self.distinct * factor, ..*self }
    }
}

impl Estimate {
    pub fn values_of(&self, expr: &PhysicalExprRef) -> Values {
        position(expr).map_or(Values::unknown(self.rows), |column| self.columns[column])
    }

    /// An upper bound on the different values that `keys` take together.
    fn combinations<'a>(&self, keys: impl Iterator<Item = &'a PhysicalExprRef>) -> f64 {
        self.rows.min(keys.map(|key| self.values_of(key).remaining).product())
    }
}

/// The number of different keys that a join on these pairs of columns can meet. The side with fewer values is taken to
/// be a primary key, and a compound key to have no more values than its table has rows.
pub fn key_count(pairs: impl IntoIterator<Item = (Values, Values)>) -> f64 {
    let (combinations, rows) = pairs.into_iter().fold((1.0, 1.0_f64), |(combinations, rows), (left, right)| {
        let (left, right) = (left.filled_from(&right), right.filled_from(&left));
        let (left, right) = (left.widened_to(&right), right.widened_to(&left));
        (combinations * left.distinct.min(right.distinct), rows.max(left.rows.min(right.rows)))
    });
    rows.min(combinations).max(1.0)
}

#[derive(Default)]
pub struct Estimator {
    /// Holds each plan too, so that its address is not used again.
    known: HashMap<*const (), (Plan, Rc<Estimate>)>,
}

impl Estimator {
    pub fn of(&mut self, plan: &Plan) -> Result<Rc<Estimate>> {
        let address = Arc::as_ptr(plan).cast();
        if let Some((_, estimate)) = self.known.get(&address) {
            return Ok(Rc::clone(estimate));
        }
        let inputs = plan.children().into_iter().map(|input| self.of(input)).collect::<Result<Vec<_>>>()?;
        let estimate = Rc::new(if inputs.is_empty() { of_source(plan)? } else { of_operator(plan, &inputs) });
        self.known.insert(address, (Arc::clone(plan), Rc::clone(&estimate)));
        Ok(estimate)
    }

    /// The share of the rows on the left, and on the right, that find a partner.
    pub fn matched_shares(&mut self, join: &HashJoinExec) -> Result<(f64, f64)> {
        Ok(matched_shares(join, &*self.of(join.left())?, &*self.of(join.right())?))
    }
}

fn of_source(plan: &Plan) -> Result<Estimate> {
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
    let rows = statistics.num_rows.get_value().map_or(UNKNOWN_ROWS, |rows| *rows as f64).max(1.0);
    let schema = plan.schema();
    let columns = schema.fields().iter().zip(&statistics.column_statistics).map(|(field, known)| {
        let bounds = known.min_value.get_value().and_then(number).zip(known.max_value.get_value().and_then(number));
        let counted = bounds.filter(|_| !field.data_type().is_floating());
        let distinct = counted.map_or(rows, |(low, high)| (high - low + 1.0).clamp(1.0, rows));
        let measured = known.distinct_count.get_value().map(|count| (*count as f64).clamp(1.0, distinct));
        let distinct = measured.unwrap_or(distinct);
        Values { rows, distinct, remaining: distinct, bounds, is_counted: bounds.is_some() || measured.is_some() }
    });
    Ok(Estimate { rows, columns: columns.collect() })
}

fn of_operator(plan: &Plan, inputs: &[Rc<Estimate>]) -> Estimate {
    let first = &inputs[0];
    let rows = if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        first.rows * selectivity::of(filter.predicate(), first)
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        joined_rows(join, first, &inputs[1])
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        groups(aggregate, first)
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        match join.join_type() {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => first.rows,
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => inputs[1].rows,
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => first.rows * inputs[1].rows,
        }
    } else if plan.is::<CrossJoinExec>() {
        first.rows * inputs[1].rows
    } else {
        inputs.iter().map(|input| input.rows).sum()
    };
    let rows = rows.min(plan.fetch().map_or(f64::MAX, |limit| limit as f64)).max(1.0);
    let columns = (0..plan.schema().fields().len())
        .map(|column| {
            origin_of_value(plan, column).map_or(Values::unknown(rows), |at| inputs[at.input].columns[at.column])
        })
        .map(|values| Values { remaining: values.remaining.min(rows), ..values });
    Estimate { rows, columns: columns.collect() }
}

fn groups(aggregate: &AggregateExec, input: &Estimate) -> f64 {
    match aggregate.group_expr().expr() {
        // NOT IN joins all of its rows with such groups, which must therefore be the build side.
        [_] if aggregate.schema().field(0).data_type() == &DataType::Boolean => input.rows.min(3.0),
        keys => input.combinations(keys.iter().map(|(key, _)| key)),
    }
}

fn joined_rows(join: &HashJoinExec, left: &Estimate, right: &Estimate) -> f64 {
    let pairs = left.rows * right.rows / keys_of(join, left, right);
    let (left_share, right_share) = matched_shares(join, left, right);
    match join.join_type() {
        JoinType::Inner => pairs,
        JoinType::Left => pairs.max(left.rows),
        JoinType::Right => pairs.max(right.rows),
        JoinType::Full => pairs.max(left.rows).max(right.rows),
        JoinType::LeftSemi => left.rows * left_share,
        JoinType::RightSemi => right.rows * right_share,
        JoinType::LeftAnti | JoinType::LeftMark => left.rows,
        JoinType::RightAnti | JoinType::RightMark => right.rows,
    }
}

fn matched_shares(join: &HashJoinExec, left: &Estimate, right: &Estimate) -> (f64, f64) {
    let keys = keys_of(join, left, right);
    let on_left = left.combinations(join.on().iter().map(|(key, _)| key));
    let on_right = right.combinations(join.on().iter().map(|(_, key)| key));
    ((on_right / keys).min(1.0), (on_left / keys).min(1.0))
}

fn keys_of(join: &HashJoinExec, left: &Estimate, right: &Estimate) -> f64 {
    key_count(join.on().iter().map(|(left_key, right_key)| (left.values_of(left_key), right.values_of(right_key))))
}
