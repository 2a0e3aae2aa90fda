//! What a query may read of each table and view that it comes to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::error::DataFusionError;
use skep_dialect::warehouse::{ADDRESS, Aspect};
use skep_dialect::{Limit, Source};
use skep_hive::Home;
use skep_metastore::rights::{Object, Privilege, Rights};
use skep_metastore::{Snapshot, Table, TableKind, TableName};

use super::{lacks, unless};
use crate::catalog::{Entry, Key, catalog_of, information_schema};
use crate::error::{Error, Result};
use crate::run::Run;

/// How a query comes to a table, which decides whose rights count.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Route {
    /// Nothing is checked.
    Open,
    /// The user names it.
    Direct,
    /// Through views, of which the innermost belongs to `owner`.
    Through { owner: String, all_owners: BTreeSet<String> },
}

impl Route {
    fn through(&self, owner: &str) -> Self {
        let mut all_owners = match self {
            Self::Open => return Self::Open,
            Self::Direct => BTreeSet::new(),
            Self::Through { all_owners, .. } => all_owners.clone(),
        };
        all_owners.insert(owner.to_owned());
        Self::Through { owner: owner.to_owned(), all_owners }
    }
}

/// Those whose rights one search for a query's tables has read.
pub struct Readers {
    user: Rights,
    owners: HashMap<String, Rights>,
}

impl Readers {
    /// To the tables that the user names.
    pub fn route(&self) -> Route {
        if self.user.is_admin() { Route::Open } else { Route::Direct }
    }

    pub async fn may_read_whole(&self, snapshot: &mut Snapshot, table: &TableName) -> Result<bool> {
        let object = Object::Table(table.clone());
        Ok(self.user.is_admin() || self.user.has(Privilege::Select, &object, &snapshot.owners(&object).await?))
    }

    /// A view's owner needs the right. Unless the user has it too, an owner on the way must be able to pass it on.
    fn may(&self, route: &Route, privilege: Privilege, object: &Object, owners: &[String]) -> bool {
        let has = |rights: &Rights| rights.has(privilege, object, owners);
        let passes_on = |name| self.owners.get(name).is_some_and(|rights| rights.may_grant(privilege, object, owners));
        match route {
            Route::Open => true,
            Route::Direct => has(&self.user),
            Route::Through { owner, all_owners } => {
                self.owners.get(owner).is_some_and(has) && (has(&self.user) || all_owners.iter().any(passes_on))
            }
        }
    }

    /// What another's view reads is not named, as the user may have no right to know of it.
    fn reason(&self, route: &Route, privilege: Privilege, object: &Object) -> String {
        match route {
            Route::Through { owner, all_owners } if all_owners.iter().any(|one| one != self.user.user()) => format!(
                "the query goes through a view or table of {owner}, who lacks {privilege} WITH GRANT OPTION on what \
                 that reads"
            ),
            _ => lacks(&self.user, privilege, object),
        }
    }
}

/// What may be read of one table or view, by one route.
pub struct Permit {
    /// `None` if all may be read.
    columns: Option<Arc<Columns>>,
    partition_key: Vec<String>,
    /// To what a view reads.
    pub onward: Route,
    /// Whether it is a view that is read with the rights of someone other than the user.
    pub is_borrowed: bool,
}

#[derive(Debug)]
struct Columns {
    readable: BTreeSet<String>,
    /// A warehouse table's rows have one, for DELETE and UPDATE.
    has_address: bool,
    reason: String,
}

impl Limit for Columns {
    fn allows(&self, column: &str) -> bool {
        self.readable.contains(column) || (self.has_address && column == ADDRESS)
    }

    fn refusal(&self, column: Option<&str>) -> DataFusionError {
        let reason = &self.reason;
        Error::Denied(match column {
            _ if self.readable.is_empty() => reason.clone(),
            Some(column) => format!("{reason}, and on its column {column}"),
            None => format!("{reason}, and on a column that the query reads without naming it, as * does"),
        })
        .into()
    }
}

impl Permit {
    fn whole(onward: Route) -> Self {
        Self { columns: None, partition_key: Vec::new(), onward, is_borrowed: false }
    }

