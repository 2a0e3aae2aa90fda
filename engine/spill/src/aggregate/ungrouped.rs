//! An accumulator for an aggregate with no GROUP BY, in the form of one with a single group.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::filter;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

pub struct Ungrouped(pub Box<dyn Accumulator>);

impl GroupsAccumulator for Ungrouped {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        _: &[usize],
        passes: Option<&BooleanArray>,
        _: usize,
    ) -> Result<()> {
        let Some(passes) = passes else { return self.0.update_batch(values) };
        self.0.update_batch(&values.iter().map(|values| filter(values, passes)).collect::<Result<Vec<_>, _>>()?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], _: &[usize], _: usize) -> Result<()> {
        self.0.merge_batch(states)
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        self.0.evaluate()?.to_array()
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        self.0.state()?.iter().map(ScalarValue::to_array).collect()
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        internal_err!("An aggregate with no groups is never skipped")
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
