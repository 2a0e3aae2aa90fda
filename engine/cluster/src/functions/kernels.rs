//! Scalar functions to messages and back. A kernel goes as its recipe.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, TableReference, internal_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, ScalarUDF};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::logical_plan::from_proto::parse_expr;
use datafusion_proto::logical_plan::to_proto::serialize_expr;
use datafusion_proto::protobuf::{ArrowType, LogicalExprNode};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_dialect::Scope;
use skep_functions::recipe::{Invocation, Lambda, Lineage, OrderKey, Origin, Outline, Recipe};

use super::known::SCALARS;
use super::{damaged, messages};

pub fn describe(function: &ScalarUDF) -> Result<messages::Scalars> {
    let writer = Writer::default();
    writer.add(function)?;
    Ok(messages::Scalars { functions: writer.functions.into_inner() })
}

pub fn function(messages: messages::Scalars, partition: usize) -> Result<Arc<ScalarUDF>> {
    let mut reader = Reader { functions: Vec::new(), partition };
    messages.functions.into_iter().try_for_each(|message| reader.add(message))?;
    required(reader.functions.pop())
}

/// Collects a function and those that its lambda calls.
#[derive(Debug, Default)]
struct Writer {
    functions: Mutex<Vec<messages::Scalar>>,
    /// By the function's address. A lambda may call another many times, at every level of nesting.
    places: Mutex<HashMap<usize, usize>>,
}

impl Writer {
    /// Gives the function's place. It must outlive the writer.
    fn add(&self, function: &ScalarUDF) -> Result<usize> {
        let address = std::ptr::from_ref(function).addr();
        if let Some(place) = self.places.lock().get(&address) {
            return Ok(*place);
        }
        let message = match Recipe::of(function) {
            Some(recipe) => messages::Scalar { name: String::new(), kernel: Some(self.kernel(recipe?)?) },
            None => messages::Scalar { name: SCALARS.name_of(function)?, kernel: None },
        };
        let mut functions = self.functions.lock();
        self.places.lock().insert(address, functions.len());
        functions.push(message);
        Ok(functions.len() - 1)
    }

