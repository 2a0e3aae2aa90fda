//! What fills each column of the target, and so which of its partitions the Hive partitions become.

use arrow::array::ArrayRef;
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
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

pub struct Mapping<'a> {
    request: &'a Request,
    origin: &'a Origin,
    target: &'a Table,
    fills: Vec<Fill<'a>>,
    zone: Zone,
}

struct Fill<'a> {
    column: &'a Column,
    source: Option<&'a Column>,
    function: Option<Function>,
    default: Option<&'a Scalar>,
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
            let (cast, given) =
                (Cast { zone: self.zone, on_failure: OnFailure::Error }, ScalarValue::Utf8(text.clone()));
            let value = cast.apply(&given.to_array()?, &types::in_query(&data_type.to_arrow())).map_err(|_| {
                let (text, name) = (text.as_deref().unwrap_or_default(), &column.name);
                Error::Invalid(format!("The default '{text:.100}' for {name} is not a valid {data_type}"))
            })?;
            Ok::<_, Error>(Value::Constant(ScalarValue::try_from_array(&value, 0)?))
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

    /// For each column of the target's partition key, its value in each Hive partition that is copied.
    pub fn partition_values(&self) -> Result<Vec<ArrayRef>> {
        let (mut columns, mut used) = (Vec::new(), Vec::new());
        let key = self.target.definition.tablets().into_iter().flat_map(|tablets| &tablets.layout.partition_key);
        for fill in key.filter_map(|name| self.fills.iter().find(|fill| fill.column.name == *name)) {
            let place = self.origin.partition_columns().iter().position(|column| Some(column) == fill.source);
            if fill.function.is_some() || (place.is_none() && (fill.source.is_some() || fill.default.is_none())) {
                return Err(Error::Invalid(format!(
                    "{} is partitioned by {}, which must come from a partition column of {} or from \"defaults\" \
                     alone. A sync tells by those which partitions to replace",
                    self.target.name, fill.column.name, self.request.source.0
                )));
            }
            used.extend(fill.source.map(|source| &source.name));
            columns.push(self.values_of(fill, place)?);
        }
        self.refuse_part_of_a_partition(&used).map(|()| columns)
    }

    fn values_of(&self, fill: &Fill, place: Option<usize>) -> Result<ArrayRef> {
        let (partitions, default) = (&self.origin.partitions, fill.default.and_then(|Scalar(text)| text.clone()));
        let Some(place) = place else { return Ok(ScalarValue::Utf8View(default).to_array_of_size(partitions.len())?) };
        let values = ScalarValue::iter_to_array(partitions.iter().map(|values| values[place].clone()))?;
        if default.is_none() {
            return Ok(values);
        }
        let texts = Cast { zone: self.zone, on_failure: OnFailure::Error }.apply(&values, &types::STRING)?;
        Ok(zip(&is_null(&texts)?, &ScalarValue::Utf8View(default).to_scalar()?, &texts)?)
    }

    /// Choosing by a column that does not partition the target would put some of a partition's rows in place of all.
    fn refuse_part_of_a_partition(&self, used: &[&String]) -> Result<()> {
        let mut chosen_by = self.request.partitions.iter().flatten().flat_map(|selector| selector.0.0.keys());
        match chosen_by.find(|name| !used.contains(name)) {
            Some(name) if !self.request.overwrite_other_rows => Err(Error::Invalid(format!(
                "{} is not partitioned by {name}, so copying some values of {name} would remove the rows of the \
                 others. Leave {name} out of \"partitions\", or set \"overwrite_other_rows\" if that is meant",
                self.target.name
            ))),
            _ => Ok(()),
        }
    }
}

pub fn named<'a>(columns: &[&'a Column], name: &str, table: &Table) -> Result<&'a Column> {
    columns.iter().copied().find(|column| column.name == name).ok_or_else(|| {
        let hint = suggestion(name, columns.iter().map(|column| column.name.as_str()));
        Error::Invalid(format!("Column '{name:.100}' not found in {}{hint}", table.name))
    })
}
