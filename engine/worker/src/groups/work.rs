//! What the classifiers see of a statement or job.

use std::collections::BTreeSet;
use std::net::IpAddr;

use skep_dialect::{Statement, load};
use skep_metastore::groups::{QueryType, Work};

use crate::run::Run;

impl Run {
    /// Call it before the statement asks for its group.
    pub fn note_work(&self, statement: &Statement) {
        let query_type = if statement.writes() { QueryType::Insert } else { QueryType::Select };
        let databases = databases_in(statement).into_iter().map(|written| match written {
            Some(written) => self.database(written),
            None => self.context.session.database.clone(),
        });
        *self.operation.grouping.work.lock() =
            Some(Work { query_type, databases: databases.collect(), address: self.address() });
    }

    /// A job counts as an insert into its database.
    pub(super) fn work(&self) -> Work {
        self.operation.grouping.work.lock().clone().unwrap_or_else(|| Work {
            query_type: QueryType::Insert,
            databases: self.claim.iter().map(|claim| claim.job.database.clone()).collect(),
            address: self.address(),
        })
    }

    fn address(&self) -> Option<IpAddr> {
        self.context.address.as_ref()?.parse().ok()
    }
}

/// Those of the tables that it reads or writes, as they are written. `None` is the current database, which is also
/// that of a statement that names no table.
fn databases_in(statement: &Statement) -> BTreeSet<Option<&str>> {
    let (targets, queries) = match statement {
        Statement::Query(query) | Statement::Explain { query, .. } => (Vec::new(), vec![query]),
        Statement::Insert(inserts) => inserts.iter().map(|insert| (&insert.table, &insert.query)).unzip(),
        Statement::Modify(modify) => (vec![&modify.table], vec![&modify.query]),
        Statement::CreateTable(table) => (vec![&table.name], Vec::from_iter(&table.query)),
        Statement::CreateWarehouseTable(table) => (vec![&table.name], Vec::from_iter(&table.query)),
        Statement::Load(load) => (vec![&load.table], Vec::new()),
        Statement::Analyze { name, .. } | Statement::AlterWarehouseTable { name, .. } => (vec![name], Vec::new()),
        Statement::BulkLoad(load::Statement::Submit(load, _)) => return [load.database.as_deref()].into(),
        _ => (Vec::new(), Vec::new()),
    };
    let read = queries.into_iter().flat_map(|query| &query.databases);
    let all: BTreeSet<_> = targets.into_iter().map(|name| &name.database).chain(read).map(Option::as_deref).collect();
    if all.is_empty() { [None].into() } else { all }
}
