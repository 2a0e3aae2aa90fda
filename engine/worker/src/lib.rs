//! The resident worker: serves TCLIService to its gateway, runs operations and spools their results.
//!
//! One thread serves the link and never computes, so status and cancel calls are answered, and leases are renewed,
//! while every core is busy.
//! Each operation has a thread of its own, with a stack deep enough for any statement, which plans it and collects its
//! rows. The query's operators run on a pool with a thread for each core.
//!
//! A worker holds no sessions. Each call that starts an operation brings its session's state along.
//!
//! A job worker is the same engine with no link. It takes its work from the metastore.

mod admission;
mod catalog;
mod check;
mod cluster;
mod demo;
mod engine;
mod error;
mod groups;
mod jobs;
mod link;
mod loads;
mod materialized;
mod metadata;
mod operation;
mod pattern;
mod profile;
mod relations;
mod result;
mod rewrite;
mod rights;
mod run;
mod statements;
mod threads;
mod watched;

use std::sync::Arc;
use std::time::Duration;

use skep_dialect::STACK_SIZE;
use skep_governor::Processors;
use skep_idl::WORKER_READY;
use skep_idl::link::Setup;
use tokio::net::UnixListener;
use tokio::runtime::Builder;

use crate::admission::Queue;
pub use crate::check::check;
pub use crate::cluster::*;
use crate::engine::Engine;
pub use crate::result::ArrowPages;

/// How many operations may be queued, running or streaming at once.
const MAX_ACTIVE_OPERATIONS: usize = 1024;

/// Serves the gateway that has started this process.
pub fn serve(setup: Setup) -> Result<(), Box<dyn std::error::Error>> {
    with_engine(&setup, Some(setup.max_running_statements as usize), async |engine| {
        if setup.create_demo {
            engine.compute.spawn(demo::create(Arc::clone(&engine))).await??;
        }
        let listener = UnixListener::bind(&setup.socket_path)?;
        println!("{WORKER_READY}");
        Ok(link::serve(listener, engine).await?)
    })
}

/// Runs jobs, and never returns unless it cannot start.
pub fn build(setup: Setup) -> Result<(), Box<dyn std::error::Error>> {
    with_engine(&setup, None, async |engine| {
        if !engine.policy.is_enforced && !engine.storage.metastore.snapshot().await?.account_names().await?.is_empty() {
            tracing::warn!("The metastore has users, but auth.methods is not set here, so jobs run with all rights");
        }
        Ok(jobs::work(engine, setup.jobs.max_running as usize).await?)
    })
}

fn with_engine(
    setup: &Setup,
    max_running_statements: Option<usize>,
    work: impl AsyncFnOnce(Arc<Engine>) -> Result<(), Box<dyn std::error::Error>>,
) -> Result<(), Box<dyn std::error::Error>> {
    let processors = Processors::new(STACK_SIZE / 4)?;
    let control = Builder::new_current_thread()
        .thread_name("operation")
        .thread_stack_size(STACK_SIZE)
        .max_blocking_threads(MAX_ACTIVE_OPERATIONS)
        .enable_all()
        .build()?;
    control.block_on(async {
        let queue = Queue::join(setup, max_running_statements, processors.handle())?;
        let engine = Arc::new(Engine::start(setup, processors, queue).await?);
        let watching = Arc::clone(&engine);
        tokio::spawn(async move { watching.queue.watch(&watching.processors).await });
        tokio::spawn(Arc::clone(&engine.warehouse).beat());
        engine.compute.spawn(Arc::clone(&engine.warehouse).keep_up());
        engine.compute.spawn(Arc::clone(&engine).sweep_caches(Duration::from_millis(setup.cache_millis as u64)));
        work(engine).await
    })
}
