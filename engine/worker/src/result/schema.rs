//! Describes a result's columns in the types that the client's protocol version knows.

use skep_dialect::HiveType;
use skep_idl::result_format::ZONE_QUALIFIER;
use skep_idl::tcli::*;

use super::Column;

pub fn describe(columns: &[Column], protocol: TProtocolVersion) -> TTableSchema {
    describe_with(columns, |data_type| entry(data_type, protocol))
}

/// In the types for which Kyuubi's driver knows a form in Arrow.
pub fn for_arrow(columns: &[Column], protocol: TProtocolVersion) -> TTableSchema {
    describe_with(columns, |data_type| match data_type {
        HiveType::Char(_) | HiveType::Varchar(_) | HiveType::TimestampLocalZone => entry(&HiveType::String, protocol),
        HiveType::Timestamp => {
            // The values are already what clocks read in the session's zone, so the client's own rules for that zone,
            // which may be of another year, have no say.
            let zone = (ZONE_QUALIFIER.to_owned(), TTypeQualifierValue::StringValue("UTC".into()));
            TPrimitiveTypeEntry::new(TTypeId::TIMESTAMP_TYPE, TTypeQualifiers::new([zone].into()))
        }
        other => entry(other, protocol),
    })
}

fn describe_with(columns: &[Column], entry: impl Fn(&HiveType) -> TPrimitiveTypeEntry) -> TTableSchema {
    let columns = columns.iter().zip(1..).map(|(column, position)| {
        let entry = TTypeEntry::PrimitiveEntry(entry(&column.data_type));
        TColumnDesc::new(column.name.clone(), TTypeDesc::new(vec![entry]), position, None)
    });
    TTableSchema::new(columns.collect())
}

fn entry(data_type: &HiveType, protocol: TProtocolVersion) -> TPrimitiveTypeEntry {
    // The version that added the type, counted from 1.
    let (id, since) = match data_type {
        HiveType::Void => (TTypeId::NULL_TYPE, 1),
        HiveType::Boolean => (TTypeId::BOOLEAN_TYPE, 1),
        HiveType::TinyInt => (TTypeId::TINYINT_TYPE, 1),
        HiveType::SmallInt => (TTypeId::SMALLINT_TYPE, 1),
        HiveType::Int => (TTypeId::INT_TYPE, 1),
        HiveType::BigInt => (TTypeId::BIGINT_TYPE, 1),
        HiveType::Float => (TTypeId::FLOAT_TYPE, 1),
        HiveType::Double => (TTypeId::DOUBLE_TYPE, 1),
        HiveType::Decimal { .. } => (TTypeId::DECIMAL_TYPE, 1),
        HiveType::String | HiveType::LargeInt | HiveType::Json | HiveType::Bitmap | HiveType::Hll => {
            (TTypeId::STRING_TYPE, 1)
        }
        HiveType::Varchar(_) => (TTypeId::VARCHAR_TYPE, 3),
        HiveType::Char(_) => (TTypeId::CHAR_TYPE, 4),
        HiveType::Binary => (TTypeId::BINARY_TYPE, 1),
        HiveType::Date => (TTypeId::DATE_TYPE, 1),
        HiveType::Timestamp => (TTypeId::TIMESTAMP_TYPE, 1),
        HiveType::TimestampLocalZone => (TTypeId::TIMESTAMPLOCALTZ_TYPE, 11),
        HiveType::IntervalYearMonth => (TTypeId::INTERVAL_YEAR_MONTH_TYPE, 8),
        HiveType::IntervalDayTime => (TTypeId::INTERVAL_DAY_TIME_TYPE, 8),
        HiveType::Array(_) => (TTypeId::ARRAY_TYPE, 1),
        HiveType::Map(..) => (TTypeId::MAP_TYPE, 1),
        HiveType::Struct(_) => (TTypeId::STRUCT_TYPE, 1),
    };
    if protocol.0 + 1 < since {
        return TPrimitiveTypeEntry::new(TTypeId::STRING_TYPE, None);
    }
    let qualifiers: &[(&str, i32)] = match *data_type {
        HiveType::Decimal { precision, scale } => &[("precision", precision.into()), ("scale", scale.into())],
        HiveType::Varchar(length) | HiveType::Char(length) => &[("characterMaximumLength", length as i32)],
        _ => return TPrimitiveTypeEntry::new(id, None),
    };
    let qualifiers = qualifiers.iter().map(|(name, value)| (name.to_string(), TTypeQualifierValue::I32Value(*value)));
    TPrimitiveTypeEntry::new(id, TTypeQualifiers::new(qualifiers.collect()))
}
