//! Variance, correlation and linear regression.

use datafusion::common::{Result, not_impl_err};
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::covariance::covar_pop_udaf;
use datafusion::functions_aggregate::variance::{var_pop_udaf, var_samp_udaf};

use super::total::of_doubles;
use crate::Typed;
use crate::call::Call;
use crate::registry::{Definition, define};
use crate::types::{BIGINT, DOUBLE};

pub const FUNCTIONS: &[Definition] = &[
    define("var_samp variance(x)", "The variance of a sample.", of_sample),
    define("var_pop(x)", "The variance of a population.", of_population),
    define("stddev_samp stddev std(x)", "The standard deviation of a sample.", |call| {
        call.context.call("sqrt", [of_sample(call)?])
    }),
    define("stddev_pop(x)", "The standard deviation of a population.", |call| {
        call.context.call("sqrt", [of_population(call)?])
    }),
    define("covar_pop(y, x)", "The covariance of a population.", |call| of_pairs(call, |m| Some(m.xy))),
    define("covar_samp(y, x)", "The covariance of a sample.", |call| {
        of_pairs(call, |m| ratio(m.xy * m.count, m.count - 1.0))
    }),
    define("corr(y, x)", "Pearson's correlation.", |call| {
        of_pairs(call, |m| ratio(m.xy, (m.xx * m.yy).sqrt()).filter(|_| m.xx != 0.0 && m.yy != 0.0))
    }),
    define("regr_slope(y, x)", "The slope of the least-squares line.", |call| of_pairs(call, |m| ratio(m.xy, m.xx))),
    define("regr_intercept(y, x)", "Where the least-squares line has x = 0.", |call| {
        of_pairs(call, |m| Some(m.y - ratio(m.xy, m.xx)? * m.x))
    }),
    define("regr_r2(y, x)", "The share of y's variance that the line explains.", |call| {
        of_pairs(call, |m| ratio(m.xy, m.xx).map(|slope| ratio(slope * m.xy, m.yy).unwrap_or(1.0)))
    }),
    define("regr_sxx(y, x)", "The sum of x's squared deviations.", |call| of_pairs(call, |m| Some(m.xx * m.count))),
    define("regr_syy(y, x)", "The sum of y's squared deviations.", |call| of_pairs(call, |m| Some(m.yy * m.count))),
    define("regr_sxy(y, x)", "The sum of the products of the deviations.", |call| {
        of_pairs(call, |m| Some(m.xy * m.count))
    }),
    define("regr_avgx(y, x)", "The mean of x, over the rows that have both.", |call| mean_of(call, 1)),
    define("regr_avgy(y, x)", "The mean of y, over the rows that have both.", |call| mean_of(call, 0)),
    define("regr_count(y, x)", "The number of rows that have both.", |mut call| {
        call.coerce_all(&DOUBLE)?;
        super::total::count(call)
    }),
];

/// Means, and the variances and covariance of a population, over the rows in which neither value is NULL.
struct Moments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

fn ratio(dividend: f64, divisor: f64) -> Option<f64> {
    (divisor != 0.0).then_some(dividend / divisor)
}

fn of_sample(mut call: Call) -> Result<Typed> {
    call.coerce(0, &DOUBLE)?;
    of_doubles(&call, var_samp_udaf())
}

fn of_population(mut call: Call) -> Result<Typed> {
    call.coerce(0, &DOUBLE)?;
    let x = call.arguments[0].clone();
    let moments = [
        call.aggregate(count_udaf(), x.clone(), BIGINT),
        call.reduce(avg_udaf(), x.clone()),
        call.reduce(var_pop_udaf(), x),
    ];
    rows!(call.with(moments); |count: f64, x: f64, xx: f64| variance(count, x, xx))
}

/// Corrects DataFusion's variance of a population, which is 0 for any one value, even NaN or an infinity.
fn variance(count: f64, mean: f64, given: f64) -> f64 {
    if count == 1.0 && !mean.is_finite() { f64::NAN } else { given }
}

/// One of the two arguments, where the other is not NULL.
fn paired(call: &Call, position: usize) -> Result<Typed> {
    if call.clauses.is_distinct {
        return not_impl_err!("DISTINCT in {}", call.name);
    }
    let (value, other) = (call.arguments[position].clone(), call.arguments[1 - position].clone());
    call.context.call("nvl2", [other, value, Typed::null(call.type_of(position))?])
}

fn mean_of(mut call: Call, position: usize) -> Result<Typed> {
    (0..2).try_for_each(|position| call.coerce_to_number(position).map(drop))?;
    call.context.call("avg", [paired(&call, position)?])
}

fn of_pairs(mut call: Call, compute: fn(Moments) -> Option<f64>) -> Result<Typed> {
    call.coerce_all(&DOUBLE)?;
    let (y, x) = (paired(&call, 0)?, paired(&call, 1)?);
    let moments = [
        call.aggregate(count_udaf(), x.clone(), BIGINT),
        call.reduce(avg_udaf(), x.clone()),
        call.reduce(avg_udaf(), y.clone()),
        call.reduce(var_pop_udaf(), x.clone()),
        call.reduce(var_pop_udaf(), y.clone()),
        Typed::new(covar_pop_udaf().call(vec![y.expr, x.expr]), DOUBLE),
    ];
    rows!(call.with(moments); |count: f64, x: f64, y: f64, xx: f64, yy: f64, xy: f64| {
        compute(Moments { count, x, y, xx: variance(count, x, xx), yy: variance(count, y, yy), xy })
    })
}
