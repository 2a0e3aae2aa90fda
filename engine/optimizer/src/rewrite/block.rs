//! A part of a plan in the form in which two can be compared: what it reads, how that is joined and filtered, how it
//! is grouped, and what it gives. Every expression is in terms of the columns that are read.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, NullEquality};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan};
use skep_functions::types;

use super::Source;
use super::joins::{Joins, Outer};
use super::steps::{Names, columns_of, project, replaced};

/// The most nodes that a column may stand for. Columns that each use the one before twice would double it every step.
const MAX_VALUE_SIZE: usize = 2000;

pub struct Block {
    pub leaves: Vec<Leaf>,
    /// The columns of all leaves.
    pub schema: DFSchema,
    pub joins: Joins,
    pub grouping: Option<Grouping>,
    /// If it is grouped, they hold aggregate calls.
    pub outputs: Vec<Expr>,
}

/// A table, or a part of the plan that is not taken apart.
pub struct Leaf {
    plan: LogicalPlan,
    /// The plan's columns under names of their own, since a WITH table is the same plan each time it is read.
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub having: Vec<Expr>,
}

/// What each column of a step stands for.
type Values = HashMap<Column, Expr>;

impl Leaf {
    pub fn table(&self) -> Option<&Source> {
        table_of(&self.plan)
    }

    pub fn build(&self) -> Option<LogicalPlan> {
        let LogicalPlan::Projection(own) = &self.plan else {
            return project(self.plan.clone(), self.columns.iter().cloned().zip(columns_of(&self.plan)));
        };
        let values = own.expr.iter().map(|value| value.clone().unalias());
        project(LogicalPlan::clone(&own.input), self.columns.iter().cloned().zip(values))
    }
}

/// The binder makes of a table a scan under a projection of all its columns.
pub fn table_of(plan: &LogicalPlan) -> Option<&Source> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    if let LogicalPlan::TableScan(scan) = &*projection.input { Some(&scan.source) } else { None }
}

impl Block {
    pub fn of(plan: &LogicalPlan, names: &Names) -> Option<Self> {
        let mut reader = Reader { names, leaves: Vec::new() };
        let (chain, below) = chain_of(plan);
        let (joins, grouping, values) = if let LogicalPlan::Aggregate(step) = below {
            if step.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
                return None;
            }
            let ((joins, inputs), mut having) = (reader.rows(&step.input)?, Vec::new());
            let (keys, calls) = (all_inlined(&step.group_expr, &inputs)?, all_inlined(&step.aggr_expr, &inputs)?);
            let values = step.schema.columns().into_iter().zip(keys.iter().cloned().chain(calls)).collect();
            let values = through(&chain, values, &mut having)?;
            (joins, Some(Grouping { keys, having }), values)
        } else {
            reader.rows(plan).map(|(joins, values)| (joins, None, values))?
        };
        let fields = reader.leaves.iter().flat_map(|leaf| leaf.columns.iter().zip(leaf.plan.schema().fields()));
        let fields = fields.map(|(column, field)| Field::new(&column.name, field.data_type().clone(), true));
        let schema = Schema::new(fields.collect::<Vec<_>>()).try_into().ok()?;
        Some(Self { outputs: all_inlined(&columns_of(plan), &values)?, leaves: reader.leaves, schema, joins, grouping })
    }

    /// The block of a definition that is nothing more.
    pub fn of_view(definition: &LogicalPlan, names: &Names) -> Option<Self> {
        let block = Self::of(definition, names)?;
        // A subquery's scans are hidden in an expression, where they would be compared by name alone.
        let is_plain = block.leaves.iter().all(|leaf| leaf.table().is_some())
            && super::sources_of(definition).len() == block.leaves.len();
        // `0.0` and `-0.0` make one group, whose key does not give each row's value.
        let is_exact = |key: &Expr| block.type_of(key).is_some_and(|own| !types::contains(&own, DataType::is_floating));
        (is_plain && block.grouping.iter().flat_map(|grouping| &grouping.keys).all(is_exact)).then_some(block)
    }

    pub fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(&self.schema).ok()
    }

    /// The places of the leaf that has a column, and of the column in it.
    pub fn origin(&self, column: &Column) -> Option<(usize, usize)> {
        let place = |(leaf, own): (usize, &Leaf)| Some((leaf, own.columns.iter().position(|own| own == column)?));
        self.leaves.iter().enumerate().find_map(place)
    }
}

struct Reader<'a> {
    names: &'a Names,
    leaves: Vec<Leaf>,
}

