//! A planned scan, as DataFusion runs it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as EngineResult, Statistics};
use datafusion::datasource::source::DataSource;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_expr_common::physical_expr::{snapshot_generation, snapshot_physical_expr};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, apply_expression_roots};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use skep_vector::{PageStream, Paged, Pages, measured};

use super::prune::{Pruned, prune};
use super::split::Split;
use super::statistics::statistics;
use super::{Filter, Selection};
use crate::segment::{BLOCK_ROWS, Counts};
use crate::{Result, WarehouseTable};

#[derive(Debug, Clone)]
pub struct Source {
    pub(super) table: WarehouseTable,
    pub(super) columns: Vec<usize>,
    schema: SchemaRef,
    pub(super) merges: bool,
    pub(super) filter: Filter,
    /// Scanners take them in turn.
    pub(super) splits: Arc<[Split]>,
    pub(super) scanners: usize,
    /// What joins and sorts learn while the query runs.
    late_filters: Vec<PhysicalExprRef>,
    pruned_late: Count,
    statistics: Arc<Statistics>,
    metrics: ExecutionPlanMetricsSet,
}

impl Source {
    pub async fn plan(
        selection: &Selection,
        columns: Vec<usize>,
        filter: Filter,
        is_whole: bool,
        cores: usize,
    ) -> Result<Self> {
        let (table, metrics) = (&selection.table, ExecutionPlanMetricsSet::new());
        let count = |name: &'static str| MetricBuilder::new(&metrics).global_counter(name);
        let reader = table.reader(Counts::shown_in(&metrics))?;
        let Pruned { segments, splits } = prune(selection, &filter, &reader, &metrics).await?;

        // The plan's filter is estimated from the same bounds, so what has been pruned must not be taken off twice.
        // But a scan of a few rows must be known as one, or it is spread over every core.
        let stored = segments.iter().map(|file| file.segment().live_rows() as usize).sum();
        let left: usize = splits.iter().map(Split::rows).sum();
        let keys = filter.points(&table.shape().key).filter(|_| table.shape().has_unique_key());
        let rows = match keys {
            _ if is_whole && !selection.merges() => Precision::Exact(stored),
            Some(keys) => Precision::Inexact(keys.len()),
            None => Precision::Inexact(if left <= BLOCK_ROWS { left.min(stored) } else { stored }),
        };
        Ok(Self {
            table: table.clone(),
            schema: Arc::new(table.shape().schema.project(&columns)?),
            statistics: Arc::new(statistics(table.shape(), &segments, &columns, rows)),
            columns,
            merges: selection.merges(),
            filter,
            scanners: splits.len().min(left.div_ceil(BLOCK_ROWS)).clamp(1, cores),
            splits: splits.into(),
            late_filters: Vec::new(),
            pruned_late: count("rows_pruned_by_join"),
            metrics,
        })
    }

    fn read_split(
        &self,
        mut split: Split,
        filter: &Filter,
        context: &TaskContext,
    ) -> BoxStream<'static, Result<Pages>> {
        let pruned = split.blocks.extract_if(.., |block| !filter.may_pass(block));
        self.pruned_late.add(pruned.map(|block| block.rows().len()).sum());
        split.read(self.table.shape(), self.columns.clone(), self.merges.then_some(filter), context.memory_pool())
    }

    pub fn map_statistics(&self, change: impl FnOnce(Statistics) -> Statistics) -> Self {
        Self { statistics: Arc::new(change(Statistics::clone(&self.statistics))), ..self.clone() }
    }

    /// Brings a filter up to date, with the generation that it is of.
    fn refresh(&self, (filter, known): &mut (Filter, u64)) -> Result<()> {
        let generation = self.late_filters.iter().map(snapshot_generation).fold(0, u64::wrapping_add);
        if std::mem::replace(known, generation) != generation {
            *filter = self.late_filters.iter().try_fold(self.filter.clone(), |all, late| {
                Filter::of(&snapshot_physical_expr(Arc::clone(late))?, self.table.shape(), &self.columns)
                    .map(|one| all.and(one))
            })?;
        }
        Ok(())
    }
}

impl Paged for Source {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn read(&self, scanner: usize, context: Arc<TaskContext>) -> EngineResult<PageStream> {
        let (source, mut latest) = (self.clone(), (self.filter.clone(), 0));
        let splits = stream::iter((scanner..self.splits.len()).step_by(self.scanners));
        let pages = splits.map(move |split| {
            source.refresh(&mut latest).map(|()| source.read_split(source.splits[split].clone(), &latest.0, &context))
        });
        let pages = pages.try_flatten().try_filter(|pages| std::future::ready(!pages.rows.is_empty()));
        Ok(measured(pages.err_into().boxed(), &self.metrics, scanner))
    }
}

impl DataSource for Source {
    fn open(&self, scanner: usize, context: Arc<TaskContext>) -> EngineResult<SendableRecordBatchStream> {
        let schema = self.schema();
        let batches = self.read(scanner, context)?.map(move |pages| pages?.into_batch(Arc::clone(&schema)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let blocks = || self.splits.iter().flat_map(|split| &split.blocks);
        let segments = blocks().map(|block| block.file.number).unique().count();
        let columns = self.schema.fields().iter().map(|field| field.name()).join(", ");
        write!(f, "warehouse={}, columns=[{columns}], segments={segments}, ", self.table.table().name)?;
        write!(f, "blocks={}, splits={}, scanners={}", blocks().count(), self.splits.len(), self.scanners)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.scanners)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn partition_statistics(&self, scanner: Option<usize>) -> EngineResult<Arc<Statistics>> {
        Ok(match scanner.filter(|_| self.scanners > 1) {
            Some(_) => Arc::new(Statistics::new_unknown(&self.schema)),
            None => Arc::clone(&self.statistics),
        })
    }

    /// Blocks are read only as they are asked for, so a limit above is enough.
    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> EngineResult<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn try_pushdown_filters(
        &self,
        mut filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> EngineResult<FilterPushdownPropagation<Arc<dyn DataSource>>> {
        let inexact = FilterPushdownPropagation::with_parent_pushdown_result(vec![PushedDown::No; filters.len()]);
        // The others were applied when the scan was planned.
        filters.retain(|filter| snapshot_generation(filter) != 0);
        if filters.is_empty() {
            return Ok(inexact);
        }
        let (late_filters, statistics) =
            ([&self.late_filters[..], &filters].concat(), Statistics::clone(&self.statistics));
        Ok(inexact.with_updated_node(Arc::new(Self {
            late_filters,
            statistics: Arc::new(statistics.to_inexact()),
            ..self.clone()
        })))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        apply_expression_roots(&self.late_filters, visit)
    }
}
