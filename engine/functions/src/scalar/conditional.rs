//! Functions that choose among their arguments.

use arrow::array::Array;
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::{Case, Expr, lit};
use itertools::Itertools;

use crate::Typed;
use crate::call::Call;
use crate::coercion::wider_type_of_kind;
use crate::kernel::Batch;
use crate::pool::sort_keys;
use crate::registry::{Definition, define};
use crate::types::{self, BOOLEAN, DOUBLE, STRING};

pub const FUNCTIONS: &[Definition] = &[
    define("case when(condition, value[, ...])", "The value of the first condition that holds, else the last.", case),
    define("if(condition, then, otherwise)", "The second argument if the first is true, else the third.", case),
    define("coalesce(x, ...)", "The first argument that is not NULL.", coalesce),
    define("nvl ifnull(x, fallback)", "x, or the fallback if x is NULL.", coalesce),
    define("nvl2(x, present, absent)", "The second argument if x is not NULL, else the third.", |mut call| {
        call.arguments[0] = Typed::boolean(call.take(0).expr.is_not_null());
        case(call)
    }),
    define("nullif(x, y)", "NULL if x equals y, else x.", null_if),
    define("nullifzero(x)", "NULL if x is 0, else x.", |mut call| {
        call.arguments.push(Typed::literal(0));
        null_if(call)
    }),
    define("zeroifnull(x)", "0 if x is NULL, else x.", |mut call| {
        call.arguments.push(Typed::literal(0));
        coalesce(call)
    }),
    define("isnan(x)", "Whether x is NaN.", rows!(|x: Option<f64>| x.is_some_and(f64::is_nan))),
    define("nanvl(x, fallback)", "x, or the fallback if x is NaN.", |call| {
        let is_single = |a: &Typed| matches!(a.data_type, DataType::Float32 | DataType::Null);
        let returns = if *call.type_of(0) == DataType::Float32 && is_single(&call.arguments[1]) {
            DataType::Float32
        } else {
            DOUBLE
        };
        let context = call.context;
        context
            .cast(rows!(call; |x: f64, fallback: Option<f64>| if x.is_nan() { fallback } else { Some(x) })?, &returns)
    }),
    define("greatest(a, b, ...)", "The largest argument. NULLs are passed over.", |call| extreme(call, true)),
    define("least(a, b, ...)", "The smallest argument. NULLs are passed over.", |call| extreme(call, false)),
    define("field(x, value, ...)", "Which of the values equals x, from 1, or 0.", |mut call| {
        call.unify()?;
        let (context, wanted) = (call.context, call.arguments.remove(0));
        let position = context.call("array_position", [context.call("array", call.arguments)?, wanted])?;
        context.call("zeroifnull", [context.cast(position, &types::INT)?])
    }),
    define("raise_error(message)", "Fails the query with the message.", raise_error),
    define(
        "assert_true(condition[, message = 'The asserted condition is not true'])",
        "NULL, or an error unless the condition holds.",
        |mut call| {
            let error = call.context.call("raise_error", [call.take(1)])?;
            case(call.with([call.arguments[0].clone(), Typed::literal(ScalarValue::Null), error]))
        },
    ),
];

/// Conditions and values in turn, and perhaps one more value.
fn case(mut call: Call) -> Result<Typed> {
    let (mut conditions, mut values) = (Vec::new(), Vec::new());
    for position in 0..call.count() {
        if position % 2 == 0 && position + 1 < call.count() {
            call.coerce(position, &BOOLEAN)?;
            conditions.push(call.take(position).expr);
        } else {
            values.push(call.take(position));
        }
    }
    let (values, common) = call.context.unify(values, &call.name.to_uppercase())?;
    // DataFusion's CASE cannot merge values that have no type.
    let carrier = if common.is_null() { &BOOLEAN } else { &common };
    let values: Vec<_> = values.into_iter().map(|value| call.context.cast(value, carrier)).try_collect()?;
    let mut values = values.into_iter().map(|value| Box::new(value.expr));
    // DataFusion may rewrite a CASE so that each condition stands twice, which doubles at every level of nesting. It
    // leaves `CASE true WHEN ...` alone.
    let is_nested = conditions.iter().any(|term| term.exists(|part| Ok(matches!(part, Expr::Case(_)))).unwrap_or(true));
    let branches = conditions.into_iter().map(Box::new).zip(values.by_ref()).collect();
    let case = Case::new(is_nested.then(|| Box::new(lit(true))), branches, values.next());
    let chosen = Typed::new(Expr::Case(case), carrier.clone());
    if common.is_null() { call.with([chosen]).kernel(nothing) } else { Ok(chosen) }
}

