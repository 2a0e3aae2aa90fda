//! Bulk loads.
//!
//! A statement checks a load and records it as a job. A job worker later parses the same text, and takes each source's
//! rows through [`conversion`] to a write of the warehouse, or has the [`cluster`] do that. All writes commit together
//! with the end of the job.

mod cluster;
mod conversion;
mod counts;
mod dictionary;
mod expressions;
mod files;
mod forms;
mod listing;
mod mapper;
mod run;
mod source;
mod stream;
mod sync;
mod tally;
mod target;
mod text;

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_dialect::Name;
use skep_dialect::load::{Input, Load, OPERATION, Source, Statement};
use skep_metastore::jobs::{Cause, Event, Job, Kind, Lane, LoadOptions, LoadReport, Stage};
use skep_metastore::warehouse::keyword;
use skep_metastore::{TableId, Transaction};
use skep_warehouse::{Mode, Staged, WarehouseTable};

pub use self::cluster::Codec;
pub use self::files::FileKind;
pub use self::listing::LISTINGS;
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

/// What the job of a LOAD LABEL keeps.
#[derive(Serialize, Deserialize)]
struct Request {
    statement: String,
    /// For each source, what its names meant when the load was submitted.
    targets: Vec<Pinned>,
}

#[derive(Serialize, Deserialize)]
struct Pinned {
    table: TableId,
    /// Those that the source names. One that is truncated, replaced or made anew has another id.
    partitions: Vec<i64>,
}

impl Run {
    pub async fn load_statement(&self, statement: Statement) -> Result<Outcome> {
        match statement {
            Statement::Show(show) => return self.list(self.show_loads(show).await?).await,
            Statement::Submit(load, text) => self.submit_load(&load, text).await?,
            Statement::Cancel { database, label } => {
                let event = Event::Cancel(Cause::UserCancel, format!("Cancelled by {}", self.context.user));
                self.change_load(database, &label, |job| _ = job.apply(event)).await?;
            }
            Statement::Alter { database, label, properties } => {
                if let Some(key) = properties.keys().find(|key| !key.eq_ignore_ascii_case("priority")) {
                    return Err(Error::Invalid(format!("ALTER LOAD can change only the priority, not '{key:.100}'")));
                }
                let priority = LoadOptions::read(&properties, None).map_err(Error::Invalid)?.priority;
                self.change_load(database, &label, |job| job.priority = priority).await?;
            }
        }
        Ok(Outcome::default())
    }

    pub async fn load_job(&self, job: &Job) -> Result<()> {
        let Request { statement, targets } = Request::deserialize(&job.request).map_err(skep_metastore::Error::from)?;
        let skep_dialect::Statement::BulkLoad(Statement::Submit(load, _)) = skep_dialect::parse(&statement)? else {
            return Err(Error::Internal("a load's job holds another statement".into()));
        };
        let (ids, mut tables) = (targets.iter().map(|pinned| pinned.table.clone()).collect_vec(), Vec::new());
        self.require(self.needs_of_load_job(&load, &ids)?).await?;
        for (source, pinned) in load.sources.iter().zip(targets) {
            let table = self.engine.warehouse.reopen(&pinned.table).await?;
            if named_partitions(source, &table)? != pinned.partitions {
                return Err(Error::Invalid(format!(
                    "A partition of {} that the load names was replaced, truncated or dropped after the load was \
                     submitted, so nothing was written",
                    table.table().name
                )));
            }
            tables.push(table);
        }
        self.run_load(*load, tables, Mode::Append).await
    }

    /// The job that holds an INSERT's label.
    pub fn record_of_insert(&self, database: &str, label: String, staged: &Staged) -> Result<Job> {
        let mut job = Job::new(Kind::Insert, database.to_owned(), label, self.submitter(), Default::default());
        let (loaded, rejected) = (staged.rows as u64, staged.rejected() as u64);
        job.report = LoadReport { loaded, rejected, ..LoadReport::default() }.to_json();
        job.apply(Event::Finish);
        Ok(job)
    }

    async fn submit_load(&self, load: &Load, statement: String) -> Result<()> {
        let (database, options) = (self.database_of_load(load.database.as_deref())?, options_of(load)?);
        self.access_of(load).await?;
        check_sources(load, &options)?;
        let mut targets = Vec::new();
        for source in &load.sources {
            let table = self.target_of(&database, source).await?;
            self.check_source(source, table.table(), &options).await?;
            targets.push(Pinned { table: table.table().id.clone(), partitions: named_partitions(source, &table)? });
        }

        let request = serde_json::json!(Request { statement, targets });
        let mut job = Job::new(Kind::Load, database, load.label.clone(), self.submitter(), request);
        options.schedule(&mut job);
        job.lane = match load.sources.iter().find(|source| merges(source, &options)) {
            // Two at once would make each other start again.
            Some(source) => Lane { name: format!("table {}.{}", job.database, source.table), width: 1 },
            None => {
                let name = load.resource.as_ref().map_or("broker".into(), |name| format!("resource {name}"));
                Lane { name, width: self.engine.loads_per_resource }
            }
        };
        let mut transaction = self.final_transaction().await?;
        let Job { id, name, database, .. } = transaction.submit(job).await?;
        transaction.commit().await?;
        self.operation
            .log(format!("Submitted as job {id}. Follow it with: SHOW LOAD FROM {database} WHERE LABEL = '{name}'"));
        Ok(())
    }

