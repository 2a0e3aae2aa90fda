//! The functions through which a view's partition column may come from that of its reference table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Column, Result};
use skep_functions::{Context, Typed, compile, types};
use skep_metastore::views::Conversion;
use skep_metastore::warehouse::{Period, Unit};

/// The same expression as the binder makes of it.
pub fn converted(context: &Context, conversion: &Conversion, value: Typed) -> Result<Typed> {
    let text = |text: &str| Typed::literal(text);
    match conversion {
        Conversion::DateTrunc(unit) => context.call("date_trunc", [text(unit), value]),
        Conversion::Trunc(unit) => context.call("trunc", [value, text(unit)]),
        Conversion::Str2Date(format) => context.call("str2date", [value, text(format)]),
        Conversion::ToDate(pattern) => context.call("to_date", [value, text(pattern)]),
        Conversion::AsDate => context.cast(value, &DataType::Date32),
        Conversion::AsTimestamp => context.cast(value, &DataType::Timestamp(TimeUnit::Microsecond, None)),
    }
}

/// Computes what a query would from these values of a column.
pub fn evaluated(context: &Context, conversions: &[Conversion], values: ArrayRef) -> Result<ArrayRef> {
    let column = Typed::column(Column::from_name("value"), values.data_type().clone());
    let first = context.cast(column, &types::in_query(values.data_type()))?;
    let last = conversions.iter().try_fold(first, |value, conversion| converted(context, conversion, value))?;
    let batch = RecordBatch::try_from_iter_with_nullable([("value", values, true)])?;
    compile(&last.expr, Arc::clone(batch.schema_ref()))?.evaluate(&batch)?.into_array(batch.num_rows())
}

/// The slices to which it truncates. `None` if it is no truncation, or one to a unit by which there are no partitions.
pub fn period_of(conversion: &Conversion) -> Option<Period> {
    let (word, has_time) = match conversion {
        Conversion::DateTrunc(word) => (word, true),
        Conversion::Trunc(word) => (word, false),
        _ => return None,
    };
    let (count, unit) = match word.to_lowercase().as_str() {
        "hour" if has_time => (1, Unit::Hour),
        "day" | "dd" if has_time => (1, Unit::Day),
        "week" => (1, Unit::Week),
        "month" | "mm" | "mon" => (1, Unit::Month),
        "quarter" => (3, Unit::Month),
        "year" | "yyyy" | "yy" => (1, Unit::Year),
        _ => return None,
    };
    Some(Period { count, unit })
}
