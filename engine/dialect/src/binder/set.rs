//! UNION, INTERSECT and EXCEPT. The last two count each row on both sides, which also gives ALL its meaning.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{LogicalPlan, Union};
use itertools::{Itertools, izip};
use skep_functions::types::BIGINT;
use skep_functions::{Typed, common_type, record};

use super::Binder;
use super::names::Env;
use super::reshape::Generator;
use super::rows::{Field, Rows, project};
use crate::ast::{Body, SetOperator};
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn set_operation(
        &self,
        operator: SetOperator,
        keeps_repeats: bool,
        sides: &[Body; 2],
        at: usize,
        around: &Env,
    ) -> Result<Rows> {
        let bind = |side: &Body| match side {
            // In a chain of UNIONs, the last can drop the repeats for all.
            Body::Set { operator: SetOperator::Union, sides, at, .. }
                if operator == SetOperator::Union && !keeps_repeats =>
            {
                self.nested(|| self.set_operation(operator, true, sides, *at, around))
            }
            _ => self.body(side, around),
        };
        let mut sides = [bind(&sides[0])?, bind(&sides[1])?];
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

    fn union(&self, [left, right]: [Rows; 2], at: usize) -> Result<Rows> {
        let common = left.visible().zip(right.visible()).map(|(left, right)| {
            let what = format!("the column {} of a set operation", left.label);
            common_type([&left.value.data_type, &right.value.data_type].into_iter(), &what)
        });
        let common: Vec<_> = self.locate(at, common.try_collect().map_err(Error::from))?;
        let fitted = |rows: Rows, columns: &[Column]| {
            let values = izip!(rows.values(), &common, columns)
                .map(|(value, data_type, column)| Ok(self.context.cast(value, data_type)?.expr.alias(&column.name)));
            let values = values.collect::<Result<_>>()?;
            project(rows.plan, values).map(Arc::new)
        };

        let labels = left.visible().map(|field| field.label.clone()).collect_vec();
        let mut columns = left.plan.schema().columns();
        let as_they_are = columns.iter().cloned().zip(common.clone()).map(|(name, of)| Typed::column(name, of));
        let mut inputs = match &left.plan {
            // A chain makes one step, which DataFusion plans far sooner than a step for each link.
            LogicalPlan::Union(chain) if columns.len() == common.len() && as_they_are.eq(left.values()) => {
                chain.inputs.clone()
            }
            _ => {
                columns = labels.iter().map(|label| self.column(label)).collect();
                vec![fitted(left, &columns)?]
            }
        };
        inputs.push(fitted(right, &columns)?);
        let fields =
            izip!(labels, columns, common).map(|(label, name, of)| Field::new(&label, Typed::column(name, of)));
        Ok(Rows::new(LogicalPlan::Union(Union::try_new(inputs)?), fields.collect()))
    }
}
