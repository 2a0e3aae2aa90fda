//! What the catalog holds. The `Serialize` types are stored as JSON, so their shape is a storage format.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::warehouse::{Tablets, Traits};

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub(crate) String);

        impl $name {
            pub fn random() -> Self {
                Self(Uuid::new_v4().simple().to_string())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

id_type! {
    /// Tells a table from an earlier or later one of the same name.
    TableId
}
id_type!(IntentId);
id_type!(LeaseId);
id_type!(GarbageId);
id_type! {
    /// Tells the files that this deployment wrote to one table's folder from all others.
    Mark
}
id_type! {
    /// One run of one worker process.
    OwnerId
}
id_type! {
    /// One data folder. Hosts that share a PostgreSQL metastore may each have their own.
    FolderId
}
id_type! {
    /// One run of one gateway process.
    GatewayId
}
id_type! {
    /// One state of a session's record.
    Revision
}

impl OwnerId {
    pub fn on(folder: &FolderId) -> Self {
        Self(format!("{folder}-{}", Self::random()))
    }
}

impl From<String> for TableId {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<String> for FolderId {
    fn from(text: String) -> Self {
        Self(text)
    }
}

/// A table's or view's full name, in lower case. A database of an attached catalog is `catalog.database`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// What databases, tables and views all record about themselves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub owner: String,
    /// Seconds since 1970.
    pub created: i64,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    pub id: TableId,
    pub name: TableName,
    pub definition: TableDefinition,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub description: Description,
    /// Without a Hive table's partition columns.
    pub columns: Vec<Column>,
    pub partition_columns: Vec<Column>,
    pub kind: TableKind,
}

impl TableDefinition {
    /// The columns in the order of `SELECT *`.
    pub fn all_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().chain(&self.partition_columns)
    }

    pub fn is_view(&self) -> bool {
        matches!(self.kind, TableKind::View { .. })
    }

    /// `None` unless it is a warehouse table.
    pub fn tablets(&self) -> Option<&Tablets> {
        if let TableKind::Warehouse(tablets) = &self.kind { Some(tablets) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TableKind {
    Hive(Files),
    Warehouse(Tablets),
    /// `database` was current when the view was made; unqualified names in `query` belong to it.
    View {
        query: String,
        database: String,
    },
    /// ENGINE=HIVE: some columns of a Hive table in the metastore of a resource.
    Linked {
        resource: String,
        database: String,
        table: String,
    },
    /// A table of an attached catalog that can be listed and described, but not read. `what` follows "x is".
    Unreadable {
        what: String,
    },
}

/// Where and how a Hive table's rows are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Files {
    #[serde(flatten)]
    pub encoding: Encoding,
    pub location: Location,
    /// Whether the files outlive the table although they are in the data folder. All others do.
    #[serde(default)]
    pub is_kept: bool,
    /// Whether it was declared in Spark's way, with USING.
    #[serde(default)]
    pub is_spark: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buckets: Option<Buckets>,
}

impl Files {
    pub fn is_managed(&self) -> bool {
        matches!(self.location, Location::Managed(_)) && !self.is_kept
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    pub format: FileFormat,
    /// Hive's SERDEPROPERTIES, such as `field.delim`, or Spark's OPTIONS.
    #[serde(default)]
    pub options: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    Parquet,
    Orc,
    /// Hive's TEXTFILE with LazySimpleSerDe.
    Text,
    /// Hive's OpenCSVSerde.
    HiveCsv,
    /// Hive's JsonSerDe.
    HiveJson,
    /// Spark's `USING csv`.
    Csv,
    /// Spark's `USING json`.
    Json,
}

/// CLUSTERED BY
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buckets {
    pub columns: Vec<String>,
    /// Each name with whether it ascends.
    pub sorted_by: Vec<(String, bool)>,
    pub count: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    /// Relative to the data folder, which can therefore be moved.
    Managed(PathBuf),
    External(PathBuf),
    /// `s3://bucket/path` or `hdfs://host:port/path`, with no slash at the end.
    Remote(String),
}

impl Location {
    /// Reads a path or URI as Hadoop does, with no percent-decoding. It says nothing of whether it may be used.
    pub fn of_uri(text: &str) -> Self {
        match text.strip_prefix("file://").or_else(|| text.strip_prefix("file:")) {
            None if !text.starts_with('/') && text.contains(":/") => Self::Remote(text.trim_end_matches('/').into()),
            path => Self::External(Path::new(path.unwrap_or(text)).components().collect()),
        }
    }

    /// What versions and intents are kept under. Tables that are in one folder share them.
    pub fn key(&self) -> String {
        match self {
            Self::Managed(path) | Self::External(path) => path.display().to_string(),
            Self::Remote(uri) => uri.replacen("s3a://", "s3://", 1).replacen("s3n://", "s3://", 1),
        }
    }

    pub fn join(&self, child: &str) -> Self {
        match self {
            _ if child.is_empty() => self.clone(),
            Self::Managed(path) => Self::Managed(path.join(child)),
            Self::External(path) => Self::External(path.join(child)),
            Self::Remote(uri) => Self::Remote(format!("{uri}/{child}")),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// As Hive spells it, such as `array<decimal(10,2)>`.
    #[serde(rename = "type")]
    pub type_name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// In a view, the name of the query's column that this one shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// What it was called before it was renamed, oldest first, as it still is in older files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<String>,
    /// What ANALYZE found, by Hive's labels, such as `num_nulls`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub statistics: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traits: Traits,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Partition {
    /// Escaped as in a folder's name: `year=2024/month=1`.
    #[serde(skip)]
    pub name: String,
    /// `None` if it is the folder of that name in the table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// `None` if it is the table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<Encoding>,
    /// What ANALYZE found, by Hive's labels, such as `numRows`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub statistics: BTreeMap<String, String>,
}

/// How far the changes to the files in a table's folder, and to its partitions, have come.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Version {
    /// `None` before the first change.
    pub mark: Option<Mark>,
    /// The number of changes committed so far.
    pub generation: i64,
    /// The last generation that removed or moved something.
    pub rewritten: i64,
}

/// File work that any process may finish, any number of times.
#[derive(Debug, Clone)]
pub struct Intent {
    pub id: IntentId,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Move {
        from: Location,
        to: Location,
    },
    /// Leaves a later file of the same name. `modified` is in seconds since 1970.
    RemoveFile {
        file: Location,
        size: u64,
        modified: i64,
    },
    /// Only for a folder whose name is never used again.
    RemoveFolder(Location),
    RemoveIfEmpty(Location),
    /// Tells an attached Hive Metastore that a table, or these partitions of it, have been written.
    Announce {
        database: String,
        table: String,
        partitions: Vec<String>,
    },
}
