//! Subqueries in expressions. Each becomes a join, where its value is first needed.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Spans};
use datafusion::logical_expr::{self as plan, Expr, JoinType, LogicalPlan};
use itertools::Itertools;
use skep_functions::types::BOOLEAN;
use skep_functions::types::LARGEINT;
use skep_functions::{Typed, field_at};

use super::Binder;
use super::names::Env;
use super::rows::{Rows, columns_in, project};
use crate::Result;
use crate::ast::{self, ExprKind};

#[derive(Clone)]
pub enum Subquery {
    /// Whether any of the rows meets their correlated conditions.
    Exists(Rows),
    /// Two of the above: whether a row equals the value, and whether a NULL leaves that open.
    In { found: Column, unsure: Column },
    /// At most one row meets the conditions. The value holds even if none does.
    Single(Rows, Expr),
    /// A value that is the same for every row.
    Constant(Expr),
}

impl Binder<'_> {
    pub(super) fn subquery(&self, expr: &ast::Expr, env: &Env) -> Result<Typed> {
        let tested = match &expr.kind {
            ExprKind::In(value, _) => self.expressions(value.cells(), env)?,
            _ => Vec::new(),
        };
        let key = (expr.at, tested.clone());
        if let Some(known) = self.bound_subqueries.borrow().get(&key) {
            return Ok(known.clone());
        }
        let bind = |query, is_scalar| self.within(env, |inside| self.query_as(query, is_scalar, inside));
        let value = match &expr.kind {
            ExprKind::Scalar(query) => self.scalar(bind(query, true)?, expr.at)?,
            ExprKind::In(_, query) => self.membership(tested, bind(query, false)?, expr.at)?,
            ExprKind::Exists(query) => {
                Typed::column(self.register("exists", Subquery::Exists(bind(query, false)?)), BOOLEAN)
            }
            _ => return self.expression(expr, env),
        };
        self.bound_subqueries.borrow_mut().insert(key, value.clone());
        Ok(value)
    }

    fn register(&self, hint: &str, subquery: Subquery) -> Column {
        let column = self.column(hint);
        self.subqueries.borrow_mut().insert(column.clone(), subquery);
        column
    }

    pub(super) fn is_subquery(&self, column: &Column) -> bool {
        self.subqueries.borrow().contains_key(column)
    }

    fn scalar(&self, mut rows: Rows, at: usize) -> Result<Typed> {
        let Ok([mut value]) = <[Typed; 1]>::try_from(rows.values()) else {
            return self.invalid(
                format!("A subquery that stands for a value must give one column, not {}", rows.values().len()),
                at,
            );
        };
        if !rows.is_one_per_key {
            let (first, count) =
                (self.aggregate_of("first", value)?, self.aggregate_of("count", Typed::literal(1_i64))?);
            rows.order.clear();
            self.aggregate(&mut rows, &self.plain_groups(Vec::new()), vec![first.1, count.1])?;
            let message = format!("A subquery that stands for a value gave more than one row{}", self.position(at));
            let is_several = self.apply(">", [count.0, Typed::literal(1)])?;
            value = self.apply("if", [is_several, self.apply("raise_error", [Typed::literal(message)])?, first.0])?;
        }
        // DataFusion's optimizer takes three times as long for each such subquery inside another.
        let subquery = if rows.correlated.is_empty() && !has_subquery(&rows.plan)? {
            let subquery = Arc::new(project(rows.plan, vec![value.expr.alias(self.column("value").name)])?);
            Subquery::Constant(Expr::ScalarSubquery(plan::Subquery {
                subquery,
                outer_ref_columns: Vec::new(),
                spans: Spans::new(),
            }))
        } else {
            Subquery::Single(rows, value.expr)
        };
        Ok(Typed::column(self.register("subquery", subquery), value.data_type))
    }

    fn membership(&self, mut tested: Vec<Typed>, rows: Rows, at: usize) -> Result<Typed> {
        let width = rows.visible().count();
        if let [Typed { data_type: arrow::datatypes::DataType::Struct(fields), .. }] = &tested[..]
            && width > 1
        {
            tested = (0..fields.len()).map(|index| field_at(tested[0].clone(), index)).try_collect()?;
        }
        if tested.len() != width {
            return self
                .invalid(format!("IN tests {} values, but its subquery gives {width} columns", tested.len()), at);
        }
        if tested.iter().any(|value| value.expr.is_volatile()) {
            return self.refuse("a random value before IN with a subquery", at);
        }
        let equalities = |rows: &Rows| {
            let equality = |(a, b): (&Typed, Typed)| {
                let (is_large, pair) = ([&a.data_type, &b.data_type].contains(&&LARGEINT), vec![a.clone(), b]);
                self.apply("=", if is_large { pair } else { self.context.unify(pair, "IN")?.0 })
            };
            tested.iter().zip(rows.values()).map(equality).map_ok(|test| test.expr).collect::<Result<Vec<_>>>()
        };
        self.spend_on_copy(&rows.plan)?;
        let (mut found, mut unsure) = (rows.clone(), self.renamed(rows)?);
        found.correlated.extend(equalities(&found)?);
        if let ([value], [other]) = (&tested[..], &mut unsure.fields[..]) {
            // Only a NULL on either side leaves it open, so two rows can stand for all.
            other.value = Typed::boolean(other.value.expr.clone().is_null());
            unsure = self.settle(unsure)?;
            if unsure.correlated.is_empty() {
                self.distinct(&mut unsure, at)?;
            }
            unsure.correlated.push(value.expr.clone().is_null().or(unsure.fields[0].value.expr.clone()));
        } else {
            unsure.correlated.extend(equalities(&unsure)?.into_iter().map(Expr::is_not_false));
        }
        let [found, unsure] = [found, unsure].map(|rows| self.register("exists", Subquery::Exists(rows)));
        Ok(Typed::column(self.register("in", Subquery::In { found, unsure }), BOOLEAN))
    }

    /// The columns that an expression reads, also through its subqueries.
    pub(super) fn reads(&self, expr: &Expr) -> Vec<Column> {
        let (mut all, mut next, subqueries) = (columns_in(expr), 0, self.subqueries.borrow());
        while let Some(column) = all.get(next) {
            let foreign = |rows: &Rows, value: Option<&Expr>| {
                rows.correlated
                    .iter()
                    .chain(value)
                    .flat_map(columns_in)
                    .filter(|column| !rows.has(column))
                    .collect_vec()
            };
            all.extend(match subqueries.get(column) {
                Some(Subquery::Exists(rows)) => foreign(rows, None),
                Some(Subquery::Single(rows, value)) => foreign(rows, Some(value)),
                Some(Subquery::In { found, .. }) => vec![found.clone()],
                Some(Subquery::Constant(_)) | None => Vec::new(),
            });
            next += 1;
        }
        all
    }

    /// Applies a condition that is just `[NOT] EXISTS` or `[NOT] IN` as a semi or anti join. Says whether it was one.
    pub(super) fn filter_by_join(&self, rows: &mut Rows, term: &Expr) -> Result<bool> {
        let (tested, is_wanted) = if let Expr::Not(inner) = term { (&**inner, false) } else { (term, true) };
        let subquery = tested
            .try_as_col()
            .filter(|column| !rows.has(column))
            .and_then(|column| self.subqueries.borrow().get(column).cloned());
        match subquery {
            Some(Subquery::Exists(other)) => {
                self.join(rows, other, if is_wanted { JoinType::LeftSemi } else { JoinType::LeftAnti }, Vec::new())?
            }
            Some(Subquery::In { found, .. }) if is_wanted => self.filter(rows, Expr::Column(found))?,
            Some(Subquery::In { found, unsure }) => {
                self.filter(rows, (!Expr::Column(unsure)).and(!Expr::Column(found)))?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Adds a column for each subquery in the expression.
    pub(super) fn join_subqueries(&self, rows: &mut Rows, expr: &Expr) -> Result<()> {
        for column in columns_in(expr) {
            let Some(subquery) = self.subqueries.borrow().get(&column).filter(|_| !rows.has(&column)).cloned() else {
                continue;
            };
            let mut value = match subquery {
                Subquery::Constant(value) => value,
                Subquery::Single(other, value) => self.join(rows, other, JoinType::Left, Vec::new()).map(|()| value)?,
                Subquery::In { found, unsure } => {
                    Expr::Column(found).or(Expr::Column(unsure).and(Typed::null(&BOOLEAN)?.expr))
                }
                Subquery::Exists(other) => {
                    self.join(rows, other, JoinType::LeftMark, Vec::new())?;
                    // Every such join calls its last column `mark`.
                    let mut outputs = rows.plan.schema().columns().into_iter().map(Expr::Column).collect_vec();
                    let mark = outputs.pop().map(|mark| mark.alias(&column.name));
                    rows.plan = project(std::mem::take(&mut rows.plan), outputs.into_iter().chain(mark).collect())?;
                    continue;
                }
            };
            self.supply(rows, &mut [&mut value], None)?;
            rows.add_columns([(column, value)])?;
        }
        Ok(())
    }
}

fn has_subquery(plan: &LogicalPlan) -> Result<bool> {
    let found = plan.apply(|step| step.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop)))?;
    Ok(found == TreeNodeRecursion::Stop)
}
