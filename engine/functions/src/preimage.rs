//! Turns a comparison of a cast column with a constant into one of the column itself, by which a scan can prune.
//!
//! A cast that keeps the order of its values passes the constant at one point. That point is found by bisection with
//! the comparison itself, so no rule of rounding is written a second time here.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, i256};
use chrono::NaiveDate;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};

use crate::cast::is_plain_widening;
use crate::exact::power_of_ten;
use crate::kernel::Finished;
use crate::recipe::{Origin, Tool};
use crate::types::{DATE, LARGEINT, STRING, is_datetime, is_timestamp};
use crate::{Cast, Days, Zone, compile};

/// In one term of a condition. Each costs a bisection, and may become a range that every row is tested against.
const MAX_CONSTANTS: usize = 16;

type Types<'a> = &'a dyn Fn(&Column) -> Option<DataType>;

/// A condition that is true for the same rows. `type_of` knows its columns.
///
/// Nothing under a NOT is changed. That would prune little, and DataFusion merges two lists on one column in a way that
/// confuses NULL with false.
pub fn on_bare_columns(condition: Expr, type_of: Types) -> Result<Transformed<Expr>> {
    condition.transform_down(|term| match term {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => Ok(Transformed::no(term)),
        _ => {
            let bare = (constants_in(&term, type_of) <= MAX_CONSTANTS).then(|| rewritten(&term, type_of)).flatten();
            let is_changed = bare.is_some();
            Ok(Transformed::new(bare.unwrap_or(term), is_changed, TreeNodeRecursion::Jump))
        }
    })
}

/// Those that a bisection might be run for.
fn constants_in(test: &Expr, type_of: Types) -> usize {
    let is_searched = |side| Step::of(side, type_of).is_some_and(|step| step.to != STRING);
    match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            constants_in(left, type_of) + constants_in(right, type_of)
        }
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => (is_searched(left) || is_searched(right)).into(),
        Expr::InList(test) if is_searched(&test.expr) => test.list.len(),
        _ => 0,
    }
}

/// With as many steps taken off as can be. `None` if that is none.
fn rewritten(test: &Expr, type_of: Types) -> Option<Expr> {
    let nearer = match test {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let [new_left, new_right] = [left, right].map(|side| rewritten(side, type_of));
            let either = |new: Option<Expr>, old: &Expr| new.unwrap_or_else(|| old.clone());
            let is_changed = new_left.is_some() || new_right.is_some();
            return is_changed.then(|| binary_expr(either(new_left, left), *op, either(new_right, right)));
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (left.as_literal(), right.as_literal()) {
            (None, Some(constant)) => Step::of(left, type_of)?.compared(*op, constant),
            (Some(constant), None) => Step::of(right, type_of)?.compared(op.swap()?, constant),
            _ => None,
        },
        Expr::InList(InList { expr, list, negated: false }) => Step::of(expr, type_of)?.listed(list),
        _ => None,
    }?;
    Some(rewritten(&nearer, type_of).unwrap_or(nearer))
}

/// A cast or `year`, of a column or of another step.
struct Step<'a> {
    call: &'a Expr,
    operand: &'a Expr,
    from: DataType,
    to: DataType,
    /// `None` for DataFusion's own cast, and for `year`.
    cast: Option<Cast>,
}

impl<'a> Step<'a> {
    fn of(call: &'a Expr, type_of: Types) -> Option<Self> {
        let (operand, to, cast) = match call {
            Expr::Cast(cast) => (&*cast.expr, cast.field.data_type().clone(), None),
            Expr::ScalarFunction(function) => {
                let cast = match Finished::inside(&function.func)? {
                    Finished { origin: Origin::Tool(Tool::Cast(cast)), .. } => Some(*cast),
                    other if other.kernel_name() == "year" => None,
                    _ => return None,
                };
                (function.args.first()?, function.func.return_type(&[]).ok()?, cast)
            }
            _ => return None,
        };
        let from = match operand {
            Expr::Column(column) => type_of(column)?,
            inner => Self::of(inner, type_of)?.to,
        };
        Some(Self { call, operand, from, to, cast })
    }

    fn listed(&self, constants: &[Expr]) -> Option<Expr> {
        if self.to == STRING {
            let values = constants.iter().map(|text| self.value_written(text.as_literal()?).map(lit));
            return Some(self.operand.clone().in_list(values.collect::<Option<_>>()?, false));
        }
        let tests = constants.iter().map(|constant| self.compared(Operator::Eq, constant.as_literal()?));
        disjunction(tests.collect::<Option<Vec<_>>>()?)
    }

    fn compared(&self, operator: Operator, constant: &ScalarValue) -> Option<Expr> {
        let operand = || self.operand.clone();
        if self.to == STRING && operator == Operator::Eq {
            return Some(operand().eq(lit(self.value_written(constant)?)));
        }
        let line = Line::of(&self.from).filter(|_| self.keeps_order_around(constant))?;
        let first = |operator| self.first_that(operator, constant, &line);
        let from = |place| line.test(operand(), place, [Operator::GtEq, Operator::Gt]);
        let below = |place| line.test(operand(), place, [Operator::Lt, Operator::LtEq]);
        match operator {
            Operator::GtEq | Operator::Gt => from(first(operator)?),
            Operator::Lt => below(first(Operator::GtEq)?),
            Operator::LtEq => below(first(Operator::Gt)?),
            Operator::Eq | Operator::IsNotDistinctFrom => match (first(Operator::GtEq)?, first(Operator::Gt)?) {
                (Some(start), Some(end)) if start + 1 == end => Some(operand().eq(lit(line.value(start)?))),
                (start, end) => Some(from(start)?.and(below(end)?)),
            },
            _ => None,
        }
    }

