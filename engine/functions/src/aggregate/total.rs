//! Counts, sums and averages.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};
use datafusion::common::{Result, plan_err};
use datafusion::functions_aggregate::bit_and_or_xor::{bit_and_udaf, bit_or_udaf, bit_xor_udaf};
use datafusion::functions_aggregate::bool_and_or::{bool_and_udaf, bool_or_udaf};
use datafusion::functions_aggregate::{average::avg_udaf, count::count_udaf, sum::sum_udaf};
use datafusion::logical_expr::AggregateUDF;

use super::sketch::{hll_union_count, union_count};
use crate::call::Call;
use crate::operator::scale_interval;
use crate::pool::sort_keys;
use crate::registry::{Definition, define};
use crate::rows::Output;
use crate::scalar::width;
use crate::time::{Months, Span, out_of_range};
use crate::types::{self, *};
use crate::{Exact, OnFailure, Typed};

pub const FUNCTIONS: &[Definition] = &[
    define("count(x, ...)", "The number of rows in which no argument is NULL. count(*) counts all rows.", count),
    define("count_if(condition)", "The number of rows for which the condition is true.", |mut call| {
        call.coerce(0, &BOOLEAN)?;
        call.arguments[0] = call.context.call("nullif", [call.take(0), Typed::literal(false)])?;
        count(call)
    }),
    define(
        "approx_count_distinct ndv(x[, error])",
        "The number of distinct values, estimated beyond 160. It is exact if an error is given.",
        estimate_distinct,
    ),
    define("sum(x)", "The sum. Integers wrap, and a decimal that overflows is NULL.", sum),
    define("try_sum(x)", "The sum, or NULL if it overflows.", |mut call| {
        if !call.type_of(0).is_integer() {
            return sum(call);
        }
        call.cast(0, &decimal(20, 0))?;
        call.context.cast_or(sum(call)?, &BIGINT, OnFailure::Null)
    }),
    define("avg mean try_avg(x)", "The mean.", average),
    define("bool_and every(condition)", "Whether the condition is true in every row.", |call| {
        logical(call, bool_and_udaf())
    }),
    define("bool_or any some(condition)", "Whether the condition is true in any row.", |call| {
        logical(call, bool_or_udaf())
    }),
    define("bit_and(x)", "The bits that all values have.", |call| bitwise(call, bit_and_udaf())),
    define("bit_or(x)", "The bits that any value has.", |call| bitwise(call, bit_or_udaf())),
    define("bit_xor(x)", "The bits that an odd number of values have.", |call| bitwise(call, bit_xor_udaf())),
    define("grouping(column)", "1 if this row's grouping set leaves the column out, else 0.", placed_by_planner),
    define(
        "grouping_id(...)",
        "The bits of grouping() for all grouping columns, the first highest.",
        placed_by_planner,
    ),
];

fn placed_by_planner(call: Call) -> Result<Typed> {
    plan_err!("{} needs GROUPING SETS, CUBE or ROLLUP", call.name)
}

pub fn count(mut call: Call) -> Result<Typed> {
    let has_sketch = call.arguments.iter().any(|argument| contains(&argument.data_type, is_sketch));
    let value = match &call.arguments[..] {
        [Typed { data_type: BITMAP, .. }] if call.clauses.is_distinct => return union_count(call),
        [Typed { data_type: HLL, .. }] if call.clauses.is_distinct => return hll_union_count(call),
        _ if has_sketch && call.clauses.is_distinct => {
            return plan_err!(
                "{} can count the distinct elements of a BITMAP or HLL only if it stands alone",
                call.name
            );
        }
        [only] if !only.data_type.is_nested() && !only.data_type.is_null() && !only.data_type.is_floating() => {
            call.take(0)
        }
        [only] if !call.clauses.is_distinct && !only.data_type.is_null() => call.take(0),
        all => call.with(all.to_vec()).kernel(|batch| {
            let keys = sort_keys(&batch.columns()?)?;
            let key =
                |row| batch.operands.iter().all(|operand| operand.valid(row).is_some()).then(|| keys.row(row).data());
            Ok(Arc::new((0..batch.rows).map(key).collect::<BinaryArray>()))
        })?,
    };
    Ok(call.aggregate(count_udaf(), value, BIGINT))
}

/// The estimate is that of `hll_union_agg(hll_hash(x))`, so that stored sketches give the same answer.
fn estimate_distinct(mut call: Call) -> Result<Typed> {
    let own = call.type_of(0);
    // A sketch goes by a value's text, which for other types is not one to one.
    let has_one_text = own.is_integer() || own.is_decimal() || matches!(*own, STRING | BINARY | DATE);
    if has_one_text && call.count() == 1 {
        return hll_union_count(call.with([call.context.call("hll_hash", call.arguments.clone())?]));
    }
    call.clauses.is_distinct = true;
    count(call.keep(1))
}

fn sum(mut call: Call) -> Result<Typed> {
    if is_interval(call.type_of(0)) {
        return sum_intervals(call);
    }
    match summand(&mut call)? {
        DataType::Decimal128(precision, scale) => {
            let total = wide_sum(&call)?;
            narrow(call.with([total, Typed::literal(1_i64)]), decimal(i32::from(precision) + 10, scale.into()))
        }
        LARGEINT => of_large_sum(&call, |total| total.to_i128()),
        whole if whole.is_integer() => {
            Ok(call.reduce(sum_udaf(), call.context.cast(call.arguments[0].clone(), &BIGINT)?))
        }
        _ => of_doubles(&call, sum_udaf()),
    }
}

