//! Groups in memory, with DataFusion's own accumulators. It can give up its states at any time.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, PhysicalGroupBy, aggregate_expressions, evaluate_group_by, evaluate_many,
};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use futures::TryStreamExt;
use skep_vector::{Groups, batch_of};

use super::keys::Keys;
use super::ungrouped::Ungrouped;
use crate::batches::{self, array_size, compact_array, has_views};
use crate::memory::Budget;
use crate::operator::Batches;

/// What an aggregate computes.
pub struct Layout {
    pub keys: SchemaRef,
    pub functions: Vec<Function>,
    /// The keys, and then each function's state.
    pub states: SchemaRef,
    pub results: SchemaRef,
    /// What the functions' arguments refer to.
    pub rows: SchemaRef,
}

pub struct Function {
    pub call: Arc<AggregateFunctionExpr>,
    /// Its columns among the states.
    pub state: std::ops::Range<usize>,
}

impl Layout {
    pub fn of(aggregate: &AggregateExec) -> Result<Arc<Self>> {
        let keys = aggregate.group_expr().group_schema(&aggregate.input().schema())?;
        let (mut states, mut functions) = (keys.fields().to_vec(), Vec::new());
        for call in aggregate.aggr_expr() {
            let start = states.len();
            states.extend(call.state_fields()?.iter().map(|field| Arc::new(Field::clone(field).with_nullable(true))));
            functions.push(Function { call: Arc::clone(call), state: start..states.len() });
        }
        let states = Arc::new(Schema::new(states));
        Ok(Arc::new(Self { keys, functions, states, results: aggregate.schema(), rows: aggregate.input_schema() }))
    }

    /// That of SELECT DISTINCT.
    pub fn distinct(keys: &SchemaRef) -> Arc<Self> {
        let [keys, states, results, rows] = [keys; 4].map(Arc::clone);
        Arc::new(Self { keys, functions: Vec::new(), states, results, rows })
    }

    pub fn keys_of<'a>(&self, states: &'a RecordBatch) -> &'a [ArrayRef] {
        &states.columns()[..self.keys.fields().len()]
    }
}

/// What an aggregate's input holds.
#[derive(Clone)]
pub enum Source {
    Rows {
        groups: PhysicalGroupBy,
        arguments: Vec<Vec<Arc<dyn PhysicalExpr>>>,
        filters: Vec<Option<Arc<dyn PhysicalExpr>>>,
    },
    States,
}

impl Source {
    pub fn of(aggregate: &AggregateExec) -> Result<Self> {
        Ok(match aggregate.mode().input_mode() {
            AggregateInputMode::Partial => Self::States,
            AggregateInputMode::Raw => Self::Rows {
                groups: aggregate.group_expr().clone(),
                arguments: aggregate_expressions(aggregate.aggr_expr(), aggregate.mode(), 0)?,
                filters: aggregate.filter_expr().to_vec(),
            },
        })
    }
}

/// DataFusion's `array_agg` keeps the arrays that it is given, and does not count the text that their views refer to.
pub fn keeps_views(call: &AggregateFunctionExpr) -> bool {
    call.fun().name() == "array_agg"
        && !call.is_distinct()
        && call.order_bys().is_empty()
        && has_views(call.field().data_type())
}

/// What a table has beyond its first batch. Each string key, for one, starts with a block of 2 MiB.
pub fn overhead_of(table_size: usize, first: &RecordBatch) -> usize {
    table_size.saturating_sub(batches::size(first))
}

pub struct Table {
    layout: Arc<Layout>,
    /// `None` without GROUP BY.
    keys: Option<Keys>,
    pub accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row in the last batch.
    pub groups: Vec<usize>,
    pub rows_seen: usize,
    uncounted_size: usize,
}

impl Table {
    pub fn new(layout: &Arc<Layout>) -> Result<Self> {
        let has_keys = !layout.keys.fields().is_empty();
        let keys = has_keys.then(|| Keys::new(&layout.keys)).transpose()?;
        let (accumulators, groups, rows_seen, uncounted_size) = Default::default();
        let mut table = Self { layout: Arc::clone(layout), keys, accumulators, groups, rows_seen, uncounted_size };
        table.accumulators = layout.functions.iter().map(|f| table.accumulator(&f.call)).collect::<Result<_>>()?;
        Ok(table)
    }

