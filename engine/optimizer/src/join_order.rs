//! Orders inner joins greedily, smallest result first, and builds every join's table from its smaller side.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result, internal_datafusion_err};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use crate::Plan;
use crate::estimate::{Estimator, Values, key_count};
use crate::join_graph::{ColumnId, Inputs, JoinGraph, Tree, movable_keys, place_of};
use crate::lineage::{are_whole, column_at};

/// Up to this many rows, one thread builds a table that all share. That spares the larger side a repartition.
const MAX_SHARED_BUILD_ROWS: f64 = 4e6;
/// The same where the keys are whole, so that the table is quick to build and can give the scans its key sets.
const MAX_INDEXED_BUILD_ROWS: f64 = 32e6;
/// A semi-join that keeps at most this share of its rows is done before the inner joins.
const SELECTIVE_SEMI_JOIN: f64 = 0.5;

#[derive(Debug)]
pub struct JoinOrder;

impl PhysicalOptimizerRule for JoinOrder {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let estimator = &mut Estimator::default();
        let plan = order(plan, estimator)?;
        Ok(plan.transform_up(|node| choose_build_side(node, estimator, config))?.data)
    }

    fn name(&self) -> &str {
        "JoinOrder"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn order(plan: Plan, estimator: &mut Estimator) -> Result<Plan> {
    let semi_join = plan.downcast_ref::<HashJoinExec>().filter(|join| join.filter().is_none());
    let semi_join = semi_join.and_then(|join| Some((join, movable_keys(join, JoinType::LeftSemi)?)));
    if let Some((join, keys)) = semi_join
        && let (mut graph, output) = JoinGraph::of(join.left())?
        && let (input, _) = graph.columns[output[keys[0].0]]
        && graph.inputs.len() > 1
        && keys.iter().all(|(key, _)| graph.holds(1 << input, output[*key]))
        && estimator.matched_shares(join)?.0 <= SELECTIVE_SEMI_JOIN
    {
        let table = &graph.inputs[input];
        let on = keys
            .iter()
            .map(|(key, other)| (column_at(table, graph.columns[output[*key]].1), column_at(join.right(), *other)));
        let sides = vec![Arc::clone(table), Arc::clone(join.right())];
        graph.inputs[input] = join.builder().with_on(on.collect()).with_new_children(sides)?.build_exec()?;
        return rebuild(graph, &output, &plan, estimator);
    }
    match JoinGraph::of(&plan)? {
        (graph, output) if graph.inputs.len() > 1 => rebuild(graph, &output, &plan, estimator),
        _ => Ok(plan.map_children(|input| order(input, estimator).map(Transformed::yes))?.data),
    }
}

/// The joins of `graph` in their best order, with the columns of `original`.
fn rebuild(mut graph: JoinGraph, output: &[ColumnId], original: &Plan, estimator: &mut Estimator) -> Result<Plan> {
    let mut parts = Vec::new();
    let mut values = Vec::new();
    for (index, input) in graph.inputs.iter_mut().enumerate() {
        *input = order(Arc::clone(input), estimator)?;
        let estimate = estimator.of(input)?;
        values.extend(&estimate.columns);
        parts.push(Part { tree: Tree::Input(index), inputs: 1 << index, rows: estimate.rows });
    }
    let search = Search { classes: classes(&graph), graph: &graph, values };
    let (plan, ids) = graph.assemble(&search.join_all(parts)?, output)?;
    let schema = original.schema();
    let columns = output.iter().zip(schema.fields());
    let columns: Vec<_> =
        columns.map(|(id, field)| (column_at(&plan, place_of(*id, &ids)), field.name().clone())).collect();
    Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(columns, plan, &schema)?))
}

/// The sets of columns that the equalities make equal.
fn classes(graph: &JoinGraph) -> Vec<Vec<ColumnId>> {
    graph.equalities.iter().fold(Vec::new(), |classes, &(left, right)| {
        let (touched, mut others): (Vec<Vec<_>>, _) =
            classes.into_iter().partition(|class: &Vec<_>| class.contains(&left) || class.contains(&right));
        others.push([touched.concat(), vec![left, right]].concat());
        others
    })
}

