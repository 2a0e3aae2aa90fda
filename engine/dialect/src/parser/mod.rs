//! Text to [`Statement`], by recursive descent.

mod access;
mod alter;
mod call;
mod ddl;
mod escapes;
mod expression;
mod groups;
mod insert;
mod interval;
mod lexer;
mod materialized;
mod passwords;
mod primary;
mod query;
mod reader;
mod relation;
mod resource;
mod session;
mod show;
mod table;
mod types;
mod warehouse;

use std::sync::Arc;

pub use self::lexer::Position;
pub use self::passwords::from_password;
use self::reader::{Reader, read};
pub use self::types::{MAX_TYPE_DEPTH, parse_schema};
use crate::{ExplainMode, Query, Result, Statement, ast};

pub fn parse(sql: &str) -> Result<Statement> {
    match session::parse_setting(sql)? {
        Some(statement) => Ok(statement),
        None => read(sql, |reader| reader.statement()),
    }
}

/// Parses the stored text of a view.
pub fn parse_query(sql: &str) -> Result<Query> {
    read(sql, |reader| reader.query())
}

/// The first words of Hive and Spark statements that Skep does not run.
const OTHER_STATEMENTS: &[&str] = &[
    "add", "alter", "analyze", "cache", "commit", "create", "drop", "export", "import", "insert", "load", "lock",
    "merge", "msck", "refresh", "replace", "rollback", "show", "start", "truncate", "uncache",
];

impl Reader<'_> {
    fn statement(&mut self) -> Result<Statement> {
        if self.at_insert() {
            self.inserts().map(Statement::Insert)
        } else if let Some(statement) = self.access_statement()? {
            Ok(Statement::Access(statement))
        } else if let Some(statement) = self.warehouse_statement()? {
            Ok(statement)
        } else if self.at_query(0) {
            Ok(Statement::Query(self.query()?))
        } else if self.words("explain") {
            self.explain()
        } else if self.words("load data") {
            self.load().map(Statement::Load)
        } else if let Some(statement) = self.load_statement()? {
            Ok(Statement::BulkLoad(statement))
        } else if let Some(statement) = self.materialized_statement()? {
            Ok(Statement::Materialized(statement))
        } else if let Some(statement) = self.group_statement()? {
            Ok(Statement::Group(statement))
        } else if let Some(statement) = self.resource_statement()? {
            Ok(Statement::Resource(statement))
        } else if self.words("use") {
            self.use_database()
        } else if let Some(show) = self.show()? {
            Ok(Statement::Show(show))
        } else if let Some(statement) = self.ddl()? {
            Ok(statement)
        } else if let Some(statement) = self.alter()? {
            Ok(statement)
        } else if OTHER_STATEMENTS.iter().any(|word| self.at(word)) {
            self.refuse(&format!("{} {}", self.text(0), self.text(1)).to_uppercase())
        } else {
            self.expected("a statement")
        }
    }

    fn query(&mut self) -> Result<Query> {
        self.query_tree().map(|tree| self.finished(tree))
    }

    fn finished(&mut self, tree: ast::Query) -> Query {
        Query {
            tree: Arc::new(tree),
            sql: self.sql.into(),
            tables: std::mem::take(&mut self.tables),
            databases: std::mem::take(&mut self.databases),
            targets: Vec::new(),
        }
    }

    fn explain(&mut self) -> Result<Statement> {
        let modes =
            [("extended", ExplainMode::Extended), ("formatted", ExplainMode::Plain), ("analyze", ExplainMode::Analyze)];
        let mode = modes.into_iter().find(|(word, _)| self.words(word)).map_or(ExplainMode::Plain, |(_, mode)| mode);
        if !self.at_query(0) || self.at_insert() {
            return self.refuse("EXPLAIN of anything but a query");
        }
        Ok(Statement::Explain { mode, query: self.query()? })
    }
}
