//! OVER clauses.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, when,
};
use itertools::Itertools;
use skep_functions::types::{self, *};
use skep_functions::{Function, SortKey, Typed, made_exact, over_window, self_contained, wider_type};

use super::Binder;
use super::names::Env;
use super::rows::{Rows, columns_in};
use crate::Result;
use crate::ast::{self, Bound};

const UNBOUNDED: ScalarValue = ScalarValue::UInt64(None);

impl Binder<'_> {
    pub(super) fn window_call(
        &self,
        function: Function,
        call: &ast::Call,
        over: &ast::Window,
        at: usize,
        env: &Env,
    ) -> Result<Typed> {
        let Some(windows) = env.windows else {
            return self.invalid(format!("The window function {} cannot be used in {}", call.name, env.clause), at);
        };
        let env = &Env { clause: "a window", windows: None, first_aliases: &[], ..*env };
        let mut chain = vec![over];
        while let Some(name) = &chain[chain.len() - 1].base {
            match env.named_windows.iter().filter(|(known, _)| known == name).exactly_one() {
                Ok((_, base)) if chain.len() <= env.named_windows.len() => chain.push(base),
                _ => return self.invalid(format!("The window {name} must be defined once, and not by itself"), at),
            }
        }
        let (mut partition_by, mut order_by) = (Vec::new(), Vec::new());
        for window in chain.iter().rev() {
            for key in &window.partition_by {
                partition_by.push(self.key(self.expression(key, env)?, key.at)?.with_one_zero().expr);
            }
            order_by.extend(self.sort_keys(&window.order_by, env)?);
        }
        let frame = match chain.iter().find_map(|window| window.frame.as_ref()) {
            Some(frame) => self.frame(frame, &mut order_by, at)?,
            None => WindowFrame::new((!order_by.is_empty()).then_some(false)),
        };
        let filter = call.filter.as_ref().map(|filter| self.condition(filter, env)).transpose()?.map(Box::new);

        let value = self.invoke(function, call, at, env)?;
        let expr = value.expr.transform(|expr| {
            let mut inner = match expr {
                Expr::WindowFunction(inner) => *inner,
                Expr::AggregateFunction(mut inner) => {
                    inner.params.filter.clone_from(&filter);
                    over_window(inner)?
                }
                other => return Ok(Transformed::no(other)),
            };
            inner.params.partition_by.clone_from(&partition_by);
            inner.params.order_by = order_by.iter().map(SortKey::to_sort).collect();
            inner.params.window_frame = frame.clone();
            Ok(Transformed::yes(Expr::Column(self.defer(windows, &call.name, inner))))
        });
        Ok(Typed::new(expr?.data, value.data_type))
    }

    fn frame(&self, frame: &ast::Frame, order_by: &mut [SortKey], at: usize) -> Result<WindowFrame> {
        let distances = [&frame.start, &frame.end].map(|bound| match bound {
            Bound::Preceding(distance) | Bound::Following(distance) => distance.as_ref(),
            Bound::CurrentRow => None,
        });
        let mut distances = match (frame.is_range, order_by) {
            (false, _) => Result::from_iter(
                distances.iter().flatten().map(|rows| Ok((self.count(rows, "A frame")? as u64).into())),
            )?,
            (true, []) if distances.iter().all(Option::is_none) => return Ok(WindowFrame::new(None)),
            (true, _) if distances.iter().all(Option::is_none) => Vec::new(),
            (true, [key]) => self.range(&mut key.value, distances.into_iter().flatten(), at)?,
            (true, _) => return self.invalid("RANGE with a distance needs exactly one value to order by", at),
        }
        .into_iter();
        let [start, end] = [&frame.start, &frame.end].map(|bound| {
            let mut distance = |given: &Option<_>| given.as_ref().and_then(|_| distances.next()).unwrap_or(UNBOUNDED);
            match bound {
                Bound::Preceding(given) => WindowFrameBound::Preceding(distance(given)),
                Bound::CurrentRow => WindowFrameBound::CurrentRow,
                Bound::Following(given) => WindowFrameBound::Following(distance(given)),
            }
        });
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let is_backward = match (&start, &end) {
            (Following(distance), _) | (_, Preceding(distance)) if distance.is_null() => true,
            _ if start.is_unbounded() || end.is_unbounded() => false,
            (Preceding(near), Preceding(far)) | (Following(far), Following(near)) => near < far,
            (Following(_), Preceding(_) | CurrentRow) | (CurrentRow, Preceding(_)) => true,
            _ => false,
        };
        if is_backward {
            return self.invalid("A window's frame cannot end before it starts", at);
        }
        Ok(WindowFrame::new_bounds(
            if frame.is_range { WindowFrameUnits::Range } else { WindowFrameUnits::Rows },
            start,
            end,
        ))
    }

    /// Gives the key and the distances types that DataFusion can add without overflow.
    fn range<'e>(
        &self,
        key: &mut Typed,
        distances: impl Iterator<Item = &'e ast::Expr>,
        at: usize,
    ) -> Result<Vec<ScalarValue>> {
        let env = Env { clause: "a frame", ..Env::default() };
        let distances = distances.map(|distance| self.expression(distance, &env)).try_collect()?;
        let (distances, unit) = self.context.unify(distances, "a frame")?;
        let (own, unit) = match &key.data_type {
            own if own.is_numeric() && unit.is_numeric() => match wider_type(own, &unit) {
                Some(whole) if whole.is_integer() => (BIGINT, BIGINT),
                Some(LARGEINT) => (decimal(MAX_PRECISION, 0), decimal(MAX_PRECISION, 0)),
                Some(DataType::Decimal128(_, scale)) => {
                    (decimal(MAX_PRECISION, scale.into()), decimal(MAX_PRECISION, scale.into()))
                }
                _ => (DOUBLE, DOUBLE),
            },
            own if is_datetime(own) && unit == YEAR_MONTH => (TIMESTAMP, YEAR_MONTH),
            own if is_datetime(own) && is_day_time(&unit) => (TIMESTAMP, DAY_TIME),
            &DATE if unit.is_integer() => {
                *key = self.apply("unix_date", [key.clone()])?;
                (BIGINT, BIGINT)
            }
            own => {
                return self
                    .invalid(format!("RANGE cannot measure {} in {}", types::name(own), types::name(&unit)), at);
            }
        };
        *key = self.context.cast(key.clone(), &own)?;
        let constant = |distance| match self.context.cast(distance, &unit)?.constant()? {
            Some(distance) if distance >= ScalarValue::new_zero(&unit)? => Ok(distance),
            _ => self.invalid("A frame's distance must be a constant that is not negative", at),
        };
        distances.into_iter().map(constant).collect()
    }

    /// Adds the calls' columns. In a correlated subquery, each enclosing row has its own partitions.
    pub(super) fn windows(&self, rows: &mut Rows, mut calls: Vec<(Column, WindowFunction)>) -> Result<()> {
        if calls.is_empty() {
            return Ok(());
        }
        let names = calls.iter().map(|(name, _)| name.clone()).collect_vec();
        let order = std::mem::take(&mut rows.order);
        let mut inputs = Vec::new();
        for (_, WindowFunction { params, .. }) in &mut calls {
            if params.order_by.is_empty() {
                params.order_by = order.iter().map(SortKey::to_sort).collect();
            }
            inputs.extend(params.args.iter_mut().filter(|value| !is_setting(value)));
            inputs.extend(params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr)));
            inputs.extend(params.filter.as_deref_mut());
        }
        if inputs.iter().flat_map(|input| columns_in(input)).any(|column| names.contains(&column)) {
            return Err(crate::Error::Invalid("A window function cannot be given another; use a subquery".into()));
        }
        self.compute(rows, inputs)?;
        self.apply_filters(rows, &mut calls)?;
        let always = self.correlation_keys(rows)?;
        let mut steps = Vec::<(_, Vec<Expr>)>::new();
        for (name, mut call) in calls {
            let params = &mut call.params;
            params.partition_by =
                always.iter().cloned().map(Expr::Column).chain(params.partition_by.drain(..)).unique().collect();
            let argument = params.args.first().map(|argument| argument.get_type(rows.plan.schema())).transpose()?;
            let window = (params.partition_by.clone(), params.order_by.clone());
            let call = Expr::from(self_contained(made_exact(call, argument.as_ref()))).alias(name.name);
            match steps.iter_mut().find(|(known, _)| *known == window) {
                Some((_, calls)) => calls.push(call),
                None => steps.push((window, vec![call])),
            }
        }
        rows.order = order;
        steps
            .into_iter()
            .try_for_each(|(_, calls)| rows.stack(|input| Window::try_new(calls, input).map(LogicalPlan::Window)))
    }

    /// Makes NULL of the values that a FILTER leaves out, as every aggregate passes over NULL. DataFusion forgets a
    /// window's FILTER when it sends a plan.
    fn apply_filters(&self, rows: &mut Rows, calls: &mut [(Column, WindowFunction)]) -> Result<()> {
        let mut filtered = Vec::new();
        for (_, WindowFunction { params, .. }) in calls {
            let Some(filter) = params.filter.take() else { continue };
            for value in &mut params.args {
                if !value.get_type(rows.plan.schema())?.is_null() {
                    *value = when(Expr::clone(&filter), value.clone()).end()?;
                    filtered.push(value);
                }
            }
        }
        self.compute(rows, filtered)
    }
}

/// Such as the offset of `lag`, which must stay a literal.
fn is_setting(argument: &Expr) -> bool {
    matches!(argument, Expr::Literal(ScalarValue::Int64(_), _))
}
