//! The expressions of SET and WHERE, compiled so that a row on which one fails can be told from the others.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result as EngineResult;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_dialect::{Query, Source};
use skep_warehouse::Rejection;

use super::expressions::Expressions;
use crate::error::{Error, Result};
use crate::run::Run;

#[derive(Serialize, Deserialize)]
pub struct Mapper {
    /// The columns that it reads.
    pub inputs: Vec<usize>,
    /// The first takes those columns, and each other what the one before has made.
    pub steps: Vec<Expressions>,
    #[serde(with = "super::forms::schema")]
    pub outputs: SchemaRef,
}

impl Mapper {
    /// `query` selects from one table, which has these columns.
    pub fn new(run: &Run, query: &Query, columns: SchemaRef) -> Result<Self> {
        let (count, source) = (columns.fields().len(), provider_as_source(Arc::new(EmptyTable::new(columns))));
        let plan = skep_dialect::plan(query, &run.scope()?, &|_, _| Ok(Source::Table(Arc::clone(&source))))?.plan;
        let state = run.engine.datafusion(&plan);
        let plan = state.optimize(&plan)?;
        let fields = plan.schema().fields().iter().map(|field| Field::new("", field.data_type().clone(), true));
        let (outputs, mut steps, mut step) = (Arc::new(Schema::new(fields.collect_vec())), Vec::new(), &plan);
        loop {
            match step {
                LogicalPlan::Projection(projection) => {
                    step = &projection.input;
                    let compile = |expr: &_| state.create_physical_expr(Clone::clone(expr), step.schema());
                    let values = projection.expr.iter().map(compile).try_collect()?;
                    steps.insert(0, Expressions::new(Arc::clone(step.schema().inner()), values));
                }
                LogicalPlan::TableScan(scan) => {
                    let inputs = scan.projection.clone().unwrap_or_else(|| (0..count).collect());
                    return Ok(Self { inputs, steps, outputs });
                }
                _ => {
                    return Err(Error::Invalid(
                        "SET and WHERE in a load work on one row at a time, with no aggregate, window or generator"
                            .into(),
                    ));
                }
            }
        }
    }

    /// A row on which an expression fails is NULL in all outputs, and is added to `failures`.
    pub fn apply(&self, inputs: Vec<ArrayRef>, rows: usize, failures: &mut Vec<Rejection>) -> Result<RecordBatch> {
        let (inputs, mut parts) = (unnamed(inputs, rows)?, Vec::new());
        let mut pending = vec![(0, rows)];
        while let Some((start, rows)) = pending.pop() {
            match self.evaluate(inputs.slice(start, rows)) {
                Ok(part) => parts.push(part),
                Err(_) if rows > 1 => pending.extend([(start + rows / 2, rows - rows / 2), (start, rows / 2)]),
                Err(error) if rows == 0 => return Err(error.into()),
                Err(error) => {
                    failures.push((start, error.find_root().message().into_owned()));
                    let nulls = self.outputs.fields().iter().map(|field| new_null_array(field.data_type(), 1));
                    parts.push(unnamed(nulls.collect(), 1)?);
                }
            }
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { concat_batches(&self.outputs, &parts)? })
    }

    fn evaluate(&self, inputs: RecordBatch) -> EngineResult<RecordBatch> {
        self.steps.iter().try_fold(inputs, |batch, step| unnamed(step.evaluate(&batch)?, batch.num_rows()))
    }
}

/// There may be no columns.
pub fn unnamed(columns: Vec<ArrayRef>, rows: usize) -> EngineResult<RecordBatch> {
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields.collect_vec())), columns, &options)?)
}
