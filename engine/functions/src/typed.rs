//! An expression together with its type.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::Expr;

use crate::lambda::compile;
use crate::recipe::Tool;
use crate::types;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type }
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub fn column(column: Column, data_type: DataType) -> Self {
        Self::new(Expr::Column(column), data_type)
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = match value.into() {
            ScalarValue::Utf8(text) => ScalarValue::Utf8View(text),
            other => other,
        };
        Self { data_type: value.data_type(), expr: Expr::Literal(value, None) }
    }

    pub fn null(data_type: &DataType) -> Result<Self> {
        ScalarValue::try_new_null(data_type).map(Self::literal)
    }

    /// The value as a key to sort or part rows by.
    pub fn with_one_zero(self) -> Self {
        if !types::contains(&self.data_type, DataType::is_floating) {
            return self;
        }
        Tool::OneZero.call(self.data_type.clone(), [self])
    }

    /// The same value, of which DataFusion can prove nothing: not that it is constant, sorted or equal to another.
    pub fn opaque(self) -> Self {
        // Any function of constants counts as one, but a function of nothing does not.
        Tool::Opaque.call(self.data_type.clone(), [self, Tool::Unknown.call(DataType::Null, [])])
    }

    /// The expression's value, if it is the same for every row.
    pub fn constant(&self) -> Result<Option<ScalarValue>> {
        if let Expr::Literal(value, _) = &self.expr {
            return Ok(Some(value.clone()));
        }
        if self.expr.any_column_refs() || self.expr.is_volatile() {
            return Ok(None);
        }
        let schema = Arc::new(Schema::empty());
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::clone(&schema), Vec::new(), &one_row)?;
        ScalarValue::try_from_array(&compile(&self.expr, schema)?.evaluate(&row)?.into_array(1)?, 0).map(Some)
    }
}
