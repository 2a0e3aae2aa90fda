//! The operator that stands in a plan for one of DataFusion's joins, and is shown as that join.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::build::{Built, build};
use super::terms::Terms;
use super::work::Work;
use super::{Expression, Plan};
use crate::batches::slices;
use crate::feed::batches;

type Building = Shared<BoxFuture<'static, std::result::Result<Built, Arc<DataFusionError>>>>;

#[derive(Debug)]
pub struct SpillingJoinExec {
    /// It holds the inputs and the properties, and is never run.
    original: Plan,
    terms: Arc<Terms>,
    keeps_order: bool,
    /// The shared build side, and how many streams have yet to take it. Once all have, it ends with the last of them.
    shared: Mutex<Option<(Building, usize)>>,
    metrics: ExecutionPlanMetricsSet,
}

impl SpillingJoinExec {
    pub fn new(original: Plan, terms: impl Into<Arc<Terms>>, keeps_order: bool) -> Self {
        let (shared, metrics) = Default::default();
        Self { original, terms: terms.into(), keeps_order, shared, metrics }
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn with_terms(&self, terms: Terms) -> Self {
        Self::new(Arc::clone(&self.original), terms, self.keeps_order)
    }

    fn building(&self, work: &Work) -> Result<Building> {
        if !self.terms.shares_build {
            return self.start_building(work.partition, 1, work);
        }
        let mut shared = self.shared.lock();
        let (building, takers) = match shared.take() {
            Some(started) => started,
            None => (self.start_building(0, work.streams, work)?, work.streams),
        };
        *shared = (takers > 1).then(|| (building.clone(), takers - 1));
        Ok(building)
    }

    fn start_building(&self, partition: usize, readers: usize, work: &Work) -> Result<Building> {
        let inputs = self.children();
        let rows = inputs[0].execute(partition, Arc::clone(&work.context))?;
        let built = build(Arc::clone(&self.terms), rows, Arc::clone(inputs[1]), readers, work.clone());
        Ok(built.map_err(Arc::new).boxed().shared())
    }
}

/// A stream of the probe side. If the join ends early it is still opened, since what is below waits for all its readers to
/// leave.
struct Unopened {
    plan: Option<Plan>,
    work: Work,
}

impl Unopened {
    fn open(&mut self) -> Result<SendableRecordBatchStream> {
        let plan = self.plan.take().ok_or_else(|| internal_datafusion_err!("a probe side was opened twice"))?;
        plan.execute(self.work.partition, Arc::clone(&self.work.context))
    }
}

impl Drop for Unopened {
    fn drop(&mut self) {
        if self.plan.is_some() && !std::thread::panicking() && tokio::runtime::Handle::try_current().is_ok() {
            drop(self.open());
        }
    }
}

impl DisplayAs for SpillingJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.original.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingJoinExec {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.original.children()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![false, self.keeps_order]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
        let original = Arc::clone(&self.original).replace_children(children, options)?;
        Ok(Arc::new(Self::new(original, Arc::clone(&self.terms), self.keeps_order)))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expression) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let probe = self.children()[1];
        let streams = probe.output_partitioning().partition_count();
        let batch_size = context.session_config().batch_size();
        let work = Work { context, metrics: self.metrics.clone(), partition, streams };
        let building = self.building(&work)?;
        let mut probe = Unopened { plan: Some(Arc::clone(probe)), work: work.clone() };
        let (reader, keeps_order) = (if self.terms.shares_build { partition } else { 0 }, self.keeps_order);
        let joined = async move {
            let built = building.await.map_err(DataFusionError::Shared)?;
            // Only now, since a plan may begin to read as soon as it is started, and its scans want to know the keys.
            let rows = probe.open()?;
            match built {
                Built::Indexed(table, memory) => Ok(table.join(rows, memory, &work)),
                Built::InMemory(table) => table.join(reader, rows, &work),
                Built::OnDisk(spilled) => spilled.join(rows, keeps_order, work),
            }
        };
        // DataFusion gives all of a table's unmatched rows as one batch.
        let bounded = joined.try_flatten_stream().map_ok(move |batch| stream::iter(slices(batch, batch_size).map(Ok)));
        Ok(batches(&self.schema(), bounded.try_flatten()))
    }
}
