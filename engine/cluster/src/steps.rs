//! A stage's operators and their metrics, for EXPLAIN ANALYZE and for a statement's plan.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use datafusion::physical_plan::displayable;
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::executor::Pick;
use crate::node::Node;

const METRICS: [&str; 5] = ["output_rows", "elapsed_compute", "bytes_scanned", "spill_count", "spilled_bytes"];

/// Of so many of a stage's tasks, summed.
#[derive(Clone, Serialize, Deserialize)]
pub struct StageSteps {
    pub stage: usize,
    pub tasks: usize,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub depth: usize,
    pub text: String,
    pub metrics: BTreeMap<String, u64>,
}

/// Each operator before its inputs.
pub fn steps_of(plan: &Plan) -> Vec<Step> {
    let (mut steps, mut waiting) = (Vec::new(), vec![(plan, 0)]);
    while let Some((plan, mut depth)) = waiting.pop() {
        if !plan.is::<Node<Pick>>() && plan.name() != "WatchedExec" {
            let all = plan.metrics().unwrap_or_default();
            let metrics = METRICS.into_iter().filter_map(|name| {
                let sum = all.sum(|metric| metric.value().name() == name)?.as_usize();
                (sum > 0 || name == METRICS[0]).then(|| (name.to_owned(), sum as u64))
            });
            let text = displayable(plan.as_ref()).one_line().to_string().trim_end().to_owned();
            steps.push(Step { depth, text, metrics: metrics.collect() });
            depth += 1;
        }
        waiting.extend(plan.children().into_iter().rev().map(|child| (child, depth)));
    }
    steps
}

impl fmt::Display for StageSteps {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "Stage {}: tasks={}", self.stage, self.tasks)?;
        self.steps.iter().try_for_each(|Step { depth, text, metrics }| {
            let metrics: Vec<_> = metrics.iter().map(|(name, value)| metric(name, *value)).collect();
            writeln!(f, "  {}{text}, metrics=[{}]", "  ".repeat(*depth), metrics.join(", "))
        })
    }
}

fn metric(name: &str, value: u64) -> String {
    match name {
        "elapsed_compute" => format!("{name}={:.2?}", Duration::from_nanos(value)),
        _ if name.contains("bytes") => format!("{name}={}", ByteSize(value)),
        _ => format!("{name}={value}"),
    }
}
