//! CREATE and DROP, but for the clauses of a table.

use super::Reader;
use crate::{CreateTable, CreateView, Error, IfExists, Lifetime, Notes, Query, Result, Statement};

/// Hive's limit.
const MAX_NAME_LENGTH: usize = 128;
/// StarRocks' limit.
const MAX_DATABASE_LENGTH: usize = 256;

impl Reader<'_> {
    pub(super) fn ddl(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.any_words(&["create database", "create schema"]) {
            self.create_database()?
        } else if self.any_words(&["drop database", "drop schema"]) {
            let (if_exists, name) = (self.words("if exists"), self.database()?);
            let cascade = !self.words("restrict") && self.words("cascade");
            Statement::DropDatabase { name, if_exists, cascade }
        } else if self.words("drop table") {
            let (if_exists, name) = (self.words("if exists"), self.name()?);
            self.any_words(&["purge", "force"]);
            Statement::Drop { view: false, name, if_exists }
        } else if self.words("drop view") {
            Statement::Drop { view: true, if_exists: self.words("if exists"), name: self.name()? }
        } else if self.words("create") {
            self.create()?
        } else {
            return Ok(None);
        }))
    }

    fn create_database(&mut self) -> Result<Statement> {
        let if_not_exists = self.words("if not exists");
        let name = self.database()?;
        check_name(name.split_once('.').map_or(&name, |(_catalog, name)| name), MAX_DATABASE_LENGTH)?;
        let mut notes = Notes { comment: self.comment()?, ..Notes::default() };
        if self.at("location") {
            return self.refuse("a LOCATION for a database");
        }
        if self.any_words(&["with dbproperties", "with properties"]) {
            notes.properties = self.properties()?;
        }
        Ok(Statement::CreateDatabase { name, if_not_exists, notes })
    }

    fn create(&mut self) -> Result<Statement> {
        let start = self.offset();
        let or_replace = self.words("or replace");
        let temporary = self.any_words(&["temporary", "temp"]);
        let is_external = self.words("external");
        let is_view = !is_external && self.words("view");
        if !is_view && !self.words("table") {
            self.identifier()?;
            let what = format!("CREATE {}", self.text_since(start).to_uppercase());
            return Err(Error::unsupported_at(what, self.position(start)));
        }
        let if_exists = match (or_replace, self.words("if not exists")) {
            (false, false) => IfExists::Fail,
            (false, true) => IfExists::Keep,
            (true, false) => IfExists::Replace,
            (true, true) => {
                let what = if is_view { "view" } else { "table" };
                return Err(Error::Invalid(format!("A {what} cannot be made with both OR REPLACE and IF NOT EXISTS")));
            }
        };
        let name = self.name()?;
        if !is_view && self.at_warehouse_table() {
            if temporary || is_external {
                return self.refuse("a TEMPORARY or EXTERNAL warehouse table");
            }
            return Ok(Statement::CreateWarehouseTable(Box::new(self.warehouse_table(name, if_exists)?)));
        }
        check_new_name(&name.table)?;

        let lifetime = match (temporary, is_view) {
            (true, true) if self.has_source() => Lifetime::TemporaryView,
            (true, false) => Lifetime::TemporaryTable,
            (false, false) => Lifetime::Stored,
            (_, true) => {
                let columns = self.optional_list(|reader| Ok((reader.identifier()?, reader.comment()?)))?;
                let comment = self.comment()?;
                let properties = self.after("tblproperties", Self::properties)?.unwrap_or_default();
                if self.at("using") {
                    return self.refuse("a view with USING that is not TEMPORARY");
                }
                let (notes, (query, query_text)) = (Notes { comment, properties }, self.view_query()?);
                let view = CreateView { name, temporary, if_exists, columns, notes, query, query_text };
                return Ok(Statement::CreateView(Box::new(view)));
            }
        };
        let table = self.table_clauses(CreateTable { lifetime, is_external, ..CreateTable::plain(name, if_exists) })?;
        Ok(Statement::CreateTable(Box::new(table)))
    }

    /// Whether USING comes next, perhaps after a list of columns.
    fn has_source(&self) -> bool {
        self.is(self.outside_parentheses().find(|ahead| !self.is(*ahead, ")")).unwrap_or(0), "using")
    }

    /// `AS query`, and the text of the query.
    pub(super) fn view_query(&mut self) -> Result<(Query, String)> {
        self.expect("as")?;
        let start = self.offset();
        Ok((self.query()?, self.text_since(start).to_owned()))
    }

    pub(super) fn comment(&mut self) -> Result<Option<String>> {
        self.after("comment", Self::string)
    }
}

/// Names of Hive tables become names of folders.
pub(super) fn check_new_name(name: &str) -> Result<()> {
    check_name(name, MAX_NAME_LENGTH)
}

pub(super) fn check_name(name: &str, limit: usize) -> Result<()> {
    if (1..=limit).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(());
    }
    Err(Error::Invalid(format!("'{name}' is not a valid name: use 1 to {limit} letters, digits and underscores")))
}
