//! The plans that a statement runs, with the rows and time of each operator, as its gateway is told of them.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use parking_lot::Mutex;
use skep_cluster::{StageSteps, Step};
use skep_idl::link::PlanStep;

use crate::watched::unwatched;

type Plan = Arc<dyn ExecutionPlan>;

const MAX_STEPS: usize = 300;
/// Readers of JSON recurse, and some give up at 128 levels, of which an operator takes two.
const MAX_DEPTH: i32 = 48;
/// Of an operator's text, in bytes.
const MAX_TEXT_LENGTH: usize = 500;
const INTERVAL: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Profile(Mutex<Parts>);

#[derive(Default)]
struct Parts {
    /// A statement runs several if it writes several tables, or leaves the cluster for the worker.
    plans: Vec<Vec<Operator>>,
    told: Option<Instant>,
    is_end_told: bool,
}

struct Operator {
    step: PlanStep,
    /// What has its metrics, while it may run.
    source: Option<Plan>,
}

impl Profile {
    /// For a plan that is about to run in this worker. It needs a deep stack.
    pub fn follow(&self, plan: &Plan) {
        let (mut operators, mut waiting) = (Vec::new(), vec![(plan, 0)]);
        // One more than is ever shown, which tells that there are more.
        while operators.len() <= MAX_STEPS
            && let Some((node, depth)) = waiting.pop()
        {
            let shown = unwatched(node);
            let mut text = Clipped::default();
            let _ = write!(text, "{}", fmt::from_fn(|f| shown.fmt_as(DisplayFormatType::Default, f)));
            operators.push(Operator { step: text.into_step(depth), source: Some(Arc::clone(node)) });
            if depth <= MAX_DEPTH {
                waiting.extend(shown.children().into_iter().rev().map(|child| (child, depth + 1)));
            }
        }
        self.let_go();
        self.0.lock().plans.push(operators);
    }

    /// For a plan that is about to run on the cluster. Returns its place, for [`Self::show_stages`].
    pub fn add_job(&self) -> usize {
        let plans = &mut self.0.lock().plans;
        plans.push(Vec::new());
        plans.len() - 1
    }

    pub fn show_stages<'a>(&self, place: usize, stages: impl Iterator<Item = &'a StageSteps>) {
        let steps = stages.flat_map(|StageSteps { stage, tasks, steps }| {
            let operators = steps.iter().map(|Step { depth, text, metrics }| {
                let metric = |name: &str| metrics.get(name).map(|value| *value as i64);
                let mut clipped = Clipped::default();
                let _ = clipped.write_str(text);
                let micros = metric("elapsed_compute").map(|nanos| nanos / 1000);
                PlanStep { rows: metric("output_rows"), micros, ..clipped.into_step(*depth as i32 + 2) }
            });
            [heading(1, &format!("Stage {stage}"), format!("tasks={tasks}"))].into_iter().chain(operators)
        });
        let steps = [heading(0, "Cluster", String::new())].into_iter().chain(steps).take(MAX_STEPS + 1);
        let operators = steps.map(|step| Operator { step, source: None }).collect();
        if let Some(plan) = self.0.lock().plans.get_mut(place) {
            *plan = operators;
        }
    }

    /// Keeps only the figures. A plan holds memory, and its scans keep their tables' old files from being removed.
    pub fn let_go(&self) {
        let mut parts = self.0.lock();
        let sources = parts.plans.iter_mut().flatten().filter(|operator| operator.source.is_some()).map(|operator| {
            operator.step = operator.measured();
            operator.source.take()
        });
        let sources: Vec<_> = sources.collect();
        // Freeing them may take a while, for which the link must not wait.
        drop(parts);
        drop(sources);
    }

    /// For a statement that starts again.
    pub fn clear(&self) {
        let plans = std::mem::take(&mut self.0.lock().plans);
        drop(plans);
    }

    /// `None` if the gateway has been told lately. One that `is_veiled` has only names, as EXPLAIN's has then.
    pub fn news(&self, has_ended: bool, is_veiled: bool) -> Option<Vec<PlanStep>> {
        let mut parts = self.0.lock();
        let is_due = has_ended || parts.told.is_none_or(|time| time.elapsed() >= INTERVAL);
        if !is_due || parts.is_end_told || parts.plans.is_empty() {
            return None;
        }
        (parts.told, parts.is_end_told) = (Some(Instant::now()), has_ended);

        let root = (parts.plans.len() > 1).then(|| heading(0, "Statement", String::new()));
        let offset = i32::from(root.is_some());
        let operators = parts.plans.iter().flatten().filter(|operator| operator.step.depth + offset <= MAX_DEPTH + 1);
        let mut steps = Vec::from_iter(root);
        for operator in operators {
            let (depth, is_full) = (operator.step.depth + offset, steps.len() == MAX_STEPS);
            steps.push(if is_full || depth > MAX_DEPTH {
                heading(depth, "...", "The plan is too large to show in full".into())
            } else if is_veiled {
                heading(depth, &operator.step.name, String::new())
            } else {
                PlanStep { depth, ..operator.measured() }
            });
            if is_full {
                break;
            }
        }
        Some(steps)
    }
}

impl Operator {
    fn measured(&self) -> PlanStep {
        let Some(metrics) = self.source.as_ref().and_then(|source| source.metrics()) else { return self.step.clone() };
        let micros = metrics.elapsed_compute().map(|nanos| nanos as i64 / 1000);
        PlanStep { rows: metrics.output_rows().map(|rows| rows as i64), micros, ..self.step.clone() }
    }
}

fn heading(depth: i32, name: &str, detail: String) -> PlanStep {
    PlanStep { depth, name: name.into(), detail, rows: None, micros: None }
}

/// Fails once it is full, so that a long list of values is never printed to its end.
#[derive(Default)]
struct Clipped(String);

impl Clipped {
    fn into_step(self, depth: i32) -> PlanStep {
        let (name, rest) = self.0.split_at(self.0.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(self.0.len()));
        heading(depth, name, rest.trim_start_matches(':').trim().into())
    }
}

impl Write for Clipped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_TEXT_LENGTH.checked_sub(self.0.len()).ok_or(fmt::Error)?;
        if text.len() <= room {
            self.0 += text;
            return Ok(());
        }
        self.0.extend([&text[..text.floor_char_boundary(room)], " ..."]);
        Err(fmt::Error)
    }
}
