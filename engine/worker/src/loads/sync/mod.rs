//! The job of a sync: a load that overwrites, after whatever it needs has been created.
//!
//! The load writes twins of the partitions, and swaps them in as the job ends. Until then a sync has only added a table
//! or empty partitions, so one that is taken over has nothing to undo.

mod declaration;
mod keys;
mod mapping;
mod source;
mod target;

use skep_dialect::load::{Load, Source};
use skep_dialect::sync::partitions_of;
use skep_dialect::warehouse::PartitionNames;
use skep_metastore::jobs::Job;
use skep_metastore::syncs::{MAX_PARTITIONS, Request};
use skep_warehouse::Mode;

use self::target::Target;
use crate::error::{Error, Result};
use crate::run::Run;

impl Run {
    pub async fn sync(&self, job: &Job) -> Result<()> {
        let request = Request::of(job)?;
        let run = self.in_zone_of(&request.options().map_err(Error::Invalid)?);
        run.authorize_sync(&request).await?;
        let origin = run.operation.unless_stopped(run.origin(&request)).await??;
        if origin.partitions.len() > MAX_PARTITIONS {
            return Err(Error::Invalid(format!(
                "The sync would copy {} partitions, over the limit of {MAX_PARTITIONS}. Name fewer at a time",
                origin.partitions.len()
            )));
        }
        let Target { table, partitions, assignments, was_read } = run.ready_target(&request, &origin).await?;

        let columns: Vec<_> = origin.partition_columns().iter().map(|column| column.name.as_str()).collect();
        let source = Source {
            input: partitions_of(origin.name(), &columns, &origin.partitions),
            is_negative: false,
            table: request.target.0.table.clone(),
            partitions: partitions.map(|names| PartitionNames { is_temporary: false, names }),
            assignments,
        };
        let (label, properties) = (job.name.clone(), request.properties.texts());
        let load = Load { label, sources: vec![source], properties, ..Load::default() };
        let mode = Mode::Overwrite { is_dynamic: false, read: was_read.then(|| table.clone()) };
        run.run_load(load, vec![table], mode).await
    }
}