    async fn change_load(&self, database: Option<String>, label: &str, change: impl FnOnce(&mut Job)) -> Result<()> {
        let (database, mut transaction) =
            (self.database_of_load(database.as_deref())?, self.final_transaction().await?);
        let mut job = open_load(&mut transaction, &database, label).await?;
        change(&mut job);
        transaction.put_job(&job).await?;
        Ok(transaction.commit().await?)
    }

    pub fn database_of_load(&self, written: Option<&str>) -> Result<String> {
        self.own_database(written.map_or_else(|| self.context.session.database.clone(), |name| self.database(name)))
    }

    async fn target_of(&self, database: &str, source: &Source) -> Result<WarehouseTable> {
        let name =
            Name { database: Some(format!("{}.{database}", skep_idl::OWN_CATALOG)), ..Name::bare(&source.table) };
        self.require_warehouse_table(&name, "LOAD LABEL").await
    }

    /// The properties by which files are reached: the statement's, over those that its resource has for brokers.
    async fn access_of(&self, load: &Load) -> Result<BTreeMap<String, String>> {
        let access = match &load.resource {
            Some(name) => self.access_through(name, load).await?,
            None => load.access.clone(),
        };
        self.authorize_endpoint(load, &access).await.map(|()| access)
    }

    async fn access_through(&self, name: &str, load: &Load) -> Result<BTreeMap<String, String>> {
        let missing = || Error::Invalid(format!("Resource not found: {name}. SHOW RESOURCES lists them"));
        let mut properties = self.snapshot().await?.resource(name).await?.ok_or_else(missing)?.properties;
        if properties.get("type").is_none_or(|kind| !kind.eq_ignore_ascii_case("spark")) {
            return Err(Error::Invalid(format!("A load needs a resource whose type is spark, which {name} is not")));
        }
        properties.extend(load.access.clone());
        let for_brokers = |(key, value): (String, _)| Some((key.strip_prefix("broker.")?.to_owned(), value));
        Ok(properties.into_iter().filter_map(for_brokers).collect())
    }
}

async fn open_load(transaction: &mut Transaction, database: &str, label: &str) -> Result<Job> {
    match transaction.labelled(database, label).await? {
        None => Err(Error::Invalid(format!("There is no load with the label {label:.200} in {database}"))),
        Some(job) if job.ended.is_some() => {
            Err(Error::Invalid(format!("The load {label} is {} already", keyword(&Stage::ALL, job.stage))))
        }
        Some(job) => Ok(job),
    }
}

fn named_partitions(source: &Source, table: &WarehouseTable) -> Result<Vec<i64>> {
    Ok(source.partitions.as_ref().map_or(Ok(Vec::new()), |names| table.partition_ids(names))?)
}

pub fn options_of(load: &Load) -> Result<LoadOptions> {
    LoadOptions::read(&load.properties, load.resource.as_deref()).map_err(Error::Invalid)
}

/// Whether what a row does depends on the row that has its key.
fn merges(source: &Source, options: &LoadOptions) -> bool {
    deletes(source) || options.is_partial || options.merge_condition.is_some()
}

/// Whether a row may say that the one with its key is to go.
pub fn deletes(source: &Source) -> bool {
    let lists_it = match &source.input {
        Input::Files(files, _) => files.columns.iter().chain(&files.path_columns).any(|name| name == OPERATION),
        Input::Table(..) => false,
    };
    let sets_it = source.assignments.targets.iter().any(|target| target.column == OPERATION);
    lists_it || sets_it
}

/// The rules that hold between the sources of one load.
fn check_sources(load: &Load, options: &LoadOptions) -> Result<()> {
    let hive_table = |source: &'_ Source| match &source.input {
        Input::Table(name, _) => Some((name.database.clone(), name.table.clone())),
        Input::Files(..) => None,
    };
    if !load.sources.iter().map(hive_table).all_equal() {
        return Err(Error::Invalid("A load reads either files or one Hive table. Submit the sources apart".into()));
    }
    let mut seen = HashSet::new();
    match load.sources.iter().find(|source| !seen.insert(&source.table) && merges(source, options)) {
        Some(Source { table, .. }) => Err(Error::Invalid(format!(
            "With __op, partial_update or merge_condition, a source must be the first for {table}. List all paths in one"
        ))),
        None => Ok(()),
    }
}
