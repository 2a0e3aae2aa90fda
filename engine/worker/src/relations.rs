//! Finds the tables and views that a query reads, and what the user may read of them, all in one version of the
//! catalog. Then plans it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::TableSource;
use skep_dialect::warehouse::Aspect;
use skep_dialect::{Name, Planned, Query, Scope, Source, View, parse_query, plan, plan_view};
use skep_hive::HiveTable;
use skep_metastore::{Column, Snapshot, TableKind};
use skep_warehouse::WarehouseTable;

use crate::catalog::{Entry, Key, Namespace, information_schema};
use crate::error::{Error, Result};
use crate::rights::{Permit, Readers, Route};
use crate::run::Run;
use crate::statements::needs_warehouse_table;

/// Spark's limit.
const MAX_VIEW_DEPTH: usize = 100;

/// What names stand for in one snapshot.
#[derive(Default)]
pub struct Relations {
    found: HashMap<Key, Relation>,
    /// Nothing is planned without one.
    permits: HashMap<(Key, Route), Permit>,
}

enum Relation {
    Table(Arc<dyn TableSource>),
    /// Every scan of all its rows shares one source, by which rewriting knows it.
    Warehouse(WarehouseTable, Arc<dyn TableSource>),
    View {
        query: Query,
        namespace: Namespace,
        columns: Vec<Column>,
    },
}

impl Run {
    pub fn scope(&self) -> Result<Scope> {
        let (user, database) = (self.context.user.clone(), self.context.session.database.clone());
        Ok(Scope::new(user, database, self.engine.product_version.clone(), self.zone()?))
    }

    /// On the tables that it names, and never on materialized views in their place.
    pub async fn plan(&self, query: Query) -> Result<Planned> {
        self.plan_in(query, &self.namespace(), None).await
    }

    /// `defining` is the view that the query is about to become, which it must not read.
    pub async fn plan_in(&self, query: Query, namespace: &Namespace, defining: Option<Key>) -> Result<Planned> {
        self.check_settings()?;
        let (relations, route) = if query.tables.is_empty() {
            (Relations::default(), Route::Direct)
        } else {
            let find = async |snapshot: &mut Snapshot| self.relations_of(snapshot, &query, namespace).await;
            let (relations, readers) =
                self.operation.unless_stopped(self.engine.storage.metastore.read(find)).await??;
            (relations, readers.route())
        };
        relations.plan(&query, namespace, &route, &self.scope()?, defining)
    }

    pub async fn relations_of(
        &self,
        snapshot: &mut Snapshot,
        query: &Query,
        namespace: &Namespace,
    ) -> Result<(Relations, Readers)> {
        let (mut relations, mut readers) = (Relations::default(), self.readers(snapshot).await?);
        let route = readers.route();
        self.find_relations(snapshot, &mut readers, &route, query, namespace, &mut relations).await?;
        Ok((relations, readers))
    }

    /// Adds the relations that a query names and that exist, and those that their views name.
    pub async fn find_relations(
        &self,
        snapshot: &mut Snapshot,
        readers: &mut Readers,
        route: &Route,
        query: &Query,
        namespace: &Namespace,
        Relations { found, permits }: &mut Relations,
    ) -> Result<()> {
        let mut wanted: Vec<_> = query.tables.iter().map(|name| (namespace.key(name), route.clone())).collect();
        while let Some(one) = wanted.pop() {
            if permits.contains_key(&one) {
                continue;
            }
            let (key, route) = &one;
            let Some(entry) = self.find(snapshot, key).await? else { continue };
            let permit = self.permit(snapshot, readers, route, &entry).await?;
            if !permit.is_void() {
                if !found.contains_key(key) {
                    found.insert(key.clone(), self.relation(snapshot, entry).await?);
                }
                if let Some(Relation::View { query, namespace, .. }) = found.get(key) {
                    wanted.extend(query.tables.iter().map(|name| (namespace.key(name), permit.onward.clone())));
                }
            }
            permits.insert(one, permit);
        }
        Ok(())
    }

    async fn relation(&self, snapshot: &mut Snapshot, Entry { table, home, temporaries }: Entry) -> Result<Relation> {
        let of_table = |table: Arc<dyn TableProvider>| Relation::Table(provider_as_source(table));
        Ok(match table.definition.kind.clone() {
            _ if information_schema::is_it(&table.name.database) => {
                of_table(self.information(snapshot, &table.name).await?)
            }
            TableKind::View { query, database } => {
                let unreadable = |error| Error::Invalid(format!("The view {} cannot be read. {error}", table.name));
                let (query, namespace) =
                    (parse_query(&query).map_err(unreadable)?, Namespace { database, temporaries });
                Relation::View { query, namespace, columns: table.definition.columns }
            }
            TableKind::Warehouse(_) => {
                let table = self.engine.warehouse.open(snapshot, table).await?;
                let rows = provider_as_source(table.provider(&Aspect::Rows)?);
                Relation::Warehouse(table, rows)
            }
            _ => of_table(Arc::new(HiveTable::load(self.environment()?, snapshot, table, home).await?)),
        })
    }
}

