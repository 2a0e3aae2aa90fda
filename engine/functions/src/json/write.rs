//! Arrays to JSON text.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use datafusion::common::Result;
use itertools::Itertools;

use super::{Json, Options};
use crate::rows::Pattern;
use crate::time::{DatePattern, Days, Instant};
use crate::types::{BINARY, BOOLEAN, DATE, STRING};
use crate::{Cast, OnFailure, nested};

/// The JSON of each value that is not NULL.
pub fn to_json(array: &ArrayRef, options: &Options) -> Result<Vec<Option<String>>> {
    let (rows, nulls) = (0..array.len(), array.logical_nulls());
    let each = |write: &dyn Fn(usize) -> Result<String>| {
        rows.clone()
            .map(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| write(row)).transpose())
            .collect()
    };
    let as_text = |array| Cast { zone: options.zone, on_failure: OnFailure::Wrap }.apply(array, &STRING);
    let quoted = |text: &str| Json::String(text.into()).to_string();
    let or_null = |value: &Option<String>| value.clone().unwrap_or("null".into());
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    match array.data_type() {
        DataType::List(_) => {
            let lists = nested::compact(array.as_list())?;
            let items = to_json(lists.values(), options)?;
            each(&|row| Ok(format!("[{}]", items[span(lists.offsets(), row)].iter().map(or_null).join(","))))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) = (as_text(map.keys())?, to_json(map.values(), options)?);
            let entry = |index| format!("{}:{}", quoted(keys.as_string_view().value(index)), or_null(&values[index]));
            each(&|row| Ok(format!("{{{}}}", span(map.offsets(), row).map(entry).join(","))))
        }
        DataType::Struct(fields) => {
            let columns: Vec<_> =
                array.as_struct().columns().iter().map(|column| to_json(column, options)).try_collect()?;
            each(&|row| {
                let kept = fields
                    .iter()
                    .zip(&columns)
                    .filter(|(_, column)| options.keeps_null_fields || column[row].is_some());
                Ok(format!(
                    "{{{}}}",
                    kept.map(|(field, column)| format!("{}:{}", quoted(field.name()), or_null(&column[row]))).join(",")
                ))
            })
        }
        &BINARY => each(&|row| Ok(quoted(&data_encoding::BASE64.encode(array.as_binary::<i32>().value(row))))),
        &DATE if let Some(pattern) = &options.date => each(&|row| {
            let midnight = options.zone.midnight(Days(array.as_primitive::<Date32Type>().value(row)).date()?);
            Ok(quoted(&pattern.format(midnight, options.zone)?))
        }),
        DataType::Timestamp(..) => {
            let standard = DatePattern::compile("yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?;
            let (pattern, instants) =
                (options.timestamp.as_ref().unwrap_or(&standard), array.as_primitive::<TimestampMicrosecondType>());
            each(&|row| Ok(quoted(&pattern.format(Instant(instants.value(row)), options.zone)?)))
        }
        other => {
            let texts = as_text(array)?;
            let is_bare =
                |text: &str| *other == BOOLEAN || (other.is_numeric() && !text.ends_with(char::is_alphabetic));
            let write = |text: &str| if is_bare(text) { text.into() } else { quoted(text) };
            each(&|row| Ok(write(texts.as_string_view().value(row))))
        }
    }
}
