//! Makes a running plan count what it reads, and stop promptly when it is told to.
//!
//! Dropping a stream stops a task only at its next yield, and a join can go minutes between two reads of its input. A
//! task also changes its priority only at a yield, and the reader of a repartition makes none while it lags behind.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Operator, Volatility, create_udf};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::StreamExt;
use futures::stream::poll_fn;
use parking_lot::Mutex;
use skep_idl::link::Progress;
use skep_vector::SieveExec;
use tokio_util::sync::CancellationToken;

use crate::error::Error;

#[derive(Debug, Default)]
pub struct Meter {
    rows_read: AtomicI64,
    rows_expected: AtomicI64,
    /// The most that `rows_read` may come to, and the error beyond that.
    row_limit: Mutex<Option<(i64, String)>>,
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

    /// Notes that a scan is to be read, here or on the cluster.
    pub fn expect(&self, scan: &Arc<dyn ExecutionPlan>) -> Result<()> {
        let statistics = StatisticsContext::new().compute(scan.as_ref(), &StatisticsArgs::new())?;
        let rows = statistics.num_rows.get_value().map_or(0, |rows| (*rows as i64).clamp(0, i64::MAX >> 12));
        self.rows_expected.fetch_add(rows, Relaxed);
        self.scans.lock().get_or_insert_default();
        Ok(())
    }

    /// The same for one that is read here.
    fn follow(&self, scan: &Arc<dyn ExecutionPlan>) -> Result<()> {
        self.scans.lock().get_or_insert_default().push(Arc::clone(scan));
        self.expect(scan)
    }

    /// Counts them, and fails if that makes too many.
    fn admit_rows(&self, rows: usize) -> Result<()> {
        self.count_rows(rows);
        self.excess().map_or(Ok(()), |error| Err(DataFusionError::Execution(error)))
    }

    pub fn count_bytes(&self, bytes: u64) {
        self.bytes_made.fetch_add(bytes as i64, Relaxed);
    }

    pub fn count_rows(&self, rows: usize) {
        self.rows_read.fetch_add(rows as i64, Relaxed);
    }

    /// From now on.
    pub fn limit_rows(&self, rows: u64, error: String) {
        *self.row_limit.lock() = Some((self.rows_read.load(Relaxed).saturating_add_unsigned(rows), error));
    }

