//! The operator that takes the place of a filter over a scan.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, apply_expression_roots};
use futures::TryStreamExt;
use itertools::Itertools;

use super::{Paged, Sieve, renumbered};
use crate::page::batch_of;
use crate::{Pages, Plan, Promised, coalesced};

/// It is told how many rows are about to be tested, and may fail to end the scan.
type Watcher = Arc<dyn Fn(usize) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct SieveExec {
    /// It is shown and has the metrics, but the rows come from `paged`.
    scan: Plan,
    paged: Arc<dyn Paged>,
    predicate: Option<PhysicalExprRef>,
    /// By the pages that they test.
    key_sets: Vec<(usize, Promised)>,
    /// In terms of the pages.
    outputs: Vec<PhysicalExprRef>,
    fetch: Option<usize>,
    properties: Arc<PlanProperties>,
    watcher: Option<Watcher>,
    metrics: ExecutionPlanMetricsSet,
}

impl SieveExec {
    /// One that gives what the scan does.
    pub fn over(scan: Plan, paged: Arc<dyn Paged>) -> Self {
        let (outputs, properties) = (paged.columns(), Arc::clone(scan.properties()));
        let (predicate, key_sets, fetch, watcher, metrics) = Default::default();
        Self { scan, paged, predicate, key_sets, outputs, fetch, properties, watcher, metrics }
    }

    /// One that gives what a filter directly over the scan does. `None` if that tests a column which the scan computes,
    /// or has to see every row.
    pub fn with_filter(&self, filter: &FilterExec) -> Result<Option<Self>> {
        let is_of_pages =
            collect_columns(filter.predicate()).iter().all(|column| self.page_of(column.index()).is_some());
        if !is_of_pages || is_volatile(filter.predicate()) {
            return Ok(None);
        }
        let kept = filter.projection().as_ref();
        let kept = kept.map(|kept| kept.iter().map(|column| Arc::clone(&self.outputs[*column])).collect());
        Ok(Some(Self {
            predicate: Some(renumbered(filter.predicate(), |column| self.page_of(column).unwrap_or(column))?),
            outputs: kept.unwrap_or_else(|| self.outputs.clone()),
            fetch: filter.fetch(),
            properties: Arc::clone(filter.properties()),
            ..self.clone()
        }))
    }

    /// The rows whose value in that page is not in the set may be left out.
    pub fn add_key_set(&mut self, page: usize, set: Promised) {
        self.key_sets.push((page, set));
    }

    /// What a column of its output is, in terms of the pages.
    pub fn output(&self, column: usize) -> &PhysicalExprRef {
        &self.outputs[column]
    }

    pub fn page_schema(&self) -> SchemaRef {
        self.paged.schema()
    }

    fn page_of(&self, column: usize) -> Option<usize> {
        self.outputs[column].downcast_ref::<Column>().map(Column::index)
    }

    /// Whether it does anything that the scan would not.
    pub fn is_useful(&self) -> bool {
        self.predicate.is_some() || !self.key_sets.is_empty() || self.paged.is_preferred()
    }

    pub fn watched_by(&self, watcher: impl Fn(usize) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Arc::new(watcher)), ..self.clone() }
    }

    /// Turns the rows that have passed into a batch of its output.
    fn unpacker(&self) -> Result<impl Fn(Pages) -> Result<RecordBatch> + use<>> {
        let used = self.outputs.iter().flat_map(collect_columns).map(|column| column.index());
        let used = used.sorted().dedup().collect_vec();
        let place = |page: usize| used.partition_point(|other| *other < page);
        let outputs: Vec<_> = self.outputs.iter().map(|output| renumbered(output, place)).try_collect()?;
        let (unpacked, schema) = (Arc::new(self.paged.schema().project(&used)?), self.schema());
        Ok(move |Pages { columns, rows }| {
            let columns = used.iter().map(|page| columns[*page].take(&rows)).try_collect()?;
            let batch = batch_of(&unpacked, columns, rows.len())?;
            let columns = outputs.iter().map(|output| output.evaluate(&batch)?.into_array(rows.len()));
            batch_of(&schema, columns.try_collect()?, rows.len())
        })
    }
}

impl DisplayAs for SieveExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.paged.schema();
        let keys = self.key_sets.iter().map(|(page, _)| schema.field(*page).name()).join(", ");
        write!(f, "SieveExec: ")?;
        self.predicate.iter().try_for_each(|predicate| write!(f, "{predicate}, "))?;
        self.fetch.iter().try_for_each(|fetch| write!(f, "fetch={fetch}, "))?;
        write!(f, "key_sets=[{keys}]")
    }
}

impl fmt::Debug for SieveExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl ExecutionPlan for SieveExec {
    fn name(&self) -> &str {
        "SieveExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.scan]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn fetch(&self) -> Option<usize> {
        self.fetch
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        datafusion::common::internal_err!("a sieve's scan cannot be replaced")
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.predicate, visit)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut sieve = Sieve::new(self.predicate.as_ref(), self.key_sets.clone(), &self.paged.schema())?;
        let (has_tests, batch_rows) = (!sieve.is_empty(), context.session_config().batch_size());
        let (metrics, watcher) = (BaselineMetrics::new(&self.metrics, partition), self.watcher.clone());
        let (mut input, unpack) = (self.paged.read(partition, context)?, self.unpacker()?);
        let batches = Box::pin(try_stream! {
            while let Some(mut pages) = input.try_next().await? {
                // Pages from the cache never keep it waiting.
                tokio::task::coop::consume_budget().await;
                watcher.iter().try_for_each(|watcher| watcher(pages.rows.len()))?;
                let timer = metrics.elapsed_compute().timer();
                sieve.apply(&mut pages)?;
                if !pages.rows.is_empty() {
                    let batch = unpack(pages)?;
                    timer.done();
                    metrics.record_output(batch.num_rows());
                    yield batch;
                }
            }
        });
        let batches = if has_tests { coalesced(batches, &self.schema(), batch_rows, self.fetch) } else { batches };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
