//! A result's columns and values as text, JSON and CSV, for `skep sql` and the REST routes alike.

use std::collections::HashSet;
use std::io;

use serde::Serialize;
use serde_json::value::RawValue;
use skep_idl::Cell;
use skep_idl::tcli::{TColumnDesc, TTableSchema, TTypeEntry, TTypeId, TTypeQualifierValue};

/// In the order of their ids.
const TYPE_NAMES: [&str; 23] = [
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "string",
    "timestamp",
    "binary",
    "array",
    "map",
    "struct",
    "uniontype",
    "user_defined",
    "decimal",
    "void",
    "date",
    "varchar",
    "char",
    "interval_year_month",
    "interval_day_time",
    "timestamp with local time zone",
];

#[derive(Serialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    type_name: String,
    #[serde(skip)]
    pub type_id: TTypeId,
}

impl Column {
    pub fn all_of(schema: TTableSchema) -> Vec<Self> {
        schema.columns.into_iter().map(Self::of).collect()
    }

    fn of(column: TColumnDesc) -> Self {
        let entry = column.type_desc.types.first().map(|TTypeEntry::PrimitiveEntry(entry)| entry);
        let type_id = entry.map_or(TTypeId::STRING_TYPE, |entry| entry.type_);
        let qualifier = |name: &str| match entry?.type_qualifiers.as_ref()?.qualifiers.get(name)? {
            TTypeQualifierValue::I32Value(value) => Some(i64::from(*value)),
            TTypeQualifierValue::StringValue(_) => None,
        };
        let family = usize::try_from(type_id.0).ok().and_then(|id| TYPE_NAMES.get(id)).unwrap_or(&"string");
        let size = qualifier("precision").or_else(|| qualifier("characterMaximumLength"));
        Self { type_name: type_name(family, size, qualifier("scale")), name: column.column_name, type_id }
    }
}

/// As DESCRIBE gives it, from the parts that JDBC keeps apart.
pub fn type_name(family: &str, size: Option<i64>, scale: Option<i64>) -> String {
    match (family.to_lowercase().as_str(), size, scale) {
        ("decimal", Some(precision), Some(scale)) => format!("decimal({precision},{scale})"),
        (name @ ("char" | "varchar"), Some(length), _) => format!("{name}({length})"),
        // The names of a struct's fields keep their case.
        _ if family.contains('<') => family.to_owned(),
        (name, ..) => name.to_owned(),
    }
}

/// An object keeps only one value for a key, so a name that repeats gets its column's number.
pub fn make_names_unique(columns: &mut [Column]) {
    let mut keys = HashSet::new();
    for (column, position) in columns.iter_mut().zip(1..) {
        while !keys.insert(column.name.clone()) {
            column.name = format!("{}_{position}", column.name);
        }
    }
}

pub fn text(cell: &Cell) -> Option<String> {
    Some(match cell {
        Cell::Null => return None,
        Cell::Boolean(value) => value.to_string(),
        Cell::Integer(value) => value.to_string(),
        Cell::Double(value) => format!("{value:?}").replace("inf", "Infinity"),
        Cell::Text(text) => text.clone(),
        Cell::Binary(bytes) => bytes.iter().fold("0x".into(), |hex: String, byte| hex + &format!("{byte:02x}")),
    })
}

/// Which values stand in JSON as they are. The others are strings, as are those with no JSON form, such as NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bare {
    Nothing,
    /// Numbers and booleans.
    Scalars,
    /// Arrays, maps and structs too.
    All,
}

impl Bare {
    pub fn json(self, cell: &Cell, type_id: TTypeId) -> String {
        let is_bare = match (cell, type_id) {
            (Cell::Text(_), TTypeId::ARRAY_TYPE | TTypeId::MAP_TYPE | TTypeId::STRUCT_TYPE) => self == Self::All,
            (Cell::Text(_), TTypeId::DECIMAL_TYPE) | (Cell::Boolean(_) | Cell::Integer(_) | Cell::Double(_), _) => {
                self != Self::Nothing
            }
            _ => false,
        };
        match text(cell) {
            None => "null".into(),
            Some(text) if is_bare && serde_json::from_str::<&RawValue>(&text).is_ok() => text,
            Some(text) => quoted(text),
        }
    }

    pub fn array(self, row: &[Cell], columns: &[Column]) -> String {
        let values: Vec<_> = row.iter().zip(columns).map(|(cell, column)| self.json(cell, column.type_id)).collect();
        format!("[{}]", values.join(","))
    }

    pub fn object(self, row: &[Cell], columns: &[Column]) -> String {
        let member = |(cell, column): (_, &Column)| {
            format!("{}:{}", quoted(column.name.clone()), self.json(cell, column.type_id))
        };
        format!("{{{}}}", row.iter().zip(columns).map(member).collect::<Vec<_>>().join(","))
    }
}

fn quoted(text: String) -> String {
    serde_json::Value::String(text).to_string()
}

pub fn csv(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row)?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

/// Whether a spreadsheet could run it. Some trim a field first, and some take the full-width signs.
pub fn is_formula(text: &str) -> bool {
    let has_sign = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    (has_sign || text.starts_with(['\t', '\r'])) && !text.trim_start_matches(' ').parse().is_ok_and(f64::is_finite)
}
