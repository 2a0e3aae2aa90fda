//! What fills each column of the target.

use arrow::array::AsArray;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_dialect::load::Assignments;
use skep_dialect::sync::{Value, assignments};
use skep_dialect::{HiveType, suggestion};
use skep_functions::{Cast, OnFailure, Zone, types};
use skep_hive::column_type;
use skep_metastore::syncs::{Function, Request, Scalar};
use skep_metastore::{Column, Table};

use super::source::Origin;
use crate::error::{Error, Result};
use crate::loads::text::parse_texts;

pub struct Mapping<'a> {
    pub request: &'a Request,
    pub origin: &'a Origin,
    pub target: &'a Table,
    pub fills: Vec<Fill<'a>>,
    pub zone: Zone,
}

pub struct Fill<'a> {
    pub column: &'a Column,
    pub source: Option<&'a Column>,
    pub function: Option<Function>,
    pub default: Option<&'a Scalar>,
}

impl<'a> Mapping<'a> {
    pub fn new(request: &'a Request, origin: &'a Origin, target: &'a Table, zone: Zone) -> Result<Self> {
        let (columns, sources) = (target.definition.columns.iter().collect_vec(), origin.table.shown_columns());
        for name in request.columns.0.keys().chain(request.defaults.0.keys()) {
            named(&columns, name, target)?;
        }
        let fill = |column: &'a Column| {
            let mapped = request.columns.0.get(&column.name);
            let source = match mapped {
                Some(mapped) => Some(named(&sources, &mapped.column, &origin.table.table)?),
                None => sources.iter().copied().find(|source| source.name == column.name),
            };
            let (function, default) = (mapped.and_then(|mapped| mapped.function), request.defaults.0.get(&column.name));
            Ok(Fill { column, source, function, default })
        };
        let fills = columns.into_iter().map(fill).collect::<Result<Vec<_>>>()?;
        if fills.iter().all(|fill| fill.source.is_none()) {
            return Err(Error::Invalid(format!(
                "{} and {} have no column's name in common. Say in \"columns\" which fills which",
                request.source.0, target.name
            )));
        }
        Ok(Self { request, origin, target, fills, zone })
    }

    /// The load fills the other columns by their names, or with their own defaults.
    pub fn assignments(&self) -> Result<Assignments> {
        let mut values = Vec::new();
        for fill in &self.fills {
            values.extend(self.value(fill)?.map(|value| (fill.column.name.clone(), value, fill.function)));
        }
        Ok(assignments(&self.origin.name(), values))
    }

    fn value(&self, Fill { column, source, function, default }: &Fill) -> Result<Option<Value>> {
        let to = column_type(column)?;
        let constant = |text: &Option<String>, data_type: &HiveType| {
            let value = self.converted(&ScalarValue::Utf8View(text.clone()), data_type)?;
            value.map(Value::Constant).ok_or_else(|| {
                let (text, name) = (text.as_deref().unwrap_or_default(), &column.name);
                Error::Invalid(format!("The default '{text:.100}' for {name} is not a valid {data_type}"))
            })
        };
        let Some(source) = source else {
            return match default {
                Some(Scalar(None)) => Ok(Some(Value::Constant(ScalarValue::Null))),
                _ => default.map(|Scalar(text)| constant(text, &to)).transpose(),
            };
        };
        let (read, from) = (Value::Column(source.name.clone()), column_type(source)?);
        let Some(Scalar(text @ Some(_))) = default else {
            return Ok((source.name != column.name || function.is_some()).then_some(read));
        };
        let is_text = |data_type: &HiveType| data_type.to_arrow().is_string();
        Ok(Some(if function.is_some() || from == to {
            Value::Or([read, constant(text, &from)?].into())
        } else if is_text(&from) {
            // The load converts it, and so counts the values that do not convert.
            constant(text, &to)?;
            Value::Or([read, constant(text, &from)?].into())
        } else {
            let (default, to) = (constant(text, &to)?, if is_text(&to) { HiveType::String } else { to });
            Value::IfNull([read.clone(), default, Value::Converted(read.into(), to)].into())
        }))
    }

    /// As the load converts it. `None` if it does not convert.
    pub fn converted(&self, value: &ScalarValue, to: &HiveType) -> Result<Option<ScalarValue>> {
        let (given, to) = (value.to_array()?, types::in_query(&to.to_arrow()));
        let values = match given.as_string_view_opt() {
            Some(texts) => parse_texts(texts, &to, self.zone).ok(),
            None => Cast { zone: self.zone, on_failure: OnFailure::Null }.apply(&given, &to).ok(),
        };
        let converted = values.map(|values| ScalarValue::try_from_array(&values, 0)).transpose()?;
        Ok(converted.filter(|converted| converted.is_null() == value.is_null()))
    }
}

pub fn named<'a>(columns: &[&'a Column], name: &str, table: &Table) -> Result<&'a Column> {
    columns.iter().copied().find(|column| column.name == name).ok_or_else(|| {
        let hint = suggestion(name, columns.iter().map(|column| column.name.as_str()));
        Error::Invalid(format!("Column '{name:.100}' not found in {}{hint}", table.name))
    })
}
