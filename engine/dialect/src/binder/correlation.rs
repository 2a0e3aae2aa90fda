//! Lets a subquery read the columns of the queries around it.
//!
//! A condition on such columns waits in [`Rows::correlated`] for the join with that query. Where a step needs their
//! values sooner, the subquery is joined to the distinct values that they have, its *domain*, and so is computed once
//! for each.

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, not_impl_datafusion_err};
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr};
use itertools::Itertools;
use skep_functions::Typed;
use skep_functions::types::BIGINT;

use super::Binder;
use super::join::join_plans;
use super::names::Env;
use super::rows::{Rows, all_of, columns_in, project, substitute};
use crate::Result;

struct Domain {
    plan: LogicalPlan,
    /// Each enclosing column's copy in `plan`.
    copies: HashMap<Column, Column>,
    /// The conditions that match a row of `plan` with the enclosing row.
    ties: Vec<Expr>,
}

impl Binder<'_> {
    /// Binds a query that may read the columns of `env`.
    pub(super) fn within<T>(&self, env: &Env, bind: impl FnOnce(&Env) -> Result<T>) -> Result<T> {
        self.enclosing.borrow_mut().push(env.plan.cloned().unwrap_or_default());
        let bound = bind(&env.inside());
        self.enclosing.borrow_mut().pop();
        bound
    }

    pub(super) fn is_enclosing(&self, column: &Column) -> bool {
        self.enclosing.borrow().iter().any(|plan| plan.schema().has_column(column))
    }

    fn domain(&self, columns: Vec<Column>) -> Result<Domain> {
        let mut domain = Domain { plan: super::from::one_row(), copies: HashMap::new(), ties: Vec::new() };
        for source in self.enclosing.borrow().iter().rev() {
            let own = columns
                .iter()
                .filter(|column| source.schema().has_column(column) && !domain.copies.contains_key(column));
            let pairs = own.map(|column| (column.clone(), self.column(&column.name))).collect_vec();
            if pairs.is_empty() {
                continue;
            }
            self.spend_on_copy(source)?;
            let copied = project(
                source.clone(),
                pairs.iter().map(|(column, copy)| Expr::Column(column.clone()).alias(&copy.name)).collect(),
            )?;
            let distinct = LogicalPlanBuilder::from(copied).distinct()?.build()?;
            domain.plan = if domain.ties.is_empty() {
                distinct
            } else {
                join_plans(domain.plan, distinct, JoinType::Inner, Vec::new())?
            };
            let tie = |(column, copy): &(Column, Column)| {
                binary_expr(copy.clone().into(), Operator::IsNotDistinctFrom, column.clone().into())
            };
            domain.ties.extend(pairs.iter().map(tie));
            domain.copies.extend(pairs);
        }
        if domain.copies.len() < columns.len() {
            return Err(not_impl_datafusion_err!(
                "a subquery that reads a lambda's parameter, or both sides of an outer join"
            )
            .into());
        }
        Ok(domain)
    }

    /// Gives `rows` all that the expressions read, but for the columns of the join's other side.
    pub(super) fn supply(&self, rows: &mut Rows, exprs: &mut [&mut Expr], other: Option<&Rows>) -> Result<()> {
        let missing = |rows: &Rows, expr: &Expr| {
            columns_in(expr)
                .into_iter()
                .filter(|column| !rows.has(column) && other.is_none_or(|other| !other.has(column)))
                .collect_vec()
        };
        let mut enclosing = Vec::new();
        for expr in exprs.iter() {
            missing(rows, expr).into_iter().try_for_each(|column| self.join_subqueries(rows, &Expr::Column(column)))?;
            enclosing.extend(missing(rows, expr));
        }
        if !enclosing.is_empty() {
            let domain = self.domain(enclosing.into_iter().unique().collect())?;
            rows.plan = join_plans(std::mem::take(&mut rows.plan), domain.plan, JoinType::Inner, Vec::new())?;
            rows.correlated.extend(domain.ties);
            exprs.iter_mut().try_for_each(|expr| substitute(expr, &domain.copies))?;
        }
        Ok(())
    }

    /// Makes each correlated condition an equality with a column of `rows`, and gives those columns. The rows for any
    /// one enclosing row then agree in them, so a step can treat each such set of rows apart.
    pub(super) fn correlation_keys(&self, rows: &mut Rows) -> Result<Vec<Column>> {
        let terms = std::mem::take(&mut rows.correlated);
        let (mut equalities, mut others): (Vec<_>, Vec<_>) =
            terms.into_iter().map(|term| as_equality(term, rows)).partition_result();
        if !others.is_empty() {
            self.supply(rows, &mut others.iter_mut().collect_vec(), None)?;
            let ties = std::mem::take(&mut rows.correlated);
            equalities.extend(ties.into_iter().flat_map(|tie| as_equality(tie, rows)));
            all_of(others).map_or(Ok(()), |condition| self.filter(rows, condition))?;
        }
        self.compute(rows, equalities.iter_mut().map(|equality| &mut *equality.left))?;
        let keys = equalities.iter().flat_map(|equality| columns_in(&equality.left)).unique().collect();
        rows.correlated = equalities.into_iter().map(Expr::BinaryExpr).collect();
        Ok(keys)
    }

    /// An aggregate with no GROUP BY gives a row even for an enclosing row that no row matches.
    pub(super) fn add_missing_groups(&self, rows: &mut Rows, counts: &[Column]) -> Result<()> {
        let mut terms = std::mem::take(&mut rows.correlated);
        if terms.is_empty() {
            return Ok(());
        }
        let domain =
            self.domain(terms.iter().flat_map(columns_in).filter(|column| !rows.has(column)).unique().collect())?;
        terms.iter_mut().try_for_each(|term| substitute(term, &domain.copies))?;
        rows.plan = join_plans(domain.plan, std::mem::take(&mut rows.plan), JoinType::Left, terms)?;
        rows.correlated = domain.ties;
        let filled = counts.iter().map(|column| {
            let mut value = Expr::Column(column.clone());
            self.count_missing_as_zero(&mut value, counts).map(|()| (column.clone(), value))
        });
        rows.replace_columns(filled.collect::<Result<Vec<_>>>()?)
    }

    /// Over no rows, every other aggregate of DataFusion's is NULL.
    pub(super) fn count_missing_as_zero(&self, expr: &mut Expr, counts: &[Column]) -> Result<()> {
        let filled = std::mem::take(expr).transform_up(|expr| match expr.try_as_col() {
            Some(column) if counts.contains(column) => Ok(Transformed::yes(
                self.context.call("coalesce", [Typed::new(expr, BIGINT), Typed::literal(0_i64)])?.expr,
            )),
            _ => Ok(Transformed::no(expr)),
        });
        *expr = filled?.data;
        Ok(())
    }
}

/// `own = enclosing`, or the term back if it is no such thing.
fn as_equality(term: Expr, rows: &Rows) -> std::result::Result<BinaryExpr, Expr> {
    let is_foreign = |side: &Expr| !side.column_refs().into_iter().any(|column| rows.has(column));
    match term {
        Expr::BinaryExpr(test) if matches!(test.op, Operator::Eq | Operator::IsNotDistinctFrom) => match test {
            _ if rows.has_all(&test.left) && is_foreign(&test.right) => Ok(test),
            _ if rows.has_all(&test.right) && is_foreign(&test.left) => {
                Ok(BinaryExpr::new(test.right, test.op, test.left))
            }
            _ => Err(Expr::BinaryExpr(test)),
        },
        other => Err(other),
    }
}
