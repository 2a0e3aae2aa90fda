//! A pool of threads with one priority and one set of cores.

use std::cell::Cell;
use std::io;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Handle};

thread_local! {
    /// The lane that this thread belongs to.
    static HERE: Cell<Option<Plan>> = const { Cell::new(None) };
}

/// Some of the process's cores, by their places among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cores {
    pub first: usize,
    pub count: usize,
}

impl Cores {
    pub fn all() -> Self {
        Self { first: 0, count: core_count() }
    }
}

pub fn core_count() -> usize {
    // Asking reads the container's limits from files.
    static COUNT: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
    *COUNT
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub group: Option<i64>,
    /// On top of the process's own.
    pub niceness: i32,
    pub cores: Cores,
}

#[derive(Debug)]
pub struct Lane {
    pub plan: Plan,
    pub handle: Handle,
}

impl Lane {
    pub fn start(plan: Plan, stack_size: usize) -> io::Result<Arc<Self>> {
        let confine = confinement(plan)?;
        let runtime = Builder::new_multi_thread()
            .thread_name(plan.group.map_or("compute".into(), |group| format!("group-{group}")))
            .worker_threads(plan.cores.count.clamp(1, core_count()))
            .thread_stack_size(stack_size)
            .on_thread_start(move || {
                HERE.set(Some(plan));
                if let Err(error) = confine() {
                    tracing::warn!("Cannot set the priority and cores of a resource group's thread: {error}");
                }
            })
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        // Pools keep the connections that its tasks open, for any statement to use, and they would end with it.
        std::mem::forget(runtime);
        Ok(Arc::new(Self { plan, handle }))
    }

    pub fn is_here(&self) -> bool {
        HERE.get() == Some(self.plan)
    }
}

/// What each of a lane's threads does to itself first.
#[cfg(target_os = "linux")]
fn confinement(plan: Plan) -> io::Result<impl Fn() -> io::Result<()> + Send + Sync> {
    use rustix::process::{getpriority_process, setpriority_process};
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    let (own_niceness, own_cores, mut cores) = (getpriority_process(None)?, sched_getaffinity(None)?, CpuSet::new());
    let places = (0..CpuSet::MAX_CPU).filter(|core| own_cores.is_set(*core));
    places.skip(plan.cores.first).take(plan.cores.count).for_each(|core| cores.set(core));
    Ok(move || {
        if plan.niceness > 0 {
            setpriority_process(None, own_niceness + plan.niceness)?;
        }
        if plan.cores != Cores::all() {
            sched_setaffinity(None, &cores)?;
        }
        Ok(())
    })
}

/// Elsewhere, niceness belongs to a whole process. Groups get equal shares.
#[cfg(not(target_os = "linux"))]
fn confinement(_: Plan) -> io::Result<impl Fn() -> io::Result<()> + Send + Sync> {
    Ok(|| Ok(()))
}