    /// Whether no query can make use of it, so that it need not be opened. That could fail, and tell of it.
    pub fn is_void(&self) -> bool {
        self.columns.as_ref().is_some_and(|columns| columns.readable.is_empty() && !columns.has_address)
    }

    /// Fails if this aspect cannot be read at all. `open` is called only otherwise.
    pub fn source(&self, aspect: &Aspect, open: impl FnOnce() -> Result<Source>) -> Result<Source> {
        let Some(columns) = &self.columns else { return open() };
        let is_met = match aspect {
            Aspect::Rows => !columns.readable.is_empty(),
            Aspect::Partitions(_) => self.has_partitions(),
            Aspect::PartitionList { .. } | Aspect::TabletList => false,
            // DELETE and UPDATE have rights of their own, and need SELECT only on what they test or compute with.
            Aspect::Stored(_) => columns.has_address,
        };
        unless(is_met, || columns.reason.clone())?;
        Ok(Source::Limited(Box::new(open()?), Arc::clone(columns) as Arc<dyn Limit>))
    }

    pub(super) fn has_partitions(&self) -> bool {
        self.columns.as_ref().is_none_or(|columns| {
            !self.partition_key.is_empty() && self.partition_key.iter().all(|name| columns.readable.contains(name))
        })
    }
}

impl Run {
    pub async fn readers(&self, snapshot: &mut Snapshot) -> Result<Readers> {
        Ok(Readers { user: self.user_rights(snapshot).await?, owners: HashMap::new() })
    }

    pub async fn permit(
        &self,
        snapshot: &mut Snapshot,
        readers: &mut Readers,
        route: &Route,
        Entry { table, home, .. }: &Entry,
    ) -> Result<Permit> {
        let Table { name, definition, .. } = table;
        if *route == Route::Open || information_schema::is_it(&name.database) {
            return Ok(Permit::whole(route.clone()));
        }
        if *home == Home::Session {
            // It has no grants of its own, so the right on its place is asked for at each read.
            if let TableKind::Hive(files) = &definition.kind {
                self.check_place(&[&readers.user], Privilege::Select, &files.location)?;
            }
            return Ok(Permit::whole(route.clone()));
        }

        // Whoever can write to a Hive Metastore can name any owner there, so its views lend no rights.
        let owner = &definition.description.owner;
        let lends =
            *home == Home::Catalog && matches!(definition.kind, TableKind::View { .. } | TableKind::Linked { .. });
        let onward = if lends { route.through(owner) } else { route.clone() };
        if lends && !readers.owners.contains_key(owner) {
            readers.owners.insert(owner.clone(), snapshot.rights(&self.engine.policy, owner).await?);
        }

        let all: BTreeSet<_> = definition.all_columns().map(|column| column.name.clone()).collect();
        let mut limit = self.limit(snapshot, readers, route, name, &all).await?;
        if let TableKind::Linked { resource, database, table } = &definition.kind
            && limit.as_ref().is_none_or(|limit| !limit.readable.is_empty())
        {
            let behind = TableName { database: database.clone(), table: table.clone() };
            let shown = limit.as_ref().map_or(&all, |limit| &limit.readable);
            limit = self.limit_behind(snapshot, readers, &onward, resource, &behind, shown).await?.or(limit);
        }
        let layout = definition.tablets().map(|tablets| &tablets.layout);
        let hive_key = definition.partition_columns.iter().map(|column| &column.name);
        Ok(Permit {
            columns: limit.map(|limit| Arc::new(Columns { has_address: layout.is_some(), ..limit })),
            partition_key: layout.iter().flat_map(|layout| &layout.partition_key).chain(hive_key).cloned().collect(),
            is_borrowed: lends && owner != readers.user.user(),
            onward,
        })
    }

