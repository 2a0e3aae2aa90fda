//! Every statement that Skep understands. Names are in lower case.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use datafusion::logical_expr::Operator;
use skep_functions::Typed;
use skep_metastore::warehouse::Traits;

use crate::warehouse::{self, PartitionNames};
use crate::{HiveType, access, ast, groups, load, materialized, resource};

#[derive(Debug)]
pub enum Statement {
    Query(Query),
    Explain {
        mode: ExplainMode,
        query: Query,
    },
    /// Several, in Hive's `FROM ... INSERT ... INSERT ...`.
    Insert(Vec<Insert>),
    Load(Load),
    Modify(warehouse::Modify),
    BulkLoad(load::Statement),
    Materialized(materialized::Statement),
    Resource(resource::Statement),
    Group(groups::Statement),
    Access(access::Statement),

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
    AlterDatabase {
        name: String,
        properties: BTreeMap<String, String>,
    },
    CreateTable(Box<CreateTable>),
    CreateWarehouseTable(Box<warehouse::CreateTable>),
    CreateView(Box<CreateView>),
    Drop {
        view: bool,
        name: Name,
        if_exists: bool,
    },
    Alter {
        name: Name,
        change: Alteration,
    },
    AlterPartitions {
        name: Name,
        change: PartitionChange,
    },
    AlterWarehouseTable {
        name: Name,
        change: warehouse::Alteration,
    },
    Analyze {
        name: Name,
        partition: PartitionSpec,
        extent: Analysis,
    },
    Refresh(Name),

    Show(Show),
}

/// Statements that report on the catalog.
#[derive(Debug)]
pub enum Show {
    Catalogs { pattern: Option<String> },
    Databases { catalog: Option<String>, pattern: Option<String> },
    Tables { database: Option<String>, pattern: Option<String>, only_views: bool },
    TablesExtended { database: Option<String>, pattern: String },
    Columns { table: Name, pattern: Option<String> },
    Partitions { table: Name, filter: PartitionSpec },
    Properties { table: Name, key: Option<String> },
    Create { name: Name, only_view: bool },
    Indexes(Name),
    Functions { pattern: Option<String> },
    Function { name: String, extended: bool },
    Table { name: Name, detail: Detail, partition: PartitionSpec },
    Column { table: Name, column: String, detail: Detail },
    Query(Query),
    Database(String),
}

/// The word after DESCRIBE.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Plain,
    Formatted,
    Extended,
}

impl Statement {
    pub fn has_result_set(&self) -> bool {
        match self {
            Self::BulkLoad(statement) => matches!(statement, load::Statement::Show(_)),
            Self::Materialized(statement) => statement.has_result_set(),
            Self::Access(statement) => statement.has_result_set(),
            Self::Resource(statement) => statement.has_result_set(),
            Self::Group(statement) => matches!(statement, groups::Statement::Show(_)),
            other => matches!(other, Self::Query(_) | Self::Explain { .. } | Self::ShowSettings { .. } | Self::Show(_)),
        }
    }

    /// Whether it may change what is stored. Any other statement can safely be run twice.
    pub fn writes(&self) -> bool {
        match self {
            Self::CreateView(view) => !view.temporary,
            Self::Materialized(statement) => statement.writes(),
            Self::Use(_) | Self::Set { .. } | Self::Reset(_) | Self::Refresh(_) => false,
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
    /// The databases in those names that are not, as they are written. `None` is the current one.
    pub databases: BTreeSet<Option<String>>,
    /// The columns that it fills, if it is a bare VALUES on its way to a warehouse table.
    pub targets: Vec<Target>,
}

#[derive(Debug, Clone)]
pub struct Target {
    pub data_type: HiveType,
    pub default: Typed,
}

/// The name of a table or view.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    /// It may be `catalog.database`.
    pub database: Option<String>,
    pub table: String,
    /// In the user's letter case, which PyHive looks for in the error about a missing table.
    pub written: String,
}

impl Name {
    pub fn bare(table: &str) -> Self {
        Self { database: None, table: table.to_owned(), written: table.to_owned() }
    }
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
    pub lifetime: Lifetime,
    pub is_external: bool,
    pub if_exists: IfExists,
    /// Empty if they come from the query, the other table or the files.
    pub columns: Vec<ColumnDefinition>,
    pub partitioning: Partitioning,
    pub clustering: Option<Clustering>,
    pub format: FormatClauses,
    pub location: Option<String>,
    pub notes: Notes,
    pub like: Option<Name>,
    pub query: Option<Query>,
}

impl CreateTable {
    /// A managed table with no clauses.
    pub fn plain(name: Name, if_exists: IfExists) -> Self {
        Self {
            name,
            lifetime: Lifetime::Stored,
            is_external: false,
            if_exists,
            columns: Vec::new(),
            partitioning: Partitioning::Existing(Vec::new()),
            clustering: None,
            format: FormatClauses::default(),
            location: None,
            notes: Notes::default(),
            like: None,
            query: None,
        }
    }

