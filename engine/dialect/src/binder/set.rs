//! UNION, INTERSECT and EXCEPT. The last two count each row on both sides, which also gives ALL its meaning.

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, Union};
use itertools::Itertools;
use skep_functions::types::BIGINT;
use skep_functions::{Typed, common_type, record};

use super::Binder;
use super::names::Env;
use super::reshape::Generator;
use super::rows::{Field, Rows, columns_in, project};
use crate::Result;
use crate::ast::{Body, SetOperator};

impl Binder<'_> {
    pub(super) fn set_operation(
        &self,
        operator: SetOperator,
        keeps_repeats: bool,
        sides: &[Body; 2],
        at: usize,
        around: &Env,
    ) -> Result<Rows> {
        let mut sides = [self.body(&sides[0], around)?, self.body(&sides[1], around)?];
        if sides.iter().any(|side| !side.correlated.is_empty()) {
            return self.refuse("UNION, INTERSECT or EXCEPT of queries that read an enclosing query's columns", at);
        }
        let [left, right] = sides.each_ref().map(|side| side.visible().count());
        if left != right {
            return self.invalid(format!("The queries of a set operation have {left} and {right} columns"), at);
        }
        if operator == SetOperator::Union {
            let mut rows = self.union(sides, at)?;
            return if keeps_repeats { Ok(rows) } else { self.distinct(&mut rows, at).map(|()| rows) };
        }

        for (side, counts) in sides.iter_mut().zip([[1_i64, 0], [0, 1]]) {
            side.fields.extend(counts.map(|count| Field::new("count", Typed::literal(count))));
        }
        let mut rows = self.union(sides, at)?;
        let counts = rows.fields.split_off(left).into_iter().map(|field| self.aggregate_of("sum", field.value));
        let (counts, calls): (Vec<_>, Vec<_>) = counts.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let keys = rows.values().into_iter().map(|value| self.key(value, at)).try_collect()?;
        self.aggregate(&mut rows, &self.plain_groups(keys), calls)?;

        let zero = Typed::literal(0_i64);
        let copies = match (operator, keeps_repeats) {
            (SetOperator::Intersect, _) => self.apply("least", counts)?,
            (_, true) => self.apply("-", counts)?,
            (_, false) => self.context.cast(self.apply("=", [counts[1].clone(), zero.clone()])?, &BIGINT)?,
        };
        self.filter(&mut rows, self.apply(">", [copies.clone(), zero])?.expr)?;
        if keeps_repeats {
            let items = self.apply("array_repeat", [record([("copy", Typed::literal(true))]), copies])?;
            rows = self.generate(rows, Generator { items, fields: Vec::new(), is_outer: false })?;
        }
        rows.trimmed()
    }

    fn union(&self, sides: [Rows; 2], at: usize) -> Result<Rows> {
        let mut fields = Vec::new();
        for (left, right) in sides[0].visible().zip(sides[1].visible()) {
            let what = format!("the column {} of a set operation", left.label);
            let common = common_type([&left.value.data_type, &right.value.data_type].into_iter(), &what);
            fields.push(Field::new(
                &left.label,
                self.placeholder(&left.name, &self.locate(at, common.map_err(Into::into))?),
            ));
        }
        let side = |rows: Rows| {
            let values = rows.values().into_iter().zip(&fields).map(|(value, field)| {
                Ok(self.context.cast(value, &field.value.data_type)?.expr.alias(&columns_in(&field.value.expr)[0].name))
            });
            let values = values.collect::<Result<_>>()?;
            project(rows.plan, values).map(Arc::new)
        };
        let inputs = sides.into_iter().map(side).try_collect()?;
        Ok(Rows::new(LogicalPlan::Union(Union::try_new(inputs)?), fields))
    }
}
