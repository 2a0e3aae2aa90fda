//! One column of the table that a load fills: where its values come from, and how they get its type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Float64Type, Schema};
use serde::{Deserialize, Serialize};
use skep_dialect::HiveType;
use skep_dialect::load::Source;
use skep_functions::{Cast, OnFailure, Typed, Zone, types};
use skep_hive::column_type;
use skep_metastore::jobs::LoadOptions;
use skep_metastore::{Column, Table};
use skep_warehouse::definition::default_of;

use super::dictionary::Dictionary;
use super::expressions::Expressions;
use super::merges;
use super::text::parse_texts;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::statements::writable;

#[derive(Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    /// The column's type, for messages.
    declared: String,
    is_decimal: bool,
    pub feed: Feed,
    /// A nested value keeps its own type, as the write rejects it if any part does not fit.
    #[serde(with = "super::forms::data_type")]
    pub to: DataType,
    #[serde(skip)]
    pub dictionary: Option<Dictionary>,
    pub is_negated: bool,
}

/// Where a column's values come from.
#[derive(Serialize, Deserialize)]
pub enum Feed {
    Source(usize),
    Set(usize),
    Default(Expressions),
}

impl Target {
    pub fn new(
        run: &Run,
        source: &Source,
        table: &Table,
        column: &Column,
        feed: Option<(Feed, DataType)>,
        options: &LoadOptions,
    ) -> Result<Self> {
        let (name, declared) = (column.name.clone(), column_type(column)?);
        let (feed, from) = match feed {
            Some(feed) => feed,
            // A row that deletes, or updates a part, may do without.
            None if column.traits.is_required && column.traits.default.is_none() && !merges(source, options) => {
                return Err(Error::Invalid(format!(
                    "The column {name} is NOT NULL and has no default, so it must be given"
                )));
            }
            None => {
                let Typed { expr, data_type, .. } = default_of(column, run.scope()?.functions())?;
                let input = Arc::new(Schema::empty());
                let values = vec![skep_functions::compile(&expr, Arc::clone(&input))?];
                (Feed::Default(Expressions::new(input, values)), data_type)
            }
        };
        let is_numbered = source.assignments.targets.iter().any(|target| target.column == name && target.is_numbered);
        let dictionary = is_numbered.then(|| Dictionary::new(run.engine.storage.metastore.clone(), table, column));
        if from.is_string() && declared.to_arrow().is_nested() {
            return Err(Error::Invalid(format!(
                "The column {name} is {declared}, and is given text. If that is JSON, say SET ({name} = from_json({name}, \
                 '{declared}'))"
            )));
        }
        if !is_numbered {
            writable(Typed::null(&from)?, column)?;
        }
        let to = types::in_query(&declared.to_arrow());
        let to = if is_numbered || (to.is_nested() && from.is_nested()) { from } else { to };
        let is_negated = source.is_negative && column.traits.aggregation.is_some();
        let is_decimal = matches!(declared, HiveType::Decimal { .. });
        Ok(Self { name, declared: declared.to_string(), is_decimal, feed, to, dictionary, is_negated })
    }

    /// `lose` is told of each value that becomes NULL: its row, why, and whether that rejects the row in any mode.
    pub fn converted(
        &self,
        given: &ArrayRef,
        zone: Zone,
        mut lose: impl FnMut(usize, String, bool),
    ) -> Result<ArrayRef> {
        let cast = Cast { zone, on_failure: OnFailure::Null };
        let values = match given.as_string_view_opt() {
            _ if *given.data_type() == self.to => Arc::clone(given),
            Some(texts) => parse_texts(texts, &self.to, zone)?,
            None => cast.apply(given, &self.to)?,
        };
        let values = if self.to.is_floating() { without_overflows(given, values, zone)? } else { values };
        if values.null_count() > given.logical_null_count() {
            let numbers = self.is_decimal.then(|| cast.apply(given, &DataType::Float64)).transpose()?;
            for row in (0..values.len()).filter(|row| values.is_null(*row) && given.is_valid(*row)) {
                let number = numbers.as_ref().filter(|numbers| numbers.is_valid(row));
                let is_too_large = number.is_some_and(|all| all.as_primitive::<Float64Type>().value(row).is_finite());
                let what = if is_too_large { "is too large for" } else { "is not a valid" };
                lose(
                    row,
                    format!("in {}, {} {what} {}", self.name, shown(given, row, zone), self.declared),
                    is_too_large,
                );
            }
        }
        if self.dictionary.is_some() {
            Dictionary::check(values.as_string_view(), |row, cause| {
                lose(row, format!("in {}, {cause}", self.name), true)
            });
        }
        Ok(values)
    }
}

/// A cast makes an infinity of a number that is too large.
fn without_overflows(given: &ArrayRef, values: ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let numbers = cast(&values, &DataType::Float64)?;
    let numbers = numbers.as_primitive::<Float64Type>().values();
    if !numbers.iter().any(|number| number.is_infinite()) {
        return Ok(values);
    }
    let was_finite = |row| shown(given, row, zone).contains(|letter: char| letter.is_ascii_digit());
    let overflows = BooleanBuffer::collect_bool(numbers.len(), |row| numbers[row].is_infinite() && was_finite(row));
    Ok(nullif(&values, &overflows.into())?)
}

/// One value, for a message.
pub fn shown(values: &ArrayRef, row: usize, zone: Zone) -> String {
    let text = Cast { zone, on_failure: OnFailure::Wrap }.apply(&values.slice(row, 1), &types::STRING);
    match text.as_ref().ok().and_then(|text| text.as_string_view().iter().next()?) {
        Some(text) => format!("'{text:.100}'"),
        None => "NULL".into(),
    }
}