    /// Whether it can only be a Hive table, whatever it is LIKE.
    pub fn has_hive_clauses(&self) -> bool {
        self.lifetime != Lifetime::Stored
            || self.is_external
            || self.format != FormatClauses::default()
            || self.location.is_some()
            || self.clustering.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Stored,
    /// Hive's, which hides any table of its name in its database.
    TemporaryTable,
    /// Spark's `CREATE TEMPORARY VIEW ... USING`, which belongs to no database.
    TemporaryView,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Keep,
    Replace,
}

/// What a statement says of the files' format, as it says it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FormatClauses {
    pub using: Option<String>,
    /// A word such as `orc`, or the class after INPUTFORMAT.
    pub stored_as: Option<String>,
    pub serde: Option<String>,
    /// Whether there is a ROW FORMAT DELIMITED, whose parts are among the options under Hive's keys.
    pub is_delimited: bool,
    pub options: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Clustering {
    pub columns: Vec<String>,
    /// Each name with whether it ascends.
    pub sorted_by: Vec<(String, bool)>,
    pub buckets: u32,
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
    pub if_exists: IfExists,
    /// Names and comments. Empty if they come from the query.
    pub columns: Vec<(String, Option<String>)>,
    pub notes: Notes,
    pub query: Query,
    pub query_text: String,
}

#[derive(Debug)]
pub struct Insert {
    pub table: Name,
    /// `PARTITION (a, b)` is here whatever the table's kind, as only the kind tells columns from partitions.
    pub partition: PartitionSpec,
    /// The forms that only a warehouse table takes.
    pub named: Option<PartitionNames>,
    pub label: Option<String>,
    /// What becomes of the rows that are there. `None` adds to them.
    pub overwrite: Option<Overwrite>,
    /// Empty if the query gives every column.
    pub columns: Vec<String>,
    pub query: Query,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    Always,
    /// IF NOT EXISTS: nothing is done if the partition is there.
    UnlessPartitionExists,
}

#[derive(Debug)]
pub struct Load {
    pub path: String,
    /// A local file is copied, and any other is moved.
    pub is_local: bool,
    pub overwrite: bool,
    pub table: Name,
    pub partition: PartitionSpec,
}

/// A change to the definition of a table or view.
#[derive(Debug)]
pub enum Alteration {
    Rename(Name),
    SetProperties(BTreeMap<String, String>),
    UnsetProperties { keys: Vec<String>, if_exists: bool },
    SetOwner(String),
    SetLocation(String),
    SetFormat(FormatClauses),
    SetQuery { query: Query, text: String },
    Columns(ColumnAlteration),
}

#[derive(Debug)]
pub enum ColumnAlteration {
    Add(Vec<(warehouse::Column, Option<Place>)>),
    Replace(Vec<ColumnDefinition>),
    Drop { names: Vec<String>, if_exists: bool },
    Change(ColumnChange),
}

/// What is `None` stays as it is.
#[derive(Debug, Default)]
pub struct ColumnChange {
    pub column: String,
    pub name: Option<String>,
    pub data_type: Option<HiveType>,
    pub comment: Option<String>,
    pub place: Option<Place>,
    /// Those that MODIFY COLUMN gives.
    pub traits: Traits,
}

#[derive(Debug)]
pub enum Place {
    First,
    After(String),
}

/// A change to a table's partitions, or with TRUNCATE to its files alone.
#[derive(Debug)]
pub enum PartitionChange {
    /// Each with its LOCATION.
    Add {
        partitions: Vec<(PartitionSpec, Option<String>)>,
        if_not_exists: bool,
    },
    Drop {
        partitions: Vec<Vec<Comparison>>,
        if_exists: bool,
    },
    Rename {
        from: PartitionSpec,
        to: PartitionSpec,
    },
    SetLocation(PartitionSpec, String),
    SetFormat(PartitionSpec, FormatClauses),
    Truncate(PartitionSpec),
    Repair {
        adds: bool,
        drops: bool,
    },
}

/// `dt < '2024-01-01'`. A value of `None` is NULL.
pub type Comparison = (String, Operator, Option<String>);

#[derive(Debug)]
pub enum Analysis {
    /// NOSCAN
    Files,
    Rows,
    /// Empty for all of them.
    Columns(Vec<String>),
}

/// `PARTITION (a = 1, b)`
pub type PartitionSpec = Vec<(String, PartitionValue)>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartitionValue {
    /// `None` is NULL.
    Static(Option<String>),
    Dynamic,
}
