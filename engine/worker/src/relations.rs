//! Finds the tables and views that a query reads, all in one version of the catalog, and plans it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::TableSource;
use skep_dialect::warehouse::Aspect;
use skep_dialect::{Name, Planned, Query, Scope, Source, View, parse_query, plan, plan_view};
use skep_hive::HiveTable;
use skep_metastore::{Column, TableKind};
use skep_warehouse::WarehouseTable;

use crate::catalog::{Entry, Key, Namespace, information_schema};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::statements::needs_warehouse_table;

/// Spark's limit.
const MAX_VIEW_DEPTH: usize = 100;

enum Relation {
    Table(Arc<dyn TableSource>),
    Warehouse(WarehouseTable),
    View { query: Query, namespace: Namespace, columns: Vec<Column> },
}

impl Run {
    pub fn scope(&self) -> Result<Scope> {
        let (user, database) = (self.context.user.clone(), self.context.session.database.clone());
        Ok(Scope::new(user, database, self.engine.product_version.clone(), self.zone()?))
    }

    pub async fn plan(&self, query: Query) -> Result<Planned> {
        self.plan_in(query, &self.namespace(), None).await
    }

    /// `defining` is the view that the query is about to become, which it must not read.
    pub async fn plan_in(&self, query: Query, namespace: &Namespace, defining: Option<Key>) -> Result<Planned> {
        self.check_settings()?;
        let wanted = query.tables.iter().map(|name| namespace.key(name)).collect();
        let (relations, open) =
            (self.operation.unless_stopped(self.load(wanted)).await??, defining.into_iter().collect());
        let planner = Planner { relations, scope: self.scope()?, open: RefCell::new(open), views: RefCell::default() };
        Ok(plan(&query, &planner.scope, &|name, aspect| Ok(planner.source(name, aspect, namespace.key(name))?))?)
    }

    /// The relations that exist among `wanted`, and those that their views name.
    async fn load(&self, mut wanted: Vec<Key>) -> Result<HashMap<Key, Relation>> {
        let mut relations = HashMap::new();
        if wanted.is_empty() {
            return Ok(relations);
        }
        let mut snapshot = self.snapshot().await?;
        while let Some(key) = wanted.pop() {
            if relations.contains_key(&key) {
                continue;
            }
            let Some(Entry { table, home, temporaries }) = self.find(&mut snapshot, &key).await? else { continue };
            let of_table = |table: Arc<dyn TableProvider>| Relation::Table(provider_as_source(table));
            let relation = match table.definition.kind.clone() {
                _ if information_schema::is_it(&table.name.database) => {
                    of_table(self.information(&mut snapshot, &table.name).await?)
                }
                TableKind::View { query, database } => {
                    let unreadable = |error| Error::Invalid(format!("The view {} cannot be read. {error}", table.name));
                    let (query, namespace) =
                        (parse_query(&query).map_err(unreadable)?, Namespace { database, temporaries });
                    wanted.extend(query.tables.iter().map(|name| namespace.key(name)));
                    Relation::View { query, namespace, columns: table.definition.columns }
                }
                TableKind::Warehouse(_) => Relation::Warehouse(self.engine.warehouse.open(&mut snapshot, table).await?),
                _ => of_table(Arc::new(HiveTable::load(self.environment()?, &mut snapshot, table, home).await?)),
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
    fn source(&self, name: &Name, aspect: &Aspect, key: Key) -> Result<Source> {
        let (query, namespace, columns) = match self.relations.get(&key) {
            None => return Err(Error::TableNotFound(name.written.clone())),
            Some(Relation::Warehouse(table)) => return Ok(Source::Table(provider_as_source(table.provider(aspect)?))),
            Some(_) if *aspect != Aspect::Rows => return Err(needs_warehouse_table(name, aspect.name())),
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
        let planned =
            plan_view(query, &self.scope, &|name, aspect| Ok(self.source(name, aspect, namespace.key(name))?));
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
