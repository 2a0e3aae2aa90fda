//! The table function `range(end)` or `range(start, end[, step])`, with its one column `id`.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, plan_err, project_schema};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

static SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false)])));

#[derive(Debug, Clone, Copy)]
pub struct Range {
    pub start: i64,
    pub step: i64,
    pub length: u64,
}

impl Range {
    pub fn new(arguments: &[i64]) -> Result<Self> {
        let (start, end, step) = match *arguments {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [start, end, step] | [start, end, step, _] if step != 0 => (start, end, step),
            _ => return plan_err!("range takes (end), (start, end) or (start, end, step), with a step other than 0"),
        };
        let distance = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
        Ok(Self { start, step, length: distance.div_ceil(step.unsigned_abs()) })
    }

    /// `schema` has the one column, or none.
    pub fn plan(self, schema: SchemaRef) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(RangeExec { range: self, properties: Arc::new(properties) })
    }

    pub fn of_plan(plan: &dyn ExecutionPlan) -> Option<Self> {
        plan.downcast_ref::<RangeExec>().map(|plan| plan.range)
    }
}

#[async_trait]
impl TableProvider for Range {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&SCHEMA)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let range = Self { length: limit.map_or(self.length, |limit| self.length.min(limit as u64)), ..*self };
        Ok(range.plan(project_schema(&SCHEMA, projection)?))
    }
}

#[derive(Debug)]
struct RangeExec {
    range: Range,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for RangeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Range { start, step, length } = self.range;
        write!(f, "RangeExec: start={start}, step={step}, rows={length}")
    }
}

impl ExecutionPlan for RangeExec {
    fn name(&self) -> &str {
        "RangeExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// Inexact, because people count a range in order to make work, and an exact count would answer at once.
    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = Precision::Inexact(self.range.length as usize);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (Range { start, step, length }, schema) = (self.range, self.schema());
        let batch_size = context.session_config().batch_size();
        let batches = (0..length).step_by(batch_size).map(move |first| {
            let count = batch_size.min((length - first) as usize);
            let first = start.wrapping_add(step.wrapping_mul(first as i64));
            let ids = || (0..count as i64).map(|row| first.wrapping_add(step.wrapping_mul(row)));
            let columns = schema.fields().iter().map(|_| Arc::new(Int64Array::from_iter_values(ids())) as _).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(count));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(batches))))
    }
}
