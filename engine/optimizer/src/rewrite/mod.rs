//! Answers a query, or parts of it, from materialized views.
//!
//! It works on plans as the binder makes them. Each part of a plan that only selects, projects, joins and groups is
//! taken apart into a [`Block`], and so is each view's definition. Where a view's block holds what the query's needs,
//! that part is built anew on the view's table, with the same columns and types.
//!
//! Leaving a plan as it is can never be wrong. So a step that is not sure gives `None`, and nothing is an error.

mod block;
mod implication;
mod joins;
mod matching;
mod normal;
mod ranges;
mod rollup;
mod steps;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Sort, TableSource, Union};
use itertools::Itertools;
use skep_functions::Context;

use self::block::{Block, inlined, table_of, values_of};
use self::steps::{Names, columns_of, computed, project};

/// Scans read the same rows only if they share one of these, so a scan of some partitions matches no other.
pub type Source = Arc<dyn TableSource>;

/// A materialized view whose definition gives the same rows in any session that may use it.
pub struct View {
    pub name: String,
    pub definition: LogicalPlan,
    /// The definition's rows, but for those of `rest`.
    pub stored: Source,
    /// The part of the definition for which the stored rows are stale or missing.
    pub rest: Option<LogicalPlan>,
}

/// What is certain of a stored column. Some roll-ups are exact only if no sum has overflowed.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub rows: u64,
    pub has_nulls: bool,
    /// No value of a BIGINT is further from zero.
    pub size: Option<u64>,
}

pub type Extents<'a> = &'a dyn Fn(&Source, usize) -> Option<Extent>;

/// Views are given by their places.
pub struct Rewritten {
    pub plan: LogicalPlan,
    /// The views that it reads.
    pub read: Vec<usize>,
    /// Those, and the views that they are built on, which it read until they were replaced in their turn.
    pub trusted: Vec<usize>,
}

/// A plan with the same rows that reads views. Of views that fit alike, it takes the first.
pub fn rewrite(plan: &LogicalPlan, views: &[&View], functions: &Context, extents: Extents) -> Option<Rewritten> {
    let tools = Tools { functions, extents, names: Names::default() };
    let usable = || views.iter().copied().enumerate().filter(|(_, view)| view.stores_its_types());
    let blocks =
        usable().filter_map(|(place, view)| Some((place, view, Block::of_view(&view.definition, &tools.names)?)));
    // The view that has done the most work goes first, as a lesser one would take its tables away.
    let blocks = blocks.sorted_by_key(|(.., block)| (block.grouping.is_none(), usize::MAX - block.leaves.len()));
    let mut rewriter = Rewriter { blocks: blocks.collect(), tools: &tools, used: Vec::new() };

    let whole = usable().find_map(|(place, view)| Some((place, view.as_whole(plan, &tools.names)?)));
    rewriter.used.extend(whole.as_ref().map(|(place, _)| *place));
    let mut plan = whole.map_or_else(|| plan.clone(), |(_, plan)| plan);
    if is_steady(&plan).ok()? {
        plan = rewriter.within(plan, true).ok()?.data;
    }

    let (sources, trusted) = (sources_of(&plan), rewriter.used.into_iter().unique().collect_vec());
    let is_read = |place: &usize| sources.iter().any(|source| Arc::ptr_eq(source, &views[*place].stored));
    let read = trusted.iter().copied().filter(is_read).collect_vec();
    let plan = read.iter().try_fold(plan, |plan, place| views[*place].with_rest(plan)).ok()?;
    (!read.is_empty()).then_some(Rewritten { plan, read, trusted })
}

