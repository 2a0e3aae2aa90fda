//! Ballista's scheduler and executors, and running a plan on them.
//!
//! The worker cuts a finished plan into [`Stages`]. Ballista's scheduler sees only their outline, as its own planner
//! would optimize each stage again without knowing what the others count on. It decides which stages are ready and
//! which must run again, and Ballista's shuffle keeps and serves their outputs.

mod client;
mod codec;
pub mod executor;
mod fetch;
pub mod functions;
mod input;
mod node;
mod planning;
mod protocol;
pub mod scans;
pub mod scheduler;
mod stages;
mod steps;
mod subqueries;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;

pub use self::client::{Job, Observer, Trouble, slots};
pub use self::planning::{for_cluster, partitions_for};
pub use self::protocol::{Failure, FailureKind, Progress};
pub use self::stages::Stages;
pub use self::steps::{StageSteps, Step};
pub use self::subqueries::as_joins;

type Plan = Arc<dyn ExecutionPlan>;

/// In a task's configuration. Its plan is narrowed to that partition, which the operators then see as their only one.
pub struct TaskPartition(pub usize);

/// What other crates add to plans.
#[derive(Clone, Default)]
pub struct Extensions {
    pub nodes: Vec<Arc<dyn PhysicalExtensionCodec>>,
    pub scans: Vec<Arc<dyn scans::Kind>>,
}
