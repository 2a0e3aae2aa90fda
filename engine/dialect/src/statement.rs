//! Every statement that Skep understands. Names are in lower case.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{HiveType, ast};

#[derive(Debug)]
pub enum Statement {
    Query(Query),
    Explain {
        mode: ExplainMode,
        query: Query,
    },
    Insert(Insert),

    Use(String),
    Set {
        key: String,
        value: String,
    },
    /// `SET`, `SET -v` and `SET key`.
    ShowSettings {
        key: Option<String>,
        with_defaults: bool,
    },
    Reset(Option<String>),

    CreateDatabase {
        name: String,
        if_not_exists: bool,
        notes: Notes,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(Box<CreateTable>),
    CreateView(Box<CreateView>),
    Drop {
        view: bool,
        name: Name,
        if_exists: bool,
    },
    RepairTable(Name),

    Show(Show),
}

/// Statements that report on the catalog.
#[derive(Debug)]
pub enum Show {
    Databases { pattern: Option<String> },
    Tables { database: Option<String>, pattern: Option<String>, only_views: bool },
    Partitions { table: Name, filter: PartitionSpec },
    Functions { pattern: Option<String> },
    Function { name: String, extended: bool },
    Table { name: Name, formatted: bool },
    Database(String),
}

impl Statement {
    pub fn has_result_set(&self) -> bool {
        matches!(self, Self::Query(_) | Self::Explain { .. } | Self::ShowSettings { .. } | Self::Show(_))
    }

    /// Whether it may change what is stored. Any other statement can safely be run twice.
    pub fn writes(&self) -> bool {
        match self {
            Self::CreateView(view) => !view.temporary,
            Self::Use(_) | Self::Set { .. } | Self::Reset(_) => false,
            other => !other.has_result_set(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExplainMode {
    Plain,
    Extended,
    Analyze,
}

/// A query, ready to plan.
#[derive(Debug, Clone)]
pub struct Query {
    pub(crate) tree: Arc<ast::Query>,
    /// The text into which the tree's offsets point.
    pub(crate) sql: Arc<str>,
    /// Every name that the query reads from. Some may be its own common table expressions.
    pub tables: Vec<Name>,
}

/// The name of a table or view.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub database: Option<String>,
    pub table: String,
    /// In the user's letter case, which PyHive looks for in the error about a missing table.
    pub written: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[derive(Debug, Default)]
pub struct Notes {
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct CreateTable {
    pub name: Name,
    pub if_not_exists: bool,
    /// Empty if they come from the query or the files.
    pub columns: Vec<ColumnDefinition>,
    pub partitioning: Partitioning,
    pub location: Option<String>,
    pub notes: Notes,
    pub query: Option<Query>,
}

#[derive(Debug, Clone)]
pub struct ColumnDefinition {
    pub name: String,
    pub data_type: HiveType,
    pub comment: Option<String>,
}

#[derive(Debug)]
pub enum Partitioning {
    /// Spark's form, which picks among the table's columns. Empty for a table with no partitions.
    Existing(Vec<String>),
    /// Hive's form, which adds columns.
    Added(Vec<ColumnDefinition>),
}

#[derive(Debug)]
pub struct CreateView {
    pub name: Name,
    pub temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// Names and comments. Empty if they come from the query.
    pub columns: Vec<(String, Option<String>)>,
    pub notes: Notes,
    pub query: Query,
    pub query_text: String,
}

#[derive(Debug)]
pub struct Insert {
    pub table: Name,
    pub partition: PartitionSpec,
    /// Empty if the query gives every column.
    pub columns: Vec<String>,
    pub query: Query,
}

/// `PARTITION (a = 1, b)`
pub type PartitionSpec = Vec<(String, PartitionValue)>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartitionValue {
    /// `None` is NULL.
    Static(Option<String>),
    Dynamic,
}
