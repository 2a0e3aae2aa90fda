//! Carries out a load, as a job.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use skep_dialect::load::Load;
use skep_metastore::jobs::{Cause, Event, LoadOptions};
use skep_metastore::warehouse::{KeyModel, Role};
use skep_warehouse::{Lease, Mode, Staged, WarehouseTable, Write, WriteOptions};

use super::cluster::Placed;
use super::conversion::Conversion;
use super::options_of;
use super::source::Opened;
use super::stream::Stream;
use super::tally::{Site, Tally};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::statements::{Destination, Ready};

/// One source on its way to its table.
pub struct Etl<'a> {
    pub opened: &'a Opened,
    pub conversion: Arc<Conversion>,
    pub write: Arc<Write>,
    pub tally: &'a Arc<Tally>,
}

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
            let write = Arc::new(Write::new(table, lease, write_options, self.memory())?);
            writes.push(Arc::clone(&write));
            let staged =
                self.stage_source(&Etl { opened: &opened, conversion, write: Arc::clone(&write), tally }).await?;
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

    async fn stage_source(&self, etl: &Etl<'_>) -> Result<Staged> {
        etl.tally.begin_source(etl.opened);
        let staged = match self.stage_on_cluster(etl).await? {
            Placed::OnCluster(staged) => staged,
            Placed::Here(reason) => self.stage_here(etl, Site::JobWorker(reason)).await?,
        };
        etl.tally.end_source();
        Ok(staged)
    }

    async fn stage_here(&self, etl: &Etl<'_>, site: Site) -> Result<Staged> {
        let (measure, (state, plan)) = (etl.opened.measure(&self.operation.meter), self.rows_in_order(etl)?);
        let (plan, context) = self.prepare_in(state, &plan).await?;
        let mut streams = execute_stream_partitioned(Arc::clone(&plan), context)?;
        if etl.conversion.merge().is_some() {
            let all = futures::stream::iter(streams).flatten();
            streams = vec![Box::pin(RecordBatchStreamAdapter::new(plan.schema(), all))];
        }

        etl.tally.read_at(site, streams.len(), measure);
        let memory = etl.tally.options.memory_limit as usize / streams.len().max(1);
        let stage = |rows| {
            let (conversion, write, tally) =
                (Arc::clone(&etl.conversion), Arc::clone(&etl.write), Arc::clone(etl.tally));
            async move {
                let stream =
                    Stream { rows, conversion: &conversion, stager: write.stager(memory), counter: &tally.counter };
                stream.stage(|remarks| tally.record(remarks)).await
            }
        };
        let mut staged = Staged::default();
        self.side_by_side(streams.into_iter().map(stage)).await?.into_iter().for_each(|part| staged.merge(part));
        Ok(staged)
    }

    /// The plan of what the conversion reads, and the state to plan it in.
    pub(super) fn rows_in_order(&self, etl: &Etl) -> Result<(SessionState, LogicalPlan)> {
        let model = etl.write.table().definition.tablets().map(|tablets| tablets.layout.model);
        let plan = etl.opened.rows(etl.conversion.inputs())?;
        let mut state = self.engine.datafusion(&plan);
        let config = state.config_mut().options_mut();
        config.optimizer.enable_round_robin_repartition = false;
        // Of two rows with one key the later wins, so each stream must be a stretch of the files, in order.
        if model != Some(KeyModel::Duplicate) {
            config.optimizer.repartition_file_scans = false;
            config.execution.enable_file_stream_work_stealing = false;
        }
        Ok((state, plan))
    }

    /// This run, in the load's own time zone if it has one.
    pub(super) fn in_zone_of(&self, options: &LoadOptions) -> Self {
        self.with_setting(skep_dialect::TIME_ZONE, options.zone.as_deref())
    }
}
