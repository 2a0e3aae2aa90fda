//! The Arrow types that hold Spark's while a query runs. Each of Spark's has exactly one, so types compare with `==`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use itertools::Itertools;

pub const BOOLEAN: DataType = DataType::Boolean;
pub const INT: DataType = DataType::Int32;
pub const BIGINT: DataType = DataType::Int64;
pub const DOUBLE: DataType = DataType::Float64;
pub const STRING: DataType = DataType::Utf8View;
pub const BINARY: DataType = DataType::Binary;
pub const DATE: DataType = DataType::Date32;
/// An instant. The session's zone says how it reads.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
/// `INTERVAL DAY`, which differs from other day-time intervals in that a date stays a date when it is added.
pub const WHOLE_DAYS: DataType = DataType::Duration(TimeUnit::Second);
/// What `make_interval` gives: months, days and time together.
pub const CALENDAR: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// Holds every `i128`, and nothing beyond.
pub const LARGEINT: DataType = DataType::Decimal256(39, 0);
/// The bytes of a [`Bitmap`](crate::Bitmap).
pub const BITMAP: DataType = DataType::LargeBinary;
/// The bytes of an [`Hll`](crate::Hll).
pub const HLL: DataType = DataType::BinaryView;

pub const MAX_PRECISION: i32 = 38;

/// With both numbers cut to the most that a decimal can have.
pub fn decimal(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(precision.clamp(1, MAX_PRECISION) as u8, scale.clamp(0, MAX_PRECISION) as i8)
}

/// The precision and scale of a decimal, or of the smallest one that holds an integer type.
pub fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        _ => return None,
    })
}

pub fn list(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub fn map(key: DataType, value: DataType) -> DataType {
    DataType::Map(map_entry(key, value), false)
}

pub fn map_entry(key: DataType, value: DataType) -> FieldRef {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    Arc::new(Field::new_struct("entries", pair, false))
}

pub fn fields<N: Into<String>>(fields: impl IntoIterator<Item = (N, DataType)>) -> Fields {
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

/// The types directly inside: an array's item, a map's key and value, or a struct's fields.
pub fn children(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::List(item) => vec![item.data_type()],
        DataType::Map(entry, _) => children(entry.data_type()),
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        _ => Vec::new(),
    }
}

/// Whether this type or one inside it passes `test`.
pub fn contains(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    test(data_type) || children(data_type).into_iter().any(|child| contains(child, test))
}

/// The same shape, with each type that is not nested replaced.
pub fn map_leaves(data_type: &DataType, leaf: fn(&DataType) -> DataType) -> DataType {
    match (data_type, &children(data_type)[..]) {
        (DataType::List(_), [item]) => list(map_leaves(item, leaf)),
        (DataType::Map(..), [key, value]) => map(map_leaves(key, leaf), map_leaves(value, leaf)),
        (DataType::Struct(all), _) => {
            DataType::Struct(fields(all.iter().map(|field| (field.name(), map_leaves(field.data_type(), leaf)))))
        }
        _ => leaf(data_type),
    }
}

/// The type in which a query holds values that are stored as `stored`.
pub fn in_query(stored: &DataType) -> DataType {
    map_leaves(stored, |leaf| if leaf.is_string() { STRING } else { leaf.clone() })
}

pub fn is_orderable(data_type: &DataType) -> bool {
    !contains(data_type, |inner| matches!(inner, DataType::Map(..)) || *inner == CALENDAR || is_sketch(inner))
}

pub fn is_sketch(data_type: &DataType) -> bool {
    matches!(*data_type, BITMAP | HLL)
}

pub fn is_timestamp(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(..))
}

pub fn is_datetime(data_type: &DataType) -> bool {
    *data_type == DATE || is_timestamp(data_type)
}

pub fn is_day_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Duration(_))
}

pub fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Duration(_) | DataType::Interval(_))
}

/// Spark's name for the type.
pub fn name(data_type: &DataType) -> String {
    let inside = || children(data_type).into_iter().map(name).join(",");
    match data_type {
        DataType::Null => "void".into(),
        DataType::Boolean => "boolean".into(),
        DataType::Int8 => "tinyint".into(),
        DataType::Int16 => "smallint".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "bigint".into(),
        &LARGEINT => "largeint".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::Utf8 | DataType::Utf8View => "string".into(),
        DataType::Binary => "binary".into(),
        &BITMAP => "bitmap".into(),
        &HLL => "hll".into(),
        DataType::Date32 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        &YEAR_MONTH => "interval year to month".into(),
        &WHOLE_DAYS => "interval day".into(),
        &DAY_TIME => "interval day to second".into(),
        &CALENDAR => "interval".into(),
        DataType::List(_) => format!("array<{}>", inside()),
        DataType::Map(..) => format!("map<{}>", inside()),
        DataType::Struct(fields) => {
            format!("struct<{}>", fields.iter().map(|f| format!("{}:{}", f.name(), name(f.data_type()))).join(","))
        }
        other => other.to_string(),
    }
}
