//! Hive's types as JDBC describes them.

use skep_dialect::HiveType;

use crate::result::{Listing, cell};

const TYPE_INFO: &str = "TYPE_NAME DATA_TYPE:int PRECISION:int LITERAL_PREFIX LITERAL_SUFFIX CREATE_PARAMS \
    NULLABLE:smallint CASE_SENSITIVE:boolean SEARCHABLE:smallint UNSIGNED_ATTRIBUTE:boolean FIXED_PREC_SCALE:boolean \
    AUTO_INCREMENT:boolean LOCAL_TYPE_NAME MINIMUM_SCALE:smallint MAXIMUM_SCALE:smallint SQL_DATA_TYPE:int \
    SQL_DATETIME_SUB:int NUM_PREC_RADIX:int";

pub struct JdbcType {
    /// From `java.sql.Types`.
    pub code: i32,
    pub name: String,
    pub size: Option<i32>,
    pub digits: Option<i32>,
    pub radix: Option<i32>,
}

impl JdbcType {
    pub fn of(data_type: &HiveType) -> Self {
        let (code, size, digits) = match *data_type {
            HiveType::Void => (0, None, None),
            HiveType::Boolean => (16, None, Some(0)),
            HiveType::TinyInt => (-6, Some(3), Some(0)),
            HiveType::SmallInt => (5, Some(5), Some(0)),
            HiveType::Int => (4, Some(10), Some(0)),
            HiveType::BigInt => (-5, Some(19), Some(0)),
            HiveType::Float => (6, Some(7), Some(7)),
            HiveType::Double => (8, Some(15), Some(15)),
            HiveType::Decimal { precision, scale } => (3, Some(precision.into()), Some(scale.into())),
            HiveType::String => (12, Some(i32::MAX), None),
            HiveType::LargeInt | HiveType::Json | HiveType::Bitmap | HiveType::Hll => {
                return Self::of(&HiveType::String);
            }
            HiveType::Varchar(length) => (12, Some(length as i32), None),
            HiveType::Char(length) => (1, Some(length as i32), None),
            HiveType::Binary => (-2, Some(i32::MAX), None),
            HiveType::Date => (91, Some(10), None),
            HiveType::Timestamp => (93, Some(26), Some(6)),
            HiveType::TimestampLocalZone | HiveType::IntervalYearMonth | HiveType::IntervalDayTime => {
                (1111, None, None)
            }
            HiveType::Array(_) => (2003, None, None),
            HiveType::Map(..) => (2000, None, None),
            HiveType::Struct(_) => (2002, None, None),
        };
        // As in Hive, a nested type is named whole, and any other without the parameters that have their own columns.
        let is_nested = data_type.to_arrow().is_nested();
        let name = if is_nested { data_type.to_string() } else { data_type.family().to_uppercase() };
        Self { code, name, size, digits, radix: data_type.to_arrow().is_numeric().then_some(10) }
    }
}

pub fn type_info() -> Listing {
    use HiveType::*;
    let item = || Box::new(Void);
    let widest = [Void, Boolean, TinyInt, SmallInt, Int, BigInt, Float, Double, Decimal { precision: 38, scale: 38 }]
        .into_iter()
        .chain([String, Varchar(65_535), Char(255), Binary, Date, Timestamp, TimestampLocalZone])
        .chain([IntervalYearMonth, IntervalDayTime, Array(item()), Map(item(), item()), Struct(Vec::new())]);
    let rows = widest.map(|data_type| {
        let JdbcType { code, size, digits, radix, .. } = JdbcType::of(&data_type);
        let (is_text, is_nested) = (data_type.to_arrow().is_string(), data_type.to_arrow().is_nested());
        let quote = is_text.then(|| "'".to_owned());
        let parameters = match data_type {
            Decimal { .. } => cell("precision,scale"),
            Varchar(_) | Char(_) => cell("length"),
            _ => None,
        };
        let searchable = if is_nested { 0 } else { 3 };
        let mut cells = vec![
            cell(data_type.family().to_uppercase()),
            cell(code),
            size.and_then(cell),
            quote.clone(),
            quote,
            parameters,
        ];
        cells.extend([cell(1), cell(is_text), cell(searchable), cell(radix.is_none()), cell(false), cell(false), None]);
        cells.extend([cell(0), cell(digits.unwrap_or(0)), None, None, radix.and_then(cell)]);
        cells
    });
    Listing::new(TYPE_INFO, rows)
}
