//! Carries out a load, as a job.

use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use skep_dialect::load::Load;
use skep_metastore::jobs::{Cause, Event, LoadOptions};
use skep_metastore::warehouse::{KeyModel, Role};
use skep_warehouse::{Lease, Mode, Staged, WarehouseTable, Write, WriteOptions};

use super::conversion::Conversion;
use super::options_of;
use super::source::Opened;
use super::tally::Tally;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::statements::{Destination, Ready};

impl Run {
    /// There is a table for each source. The rows commit together with the end of the job.
    pub async fn run_load(&self, load: Load, tables: Vec<WarehouseTable>, mode: Mode) -> Result<()> {
        let (claim, options) = (self.claim()?, options_of(&load)?);
        let tally = Arc::new(Tally::new(self, &options, load.sources.len())?);
        let watched = Arc::clone(&tally);
        claim.report_with(move || watched.report().to_json());

        let mut transaction = self.final_transaction().await?;
        transaction.drop_remarks(claim.job.id).await?;
        claim
            .apply(&mut transaction, if load.resource.is_some() { Event::StartEtl } else { Event::StartLoading })
            .await?;
        transaction.commit().await?;

        let (mut leases, mut writes) = (Vec::new(), Vec::new());
        for table in &tables {
            leases.push(self.engine.warehouse.lease(table, Role::Statement).await?);
        }
        let outcome = self.load_under(&load, &mode, &tables, &leases, &tally, &mut writes).await;
        if outcome.is_err() {
            writes.retain(|_| matches!(mode, Mode::Append));
            self.abandon(leases, writes).await;
        }
        outcome
    }

    async fn load_under(
        &self,
        load: &Load,
        mode: &Mode,
        tables: &[WarehouseTable],
        leases: &[Lease],
        tally: &Arc<Tally>,
        writes: &mut Vec<Arc<Write>>,
    ) -> Result<()> {
        let (options, access) = (&tally.options, self.access_of(load).await?);
        let (zoned, mut ready) = (self.in_zone_of(options), Vec::new());
        for ((source, table), lease) in load.sources.iter().zip(tables).zip(leases) {
            let opened = self.operation.unless_stopped(zoned.open_source(source, table.table(), &access)).await??;
            let conversion = Arc::new(Conversion::new(self, source, &opened, table.table(), options)?);
            let (mode, partitions) = (conversion.merge().map_or(mode.clone(), Mode::Merge), source.partitions.clone());
            let write_options = WriteOptions { mode, partitions, is_strict: false, zone: self.zone()? };
            let write = Arc::new(Write::new(table, lease, write_options)?);
            writes.push(Arc::clone(&write));
            let staged = self.stage_source(&opened, &conversion, &write, tally).await?;
            ready.push(Ready { write, staged, destination: Destination::Existing, label: None, lease });
        }
        if let Some(message) = tally.too_many_rejected() {
            self.advance(Event::Cancel(Cause::EtlQualityUnsatisfied, message)).await?;
            return Err(Error::Stopped);
        }
        if load.resource.is_some() {
            self.advance(Event::StartLoading).await?;
        }
        let claim = self.claim()?;
        self.commit_tablets(ready, async |transaction| claim.apply(transaction, Event::Finish).await).await.map(drop)
    }

    async fn stage_source(
        &self,
        opened: &Opened,
        conversion: &Arc<Conversion>,
        write: &Arc<Write>,
        tally: &Arc<Tally>,
    ) -> Result<Staged> {
        let model = write.table().definition.tablets().map(|tablets| tablets.layout.model);
        let plan = opened.rows(conversion.inputs())?;
        let mut state = self.engine.datafusion(&plan);
        let config = state.config_mut().options_mut();
        config.optimizer.enable_round_robin_repartition = false;
        // Of two rows with one key the later wins, so each stream must be a stretch of the files, in order.
        if model != Some(KeyModel::Duplicate) {
            config.optimizer.repartition_file_scans = false;
            config.execution.enable_file_stream_work_stealing = false;
        }
        let measure = opened.measure(&self.operation.meter);
        let (plan, context) = self.prepare_in(state, &plan).await?;
        let mut streams = execute_stream_partitioned(Arc::clone(&plan), context)?;
        if conversion.merge().is_some() {
            let all = futures::stream::iter(streams).flatten();
            streams = vec![Box::pin(RecordBatchStreamAdapter::new(plan.schema(), all))];
        }

        tally.begin_source(opened, measure, streams.len());
        let memory = tally.options.memory_limit as usize / streams.len().max(1);
        let stage = |rows| stage_stream(rows, Arc::clone(conversion), Arc::clone(write), Arc::clone(tally), memory);
        let mut staged = Staged::default();
        self.side_by_side(streams.into_iter().map(stage)).await?.into_iter().for_each(|part| staged.merge(part));
        tally.end_source();
        Ok(staged)
    }

    /// This run, in the load's own time zone if it has one.
    pub(super) fn in_zone_of(&self, options: &LoadOptions) -> Self {
        let mut context = self.context.clone();
        context.session.settings.extend(options.zone.clone().map(|zone| (skep_dialect::TIME_ZONE.to_owned(), zone)));
        let (engine, operation) = (Arc::clone(&self.engine), Arc::clone(&self.operation));
        Self { engine, operation, context, claim: self.claim.clone() }
    }
}

async fn stage_stream(
    mut rows: SendableRecordBatchStream,
    conversion: Arc<Conversion>,
    write: Arc<Write>,
    tally: Arc<Tally>,
    memory_limit: usize,
) -> Result<Staged> {
    let mut stager = write.stager(memory_limit);
    while let Some(batch) = rows.try_next().await? {
        let (converted, mut fates) = conversion.apply(&batch).await?;
        fates.reject_kept(stager.push(&converted).await?);
        tally.count(&fates, |row| conversion.origin(&batch, row)).await?;
    }
    Ok(stager.finish().await?)
}
