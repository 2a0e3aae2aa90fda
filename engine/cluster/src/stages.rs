//! Cuts a plan into stages, wherever one partition needs the rows of another.

use std::fmt;
use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{displayable, replace_children_if_necessary};

use crate::codec::Codec;
use crate::input::{Input, scans_in};
use crate::node::{Node, partitions};
use crate::planning::shares_matches;
use crate::protocol::{Link, Shape, Stage};
use crate::steps::{StageSteps, steps_of};
use crate::{Extensions, Plan, functions, scans};

/// Of all stages together, with their lists of files.
const MAX_PLAN_SIZE: usize = 32 << 20;
/// Their partitions pass state to each other.
const UNSPLITTABLE: [&str; 3] = ["PiecewiseMergeJoinExec", "RecursiveQueryExec", "ScalarSubqueryExec"];

/// A plan that is ready to go to a cluster. It keeps the files that it reads from being removed.
pub struct Stages {
    pub(crate) all: Vec<Stage>,
    plans: Vec<Plan>,
    /// What the last stage gives.
    pub(crate) output: Plan,
    /// The node over that, if it only merges partitions. The worker does so as it reads them.
    pub(crate) merge: Option<Plan>,
    codec: Codec,
}

impl Stages {
    /// Fails for a plan that cannot travel. It needs a deep stack.
    pub fn cut(plan: Plan, extensions: &Extensions) -> Result<Self> {
        let plan = functions::portable(scans::shippable(plan)?)?;
        let (output, merge) = match plan.children()[..] {
            [input] if plan.is::<SortPreservingMergeExec>() || plan.is::<CoalescePartitionsExec>() => {
                (Arc::clone(input), Some(Arc::clone(&plan)))
            }
            _ => (Arc::clone(&plan), None),
        };
        let codec = Codec::new(extensions, 0);
        let mut stages = Self { all: Vec::new(), plans: Vec::new(), output: Arc::clone(&output), merge, codec };
        stages.add(&output)?;
        let texts = stages.all.iter().flat_map(|stage| stage.shares.iter().chain([&stage.plan]));
        let size: usize = texts.map(|text| text.len()).sum();
        if size > MAX_PLAN_SIZE {
            let [size, most] = [size, MAX_PLAN_SIZE].map(|size| ByteSize(size as u64));
            return not_impl_err!("a plan of {size}; the most is {most}");
        }
        Ok(stages)
    }

    pub fn scans(&self) -> Vec<Plan> {
        self.plans.iter().flat_map(scans_in).collect()
    }

    /// From the last to the first. It needs a deep stack.
    pub fn steps(&self) -> Vec<StageSteps> {
        let stages = self.all.iter().zip(&self.plans).enumerate().rev();
        stages
            .map(|(place, (stage, plan))| StageSteps { stage: place + 1, tasks: stage.tasks, steps: steps_of(plan) })
            .collect()
    }

    /// Makes a stage that ends with `plan`, after those that it reads.
    fn add(&mut self, plan: &Plan) -> Result<Input> {
        let (shape, mut inputs) = (shape_of(plan), Vec::new());
        let (body, tasks) = match (shape, &plan.children()[..]) {
            (Shape::Hashed, [rows]) => {
                let body = self.within(rows, true, &mut inputs)?;
                (replace_children_if_necessary(Arc::clone(plan), vec![body])?, partitions(rows))
            }
            (Shape::Whole, children) => {
                let children = children.iter().map(|child| self.apart(child, false, &mut inputs));
                (replace_children_if_necessary(Arc::clone(plan), children.collect::<Result<_>>()?)?, 1)
            }
            _ => (self.within(plan, true, &mut inputs)?, partitions(plan)),
        };
        let (bare, shares) = scans::shares::take_out(&body, tasks.max(1))?;
        let (text, tasks) = (self.codec.encode(bare)?, shares.len());
        if essentials(&self.codec.decode(&text, &TaskContext::default())?)? != essentials(&body)? {
            return not_impl_err!("a plan that would change on its way to the executors");
        }
        self.all.push(Stage { shape, tasks, outputs: partitions(plan).max(1), inputs, plan: text.into(), shares });
        self.plans.push(body);
        Ok(Input {
            stage: self.all.len(),
            pieces: if shape == Shape::Hashed { tasks } else { 1 },
            joins_outputs: false,
        })
    }

