//! Materialized views: what they are made from, what a change to one of those tables does to them, and their refreshes.
//!
//! A view is a warehouse table that has a [`Materialization`]. The `Serialize` types are a storage format.

mod links;
mod refreshes;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::refreshes::{Batch, Origin, Progress, Request};
use crate::{Table, TableDefinition, TableKind, TableName};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Materialization {
    pub query: String,
    /// Unqualified names in the query belong to it.
    pub database: String,
    /// The time zone in which it was made.
    pub zone: String,
    pub trigger: Trigger,
    pub is_deferred: bool,
    /// Those that only views have. The others are the table's.
    pub properties: BTreeMap<String, String>,
    pub sources: Vec<Source>,
    pub partitioning: Option<Derivation>,
    /// Why it is inactive, if it is.
    pub inactive: Option<String>,
}

/// What starts a refresh, beside REFRESH.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    #[default]
    Manual,
    Change,
    /// At `start`, in milliseconds since 1970, and every so many seconds from then on.
    Timer {
        start: i64,
        seconds: i64,
        is_start_given: bool,
    },
}

/// A table or plain view that the query reads, as it was when the query was analyzed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub database: String,
    pub table: String,
    /// See [`source_key`].
    pub key: String,
    /// That of a plain view.
    pub query: Option<String>,
    pub columns: Vec<UsedColumn>,
    /// Of all its columns.
    pub names: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsedColumn {
    pub name: String,
    pub type_name: String,
    pub id: u32,
}

/// How a view's partition column comes from one of the reference table's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derivation {
    /// The reference table's place among the sources.
    pub source: usize,
    pub column: String,
    /// What the query does to that column, innermost first.
    pub steps: Vec<Conversion>,
    /// What PARTITION BY does to the view's column.
    pub grouping: Option<Conversion>,
    /// Whether the query also reads the reference table in another place, where any row may matter to any partition.
    pub is_read_twice: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conversion {
    /// `date_trunc(unit, x)`
    DateTrunc(String),
    /// `trunc(x, unit)`
    Trunc(String),
    /// `str2date(x, format)`
    Str2Date(String),
    /// `to_date(x, pattern)`
    ToDate(String),
    AsDate,
    AsTimestamp,
}

/// What the refresh that filled one of a view's partitions had read. The numbers are sums of the stamps of base
/// partitions, and a stamp changes whenever its partition's rows may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// When it took its snapshot.
    pub time: i64,
    /// The reference table's partitions that belong to this one.
    pub reference: u64,
    /// All partitions of the other tables.
    pub others: u64,
}

impl TableDefinition {
    /// `None` unless it is a materialized view.
    pub fn materialization(&self) -> Option<&Materialization> {
        self.tablets()?.view.as_deref()
    }

    pub fn materialization_mut(&mut self) -> Option<&mut Materialization> {
        if let TableKind::Warehouse(tablets) = &mut self.kind { tablets.view.as_deref_mut() } else { None }
    }

    /// If not, nothing need be looked up to know that no view reads it.
    pub fn may_have_views(&self) -> bool {
        self.tablets().is_none_or(|tablets| tablets.has_views)
    }
}

/// The table's id, or its name if it is in an attached catalog, which keeps no ids.
pub fn source_key(table: &Table) -> String {
    if table.name.database.contains('.') { table.name.to_string() } else { table.id.to_string() }
}

impl Materialization {
    /// Why the view can no longer rest on one of its sources, now that this has its name, or nothing has.
    pub fn objection(&self, source: &Source, table: Option<&Table>) -> Option<String> {
        source.objection(table).or_else(|| {
            // It could take the place of an alias or of an outer query's column, or become a key of a NATURAL JOIN.
            let mut new = table?.definition.all_columns().filter(|column| !source.names.contains(&column.name));
            let rival = new.find(|column| self.mentions(&column.name) || self.mentions("natural"))?;
            Some(format!("The new column {} of {} may change what the query means", rival.name, source.name()))
        })
    }

    /// Whether the query, or that of a plain view under it, has this word anywhere.
    fn mentions(&self, word: &str) -> bool {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let texts = self.sources.iter().filter_map(|source| source.query.as_ref()).chain([&self.query]);
        texts.map(|text| text.to_lowercase()).any(|text| {
            let mut places = text.match_indices(word).map(|(at, _)| at);
            places.any(|at| !text[..at].ends_with(is_in_word) && !text[at + word.len()..].starts_with(is_in_word))
        })
    }
}

impl Source {
    /// `uses` is asked of each column's name.
    pub fn new(table: &Table, uses: impl Fn(&str) -> bool) -> Self {
        let columns = table.definition.all_columns().filter(|column| uses(&column.name)).map(|column| UsedColumn {
            name: column.name.clone(),
            type_name: column.type_name.clone(),
            id: column.traits.id,
        });
        Self {
            database: table.name.database.clone(),
            table: table.name.table.clone(),
            key: source_key(table),
            query: if let TableKind::View { query, .. } = &table.definition.kind { Some(query.clone()) } else { None },
            columns: columns.collect(),
            names: table.definition.all_columns().map(|column| column.name.clone()).collect(),
        }
    }

    pub fn name(&self) -> TableName {
        TableName { database: self.database.clone(), table: self.table.clone() }
    }

    fn objection(&self, table: Option<&Table>) -> Option<String> {
        let (name, kind) = (self.name(), if self.query.is_some() { "view" } else { "table" });
        let Some((table, now)) =
            table.map(|table| (table, Self::new(table, |_| true))).filter(|(_, now)| now.key == self.key)
        else {
            return Some(format!("The base {kind} {name} was dropped or replaced"));
        };
        if table.name != name {
            Some(format!("The base {kind} {name} was renamed or swapped"))
        } else if now.query != self.query {
            Some(format!("The base {kind} {name} has changed"))
        } else if table.definition.materialization().is_some_and(|view| view.inactive.is_some()) {
            Some(format!("The base materialized view {name} is inactive"))
        } else {
            let changed = self.columns.iter().find(|used| !now.columns.contains(used))?;
            Some(format!("The column {} of the base table {name} was changed or dropped", changed.name))
        }
    }
}
