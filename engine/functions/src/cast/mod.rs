//! Casts. Struct fields are matched by position.

mod display;
mod json;
mod number;
mod parse;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType::{Date32, Float32, Float64, List, Map, Null, Struct};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{Expr, cast};
use serde::{Deserialize, Serialize};

use self::display::displayed;
pub use self::json::is_json;
use crate::context::Context;
use crate::kernel::{Batch, Operand};
use crate::recipe::Tool;
use crate::time::{Days, Instant};
use crate::types::{self, *};
use crate::{Typed, Zone, nested};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Cast {
    pub zone: Zone,
    pub on_failure: OnFailure,
}

/// What becomes of a value that does not fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnFailure {
    /// `CAST`: a number too large for an integer wraps as in Java, unless it is a LARGEINT. Anything else is NULL.
    Wrap,
    /// `TRY_CAST`
    Null,
    /// A write.
    Error,
}

impl Context {
    /// A cast that the user has not written. A LARGEINT that does not fit is an error, since NULL would hide it.
    pub fn cast(&self, value: Typed, to: &DataType) -> Result<Typed> {
        let may_not_fit = contains(&value.data_type, |inner| *inner == LARGEINT) && contains(to, DataType::is_numeric);
        self.cast_or(value, to, if may_not_fit { OnFailure::Error } else { OnFailure::Wrap })
    }

    pub fn cast_or(&self, value: Typed, to: &DataType, on_failure: OnFailure) -> Result<Typed> {
        if let Expr::Literal(ScalarValue::Utf8View(Some(text)), _) = &value.expr
            && is_datetime(to)
            && let Some(instant) = parse::named_moment(text, self)
        {
            return self.cast(Typed::literal(ScalarValue::TimestampMicrosecond(Some(instant.0), None)), to);
        }
        Cast { zone: self.zone_for_cast(&value.data_type, to), on_failure }.expression(value, to)
    }
}

/// Casts for a write or a result, in UTC. A value that does not fit is an error.
pub fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Cast { zone: Zone::Utc, on_failure: OnFailure::Error }.apply(array, to)
}

/// Whether a write accepts the type. It takes no number for a time or for bytes, and no nested value for a string.
pub fn can_convert(from: &DataType, to: &DataType) -> bool {
    is_allowed(from, to, OnFailure::Error)
}

fn is_allowed(from: &DataType, to: &DataType, on_failure: OnFailure) -> bool {
    let is_number = |data_type: &DataType| data_type.is_numeric() || *data_type == BOOLEAN;
    match (from, to) {
        _ if from == to || from.is_null() => true,
        (List(_), List(_)) | (Map(..), Map(..)) | (Struct(_), Struct(_)) => {
            let (from, to) = (children(from), children(to));
            from.len() == to.len() && from.into_iter().zip(to).all(|(from, to)| is_allowed(from, to, on_failure))
        }
        _ if contains(from, is_sketch) || is_sketch(to) => false,
        _ if to.is_string() => !from.is_nested() || on_failure != OnFailure::Error,
        _ if from.is_string() => !to.is_nested() && !to.is_null() && !is_interval(to),
        _ if [is_number, is_datetime, is_day_time].iter().any(|is_kind| is_kind(from) && is_kind(to)) => true,
        _ if on_failure == OnFailure::Error || [from, to].contains(&&LARGEINT) => false,
        _ if from.is_numeric() && is_timestamp(to) => true,
        _ if to.is_numeric() && (is_timestamp(from) || is_day_time(from) || *from == YEAR_MONTH) => {
            !to.is_floating() || is_timestamp(from)
        }
        _ if on_failure == OnFailure::Null => false,
        _ => {
            (is_datetime(from) && is_number(to))
                || (*from == BOOLEAN && is_timestamp(to))
                || (from.is_integer() && *to == BINARY)
        }
    }
}

/// Whether DataFusion's own cast gives Spark's answer for every value. The optimizer can see through that one.
pub fn is_plain_widening(from: &DataType, to: &DataType) -> bool {
    match (digits(from), digits(to)) {
        (Some((precision, scale)), Some((wider, finer))) if from.is_integer() || to.is_decimal() => {
            finer >= scale && wider - finer >= precision - scale
        }
        (Some(_), None) => from.is_integer() && to.is_floating(),
        _ => (from, to) == (&Float32, &Float64),
    }
}