fn nothing(batch: &Batch) -> Result<arrow::array::ArrayRef> {
    Ok(arrow::array::new_null_array(&DataType::Null, batch.rows))
}

fn coalesce(mut call: Call) -> Result<Typed> {
    call.unify()?;
    let (context, first) = (call.context, call.arguments.remove(0));
    if call.arguments.is_empty() {
        return Ok(first);
    }
    // What is cheap and cannot fail is computed for every row. The rest is computed only where it is needed.
    if call
        .arguments
        .iter()
        .all(|argument| matches!(argument.expr, Expr::Column(_) | Expr::Literal(..) | Expr::Cast(_)))
    {
        call.arguments.insert(0, first);
        return call
            .kernel(|batch| pick(batch, |row| (0..batch.operands.len()).find(|n| batch[*n].valid(row).is_some())));
    }
    let rest = call.forward("coalesce")?;
    context.share(first, |first| context.call("if", [Typed::boolean(first.expr.clone().is_not_null()), first, rest]))
}

/// For each row, the argument that `choose` names, or else the first.
fn pick(batch: &Batch, choose: impl Fn(usize) -> Option<usize>) -> Result<arrow::array::ArrayRef> {
    let picks =
        (0..batch.rows).map(|row| choose(row).map_or((0, batch[0].position(row)), |n| (n, batch[n].position(row))));
    Ok(interleave(&batch.operands.iter().map(|operand| operand.array.as_ref()).collect_vec(), &picks.collect_vec())?)
}

fn null_if(mut call: Call) -> Result<Typed> {
    let (context, other) = (call.context, call.take(1));
    context.share(call.take(0), |x| {
        context.call("if", [context.call("=", [x.clone(), other])?, Typed::null(&x.data_type)?, x])
    })
}

fn extreme(mut call: Call, is_greatest: bool) -> Result<Typed> {
    let common = call.arguments.iter().try_fold(DataType::Null, |common, next| {
        let names = [&common, &next.data_type].map(types::name).join(" with ");
        wider_type_of_kind(&common, &next.data_type)
            .ok_or_else(|| plan_datafusion_err!("Cannot compare {names}, in {}", call.name))
    })?;
    (0..call.count()).try_for_each(|position| call.cast(position, &common))?;
    call.require_orderable(0)?;
    call.kernel(move |batch| {
        let keys: Vec<_> = batch
            .operands
            .iter()
            .map(|operand| sort_keys(&[operand.array.slice(0, operand.array.len())]))
            .try_collect()?;
        pick(batch, |row| {
            let present = (0..keys.len()).filter_map(|n| Some((keys[n].row(batch[n].valid(row)?).data(), n)));
            present
                .reduce(|best, next| if next.0 != best.0 && (next.0 > best.0) == is_greatest { next } else { best })
                .map(|best| best.1)
        })
    })
}

fn raise_error(mut call: Call) -> Result<Typed> {
    call.coerce(0, &STRING)?;
    call.volatile(true).kernel(|batch| {
        rows!(@collect batch; |message: Option<&str>| {
            Err::<bool, _>(DataFusionError::Execution(message.unwrap_or("null").into()))
        })?;
        nothing(batch)
    })
}
