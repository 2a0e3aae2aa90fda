//! Text to [`Statement`], by recursive descent.

mod call;
mod ddl;
mod escapes;
mod expression;
mod interval;
mod lexer;
mod primary;
mod query;
mod reader;
mod relation;
mod session;
mod show;
mod types;

use std::sync::Arc;

pub use self::lexer::Position;
use self::reader::{Reader, read};
pub use self::types::{MAX_TYPE_DEPTH, parse_schema};
use crate::{ExplainMode, Insert, PartitionSpec, PartitionValue, Query, Result, Statement};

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
    "add", "alter", "analyze", "cache", "commit", "create", "delete", "drop", "export", "grant", "import", "insert",
    "load", "lock", "merge", "refresh", "revoke", "rollback", "show", "start", "truncate", "uncache", "update",
];

impl Reader<'_> {
    fn statement(&mut self) -> Result<Statement> {
        if self.at_query(0) {
            Ok(Statement::Query(self.query()?))
        } else if self.words("explain") {
            self.explain()
        } else if self.words("insert into") {
            self.insert()
        } else if self.words("use") {
            self.use_database()
        } else if let Some(show) = self.show()? {
            Ok(Statement::Show(show))
        } else if let Some(statement) = self.ddl()? {
            Ok(statement)
        } else if OTHER_STATEMENTS.iter().any(|word| self.at(word)) {
            self.refuse(&format!("{} {}", self.text(0), self.text(1)).to_uppercase())
        } else {
            self.expected("a statement")
        }
    }

    fn query(&mut self) -> Result<Query> {
        let tree = Arc::new(self.query_tree()?);
        Ok(Query { tree, sql: self.sql.into(), tables: std::mem::take(&mut self.tables) })
    }

    fn explain(&mut self) -> Result<Statement> {
        let modes =
            [("extended", ExplainMode::Extended), ("formatted", ExplainMode::Plain), ("analyze", ExplainMode::Analyze)];
        let mode = modes.into_iter().find(|(word, _)| self.words(word)).map_or(ExplainMode::Plain, |(_, mode)| mode);
        if !self.at_query(0) {
            return self.refuse("EXPLAIN of anything but a query");
        }
        Ok(Statement::Explain { mode, query: self.query()? })
    }

    fn insert(&mut self) -> Result<Statement> {
        self.words("table");
        let table = self.name()?;
        let partition = self.partition_spec()?;
        let has_list = self.at("(") && self.is_name(1) && (self.is(2, ",") || self.is(2, ")"));
        let columns = if has_list { self.list(Self::identifier)? } else { Vec::new() };
        Ok(Statement::Insert(Insert { table, partition, columns, query: self.query()? }))
    }

    fn partition_spec(&mut self) -> Result<PartitionSpec> {
        if !self.words("partition") {
            return Ok(Vec::new());
        }
        self.list(|reader| {
            let column = reader.identifier()?;
            if !reader.words("=") {
                return Ok((column, PartitionValue::Dynamic));
            }
            let value = if reader.words("null") { None } else { Some(reader.constant()?) };
            Ok((column, PartitionValue::Static(value)))
        })
    }
}
