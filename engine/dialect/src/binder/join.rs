//! Joins.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, NullEquality};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, lit};
use itertools::Itertools;

use super::Binder;
use super::names::Env;
use super::rows::{Field, Rows, all_of};
use crate::ast::{self, Ident, JoinCondition, Relation};
use crate::{Error, Result};

pub fn join_plans(left: LogicalPlan, right: LogicalPlan, kind: JoinType, terms: Vec<Expr>) -> Result<LogicalPlan> {
    // The optimizer finds the equalities among the terms. Only an inner join may have no condition.
    let condition = all_of(terms).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right) = (Arc::new(left), Arc::new(right));
    let join = Join::try_new(
        left,
        right,
        Vec::new(),
        condition,
        kind,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    );
    Ok(LogicalPlan::Join(join?))
}

impl Binder<'_> {
    pub(super) fn join_clause(&self, join: &ast::Join, around: &Env) -> Result<Rows> {
        let mut left = self.relation(&join.left, around)?;
        let right = match (&join.right, &join.condition) {
            _ if !join.is_lateral => self.relation(&join.right, around)?,
            _ if !matches!(join.kind, JoinType::Inner | JoinType::Left) => {
                return self.refuse("LATERAL in a RIGHT, FULL, SEMI or ANTI JOIN", join.at);
            }
            (Relation::Function(call), JoinCondition::None) if join.kind == JoinType::Inner => {
                return self.lateral_view(left, call, false, &ast::Alias::default(), around);
            }
            (Relation::Aliased(inner, alias), JoinCondition::None)
                if let (Relation::Function(call), JoinType::Inner) = (&**inner, join.kind) =>
            {
                return self.lateral_view(left, call, false, alias, around);
            }
            (right, _) => self.within(&around.over(&left, "LATERAL"), |inside| self.relation(right, inside))?,
        };

        let mut fields = [&left.fields[..], &right.fields].concat();
        let (terms, mut merged) = match &join.condition {
            JoinCondition::None => (Vec::new(), Vec::new()),
            JoinCondition::On(condition) => {
                let both = Rows::new(
                    join_plans(left.plan.clone(), right.plan.clone(), JoinType::Inner, Vec::new())?,
                    fields.clone(),
                );
                (split_conjunction_owned(self.condition(condition, &around.over(&both, "ON"))?), Vec::new())
            }
            JoinCondition::Using(names) => self.using(names, join, &mut fields, left.fields.len())?,
            JoinCondition::Natural => {
                let shared = left
                    .visible()
                    .map(|field| field.name.clone())
                    .filter(|name| right.visible().any(|field| field.name == *name));
                self.using(&shared.collect_vec(), join, &mut fields, left.fields.len())?
            }
        };
        match join.kind {
            JoinType::LeftSemi | JoinType::LeftAnti => fields.truncate(left.fields.len()),
            JoinType::RightSemi | JoinType::RightAnti => drop(fields.drain(..left.fields.len())),
            _ => {}
        }
        self.locate(join.at, self.join(&mut left, right, join.kind, terms))?;
        self.compute(&mut left, merged.iter_mut().map(|field| &mut field.value.expr))?;
        Ok(Rows { fields: [merged, fields].concat(), order: Vec::new(), ..left })
    }

    /// The equalities, and the merged columns, which come first. The first `split` fields are the left side's.
    fn using(
        &self,
        names: &[String],
        join: &ast::Join,
        fields: &mut [Field],
        split: usize,
    ) -> Result<(Vec<Expr>, Vec<Field>)> {
        let mut both = (Vec::new(), Vec::new());
        for name in names {
            let side = |fields, side| match self.find(
                fields,
                &[Ident { name: name.clone(), written: name.clone() }],
                join.at,
            )? {
                Some((field, _)) => field.check_readable(None).map(|()| Field::clone(field)),
                None => Err(Error::NoSuchColumn(format!(
                    "Column '{name}' not found on the {side} side of the join{}",
                    self.position(join.at)
                ))),
            };
            let (left, right) = (side(&fields[..split], "left")?, side(&fields[split..], "right")?);
            let values = [left.value.clone(), right.value.clone()];
            both.0.push(self.locate(join.at, self.apply("=", values.clone()))?.expr);
            both.1.push(match join.kind {
                JoinType::Full => Field::new(&left.label, self.apply("coalesce", values)?),
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => right.named(&left.label),
                _ => left.clone().named(&left.label),
            });
            fields.iter_mut().filter(|field| field.name == *name).for_each(|field| field.is_hidden = true);
        }
        Ok(both)
    }

    /// Leaves `left`'s fields as they are. The terms may hold subqueries and an enclosing query's columns.
    pub(super) fn join(&self, left: &mut Rows, mut right: Rows, kind: JoinType, mut terms: Vec<Expr>) -> Result<()> {
        match kind {
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti
                if !left.correlated.is_empty() || !right.correlated.is_empty() =>
            {
                let fields = left.fields.clone();
                self.join(
                    &mut right,
                    std::mem::replace(left, Rows::new(LogicalPlan::default(), Vec::new())),
                    kind.swap(),
                    terms,
                )?;
                *left = Rows { fields, ..right };
                return Ok(());
            }
            JoinType::Inner => {
                left.plan = join_plans(std::mem::take(&mut left.plan), right.plan, kind, Vec::new())?;
                return all_of(terms.into_iter().chain(right.correlated))
                    .map_or(Ok(()), |condition| self.filter(left, condition));
            }
            _ => {}
        }
        // Only the left side is sure to keep its rows, and with them what ties them to an enclosing query.
        let keeps_right = matches!(kind, JoinType::Full | JoinType::Right | JoinType::RightSemi | JoinType::RightAnti);
        for term in &terms {
            let read = self.reads(term);
            let is_on = |side: &Rows| read.iter().any(|column| side.has(column));
            match (is_on(left), is_on(&right)) {
                (false, true) => self.join_subqueries(&mut right, term)?,
                _ => self.join_subqueries(left, term)?,
            }
        }
        let was_correlated = !right.correlated.is_empty();
        terms.append(&mut right.correlated);
        self.supply(left, &mut terms.iter_mut().collect_vec(), Some(&right))?;
        if keeps_right && (was_correlated || !left.correlated.is_empty()) {
            return Err(Error::Unsupported("a RIGHT or FULL JOIN that reads an enclosing query's columns".into()));
        }
        left.plan = join_plans(std::mem::take(&mut left.plan), right.plan, kind, terms)?;
        Ok(())
    }
}
