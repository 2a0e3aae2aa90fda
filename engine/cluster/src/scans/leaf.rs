//! The one leaf that stands for every kind of scan in a plan that travels.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, Metric, MetricValue, MetricsSet};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_formats::Notices;

use super::{Kind, Leaf, Plan, Task, notices};

/// All that may be shown of a scan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Heading {
    pub kind: String,
    pub label: String,
    /// An estimate.
    pub rows: Option<usize>,
}

#[derive(Clone)]
pub struct Shipped {
    pub heading: Heading,
    pub schema: SchemaRef,
    /// It may hold the keys to a store.
    pub common: Bytes,
    /// For each partition. `None` for those that are another task's.
    pub pieces: Vec<Option<Bytes>>,
    /// `None` until a codec that knows the kind has decoded it.
    reader: Option<Arc<dyn Kind>>,
    /// In the worker, the scan that it stands for, which keeps its snapshot's files.
    _planned: Option<Plan>,
    started: Arc<Mutex<Vec<Started>>>,
}

/// What one partition has to tell.
struct Started {
    partition: usize,
    rows: Count,
    metrics: Arc<Mutex<Vec<ExecutionPlanMetricsSet>>>,
    notices: Arc<Notices>,
}

impl Shipped {
    pub fn new(
        heading: Heading,
        schema: SchemaRef,
        common: Bytes,
        pieces: Vec<Option<Bytes>>,
        reader: Option<Arc<dyn Kind>>,
    ) -> Self {
        Self { heading, schema, common, pieces, reader, _planned: None, started: Arc::default() }
    }
}

impl Leaf {
    pub fn into_plan(self) -> Plan {
        DataSourceExec::from_data_source(self.shipped(None))
    }

    pub(super) fn in_place_of(self, planned: &Plan) -> Result<Plan> {
        let rows = StatisticsContext::new().compute(&**planned, &StatisticsArgs::new())?.num_rows.get_value().copied();
        Ok(DataSourceExec::from_data_source(Shipped { _planned: Some(Arc::clone(planned)), ..self.shipped(rows) }))
    }

    fn shipped(self, rows: Option<usize>) -> Shipped {
        let Self { kind, label, schema, common, pieces } = self;
        let pieces = pieces.into_iter().map(|piece| Some(piece.into())).collect();
        Shipped::new(Heading { kind, label, rows }, schema, common.into(), pieces, None)
    }
}

impl DataSource for Shipped {
    fn open(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Some(piece) = self.pieces.get(partition).cloned().flatten() else {
            return internal_err!("This task was not given partition {partition} of {}", self.heading.label);
        };
        let Some(reader) = self.reader.clone() else {
            return internal_err!("This process cannot read a scan of the kind {}", self.heading.kind);
        };
        let (common, schema, rows) = (self.common.clone(), Arc::clone(&self.schema), Count::new());
        let task = Task { common, piece, schema, context, notices: Arc::default(), metrics: Arc::default() };
        let (metrics, notices) = (Arc::clone(&task.metrics), Arc::clone(&task.notices));
        self.started.lock().push(Started { partition, rows: rows.clone(), metrics, notices });
        let batches = async move { reader.open(task).await }.try_flatten_stream();
        let batches = batches.inspect_ok(move |batch| rows.add(batch.num_rows())).boxed();
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let columns: Vec<_> = self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "{}, columns=[{}], pieces={}", self.heading.label, columns.join(", "), self.pieces.len())
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.pieces.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn scheduling_type(&self) -> SchedulingType {
        SchedulingType::Cooperative
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let share = |rows: usize| if partition.is_some() { rows.div_ceil(self.pieces.len().max(1)) } else { rows };
        let rows = self.heading.rows.map(share).map_or(Precision::Absent, Precision::Inexact);
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(rows)))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    /// One figure of each name for a partition, however many files it has, and only those that Ballista can send.
    fn metrics(&self) -> ExecutionPlanMetricsSet {
        let all = ExecutionPlanMetricsSet::new();
        for Started { partition, rows, metrics, notices } in self.started.lock().iter() {
            let mut reported = MetricsSet::new();
            for set in metrics.lock().iter() {
                set.clone_inner().timestamps_removed().iter().for_each(|metric| reported.push(Arc::clone(metric)));
            }
            let sums = reported.aggregate_by_name();
            let figures = sums.iter().map(|metric| metric.value().clone());
            let figures =
                figures.filter(|value| !matches!(value, MetricValue::Custom { .. } | MetricValue::OutputRows(_)));
            for value in figures.chain([MetricValue::OutputRows(rows.clone())]).chain(notices::as_metrics(notices)) {
                all.register(Arc::new(Metric::new(value, Some(*partition))));
            }
        }
        all
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}

impl fmt::Debug for Shipped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
