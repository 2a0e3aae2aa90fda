//! The job that refreshes a view: it overwrites the stale partitions, a batch in each transaction.
//!
//! All batches read one snapshot. Each commits what it read together with its rows, so a run that starts again finds
//! the finished ones fresh.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use skep_dialect::warehouse::PartitionNames;
use skep_dialect::{Planned, parse_query};
use skep_functions::{Context, Zone};
use skep_idl::settings::EXECUTION;
use skep_metastore::jobs::{Event, Job};
use skep_metastore::views::{Batch, Origin, Progress, Request};
use skep_metastore::warehouse::now;
use skep_metastore::{Table, TableId, Transaction};
use skep_warehouse::definition::ViewOptions;
use skep_warehouse::view::Slot;
use skep_warehouse::{Mode, WarehouseTable, WriteOptions};

use super::bases::{Base, Inputs};
use super::{definition_of, is_denial, lineage, require_active, stored_outputs};
use crate::catalog::{Key, catalog_of};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::statements::{Destination, Writing};

/// StarRocks' settings for the seconds that a refresh may take.
const TIMEOUTS: [&str; 2] = ["insert_timeout", "query_timeout"];

/// The view's query over one snapshot of its tables.
struct Rows {
    planned: Planned,
    /// Which of its columns the view stores.
    outputs: Vec<usize>,
    inputs: Inputs,
    /// No later than the snapshot.
    time: i64,
}

impl Run {
    pub async fn refresh(&self, job: &Job) -> Result<()> {
        let (request, view) = (Request::of(job)?, self.begin_refresh(job).await?);
        let session = self.as_view(view.table())?;
        let rows = self.rows_of_view(&session, view.table()).await?;
        let (options, scope) = (ViewOptions::read(&definition_of(view.table())?.properties)?, session.scope()?);
        let bases = rows.inputs.reference.as_ref().map_or(Ok(Vec::new()), |reference| reference.partitions())?;
        let mut slots = view.living(view.slots(&bases, scope.functions())?, &options, scope.functions())?;

        let mut transaction = self.final_transaction().await?;
        let mut edit = self.engine.warehouse.edit(&mut transaction, &view.table().id).await?;
        let dropped = edit.follow(&mut slots)?;
        let batches = batches(&view, slots, &request, &options, rows.inputs.others, scope.functions())?;
        if edit.changes_partitions() {
            edit.record(&mut transaction).await?;
        }
        // A run that only drops partitions has changed the view too, so it counts as a batch of none.
        let only_drops = batches.is_empty() && !dropped.is_empty();
        if only_drops {
            self.note_progress(&mut transaction, false, Some(&[])).await?;
        }
        self.note_progress(&mut transaction, only_drops, batches.first().map(Vec::as_slice)).await?;
        transaction.commit().await?;

        let writer = self.with_setting(EXECUTION, session.setting(EXECUTION));
        for (place, batch) in batches.iter().enumerate() {
            let view = self.engine.warehouse.reopen(&view.table().id).await?;
            let also = async |transaction: &mut Transaction| {
                let mut edit = self.engine.warehouse.edit(transaction, &view.table().id).await?;
                edit.note_readings(batch, rows.inputs.others, rows.time)?;
                edit.record(transaction).await?;
                self.note_progress(transaction, true, batches.get(place + 1).map(Vec::as_slice)).await
            };
            writer.write_tablets_and(vec![rows.writing(&view, batch)?], also).await?;
            self.operation.meter.let_go_of_scans();
        }
        Ok(())
    }

    /// The schedule's next job is submitted first, so that nothing that befalls this one can end the schedule.
    async fn begin_refresh(&self, job: &Job) -> Result<WarehouseTable> {
        let mut transaction = self.final_transaction().await?;
        let view = transaction.table_by_id(&TableId::from(job.name.clone())).await?;
        let view = view.ok_or(skep_metastore::Error::TableDropped)?;
        require_active(&view)?;
        transaction.keep_schedule(&view).await?;

        let mut job = self.claim()?.job_in(&mut transaction).await?;
        let (mut progress, options) = (Progress::of(&job)?, ViewOptions::read(&definition_of(&view)?.properties)?);
        let started = *progress.started.get_or_insert(now());
        let timeout = TIMEOUTS.iter().find_map(|key| options.settings.get(*key)?.parse::<u32>().ok());
        job.deadline = timeout.filter(|seconds| *seconds > 0).map(|seconds| started + i64::from(seconds) * 1000);
        progress.put_in(&mut job)?;
        job.apply(Event::StartEtl);
        transaction.put_job(&job).await?;
        transaction.commit().await?;
        Ok(self.engine.warehouse.reopen(&view.id).await?)
    }

