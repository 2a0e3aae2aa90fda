//! Tells the scan under a probe side which keys there are, in terms by which it can skip files and blocks.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{filter, is_not_null};
use datafusion::common::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::conjunction;
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, InListExpr, lit};

use super::Expression;
use super::terms::Side;

/// The most keys that are named one by one.
const MAX_LISTED: usize = 150;

/// DataFusion's join does so by itself.
pub fn publish(dynamic: &DynamicFilterPhysicalExpr, probe: &Side, keys: &[ArrayRef]) -> Result<()> {
    let mut terms = Vec::<Expression>::new();
    for (column, values) in probe.keys.columns.iter().zip(keys) {
        if values.null_count() == values.len() {
            terms.push(lit(false));
            continue;
        }
        let least: Box<dyn Accumulator> = Box::new(MinAccumulator::try_new(values.data_type())?);
        let most: Box<dyn Accumulator> = Box::new(MaxAccumulator::try_new(values.data_type())?);
        for (operator, mut bound) in [(Operator::GtEq, least), (Operator::LtEq, most)] {
            bound.update_batch(std::slice::from_ref(values))?;
            terms.push(Arc::new(BinaryExpr::new(Arc::clone(column), operator, lit(bound.evaluate()?))));
        }
        if values.len() <= MAX_LISTED {
            let known = filter(values, &is_not_null(values)?)?;
            terms.push(Arc::new(InListExpr::try_new_from_array(Arc::clone(column), known, false, &probe.schema)?));
        }
    }
    dynamic.update(conjunction(terms))?;
    dynamic.mark_complete();
    Ok(())
}
