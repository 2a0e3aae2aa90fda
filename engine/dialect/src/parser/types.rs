//! The one reader of type names: for columns, for casts and for what the catalog stores.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Reader, read};
use crate::{Error, HiveType, Result, StructField};

/// Arrow's readers of spooled results and of stored schemas stop a little beyond this.
pub const MAX_TYPE_DEPTH: usize = 24;

impl FromStr for HiveType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        read(text, |reader| reader.data_type())
    }
}

/// A type, or a list of fields, as `from_json` is given one. Names keep their case, as JSON's keys do.
pub fn parse_schema(text: &str) -> Result<HiveType> {
    let inside = Nesting { depth: 0, keeps_case: true };
    read(text, |reader| reader.any_type(inside)).or_else(|_| read(text, |reader| reader.fields(inside)))
}

#[derive(Clone, Copy)]
struct Nesting {
    depth: usize,
    keeps_case: bool,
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
    ("float", &HiveType::Float),
    ("real", &HiveType::Float),
    ("double precision", &HiveType::Double),
    ("double", &HiveType::Double),
    ("string", &HiveType::String),
    ("binary", &HiveType::Binary),
    ("date", &HiveType::Date),
    ("timestamp with local time zone", &HiveType::TimestampLocalZone),
    ("timestamp", &HiveType::Timestamp),
    ("timestamp_ltz", &HiveType::Timestamp),
    ("timestamp_ntz", &HiveType::Timestamp),
    ("interval_year_month", &HiveType::IntervalYearMonth),
    ("interval year to month", &HiveType::IntervalYearMonth),
    ("interval_day_time", &HiveType::IntervalDayTime),
    ("interval day to second", &HiveType::IntervalDayTime),
];

impl Reader<'_> {
    pub(super) fn data_type(&mut self) -> Result<HiveType> {
        self.any_type(Nesting { depth: 0, keeps_case: false })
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
            return self.scalar_type();
        };
        self.expect(">").map(|()| nested)
    }

    fn scalar_type(&mut self) -> Result<HiveType> {
        if let Some(plain) = self.choose(PLAIN_TYPES) {
            Ok(plain.clone())
        } else if self.words("varchar") {
            self.parenthesized(|reader| reader.within("length", 1..=65_535)).map(HiveType::Varchar)
        } else if self.words("char") {
            self.parenthesized(|reader| reader.within("length", 1..=255)).map(HiveType::Char)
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
