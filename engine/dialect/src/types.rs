//! Hive's types, and the Arrow types that hold them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, IntervalUnit, TimeUnit};
use skep_functions::types::{BITMAP, HLL, LARGEINT};

use crate::{Error, Result};

/// Arrow has no VARCHAR, CHAR or JSON, so a table's field carries those types' names in its metadata.
const TYPE_KEY: &str = "skep.type";

pub const MAX_HIVE_VARCHAR: u32 = 65_535;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HiveType {
    Void,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    LargeInt,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    String,
    Varchar(u32),
    Char(u32),
    Json,
    Binary,
    Bitmap,
    Hll,
    Date,
    Timestamp,
    TimestampLocalZone,
    IntervalYearMonth,
    IntervalDayTime,
    Array(Box<HiveType>),
    Map(Box<HiveType>, Box<HiveType>),
    Struct(Vec<StructField>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StructField {
    pub name: String,
    pub data_type: HiveType,
}

impl HiveType {
    /// The type that owns its bytes, as results and written files do.
    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Void => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::LargeInt => LARGEINT,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::String | Self::Varchar(_) | Self::Char(_) | Self::Json => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Bitmap => BITMAP,
            Self::Hll => HLL,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampLocalZone => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::IntervalYearMonth => DataType::Interval(IntervalUnit::YearMonth),
            Self::IntervalDayTime => DataType::Duration(TimeUnit::Microsecond),
            Self::Array(item) => DataType::new_list(item.to_arrow(), true),
            Self::Map(key, value) => {
                let pair = vec![Field::new("key", key.to_arrow(), false), Field::new("value", value.to_arrow(), true)];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|f| Field::new(&f.name, f.data_type.to_arrow(), true)).collect())
            }
        }
    }

    /// A table's column as queries see it. Strings are views into the decoded pages, which saves a copy.
    pub fn to_field(&self, name: &str) -> Field {
        match self {
            Self::String => Field::new(name, DataType::Utf8View, true),
            Self::Varchar(_) | Self::Char(_) | Self::Json => {
                Self::String.to_field(name).with_metadata([(TYPE_KEY.to_owned(), self.to_string())].into())
            }
            _ => Field::new(name, self.to_arrow(), true),
        }
    }

    pub(crate) fn declared_for(field: &Field) -> Option<Self> {
        field.metadata().get(TYPE_KEY)?.parse().ok()
    }

    /// The type of a value in a query, where three of Arrow's types have a meaning that they lack in a user's file.
    pub fn of_value(data_type: &DataType) -> Result<Self> {
        match *data_type {
            LARGEINT => Ok(Self::LargeInt),
            BITMAP => Ok(Self::Bitmap),
            HLL => Ok(Self::Hll),
            _ => Self::of_layout(data_type, Self::of_value),
        }
    }

    /// The narrowest of Hive's own types that holds every value of an Arrow type.
    pub fn of_arrow(data_type: &DataType) -> Result<Self> {
        Self::of_layout(data_type, Self::of_arrow)
    }

    fn of_layout(data_type: &DataType, inner: fn(&DataType) -> Result<Self>) -> Result<Self> {
        use DataType as Arrow;
        Ok(match data_type {
            Arrow::Null => Self::Void,
            Arrow::Boolean => Self::Boolean,
            Arrow::Int8 => Self::TinyInt,
            Arrow::Int16 | Arrow::UInt8 => Self::SmallInt,
            Arrow::Int32 | Arrow::UInt16 => Self::Int,
            Arrow::Int64 | Arrow::UInt32 => Self::BigInt,
            Arrow::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            Arrow::Float16 | Arrow::Float32 => Self::Float,
            Arrow::Float64 => Self::Double,
            Arrow::Decimal32(precision, scale @ 0..)
            | Arrow::Decimal64(precision, scale @ 0..)
            | Arrow::Decimal128(precision, scale @ 0..)
            | Arrow::Decimal256(precision @ ..=DECIMAL128_MAX_PRECISION, scale @ 0..) => {
                Self::Decimal { precision: *precision, scale: *scale as u8 }
            }
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => Self::String,
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => Self::Binary,
            Arrow::Date32 | Arrow::Date64 => Self::Date,
            Arrow::Timestamp(_, Some(zone)) if &**zone == "+00:00" => Self::TimestampLocalZone,
            Arrow::Timestamp(..) => Self::Timestamp,
            Arrow::Interval(IntervalUnit::YearMonth) => Self::IntervalYearMonth,
            Arrow::Interval(IntervalUnit::MonthDayNano) => Self::String,
            Arrow::Interval(_) | Arrow::Duration(_) => Self::IntervalDayTime,
            Arrow::Dictionary(_, values) => inner(values)?,
            Arrow::List(item) | Arrow::LargeList(item) | Arrow::FixedSizeList(item, _) => {
                Self::Array(Box::new(inner(item.data_type())?))
            }
            Arrow::Map(entries, _)
                if let Arrow::Struct(pair) = entries.data_type()
                    && let [key, value] = &pair[..] =>
            {
                Self::Map(Box::new(inner(key.data_type())?), Box::new(inner(value.data_type())?))
            }
            Arrow::Struct(fields) => {
                let field = |f: &Field| Ok(StructField { name: f.name().clone(), data_type: inner(f.data_type())? });
                Self::Struct(fields.iter().map(|f| field(f)).collect::<Result<_>>()?)
            }
            other => return Err(Error::Unsupported(format!("the type {other}, which Hive does not have"))),
        })
    }

    /// The type's name without its parameters.
    pub fn family(&self) -> &'static str {
        match self {
            Self::Void => "void",
            Self::Boolean => "boolean",
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "int",
            Self::BigInt => "bigint",
            Self::LargeInt => "largeint",
            Self::Float => "float",
            Self::Double => "double",
            Self::Decimal { .. } => "decimal",
            Self::String => "string",
            Self::Varchar(_) => "varchar",
            Self::Char(_) => "char",
            Self::Json => "json",
            Self::Binary => "binary",
            Self::Bitmap => "bitmap",
            Self::Hll => "hll",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampLocalZone => "timestamp with local time zone",
            Self::IntervalYearMonth => "interval_year_month",
            Self::IntervalDayTime => "interval_day_time",
            Self::Array(_) => "array",
            Self::Map(..) => "map",
            Self::Struct(_) => "struct",
        }
    }

    /// Whether Hive lacks the type, so that of all tables only the warehouse's can store it.
    pub fn is_warehouse_only(&self) -> bool {
        match self {
            Self::Varchar(length) => *length > MAX_HIVE_VARCHAR,
            _ => matches!(self, Self::LargeInt | Self::Json | Self::Bitmap | Self::Hll),
        }
    }

    /// Whether this type or one inside it passes `test`.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(item) => item.contains(test),
                Self::Map(key, value) => key.contains(test) || value.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.data_type.contains(test)),
                _ => false,
            }
    }
}

/// Hive's spelling, which `parse` reads back. The catalog stores it.
impl fmt::Display for HiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.family())?;
        match self {
            Self::Decimal { precision, scale } => write!(f, "({precision},{scale})"),
            Self::Varchar(length) | Self::Char(length) => write!(f, "({length})"),
            Self::Array(item) => write!(f, "<{item}>"),
            Self::Map(key, value) => write!(f, "<{key},{value}>"),
            Self::Struct(fields) => {
                write!(f, "<{}>", fields.iter().map(StructField::to_string).collect::<Vec<_>>().join(","))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for StructField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, data_type } = self;
        let plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if plain { write!(f, "{name}:{data_type}") } else { write!(f, "`{}`:{data_type}", name.replace('`', "``")) }
    }
}
