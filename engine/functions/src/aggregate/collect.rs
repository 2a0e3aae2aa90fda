//! Aggregates that need all of a group's values.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::Typed;
use crate::call::{Call, SortKey};
use crate::kernel::Batch;
use crate::pool::Items;
use crate::registry::{Definition, define};
use crate::rows::{List, Output};
use crate::time::{Months, Span};
use crate::types::{self, *};

pub const FUNCTIONS: &[Definition] = &[
    define("collect_list array_agg(x)", "The values that are not NULL, as an array.", |call| {
        collect(&call, call.arguments[0].clone(), &[])
    }),
    define("collect_set(x)", "The distinct values that are not NULL, as an array.", |mut call| {
        call.require_orderable(0)?;
        call.clauses.is_distinct = true;
        collect(&call, call.arguments[0].clone(), &[])
    }),
    define(
        "listagg string_agg(text[, separator = ''])",
        "The values that are not NULL, joined, in the order of WITHIN GROUP.",
        join,
    ),
    define("mode([x[, deterministic = false]])", "The most frequent value, or of several the smallest.", mode),
    define(
        "percentile(x, fraction[, frequency])",
        "The value below which a fraction lies, interpolated. Takes an array of fractions too.",
        |mut call| {
            let (value, fractions) = (call.take(0), Fractions::of(&mut call, 1)?);
            call.arguments.drain(..2);
            percentile(call, value, fractions, interpolated)
        },
    ),
    define("median(x)", "The middle value, interpolated.", |mut call| {
        let value = call.arguments.remove(0);
        percentile(call, value, Fractions { all: vec![0.5], is_array: false }, interpolated)
    }),
    define("percentile_cont(fraction)", "As percentile, of the values that WITHIN GROUP orders.", |call| {
        ordered(call, interpolated)
    }),
    define(
        "percentile_disc(fraction)",
        "The first value, in the order of WITHIN GROUP, that reaches a fraction.",
        |call| ordered(call, |sorted, fraction| sorted[rank(sorted.len(), fraction)]),
    ),
    define(
        "percentile_approx approx_percentile(x, fraction[, accuracy])",
        "The smallest value that reaches a fraction. It is exact.",
        |mut call| {
            if !call.type_of(0).is_temporal() {
                call.coerce_to_number(0)?;
            }
            let fractions = Fractions::of(&mut call, 1)?;
            let (all, then) = (fractions.all.clone(), call.with([collect(&call, call.arguments[0].clone(), &[])?]));
            let found = rows!(then.comparing()?; pool; |items: Items| {
                let sorted = items.sorted_by_key(|item| pool.key(*item)).collect_vec();
                let at = |fraction: &f64| sorted[rank(sorted.len(), *fraction)];
                (!sorted.is_empty()).then(|| List(all.iter().map(at).collect_vec()))
            })?;
            fractions.finish(call.context, found)
        },
    ),
    define("skewness(x)", "The skewness of a population.", |call| {
        moment(call, |n, [m2, m3, _]| n.sqrt() * m3 / (m2 * m2 * m2).sqrt())
    }),
    define("kurtosis(x)", "The excess kurtosis of a population.", |call| {
        moment(call, |n, [m2, _, m4]| n * m4 / (m2 * m2) - 3.0)
    }),
];

/// Never NULL, and with no NULL in it.
fn collect(call: &Call, value: Typed, order: &[SortKey]) -> Result<Typed> {
    if call.clauses.is_distinct && contains(&value.data_type, is_sketch) {
        return plan_err!("Values of type {} cannot be compared, in {}", types::name(&value.data_type), call.name);
    }
    let returns = types::list(value.data_type.clone());
    let mut all = call.aggregate(array_agg_udaf(), value, returns);
    if let Expr::AggregateFunction(inner) = &mut all.expr {
        inner.params.order_by = order.iter().map(SortKey::to_sort).collect();
    }
    rows!(call.with([all]); pool; |items: Option<Items>| {
        List(items.into_iter().flatten().filter(|item| !pool.is_null(*item)))
    })
}

fn join(mut call: Call) -> Result<Typed> {
    let (context, is_binary) = (call.context, *call.type_of(0) == BINARY);
    let is_distinct = std::mem::take(&mut call.clauses.is_distinct);
    let separator = Typed::literal(call.constant_text(1)?.unwrap_or_default());
    call.coerce(0, &STRING)?;
    let all = collect(&call, call.arguments[0].clone(), &call.within_group())?;
    let all = if is_distinct { context.call("array_distinct", [all])? } else { all };
    let present = rows!(call.with([all]); pool; |items: Items| (!items.is_empty()).then_some(List(items)))?;
    context.cast(context.call("array_join", [present, separator])?, if is_binary { &BINARY } else { &STRING })
}

fn mode(mut call: Call) -> Result<Typed> {
    let (value, ascending) = match (&call.within_group()[..], call.count()) {
        ([key], 0) => (key.value.clone(), key.ascending),
        ([], 1..) => (call.take(0), true),
        _ => return plan_err!("mode takes one value, as its argument or in WITHIN GROUP"),
    };
    call.note(&ascending);
    rows!(call.with([collect(&call, value, &[])?]).comparing()?; pool; |items: Items| {
        let runs = items.sorted_by_key(|item| pool.key(*item)).dedup_by_with_count(|a, b| pool.key(*a) == pool.key(*b));
        runs.reduce(|best, next| if next.0 > best.0 || (next.0 == best.0 && !ascending) { next } else { best })
            .map(|best| best.1)
    })
}

