//! Mathematics.

use std::f64::consts::{E, LN_2, PI};

use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::Result;

use crate::Typed;
use crate::call::Call;
use crate::registry::{Definition, define};
use crate::time::{Months, Span, out_of_range};
use crate::types::{DAY_TIME, LARGEINT, WHOLE_DAYS, YEAR_MONTH};

pub const FUNCTIONS: &[Definition] = &[
    define("abs(x)", "The number or interval without its sign.", abs),
    define("sign signum(x)", "-1.0, 0.0 or 1.0, as x is negative, zero or positive.", |call| match *call.type_of(0) {
        YEAR_MONTH => rows!(call; |months: Months| f64::from(months.0.signum())),
        DAY_TIME | WHOLE_DAYS => rows!(call; |span: Span| span.0.signum() as f64),
        _ => rows!(call; |x: f64| if x == 0.0 { x } else { x.signum() }),
    }),
    define("e()", "Euler's number.", |_| Ok(Typed::literal(E))),
    define("pi()", "The number π.", |_| Ok(Typed::literal(PI))),
    define("sqrt(x)", "The square root.", rows!(|x: f64| x.sqrt())),
    define("cbrt(x)", "The cube root.", rows!(|x: f64| x.cbrt())),
    define("hypot(x, y)", "The square root of x² + y².", rows!(|x: f64, y: f64| x.hypot(y))),
    define("exp(x)", "e to the power x.", rows!(|x: f64| x.exp())),
    define("expm1(x)", "exp(x) - 1, exact near 0.", rows!(|x: f64| x.exp_m1())),
    define(
        "pow power(x, y)",
        "x to the power y.",
        rows!(|x: f64, y: f64| {
            if y.is_nan() || (x.abs() == 1.0 && y.is_infinite()) { f64::NAN } else { x.powf(y) }
        }),
    ),
    define("ln(x)", "The natural logarithm. NULL unless x is above 0.", rows!(|x: f64| positive(x).map(f64::ln))),
    define("log(base[, x])", "The logarithm of x to the base, or the natural logarithm of one argument.", |call| {
        match call.count() {
            1 => call.forward("ln"),
            _ => rows!(call; |base: f64, x: f64| Some(positive(x)?.ln() / positive(base)?.ln())),
        }
    }),
    define("log10(x)", "The logarithm to base 10.", rows!(|x: f64| positive(x).map(f64::log10))),
    define("log2(x)", "The logarithm to base 2.", rows!(|x: f64| positive(x).map(|x| x.ln() / LN_2))),
    define("log1p(x)", "ln(1 + x), exact near 0.", rows!(|x: f64| positive(x + 1.0).map(|_| x.ln_1p()))),
    define("sin(x)", "The sine.", rows!(|x: f64| x.sin())),
    define("cos(x)", "The cosine.", rows!(|x: f64| x.cos())),
    define("tan(x)", "The tangent.", rows!(|x: f64| x.tan())),
    define("cot(x)", "The cotangent.", rows!(|x: f64| x.tan().recip())),
    define("sec(x)", "The secant.", rows!(|x: f64| x.cos().recip())),
    define("csc(x)", "The cosecant.", rows!(|x: f64| x.sin().recip())),
    define("asin(x)", "The inverse sine, in radians.", rows!(|x: f64| x.asin())),
    define("acos(x)", "The inverse cosine, in radians.", rows!(|x: f64| x.acos())),
    define("atan(x)", "The inverse tangent, in radians.", rows!(|x: f64| x.atan())),
    define(
        "atan2(y, x)",
        "The angle of the point (x, y), in radians.",
        rows!(|y: f64, x: f64| (y + 0.0).atan2(x + 0.0)),
    ),
    define("sinh(x)", "The hyperbolic sine.", rows!(|x: f64| x.sinh())),
    define("cosh(x)", "The hyperbolic cosine.", rows!(|x: f64| x.cosh())),
    define("tanh(x)", "The hyperbolic tangent.", rows!(|x: f64| x.tanh())),
    define("asinh(x)", "The inverse hyperbolic sine.", rows!(|x: f64| x.asinh())),
    define("acosh(x)", "The inverse hyperbolic cosine.", rows!(|x: f64| x.acosh())),
    define("atanh(x)", "The inverse hyperbolic tangent.", rows!(|x: f64| x.atanh())),
    define("degrees(radians)", "The angle in degrees.", rows!(|x: f64| x.to_degrees())),
    define("radians(degrees)", "The angle in radians.", rows!(|x: f64| x.to_radians())),
    define(
        "factorial(n)",
        "n!, or NULL unless n is from 0 to 20.",
        rows!(|n: i32| { (0..=20).contains(&n).then(|| (1..=i64::from(n)).product::<i64>()) }),
    ),
    define("width_bucket(x, low, high, count)", "Which of so many equal buckets between the bounds holds x.", |call| {
        match *call.type_of(0) {
            YEAR_MONTH => rows!(call; |x: Months, low: Months, high: Months, count: i64| {
                width_bucket([x, low, high].map(|months| months.0.into()), count)
            }),
            DAY_TIME | WHOLE_DAYS => rows!(call; |x: Span, low: Span, high: Span, count: i64| {
                width_bucket([x, low, high].map(|span| span.0 as f64), count)
            }),
            _ => rows!(call; |x: f64, low: f64, high: f64, count: i64| width_bucket([x, low, high], count)),
        }
    }),
];

/// NaN passes, as it does in Spark.
fn positive(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then_some(x)
}

fn abs(mut call: Call) -> Result<Typed> {
    let context = call.context;
    let own = if call.type_of(0).is_temporal() { call.type_of(0).clone() } else { call.coerce_to_number(0)? };
    let result = match own {
        YEAR_MONTH => rows!(call; |months: Months| months.0.checked_abs().map(Months).ok_or_else(out_of_range)),
        DataType::Float32 | DataType::Float64 => rows!(call; |x: f64| x.abs()),
        LARGEINT => rows!(call; |x: i128| x.checked_abs()),
        DataType::Decimal128(..) => {
            call.returning(own.clone()).kernel(|batch| batch.unary::<Decimal128Type>(i128::wrapping_abs))
        }
        DAY_TIME | WHOLE_DAYS => rows!(call; |span: Span| span.0.checked_abs().map(Span).ok_or_else(out_of_range)),
        _ => rows!(call; |x: i64| x.wrapping_abs()),
    };
    context.cast(result?, &own)
}

fn width_bucket([x, low, high]: [f64; 3], count: i64) -> Option<i64> {
    if count <= 0 || count == i64::MAX || x.is_nan() || low == high || !low.is_finite() || !high.is_finite() {
        return None;
    }
    let [x, low, high] = [x, low, high].map(|value| if low < high { value } else { -value });
    Some(match x {
        _ if x < low => 0,
        _ if x >= high => count + 1,
        _ => (count as f64 * (x - low) / (high - low)) as i64 + 1,
    })
}
