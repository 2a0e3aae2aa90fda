//! Comparisons.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::{Operator, lit};

use super::{decimal, large, native};
use crate::call::Call;
use crate::pool::sort_keys;
use crate::registry::{Definition, define};
use crate::types::{self, BOOLEAN, LARGEINT};
use crate::{Typed, comparison_type};

pub const FUNCTIONS: &[Definition] = &[
    define("= ==(a, b)", "Whether the values are equal.", |call| compare(call, Operator::Eq, Ordering::is_eq)),
    define("!= <>(a, b)", "Whether the values differ.", |call| compare(call, Operator::NotEq, Ordering::is_ne)),
    define("<(a, b)", "Whether a comes before b.", |call| compare(call, Operator::Lt, Ordering::is_lt)),
    define("<=(a, b)", "Whether a is at most b.", |call| compare(call, Operator::LtEq, Ordering::is_le)),
    define(">(a, b)", "Whether a comes after b.", |call| compare(call, Operator::Gt, Ordering::is_gt)),
    define(">=(a, b)", "Whether a is at least b.", |call| compare(call, Operator::GtEq, Ordering::is_ge)),
    define("<=> equal_null(a, b)", "Whether the values are equal or both NULL. Never NULL.", |call| {
        compare(call, Operator::IsNotDistinctFrom, Ordering::is_eq)
    }),
    define("between(x, low, high)", "Whether x is from low to high, both included.", |mut call| {
        let (context, low, high) = (call.context, call.take(1), call.take(2));
        context.share(call.take(0), |x| {
            context.call("and", [context.call(">=", [x.clone(), low])?, context.call("<=", [x, high])?])
        })
    }),
    define("in(x, value, ...)", "Whether x equals one of the values. NULL if it equals none, but one is NULL.", is_in),
];

fn compare(mut call: Call, operator: Operator, holds: fn(Ordering) -> bool) -> Result<Typed> {
    if large::meets_fraction(call.type_of(0), call.type_of(1)) {
        large::make_comparable(&mut call)?;
    }
    // With fewer places, 38 digits hold any integer too.
    if call.arguments.iter().any(|argument| matches!(argument.data_type, DataType::Decimal128(_, 19..))) {
        decimal::narrow_literal(&mut call)?;
    }
    let (left, right) = (call.type_of(0), call.type_of(1));
    let tests_equality = matches!(operator, Operator::Eq | Operator::NotEq | Operator::IsNotDistinctFrom);
    let common = match (left, right) {
        (&BOOLEAN, number) | (number, &BOOLEAN) if tests_equality && number.is_numeric() => {
            comparison_type(number, &DataType::Int8)
        }
        (DataType::Null, DataType::Null) => Some(BOOLEAN),
        _ => comparison_type(left, right).filter(types::is_orderable),
    };
    let common = common
        .ok_or_else(|| plan_datafusion_err!("Cannot compare {} with {}", types::name(left), types::name(right)))?;
    (0..2).try_for_each(|position| call.cast(position, &common))?;
    if !common.is_nested() {
        // DataFusion takes the two zeros for different constants, as in `x = 0 AND x = -0`.
        for argument in call.arguments.iter_mut().filter(|argument| !argument.expr.any_column_refs()) {
            *argument = argument.clone().with_one_zero();
        }
        // DataFusion takes `1 = x` to contradict `x = 1`, where it has not turned the first around itself.
        if operator == Operator::Eq && !call.arguments[0].expr.any_column_refs() {
            call.arguments.swap(0, 1);
        }
        return Ok(Typed::boolean(native(call, operator).expr));
    }
    call.kernel(move |batch| {
        let both = arrow::compute::concat(&[&batch.column(0)?, &batch.column(1)?])?;
        let keys = sort_keys(&[Arc::clone(&both)])?;
        let answers = (0..batch.rows).map(|row| {
            let is_known =
                operator == Operator::IsNotDistinctFrom || both.is_valid(row) && both.is_valid(batch.rows + row);
            is_known.then(|| holds(keys.row(row).cmp(&keys.row(batch.rows + row))))
        });
        Ok(Arc::new(answers.collect::<BooleanArray>()))
    })
}

fn is_in(mut call: Call) -> Result<Typed> {
    let (context, own) = (call.context, call.type_of(0));
    let has_large = call.arguments.iter().any(|argument| argument.data_type == LARGEINT);
    let has_fraction = call.arguments.iter().any(|argument| large::holds_fractions(&argument.data_type));
    let has_float = call.arguments.iter().any(|argument| argument.data_type.is_floating());
    let goes_by_pairs = own.is_nested() || types::is_sketch(own) || (has_large && (has_fraction || has_float));
    if !goes_by_pairs && call.unify()?.is_null() {
        return Typed::null(&BOOLEAN);
    }
    let value = call.arguments.remove(0);
    let constants = call.arguments.iter().map(Typed::constant).collect::<Result<Option<Vec<_>>>>()?;
    // DataFusion merges lists as sets, which is right only for constants other than NULL.
    let Some(constants) =
        constants.filter(|_| !goes_by_pairs && !value.data_type.is_floating() && !value.expr.is_volatile())
    else {
        return context.share(value, |value| {
            let tests = call.arguments.into_iter().map(|other| context.call("=", [value.clone(), other]));
            context.call("or", tests.collect::<Result<Vec<_>>>()?)
        });
    };
    let (nulls, known): (Vec<_>, Vec<_>) = constants.into_iter().partition(ScalarValue::is_null);
    let listed =
        (!known.is_empty()).then(|| Typed::boolean(value.expr.in_list(known.into_iter().map(lit).collect(), false)));
    context.call("or", listed.into_iter().chain((!nulls.is_empty()).then(|| Typed::literal(ScalarValue::Null))))
}
