//! An expression with parameters, compiled so that a kernel can run it on arrays of its own making.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use parking_lot::Mutex;

use crate::Typed;
use crate::call::Call;
use crate::context::Context;
use crate::kernel::{Batch, Finished, Kernel};
use crate::recipe::{Origin, Tool};

pub struct Lambda {
    /// Over columns named by position: the parameters, and then what it captures from the row.
    pub body: Expr,
    pub returns: DataType,
    pub captured: usize,
    /// Of the body.
    pub digest: u64,
    /// Made for the first batch, which tells the types of what is captured.
    compiled: Mutex<Option<Arc<dyn PhysicalExpr>>>,
}

impl Lambda {
    pub fn from_parts(body: Expr, returns: DataType, captured: usize, digest: u64) -> Self {
        Self { body, returns, captured, digest, compiled: Mutex::default() }
    }

    /// Also returns the columns that it captures. They must be the last arguments of the kernel that runs it.
    fn new(
        context: &Context,
        parameters: &[DataType],
        body: impl FnOnce(&[Typed]) -> Result<Typed>,
    ) -> Result<(Self, Vec<Typed>)> {
        // Named by depth, so that two equal lambdas are equal expressions.
        let depth = context.lambda_depth.replace(context.lambda_depth.get() + 1);
        let mut inputs: Vec<_> = (0..parameters.len()).map(|n| Column::from_name(format!("λ{depth}.{n}"))).collect();
        let typed =
            inputs.iter().zip(parameters).map(|(name, data_type)| Typed::column(name.clone(), data_type.clone()));
        let body = body(&typed.collect::<Vec<_>>());
        context.lambda_depth.set(depth);

        let Typed { expr, data_type: returns } = body?;
        let by_position = expr.transform(|expr| {
            let Expr::Column(column) = expr else { return Ok(Transformed::no(expr)) };
            let position = inputs.iter().position(|input| *input == column).unwrap_or_else(|| {
                inputs.push(column);
                inputs.len() - 1
            });
            Ok(Transformed::yes(Expr::Column(Column::from_name(position.to_string()))))
        });
        let body = by_position?.data;
        // Hashed, since the text of lambdas inside lambdas would double at each level.
        let digest = twox_hash::XxHash64::oneshot(0, format!("{body:?}").as_bytes());
        let captured = inputs.into_iter().skip(parameters.len()).map(|name| Typed::column(name, DataType::Null));
        let captured: Vec<_> = captured.collect();
        Ok((Self::from_parts(body, returns, captured.len(), digest), captured))
    }

