//! Functions that make rows. Each gives an array of structs, which the planner unnests.

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use itertools::Itertools;

use crate::call::Call;
use crate::json::Json;
use crate::registry::{Definition, define};
use crate::rows::Output;
use crate::scalar::{field_at, record, transform};
use crate::types::{self, STRING};
use crate::{Typed, nested};

pub const FUNCTIONS: &[Definition] = &[
    define("explode explode_outer(collection)", "A row for each item of an array or entry of a map.", |call| {
        explode(call, false)
    }),
    define("posexplode posexplode_outer(collection)", "As explode, with each item's index from 0.", |call| {
        explode(call, true)
    }),
    define(
        "inline inline_outer(structs)",
        "A row for each struct of an array, with a column for each field.",
        |mut call| match call.item_type(0)? {
            DataType::Struct(_) => Ok(call.take(0)),
            _ => Err(call.wrong_type(0, "an array of structs")),
        },
    ),
    define("stack(rows, value, ...)", "The values, dealt into so many rows.", stack),
    define("json_tuple(json, key, ...)", "One row, with the values of some keys of a JSON object as text.", json_tuple),
    define(
        "parse_url_tuple(url, part, ...)",
        "One row, with some parts of a URL. 'QUERY:k' is the query's key k.",
        parse_url_tuple,
    ),
];

fn explode(mut call: Call, with_index: bool) -> Result<Typed> {
    let is_map = call.entry_types(0).is_ok();
    let items = if is_map { call.context.call("map_entries", [call.take(0)])? } else { call.take(0) };
    transform(&call, items, |parameters| {
        let (item, index) = (&parameters[0], with_index.then(|| ("pos", parameters[1].clone())));
        let columns = match is_map {
            true => vec![("key", field_at(item.clone(), 0)?), ("value", field_at(item.clone(), 1)?)],
            false => vec![("col", item.clone())],
        };
        Ok(record(index.into_iter().chain(columns)))
    })
}

fn stack(mut call: Call) -> Result<Typed> {
    const MAX_ROWS: i32 = 100_000;
    let Some(rows @ 1..=MAX_ROWS) = call.constant_int(0)? else {
        return plan_err!("stack makes from 1 to {MAX_ROWS} rows");
    };
    let mut values = call.arguments.split_off(1);
    let width = values.len().div_ceil(rows as usize);
    values.resize(width * rows as usize, Typed::literal(ScalarValue::Null));
    let rows = values
        .chunks(width)
        .map(|row| record(row.iter().enumerate().map(|(n, value)| (format!("col{n}"), value.clone()))));
    call.context.call("array", rows)
}

fn json_tuple(mut call: Call) -> Result<Typed> {
    if let Some(position) =
        (0..call.count()).find(|position| !matches!(*call.type_of(*position), STRING | DataType::Null))
    {
        return Err(call.wrong_type(position, "string"));
    }
    call.coerce_all(&STRING)?;
    let context = call.context;
    let row = call.kernel(|batch| {
        let columns = batch.columns()?;
        let documents = columns[0].as_string_view().iter().map(|text| Json::parse(text?)).collect_vec();
        let fields = columns[1..].iter().enumerate().map(|(n, keys)| {
            let value = |(document, key): (&Option<Json>, Option<&str>)| document.as_ref()?.field(key?)?.text();
            Ok((
                format!("c{n}"),
                String::collect(documents.iter().zip(keys.as_string_view()).map(value).map(Ok), &types::STRING)?,
            ))
        });
        nested::record(fields.collect::<Result<Vec<_>>>()?, None, batch.rows)
    });
    context.call("array", [row?])
}

fn parse_url_tuple(mut call: Call) -> Result<Typed> {
    let mut columns = Vec::new();
    for position in 1..call.count() {
        let part = call.constant_text(position)?.unwrap_or_default();
        let arguments = [call.arguments[0].clone()].into_iter().chain(part.splitn(2, ':').map(Typed::literal));
        columns.push((format!("c{}", position - 1), call.context.call("parse_url", arguments)?));
    }
    call.context.call("array", [record(columns)])
}
