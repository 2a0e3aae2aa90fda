//! Aggregate functions. Each is an expression around DataFusion's aggregates, so that they can spill and be split.

mod collect;
mod extreme;
mod merge;
mod sketch;
mod statistics;
mod total;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr};

use self::merge::{Intersection, merging};
use crate::call::Call;
use crate::registry::Definition;
use crate::{Bitmap, Hll, Typed};

pub const FAMILIES: &[&[Definition]] =
    &[collect::FUNCTIONS, extreme::FUNCTIONS, sketch::FUNCTIONS, statistics::FUNCTIONS, total::FUNCTIONS];

/// The aggregates that are not DataFusion's.
pub fn own() -> [Arc<AggregateUDF>; 3] {
    [merging::<Bitmap>(), merging::<Intersection>(), merging::<Hll>()]
}

impl Call<'_> {
    /// One of DataFusion's aggregates, over distinct values if the user's call is.
    fn aggregate(&self, function: Arc<AggregateUDF>, value: Typed, returns: DataType) -> Typed {
        let call =
            AggregateFunction::new_udf(function, vec![value.expr], self.clauses.is_distinct, None, Vec::new(), None);
        Typed::new(Expr::AggregateFunction(call), returns)
    }

    /// The same, for an aggregate that gives the type that it takes.
    fn reduce(&self, function: Arc<AggregateUDF>, value: Typed) -> Typed {
        let returns = value.data_type.clone();
        self.aggregate(function, value, returns)
    }
}
