//! Computes an aggregate of the query's from the aggregates that a view has stored for smaller groups.
//!
//! A plan has DataFusion's aggregate calls, and a view stores the expressions around them that SQL's functions stand
//! for. So a stored value is found by building the function's expression and looking that up.

use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use skep_functions::Typed;
use skep_functions::types::{BIGINT, DOUBLE, LARGEINT};

use super::Extent;
use super::matching::Match;
use super::steps::{calls_in, replaced};

/// The aggregates to which a repeated value makes no difference, and which can take their own results.
const IDEMPOTENT: [&str; 7] = ["min", "max", "bool_and", "bool_or", "bitmap_union", "bitmap_intersect", "hll_union"];

impl Match<'_> {
    /// An expression of calls over `rows`, with the type and the value of `call`.
    pub fn rolled_up(&self, call: &AggregateFunction, rows: &DFSchema) -> Option<Expr> {
        let value = self.merged(call).or_else(|| self.filtered_by_keys(call)).or_else(|| self.of_keys(call))?;
        let wanted = self.query.type_of(&Expr::AggregateFunction(call.clone()))?;
        Some(if value.get_type(rows).ok()? == wanted { value } else { cast(value, wanted) })
    }

    /// For a FILTER that keeps or drops the view's groups whole. A count of a key is such a count of rows.
    fn filtered_by_keys(&self, call: &AggregateFunction) -> Option<Expr> {
        let mut plain = call.clone();
        let mut terms = Vec::from_iter(plain.params.filter.take().map(|filter| *filter));
        if let ("count", false, [value]) = (call.func.name(), call.params.distinct, &mut plain.params.args[..])
            && self.computed(value).is_some()
        {
            terms.push(std::mem::replace(value, Typed::literal(1_i64).expr).is_not_null());
        }
        let filter = self.computed(&terms.into_iter().reduce(Expr::and)?)?;
        with_filter(&self.merged(&plain)?, Some(&filter))
    }

    /// For an aggregate of the view's keys, or of other tables, that does not ask how many rows a group had.
    fn of_keys(&self, call: &AggregateFunction) -> Option<Expr> {
        let has_keys = self.grouping.as_ref().is_some_and(|grouping| !grouping.keys.is_empty());
        (has_keys && (call.params.distinct || IDEMPOTENT.contains(&call.func.name()))).then(|| self.over_rows(call))?
    }

    fn merged(&self, call: &AggregateFunction) -> Option<Expr> {
        let ([argument], filter) = (&call.params.args[..], call.params.filter.as_deref()) else { return None };
        match (call.func.name(), call.params.distinct) {
            ("count", false) => {
                self.call("zeroifnull", self.call("sum", self.count(argument, filter)?)?).map(|n| n.expr)
            }
            ("count", true) => self.distinct_count(argument, filter),
            ("avg", false) => self.average(argument, filter),
            (name @ ("sum" | "min" | "max"), false) => self.again(name, call),
            (name, false) if IDEMPOTENT.contains(&name) => {
                let stored = self.column(&Expr::AggregateFunction(call.clone()))?;
                Some(self.call(name, stored)?.expr)
            }
            _ => None,
        }
    }

    /// The sum of sums, or the extreme of extremes.
    fn again(&self, name: &str, call: &AggregateFunction) -> Option<Expr> {
        // The function may have cast or encoded what it was given, in up to two steps.
        let given = std::iter::successors(call.params.args.first(), |value| match value {
            Expr::Cast(cast) => Some(&cast.expr),
            Expr::ScalarFunction(function) => function.args.first(),
            _ => None,
        });
        let whole = given.take(3).filter_map(|value| self.spelled(name, value, call.params.filter.as_deref()));
        let (whole, stored) = whole
            .filter(|whole| calls_in(whole) == std::slice::from_ref(call))
            .find_map(|whole| self.column(&whole).map(|stored| (whole, stored)))?;
        // Such a sum is stored as NULL if it has overflowed, and the next sum would pass over it.
        let is_narrowed =
            name == "sum" && stored.data_type.is_decimal() && !matches!(whole, Expr::AggregateFunction(_));
        if is_narrowed && self.stored_extent(&stored)?.has_nulls {
            return None;
        }
        calls_in(&self.call(name, stored)?.expr).pop().map(Expr::AggregateFunction)
    }

    /// The column that counts a value. That of all rows will do, if it is never NULL.
    fn count(&self, value: &Expr, filter: Option<&Expr>) -> Option<Typed> {
        self.find("count", value, filter).or_else(|| self.find("count", uncast(value), filter)).or_else(|| {
            let of_rows = self.find("count", &Typed::literal(1_i64).expr, filter)?;
            let (leaf, extent) = self.extent(uncast(value))?;
            (self.query.joins.leaves.contains(&leaf) && !extent.has_nulls).then_some(of_rows)
        })
    }

    /// Only whole numbers go into a bitmap one to one: `'1'` and `'01'` would be one element.
    fn distinct_count(&self, value: &Expr, filter: Option<&Expr>) -> Option<Expr> {
        let value = self.typed(value).filter(|value| value.data_type.is_integer() || value.data_type == LARGEINT)?;
        let united = self.find("bitmap_union", &self.call("to_bitmap", value.clone())?.expr, filter);
        Some(self.call("bitmap_union_count", united.or_else(|| self.find("bitmap_agg", &value.expr, filter))?)?.expr)
    }

    /// Of doubles. The average of decimals is a sum and a count in the plan already.
    fn average(&self, value: &Expr, filter: Option<&Expr>) -> Option<Expr> {
        let count = self.count(value, filter)?;
        let total = self.find("sum", value, filter).or_else(|| {
            let (value, total) = (uncast(value), self.find("sum", uncast(value), filter)?);
            (self.query.type_of(value)? != BIGINT || self.cannot_wrap(value, &count)?).then_some(total)
        })?;
        let sum = |stored| Some(self.call("sum", self.tools.functions.cast(stored, &DOUBLE).ok()?)?.expr);
        Some(sum(total)? / sum(count)?)
    }

    /// A sum of BIGINTs wraps, where their average does not.
    fn cannot_wrap(&self, value: &Expr, count: &Typed) -> Option<bool> {
        let (_, extent) = self.extent(value)?;
        let rows = if self.covered.len() == 1 { extent.rows } else { self.stored_extent(count)?.size? };
        Some(i64::try_from(extent.size?.checked_mul(rows)?).is_ok())
    }

    /// Of a column of one of the view's tables, with the place of that leaf.
    fn extent(&self, value: &Expr) -> Option<(usize, Extent)> {
        let (leaf, place) = self.query.origin(value.try_as_col()?).filter(|(leaf, _)| self.covered.contains(leaf))?;
        Some((leaf, (self.tools.extents)(self.query.leaves[leaf].table()?, place)?))
    }

    /// Nothing is known of the rows that are computed for stale partitions.
    fn stored_extent(&self, stored: &Typed) -> Option<Extent> {
        let place = self.scan.schema().index_of_column(stored.expr.try_as_col()?).ok()?;
        self.view.rest.is_none().then(|| (self.tools.extents)(&self.view.stored, place))?
    }

    /// The column in which the view stores `name(value) FILTER (WHERE filter)`.
    fn find(&self, name: &str, value: &Expr, filter: Option<&Expr>) -> Option<Typed> {
        self.column(&self.spelled(name, value, filter)?)
    }

    fn spelled(&self, name: &str, value: &Expr, filter: Option<&Expr>) -> Option<Expr> {
        self.equals.normal(&with_filter(&self.call(name, self.typed(value)?)?.expr, filter)?)
    }

    fn column(&self, output: &Expr) -> Option<Typed> {
        let column = self.stored.get(output)?;
        Some(Typed::new(column.clone(), column.get_type(self.scan.schema()).ok()?))
    }

    fn typed(&self, value: &Expr) -> Option<Typed> {
        Some(Typed::new(value.clone(), self.query.type_of(value)?))
    }

    fn call(&self, name: &str, argument: Typed) -> Option<Typed> {
        self.tools.functions.call(name, [argument]).ok()
    }
}

/// Without the cast by which `avg` makes a DOUBLE of a smaller number.
fn uncast(value: &Expr) -> &Expr {
    match value {
        Expr::Cast(cast) if *cast.field.data_type() == DOUBLE => &cast.expr,
        other => other,
    }
}

fn with_filter(expr: &Expr, filter: Option<&Expr>) -> Option<Expr> {
    replaced(expr, |part| {
        let Expr::AggregateFunction(call) = part else { return None };
        let mut call = call.clone();
        call.params.filter = filter.cloned().map(Box::new);
        Some(Expr::AggregateFunction(call))
    })
}