struct Part {
    tree: Tree,
    inputs: Inputs,
    rows: f64,
}

struct Search<'a> {
    graph: &'a JoinGraph,
    classes: Vec<Vec<ColumnId>>,
    values: Vec<Values>,
}

impl Search<'_> {
    fn join_all(&self, mut parts: Vec<Part>) -> Result<Tree> {
        let disconnected = || internal_datafusion_err!("the inputs of a tree of joins are not all connected");
        while parts.len() > 1 {
            let pairs = (0..parts.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
            let sized = pairs.filter_map(|(a, b)| Some((self.joined_rows(&parts[a], &parts[b])?, a, b)));
            let (rows, a, b) = sized.min_by(|x, y| x.0.total_cmp(&y.0)).ok_or_else(disconnected)?;
            let (probe, build) = (parts.remove(b), parts.remove(a));
            let keys = self.keys(build.inputs, probe.inputs);
            let tree = Tree::Join { build: Box::new(build.tree), probe: Box::new(probe.tree), keys };
            parts.insert(a, Part { tree, inputs: build.inputs | probe.inputs, rows });
        }
        Ok(parts.pop().ok_or_else(disconnected)?.tree)
    }

    /// `None` if no key connects them.
    fn joined_rows(&self, one: &Part, other: &Part) -> Option<f64> {
        let links = self.classes.iter().filter_map(|class| self.link(class, one.inputs, other.inputs));
        let keys: Vec<_> = links.map(|(left, right)| (self.values[left], self.values[right])).collect();
        (!keys.is_empty()).then(|| (one.rows * other.rows / key_count(keys)).max(1.0))
    }

    /// A column of the class from each side: the one with the fewest values.
    fn link(&self, class: &[ColumnId], one: Inputs, other: Inputs) -> Option<(ColumnId, ColumnId)> {
        let best = |side: Inputs| {
            let members = class.iter().copied().filter(|id| self.graph.holds(side, *id));
            members.min_by(|a, b| self.values[*a].distinct.total_cmp(&self.values[*b].distinct))
        };
        best(one).zip(best(other))
    }

    /// Every equality that the query states between the sides, and for each class with none, one that follows from
    /// them.
    fn keys(&self, build: Inputs, probe: Inputs) -> Vec<(ColumnId, ColumnId)> {
        let stated = self.graph.equalities.iter().flat_map(|&(left, right)| [(left, right), (right, left)]);
        let mut keys: Vec<_> =
            stated.filter(|(left, right)| self.graph.holds(build, *left) && self.graph.holds(probe, *right)).collect();
        for class in &self.classes {
            if !keys.iter().any(|(left, _)| class.contains(left)) {
                keys.extend(self.link(class, build, probe));
            }
        }
        keys
    }
}

fn choose_build_side(plan: Plan, estimator: &mut Estimator, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    let [left, right] = plan.children()[..] else { return Ok(Transformed::no(plan)) };
    let (left, right) = (estimator.of(left)?.rows, estimator.of(right)?.rows);
    let chosen = if let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
        let is_indexed = are_whole(join.on().iter().map(|(key, _)| key), &join.left().schema());
        // On a cluster, which has no such filters, each task would build the table for itself.
        let is_local = config.optimizer.enable_dynamic_filter_pushdown;
        let is_small =
            left.min(right) <= if is_indexed && is_local { MAX_INDEXED_BUILD_ROWS } else { MAX_SHARED_BUILD_ROWS };
        let mode = if is_small { PartitionMode::CollectLeft } else { PartitionMode::Partitioned };
        if right < left { join.swap_inputs(mode)? } else { join.builder().with_partition_mode(mode).build_exec()? }
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>().filter(|_| right < left) {
        join.swap_inputs()?
    } else if let Some(join) = plan.downcast_ref::<CrossJoinExec>().filter(|_| right < left) {
        join.swap_inputs()?
    } else {
        return Ok(Transformed::no(plan));
    };
    Ok(Transformed::yes(chosen))
}
