//! Arithmetic. Integers wrap, a decimal that overflows is NULL, and so is a division by zero.

use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::Operator;

use super::{datetime, decimal, large, native};
use crate::call::Call;
use crate::registry::{Definition, define};
use crate::rows::one_nan;
use crate::types::{self, BIGINT, DOUBLE, LARGEINT};
use crate::{Exact, Typed, wider_type};

pub const FUNCTIONS: &[Definition] = &[
    define("+(a, b)", "The sum of two numbers, or a time moved on by an interval.", |call| apply(call, Operation::Add)),
    define("-(a, b)", "The difference of two numbers or times.", |call| apply(call, Operation::Subtract)),
    define("*(a, b)", "The product.", |call| apply(call, Operation::Multiply)),
    define("/ try_divide(a, b)", "The quotient, with its fraction. NULL if b is 0.", |call| {
        apply(call, Operation::Divide)
    }),
    define("% mod try_mod(a, b)", "The remainder, with the sign of a.", |call| apply(call, Operation::Remainder)),
    define("pmod(a, b)", "The remainder, made positive by adding b.", |call| apply(call, Operation::Modulo)),
    define(
        "div(a, b)",
        "The whole part of the quotient, as a BIGINT, or as a LARGEINT if a or b is one.",
        whole_quotient,
    ),
    define("try_add(a, b)", "The sum, or NULL if it overflows.", |call| checked(call, Operation::Add)),
    define("try_subtract(a, b)", "The difference, or NULL if it overflows.", |call| checked(call, Operation::Subtract)),
    define("try_multiply(a, b)", "The product, or NULL if it overflows.", |call| checked(call, Operation::Multiply)),
    define("negative(x)", "The number or interval with its sign changed.", negative),
    define("positive(x)", "The number or interval as it is.", |mut call| {
        if !types::is_interval(call.type_of(0)) {
            call.coerce_to_number(0)?;
        }
        Ok(call.take(0))
    }),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Modulo,
}

fn apply(mut call: Call, operation: Operation) -> Result<Typed> {
    if call.arguments.iter().any(|argument| argument.data_type.is_temporal()) {
        return datetime::apply(call, operation);
    }
    let common = operand_type(&mut call)?;
    if common == LARGEINT || (operation == Operation::Divide && has_large(&call)) {
        return large::apply(call, operation);
    }
    if common.is_decimal() {
        return decimal::apply(call, operation);
    }
    let common = if operation == Operation::Divide { DOUBLE } else { common };
    call.coerce_all(&common)?;
    match operation {
        _ if common.is_floating() => floats(call, operation),
        Operation::Add => Ok(native(call, Operator::Plus)),
        Operation::Subtract => Ok(native(call, Operator::Minus)),
        Operation::Multiply => Ok(native(call, Operator::Multiply)),
        Operation::Remainder | Operation::Modulo | Operation::Divide => {
            let (context, is_positive) = (call.context, operation == Operation::Modulo);
            let remainder = move |a: i64, b: i64| {
                let rest = (b != 0).then(|| a.wrapping_rem(b))?;
                Some(if is_positive && rest < 0 { rest.wrapping_add(b).wrapping_rem(b) } else { rest })
            };
            call.coerce_all(&BIGINT)?;
            let call = call.returning(BIGINT);
            context.cast(call.kernel(move |batch| Ok(batch.binary::<Int64Type, Int64Type>(remainder)))?, &common)
        }
    }
}

fn has_large(call: &Call) -> bool {
    call.arguments.iter().any(|argument| argument.data_type == LARGEINT)
}

/// The type in which two numbers meet.
fn operand_type(call: &mut Call) -> Result<DataType> {
    for position in [0, 1] {
        if call.type_of(position).is_null() && call.type_of(1 - position).is_numeric() {
            call.cast(position, &call.type_of(1 - position).clone())?;
        }
        call.coerce_to_number(position)?;
    }
    decimal::narrow_literal(call)?;
    Ok(wider_type(call.type_of(0), call.type_of(1)).unwrap_or(DOUBLE))
}