    /// `plan` as a part of the stage that is being made. It `is_aligned` if each task runs its own partition of it.
    fn within(&mut self, plan: &Plan, is_aligned: bool, links: &mut Vec<Link>) -> Result<Plan> {
        if UNSPLITTABLE.contains(&plan.name()) {
            return not_impl_err!("{} on a cluster", plan.name());
        }
        if shape_of(plan) != Shape::Kept || plan.is::<CoalescePartitionsExec>() {
            return self.apart(plan, is_aligned, links);
        }
        let children = plan.children().into_iter().map(|child| {
            if plan.is::<UnionExec>() {
                self.within(child, false, links)
            } else if partitions(child) == partitions(plan) {
                self.within(child, is_aligned, links)
            } else {
                // What is merged, or a build side that every task needs and that must be the same for all.
                self.apart(child, false, links)
            }
        });
        replace_children_if_necessary(Arc::clone(plan), children.collect::<Result<_>>()?)
    }

    /// What reads `plan` from a stage of its own.
    fn apart(&mut self, plan: &Plan, is_aligned: bool, links: &mut Vec<Link>) -> Result<Plan> {
        let coalesce = plan.downcast_ref::<CoalescePartitionsExec>();
        let mut input = self.add(coalesce.map_or(plan, CoalescePartitionsExec::input))?;
        if let Some(coalesce) = coalesce {
            // DataFusion would take whichever batch came first, and so others on a second try.
            input = Input { pieces: input.pieces * partitions(coalesce.input()).max(1), joins_outputs: true, ..input };
        }
        links.push(Link { stage: input.stage, is_aligned: is_aligned && !input.joins_outputs });
        let rows = Node::plan(input, Arc::clone(plan.properties()), Vec::new());
        Ok(match coalesce.and(plan.fetch()) {
            Some(fetch) => Arc::new(LocalLimitExec::new(rows, fetch)),
            None => rows,
        })
    }
}

fn shape_of(plan: &Plan) -> Shape {
    match plan.downcast_ref::<RepartitionExec>() {
        Some(dealer) if matches!(dealer.partitioning(), Partitioning::Hash(..)) && !dealer.preserve_order() => {
            Shape::Hashed
        }
        Some(_) => Shape::Whole,
        None if partitions(plan) > 1 && shares_matches(plan) => Shape::Whole,
        None => Shape::Kept,
    }
}

/// What other stages count on, and would get wrong rows without.
fn essentials(plan: &Plan) -> Result<Vec<String>> {
    let mut all = vec![partitions(plan).to_string()];
    all.extend(plan.schema().fields().iter().map(|field| field.data_type().to_string()));
    plan.apply(|node| {
        all.extend(node.fetch().map(|fetch| fetch.to_string()));
        // An aggregate keeps its input's order only if it knows of it.
        all.extend(node.downcast_ref::<AggregateExec>().map(|node| format!("{:?}", node.input_order_mode())));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(all)
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(merge) = &self.merge {
            write!(f, "In the worker\n  {}", displayable(merge.as_ref()).one_line())?;
        }
        for (place, (stage, plan)) in self.all.iter().zip(&self.plans).enumerate().rev() {
            writeln!(f, "Stage {}: tasks={}", place + 1, stage.tasks)?;
            let steps = displayable(plan.as_ref()).indent(false).to_string();
            steps.lines().try_for_each(|step| writeln!(f, "  {step}"))?;
        }
        Ok(())
    }
}