impl Reader<'_> {
    fn rows(&mut self, plan: &LogicalPlan) -> Option<(Joins, Values)> {
        let (chain, below) = chain_of(plan);
        let (mut joins, values) = match below {
            _ if table_of(below).is_some() => self.leaf(below),
            LogicalPlan::Join(join) if is_plain(join) => self.join(join)?,
            _ => return Some(self.leaf(plan)),
        };
        let values = through(&chain, values, &mut joins.conditions)?;
        Some((joins, values))
    }

    fn leaf(&mut self, plan: &LogicalPlan) -> (Joins, Values) {
        let own = plan.schema().columns();
        let columns: Vec<_> = own.iter().map(|column| self.names.fresh(&column.name)).collect();
        let values = own.into_iter().zip(columns.iter().cloned().map(Expr::Column)).collect();
        self.leaves.push(Leaf { plan: plan.clone(), columns });
        (Joins { leaves: vec![self.leaves.len() - 1], ..Joins::default() }, values)
    }

    /// A side that a join pads with NULLs. What it computes would not be NULL there, if it were computed later.
    fn padded(&mut self, plan: &LogicalPlan) -> Option<(Joins, Values)> {
        let known = self.leaves.len();
        let (joins, values) = self.rows(plan)?;
        if values.values().all(|value| matches!(value, Expr::Column(_))) {
            return Some((joins, values));
        }
        self.leaves.truncate(known);
        Some(self.leaf(plan))
    }

    fn join(&mut self, join: &Join) -> Option<(Joins, Values)> {
        let (left, right, kind) = match join.join_type {
            kind @ (JoinType::Right | JoinType::RightSemi | JoinType::RightAnti) => {
                (&join.right, &join.left, kind.swap())
            }
            kind => (&join.left, &join.right, kind),
        };
        let (mut joins, mut values) = if kind == JoinType::Full { self.padded(left) } else { self.rows(left) }?;
        let (right, more) = if kind.is_outer() { self.padded(right) } else { self.rows(right) }?;
        values.extend(more);
        let on = join.filter.as_ref().map_or(Some(Vec::new()), |condition| terms(condition, &values))?;
        match kind {
            JoinType::Inner => {
                joins.leaves.extend(right.leaves);
                joins.outer.extend(right.outer);
                joins.conditions.extend(right.conditions.into_iter().chain(on));
            }
            JoinType::Full => {
                joins = Joins { outer: vec![Outer { kind, left: Some(joins), right, on }], ..Joins::default() };
            }
            _ => joins.outer.push(Outer { kind, left: None, right, on }),
        }
        Some((joins, values))
    }
}

fn is_plain(join: &Join) -> bool {
    join.on.is_empty()
        && !join.null_aware
        && join.null_equality == NullEquality::NullEqualsNothing
        && !matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark)
}

/// The projections and filters at the top of a plan, and the step below them.
fn chain_of(mut plan: &LogicalPlan) -> (Vec<&LogicalPlan>, &LogicalPlan) {
    let mut chain = Vec::new();
    loop {
        let input = match plan {
            LogicalPlan::Projection(projection) if table_of(plan).is_none() => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            _ => return (chain, plan),
        };
        chain.push(std::mem::replace(&mut plan, input));
    }
}

/// What a plan's columns stand for, in terms of the first step below it that does more than pick and arrange rows.
pub fn values_of(plan: &LogicalPlan) -> Option<Values> {
    let (chain, below) = chain_of(plan);
    let values = match (below, &below.inputs()[..]) {
        (LogicalPlan::Sort(_) | LogicalPlan::Limit(_), [input]) => values_of(input)?,
        _ => below.schema().columns().into_iter().zip(columns_of(below)).collect(),
    };
    through(&chain, values, &mut Vec::new())
}

/// Follows values up a chain, and gathers its conditions.
fn through(chain: &[&LogicalPlan], mut values: Values, conditions: &mut Vec<Expr>) -> Option<Values> {
    for step in chain.iter().rev() {
        if let LogicalPlan::Filter(filter) = step {
            conditions.extend(terms(&filter.predicate, &values)?);
        } else if let LogicalPlan::Projection(projection) = step {
            values = step.schema().columns().into_iter().zip(all_inlined(&projection.expr, &values)?).collect();
        }
    }
    Some(values)
}

fn terms(condition: &Expr, values: &Values) -> Option<Vec<Expr>> {
    Some(split_conjunction(&inlined(condition, values)?).into_iter().cloned().collect())
}

fn all_inlined(exprs: &[Expr], values: &Values) -> Option<Vec<Expr>> {
    exprs.iter().map(|expr| inlined(&expr.clone().unalias(), values).filter(is_small)).collect()
}

pub fn inlined(expr: &Expr, values: &Values) -> Option<Expr> {
    let is_known = expr.column_refs().into_iter().all(|column| values.contains_key(column));
    replaced(expr, |part| values.get(part.try_as_col()?).cloned()).filter(|_| is_known)
}

fn is_small(expr: &Expr) -> bool {
    let mut size = 0;
    let _ = expr.apply(|_| {
        size += 1;
        Ok(if size > MAX_VALUE_SIZE { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    size <= MAX_VALUE_SIZE
}