    /// A change in our own catalog would have made the view inactive, and so have cancelled the job.
    async fn rows_of_view(&self, session: &Self, view: &Table) -> Result<Rows> {
        let (definition, time) = (definition_of(view)?, now());
        for source in definition.sources.iter().filter(|source| catalog_of(&source.database).is_some()) {
            let entry = self.find(&mut self.snapshot().await?, &Key::Stored(source.name())).await?;
            if let Some(reason) = definition.objection(source, entry.as_ref().map(|entry| &entry.table)) {
                return self.give_up_on(view, reason).await;
            }
        }
        let mut planned = match session.plan(parse_query(&definition.query)?).await {
            Err(error) if is_denial(&error) => return Err(error),
            // Such as for a column that a plain view names, although this one has no use for it.
            Err(error) if error.to_status().sql_state.is_some_and(|state| state.starts_with("42")) => {
                return self.give_up_on(view, format!("Its query can no longer be run: {}", error.cause())).await;
            }
            planned => planned?,
        };
        let Some(outputs) = stored_outputs(view, &planned) else {
            return self.give_up_on(view, "Its query no longer gives the same columns and types".into()).await;
        };
        let inputs = self.operation.unless_stopped(Inputs::of(definition, Base::all_in(&planned.plan)?)).await??;
        planned.plan = inputs.pin(planned.plan)?;
        Ok(Rows { planned, outputs, inputs, time })
    }

    /// Makes the view inactive, which ends this job too.
    async fn give_up_on<T>(&self, view: &Table, reason: String) -> Result<T> {
        let mut transaction = self.final_transaction().await?;
        let view = transaction.table_by_id(&view.id).await?.ok_or(skep_metastore::Error::TableDropped)?;
        transaction.deactivate_view(view, reason).await?;
        transaction.commit().await?;
        Err(Error::Stopped)
    }

    /// Records the current batch if it `is_done`, and then begins the next. With none, the job has finished.
    async fn note_progress(&self, transaction: &mut Transaction, is_done: bool, next: Option<&[Slot]>) -> Result<()> {
        let mut job = self.claim()?.job_in(transaction).await?;
        let mut progress = Progress::of(&job)?;
        if let Some(batch) = progress.current.take().filter(|_| is_done) {
            transaction.put_batch(job.id, progress.done, &Batch { finished: Some(now()), ..batch }).await?;
            progress.done += 1;
        }
        progress.current = next.map(|slots| Batch {
            started: now(),
            finished: None,
            partitions: slots.iter().map(|slot| slot.name.clone()).collect(),
            sources: slots.iter().flat_map(|slot| slot.sources.clone()).collect(),
        });
        progress.put_in(&mut job)?;
        if next.is_none() {
            job.apply(Event::Finish);
        }
        Ok(transaction.put_job(&job).await?)
    }
}

/// The slots to fill, oldest first. Those with stand-ins come before all, in one batch, whatever was asked for.
fn batches(
    view: &WarehouseTable,
    slots: Vec<Slot>,
    request: &Request,
    options: &ViewOptions,
    others: u64,
    context: &Context,
) -> Result<Vec<Vec<Slot>>> {
    let limit = options.auto_limit.filter(|_| request.origin != Origin::Statement);
    let first = limit.map_or(0, |limit| slots.len().saturating_sub(limit));
    let is_in_range = request.range.as_ref().map(|range| view.between(range, context)).transpose()?;
    let (mut reshaped, mut stale) = (Vec::new(), Vec::new());
    for (place, slot) in slots.into_iter().enumerate() {
        if slot.stand_in.is_some() {
            reshaped.push(slot);
        } else if place >= first
            && (request.is_forced || !slot.is_fresh(others))
            && is_in_range.as_ref().map_or(Ok(true), |is_in_range| is_in_range(&slot))?
        {
            stale.push(slot);
        }
    }
    let rest = stale.chunks(options.batch_size.unwrap_or(usize::MAX)).map(<[Slot]>::to_vec);
    Ok([reshaped].into_iter().filter(|batch| !batch.is_empty()).chain(rest).collect())
}

impl Rows {
    /// A row that does not fit always fails the refresh, or the view would differ from its query.
    fn writing(&self, view: &WarehouseTable, slots: &[Slot]) -> Result<Writing> {
        let (plan, partitions) = match &self.inputs.reference {
            None => (self.planned.plan.clone(), None),
            Some(reference) => {
                let sources: HashSet<_> = slots.iter().flat_map(|slot| &slot.sources).map(String::as_str).collect();
                let names = PartitionNames {
                    is_temporary: slots.iter().any(|slot| slot.stand_in.is_some()),
                    names: slots.iter().map(|slot| slot.stand_in.as_ref().unwrap_or(&slot.name).clone()).collect(),
                };
                (lineage::restricted(view.table(), &self.planned, &reference.only(&sources)?)?, Some(names))
            }
        };
        let columns = plan.schema().columns();
        let stored = self.outputs.iter().enumerate();
        let stored = stored.map(|(place, output)| Expr::Column(columns[*output].clone()).alias(format!("#{place}")));
        let mode = Mode::Overwrite { is_dynamic: false, read: None };
        Ok(Writing {
            table: view.clone(),
            destination: Destination::Existing,
            rows: LogicalPlanBuilder::from(plan).project(stored)?.build()?,
            options: WriteOptions { mode, partitions, is_strict: true, zone: Zone::Utc },
            label: None,
        })
    }
}
