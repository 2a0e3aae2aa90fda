//! Chooses where a plan runs, and runs it on the cluster if that is the place.

mod host;
mod observer;

use std::fmt;
use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::{CardinalityEffect, EmissionType};
use skep_cluster::{FailureKind, Job, Stages, Trouble};
use skep_idl::settings::{EXECUTION, value_of};

pub use self::host::{ExecutorSettings, Stop, execute, schedule};
use self::observer::Observer;
use crate::error::{Error, Result};
use crate::run::Run;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Execution {
    Local,
    Cluster,
    Auto,
}

/// Where a plan is to run.
pub(crate) struct Placement {
    /// `None` for the worker.
    pub stages: Option<Stages>,
    reason: String,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Execution: {}, since {}", if self.stages.is_some() { "cluster" } else { "local" }, self.reason)
    }
}

enum Choice {
    Worker(String),
    Cluster { partitions: usize, reason: String },
}

impl Run {
    /// `local` is the plan as it would run here. `None` if there is no cluster and the session has asked for nothing.
    pub(crate) async fn place(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        local: &Plan,
    ) -> Result<Option<Placement>> {
        if self.engine.cluster.scheduler.is_none() && self.execution()? == Execution::Auto {
            return Ok(None);
        }
        let bytes = if reads_all(local, false) { skep_cluster::scans::bytes_to_read(local) } else { 0 };
        let (stages, reason) = match self.choose_site(bytes).await? {
            Choice::Worker(reason) => (None, reason),
            Choice::Cluster { partitions, reason } => {
                let state = skep_cluster::for_cluster(state, partitions);
                let plan = skep_cluster::as_joins(plan.clone())?;
                match cut(self.operation.unless_stopped(state.create_physical_plan(&plan)).await??) {
                    Ok(stages) => (Some(stages), reason),
                    Err(cause) => (None, self.fall_back(cause)?),
                }
            }
        };
        Ok(Some(Placement { stages, reason }))
    }

    /// Into how many partitions to split work that reads so many bytes. `None` if it is to run in the worker.
    pub(crate) async fn cluster_for(&self, bytes: u64) -> Result<Option<usize>> {
        Ok(match self.choose_site(bytes).await? {
            Choice::Worker(_) => None,
            Choice::Cluster { partitions, .. } => Some(partitions),
        })
    }

    /// Runs a finished plan as a job, and gives a leaf with its partitions. `progress` is told the share of its tasks that
    /// have finished. `None` if it must run in the worker after all.
    pub(crate) async fn on_cluster_with(
        &self,
        plan: Plan,
        progress: impl Fn(f64) + Send + 'static,
    ) -> Result<Option<Plan>> {
        let job = match cut(plan) {
            Ok(stages) => self.submit(stages, progress).await?,
            Err(cause) => self.fall_back(cause).map(|_| None)?,
        };
        Ok(job.map(|job| job.output(usize::MAX)).transpose()?)
    }

    /// Waits for the last stage. `None` if it must run in the worker after all.
    pub(crate) async fn submit(
        &self,
        stages: Stages,
        progress: impl Fn(f64) + Send + 'static,
    ) -> Result<Option<Arc<Job>>> {
        let scheduler = self.engine.cluster.scheduler.as_deref().unwrap_or_default();
        let observer = Observer::new(Arc::clone(&self.operation), &stages, progress)?;
        let is_analyzed = self.claim.is_none();
        match self.operation.unless_stopped(Job::run(scheduler, stages, is_analyzed, observer)).await? {
            Ok(job) => Ok(Some(job)),
            Err(Trouble::Unusable(cause)) => self.fall_back(cause).map(|_| None),
            Err(Trouble::Task(failure))
                if failure.kind == FailureKind::OutOfMemory && self.execution()? == Execution::Auto =>
            {
                self.fall_back("a task needs more memory than an executor's slot has".into()).map(|_| None)
            }
            Err(trouble) => Err(trouble.into()),
        }
    }

    /// This run with no cluster, if `error` has come from reading a job's output and the session will have the worker.
    pub(crate) fn without_cluster(&self, error: &Error) -> Option<Self> {
        (error.is_of_lost_cluster() && self.fall_back("the cluster's rows could not be read".into()).is_ok())
            .then(|| self.with_setting(EXECUTION, Some("local")))
    }

    async fn choose_site(&self, bytes: u64) -> Result<Choice> {
        let (execution, least) = (self.execution()?, self.engine.cluster.min_input_size as u64);
        let reason = match execution {
            Execution::Local => return Ok(Choice::Worker(format!("{EXECUTION} says so"))),
            Execution::Cluster => format!("{EXECUTION} says so"),
            Execution::Auto => {
                let comparison = if bytes < least { "less than" } else { "at least" };
                format!("it reads {comparison} {}", ByteSize(least))
            }
        };
        if execution == Execution::Auto && bytes < least {
            return Ok(Choice::Worker(reason));
        }
        let Some(scheduler) = &self.engine.cluster.scheduler else {
            let cause = "the server's setting cluster.scheduler is empty".to_owned();
            return if execution == Execution::Auto { Ok(cause) } else { self.fall_back(cause) }.map(Choice::Worker);
        };
        match self.operation.unless_stopped(skep_cluster::slots(scheduler)).await? {
            Ok(slots) => Ok(Choice::Cluster { partitions: skep_cluster::partitions_for(slots, bytes), reason }),
            Err(trouble) => self.fall_back(trouble.to_string()).map(Choice::Worker),
        }
    }

    /// Gives `cause` back, unless the session will have nothing but the cluster.
    fn fall_back(&self, cause: String) -> Result<String> {
        if self.execution()? == Execution::Cluster {
            return Err(Trouble::Unusable(cause).into());
        }
        self.operation.log(format!("Running in the worker, since {cause}"));
        Ok(cause)
    }

    pub(crate) fn execution(&self) -> Result<Execution> {
        let value = value_of(&self.context.session.settings, EXECUTION).unwrap_or("auto").trim();
        let names = [("auto", Execution::Auto), ("local", Execution::Local), ("cluster", Execution::Cluster)];
        let found = names.into_iter().find(|(name, _)| value.eq_ignore_ascii_case(name));
        let (_, execution) = found
            .ok_or_else(|| Error::Invalid(format!("{EXECUTION} must be local, cluster or auto, not '{value:.100}'")))?;
        Ok(execution)
    }
}

/// Whether any scan goes on to its end. One whose rows all flow straight into a LIMIT reads next to nothing.
fn reads_all(plan: &Plan, is_limited: bool) -> bool {
    let (inputs, has_limit) = (plan.children(), plan.fetch().is_some());
    if inputs.is_empty() {
        return !is_limited && !has_limit;
    }
    let keeps_rows = match plan.cardinality_effect() {
        CardinalityEffect::Equal => true,
        _ => matches!(plan.name(), "CoalescePartitionsExec" | "GlobalLimitExec" | "LocalLimitExec"),
    };
    let flows = keeps_rows && plan.properties().emission_type == EmissionType::Incremental;
    inputs.into_iter().any(|input| reads_all(input, flows && (is_limited || has_limit)))
}

fn cut(plan: Plan) -> std::result::Result<Stages, String> {
    Stages::cut(plan, &host::extensions())
        .map_err(|error| format!("its plan cannot be sent to executors: {}", error.find_root().message()))
}
