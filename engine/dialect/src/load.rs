//! LOAD LABEL, and the statements that follow and steer a load.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_metastore::jobs::Stage;

use crate::ast::{self, Expr, Relation};
use crate::warehouse::{Aspect, PartitionNames};
use crate::{Name, Query};

/// The columns that follow those of a load's files: the file's place among the paths, the line or row in it, what is
/// wrong with the record, and the record as it was read.
pub const ORIGIN: [&str; 4] = ["$file", "$line", "$fault", "$raw"];

/// The target of SET that says whether a row of a PRIMARY KEY table is written or deleted.
pub const OPERATION: &str = "__op";

#[derive(Debug)]
pub enum Statement {
    /// With the statement's text, which is what the job keeps.
    Submit(Box<Load>, String),
    Show(Show),
    Cancel {
        database: Option<String>,
        label: String,
    },
    Alter {
        database: Option<String>,
        label: String,
        properties: BTreeMap<String, String>,
    },
}

#[derive(Debug, Default)]
pub struct Load {
    pub database: Option<String>,
    pub label: String,
    pub sources: Vec<Source>,
    /// `None` for WITH BROKER.
    pub resource: Option<String>,
    /// Those after WITH BROKER or WITH RESOURCE.
    pub access: BTreeMap<String, String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Source {
    pub input: Input,
    pub is_negative: bool,
    /// In the load's database.
    pub table: String,
    pub partitions: Option<PartitionNames>,
    pub assignments: Assignments,
}

#[derive(Debug)]
pub enum Input {
    /// The condition is the one column of a query on the converted rows.
    Files(Files, Option<Query>),
    /// The query gives all columns of the rows that WHERE keeps.
    Table(Name, Query),
}

/// What is `None` or empty was not said. Text is as the string literal gives it: `"\\x01"` is four characters.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Files {
    pub paths: Vec<String>,
    pub format: Option<Format>,
    pub column_separator: Option<String>,
    pub row_separator: Option<String>,
    pub skip_header: Option<u64>,
    pub trim_space: Option<bool>,
    pub enclose: Option<String>,
    pub escape: Option<String>,
    pub columns: Vec<String>,
    pub path_columns: Vec<String>,
    /// The targets of SET.
    pub assigned: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Csv,
    Parquet,
    Orc,
}

/// SET
#[derive(Debug, Default)]
pub struct Assignments {
    pub targets: Vec<Assigned>,
    /// A query on the source's rows, with a column for each target. `None` if there is none.
    pub values: Option<Query>,
}

#[derive(Debug)]
pub struct Assigned {
    pub column: String,
    /// Whether the value is the argument of `bitmap_dict`.
    pub is_numbered: bool,
}

#[derive(Debug, Default)]
pub struct Show {
    pub database: Option<String>,
    pub label: Option<LabelTest>,
    pub stage: Option<Stage>,
    /// A column, and whether it ascends.
    pub order: Option<(String, bool)>,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Debug)]
pub enum LabelTest {
    Equals(String),
    Like(String),
}

impl Assignments {
    pub(crate) fn new(assignments: Vec<(Assigned, Expr)>, source: &Name, sql: &str) -> Self {
        let (targets, values): (Vec<_>, Vec<_>) = assignments.into_iter().unzip();
        Self { values: (!values.is_empty()).then(|| select(values, source, None, sql)), targets }
    }
}

pub(crate) fn select(items: Vec<Expr>, from: &Name, filter: Option<Expr>, sql: &str) -> Query {
    let tree = ast::Query::plain(items, Relation::Table(from.clone(), Aspect::Rows), filter);
    let (tables, databases) = (vec![from.clone()], [from.database.clone()].into());
    Query { tree: Arc::new(tree), sql: sql.into(), tables, databases, targets: Vec::new() }
}
