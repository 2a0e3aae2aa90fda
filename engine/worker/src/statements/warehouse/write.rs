//! Runs a statement's writes to warehouse tables, and commits them in one transaction.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use skep_dialect::IfExists;
use skep_dialect::warehouse::PartitionNames;
use skep_metastore::warehouse::{Role, now};
use skep_metastore::{Snapshot, TableName};
use skep_warehouse::{Edit, Lease, Mode, Selection, Staged, WarehouseTable, Write, WriteOptions};

use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::create::make_room;
use crate::statements::settings::INSERT_STRICT;

/// Three days, as in StarRocks.
const LABEL_MILLIS: i64 = 259_200_000;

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
struct Ready<'a> {
    write: Arc<Write>,
    staged: Staged,
    destination: Destination,
    label: Option<String>,
    lease: &'a Lease,
}

impl Run {
    pub(super) fn write_options(&self, mode: Mode, partitions: Option<PartitionNames>) -> Result<WriteOptions> {
        Ok(WriteOptions { mode, partitions, is_strict: self.flag(INSERT_STRICT)?, zone: self.zone()? })
    }

    /// All of the tables get their rows, or none does.
    pub(super) async fn write_tablets(&self, writings: Vec<Writing>) -> Result<Outcome> {
        let (_place, mut leased) = (self.admit().await?, Vec::new());
        for writing in writings {
            let lease = self.engine.warehouse.lease(&writing.table, Role::Statement).await?;
            leased.push((writing, lease));
        }
        self.write_under(leased).await
    }

    pub(super) async fn write_under(&self, leased: Vec<(Writing, Lease)>) -> Result<Outcome> {
        let ((writings, leases), mut appends): ((Vec<_>, Vec<_>), _) = (leased.into_iter().unzip(), Vec::new());
        let written = self.stage_tablets(writings, &leases, &mut appends).await;
        if !matches!(written, Ok(Some(_))) {
            for lease in leases {
                lease.release().await;
            }
            for write in appends {
                let _ = write
                    .keep_new_partitions()
                    .await
                    .inspect_err(|error| tracing::debug!("No partition outlives the write: {error}"));
            }
        }
        Ok(Outcome { modified_rows: Some(written?.unwrap_or(0)), ..Outcome::default() })
    }

    /// Returns the number of rows. `None` if a new table's name was taken.
    async fn stage_tablets(
        &self,
        writings: Vec<Writing>,
        leases: &[Lease],
        appends: &mut Vec<Arc<Write>>,
    ) -> Result<Option<usize>> {
        let mut ready = Vec::new();
        for (Writing { table, destination, rows, options, label }, lease) in writings.into_iter().zip(leases) {
            if let Some(label) = &label {
                check_label(&mut self.snapshot().await?, &table.table().name, label).await?;
            }
            let is_append = matches!((&options.mode, &destination), (Mode::Append, Destination::Existing));
            let write = Arc::new(Write::new(&table, lease, options)?);
            appends.extend(is_append.then(|| Arc::clone(&write)));
            let stage = |stream| {
                let write = Arc::clone(&write);
                async move { write.stage(stream).await }
            };
            let mut staged = Staged::default();
            self.for_each_stream(&rows, stage).await?.into_iter().for_each(|part| staged.merge(part));
            if let Err(error) = self.operation.unless_stopped(write.prepare(&mut staged)).await? {
                lease.check().await?;
                return Err(error.into());
            }
            ready.push(Ready { write, staged, destination, label, lease });
        }
        self.commit_tablets(ready).await
    }

    async fn commit_tablets(&self, ready: Vec<Ready<'_>>) -> Result<Option<usize>> {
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
            if let Some(label) = &label {
                check_label(&mut transaction, &table.name, label).await?;
                transaction.put_label(&table.name.database, label, now() + LABEL_MILLIS).await?;
            }
            total += staged.rows;
            log.extend(write.report(&staged));
            expired.extend(write.commit(&mut transaction, lease, &mut edit, staged).await?);
            edit.record(&mut transaction).await?;
        }
        transaction.commit().await?;
        self.finish_all(&removals).await;
        log.into_iter().for_each(|line| self.operation.log(line));
        self.note_expired(expired);
        Ok(Some(total))
    }
}

async fn check_label(snapshot: &mut Snapshot, table: &TableName, label: &str) -> Result<()> {
    if snapshot.has_label(&table.database, label).await? {
        return Err(Error::Invalid(format!(
            "The label {label} has already been used in {}, so nothing was written",
            table.database
        )));
    }
    Ok(())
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
