//! A window function that picks another row's value, and that itself holds all that says which.
//!
//! DataFusion keeps `IGNORE NULLS`, and whether it has turned the window around to save a sort, beside the function.
//! It forgets both when it sends a plan.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{LimitEffect, PartitionEvaluator, ReversedUDWF, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExpr;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Picking {
    pub function: Arc<WindowUDF>,
    pub ignores_nulls: bool,
    pub is_reversed: bool,
}

impl Picking {
    pub fn into_function(self) -> Arc<WindowUDF> {
        Arc::new(WindowUDF::new_from_impl(self))
    }
}

impl WindowUDFImpl for Picking {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn expressions(&self, call: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.function.expressions(call)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.function.field(call)
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let call =
            PartitionEvaluatorArgs::new(call.input_exprs(), call.input_fields(), self.is_reversed, self.ignores_nulls);
        self.function.partition_evaluator_factory(call)
    }

    fn reverse_expr(&self) -> ReversedUDWF {
        match self.function.reverse_expr() {
            ReversedUDWF::Reversed(function) => {
                ReversedUDWF::Reversed(Self { function, is_reversed: !self.is_reversed, ..*self }.into_function())
            }
            other => other,
        }
    }

    fn limit_effect(&self, arguments: &[Arc<dyn PhysicalExpr>]) -> LimitEffect {
        if self.ignores_nulls || self.is_reversed {
            return LimitEffect::Unknown;
        }
        self.function.inner().limit_effect(arguments)
    }
}
