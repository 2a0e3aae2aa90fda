//! GROUP BY, grouping sets and DISTINCT.

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, cast};
use itertools::Itertools;
use skep_functions::types::BIGINT;
use skep_functions::{SortKey, Typed};

use super::Binder;
use super::names::Env;
use super::rows::{Field, Rows, columns_in, project};
use crate::ast::{self, ExprKind};
use crate::{Error, Result};

/// What is left of 64 bits once repeated sets are numbered.
const MAX_GROUPING_KEYS: usize = 50;

#[derive(Default)]
pub struct Groups {
    /// Each distinct expression, and the column that holds it once rows are grouped.
    pub keys: Vec<(Typed, Typed)>,
    /// Places in `keys`, and the column that holds `grouping_id()`.
    sets: Option<(Vec<Vec<usize>>, Typed)>,
}

impl Groups {
    /// Whether all rows are one group, which exists even if there are none.
    pub fn is_one(&self) -> bool {
        self.keys.is_empty() && self.sets.is_none()
    }

    /// The key's column, if the value is a key.
    pub fn column_for(&self, value: &Typed) -> Option<Typed> {
        self.keys.iter().find(|(key, _)| key == value).map(|(_, column)| column.clone())
    }
}

impl Env<'_> {
    /// Replaces what GROUP BY has computed. A literal stays, since it may be a function's setting.
    pub fn grouped(&self, value: Typed) -> Typed {
        self.groups
            .filter(|_| !matches!(value.expr, Expr::Literal(..)))
            .and_then(|groups| groups.column_for(&value))
            .unwrap_or(value)
    }
}