impl Relations {
    pub fn plan(
        &self,
        query: &Query,
        namespace: &Namespace,
        route: &Route,
        scope: &Scope,
        defining: Option<Key>,
    ) -> Result<Planned> {
        let open = RefCell::new(defining.into_iter().collect());
        let planner = Planner { relations: self, scope, open, views: RefCell::default() };
        Ok(plan(query, scope, &|name, aspect| {
            Ok(planner.source(name, aspect, (namespace.key(name), route.clone()))?)
        })?)
    }

    /// The source of all the rows of a table that was opened in the same snapshot. It is added if it is not here yet.
    pub fn rows_of(&mut self, table: &WarehouseTable) -> Result<Arc<dyn TableSource>> {
        let key = Key::Stored(table.table().name.clone());
        if let Some(Relation::Warehouse(_, rows)) = self.found.get(&key) {
            return Ok(Arc::clone(rows));
        }
        let rows = provider_as_source(table.provider(&Aspect::Rows)?);
        self.found.insert(key, Relation::Warehouse(table.clone(), Arc::clone(&rows)));
        Ok(rows)
    }
}

struct Planner<'a> {
    relations: &'a Relations,
    scope: &'a Scope,
    /// The views that are being planned, outermost first.
    open: RefCell<Vec<Key>>,
    views: RefCell<HashMap<(Key, Route), View>>,
}

impl Planner<'_> {
    fn source(&self, name: &Name, aspect: &Aspect, way: (Key, Route)) -> Result<Source> {
        let permit = self.relations.permits.get(&way).ok_or_else(|| Error::TableNotFound(name.written.clone()))?;
        permit.source(aspect, || self.whole(name, aspect, way.0, permit))
    }

    fn whole(&self, name: &Name, aspect: &Aspect, key: Key, permit: &Permit) -> Result<Source> {
        let (query, namespace, columns) = match self.relations.found.get(&key) {
            None => return Err(Error::TableNotFound(name.written.clone())),
            Some(Relation::Warehouse(_, rows)) if *aspect == Aspect::Rows => {
                return Ok(Source::Table(Arc::clone(rows)));
            }
            Some(Relation::Warehouse(table, _)) => {
                return Ok(Source::Table(provider_as_source(table.provider(aspect)?)));
            }
            Some(_) if *aspect != Aspect::Rows => return Err(needs_warehouse_table(name, aspect.name())),
            Some(Relation::Table(source)) => return Ok(Source::Table(Arc::clone(source))),
            Some(Relation::View { query, namespace, columns }) => (query, namespace, columns),
        };
        let way = (key.clone(), permit.onward.clone());
        if let Some(planned) = self.views.borrow().get(&way) {
            return Ok(Source::View(planned.clone()));
        }
        if self.open.borrow().contains(&key) {
            return Err(Error::Invalid(format!("The view {name} would refer to itself")));
        }
        if self.open.borrow().len() >= MAX_VIEW_DEPTH {
            return Err(Error::Invalid(format!("Views are nested deeper than the limit of {MAX_VIEW_DEPTH}")));
        }
        self.open.borrow_mut().push(key);
        let planned = plan_view(query, self.scope, &|name, aspect| {
            Ok(self.source(name, aspect, (namespace.key(name), permit.onward.clone()))?)
        });
        self.open.borrow_mut().pop();
        // The error would suggest a column of a table that the user may know nothing of.
        if permit.is_borrowed && matches!(planned, Err(skep_dialect::Error::NoSuchColumn(_))) {
            return Err(Error::Invalid(format!("The view {name} is out of date: a column that it reads is gone")));
        }

        // By name, so that a `*` over a table that was made anew does not shift the view's columns.
        let names =
            columns.iter().map(|column| (column.source.as_deref().unwrap_or(&column.name), column.name.as_str()));
        let view = planned?.select(names).map_err(|source| {
            Error::Invalid(format!("The view {name} is out of date: its query no longer has one column {source}"))
        })?;
        self.views.borrow_mut().insert(way, view.clone());
        Ok(Source::View(view))
    }
}
