//! What a join computes, apart from where its rows come from.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use skep_vector::batch_of;

use super::keys::Keys;
use super::{Expression, Plan};

/// As in DataFusion, the left side is the build side.
#[derive(Debug, Clone)]
pub struct Terms {
    pub kind: JoinType,
    pub build: Side,
    pub probe: Side,
    pub schema: SchemaRef,
    pub fetch: Option<usize>,
    /// Whether every probe stream meets one and the same build side, and not a partition of its own.
    pub shares_build: bool,
    pub filter: Option<JoinFilter>,
    pub outputs: Vec<ColumnIndex>,
    pub key_filter: Option<Arc<DynamicFilterPhysicalExpr>>,
}

#[derive(Debug, Clone)]
pub struct Side {
    pub schema: SchemaRef,
    pub keys: Keys,
}

impl Terms {
    pub fn of(plan: &Plan) -> Option<Self> {
        // The binder plans NOT IN as plain anti joins, so no plan of ours has a null-aware one.
        if let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
            let mut terms = Self::keyless(plan, join.join_type, join.filter(), join.projection.as_deref());
            let (build, probe) = join.on().iter().cloned().unzip();
            terms.build.keys = Keys { columns: build, nulls: join.null_equality };
            terms.probe.keys = Keys { columns: probe, nulls: join.null_equality };
            terms.shares_build = join.mode == PartitionMode::CollectLeft;
            // Each partition is a join of its own here, and none may set a filter that the others' rows go through.
            let filter = plan.dynamic_expressions_produced().pop().filter(|_| terms.shares_build);
            terms.key_filter = filter.and_then(|filter| (filter as Arc<dyn Any + Send + Sync>).downcast().ok());
            Some(terms)
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            // Its own way of spilling runs the left input twice, and repeats unmatched rows in every partition.
            Some(Self::keyless(plan, *join.join_type(), join.filter(), join.projection().as_deref()))
        } else {
            plan.is::<CrossJoinExec>().then(|| Self::keyless(plan, JoinType::Inner, None, None))
        }
    }

    fn keyless(plan: &Plan, kind: JoinType, filter: Option<&JoinFilter>, projection: Option<&[usize]>) -> Self {
        let keys = Keys { columns: Vec::new(), nulls: NullEquality::NullEqualsNothing };
        let [build, probe] = [0, 1].map(|input| Side { schema: plan.children()[input].schema(), keys: keys.clone() });
        let (_, all) = build_join_schema(&build.schema, &probe.schema, &kind);
        let outputs = match projection {
            Some(projection) => projection.iter().map(|column| all[*column].clone()).collect(),
            None => all,
        };
        let (schema, fetch, filter) = (plan.schema(), plan.fetch(), filter.cloned());
        Self { kind, build, probe, schema, fetch, shares_build: true, filter, outputs, key_filter: None }
    }

    /// DataFusion's join of these inputs, with one table for all of `probe`'s partitions.
    pub fn plan(&self, build: Plan, probe: Plan) -> Result<Plan> {
        let (filter, projection) = (self.filter.clone(), self.projection());
        if !self.has_keys() {
            return Ok(match (self.kind, &filter, &projection) {
                (JoinType::Inner, None, None) => Arc::new(CrossJoinExec::new(build, probe)),
                _ => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &self.kind, projection)?),
            });
        }
        let on = self.build.keys.columns.iter().cloned().zip(self.probe.keys.columns.iter().cloned());
        let join = HashJoinExecBuilder::new(build, probe, on.collect(), self.kind)
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_null_equality(self.build.keys.nulls)
            .with_filter(filter)
            .with_projection(projection)
            .with_fetch(self.fetch)
            .build()?;
        Ok(Arc::new(match &self.key_filter {
            Some(filter) => join.with_dynamic_filter_expr(Arc::clone(filter))?,
            None => join,
        }))
    }

    fn projection(&self) -> Option<Vec<usize>> {
        use JoinType::*;
        let (build, probe) = (self.build.schema.fields().len(), self.probe.schema.fields().len());
        let (probe_start, width) = match self.kind {
            Inner | Left | Right | Full => (build, build + probe),
            LeftSemi | LeftAnti => (0, build),
            RightSemi | RightAnti => (0, probe),
            LeftMark => (0, build + 1),
            RightMark => (0, probe + 1),
        };
        let places = self.outputs.iter().map(|output| match output.side {
            JoinSide::Left => output.index,
            JoinSide::Right => probe_start + output.index,
            JoinSide::None => width - 1,
        });
        (!places.clone().eq(0..width)).then(|| places.collect())
    }

    pub fn has_keys(&self) -> bool {
        !self.build.keys.columns.is_empty()
    }

    /// Whether what comes of a build row is known only once it has met every probe row.
    pub fn judges_build_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    pub fn keeps_unmatched_build_rows(&self) -> bool {
        self.judges_build_rows() && self.kind != JoinType::LeftSemi
    }

    pub fn keeps_unmatched_probe_rows(&self) -> bool {
        !self.kind.empty_build_side_produces_empty_result()
    }

    /// Whether one probe row can stand for all that have its key.
    pub fn needs_only_probe_keys(&self) -> bool {
        self.filter.is_none() && matches!(self.kind, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark)
    }

    /// The bytes of NULLs that an unmatched build row is filled up with.
    pub fn padding(&self) -> usize {
        let padded = self.outputs.iter().filter(|output| output.side == JoinSide::Right);
        padded.map(|output| self.probe.schema.field(output.index).data_type().primitive_width().unwrap_or(16)).sum()
    }

    /// The output for probe rows that match nothing, in a join that keeps those.
    pub fn unmatched(&self, probe: &RecordBatch) -> Result<RecordBatch> {
        let rows = probe.num_rows();
        let columns = self.outputs.iter().map(|output| match output.side {
            JoinSide::Left => new_null_array(self.build.schema.field(output.index).data_type(), rows),
            JoinSide::Right => Arc::clone(probe.column(output.index)),
            JoinSide::None => Arc::new(BooleanArray::new(BooleanBuffer::new_unset(rows), None)),
        });
        batch_of(&self.schema, columns.collect(), rows)
    }

    /// For joining a part of the rows, which must neither end the join nor tell the scan which keys there are.
    pub fn for_parts(&self) -> Self {
        Self { fetch: None, key_filter: None, ..self.clone() }
    }

    /// The same output, with each side in the other's role.
    pub fn swapped(&self) -> Self {
        let outputs = self.outputs.iter().map(|output| ColumnIndex { index: output.index, side: output.side.negate() });
        Self {
            kind: self.kind.swap(),
            build: self.probe.clone(),
            probe: self.build.clone(),
            filter: self.filter.as_ref().map(JoinFilter::swap),
            outputs: outputs.collect(),
            ..self.for_parts()
        }
    }

    /// With one more column at the end of the probe side and of the output, for the row's number.
    pub fn numbered(mut self) -> Self {
        let widened = |schema: &Schema| {
            let number = Arc::new(Field::new("#row", DataType::UInt64, false));
            Arc::new(Schema::new(schema.fields().iter().cloned().chain([number]).collect::<Vec<_>>()))
        };
        self.outputs.push(ColumnIndex { index: self.probe.schema.fields().len(), side: JoinSide::Right });
        (self.probe.schema, self.schema) = (widened(&self.probe.schema), widened(&self.schema));
        self
    }

    /// A full join as two: a left join, and one that gives the probe rows which that leaves out, as they are.
    pub fn halves(&self) -> (Self, Self) {
        let mut left = self.clone();
        left.kind = JoinType::Left;
        let (_, outputs) = build_join_schema(&self.build.schema, &self.probe.schema, &JoinType::RightAnti);
        (left, Self { kind: JoinType::RightAnti, schema: Arc::clone(&self.probe.schema), outputs, ..self.clone() })
    }

    pub fn with_loop_filter(&self, change: impl FnOnce(Expression) -> Expression) -> Option<Self> {
        let filter = self.filter.as_ref().filter(|_| !self.has_keys())?;
        let condition = change(Arc::clone(filter.expression()));
        let filter = JoinFilter::new(condition, filter.column_indices().to_vec(), Arc::clone(filter.schema()));
        Some(Self { filter: Some(filter), ..self.clone() })
    }
}
