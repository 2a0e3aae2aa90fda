//! The kernels that no function's rule makes. The binder and the rules build with them.

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err};
use serde::{Deserialize, Serialize};

use super::Origin;
use crate::kernel::{Batch, Kernel};
use crate::pool::one_zero;
use crate::{Cast, Typed, is_json, lambda, nested};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Tool {
    Cast(Cast),
    /// The text, or NULL if it is not JSON.
    CheckJson,
    /// A struct of the arguments.
    Record,
    /// A field of a struct, or of each struct in an array.
    Field(usize),
    /// The value, with no negative zero in it.
    OneZero,
    /// NULL, though DataFusion cannot know it.
    Unknown,
    /// The first argument, though DataFusion cannot know it.
    Opaque,
    /// Its lambda, on the arguments.
    Let,
}

impl Tool {
    pub(crate) fn call(self, returns: DataType, arguments: impl IntoIterator<Item = Typed>) -> Typed {
        self.kernel(returns).call(Origin::Tool(self), arguments)
    }

    pub(crate) fn kernel(self, returns: DataType) -> Kernel {
        match self {
            Self::Cast(cast) => Kernel::new("cast", returns, move |batch| cast.apply(&batch.column(0)?, batch.returns))
                .with_settings(format!("{:?}", cast.on_failure)),
            Self::CheckJson => Kernel::new(
                "cast_to_json",
                returns,
                |batch| rows!(@collect batch; |text: &str| is_json(text).then_some(text)),
            ),
            Self::Record => Kernel::new("struct", returns, record),
            Self::Field(index) => {
                Kernel::new("field", returns, move |batch| field(batch, index)).with_settings(index.to_string())
            }
            Self::OneZero => Kernel::new("one_zero", returns, |batch| one_zero(&batch.column(0)?)),
            Self::Unknown => Kernel::new("unknown", returns, |batch| Ok(new_null_array(batch.returns, batch.rows)))
                .with_volatility(true),
            Self::Opaque => Kernel::new("opaque", returns, |batch| batch.column(0)),
            Self::Let => Kernel::running("let", returns, lambda::on_arguments),
        }
    }
}

fn record(batch: &Batch) -> Result<ArrayRef> {
    let DataType::Struct(fields) = batch.returns else { return internal_err!("{} is no struct", batch.returns) };
    nested::record(fields.iter().map(|field| field.name()).zip(batch.columns()?), None, batch.rows)
}

fn field(batch: &Batch, index: usize) -> Result<ArrayRef> {
    let column = batch.column(0)?;
    match column.as_list_opt::<i32>() {
        Some(lists) => nested::list_like(lists, nested::field(lists.values().as_struct(), index)?),
        None => nested::field(column.as_struct(), index),
    }
}
