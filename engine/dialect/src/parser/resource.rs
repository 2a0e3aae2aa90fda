//! Resources, and CREATE EXTERNAL TABLE with ENGINE=HIVE.

use std::collections::BTreeMap;

use super::Reader;
use super::ddl::{check_name, check_new_name};
use crate::resource::{LinkedTable, Statement};
use crate::{ColumnDefinition, Error, IfExists, Notes, Result};

const MAX_NAME_LENGTH: usize = 64;

impl Reader<'_> {
    pub(super) fn resource_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.any_words(&["create resource", "create external resource"]) {
            let (if_not_exists, name) = (self.words("if not exists"), self.resource_name()?);
            check_name(&name, MAX_NAME_LENGTH)?;
            self.expect("properties")?;
            Statement::Create { name, if_not_exists, properties: self.secret_properties()? }
        } else if self.words("alter resource") {
            let name = self.resource_name()?;
            self.expect("set properties")?;
            Statement::Alter { name, properties: self.secret_properties()? }
        } else if self.words("drop resource") {
            Statement::Drop { if_exists: self.words("if exists"), name: self.resource_name()? }
        } else if self.words("show resources") {
            Statement::Show
        } else if self.at_any(&["create table", "create external table"]) && self.has_hive_engine() {
            Statement::CreateTable(Box::new(self.linked_table()?))
        } else {
            return Ok(None);
        }))
    }

    /// An error does not quote what it found, which may be a password.
    pub(super) fn secret_properties(&mut self) -> Result<BTreeMap<String, String>> {
        let properties = self.properties();
        properties
            .map_err(|_| Error::Syntax(format!("Expected: ('key' = 'value', ...){}", self.position(self.offset()))))
    }

    pub(super) fn resource_name(&mut self) -> Result<String> {
        self.optional_string().map_or_else(|| self.identifier(), |name| Ok(name.to_lowercase()))
    }

    fn has_hive_engine(&self) -> bool {
        let is_query = |ahead: &usize| ["as", "select", "from", "with"].iter().any(|word| self.is(*ahead, word));
        let names_hive = |ahead| self.is(ahead, "hive") || (self.is(ahead, "=") && self.is(ahead + 1, "hive"));
        let mut clauses = self.outside_parentheses().take_while(|ahead| !is_query(ahead));
        clauses.any(|ahead| self.is(ahead, "engine") && names_hive(ahead + 1))
    }

    fn linked_table(&mut self) -> Result<LinkedTable> {
        self.any_words(&["create table", "create external table"]);
        let if_exists = if self.words("if not exists") { IfExists::Keep } else { IfExists::Fail };
        let name = self.name()?;
        check_new_name(&name.table)?;
        let columns = self.optional_list(Self::linked_column)?;
        self.expect("engine")?;
        self.words("=");
        self.expect("hive")?;
        let comment = self.comment()?;
        if self.is(1, "by") || self.is(1, "key") || self.at_any(&["stored", "location"]) {
            let clause = self.text(0).to_uppercase();
            return self.refuse(&format!("the {clause} clause with ENGINE=HIVE, where the Hive table decides"));
        }
        self.expect("properties")?;
        Ok(LinkedTable { name, if_exists, columns, notes: Notes { comment, properties: self.properties()? } })
    }

    fn linked_column(&mut self) -> Result<ColumnDefinition> {
        let column = self.warehouse_column()?;
        if column.traits != Default::default() {
            return Err(Error::Unsupported(format!(
                "NOT NULL, DEFAULT or an aggregation on the column {}, which is read from a Hive table",
                column.definition.name
            )));
        }
        Ok(column.definition)
    }
}
