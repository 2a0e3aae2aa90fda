//! Runs a statement's writes to warehouse tables, and commits them in one transaction.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use skep_dialect::IfExists;
use skep_dialect::warehouse::PartitionNames;
use skep_idl::settings::INSERT_STRICT;
use skep_metastore::Transaction;
use skep_metastore::warehouse::Role;
use skep_warehouse::{Edit, Lease, Mode, Selection, Staged, WarehouseTable, Write, WriteOptions};

use crate::error::Result;
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::create::make_room;

/// Rows on their way to one table.
pub struct Writing {
    pub table: WarehouseTable,
    pub destination: Destination,
    pub rows: LogicalPlan,
    pub options: WriteOptions,
    pub label: Option<String>,
}

pub enum Destination {
    Existing,
    /// The table appears together with its rows.
    New(Box<Edit>, IfExists),
}

/// A write whose files are durable.
pub struct Ready<'a> {
    pub write: Arc<Write>,
    pub staged: Staged,
    pub destination: Destination,
    pub label: Option<String>,
    pub lease: &'a Lease,
}

impl Run {
    pub fn write_options(&self, mode: Mode, partitions: Option<PartitionNames>) -> Result<WriteOptions> {
        Ok(WriteOptions { mode, partitions, is_strict: self.flag(INSERT_STRICT)?, zone: self.zone()? })
    }

    /// All of the tables get their rows, or none does.
    pub async fn write_tablets(&self, writings: Vec<Writing>) -> Result<Outcome> {
        self.write_tablets_and(writings, async |_| Ok(())).await
    }

    /// `also` runs last in the transaction that publishes the rows.
    pub async fn write_tablets_and(
        &self,
        writings: Vec<Writing>,
        also: impl AsyncFnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<Outcome> {
        let (_place, mut leased) = (self.admit().await?, Vec::new());
        for writing in writings {
            if self.claim.is_none() {
                self.snapshot().await?.check_room_in(&writing.table.table().name.database).await?;
            }
            let lease = self.engine.warehouse.lease(&writing.table, Role::Statement).await?;
            leased.push((writing, lease));
        }
        self.write_under(leased, also).await
    }

    pub(super) async fn write_under(
        &self,
        leased: Vec<(Writing, Lease)>,
        also: impl AsyncFnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<Outcome> {
        let ((writings, leases), mut appends): ((Vec<_>, Vec<_>), _) = (leased.into_iter().unzip(), Vec::new());
        let written = match self.stage_tablets(writings, &leases, &mut appends).await {
            Ok(ready) => self.commit_tablets(ready, also).await,
            Err(error) => Err(error),
        };
        if !matches!(written, Ok(Some(_))) {
            self.abandon(leases, appends).await;
        }
        Ok(Outcome { modified_rows: Some(written?.unwrap_or(0)), ..Outcome::default() })
    }

    /// Removes the files of writes that have failed. The partitions that `appends` have called for outlive them.
    pub async fn abandon(&self, leases: Vec<Lease>, appends: Vec<Arc<Write>>) {
        for lease in leases {
            lease.release().await;
        }
        for write in appends {
            if let Err(error) = write.keep_new_partitions().await {
                tracing::debug!("No partition outlives the write: {error}");
            }
        }
    }

    async fn stage_tablets<'a>(
        &self,
        writings: Vec<Writing>,
        leases: &'a [Lease],
        appends: &mut Vec<Arc<Write>>,
    ) -> Result<Vec<Ready<'a>>> {
        let mut ready = Vec::new();
        for (Writing { table, destination, rows, options, label }, lease) in writings.into_iter().zip(leases) {
            if let Some(label) = &label {
                self.snapshot().await?.check_label(&table.table().name.database, label).await?;
            }
            let is_append = matches!((&options.mode, &destination), (Mode::Append, Destination::Existing));
            let write = Arc::new(Write::new(&table, lease, options, self.memory())?);
            appends.extend(is_append.then(|| Arc::clone(&write)));
            let stage = |stream| {
                let write = Arc::clone(&write);
                async move { write.stage(stream).await }
            };
            let mut staged = Staged::default();
            self.for_each_stream(&rows, stage).await?.into_iter().for_each(|part| staged.merge(part));
            ready.push(Ready { write, staged, destination, label, lease });
        }
        Ok(ready)
    }

    /// Returns the number of rows. `None` if a new table's name was taken.
    pub async fn commit_tablets(
        &self,
        mut ready: Vec<Ready<'_>>,
        also: impl AsyncFnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<Option<usize>> {
        for Ready { write, staged, lease, .. } in &mut ready {
            if let Err(error) = self.operation.unless_stopped(write.prepare(staged)).await? {
                lease.check().await?;
                return Err(error.into());
            }
        }
        let mut transaction = self.final_transaction().await?;
        let (mut total, mut log, mut expired, mut removals) = (0, Vec::new(), Vec::new(), Vec::new());
        for Ready { write, staged, destination, label, lease } in ready {
            let table = write.table();
            let mut edit = match destination {
                Destination::Existing => self.engine.warehouse.edit(&mut transaction, &table.id).await?,
                Destination::New(edit, if_exists) => {
                    match make_room(&self.engine.storage, &mut transaction, table, if_exists).await? {
                        Some(removal) => {
                            removals.extend(removal);
                            *edit
                        }
                        None => return Ok(None),
                    }
                }
            };
            if let Some(label) = label {
                transaction.submit(self.record_of_insert(&table.name.database, label, &staged)?).await?;
            }
            total += staged.rows;
            log.extend(write.report(&staged));
            expired.extend(write.commit(&mut transaction, lease, &mut edit, staged).await?);
            edit.record(&mut transaction).await?;
        }
        also(&mut transaction).await?;
        transaction.commit().await?;
        self.finish_all(&removals).await;
        log.into_iter().for_each(|line| self.operation.log(line));
        self.note_expired(expired);
        Ok(Some(total))
    }
}

/// What a plan reads of warehouse tables.
pub fn selections(plan: &LogicalPlan) -> Result<Vec<Selection>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = step {
            found.extend(source_as_provider(&scan.source)?.downcast_ref::<Selection>().cloned());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}