impl Binder<'_> {
    /// `outputs` is the select list, bound as if nothing were grouped. `computed` stands for its aggregates and
    /// windows.
    pub(super) fn groups(
        &self,
        clause: &ast::GroupBy,
        outputs: &[Field],
        computed: &[Column],
        env: &Env,
    ) -> Result<Groups> {
        let is_computed = |value: &Typed| self.reads(&value.expr).iter().any(|column| computed.contains(column));
        let values = match &clause.keys[..] {
            [all] if all.is_word("all") && env.fields.iter().all(|field| field.name != "all") => outputs
                .iter()
                .filter(|field| !is_computed(&field.value))
                .map(|field| self.key(field.value.clone(), all.at))
                .collect(),
            keys => Result::<Vec<_>>::from_iter(keys.iter().map(|key| match self.by_position(key, outputs, env)? {
                value if is_computed(&value) => self.invalid("GROUP BY cannot name an aggregate or a window", key.at),
                value => self.key(value, key.at),
            })),
        };
        let values = values?;
        let mut groups = self.plain_groups(values.clone());
        if let Some(sets) = &clause.sets {
            if groups.keys.len() > MAX_GROUPING_KEYS {
                return Err(Error::Invalid(format!(
                    "Grouping sets have more than the limit of {MAX_GROUPING_KEYS} keys"
                )));
            }
            let place = |written: &usize| groups.keys.iter().position(|(key, _)| *key == values[*written]);
            let sets = sets.iter().map(|set| set.iter().filter_map(place).unique().collect()).collect();
            groups.sets = Some((sets, self.placeholder("grouping_id", &BIGINT)));
        }
        Ok(groups)
    }

    pub(super) fn plain_groups(&self, keys: Vec<Typed>) -> Groups {
        let with_column = |key: Typed| match &key.expr {
            Expr::Column(column) if !self.is_enclosing(column) && !self.is_subquery(column) => (key.clone(), key),
            _ => (key.clone(), self.placeholder("key", &key.data_type)),
        };
        Groups { keys: keys.into_iter().unique().map(with_column).collect(), sets: None }
    }

    /// An expression, where a whole number stands for that column of the select list.
    pub(super) fn by_position(&self, expr: &ast::Expr, outputs: &[Field], env: &Env) -> Result<Typed> {
        let ExprKind::Literal(ScalarValue::Int32(Some(number))) = expr.kind else { return self.expression(expr, env) };
        match outputs.get((number as usize).wrapping_sub(1)) {
            Some(field) => Ok(field.value.clone()),
            None => {
                self.invalid(format!("{} {number} is not a position from 1 to {}", env.clause, outputs.len()), expr.at)
            }
        }
    }

    pub(super) fn grouping(&self, call: &ast::Call, at: usize, env: &Env) -> Result<Typed> {
        match &call.arguments[..] {
            columns if call.name == "grouping_id" => self.grouping_id(columns, env, at),
            columns @ [_] => Ok(self.context.cast(self.grouping_id(columns, env, at)?, &DataType::Int8)?),
            _ => self.invalid("grouping takes one column", at),
        }
    }

    /// A bit for each of the columns, or for each key if there are none.
    pub(super) fn grouping_id(&self, columns: &[ast::Expr], env: &Env, at: usize) -> Result<Typed> {
        let Some(Groups { keys, sets: Some((_, id)) }) = env.groups else {
            // The select list is bound once before its groups are known.
            return match env.aggregates.filter(|_| env.groups.is_none() && env.only.is_none()) {
                Some(_) => Ok(Typed::column(Column::from_name(UNGROUPED), BIGINT)),
                None => self.invalid("grouping and grouping_id need GROUPING SETS, CUBE or ROLLUP", at),
            };
        };
        let bit = |column: &ast::Expr| {
            let value = self.expression(column, env)?;
            match keys.iter().rev().position(|(key, own)| [key, own].contains(&&value)) {
                Some(place) => self.bit(id, place),
                None => self.invalid("grouping and grouping_id take only what GROUP BY names", column.at),
            }
        };
        if columns.is_empty() { Ok(id.clone()) } else { self.number_of(columns.iter().map(bit)) }
    }

    fn bit(&self, number: &Typed, place: usize) -> Result<Typed> {
        self.apply("&", [self.apply(">>", [number.clone(), Typed::literal(place as i32)])?, Typed::literal(1_i64)])
    }

    fn number_of(&self, mut bits: impl Iterator<Item = Result<Typed>>) -> Result<Typed> {
        bits.try_fold(Typed::literal(0_i64), |number, bit| {
            self.apply("+", [self.apply("*", [number, Typed::literal(2)])?, bit?])
        })
    }

    /// Leaves the keys' columns and those of the calls. In a correlated subquery, each enclosing row has its own
    /// groups.
    pub(super) fn aggregate(
        &self,
        rows: &mut Rows,
        groups: &Groups,
        calls: Vec<(Column, AggregateFunction)>,
    ) -> Result<()> {
        // Over no rows, Spark has no group even for the empty set.
        let (size, counting) = self.aggregate_of("count", Typed::literal(1_i64))?;
        let (names, mut calls): (Vec<_>, Vec<_>) =
            calls.into_iter().chain(groups.sets.as_ref().map(|_| counting)).unzip();
        let order = std::mem::take(&mut rows.order);
        for AggregateFunction { func, params } in &mut calls {
            if ["array_agg", "first_value", "last_value"].contains(&func.name())
                && params.order_by.is_empty()
                && !params.distinct
            {
                params.order_by = order.iter().map(SortKey::to_sort).collect();
            }
        }
        let mut keys = groups.keys.iter().map(|(key, _)| key.expr.clone()).collect_vec();
        let inputs = calls.iter_mut().flat_map(|AggregateFunction { func, params }| {
            let arguments = params
                .args
                .iter_mut()
                .filter(|argument| func.name() != "count" || !matches!(argument, Expr::Literal(..)));
            arguments.chain(params.filter.as_deref_mut()).chain(params.order_by.iter_mut().map(|key| &mut key.expr))
        });
        self.compute(rows, keys.iter_mut().chain(inputs))?;
        let own = groups.keys.iter().flat_map(|(_, column)| columns_in(&column.expr)).collect_vec();
        rows.add_columns(own.iter().cloned().zip(keys).filter(|(column, _)| !rows.has(column)).collect_vec())?;
        // DataFusion puts `-0.0` in the group of `0.0`, but not inside an array or a struct.
        let nested = groups.keys.iter().zip(&own).filter(|((key, _), _)| key.data_type.is_nested());
        rows.replace_columns(nested.map(|((_, key), column)| (column.clone(), key.clone().with_one_zero().expr)))?;
        // It also takes what it knows of a key to hold for the groups, although a set that lacks the key makes it NULL.
        let nullable = groups.keys.iter().zip(&own).filter(|_| groups.sets.is_some());
        rows.replace_columns(nullable.map(|((_, key), column)| (column.clone(), key.clone().opaque().expr)))?;

        let always = self.correlation_keys(rows)?;
        let with_always =
            |keys: Vec<Column>| always.iter().cloned().chain(keys).unique().map(Expr::Column).collect_vec();
        let group_by = match &groups.sets {
            Some((sets, _)) if sets.iter().any(|set| !set.is_empty()) || !always.is_empty() => {
                let sets = sets.iter().map(|set| with_always(set.iter().map(|place| own[*place].clone()).collect()));
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))]
            }
            Some((sets, _)) if sets.len() > 1 => {
                return Err(Error::Unsupported("several grouping sets that are all empty".into()));
            }
            Some(_) => Vec::new(),
            None => with_always(own.clone()),
        };
        if group_by.is_empty() && calls.is_empty() {
            rows.plan = super::from::one_row();
        } else {
            let calls = calls.into_iter().map(Expr::AggregateFunction).collect_vec();
            let distinct = calls.iter().unique().cloned().collect_vec();
            rows.stack(|input| Aggregate::try_new(input, group_by, distinct.clone()).map(LogicalPlan::Aggregate))?;
            let mut outputs = rows.plan.schema().columns().into_iter().map(Expr::Column).collect_vec();
            let results = outputs.split_off(outputs.len() - distinct.len());
            let result_of =
                |call: &Expr| distinct.iter().position(|known| known == call).map(|place| results[place].clone());
            outputs.extend(calls.iter().filter_map(result_of).zip(names).map(|(result, name)| result.alias(name.name)));
            rows.plan = project(std::mem::take(&mut rows.plan), outputs)?;
        }
        let Some((_, id)) = &groups.sets else { return Ok(()) };
        self.number_sets(rows, &groups.keys, id)?;
        self.filter(rows, self.apply(">", [size, Typed::literal(0)])?.expr)
    }

    /// DataFusion numbers the sets by its own order of keys, and lacks a key that is in no set.
    fn number_sets(&self, rows: &mut Rows, keys: &[(Typed, Typed)], id: &Typed) -> Result<()> {
        let columns = rows.plan.schema().columns();
        let count = columns.iter().position(|column| column.name == Aggregate::INTERNAL_GROUPING_ID).unwrap_or(0);
        let (mut bits, mut added) = (Vec::new(), Vec::new());
        for (_, key) in keys {
            bits.push(match columns[..count].iter().rev().position(|column| key.expr.try_as_col() == Some(column)) {
                Some(place) => self.bit(&Typed::new(cast(Expr::Column(columns[count].clone()), BIGINT), BIGINT), place),
                None => {
                    added.extend(columns_in(&key.expr).into_iter().zip([Typed::null(&key.data_type)?.expr]));
                    Ok(Typed::literal(1_i64))
                }
            });
        }
        added.extend(columns_in(&id.expr).into_iter().zip([self.number_of(bits.into_iter())?.expr]));
        let kept =
            columns.into_iter().filter(|column| column.name != Aggregate::INTERNAL_GROUPING_ID).map(Expr::Column);
        let outputs = kept.chain(added.into_iter().map(|(column, expr)| expr.alias(column.name))).collect();
        rows.plan = project(std::mem::take(&mut rows.plan), outputs)?;
        Ok(())
    }

    /// A call of the planner's own, of a function that is one of DataFusion's aggregates as it is. Gives its value too.
    pub(super) fn aggregate_of(&self, function: &str, argument: Typed) -> Result<(Typed, (Column, AggregateFunction))> {
        let (Typed { expr, data_type }, column) = (self.apply(function, [argument])?, self.column(function));
        let Expr::AggregateFunction(call) = expr else {
            return Err(internal_datafusion_err!("{function} is composed").into());
        };
        Ok((Typed::column(column.clone(), data_type), (column, call)))
    }

    pub(super) fn distinct(&self, rows: &mut Rows, at: usize) -> Result<()> {
        let keys = rows.values().into_iter().map(|value| self.key(value, at)).try_collect()?;
        self.aggregate(rows, &self.plain_groups(keys), Vec::new())
    }
}

/// Stands for `grouping_id()` where there are no groups yet. No plan ever has this column.
pub const UNGROUPED: &str = "grouping_id()";
