//! How a warehouse table is declared.

use serde::{Deserialize, Serialize};

use crate::Location;
use crate::views::Materialization;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tablets {
    /// The folder of its files.
    pub location: Location,
    pub layout: Layout,
    /// Raised by every change to its definition, partitions or segments.
    pub revision: i64,
    /// The last ids given out. None is used twice.
    pub last_column: u32,
    pub last_partition: i64,
    /// Only a materialized view has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<Box<Materialization>>,
    /// Whether a materialized view has ever read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_views: bool,
}

/// Columns are given by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub model: KeyModel,
    pub key: Vec<String>,
    /// ORDER BY. If it is empty, rows are sorted by the key.
    pub order: Vec<String>,
    pub partitioning: Scheme,
    pub partition_key: Vec<String>,
    /// Empty for DISTRIBUTED BY RANDOM.
    pub bucket_key: Vec<String>,
    /// For a partition that is given no number of its own.
    pub buckets: Option<u32>,
    pub indexes: Vec<Index>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyModel {
    #[default]
    Duplicate,
    Aggregate,
    Unique,
    Primary,
}

impl KeyModel {
    pub const ALL: [(&str, Self); 4] = [
        ("duplicate", Self::Duplicate),
        ("aggregate", Self::Aggregate),
        ("unique", Self::Unique),
        ("primary", Self::Primary),
    ];

    /// Whether several stored rows may make one row of the table.
    pub fn merges_on_read(self) -> bool {
        matches!(self, Self::Aggregate | Self::Unique)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    #[default]
    None,
    Range,
    List,
    /// Writes make a partition for each value.
    Values,
    /// Writes make a partition for each slice of time.
    Slices(Period),
}

impl Scheme {
    /// Whether writes make the partitions.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Values | Self::Slices(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub count: u32,
    pub unit: Unit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Unit {
    pub const ALL: [(&str, Self); 5] =
        [("hour", Self::Hour), ("day", Self::Day), ("week", Self::Week), ("month", Self::Month), ("year", Self::Year)];
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub column: String,
    pub comment: Option<String>,
}

/// What a warehouse table's column has beside its name and type.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits {
    /// By which segments know it, whatever it is called.
    pub id: u32,
    /// NOT NULL
    pub is_required: bool,
    pub aggregation: Option<Aggregation>,
    pub default: Option<DefaultValue>,
    /// Its value in the segments that were written before it was added.
    pub backfill: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aggregation {
    Sum,
    Min,
    Max,
    Replace,
    ReplaceIfNotNull,
    BitmapUnion,
    HllUnion,
}

impl Aggregation {
    pub const ALL: [(&str, Self); 7] = [
        ("sum", Self::Sum),
        ("min", Self::Min),
        ("max", Self::Max),
        ("replace", Self::Replace),
        ("replace_if_not_null", Self::ReplaceIfNotNull),
        ("bitmap_union", Self::BitmapUnion),
        ("hll_union", Self::HllUnion),
    ];
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DefaultValue {
    Text(String),
    CurrentTimestamp,
    Uuid,
}

/// The keyword for one of the values in an `ALL`.
pub fn keyword<T: PartialEq>(all: &[(&str, T)], value: T) -> String {
    all.iter().find(|(_, known)| *known == value).map(|(word, _)| word.to_uppercase()).unwrap_or_default()
}