/// What a plan scans, in a fixed order.
pub fn sources_of(plan: &LogicalPlan) -> Vec<Source> {
    let mut sources = Vec::new();
    let _ = plan.apply_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = step {
            sources.push(Arc::clone(&scan.source));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    sources
}

/// Whether it is free of random values and windows.
fn is_steady(plan: &LogicalPlan) -> Result<bool> {
    let end = plan.apply_with_subqueries(|step| match step {
        LogicalPlan::Window(_) => Ok(TreeNodeRecursion::Stop),
        _ => step.apply_expressions(|expr| {
            Ok(if expr.is_volatile() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        }),
    });
    Ok(end? != TreeNodeRecursion::Stop)
}

struct Tools<'a> {
    functions: &'a Context,
    extents: Extents<'a>,
    names: Names,
}

struct Rewriter<'a> {
    blocks: Vec<(usize, &'a View, Block)>,
    tools: &'a Tools<'a>,
    used: Vec<usize>,
}

impl Rewriter<'_> {
    /// A step under a projection or a filter is no `is_top`, as it was tried together with them.
    fn within(&mut self, mut plan: LogicalPlan, is_top: bool) -> Result<Transformed<LogicalPlan>> {
        // This ends, since each round puts a view in place of tables that it is built on.
        while is_top && let Some(shorter) = self.onto_a_view(&plan) {
            plan = shorter;
        }
        let is_chain = matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Filter(_));
        let plan = plan.map_subqueries(|subquery| self.within(subquery, false))?.data;
        Ok(Transformed::yes(plan.map_children(|input| self.within(input, !is_chain))?.data))
    }

    fn onto_a_view(&mut self, plan: &LogicalPlan) -> Option<LogicalPlan> {
        let query = Block::of(plan, &self.tools.names)?;
        let (place, rewritten) = self.blocks.iter().find_map(|(place, view, definition)| {
            Some((*place, matching::answer(&query, plan.schema(), view, definition, self.tools)?))
        })?;
        self.used.push(place);
        Some(rewritten)
    }
}

impl View {
    fn stores_its_types(&self) -> bool {
        let (defined, stored) = (self.definition.schema().fields(), self.stored.schema());
        defined.iter().map(|field| field.data_type()).eq(stored.fields().iter().map(|field| field.data_type()))
    }

    /// In the form that the binder gives a table, so that a view which is built on this one can match it.
    fn scan(&self, names: &Names) -> Option<LogicalPlan> {
        let scan = LogicalPlanBuilder::scan(&*self.name, Arc::clone(&self.stored), None).ok()?.build().ok()?;
        let columns = scan.schema().columns().into_iter().map(|column| (names.fresh(&column.name), column.into()));
        project(scan, columns)
    }

    /// For a query that is the definition itself, whatever that holds. The binder makes equal plans of equal trees.
    fn as_whole(&self, plan: &LogicalPlan, names: &Names) -> Option<LogicalPlan> {
        let LogicalPlan::Projection(top) = plan else { return None };
        let sources = |plan| sources_of(plan).into_iter().map(|source| Arc::as_ptr(&source).cast::<()>());
        if *plan != self.definition || !sources(plan).eq(sources(&self.definition)) {
            return None;
        }
        let mut rows = self.scan(names)?;
        let stored = columns_of(&rows);
        // A table keeps no order, so the rows are sorted again. That takes keys which the view has.
        if let LogicalPlan::Sort(sort) = &*top.input {
            let values = values_of(&top.input)?;
            let outputs = top.expr.iter().map(|output| inlined(&output.clone().unalias(), &values));
            let outputs = outputs.zip(&stored).filter_map(|(value, column)| Some((value?, column.clone()))).collect();
            let key = |key: &Expr| computed(&inlined(key, &values)?, &outputs, &|_| false);
            let expr = sort.expr.iter().map(|own| Some(own.with_expr(key(&own.expr)?))).collect::<Option<_>>()?;
            rows = LogicalPlan::Sort(Sort { expr, input: Arc::new(rows), fetch: None });
        }
        project(rows, plan.schema().columns().into_iter().zip(stored))
    }

    /// Adds to each scan of the view what it lacks.
    fn with_rest(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let Some(rest) = &self.rest else { return Ok(plan) };
        let completed = plan.transform_up_with_subqueries(|step| {
            if !table_of(&step).is_some_and(|source| Arc::ptr_eq(source, &self.stored)) {
                return Ok(Transformed::no(step));
            }
            let renamed = columns_of(rest).into_iter().zip(step.schema().fields());
            let rest =
                LogicalPlanBuilder::from(rest.clone()).project(renamed.map(|(own, field)| own.alias(field.name())));
            let sides = vec![Arc::new(step), Arc::new(rest?.build()?)];
            Ok(Transformed::yes(LogicalPlan::Union(Union::try_new_with_loose_types(sides)?)))
        });
        Ok(completed?.data)
    }
}
