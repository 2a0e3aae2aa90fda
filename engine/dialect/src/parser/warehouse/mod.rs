//! The grammar of warehouse tables, which is StarRocks'.

mod alter;
mod create;
mod load;
mod partitions;

use super::Reader;
use super::ddl::check_name;
use super::expression::CLAUSE_WORDS;
use super::insert::With;
use crate::ast::{Expr, ExprKind, Ident, Query, Relation};
use crate::warehouse::{ADDRESS, Aspect, Modify, PartitionNames};
use crate::{Error, Name, Result, Statement};

/// For tables and columns.
const MAX_NAME_LENGTH: usize = 1024;
const MAX_LABEL_LENGTH: usize = 128;
/// For partitions and indexes.
const MAX_OTHER_LENGTH: usize = 64;

impl Reader<'_> {
    pub(super) fn warehouse_statement(&mut self) -> Result<Option<Statement>> {
        let listings = [
            ("show temporary partitions from", &Aspect::PartitionList { is_temporary: true }),
            ("show tablets from", &Aspect::TabletList),
            ("show tablet from", &Aspect::TabletList),
        ];
        let aspect = if self.is_name(3) && self.words("show partitions from") {
            Aspect::PartitionList { is_temporary: false }
        } else if let Some(aspect) = self.choose(&listings) {
            aspect.clone()
        } else if self.at_modification() {
            let with = self.with_clause()?;
            return self.modification(with).map(|modify| Some(Statement::Modify(modify)));
        } else {
            return Ok(None);
        };
        let (at, name) = (self.offset(), self.name()?);
        self.tables.push(name.clone());
        let filter = self.after("where", Self::expression)?;
        let body = Query::plain(vec![Expr::star(at)], Relation::Table(name, aspect), filter).body;
        self.arranged(Vec::new(), body).map(|tree| Some(Statement::Query(self.finished(tree))))
    }

    fn at_modification(&self) -> bool {
        let begins = |ahead| self.is(ahead, "update") || (self.is(ahead, "delete") && self.is(ahead + 1, "from"));
        let ends_with = |ahead: &usize| self.is(*ahead, ")") && !self.is(ahead + 1, ",") && !self.is(ahead + 1, "as");
        self.at_any(&["delete", "update"])
            || (self.at("with") && self.outside_parentheses().find(ends_with).is_some_and(|last| begins(last + 1)))
    }

    fn modification(&mut self, with: With) -> Result<Modify> {
        let is_update = self.words("update");
        if !is_update {
            self.expect("delete from")?;
        }
        let (at, table) = (self.offset(), self.name()?);
        self.tables.push(table.clone());
        let mut from = Relation::Table(table.clone(), Aspect::Stored(self.partition_names()?));
        if !self.at("set") {
            from = self.aliased(from)?;
        }

        let (mut items, mut assigned) = (Vec::new(), Vec::new());
        if is_update {
            self.expect("set")?;
            items.push(Expr::star(at));
            for (column, value) in self.separated(Self::assignment)? {
                assigned.push((column, value.is_word("default")));
                items.extend((!value.is_word("default")).then_some(value));
            }
        } else {
            let address = Ident { name: ADDRESS.into(), written: ADDRESS.into() };
            items.push(Expr { kind: ExprKind::Name(vec![address]), at });
        }
        if self.at_any(&["using", "from"]) {
            return self.refuse("another table in DELETE or UPDATE, unless it is in a subquery");
        }
        let Some(filter) = self.after("where", Self::expression)? else {
            return self.expected("WHERE, which may be WHERE true");
        };
        Ok(Modify { table, assigned, query: self.finished(Query { with, ..Query::plain(items, from, Some(filter)) }) })
    }

    fn assignment(&mut self) -> Result<(String, Expr)> {
        let column = self.identifier()?;
        self.expect("=").and_then(|()| self.expression()).map(|value| (column, value))
    }

    /// `[TEMPORARY] PARTITION (a, b)`. With no name after it, PARTITION is a table's alias.
    pub(super) fn partition_names(&mut self) -> Result<Option<PartitionNames>> {
        let word = usize::from(self.at("temporary"));
        let is_clause = |words: &&str| words.split(' ').zip(word + 1..).all(|(next, ahead)| self.is(ahead, next));
        let has_names = self.is(word + 1, "(") || (self.is_name(word + 1) && !CLAUSE_WORDS.iter().any(is_clause));
        if !has_names || !["partition", "partitions"].iter().any(|keyword| self.is(word, keyword)) {
            return Ok(None);
        }
        let is_temporary = self.words("temporary");
        self.take_text();
        Ok(Some(PartitionNames { is_temporary, names: self.names()? }))
    }

    /// One, or several in parentheses.
    fn names(&mut self) -> Result<Vec<String>> {
        if self.at("(") { self.list(Self::identifier) } else { Ok(vec![self.identifier()?]) }
    }

    /// `WITH LABEL name`, unless that begins a common table named `label`.
    pub(super) fn label(&mut self) -> Result<Option<String>> {
        if !self.is_name(2) || self.is(2, "as") || !self.words("with label") {
            return Ok(None);
        }
        let label = self.ident()?.written;
        check_name(&label, MAX_LABEL_LENGTH).map(|()| Some(label))
    }

    pub(super) fn warehouse_table_name(&mut self) -> Result<Name> {
        self.name().and_then(|name| check_name(&name.table, MAX_NAME_LENGTH).map(|()| name))
    }

    /// Of a new partition or index, as it is written.
    fn short_name(&mut self) -> Result<String> {
        let name = self.ident()?.written;
        check_name(&name, MAX_OTHER_LENGTH).map(|()| name)
    }
}

fn check_column_name(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_LENGTH {
        return Err(Error::Invalid(format!("The name {name:.100} is longer than the limit of {MAX_NAME_LENGTH}")));
    }
    Ok(())
}
