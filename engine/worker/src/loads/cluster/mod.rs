//! A source's ETL on the cluster.
//!
//! Each task writes one stream of the rows into the folder of the job's lease, and gives back only what it has written
//! and counted. The job worker takes one such result for each stream and removes all other files. It alone commits.

mod node;
mod results;
mod task;

use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use parking_lot::Mutex;
use skep_cluster::scans::bytes_to_read;
use skep_idl::settings::EXECUTION;
use skep_warehouse::Staged;

pub use self::node::Codec;
use self::node::EtlExec;
use self::results::Results;
use self::task::Work;
use super::forms::encode;
use super::run::Etl;
use super::source::{Extent, Place};
use super::tally::Site;
use crate::cluster::Execution;
use crate::error::{Error, Result};
use crate::run::Run;

const UNAVAILABLE: &str = "the cluster could not run it";

pub enum Placed<T> {
    OnCluster(T),
    /// With the reason, if it was meant for the cluster.
    Here(Option<String>),
}

impl Run {
    /// Unless this has staged the rows, it has counted none and left no file.
    pub(super) async fn stage_on_cluster(&self, etl: &Etl<'_>) -> Result<Placed<Staged>> {
        let execution = self.execution()?;
        let is_demanded = execution == Execution::Cluster;
        if execution == Execution::Local || (self.engine.cluster.scheduler.is_none() && !is_demanded) {
            return Ok(Placed::Here(None));
        }
        if let Some(reason) = etl.conversion.tie() {
            return Ok(Placed::Here(Some(reason.into())));
        }
        // No one is there to run a job again, so even one that asks for the cluster does without it if it must.
        let run = self.with_setting(EXECUTION, Some("auto"));
        let least = self.engine.cluster.min_input_size as u64;
        let size = self.size_of_source(etl).await?.max(if is_demanded { least } else { 0 });
        let Some(partitions) = run.cluster_for(size).await? else {
            return Ok(Placed::Here((size >= least).then(|| UNAVAILABLE.into())));
        };
        let rows = match &etl.opened.place {
            Place::Files(files) => files.for_cluster(etl.conversion.inputs(), partitions)?,
            Place::Table(_) => self.plan_of_source(etl, Some(partitions)).await?,
        };

        let outcome = run.delegate(etl, rows).await;
        let recalled = match &outcome {
            Ok(Placed::OnCluster(results)) => etl.write.recall(&results.staged).await,
            _ => etl.write.recall(&Staged::default()).await,
        };
        match (outcome?, recalled?) {
            (Placed::OnCluster(results), ()) => results.count_in(etl.tally).await.map(Placed::OnCluster),
            (Placed::Here(reason), ()) => Ok(Placed::Here(reason)),
        }
    }

    async fn size_of_source(&self, etl: &Etl<'_>) -> Result<u64> {
        Ok(match &etl.opened.place {
            Place::Files(files) => files.size,
            Place::Table(_) => bytes_to_read(&self.plan_of_source(etl, None).await?),
        })
    }

    async fn plan_of_source(&self, etl: &Etl<'_>, partitions: Option<usize>) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut state, mut plan) = self.rows_in_order(etl)?;
        if let Some(partitions) = partitions {
            (state, plan) = (skep_cluster::for_cluster(&state, partitions), skep_cluster::as_joins(plan)?);
        }
        Ok(self.operation.unless_stopped(state.create_physical_plan(&plan)).await??)
    }

    /// The write must be recalled afterwards, however this ends.
    async fn delegate(&self, etl: &Etl<'_>, rows: Arc<dyn ExecutionPlan>) -> Result<Placed<Results>> {
        let (options, order) = (&etl.tally.options, etl.write.delegate().await?);
        let (kept_records, memory_limit) = (options.kept_records, options.memory_limit as usize);
        let work = match encode(&Work { conversion: &*etl.conversion, order, kept_records, memory_limit }) {
            Err(DataFusionError::NotImplemented(what)) => {
                return Ok(Placed::Here(Some(format!("not supported: {what}"))));
            }
            encoded => encoded?,
        };

        let (streams, finished) = (rows.output_partitioning().partition_count(), Arc::new(Mutex::new(0.0)));
        let (share, measure) = (Arc::clone(&finished), etl.opened.measure(&self.operation.meter));
        etl.tally.read_at(Site::Cluster, streams, Box::new(move || Extent { share: *share.lock(), ..measure() }));
        let plan = Arc::new(EtlExec::new(work.into(), rows));
        let Some(outputs) = self.on_cluster_with(plan, move |share| *finished.lock() = share).await? else {
            return Ok(Placed::Here(Some(UNAVAILABLE.into())));
        };
        let gather = async {
            let mut results = Results::default();
            for stream in 0..streams {
                results.add(outputs.execute(stream, Arc::default())?, etl).await?;
            }
            Ok::<_, Error>(results)
        };
        match self.operation.unless_stopped(gather).await? {
            Err(error) if error.is_of_lost_cluster() => Ok(Placed::Here(Some(UNAVAILABLE.into()))),
            results => results.map(Placed::OnCluster),
        }
    }
}