fn floats(call: Call, operation: Operation) -> Result<Typed> {
    macro_rules! combine {
        ($batch:ident, $arrow:ty, $native:ty) => {{
            let tidy = |value: $native| Some(one_nan(value.into()) as $native);
            match operation {
                Operation::Add => $batch.binary::<$arrow, $arrow>(|a, b| tidy(a + b)),
                Operation::Subtract => $batch.binary::<$arrow, $arrow>(|a, b| tidy(a - b)),
                Operation::Multiply => $batch.binary::<$arrow, $arrow>(|a, b| tidy(a * b)),
                Operation::Divide => $batch.binary::<$arrow, $arrow>(|a, b| tidy(a / b).filter(|_| b != 0.0)),
                Operation::Remainder => $batch.binary::<$arrow, $arrow>(|a, b| tidy(a % b).filter(|_| b != 0.0)),
                Operation::Modulo => $batch.binary::<$arrow, $arrow>(|a, b| {
                    tidy(if a % b < 0.0 { (a % b + b) % b } else { a % b }).filter(|_| b != 0.0)
                }),
            }
        }};
    }
    let returns = call.type_of(0).clone();
    call.returning(returns).kernel(move |batch| {
        Ok(if *batch.returns == DOUBLE { combine!(batch, Float64Type, f64) } else { combine!(batch, Float32Type, f32) })
    })
}

fn checked(mut call: Call, operation: Operation) -> Result<Typed> {
    let is_whole = |data_type: &DataType| data_type.is_integer() || data_type.is_null();
    let common = wider_type(call.type_of(0), call.type_of(1)).filter(DataType::is_integer);
    let Some(common) = common.filter(|_| is_whole(call.type_of(0)) && is_whole(call.type_of(1))) else {
        return apply(call, operation);
    };
    call.coerce_all(&BIGINT)?;
    let context = call.context;
    let wide = rows!(call; |a: i64, b: i64| match operation {
        Operation::Add => a.checked_add(b),
        Operation::Subtract => a.checked_sub(b),
        _ => a.checked_mul(b),
    });
    context.cast_or(wide?, &common, crate::OnFailure::Null)
}

fn whole_quotient(mut call: Call) -> Result<Typed> {
    if call.arguments.iter().any(|argument| argument.data_type.is_temporal()) {
        return datetime::whole_quotient(call);
    }
    let common = if call.arguments.iter().all(|a| a.data_type.is_null()) { BIGINT } else { operand_type(&mut call)? };
    if common == LARGEINT {
        rows!(call; |a: i128, b: i128| a.checked_div(b))
    } else if common.is_decimal() && has_large(&call) {
        rows!(call; |a: Exact, b: Exact| a.align(b).and_then(|(a, b, _)| a.checked_div(b)?.to_i128()))
    } else if common.is_decimal() {
        decimal::make_decimals(&mut call)?;
        rows!(call; |a: Exact, b: Exact| {
            a.align(b).and_then(|(a, b, _)| a.checked_div(b)).map(|whole| whole.as_i128() as i64)
        })
    } else if common.is_integer() {
        rows!(call; |a: i64, b: i64| (b != 0).then(|| a.wrapping_div(b)))
    } else {
        plan_err!("DIV takes integers and decimals, not {}", types::name(&common))
    }
}

fn negative(mut call: Call) -> Result<Typed> {
    if types::is_interval(call.type_of(0)) {
        return datetime::negative(call);
    }
    match call.coerce_to_number(0)? {
        DataType::Float32 => rows!(call; |x: f32| -x),
        DataType::Float64 => rows!(call; |x: f64| -x),
        LARGEINT => rows!(call; |x: i128| x.checked_neg()),
        decimal @ DataType::Decimal128(..) => {
            call.returning(decimal).kernel(|batch| batch.unary::<Decimal128Type>(i128::wrapping_neg))
        }
        // DataFusion's own negation fails on the least integer, where Java's wraps.
        whole => call.context.call("-", [Typed::literal(ScalarValue::new_zero(&whole)?), call.take(0)]),
    }
}
