//! Collects a build side for as long as there is memory for it and for the table that will be made of it.

use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::{StreamExt, TryStreamExt};

use super::Plan;
use super::footprint::{Footprint, allow_only_dense_arrays};
use super::indexed::Indexed;
use super::spilled::Spilled;
use super::terms::Terms;
use super::work::{Memory, Work};
use crate::feed::{Feed, batches};

#[derive(Clone)]
pub enum Built {
    Indexed(Arc<Indexed>, Arc<Memory>),
    InMemory(Arc<Table>),
    OnDisk(Arc<Spilled>),
}

/// For so many `readers`, each of which brings one stream of `probe`.
pub async fn build(
    terms: Arc<Terms>,
    mut rows: SendableRecordBatchStream,
    probe: Plan,
    readers: usize,
    work: Work,
) -> Result<Built> {
    let options = &work.context.session_config().options().execution;
    let (memory, mut footprint, mut collected) = (work.memory(), Footprint::default(), Vec::new());
    while let Some(batch) = rows.try_next().await? {
        footprint.add(&batch, &terms)?;
        collected.push(batch);
        let least = footprint.with_hash_table(&terms).min(footprint.with_array(&terms, options).unwrap_or(usize::MAX));
        if !memory.try_hold(least) {
            memory.set(footprint.bytes());
            let collected = try_stream! {
                for batch in collected {
                    tokio::task::yield_now().await;
                    yield batch;
                }
                drop(memory);
            };
            let all = batches(&terms.build.schema, collected.chain(rows));
            return Ok(Built::OnDisk(Arc::new(Box::pin(Spilled::write(terms, all, readers, &work)).await?)));
        }
    }
    if Indexed::suits(&terms)
        && memory.try_hold(footprint.with_index(&terms))
        && let Some(indexed) = Indexed::new(&terms, &collected, readers, &work)?
    {
        memory.set(footprint.with_index(&terms) - footprint.scaffold(&terms));
        return Ok(Built::Indexed(Arc::new(indexed), Arc::new(memory)));
    }
    let has_array = footprint.with_array(&terms, options).is_some_and(|bytes| memory.try_hold(bytes));
    let context = if has_array { work.prepaid(|_| ()) } else { work.prepaid(allow_only_dense_arrays) };
    let scaffold = memory.split(if terms.judges_build_rows() { 0 } else { footprint.scaffold(&terms) });
    let probe = Feed::standing_for(&probe, readers);
    let join = terms.plan(Feed::of_batches(&terms.build.schema, collected), Arc::clone(&probe) as Plan)?;
    Ok(Built::InMemory(Arc::new(Table { join, probe, context, scaffold: Arc::new(scaffold), _memory: memory })))
}

/// DataFusion's join, with the whole build side.
pub struct Table {
    join: Plan,
    probe: Arc<Feed>,
    context: Arc<TaskContext>,
    scaffold: Arc<MemoryReservation>,
    _memory: Memory,
}

impl Table {
    pub fn join(
        self: Arc<Self>,
        reader: usize,
        probe: SendableRecordBatchStream,
        work: &Work,
    ) -> Result<SendableRecordBatchStream> {
        // The join asks for a probe row only once its table stands.
        let (scaffold, schema) = (Arc::clone(&self.scaffold), probe.schema());
        let probe = futures::stream::once(async move {
            scaffold.free();
            probe
        });
        self.probe.put(reader, batches(&schema, probe.flatten()));
        let mut joined = self.join.execute(reader, Arc::clone(&self.context))?;
        for metric in self.join.metrics().unwrap_or_default().iter() {
            if metric.partition() == Some(reader) {
                work.metrics.register(Arc::clone(metric));
            }
        }
        let schema = joined.schema();
        let joined = try_stream! {
            while let Some(batch) = joined.try_next().await? {
                yield batch;
            }
            drop((joined, self));
        };
        Ok(batches(&schema, joined))
    }
}
