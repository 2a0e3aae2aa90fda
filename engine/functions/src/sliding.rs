//! An aggregate over a sliding window frame, computed afresh for each frame.
//!
//! DataFusion subtracts the rows that leave a frame. With floats, one huge value or NaN then spoils all later frames.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Column;

pub fn recomputed(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(Recomputed(function)))
}

/// The function that [`recomputed`] was given, if it made this one.
pub fn without_recomputing(function: &AggregateUDF) -> Option<&AggregateUDF> {
    function.inner().downcast_ref().map(|Recomputed(inner)| &**inner)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Recomputed(Arc<AggregateUDF>);

impl AggregateUDFImpl for Recomputed {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let column = |(index, field): (usize, &FieldRef)| -> Arc<dyn PhysicalExpr> {
            Arc::new(Column::new(field.name(), index))
        };
        let function =
            AggregateExprBuilder::new(Arc::clone(&self.0), call.expr_fields.iter().enumerate().map(column).collect())
                .schema(Arc::new(Schema::new(call.expr_fields)))
                .with_distinct(call.is_distinct)
                .alias(call.name)
                .build()?;
        let columns = call.expr_fields.iter().map(|field| new_empty_array(field.data_type())).collect();
        Ok(Box::new(Frame { function, columns }))
    }
}

#[derive(Debug)]
struct Frame {
    function: AggregateFunctionExpr,
    /// The arguments, for the rows that are in the frame.
    columns: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        for (column, entering) in self.columns.iter_mut().zip(entering) {
            *column = concat(&[column, entering])?;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        for (column, leaving) in self.columns.iter_mut().zip(leaving) {
            *column = column.slice(leaving.len(), column.len() - leaving.len());
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.function.create_accumulator()?;
        accumulator.update_batch(&self.columns)?;
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.columns.iter().map(Array::get_array_memory_size).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window frame has no partial state")
    }
}
