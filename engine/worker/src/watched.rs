//! Makes a running plan count what it reads, and stop promptly when it is told to.
//!
//! Dropping a stream stops a task only at its next yield, and a join can go minutes between two reads of its input.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Operator, Volatility, create_udf};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use parking_lot::Mutex;
use skep_idl::link::Progress;
use tokio_util::sync::CancellationToken;

use crate::error::Error;

#[derive(Debug, Default)]
pub struct Meter {
    rows_read: AtomicI64,
    rows_expected: AtomicI64,
    /// The size in memory of rows that come from no file, and what the scans that have been let go had read.
    bytes_made: AtomicI64,
    /// `None` for a statement that reads nothing.
    scans: Mutex<Option<Vec<Arc<dyn ExecutionPlan>>>>,
}

impl Meter {
    pub fn progress(&self) -> Option<Progress> {
        self.scans.lock().as_deref().map(|scans| Progress {
            rows_read: self.rows_read.load(Relaxed),
            bytes_read: self.bytes_made.load(Relaxed) + bytes_scanned(scans),
            rows_expected: self.rows_expected.load(Relaxed),
        })
    }

    /// A scan keeps its table's old files from being removed, and a client may leave an operation open for hours.
    pub fn let_go_of_scans(&self) {
        if let Some(scans) = &mut *self.scans.lock() {
            self.bytes_made.fetch_add(bytes_scanned(&std::mem::take(scans)), Relaxed);
        }
    }
}

fn bytes_scanned(scans: &[Arc<dyn ExecutionPlan>]) -> i64 {
    let scanned = scans.iter().filter_map(|scan| scan.metrics()?.sum_by_name("bytes_scanned"));
    scanned.map(|bytes| bytes.as_usize() as i64).sum()
}

pub fn watch(
    plan: Arc<dyn ExecutionPlan>,
    meter: &Arc<Meter>,
    stop: &CancellationToken,
) -> Result<Arc<dyn ExecutionPlan>> {
    let watched = plan.transform_up(|node| {
        let is_scan = node.children().is_empty();
        if is_scan {
            let statistics = StatisticsContext::new().compute(node.as_ref(), &StatisticsArgs::new())?;
            let rows = statistics.num_rows.get_value().map_or(0, |rows| (*rows as i64).clamp(0, i64::MAX >> 12));
            meter.rows_expected.fetch_add(rows, Relaxed);
            meter.scans.lock().get_or_insert_default().push(Arc::clone(&node));
        } else if node.children().len() == 1 || !node.name().contains("Join") {
            return Ok(Transformed::no(node));
        }
        let input = with_stoppable_filter(&node, stop)?.unwrap_or(node);
        Ok(Transformed::yes(Arc::new(WatchedExec {
            input,
            meter: is_scan.then(|| Arc::clone(meter)),
            stop: stop.clone(),
        })))
    });
    Ok(watched?.data)
}

/// A nested-loop join whose condition rejects every pair neither reads nor yields, so the condition itself must check.
fn with_stoppable_filter(
    node: &Arc<dyn ExecutionPlan>,
    stop: &CancellationToken,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() else { return Ok(None) };
    let Some(filter) = join.filter() else { return Ok(None) };
    let stop = stop.clone();
    let check = move |_: &[ColumnarValue]| check(&stop).map(|()| ScalarValue::from(true).into());
    let function =
        Arc::new(create_udf("running", Vec::new(), DataType::Boolean, Volatility::Volatile, Arc::new(check)));
    let returns = Arc::new(Field::new("running", DataType::Boolean, false));
    let running = Arc::new(ScalarFunctionExpr::new("running", function, Vec::new(), returns, Arc::default()));
    let condition = Arc::new(BinaryExpr::new(running, Operator::And, Arc::clone(filter.expression())));
    let filter = JoinFilter::new(condition, filter.column_indices().to_vec(), Arc::clone(filter.schema()));
    let (left, right, projection) = (join.left(), join.right(), join.projection().as_deref().map(<[_]>::to_vec));
    Ok(Some(Arc::new(NestedLoopJoinExec::try_new(
        Arc::clone(left),
        Arc::clone(right),
        Some(filter),
        join.join_type(),
        projection,
    )?)))
}

fn check(stop: &CancellationToken) -> Result<()> {
    if stop.is_cancelled() { Err(Error::Stopped.into()) } else { Ok(()) }
}

#[derive(Debug, Clone)]
struct WatchedExec {
    input: Arc<dyn ExecutionPlan>,
    meter: Option<Arc<Meter>>,
    stop: CancellationToken,
}

impl DisplayAs for WatchedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WatchedExec {
    fn name(&self) -> &str {
        "WatchedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Self { input, meter, stop } = self.clone();
        let reads_files = input.metrics().is_some();
        let batches = input.execute(partition, context)?.map(move |batch| {
            let batch = check(&stop).and(batch)?;
            if let Some(meter) = &meter {
                meter.rows_read.fetch_add(batch.num_rows() as i64, Relaxed);
                meter.bytes_made.fetch_add(if reads_files { 0 } else { batch.get_array_memory_size() as i64 }, Relaxed);
            }
            Ok(batch)
        });
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}