    fn expression(&self, expr: &Expr) -> Result<LogicalExprNode> {
        // DataFusion would drop the error of a function that cannot be sent.
        expr.apply(|part| {
            if let Expr::ScalarFunction(call) = part {
                self.add(&call.func)?;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(serialize_expr(expr, self)?)
    }

    fn kernel(&self, recipe: Recipe) -> Result<messages::Kernel> {
        let (tool, call, place) = match &recipe.origin {
            Origin::Tool(tool) => (Some(to_json(tool)?), None, 0),
            Origin::Rule(call, place) => (None, Some(write_call(call)?), *place as u64),
        };
        Ok(messages::Kernel {
            tool,
            call,
            place,
            returns: Some((&recipe.returns).try_into()?),
            digest: recipe.digest,
            lambda: recipe.lambda.map(|lambda| self.lambda(&lambda)).transpose()?,
            lineage: recipe.lineage.as_ref().map(to_json).transpose()?,
            has_arguments: recipe.has_arguments,
        })
    }

    fn lambda(&self, lambda: &Lambda) -> Result<messages::Lambda> {
        Ok(messages::Lambda {
            body: Some(self.expression(&lambda.body)?),
            returns: Some((&lambda.returns).try_into()?),
            captured: lambda.captured as u64,
            digest: lambda.digest,
        })
    }
}

fn write_call(call: &Invocation) -> Result<messages::Call> {
    let key = |&OrderKey { ref value, ascending, nulls_first }| {
        Ok(messages::OrderKey { value: Some(write_outline(value)?), ascending, nulls_first })
    };
    Ok(messages::Call {
        function: call.function.name.to_owned(),
        session: to_json(&call.session)?,
        arguments: call.arguments.iter().map(write_outline).collect::<Result<_>>()?,
        order: call.order.iter().map(key).collect::<Result<_>>()?,
        is_distinct: call.is_distinct,
        ignore_nulls: call.ignore_nulls,
        names: to_json(&call.names)?,
        answers: call.answers.get().into_iter().flatten().map(write_outline).collect::<Result<_>>()?,
    })
}

fn write_outline(outline: &Outline) -> Result<messages::Outline> {
    Ok(match outline {
        Outline::Value(value) => messages::Outline { value: Some(value.try_into()?), of_type: None },
        Outline::OfType(data_type) => messages::Outline { value: None, of_type: Some(data_type.try_into()?) },
    })
}

/// The functions that a [`Writer`] collected, made again.
#[derive(Debug)]
struct Reader {
    functions: Vec<Arc<ScalarUDF>>,
    partition: usize,
}

impl Reader {
    fn add(&mut self, message: messages::Scalar) -> Result<()> {
        let function = match message.kernel {
            Some(kernel) => self.recipe(kernel)?.make(Scope::parse_type)?,
            None => SCALARS.named(&message.name)?,
        };
        self.functions.push(function);
        Ok(())
    }

    fn recipe(&self, kernel: messages::Kernel) -> Result<Recipe> {
        let origin = match kernel.tool {
            Some(tool) => Origin::Tool(from_json(&tool)?),
            None => Origin::Rule(Arc::new(read_call(required(kernel.call)?)?), kernel.place as usize),
        };
        let lineage = kernel.lineage.map(|sent| from_json::<Lineage>(&sent)?.child(self.partition as u64));
        Ok(Recipe {
            origin,
            returns: read_type(kernel.returns.as_ref())?,
            digest: kernel.digest,
            lambda: kernel.lambda.map(|lambda| self.lambda(&lambda)).transpose()?,
            lineage: lineage.transpose()?,
            has_arguments: kernel.has_arguments,
        })
    }

    fn lambda(&self, lambda: &messages::Lambda) -> Result<Arc<Lambda>> {
        static NO_FUNCTIONS: LazyLock<TaskContext> = LazyLock::new(TaskContext::default);
        let body = parse_expr(required(lambda.body.as_ref())?, &NO_FUNCTIONS, self)?;
        let returns = read_type(lambda.returns.as_ref())?;
        Ok(Arc::new(Lambda::from_parts(body, returns, lambda.captured as usize, lambda.digest)))
    }
}

fn read_call(call: messages::Call) -> Result<Invocation> {
    let key = |&messages::OrderKey { ref value, ascending, nulls_first }| {
        Ok(OrderKey { value: read_outline(required(value.as_ref())?)?, ascending, nulls_first })
    };
    Ok(Invocation {
        function: required(skep_functions::find(&call.function))?,
        session: from_json(&call.session)?,
        arguments: call.arguments.iter().map(read_outline).collect::<Result<_>>()?,
        order: call.order.iter().map(key).collect::<Result<_>>()?,
        is_distinct: call.is_distinct,
        ignore_nulls: call.ignore_nulls,
        names: from_json(&call.names)?,
        answers: call.answers.iter().map(read_outline).collect::<Result<Vec<_>>>()?.into(),
        kernels: AtomicUsize::new(0),
    })
}

fn read_outline(outline: &messages::Outline) -> Result<Outline> {
    match &outline.value {
        Some(value) => Ok(Outline::Value(value.try_into()?)),
        None => read_type(outline.of_type.as_ref()).map(Outline::OfType),
    }
}

fn read_type(data_type: Option<&ArrowType>) -> Result<DataType> {
    Ok(required(data_type)?.try_into()?)
}

fn required<T>(part: Option<T>) -> Result<T> {
    part.ok_or_else(|| damaged("a part is missing"))
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(damaged)
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(damaged)
}

/// What the trait asks of a codec for whole logical plans.
macro_rules! no_plans {
    () => {
        fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
            internal_err!("a scalar expression holds a plan")
        }

        fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
            internal_err!("a scalar expression holds a plan")
        }

        fn try_decode_table_provider(
            &self,
            _: &[u8],
            _: &TableReference,
            _: SchemaRef,
            _: &TaskContext,
        ) -> Result<Arc<dyn TableProvider>> {
            internal_err!("a scalar expression holds a table")
        }

        fn try_encode_table_provider(
            &self,
            _: &TableReference,
            _: Arc<dyn TableProvider>,
            _: &mut Vec<u8>,
        ) -> Result<()> {
            internal_err!("a scalar expression holds a table")
        }
    };
}

impl LogicalExtensionCodec for Writer {
    no_plans!();

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend((self.add(function)? as u64).to_le_bytes());
        Ok(())
    }
}

impl LogicalExtensionCodec for Reader {
    no_plans!();

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let place = u64::from_le_bytes(bytes.try_into().map_err(damaged)?);
        required(self.functions.get(place as usize).cloned())
    }
}
