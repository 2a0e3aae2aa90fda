//! What a column holds when a write does not supply it.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use datafusion::common::ScalarValue;
use skep_dialect::HiveType;
use skep_functions::{Bitmap, Context, Hll, Typed, Zone, types};
use skep_metastore::Column;
use skep_metastore::warehouse::DefaultValue;

use crate::write::fitted;
use crate::{Error, Result, refuse};

/// An expression for a column's default. Without one it is NULL.
pub fn default_of(column: &Column, context: &Context) -> Result<Typed> {
    let data_type: HiveType = column.type_name.parse()?;
    let computed = |function| Ok(context.cast(context.call(function, [])?, &types::in_query(&data_type.to_arrow()))?);
    match &column.traits.default {
        None => Ok(Typed::literal(ScalarValue::Null)),
        Some(DefaultValue::Text(text)) => value_of_default(Some(text), &data_type, context.zone()).map(Typed::literal),
        Some(DefaultValue::CurrentTimestamp) => computed("current_timestamp"),
        Some(DefaultValue::Uuid) => computed("uuid"),
    }
}

pub fn value_of_default(text: Option<&str>, data_type: &HiveType, zone: Zone) -> Result<ScalarValue> {
    match (text, data_type) {
        (None, _) => Ok(ScalarValue::try_new_null(&types::in_query(&data_type.to_arrow()))?),
        (Some(""), HiveType::Bitmap) => Ok(ScalarValue::LargeBinary(Some(Bitmap::default().to_bytes()))),
        (Some(""), HiveType::Hll) => Ok(ScalarValue::BinaryView(Some(Hll::default().to_bytes()))),
        (Some(_), HiveType::Bitmap | HiveType::Hll) => {
            refuse(format!("The only default for {data_type} is '', the empty set"))
        }
        (Some(text), _) => {
            let mut fault = None;
            let given: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
            let value = fitted(&given, data_type, zone, &mut |_, cause| fault = Some(cause()))?;
            match fault {
                Some(cause) => Err(Error::Refused(format!("A default is wrong: {cause}"))),
                None => Ok(ScalarValue::try_from_array(&value, 0)?),
            }
        }
    }
}
