//! Builds a query's block on a view, if the view holds the rows and the values that it needs.

use std::collections::{HashMap, HashSet};

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::block::{Block, Grouping};
use super::implication::Premises;
use super::joins::{Joins, are_same, pairings};
use super::normal::Equals;
use super::steps::{aggregate, calls_in, columns_of, computed, filter, project, replaced};
use super::{Tools, View};

/// A plan with the rows of `query` and the columns of `schema`.
pub fn answer(query: &Block, schema: &DFSchema, view: &View, definition: &Block, tools: &Tools) -> Option<LogicalPlan> {
    if definition.grouping.is_some() && query.grouping.is_none() {
        return None;
    }
    pairings(&definition.leaves, &query.leaves).find_map(|pairing| {
        let (rows, outputs) = Match::new(query, view, definition, pairing, tools)?.build()?;
        let plan = project(rows, schema.columns().into_iter().zip(outputs))?;
        let pairs = plan.schema().fields().iter().zip(schema.fields());
        pairs.into_iter().all(|(new, old)| new.data_type() == old.data_type()).then_some(plan)
    })
}

/// A view that has all the rows that the query reads from its tables. Both are in terms of the query's leaves, and
/// spelled by the view's equalities.
pub struct Match<'a> {
    pub query: &'a Block,
    pub view: &'a View,
    pub tools: &'a Tools<'a>,
    /// The query's leaves that the view has read.
    pub covered: Vec<usize>,
    pub equals: Equals,
    /// The view's.
    pub grouping: Option<Grouping>,
    pub scan: LogicalPlan,
    /// The column of `scan` for each of the view's outputs.
    pub stored: HashMap<Expr, Expr>,
    /// The query's joins and conditions that the view has not seen to.
    rest: Joins,
    /// The columns of the query's other leaves.
    others: HashSet<&'a Column>,
}

impl<'a> Match<'a> {
    fn new(query: &'a Block, view: &'a View, block: &Block, covered: Vec<usize>, tools: &'a Tools) -> Option<Self> {
        let pairs = block.leaves.iter().zip(&covered);
        let columns: HashMap<_, _> =
            pairs.flat_map(|(own, paired)| own.columns.iter().zip(&query.leaves[*paired].columns)).collect();
        let plain = Equals::default();
        let paired = |expr: &Expr| {
            plain.normal(&replaced(expr, |part| Some(Expr::Column(Column::clone(columns.get(part.try_as_col()?)?))))?)
        };
        let done = block.joins.mapped(&|leaf| covered[leaf], &paired)?;
        let mut rest = query.joins.mapped(&|leaf| leaf, &|term| plain.normal(term))?.without(&done)?;

        let equals = Equals::of(&rest.conditions, query);
        if !implies(&equals.conditions(&rest.conditions)?, &equals.conditions(&done.conditions)?, query) {
            return None;
        }
        let equals = Equals::of(&done.conditions, query);
        let applied = equals.conditions(&done.conditions)?;
        let applied = Premises::new(&applied, query);
        rest.conditions = equals.conditions(&rest.conditions)?;
        rest.conditions.retain(|term| !applied.imply(term));

        let spelled =
            |exprs: &[Expr]| exprs.iter().map(|expr| equals.normal(&paired(expr)?)).collect::<Option<Vec<_>>>();
        let grouping = match &block.grouping {
            Some(Grouping { keys, having }) => Some(Grouping { keys: spelled(keys)?, having: spelled(having)? }),
            None => None,
        };
        let scan = view.scan(&tools.names)?;
        let stored = spelled(&block.outputs)?.into_iter().zip(columns_of(&scan)).collect();
        let others = query.leaves.iter().enumerate().filter(|(leaf, _)| !covered.contains(leaf));
        let others = others.flat_map(|(_, leaf)| &leaf.columns).collect();
        Some(Self { query, view, tools, covered, equals, grouping, scan, stored, rest, others })
    }

    /// A value of the query's, from a row of the view and of the tables that are joined to it.
    pub fn computed(&self, expr: &Expr) -> Option<Expr> {
        computed(&self.equals.normal(expr)?, &self.stored, &|column| self.others.contains(column))
    }

