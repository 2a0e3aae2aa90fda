//! Runs each kind of statement.

mod access;
mod alter;
mod analyze;
mod arrange;
mod columns;
mod commit;
mod create;
mod databases;
mod declaration;
mod describe;
mod describe_spark;
mod drop;
mod formats;
mod insert;
mod load;
mod partition_spec;
mod partitions;
mod query;
mod resources;
mod settings;
mod show;
mod show_create;
mod views;
mod warehouse;

use std::collections::HashSet;

use skep_dialect::{Notes, Statement};
use skep_idl::link::SessionChange;
use skep_metastore::Description;

pub use self::create::is_free;
pub use self::load::split_pattern;
pub use self::partition_spec::test_of;
pub use self::warehouse::{Destination, Ready, Writing, column_named, needs_warehouse_table, writable};
use crate::error::{Error, Result};
use crate::operation::{Event, Kind, Outcome};
use crate::run::Run;

/// How often a statement starts, if files are replaced under it each time.
pub const MAX_TRIES: usize = 20;

impl Run {
    pub async fn statement(&self, sql: &str) -> Result<Outcome> {
        let sql = self.expand_variables(sql)?;
        let statement = skep_dialect::parse(&sql)?;
        let writes = statement.writes();
        self.operation.set_kind(Kind { has_result_set: statement.has_result_set(), writes });
        if writes {
            self.operation.until_polled().await?;
        }
        let (mut outcome, mut local) = (self.execute(statement, false).await, None);
        for _ in 1..MAX_TRIES {
            if let Err(Error::Warehouse(skep_warehouse::Error::Conflict(_))) = outcome {
                self.operation.apply(Event::Withdraw);
            }
            let Some(error) = outcome.as_ref().err().filter(|_| self.operation.has_done_nothing()) else { break };
            if error.is_stale() {
                self.operation
                    .log("Starting again, since another statement has replaced files that this one reads".into());
            } else if let Some(run) = self.without_cluster(error) {
                local = Some(run);
            } else if !self.starts_again_for_memory() {
                break;
            }
            self.operation.notices.clear();
            self.operation.profile.clear();
            outcome = local.as_ref().unwrap_or(self).execute(skep_dialect::parse(&sql)?, true).await;
        }
        if writes {
            self.engine.warehouse.wake();
        }
        outcome
    }

    async fn execute(&self, statement: Statement, is_retry: bool) -> Result<Outcome> {
        self.authorize(&statement).await?;
        self.note_work(&statement);
        if let Statement::BulkLoad(skep_dialect::load::Statement::Submit(..)) = statement {
            self.check_session_group().await?;
        }
        match statement {
            Statement::Query(query) => self.query(query).await,
            Statement::Explain { mode, query } => self.explain(mode, query).await,
            Statement::Insert(inserts) => self.insert(inserts).await,
            Statement::Load(load) => self.load_data(load).await,
            Statement::Modify(modify) => self.modify(modify, is_retry).await,
            Statement::Use(name) => self.use_database(&name).await,
            Statement::Set { key, value } => self.set(&key, value).await,
            Statement::ShowSettings { key, with_defaults } => self.list(self.settings(key, with_defaults)).await,
            Statement::Reset(key) => Ok(self.reset(key)),
            Statement::CreateDatabase { name, if_not_exists, notes } => {
                self.create_database(&name, if_not_exists, notes).await
            }
            Statement::DropDatabase { name, if_exists, cascade } => self.drop_database(&name, if_exists, cascade).await,
            Statement::AlterDatabase { name, properties } => self.alter_database(&name, properties).await,
            Statement::CreateTable(table) => self.create_table(*table).await,
            Statement::CreateWarehouseTable(table) => self.create_warehouse_table(*table).await,
            Statement::CreateView(view) => self.create_view(*view).await,
            Statement::Drop { view, name, if_exists } => self.drop_table(&name, view, if_exists).await,
            Statement::BulkLoad(statement) => self.load_statement(statement).await,
            Statement::Materialized(statement) => self.materialized_statement(statement).await,
            Statement::Access(statement) => self.access_statement(statement).await,
            Statement::Resource(statement) => self.resource_statement(statement).await,
            Statement::Group(statement) => self.group_statement(statement).await,
            Statement::Alter { name, change } => match self.warehouse_table(&name).await? {
                Some(_) => self.alter_tablets(&name, change).await,
                None => self.alter(&name, change).await,
            },
            Statement::AlterPartitions { name, change } => match self.warehouse_table(&name).await? {
                Some(_) => self.alter_tablets_as_hive(&name, change).await,
                None => self.alter_partitions(&name, change).await,
            },
            Statement::AlterWarehouseTable { name, change } => self.alter_warehouse_table(&name, change).await,
            Statement::Analyze { name, partition, extent } => self.analyze(&name, partition, extent).await,
            // Every statement lists the files anew.
            Statement::Refresh(name) => self.entry(&name).await.map(|_| Outcome::default()),
            Statement::Show(show) => self.list(self.operation.unless_stopped(self.show(show)).await??).await,
        }
    }

    pub fn description(&self, Notes { comment, properties }: Notes) -> Description {
        Description { owner: self.context.user.clone(), created: chrono::Utc::now().timestamp(), comment, properties }
    }
}

impl From<SessionChange> for Outcome {
    fn from(change: SessionChange) -> Self {
        Self { changes: vec![change], ..Self::default() }
    }
}

pub fn check_distinct<'a>(columns: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::Invalid(format!("Duplicate column name: {name}"))),
        None => Ok(()),
    }
}