    /// Runs on `parameters`, whose rows belong to the rows `owners` of the kernel's batch.
    pub(crate) fn run(&self, mut parameters: Vec<ArrayRef>, batch: &Batch, owners: &UInt32Array) -> Result<ArrayRef> {
        if owners.is_empty() {
            return Ok(arrow::array::new_empty_array(&self.returns));
        }
        for index in batch.operands.len() - self.captured..batch.operands.len() {
            parameters.push(take(&batch.column(index)?, owners, None)?);
        }
        let fields =
            parameters.iter().enumerate().map(|(n, array)| Field::new(n.to_string(), array.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let count = RecordBatchOptions::new().with_row_count(Some(owners.len()));
        let rows = RecordBatch::try_new_with_options(schema, parameters, &count)?;
        let known = self.compiled.lock().clone();
        let body = match known {
            Some(body) => body,
            None => self.compiled.lock().insert(compile(&self.body, rows.schema())?).clone(),
        };
        body.evaluate(&rows)?.into_array(rows.num_rows())
    }
}

pub fn compile(expr: &Expr, schema: SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = DFSchema::try_from(schema)?;
    create_physical_expr(expr, &schema, &ExecutionProps::new(), &PhysicalPlanningContext::default())
}

impl Call<'_> {
    /// The body of the lambda that the user gave as an argument. It may leave out all but `needed` of the parameters.
    pub fn apply(&self, position: usize, parameters: &[Typed], needed: usize) -> Result<Typed> {
        self.context.journal.body(|| self.bind_body(position, parameters, needed))
    }

    fn bind_body(&self, position: usize, parameters: &[Typed], needed: usize) -> Result<Typed> {
        match self.clauses.lambdas.and_then(|lambdas| Some((lambdas, lambdas.arity(position)?))) {
            Some((lambdas, arity)) if (needed..=parameters.len()).contains(&arity) => {
                lambdas.body(position, parameters)
            }
            _ => {
                let example = ["x", "(x, y)", "(key, x, y)"][needed - 1];
                datafusion::common::plan_err!(
                    "Argument {} of {} must be a lambda: {example} -> ...",
                    position + 1,
                    self.name
                )
            }
        }
    }

    /// A kernel over `arguments` that runs a lambda. `returns` is given the type of the lambda's body.
    pub fn with_lambda<F>(
        &self,
        (arguments, parameters): (Vec<Typed>, &[DataType]),
        body: impl FnOnce(&[Typed]) -> Result<Typed>,
        returns: impl FnOnce(DataType) -> DataType,
        compute: F,
    ) -> Result<Typed>
    where
        F: Fn(&Batch, &Lambda) -> Result<ArrayRef> + Send + Sync + 'static,
    {
        let (lambda, captured) = Lambda::new(self.context, parameters, body)?;
        let kernel = Kernel::running(self.name, returns(lambda.returns.clone()), compute);
        Ok(self.place(kernel.with_lambda(Arc::new(lambda)), arguments.into_iter().chain(captured)))
    }
}

impl Context {
    /// For a `body` that uses `value` more than once. A random value must be drawn once, and copying a large one at
    /// each level of nesting would blow up.
    pub fn share(&self, value: Typed, body: impl FnOnce(Typed) -> Result<Typed>) -> Result<Typed> {
        const MAX_COPIED_NODES: usize = 32;
        let mut nodes = 0;
        value.expr.apply(|part| {
            // A `let` is one node that may stand for any number.
            nodes += if is_let(part) { MAX_COPIED_NODES + 1 } else { 1 };
            Ok(if nodes > MAX_COPIED_NODES { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })?;
        if nodes <= MAX_COPIED_NODES && !value.expr.is_volatile() {
            return body(value);
        }
        self.bind(vec![value], |shared| body(shared[0].clone()))
    }

    /// Makes one call of an expression that has grown deep. DataFusion plans in time cubic in the depth that it sees.
    pub fn flatten(&self, value: Typed) -> Result<Typed> {
        const MAX_SEEN_DEPTH: usize = 48;
        if depth_of(&value.expr)? < MAX_SEEN_DEPTH { Ok(value) } else { self.bind(Vec::new(), |_| Ok(value)) }
    }

    /// Computes the values once, and then the body from them.
    fn bind(&self, values: Vec<Typed>, body: impl FnOnce(&[Typed]) -> Result<Typed>) -> Result<Typed> {
        let parameters: Vec<_> = values.iter().map(|value| value.data_type.clone()).collect();
        let (lambda, captured) = Lambda::new(self, &parameters, body)?;
        let kernel = Tool::Let.kernel(lambda.returns.clone()).with_lambda(Arc::new(lambda));
        Ok(kernel.call(Origin::Tool(Tool::Let), values.into_iter().chain(captured)))
    }
}

/// Runs a lambda whose parameters are the kernel's arguments.
pub fn on_arguments(batch: &Batch, lambda: &Lambda) -> Result<ArrayRef> {
    let values = (0..batch.operands.len() - lambda.captured).map(|index| batch.column(index));
    lambda.run(values.collect::<Result<_>>()?, batch, &UInt32Array::from_iter_values(0..batch.rows as u32))
}

fn is_let(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else { return false };
    Finished::inside(&call.func).is_some_and(|kernel| matches!(kernel.origin, Origin::Tool(Tool::Let)))
}

fn depth_of(expr: &Expr) -> Result<usize> {
    let mut deepest = 0;
    expr.apply_children(|child| {
        deepest = deepest.max(depth_of(child)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(deepest + 1)
}