impl Cast {
    pub fn expression(self, value: Typed, to: &DataType) -> Result<Typed> {
        let from = &value.data_type;
        if from == to {
            Ok(value)
        } else if !is_allowed(from, to, self.on_failure) {
            plan_err!("Cannot cast {} to {}", types::name(from), types::name(to))
        } else if matches!(value.expr, Expr::Literal(ScalarValue::Null, _)) {
            Typed::null(to)
        } else if let (Expr::Literal(constant, _), &LARGEINT) = (&value.expr, to)
            && let Ok(large) = self.apply(&constant.to_array()?, to)
        {
            ScalarValue::try_from_array(&large, 0).map(Typed::literal)
        } else if is_plain_widening(from, to) {
            Ok(Typed::new(cast(value.expr, to.clone()), to.clone()))
        } else {
            Ok(Tool::Cast(self).call(to.clone(), [value]))
        }
    }

    pub fn apply(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match (array.data_type(), to) {
            (from, to) if from == to => Ok(Arc::clone(array)),
            (Null, _) => Ok(new_null_array(to, array.len())),
            (List(_), List(item)) => {
                let lists = nested::compact(array.as_list())?;
                nested::list_like(&lists, self.apply(lists.values(), item.data_type())?)
            }
            (Map(..), Map(entry, _)) => {
                let pairs = self.apply(&nested::entries(array.as_map())?, &list(entry.data_type().clone()))?;
                nested::map_unchecked(pairs.as_list())
            }
            (Struct(given), Struct(fields)) if given.len() == fields.len() => {
                let columns = fields.iter().enumerate().map(|(index, field)| {
                    Ok((field.name(), self.apply(&nested::field(array.as_struct(), index)?, field.data_type())?))
                });
                nested::record(columns.collect::<Result<Vec<_>>>()?, array.nulls().cloned(), array.len())
            }
            (from, to) if from.is_string() && to.is_string() || is_plain_widening(from, to) => relayout(array, to),
            (from, _) => {
                let array = if from.is_string() { &relayout(array, &STRING)? } else { array };
                let result = relayout(&self.scalars(array, to)?, to)?;
                self.check(array, &result).map(|()| result)
            }
        }
    }

    fn scalars(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let (from, zone) = (array.data_type(), self.zone);
        let batch = Batch { operands: vec![Operand::column(Arc::clone(array))], rows: array.len(), returns: to };
        match (from, to) {
            _ if !is_allowed(from, to, OnFailure::Wrap) => {
                exec_err!("Cannot cast {} to {}", types::name(from), types::name(to))
            }
            (&BINARY, _) => rows!(@collect batch; |bytes: &[u8]| String::from_utf8_lossy(bytes)),
            (&STRING, _) => parse::strings(&batch, self),
            _ if to.is_string() => displayed(array, self),
            (Date32, DataType::Timestamp(..)) => {
                rows!(@collect batch; |days: Days| days.date().map(|date| zone.midnight(date)))
            }
            (Date32, _) => Ok(new_null_array(to, array.len())),
            (DataType::Timestamp(..), Date32) => rows!(@collect batch; |instant: Instant| zone.date(instant)),
            _ if is_timestamp(from) && is_timestamp(to) || is_day_time(from) && is_day_time(to) => {
                Ok(Arc::clone(array))
            }
            _ => number::numbers(array, to, self.on_failure == OnFailure::Wrap && *from != LARGEINT),
        }
    }

    fn check(self, given: &ArrayRef, result: &ArrayRef) -> Result<()> {
        if self.on_failure != OnFailure::Error || given.null_count() == result.null_count() {
            return Ok(());
        }
        let row = (0..given.len()).find(|row| given.is_valid(*row) && result.is_null(*row)).unwrap_or(0);
        let (text, from, to) = (displayed(&given.slice(row, 1), self)?, given.data_type(), result.data_type());
        exec_err!("Cannot cast {} '{:.100}' to {}", types::name(from), text.as_string_view().value(0), types::name(to))
    }
}

/// The same values in another of Arrow's layouts.
fn relayout(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

impl Zone {
    /// Moves each TIMESTAMP in a result so that, written in UTC, it reads as in this zone.
    pub fn localize(self, array: &ArrayRef) -> Result<ArrayRef> {
        if self == Self::Utc || !contains(array.data_type(), |inner| *inner == TIMESTAMP) {
            return Ok(Arc::clone(array));
        }
        nested::map_leaves(array, &|leaf| {
            Ok(match leaf.as_primitive_opt::<TimestampMicrosecondType>().filter(|_| *leaf.data_type() == TIMESTAMP) {
                Some(all) => Arc::new(all.unary::<_, TimestampMicrosecondType>(|at| self.wall_clock(Instant(at)).0)),
                None => Arc::clone(leaf),
            })
        })
    }
}