    pub fn accumulator(&self, call: &Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
        if self.keys.is_none() {
            return Ok(Box::new(Ungrouped(call.create_accumulator()?)));
        }
        if call.groups_accumulator_supported() {
            return call.create_groups_accumulator();
        }
        let call = Arc::clone(call);
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || call.create_accumulator())))
    }

    /// Reads until the input ends, or else until memory is full, and says whether it was that.
    pub async fn fill(&mut self, source: &Source, input: &mut Batches, budget: &mut Budget) -> Result<bool> {
        self.fill_while(|_| true, source, input, budget).await
    }

    /// It also counts as full once `goes_on` says no.
    pub async fn fill_while(
        &mut self,
        goes_on: impl Fn(&Self) -> bool,
        source: &Source,
        input: &mut Batches,
        budget: &mut Budget,
    ) -> Result<bool> {
        let mut overhead = None;
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            self.add(source, &batch)?;
            let size = self.size();
            let fits = budget.holds_table(size, *overhead.get_or_insert_with(|| overhead_of(size, &batch)));
            if !fits || self.group_count() >= Groups::MAX_COUNT || !goes_on(self) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn add(&mut self, source: &Source, batch: &RecordBatch) -> Result<()> {
        let Source::Rows { groups, arguments, filters } = source else {
            self.find_groups(self.layout.keys_of(batch), batch.num_rows())?;
            return (0..self.accumulators.len()).try_for_each(|function| self.merge(function, batch));
        };
        let arguments = evaluate_many(arguments, batch)?.into_iter().enumerate();
        let arguments = arguments.map(|(function, values)| self.kept(function, values)).collect::<Result<Vec<_>>>()?;
        let passing = |filter: &Arc<dyn PhysicalExpr>| -> Result<BooleanArray> {
            Ok(as_boolean_array(&filter.evaluate(batch)?.into_array(batch.num_rows())?)?.clone())
        };
        let filters = filters.iter().map(|filter| filter.as_ref().map(passing).transpose());
        let filters = filters.collect::<Result<Vec<_>>>()?;
        let grouping_sets = if self.keys.is_some() { evaluate_group_by(groups, batch)? } else { vec![Vec::new()] };
        for keys in grouping_sets {
            self.find_groups(&keys, batch.num_rows())?;
            let count = self.group_count();
            for ((accumulator, values), filter) in self.accumulators.iter_mut().zip(&arguments).zip(&filters) {
                accumulator.update_batch(values, &self.groups, filter.as_ref(), count)?;
            }
        }
        Ok(())
    }

    pub fn find_groups(&mut self, keys: &[ArrayRef], rows: usize) -> Result<()> {
        self.rows_seen += rows;
        match &mut self.keys {
            Some(known) => known.number(keys, &mut self.groups)?,
            None => self.groups.resize(rows, 0),
        }
        Ok(())
    }

    /// Adds one function's states, from the batch whose groups were found last.
    pub fn merge(&mut self, function: usize, states: &RecordBatch) -> Result<()> {
        let state = states.columns()[self.layout.functions[function].state.clone()].to_vec();
        let (state, count) = (self.kept(function, state)?, self.group_count());
        self.accumulators[function].merge_batch(&state, &self.groups, count)
    }

    fn kept(&mut self, function: usize, arrays: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        if !keeps_views(&self.layout.functions[function].call) {
            return Ok(arrays);
        }
        self.uncounted_size += arrays.iter().map(|array| array_size(array)).sum::<usize>();
        arrays.iter().map(compact_array).collect()
    }

    pub fn group_count(&self) -> usize {
        self.keys.as_ref().map_or(1, Keys::count)
    }

    pub fn size(&self) -> usize {
        let accumulators: usize = self.accumulators.iter().map(|accumulator| accumulator.size()).sum();
        self.keys.as_ref().map_or(0, Keys::size) + accumulators + self.uncounted_size
    }

    pub fn into_states(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.layout.states);
        self.into_batch(&schema, |accumulator| accumulator.state(EmitTo::All))
    }

    pub fn into_results(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.layout.results);
        self.into_batch(&schema, |accumulator| Ok(vec![accumulator.evaluate(EmitTo::All)?]))
    }

    fn into_batch(
        self,
        schema: &SchemaRef,
        columns_of: fn(&mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let rows = self.group_count();
        if rows == 0 {
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        let mut columns = self.keys.map(Keys::into_values).transpose()?.unwrap_or_default();
        for mut accumulator in self.accumulators {
            columns.extend(columns_of(accumulator.as_mut())?);
        }
        batch_of(schema, columns, rows)
    }
}