/// A timestamp counts as its seconds.
fn summand(call: &mut Call) -> Result<DataType> {
    if is_timestamp(call.type_of(0)) {
        call.cast(0, &DOUBLE)?;
    }
    call.coerce_to_number(0)
}

/// An aggregate of the first argument as a DOUBLE.
pub fn of_doubles(call: &Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    let result = call.reduce(function, call.context.cast(call.arguments[0].clone(), &DOUBLE)?);
    // As every kernel does, this one makes all NaNs alike.
    rows!(call.with([result]); |x: f64| x)
}

/// The sum of decimals, in a type with ten more digits. DataFusion's would wrap in silence at 38.
fn wide_sum(call: &Call) -> Result<Typed> {
    let (value, (precision, scale)) = (call.arguments[0].clone(), types::digits(call.type_of(0)).unwrap_or_default());
    if precision + 10 <= MAX_PRECISION {
        return Ok(call.aggregate(sum_udaf(), value, decimal(precision + 10, scale)));
    }
    let wide = |precision: i32| DataType::Decimal256(precision as u8, scale as i8);
    // Arrow's cast would check each value against the precision. Under one name, `sum` and `avg` share their total.
    let mut widening = call.with([value]).returning(wide(precision));
    widening.name = "widened";
    let widened = widening.kernel(|batch| {
        let digits = batch.column(0)?.as_primitive::<Decimal128Type>().unary::<_, Decimal256Type>(i256::from_i128);
        Ok(Arc::new(digits.with_data_type(batch.returns.clone())))
    });
    Ok(call.aggregate(sum_udaf(), widened?, wide(precision + 10)))
}

/// Sums LARGEINTs in 256 bits, so that only the total can overflow.
fn of_large_sum<T: Output + 'static>(call: &Call, finish: fn(i256) -> T) -> Result<Typed> {
    let total = call.aggregate(sum_udaf(), call.arguments[0].clone(), DataType::Decimal256(49, 0));
    rows!(call.with([total]); |total: Exact| finish(total.digits))
}

/// A wide sum divided by a count.
fn narrow(mut call: Call, returns: DataType) -> Result<Typed> {
    let scale = types::digits(&returns).unwrap_or_default().1;
    match *call.type_of(0) {
        DataType::Decimal256(_, own) => call.returning(returns).kernel(move |batch| {
            let columns = batch.columns()?;
            let pairs =
                columns[0].as_primitive::<Decimal256Type>().iter().zip(columns[1].as_primitive::<Int64Type>().values());
            let means = pairs.map(|(digits, count)| {
                Exact { digits: digits?, scale: own.into() }.divide(Exact::new(*count, 0), scale)
            });
            Exact::collect(means.map(Ok), batch.returns)
        }),
        _ if *call.type_of(0) == returns && call.arguments[1] == Typed::literal(1_i64) => Ok(call.take(0)),
        _ => rows!(call.returning(returns); |total: Exact, count: i64| total.divide(Exact::new(count, 0), scale)),
    }
}

fn sum_intervals(call: Call) -> Result<Typed> {
    let (own, each) = (call.type_of(0), call.with(call.arguments.clone()));
    let amount = match *own {
        YEAR_MONTH => rows!(each.returning(decimal(20, 0)); |months: Months| Exact::new(months.0, 0)),
        _ => rows!(each.returning(decimal(20, 0)); |span: Span| Exact::new(span.0, 0)),
    };
    let (total, is_lenient) =
        (call.with([call.aggregate(sum_udaf(), amount?, decimal(30, 0))]), call.name.starts_with("try_"));
    fn fitted<T: TryFrom<i128>>(total: Exact, is_lenient: bool) -> Result<Option<T>> {
        T::try_from(total.digits.as_i128())
            .map(Some)
            .or_else(|_| if is_lenient { Ok(None) } else { Err(out_of_range()) })
    }
    match *own {
        YEAR_MONTH => rows!(total; |total: Exact| fitted(total, is_lenient).map(|months| months.map(Months))),
        _ => call
            .context
            .cast(rows!(total; |total: Exact| fitted(total, is_lenient).map(|micros| micros.map(Span)))?, own),
    }
}

fn average(mut call: Call) -> Result<Typed> {
    let rows = call.aggregate(count_udaf(), call.arguments[0].clone(), BIGINT);
    if is_interval(call.type_of(0)) {
        let then = call.with([]);
        return scale_interval(then.with([sum_intervals(call)?, rows]), true);
    }
    match summand(&mut call)? {
        DataType::Decimal128(precision, scale) => {
            narrow(call.with([wide_sum(&call)?, rows]), decimal(i32::from(precision) + 4, i32::from(scale) + 4))
        }
        LARGEINT => call.context.call("/", [of_large_sum(&call, |digits| Exact { digits, scale: 0 }.to_f64())?, rows]),
        _ => of_doubles(&call, avg_udaf()),
    }
}

fn logical(mut call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    call.coerce(0, &BOOLEAN)?;
    Ok(call.reduce(function, call.arguments[0].clone()))
}

fn bitwise(mut call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    width(&mut call)?;
    Ok(call.reduce(function, call.arguments[0].clone()))
}
