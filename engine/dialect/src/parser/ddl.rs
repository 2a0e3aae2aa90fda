//! CREATE, DROP and MSCK.

use super::Reader;
use crate::{ColumnDefinition, CreateTable, CreateView, Error, Notes, Partitioning, Result, Statement};

/// Hive's limit.
const MAX_NAME_LENGTH: usize = 128;

impl Reader<'_> {
    pub(super) fn ddl(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.any_words(&["create database", "create schema"]) {
            self.create_database()?
        } else if self.any_words(&["drop database", "drop schema"]) {
            let (if_exists, name) = (self.words("if exists"), self.identifier()?);
            let cascade = !self.words("restrict") && self.words("cascade");
            Statement::DropDatabase { name, if_exists, cascade }
        } else if self.words("drop table") {
            let (if_exists, name) = (self.words("if exists"), self.name()?);
            self.words("purge");
            Statement::Drop { view: false, name, if_exists }
        } else if self.words("drop view") {
            Statement::Drop { view: true, if_exists: self.words("if exists"), name: self.name()? }
        } else if self.any_words(&["msck repair table", "repair table"]) {
            Statement::RepairTable(self.name()?)
        } else if self.words("create") {
            self.create()?
        } else {
            return Ok(None);
        }))
    }

    fn create_database(&mut self) -> Result<Statement> {
        let if_not_exists = self.words("if not exists");
        let name = self.identifier()?;
        check_new_name(&name)?;
        let mut notes = Notes { comment: self.comment()?, ..Notes::default() };
        if self.at("location") {
            return self.refuse("a LOCATION for a database");
        }
        if self.words("with dbproperties") {
            notes.properties = self.properties()?;
        }
        Ok(Statement::CreateDatabase { name, if_not_exists, notes })
    }

    fn create(&mut self) -> Result<Statement> {
        let start = self.offset();
        let or_replace = self.words("or replace");
        let temporary = self.any_words(&["temporary", "temp"]);
        let external = self.words("external");
        if !external && self.words("view") {
            return self.create_view(or_replace, temporary);
        }
        if self.words("table") {
            if !or_replace && !temporary {
                return self.create_table(external);
            }
        } else {
            self.identifier()?;
        }
        Err(Error::unsupported_at(format!("CREATE {}", self.text_since(start).to_uppercase()), self.position(start)))
    }

    fn create_view(&mut self, or_replace: bool, temporary: bool) -> Result<Statement> {
        let (if_not_exists, name) = (self.words("if not exists"), self.name()?);
        check_new_name(&name.table)?;
        if or_replace && if_not_exists {
            return Err(Error::Invalid("A view cannot be made with both OR REPLACE and IF NOT EXISTS".into()));
        }
        let columns = self.optional_list(|reader| Ok((reader.identifier()?, reader.comment()?)))?;
        let mut notes = Notes { comment: self.comment()?, ..Notes::default() };
        if self.words("tblproperties") {
            notes.properties = self.properties()?;
        }
        if self.at("using") {
            return self.refuse("a view with USING");
        }
        if !self.words("as") {
            return self.expected("AS");
        }
        let start = self.offset();
        let query = self.query()?;
        let query_text = self.text_since(start).to_owned();
        let view = CreateView { name, temporary, or_replace, if_not_exists, columns, notes, query, query_text };
        Ok(Statement::CreateView(Box::new(view)))
    }

    fn create_table(&mut self, external: bool) -> Result<Statement> {
        let mut table = CreateTable {
            if_not_exists: self.words("if not exists"),
            name: self.name()?,
            columns: self.optional_list(Self::column)?,
            partitioning: Partitioning::Existing(Vec::new()),
            location: None,
            notes: Notes::default(),
            query: None,
        };
        check_new_name(&table.name.table)?;

        let mut seen = Vec::new();
        while let (at, Some(clause)) = (self.offset(), self.table_clause(&mut table)?) {
            if seen.contains(&clause) {
                return Err(Error::Syntax(format!("The table's {clause} is given twice{}", self.position(at))));
            }
            seen.push(clause);
        }
        let others = ["clustered", "distributed", "engine", "like", "options", "row", "skewed", "stored"];
        if others.iter().any(|word| self.at(word)) {
            return self.refuse(&format!("the {} clause of CREATE TABLE", self.text(0).to_uppercase()));
        }
        if self.words("as") || self.at_query(0) {
            table.query = Some(self.query()?);
        }
        if external && table.location.is_none() {
            return Err(Error::Invalid("An EXTERNAL table needs a LOCATION".into()));
        }
        // Hive would read such files as text, so Parquet cannot be assumed.
        if table.location.is_some() && !seen.contains(&"format") {
            return Err(Error::Invalid("A table with a LOCATION needs USING parquet or STORED AS PARQUET".into()));
        }
        Ok(Statement::CreateTable(Box::new(table)))
    }

    /// Reads one clause into `table`, and says which it was.
    fn table_clause(&mut self, table: &mut CreateTable) -> Result<Option<&'static str>> {
        Ok(Some(if self.any_words(&["using", "stored as"]) {
            if !self.words("parquet") {
                return self.refuse(&format!("the table format {}; only Parquet is", self.text(0)));
            }
            "format"
        } else if self.words("partitioned by") {
            table.partitioning = match self.text(2) {
                "," | ")" => Partitioning::Existing(self.list(Self::identifier)?),
                _ => Partitioning::Added(self.list(Self::column)?),
            };
            "partitioning"
        } else if self.words("location") {
            table.location = Some(self.string()?);
            "location"
        } else if self.at("comment") {
            table.notes.comment = self.comment()?;
            "comment"
        } else if self.words("tblproperties") {
            table.notes.properties = self.properties()?;
            "list of properties"
        } else {
            return Ok(None);
        }))
    }

    fn column(&mut self) -> Result<ColumnDefinition> {
        let (name, data_type) = (self.identifier()?, self.data_type()?);
        if ["not", "default", "primary", "unique", "check", "constraint"].iter().any(|word| self.at(word)) {
            return self.refuse("constraints and defaults on columns");
        }
        Ok(ColumnDefinition { name, data_type, comment: self.comment()? })
    }

    fn comment(&mut self) -> Result<Option<String>> {
        self.words("comment").then(|| self.string()).transpose()
    }
}

/// Names of databases and tables become names of folders.
fn check_new_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "'{name}' is not a valid name: use 1 to {MAX_NAME_LENGTH} letters, digits and underscores"
    )))
}