    fn all_computed(&self, exprs: &[Expr]) -> Option<Vec<Expr>> {
        exprs.iter().map(|expr| self.computed(expr)).collect()
    }

    /// The rows, and the query's outputs over them.
    fn build(&self) -> Option<(LogicalPlan, Vec<Expr>)> {
        let rest = self.rest.mapped(&|leaf| leaf, &|term| self.computed(term))?;
        let rows = rest.build(Some(self.scan.clone()), &self.query.leaves)?;
        let Some(wanted) = &self.query.grouping else { return Some((rows, self.all_computed(&self.query.outputs)?)) };
        let wanted = Grouping { keys: self.equals.all(&wanted.keys)?, having: self.equals.all(&wanted.having)? };
        let Some(own) = &self.grouping else {
            return self.regrouped(rows, &wanted, &|call| self.over_rows(call));
        };
        // With no keys, the view has a row even if its tables have none. That row must not make a group.
        if own.keys.is_empty() && !(wanted.keys.is_empty() && self.rest.is_empty()) {
            return None;
        }
        self.same_groups(&rows, own, &wanted).or_else(|| {
            own.having.is_empty().then_some(())?;
            self.regrouped(rows.clone(), &wanted, &|call| self.rolled_up(call, rows.schema()))
        })
    }

    /// Where each of the query's groups is a row of the view, any aggregate can be read as it is stored.
    fn same_groups(&self, rows: &LogicalPlan, own: &Grouping, wanted: &Grouping) -> Option<(LogicalPlan, Vec<Expr>)> {
        // With no keys, a condition would take away the one row that the query has whatever it reads.
        let keeps_groups = self.rest.is_empty() && (self.rest.conditions.is_empty() || !own.keys.is_empty());
        if !keeps_groups || !are_same(&own.keys, &wanted.keys) || !implies(&wanted.having, &own.having, self.query) {
            return None;
        }
        let applied = Premises::new(&own.having, self.query);
        let having = wanted.having.iter().filter(|term| !applied.imply(term)).cloned().collect_vec();
        Some((filter(rows.clone(), self.all_computed(&having)?)?, self.all_computed(&self.query.outputs)?))
    }

    /// Groups the rows by the query's keys. `result` gives each aggregate call in terms of calls over those rows.
    fn regrouped(
        &self,
        rows: LogicalPlan,
        wanted: &Grouping,
        result: &dyn Fn(&AggregateFunction) -> Option<Expr>,
    ) -> Option<(LogicalPlan, Vec<Expr>)> {
        let (mut keys, mut known) = (Vec::new(), HashMap::new());
        for key in wanted.keys.iter().unique() {
            let column = self.tools.names.fresh("key");
            keys.push((column.clone(), self.computed(key)?));
            known.insert(key.clone(), Expr::Column(column));
        }
        let exprs = [self.equals.all(&self.query.outputs)?, wanted.having.clone()].concat();
        for call in exprs.iter().flat_map(calls_in).unique() {
            let value = result(&call)?;
            known.insert(Expr::AggregateFunction(call), value);
        }
        let mut exprs = exprs.iter().map(|expr| computed(expr, &known, &|_| false)).collect::<Option<Vec<_>>>()?;
        let groups = aggregate(rows, keys, &mut exprs, &self.tools.names)?;
        Some((filter(groups, exprs.split_off(self.query.outputs.len()))?, exprs))
    }

    /// The same call, with its arguments computed from the view's row.
    pub fn over_rows(&self, call: &AggregateFunction) -> Option<Expr> {
        let mut call = call.clone();
        let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
        for value in call.params.args.iter_mut().chain(call.params.filter.as_deref_mut()).chain(order) {
            *value = self.computed(value)?;
        }
        Some(Expr::AggregateFunction(call))
    }
}

fn implies(premises: &[Expr], goals: &[Expr], block: &Block) -> bool {
    let premises = Premises::new(premises, block);
    goals.iter().all(|goal| premises.imply(goal))
}
