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

use crate::Typed;
use crate::call::Call;
use crate::registry::Definition;

pub const FAMILIES: &[&[Definition]] =
    &[collect::FUNCTIONS, extreme::FUNCTIONS, sketch::FUNCTIONS, statistics::FUNCTIONS, total::FUNCTIONS];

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
