//! Functions that read and write JSON.

use std::collections::BTreeMap;
use std::rc::Rc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use itertools::Itertools;

use crate::call::Call;
use crate::json::{Json, JsonPath, Options, Reader, to_json};
use crate::kernel::Batch;
use crate::registry::{Definition, define};
use crate::rows::{List, Output, Pattern};
use crate::time::DatePattern;
use crate::types::{self, STRING};
use crate::{Typed, Zone};

pub const FUNCTIONS: &[Definition] = &[
    define("get_json_object(json, path)", "The value at a path such as '$.a[0].b', as text, or NULL.", {
        rows!(|json: &str, path: Rc<JsonPath>| path.find(Json::parse(json)?))
    }),
    define(
        "json_array_length(json)",
        "The number of items in a JSON array, or NULL.",
        rows!(|json: &str| match Json::parse(json)? {
            Json::Array(items) => Some(items.len() as i32),
            _ => None,
        }),
    ),
    define(
        "json_object_keys(json)",
        "The keys of a JSON object, or NULL.",
        rows!(|json: &str| match Json::parse(json)? {
            Json::Object(fields) => Some(List(fields.into_iter().map(|(key, _)| key))),
            _ => None,
        }),
    ),
    define(
        "from_json(json, schema[, options])",
        "The struct, array or map that JSON stands for. What does not fit is NULL.",
        |mut call| {
            let returns = (call.context.parse_type)(&call.constant_text(1)?.unwrap_or_default())?;
            let has_other_keys =
                |inner: &DataType| matches!(inner, DataType::Map(..)) && *types::children(inner)[0] != STRING;
            if !returns.is_nested() || types::contains(&returns, has_other_keys) {
                return plan_err!(
                    "from_json reads structs, arrays and maps with string keys, not {}",
                    types::name(&returns)
                );
            }
            call.coerce(0, &STRING)?;
            let options = options(&mut call, 2)?;
            call.keep(1).returning(returns).kernel(move |batch| from_json(batch, &options))
        },
    ),
    define("to_json(value[, options])", "A struct, array or map as JSON.", |mut call| {
        if !call.type_of(0).is_nested() {
            return Err(call.wrong_type(0, "a struct, array or map"));
        }
        let options = options(&mut call, 1)?;
        call.keep(1)
            .kernel(move |batch| String::collect(to_json(&batch.column(0)?, &options)?.into_iter().map(Ok), &STRING))
    }),
    define("schema_of_json(json)", "The type that from_json would need to read this JSON.", |mut call| {
        let text = call.constant_text(0)?.unwrap_or_default();
        let document = Json::parse(&text).ok_or_else(|| plan_datafusion_err!("'{text:.100}' is not JSON"))?;
        Ok(Typed::literal(schema_of(vec![&document])))
    }),
];

fn options(call: &mut Call, position: usize) -> Result<Options> {
    let mut options = Options { zone: call.context.zone(), date: None, timestamp: None, keeps_null_fields: false };
    let given = (position < call.count()).then(|| call.constant(position, &types::map(STRING, STRING))).transpose()?;
    let Some(ScalarValue::Map(map)) = given else { return Ok(options) };
    for (key, value) in map.keys().as_string_view().iter().flatten().zip(map.values().as_string_view()) {
        match (key.to_lowercase().as_str(), value.unwrap_or_default()) {
            ("dateformat", pattern) => options.date = Some(DatePattern::compile(pattern)?),
            ("timestampformat", pattern) => options.timestamp = Some(DatePattern::compile(pattern)?),
            ("timezone", name) => options.zone = Zone::compile(name)?,
            ("ignorenullfields", flag) => options.keeps_null_fields = flag.eq_ignore_ascii_case("false"),
            ("mode", mode) if mode.eq_ignore_ascii_case("permissive") => {}
            (_, value) => {
                return datafusion::common::not_impl_err!("the option {key:.100}={value:.100} of {}", call.name);
            }
        }
    }
    Ok(options)
}

fn from_json(batch: &Batch, options: &Options) -> Result<ArrayRef> {
    let holds_structs = matches!(types::children(batch.returns)[..], [DataType::Struct(_)]);
    let texts = batch.column(0)?;
    let documents = texts.as_string_view().iter().map(|text| {
        match (text.filter(|text| !text.trim().is_empty()).map(Json::parse), batch.returns) {
            (Some(Some(object @ Json::Object(_))), DataType::List(_)) if holds_structs => Json::Array(vec![object]),
            (Some(Some(object @ Json::Object(_))), _) => object,
            // What is malformed becomes a struct whose fields are all NULL.
            (Some(_), DataType::Struct(_)) => Json::Object(Vec::new()),
            (document, _) => document.flatten().unwrap_or(Json::Null),
        }
    });
    Reader(options).read(&documents.collect_vec().iter().collect_vec(), batch.returns)
}

/// The type that holds all the values.
fn schema_of(mut values: Vec<&Json>) -> String {
    values.retain(|value| **value != Json::Null);
    let (mut items, mut fields, mut numbers) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for value in &values {
        match value {
            Json::Array(own) => items.extend(own),
            Json::Object(own) => own.iter().for_each(|(key, value)| fields.entry(key).or_default().push(value)),
            Json::Number(digits) => numbers.push(digits),
            _ => {}
        }
    }
    let field =
        |(name, values): (&std::borrow::Cow<str>, _)| match name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            true => format!("{name}: {}", schema_of(values)),
            false => format!("`{}`: {}", name.replace('`', "``"), schema_of(values)),
        };
    match values.first().filter(|_| values.iter().map(|value| std::mem::discriminant(*value)).all_equal()) {
        Some(Json::Boolean(_)) => "BOOLEAN".into(),
        Some(Json::Number(_)) if numbers.iter().all(|digits| digits.parse::<i64>().is_ok()) => "BIGINT".into(),
        Some(Json::Number(_)) => "DOUBLE".into(),
        Some(Json::Array(_)) => format!("ARRAY<{}>", schema_of(items)),
        Some(Json::Object(_)) => format!("STRUCT<{}>", fields.into_iter().map(field).join(", ")),
        _ => "STRING".into(),
    }
}
