//! A planned scan, as DataFusion runs it.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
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
use skep_metastore::Location;

use super::prune::{Pruned, Split, prune};
use super::statistics::statistics;
use super::{Filter, Selection};
use crate::merge::Merge;
use crate::segment::{BLOCK_ROWS, Block, Counts, Reader};
use crate::{Result, WarehouseTable};

/// How many blocks a scanner has asked a remote store for.
const READ_AHEAD: usize = 8;

#[derive(Debug, Clone)]
pub struct Source {
    table: WarehouseTable,
    columns: Vec<usize>,
    schema: SchemaRef,
    merges: bool,
    filter: Filter,
    /// Scanners take them in turn.
    splits: Arc<[Split]>,
    scanners: usize,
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
        let time = |name: &'static str| MetricBuilder::new(&metrics).subset_time(name, 0);
        let counts = Counts {
            pages_read: count("pages_read"),
            pages_cached: count("pages_cached"),
            // The client's progress shows the figure of this name.
            bytes_read: count("bytes_scanned"),
            bytes_decoded: count("bytes_decoded"),
            read_time: time("read_time"),
            decode_time: time("decode_time"),
            rows_outside_keys: count("rows_pruned_by_sort_key"),
            rows_deleted: count("rows_deleted"),
            rows_sorted: count("rows_merged"),
        };
        let Pruned { segments, splits } = prune(selection, &filter, &Reader::new(table, counts), &metrics).await?;

        // The plan's filter is estimated from the same bounds, so what has been pruned must not be taken off twice.
        // But a scan of a few rows must be known as one, or it is spread over every core.
        let stored = segments.iter().map(|file| file.segment().live_rows() as usize).sum();
        let left: usize = splits.iter().flat_map(|split| &split.blocks).map(|block| block.rows().len()).sum();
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

    fn read(&self, Split { mut blocks, keys }: Split, filter: &Filter) -> BoxStream<'static, Result<RecordBatch>> {
        let pruned = blocks.extract_if(.., |block| !filter.may_pass(block));
        self.pruned_late.add(pruned.map(|block| block.rows().len()).sum());
        let columns = self.columns.clone();
        if self.merges {
            return Merge::new(&self.table, blocks, columns, keys.0.clone(), filter.clone()).into_stream().boxed();
        }
        let read = move |block: Block| {
            let (columns, keys) = (columns.clone(), Arc::clone(&keys));
            async move { block.read(&columns, &keys.0).await }
        };
        let is_remote = matches!(self.table.shape().tablets.location, Location::Remote(_));
        stream::iter(blocks).map(read).buffered(if is_remote { READ_AHEAD } else { 1 }).boxed()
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

impl DataSource for Source {
    fn open(&self, scanner: usize, _: Arc<TaskContext>) -> EngineResult<SendableRecordBatchStream> {
        let (source, mut latest) = (self.clone(), (self.filter.clone(), 0));
        let rows = MetricBuilder::new(&self.metrics).output_rows(scanner);
        let splits = stream::iter((scanner..self.splits.len()).step_by(self.scanners));
        let batches = splits.map(move |split| {
            source.refresh(&mut latest).map(|()| source.read(source.splits[split].clone(), &latest.0))
        });
        let batches = batches.try_flatten().try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let batches = batches.inspect_ok(move |batch| rows.add(batch.num_rows())).err_into();
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches)))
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