    /// The error, if it has read too many rows.
    pub fn excess(&self) -> Option<String> {
        let limit = self.row_limit.lock();
        limit.as_ref().filter(|(rows, _)| self.rows_read.load(Relaxed) > *rows).map(|(_, error)| error.clone())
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
    // Of the repartitions above a node, the nearest last.
    let above = RefCell::new(Vec::<Arc<Readers>>::new());
    let nearest_stop = || above.borrow().last().map_or(stop, |readers| &readers.stop).clone();
    let enter = |node: Arc<dyn ExecutionPlan>| {
        if node.is::<RepartitionExec>() {
            let (left, stop) = (node.output_partitioning().partition_count().into(), nearest_stop().child_token());
            above.borrow_mut().push(Arc::new(Readers { left, stop }));
        }
        // A sieve does not run its scan as a plan.
        let onward = if node.is::<SieveExec>() { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue };
        Ok(Transformed::new(node, false, onward))
    };
    let watched = plan.transform_down_up(enter, |node| {
        if let Some(sieve) = node.downcast_ref::<SieveExec>() {
            meter.follow(node.children()[0])?;
            let (meter, stop) = (Arc::clone(meter), nearest_stop());
            return Ok(Transformed::yes(Arc::new(
                sieve.watched_by(move |rows| check(&stop).and(meter.admit_rows(rows))),
            )));
        }
        let readers = if node.is::<RepartitionExec>() { above.borrow_mut().pop() } else { None };
        let is_scan = node.children().is_empty();
        if is_scan {
            meter.follow(&node)?;
        } else if !may_never_yield(node.as_ref()) {
            return Ok(Transformed::no(node));
        }
        let stop = nearest_stop();
        let input = with_stoppable_filter(&node, &stop).unwrap_or(node);
        Ok(Transformed::yes(Arc::new(WatchedExec {
            input,
            meter: is_scan.then(|| Arc::clone(meter)),
            stop,
            readers,
            metrics: ExecutionPlanMetricsSet::new(),
        })))
    });
    Ok(watched?.data)
}

/// The operator that `node` stands for.
pub fn unwatched(node: &Arc<dyn ExecutionPlan>) -> &Arc<dyn ExecutionPlan> {
    node.downcast_ref::<WatchedExec>().map_or(node, |watched| &watched.input)
}

fn may_never_yield(node: &dyn ExecutionPlan) -> bool {
    node.is::<RepartitionExec>() || node.children().len() > 1 && node.name().contains("Join")
}

/// A nested-loop join whose condition rejects every pair neither reads nor yields, so the condition itself must check.
fn with_stoppable_filter(node: &Arc<dyn ExecutionPlan>, stop: &CancellationToken) -> Option<Arc<dyn ExecutionPlan>> {
    skep_spill::with_loop_filter(node, |condition| {
        let stop = stop.clone();
        let check = move |_: &[ColumnarValue]| check(&stop).map(|()| ScalarValue::from(true).into());
        let function =
            Arc::new(create_udf("running", Vec::new(), DataType::Boolean, Volatility::Volatile, Arc::new(check)));
        let returns = Arc::new(Field::new("running", DataType::Boolean, false));
        let running = Arc::new(ScalarFunctionExpr::new("running", function, Vec::new(), returns, Arc::default()));
        Arc::new(BinaryExpr::new(running, Operator::And, condition))
    })
}

fn check(stop: &CancellationToken) -> Result<()> {
    // Work that never yields must still be charged for.
    skep_governor::tally();
    if stop.is_cancelled() { Err(Error::Stopped.into()) } else { Ok(()) }
}

/// Of a repartition. Its tasks end only with its plan, which the statement's profile keeps, or with their next batch.
/// So once a LIMIT has dropped its last stream, its input must be told to stop.
#[derive(Debug)]
struct Readers {
    /// The streams that are open, or yet to be.
    left: AtomicUsize,
    stop: CancellationToken,
}

struct Reader(Arc<Readers>);

impl Drop for Reader {
    fn drop(&mut self) {
        if self.0.left.fetch_sub(1, Relaxed) == 1 {
            self.0.stop.cancel();
        }
    }
}

#[derive(Debug, Clone)]
struct WatchedExec {
    input: Arc<dyn ExecutionPlan>,
    meter: Option<Arc<Meter>>,
    stop: CancellationToken,
    readers: Option<Arc<Readers>>,
    /// Of a scan, since few time themselves, and some count no rows.
    metrics: ExecutionPlanMetricsSet,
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

    fn metrics(&self) -> Option<MetricsSet> {
        if self.meter.is_some() { Some(self.metrics.clone_inner()) } else { self.input.metrics() }
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Self { input, meter, stop, readers, metrics } = self.clone();
        let reader = readers.map(Reader);
        let reads_files = input.metrics().is_some();
        let rows = MetricBuilder::new(&metrics).output_rows(partition);
        let time = MetricBuilder::new(&metrics).elapsed_compute(partition);
        let mut batches = input.execute(partition, context)?;
        let timed = poll_fn(move |waker| {
            let (_timer, _reader) = (time.timer(), &reader);
            batches.poll_next_unpin(waker)
        });
        let batches = timed.map(move |batch| {
            let batch = check(&stop).and(batch)?;
            if let Some(meter) = &meter {
                rows.add(batch.num_rows());
                meter.bytes_made.fetch_add(if reads_files { 0 } else { batch.get_array_memory_size() as i64 }, Relaxed);
                meter.admit_rows(batch.num_rows())?;
            }
            Ok(batch)
        });
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}