    /// `None` if all of these columns may be read.
    async fn limit(
        &self,
        snapshot: &mut Snapshot,
        readers: &Readers,
        route: &Route,
        table: &TableName,
        columns: &BTreeSet<String>,
    ) -> Result<Option<Columns>> {
        let object = Object::Table(table.clone());
        let owners = snapshot.owners(&object).await?;
        let may_select = |object: &Object| readers.may(route, Privilege::Select, object, &owners);
        if !readers.user.has(Privilege::Select, &object, &owners) {
            self.operation.notices.veil();
        }
        if may_select(&object) {
            return Ok(None);
        }
        let readable: BTreeSet<_> = columns
            .iter()
            .filter(|name| may_select(&Object::Column(table.clone(), (*name).clone())))
            .cloned()
            .collect();
        let reason = readers.reason(route, Privilege::Select, &object);
        let is_whole = !readable.is_empty() && readable.len() == columns.len();
        Ok((!is_whole).then_some(Columns { readable, has_address: false, reason }))
    }

    /// For ENGINE=HIVE. A resource with a metastore of its own has no tables that grants could name.
    async fn limit_behind(
        &self,
        snapshot: &mut Snapshot,
        readers: &Readers,
        route: &Route,
        resource: &str,
        table: &TableName,
        columns: &BTreeSet<String>,
    ) -> Result<Option<Columns>> {
        let Some(found) = snapshot.resource(resource).await? else { return Ok(None) };
        let (object, owners) = (Object::Resource(resource.to_owned()), Vec::from_iter(found.owner.clone()));
        if !readers.may(route, Privilege::Usage, &object, &owners) {
            let reason = readers.reason(route, Privilege::Usage, &object);
            return Ok(Some(Columns { readable: BTreeSet::new(), has_address: false, reason }));
        }
        match found.metastore_uris() {
            Some(_) => Ok(None),
            None => self.limit(snapshot, readers, route, table, columns).await,
        }
    }

    /// Whether a materialized view's owner may have the user's queries answered from rows that are out of date. Any
    /// other reader of the tables could otherwise falsify the answers of all to whom they grant their view.
    pub async fn may_serve_stale(
        &self,
        snapshot: &mut Snapshot,
        view: &Table,
        bases: impl Iterator<Item = TableName>,
    ) -> Result<bool> {
        let owner = &view.definition.description.owner;
        let rights = snapshot.rights(&self.engine.policy, owner).await?;
        if *owner != self.context.user && !rights.is_admin() {
            for base in bases {
                if !rights.owns(&snapshot.owners(&Object::Table(base)).await?) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// For a new table with ENGINE=HIVE. It is checked before any of the Hive table's columns is looked for.
    pub(super) async fn check_link(&self, snapshot: &mut Snapshot, resource: &str, table: &TableName) -> Result<()> {
        let readers = self.readers(snapshot).await?;
        let limit = self.limit_behind(snapshot, &readers, &Route::Direct, resource, table, &BTreeSet::new()).await?;
        limit.map_or(Ok(()), |limit| Err(Error::Denied(limit.reason)))
    }

    /// Outside any query. `is_enough` is asked if only some columns may be read.
    pub(super) async fn check_reading(
        &self,
        snapshot: &mut Snapshot,
        key: &Key,
        is_enough: fn(&Permit) -> bool,
    ) -> Result<()> {
        // A transaction must not wait for a Hive Metastore, so that is asked only if the name alone does not decide.
        let mut readers = self.readers(snapshot).await?;
        if let Key::Stored(name) = key
            && catalog_of(&name.database).is_some()
            && readers.may_read_whole(snapshot, name).await?
        {
            return Ok(());
        }
        let Some(entry) = self.find(snapshot, key).await? else { return Ok(()) };
        let permit = self.permit(snapshot, &mut readers, &Route::Direct, &entry).await?;
        let mut reason = permit.columns.as_ref().filter(|_| !is_enough(&permit)).map(|limit| limit.reason.clone());
        // The Hive table's partition columns need not be among those that this one shows.
        if let (None, TableKind::Linked { resource, database, table }) = (&reason, entry.table.definition.kind) {
            let (behind, none) = (TableName { database, table }, BTreeSet::new());
            let limit = self.limit_behind(snapshot, &readers, &permit.onward, &resource, &behind, &none).await?;
            reason = limit.map(|limit| limit.reason);
        }
        reason.map_or(Ok(()), |reason| Err(Error::Denied(reason)))
    }
}
