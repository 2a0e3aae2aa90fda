//! The one reader of type names: for columns, for casts and for what the catalog stores.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Reader, read};
use crate::types::MAX_HIVE_VARCHAR;
use crate::{Error, HiveType, Result, StructField};

/// Arrow's readers of spooled results and of stored schemas stop a little beyond this.
pub const MAX_TYPE_DEPTH: usize = 24;

const MAX_WAREHOUSE_VARCHAR: u32 = 1 << 20;

impl FromStr for HiveType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        read(text, |reader| reader.warehouse_type())
    }
}

/// A type, or a list of fields, as `from_json` is given one. Names keep their case, as JSON's keys do.
pub fn parse_schema(text: &str) -> Result<HiveType> {
    let inside = Nesting { depth: 0, keeps_case: true, is_warehouse: false };
    let schema =
        read(text, |reader| reader.any_type(inside)).or_else(|_| read(text, |reader| reader.fields(inside)))?;
    if schema.contains(&HiveType::is_warehouse_only) {
        return Err(Error::Unsupported("LARGEINT, JSON, BITMAP or HLL in a schema".into()));
    }
    Ok(schema)
}

#[derive(Clone, Copy)]
struct Nesting {
    depth: usize,
    keeps_case: bool,
    is_warehouse: bool,
}

const PLAIN_TYPES: &[(&str, &HiveType)] = &[
    ("void", &HiveType::Void),
    ("boolean", &HiveType::Boolean),
    ("tinyint", &HiveType::TinyInt),
    ("byte", &HiveType::TinyInt),
    ("smallint", &HiveType::SmallInt),
    ("short", &HiveType::SmallInt),
    ("int", &HiveType::Int),
    ("integer", &HiveType::Int),
    ("bigint", &HiveType::BigInt),
    ("long", &HiveType::BigInt),
    ("largeint", &HiveType::LargeInt),
    ("float", &HiveType::Float),
    ("real", &HiveType::Float),
    ("double precision", &HiveType::Double),
    ("double", &HiveType::Double),
    ("string", &HiveType::String),
    ("json", &HiveType::Json),
    ("binary", &HiveType::Binary),
    ("bitmap", &HiveType::Bitmap),
    ("hll", &HiveType::Hll),
    ("date", &HiveType::Date),
    ("timestamp with local time zone", &HiveType::TimestampLocalZone),
    ("timestamp", &HiveType::Timestamp),
    ("datetime", &HiveType::Timestamp),
    ("timestamp_ltz", &HiveType::Timestamp),
    ("timestamp_ntz", &HiveType::Timestamp),
    ("interval_year_month", &HiveType::IntervalYearMonth),
    ("interval year to month", &HiveType::IntervalYearMonth),
    ("interval_day_time", &HiveType::IntervalDayTime),
    ("interval day to second", &HiveType::IntervalDayTime),
];

impl Reader<'_> {
    pub(super) fn data_type(&mut self) -> Result<HiveType> {
        self.any_type(Nesting { depth: 0, keeps_case: false, is_warehouse: false })
    }

    /// Also takes an integer's display width, a longer VARCHAR, and VARCHAR or CHAR with no length.
    pub(super) fn warehouse_type(&mut self) -> Result<HiveType> {
        self.any_type(Nesting { depth: 0, keeps_case: false, is_warehouse: true })
    }

    fn any_type(&mut self, nesting: Nesting) -> Result<HiveType> {
        if nesting.depth > MAX_TYPE_DEPTH {
            let at = self.position(self.offset());
            return Err(Error::Syntax(format!("A type is nested deeper than the limit of {MAX_TYPE_DEPTH}{at}")));
        }
        let inside = Nesting { depth: nesting.depth + 1, ..nesting };
        let nested = if self.words("array <") {
            HiveType::Array(Box::new(self.any_type(inside)?))
        } else if self.words("map <") {
            let key = self.any_type(inside)?;
            self.expect(",")?;
            HiveType::Map(Box::new(key), Box::new(self.any_type(inside)?))
        } else if self.words("struct <") {
            self.fields(inside)?
        } else {
            return self.scalar_type(nesting);
        };
        self.expect(">").map(|()| nested)
    }

    fn scalar_type(&mut self, nesting: Nesting) -> Result<HiveType> {
        if let Some(plain) = self.choose(PLAIN_TYPES) {
            let is_integer = plain.to_arrow().is_integer() || *plain == HiveType::LargeInt;
            if nesting.is_warehouse && is_integer && self.at("(") {
                self.parenthesized(|reader| reader.within("display width", 0..=255))?;
            }
            Ok(plain.clone())
        } else if self.words("varchar") {
            let longest = if nesting.is_warehouse { MAX_WAREHOUSE_VARCHAR } else { MAX_HIVE_VARCHAR };
            self.string_length(longest, nesting).map(HiveType::Varchar)
        } else if self.words("char") {
            self.string_length(255, nesting).map(HiveType::Char)
        } else if !self.any_words(&["decimal", "dec", "numeric"]) {
            self.refuse_any(&["variant", "time", "interval", "geometry", "geography", "uniontype"])?;
            self.expected("a type")
        } else if self.at("(") {
            self.parenthesized(|reader| {
                let precision = reader.within("precision", 1..=38)?;
                let scale = reader.after(",", |reader| reader.within("scale", 0..=precision))?.unwrap_or(0);
                Ok(HiveType::Decimal { precision: precision as u8, scale: scale as u8 })
            })
        } else {
            Ok(HiveType::Decimal { precision: 10, scale: 0 })
        }
    }

    fn string_length(&mut self, longest: u32, nesting: Nesting) -> Result<u32> {
        if nesting.is_warehouse && !self.at("(") {
            return Ok(1);
        }
        self.parenthesized(|reader| reader.within("length", 1..=longest))
    }

    fn within(&mut self, what: &str, range: RangeInclusive<u32>) -> Result<u32> {
        self.number(&format!("a {what} from {} to {}", range.start(), range.end()), |number| range.contains(number))
    }

    fn fields(&mut self, nesting: Nesting) -> Result<HiveType> {
        let mut names = HashSet::new();
        let fields = self.separated(|reader| {
            if !names.insert(reader.peek(0).value.to_lowercase()) {
                return reader.expected("a field name that is not repeated");
            }
            let name = reader.ident()?;
            reader.words(":");
            Ok(StructField {
                name: if nesting.keeps_case { name.written } else { name.name },
                data_type: reader.any_type(nesting)?,
            })
        });
        fields.map(HiveType::Struct)
    }
}
