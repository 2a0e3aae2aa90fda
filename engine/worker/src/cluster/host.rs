//! The cluster's own processes, with what they need of a worker's code.

use std::sync::Arc;

use datafusion::error::DataFusionError;
use skep_cluster::executor::{self, Host};
pub use skep_cluster::executor::{Settings as ExecutorSettings, Stop};
pub use skep_cluster::scheduler::serve as schedule;
use skep_cluster::{Extensions, Failure, FailureKind};
use skep_dialect::STACK_SIZE;
use tokio::net::TcpListener;
use tokio::runtime::Builder;

use crate::error::Error;
use crate::loads;
use crate::watched::watch;

pub fn extensions() -> Extensions {
    Extensions { nodes: vec![Arc::new(loads::Codec)], scans: vec![Arc::new(loads::FileKind)] }
}

/// Runs tasks until it is stopped or refused.
pub async fn execute(
    listener: TcpListener,
    settings: ExecutorSettings,
    stop: Stop,
) -> Result<(), Box<dyn std::error::Error>> {
    // A task decodes its plan too, so its stack is as deep as the one that has made the plan.
    let mut compute = Builder::new_multi_thread();
    let compute = compute
        .worker_threads(settings.slots)
        .thread_name("compute")
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    let host = Host {
        compute: compute.handle().clone(),
        extensions: extensions(),
        describe,
        watch: |plan, stop| watch(plan, &Arc::default(), stop),
    };
    let outcome = executor::serve(listener, settings, host, stop).await;
    compute.shutdown_background();
    outcome
}

fn describe(error: DataFusionError) -> Failure {
    let error = Error::from(error);
    let status = error.to_status();
    let kind = match &error {
        error if error.is_stale() => FailureKind::Stale,
        error if error.is_out_of_memory() => FailureKind::OutOfMemory,
        error if error.is_of_io() => FailureKind::Io,
        _ => FailureKind::Other,
    };
    Failure {
        sql_state: status.sql_state.unwrap_or_default(),
        code: status.error_code.unwrap_or_default(),
        message: status.error_message.unwrap_or_default(),
        kind,
    }
}
