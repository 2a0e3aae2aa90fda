//! Making structs, and taking a part of a struct, an array or a map.

use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err, plan_datafusion_err, plan_err};
use itertools::Itertools;

use crate::call::Call;
use crate::context::Context;
use crate::recipe::Tool;
use crate::registry::{Definition, define};
use crate::{Typed, types};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "struct(...)",
        "A struct of the arguments. A field is named as its column or alias, or else col1, col2 and so on.",
        |call| {
            let name = |position: usize| {
                call.clauses.names.get(position).cloned().flatten().unwrap_or(format!("col{}", position + 1))
            };
            Ok(record((0..call.count()).map(name).zip(call.arguments.iter().cloned())))
        },
    ),
    define("named_struct(...)", "A struct of the names and values, which are given in turn.", |mut call: Call| {
        let mut fields = Vec::new();
        for position in (0..call.count()).step_by(2) {
            let name = call.type_of(position).is_string().then(|| call.constant_text(position)).transpose()?.flatten();
            let Some(name) = name.filter(|_| position + 1 < call.count()) else {
                return plan_err!("named_struct takes constant names and values in turn");
            };
            fields.push((name, call.take(position + 1)));
        }
        Ok(record(fields))
    }),
];

pub fn record<N: Into<String>>(fields: impl IntoIterator<Item = (N, Typed)>) -> Typed {
    let (names, values): (Vec<String>, Vec<_>) = fields.into_iter().map(|(name, value)| (name.into(), value)).unzip();
    let returns = DataType::Struct(types::fields(names.iter().zip(values.iter().map(|value| value.data_type.clone()))));
    Tool::Record.call(returns, values)
}

/// A field of a struct, or an array of that field from an array of structs.
pub fn field_at(value: Typed, index: usize) -> Result<Typed> {
    let returns = match &value.data_type {
        DataType::Struct(fields) => fields[index].data_type().clone(),
        DataType::List(item) if let DataType::Struct(fields) = item.data_type() => {
            types::list(fields[index].data_type().clone())
        }
        other => return internal_err!("{other} has no fields"),
    };
    Ok(Tool::Field(index).call(returns, [value]))
}

impl Context {
    /// `value[key]` or `value.key`.
    pub fn part(&self, value: Typed, key: Typed) -> Result<Typed> {
        let fields = match &value.data_type {
            DataType::Null => return Ok(value),
            DataType::Map(..) => return self.call("element_at", [value, key]),
            DataType::Struct(fields) => fields,
            DataType::List(item) => match item.data_type() {
                DataType::Struct(fields) if key.data_type.is_string() => fields,
                _ if key.data_type.is_integer() || key.data_type.is_null() => return self.call("get", [value, key]),
                _ => return plan_err!("An array's index must be an integer, not {}", types::name(&key.data_type)),
            },
            other => return plan_err!("A value of type {} has no fields or items", types::name(other)),
        };
        let name = key.constant()?.and_then(|name| name.try_as_str().flatten().map(str::to_lowercase));
        let name = name.ok_or_else(|| plan_datafusion_err!("A struct's field must be named by a constant string"))?;
        match fields.iter().positions(|field| field.name().to_lowercase() == name).collect_vec()[..] {
            [index] => field_at(value, index),
            [] => plan_err!("There is no field {name} in {}", types::name(&value.data_type)),
            _ => plan_err!("The field {name} is ambiguous in {}", types::name(&value.data_type)),
        }
    }
}
