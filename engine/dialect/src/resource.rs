//! The statements on resources, and on the tables that are read through one.

use std::collections::BTreeMap;

use crate::{ColumnDefinition, IfExists, Name, Notes};

#[derive(Debug)]
pub enum Statement {
    Create { name: String, if_not_exists: bool, properties: BTreeMap<String, String> },
    Alter { name: String, properties: BTreeMap<String, String> },
    Drop { name: String, if_exists: bool },
    Show,
    CreateTable(Box<LinkedTable>),
}

/// `CREATE EXTERNAL TABLE ... ENGINE=HIVE`
#[derive(Debug)]
pub struct LinkedTable {
    pub name: Name,
    pub if_exists: IfExists,
    /// Empty for all those of the Hive table.
    pub columns: Vec<ColumnDefinition>,
    pub notes: Notes,
}

impl Statement {
    pub fn has_result_set(&self) -> bool {
        matches!(self, Self::Show)
    }
}