struct Fractions {
    all: Vec<f64>,
    is_array: bool,
}

impl Fractions {
    fn of(call: &mut Call, position: usize) -> Result<Self> {
        let is_array = matches!(call.type_of(position), DataType::List(_));
        let values = match call.constant(position, &if is_array { types::list(DOUBLE) } else { DOUBLE })? {
            ScalarValue::List(list) => list.values().clone(),
            single => single.to_array()?,
        };
        let all = values
            .as_primitive::<Float64Type>()
            .iter()
            .map(|x| x.filter(|x| (0.0..=1.0).contains(x)))
            .collect::<Option<_>>();
        Ok(Self {
            is_array,
            all: all.ok_or_else(|| plan_datafusion_err!("The fractions of {} must be from 0 to 1", call.name))?,
        })
    }

    /// `results` has an item for each fraction.
    fn finish(&self, context: &crate::Context, results: Typed) -> Result<Typed> {
        if self.is_array { Ok(results) } else { context.call("get", [results, Typed::literal(0)]) }
    }
}

fn rank(count: usize, fraction: f64) -> usize {
    ((fraction * count as f64).ceil() as usize).clamp(1, count) - 1
}

fn interpolated(sorted: &[f64], fraction: f64) -> f64 {
    let position = (sorted.len() - 1) as f64 * fraction;
    let (low, high) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    if low == high { low } else { (position.ceil() - position) * low + (position - position.floor()) * high }
}

fn ordered(mut call: Call, pick: fn(&[f64], f64) -> f64) -> Result<Typed> {
    let Ok([key]) = <[SortKey; 1]>::try_from(call.within_group()) else {
        return plan_err!("{} needs WITHIN GROUP (ORDER BY ...) with one value", call.name);
    };
    let (context, fractions) = (call.context, Fractions::of(&mut call, 0)?);
    let call = call.keep(0);
    if key.ascending {
        return percentile(call, key.value, fractions, pick);
    }
    let negated = percentile(call, context.call("*", [key.value, Typed::literal(-1.0)])?, fractions, pick)?;
    context.call("negative", [negated])
}

/// The call's one argument, if it has one left, is how often each value counts.
fn percentile(call: Call, value: Typed, fractions: Fractions, pick: fn(&[f64], f64) -> f64) -> Result<Typed> {
    let (own, each) = (value.data_type.clone(), call.with([value]));
    let amount = match own {
        YEAR_MONTH => rows!(each; |months: Months| f64::from(months.0)),
        DAY_TIME | WHOLE_DAYS => rows!(each; |span: Span| span.0 as f64),
        _ => rows!(each; |x: f64| x),
    };
    let all = fractions.all.clone();
    let amounts = match call.arguments.first() {
        None => collect(&call, amount?, &[])?,
        Some(frequency) => {
            let repeated = collect(&call, call.context.call("array_repeat", [amount?, frequency.clone()])?, &[])?;
            call.context.call("array_compact", [call.context.call("flatten", [repeated])?])?
        }
    };
    let results = call.with([amounts]).kernel(move |batch| {
        let picks = |sorted: &[f64]| all.iter().map(|fraction| pick(sorted, *fraction)).collect_vec();
        match own {
            YEAR_MONTH => each_group(batch, |sorted| List(picks(sorted).into_iter().map(|x| Months(x as i32)))),
            DAY_TIME | WHOLE_DAYS => {
                each_group(batch, |sorted| List(picks(sorted).into_iter().map(|x| Span(x as i64))))
            }
            _ => each_group(batch, |sorted| List(picks(sorted))),
        }
    });
    fractions.finish(call.context, results?)
}

/// `compute` is given each group's doubles in order. A group with none is NULL.
fn each_group<T: Output>(batch: &Batch, compute: impl Fn(&[f64]) -> T) -> Result<ArrayRef> {
    let groups = batch.column(0)?;
    let results = groups.as_list::<i32>().iter().map(|group| {
        let mut values = group.filter(|group| !group.is_empty())?.as_primitive::<Float64Type>().values().to_vec();
        values.sort_unstable_by(f64::total_cmp);
        Some(compute(&values))
    });
    T::collect(results.map(Ok), batch.returns)
}

/// `compute` is given the count, and the sums of the deviations to the powers 2, 3 and 4.
fn moment(mut call: Call, compute: fn(f64, [f64; 3]) -> f64) -> Result<Typed> {
    call.coerce(0, &DOUBLE)?;
    call.with([collect(&call, call.arguments[0].clone(), &[])?]).kernel(move |batch| {
        each_group(batch, |sorted| {
            let count = sorted.len() as f64;
            let mean = sorted.iter().sum::<f64>() / count;
            let sums = [2, 3, 4].map(|power| sorted.iter().map(|x| (x - mean).powi(power)).sum());
            (sorted.first() != sorted.last()).then(|| compute(count, sums))
        })
    })
}
