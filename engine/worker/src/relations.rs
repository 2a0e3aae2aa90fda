//! Finds the tables and views that a query reads, all in one version of the catalog, and plans it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::TableSource;
use serde::{Deserialize, Serialize};
use skep_dialect::{Name, Planned, Query, Scope, Source, View, parse_query, plan, plan_view};
use skep_hive::HiveTable;
use skep_metastore::{Column, Snapshot, Table, TableDefinition, TableId, TableKind, TableName};

use crate::error::{Error, Result};
use crate::run::Run;

/// Spark's limit.
const MAX_VIEW_DEPTH: usize = 100;

/// What a session keeps of a temporary view.
#[derive(Debug, Serialize, Deserialize)]
pub struct TemporaryView {
    pub definition: TableDefinition,
    /// The names in its query that meant temporary views when it was made. One made later does not capture a name.
    pub temporary_names: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Temporary(String),
    Stored(TableName),
}

/// What the names in one query mean.
#[derive(Debug, Clone)]
pub struct Namespace {
    pub database: String,
    pub temporary_names: BTreeSet<String>,
}

impl Namespace {
    fn key(&self, name: &Name) -> Key {
        match &name.database {
            None if self.temporary_names.contains(&name.table) => Key::Temporary(name.table.clone()),
            database => {
                let database = database.as_ref().unwrap_or(&self.database).clone();
                Key::Stored(TableName { database, table: name.table.clone() })
            }
        }
    }
}

enum Relation {
    Table(Arc<dyn TableSource>),
    View { query: Query, namespace: Namespace, columns: Vec<Column> },
}

impl Run {
    pub fn namespace(&self) -> Namespace {
        let session = &self.context.session;
        Namespace {
            database: session.database.clone(),
            temporary_names: session.temporary_views.keys().cloned().collect(),
        }
    }

    /// The name of a stored table, whether or not a temporary view hides it.
    pub fn stored_name(&self, name: &Name) -> TableName {
        let database = name.database.as_ref().unwrap_or(&self.context.session.database);
        TableName { database: database.clone(), table: name.table.clone() }
    }

    pub fn is_temporary(&self, name: &Name) -> bool {
        name.database.is_none() && self.context.session.temporary_views.contains_key(&name.table)
    }

    /// The table, view or temporary view that a name means in this session.
    pub async fn table(&self, snapshot: &mut Snapshot, name: &Name) -> Result<Table> {
        let table = if self.is_temporary(name) {
            self.temporary_table(&name.table)?
        } else {
            snapshot.table(&self.stored_name(name)).await?
        };
        table.ok_or_else(|| Error::TableNotFound(name.written.clone()))
    }

    /// A temporary view in the shape of a stored one. It belongs to no database.
    pub fn temporary_table(&self, name: &str) -> Result<Option<Table>> {
        Ok(self.temporary_view(name)?.map(|view| {
            let name = TableName { database: String::new(), table: name.to_owned() };
            Table { id: TableId::random(), name, generation: 0, definition: view.definition }
        }))
    }

    fn temporary_view(&self, name: &str) -> Result<Option<TemporaryView>> {
        let json = self.context.session.temporary_views.get(name);
        json.map(|json| serde_json::from_str(json).map_err(|error| Error::Internal(error.to_string()))).transpose()
    }

    pub async fn plan(&self, query: Query) -> Result<Planned> {
        self.plan_in(query, &self.namespace(), None).await
    }

    /// `defining` is the view that the query is about to become, which it must not read.
    pub async fn plan_in(&self, query: Query, namespace: &Namespace, defining: Option<Key>) -> Result<Planned> {
        self.check_settings()?;
        let relations = self.load(query.tables.iter().map(|name| namespace.key(name)).collect()).await?;
        let (user, database) = (self.context.user.clone(), self.context.session.database.clone());
        let scope = Scope::new(user, database, self.engine.product_version.clone(), self.zone()?);
        let planner =
            Planner { relations, scope, open: RefCell::new(defining.into_iter().collect()), views: RefCell::default() };
        Ok(plan(&query, &planner.scope, &|name| Ok(planner.source(name, namespace.key(name))?))?)
    }

    /// The relations that exist among `wanted`, and those that their views name.
    async fn load(&self, mut wanted: Vec<Key>) -> Result<HashMap<Key, Relation>> {
        let mut relations = HashMap::new();
        if wanted.is_empty() {
            return Ok(relations);
        }
        let mut snapshot = self.snapshot().await?;
        while let Some(key) = wanted.pop() {
            let (table, temporary_names) = match &key {
                _ if relations.contains_key(&key) => continue,
                Key::Stored(name) => (snapshot.table(name).await?, BTreeSet::new()),
                Key::Temporary(name) => (
                    self.temporary_table(name)?,
                    self.temporary_view(name)?.map(|view| view.temporary_names).unwrap_or_default(),
                ),
            };
            let Some(table) = table else { continue };
            let relation = match table.definition.kind.clone() {
                TableKind::Hive { location, .. } => {
                    let table =
                        HiveTable::load(Arc::clone(&self.engine.storage), &mut snapshot, table, location).await?;
                    Relation::Table(provider_as_source(Arc::new(table)))
                }
                TableKind::View { query, database } => {
                    let (query, namespace) = (parse_query(&query)?, Namespace { database, temporary_names });
                    wanted.extend(query.tables.iter().map(|name| namespace.key(name)));
                    Relation::View { query, namespace, columns: table.definition.columns }
                }
            };
            relations.insert(key, relation);
        }
        Ok(relations)
    }
}

struct Planner {
    relations: HashMap<Key, Relation>,
    scope: Scope,
    /// The views that are being planned, outermost first.
    open: RefCell<Vec<Key>>,
    views: RefCell<HashMap<Key, View>>,
}

impl Planner {
    fn source(&self, name: &Name, key: Key) -> Result<Source> {
        let (query, namespace, columns) = match self.relations.get(&key) {
            None => return Err(Error::TableNotFound(name.written.clone())),
            Some(Relation::Table(source)) => return Ok(Source::Table(Arc::clone(source))),
            Some(Relation::View { query, namespace, columns }) => (query, namespace, columns),
        };
        if let Some(planned) = self.views.borrow().get(&key) {
            return Ok(Source::View(planned.clone()));
        }
        if self.open.borrow().contains(&key) {
            return Err(Error::Invalid(format!("The view {name} would refer to itself")));
        }
        if self.open.borrow().len() >= MAX_VIEW_DEPTH {
            return Err(Error::Invalid(format!("Views are nested deeper than the limit of {MAX_VIEW_DEPTH}")));
        }
        self.open.borrow_mut().push(key.clone());
        let planned = plan_view(query, &self.scope, &|name| Ok(self.source(name, namespace.key(name))?));
        self.open.borrow_mut().pop();

        // By name, so that a `*` over a table that was made anew does not shift the view's columns.
        let names =
            columns.iter().map(|column| (column.source.as_deref().unwrap_or(&column.name), column.name.as_str()));
        let view = planned?.select(names).map_err(|source| {
            Error::Invalid(format!("The view {name} is out of date: its query no longer has one column {source}"))
        })?;
        self.views.borrow_mut().insert(key, view.clone());
        Ok(Source::View(view))
    }
}