    /// Whether no value that gives less than the constant follows one that does not, and likewise for more.
    fn keeps_order_around(&self, constant: &ScalarValue) -> bool {
        let Self { from, to, .. } = self;
        match (self.call, self.cast, constant) {
            _ if constant.is_null() => false,
            (.., ScalarValue::Float32(Some(number))) if number.is_nan() => false,
            (.., ScalarValue::Float64(Some(number))) if number.is_nan() => false,
            (Expr::Cast(_), ..) => is_plain_widening(from, to),
            (_, None, _) => *from == DATE,
            (_, Some(Cast { zone, .. }), ScalarValue::Date32(Some(day))) if is_timestamp(from) => {
                [0, 1].into_iter().all(|later| begins_once(zone, Days(day.saturating_add(later))))
            }
            // A cast to an integer wraps.
            _ => from.is_numeric() && (to.is_floating() || to.is_decimal()) || is_datetime(from) && is_datetime(to),
        }
    }

    /// The place of the least value whose result is `operator constant`, or within the `Some`, `None` if there is none.
    fn first_that(&self, operator: Operator, constant: &ScalarValue, line: &Line) -> Option<Option<i128>> {
        let schema = Arc::new(Schema::new(vec![Field::new("operand", self.from.clone(), true)]));
        let call = self.call.clone().map_children(|_| Ok(Transformed::yes(Expr::Column("operand".into())))).ok()?;
        let test = compile(&binary_expr(call.data, operator, lit(constant.clone())), Arc::clone(&schema)).ok()?;
        // A cast that overflows gives NULL or fails at one of the ends, and is then left as it is.
        let holds = |place| {
            let row = RecordBatch::try_new(Arc::clone(&schema), vec![line.value(place)?.to_array().ok()?]).ok()?;
            let outcome = test.evaluate(&row).ok()?.into_array(1).ok()?;
            outcome.is_valid(0).then(|| outcome.as_boolean().value(0))
        };
        let (mut fails, mut passes) = (line.first, line.last);
        match (holds(fails)?, holds(passes)?) {
            (true, _) => return Some(Some(line.first)),
            (_, false) => return Some(None),
            _ => {}
        }
        while fails + 1 < passes {
            let middle = fails.midpoint(passes);
            *if holds(middle)? { &mut passes } else { &mut fails } = middle;
        }
        Some(Some(passes))
    }

    /// The one value that is cast to this text. Spark compares as text in `day IN ('2024-01-01', '2024-01-02')`.
    fn value_written(&self, text: &ScalarValue) -> Option<ScalarValue> {
        let is_one_to_one = self.from.is_integer() || self.from.is_decimal() || self.from == DATE;
        let cast = self.cast.filter(|_| is_one_to_one && !text.is_null())?;
        let value = cast.apply(&text.to_array().ok()?, &self.from).ok()?;
        let written = ScalarValue::try_from_array(&cast.apply(&value, &STRING).ok()?, 0).ok()?;
        ScalarValue::try_from_array(&value, 0).ok().filter(|_| written == *text)
    }
}

/// Clocks that go back across midnight return to the day before.
fn begins_once(zone: Zone, day: Days) -> bool {
    day.date().is_ok_and(|date| !zone.comes_twice(date.into()))
}

/// A type's values in their order, each at a whole number.
struct Line<'a> {
    data_type: &'a DataType,
    first: i128,
    last: i128,
}

impl<'a> Line<'a> {
    fn of(data_type: &'a DataType) -> Option<Self> {
        let (first, last) = match *data_type {
            DataType::Int8 => (i8::MIN.into(), i8::MAX.into()),
            DataType::Int16 => (i16::MIN.into(), i16::MAX.into()),
            DataType::Int32 => (i32::MIN.into(), i32::MAX.into()),
            DataType::Int64 | DataType::Timestamp(..) => (i64::MIN.into(), i64::MAX.into()),
            LARGEINT => (i128::MIN, i128::MAX),
            DataType::Decimal128(precision, _) => power_of_ten(precision.into()).map(|past| (1 - past, past - 1))?,
            // NaN lies beyond the last, and compares with a number as all that is there does.
            DataType::Float32 => (-i128::from(f32::INFINITY.to_bits()), f32::INFINITY.to_bits().into()),
            DATE => (Days::of(NaiveDate::MIN).0.into(), Days::of(NaiveDate::MAX).0.into()),
            _ => return None,
        };
        Some(Self { data_type, first, last })
    }

    fn value(&self, place: i128) -> Option<ScalarValue> {
        Some(match self.data_type {
            &LARGEINT => ScalarValue::Decimal256(Some(i256::from_i128(place)), 39, 0),
            DataType::Decimal128(precision, scale) => ScalarValue::Decimal128(Some(place), *precision, *scale),
            DataType::Float32 => f32::from_bits(place.unsigned_abs() as u32).copysign(place as f32).into(),
            DataType::Timestamp(_, zone) => ScalarValue::TimestampMicrosecond(Some(place as i64), zone.clone()),
            &DATE => ScalarValue::Date32(Some(place as i32)),
            whole => ScalarValue::from(place as i64).cast_to(whole).ok()?,
        })
    }

    /// Compares with the value at a place by the first operator, or with no place, with the last value by the second.
    fn test(&self, operand: Expr, place: Option<i128>, [at_place, at_last]: [Operator; 2]) -> Option<Expr> {
        let (operator, place) = place.map_or((at_last, self.last), |place| (at_place, place));
        Some(binary_expr(operand, operator, lit(self.value(place)?)))
    }
}
