//! The machine's memory, and the limits that follow from it.

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub struct MachineMemory {
    pub total: u64,
    pub available: u64,
}

/// Or the container's, if that has less.
pub fn machine_memory() -> MachineMemory {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    match system.cgroup_limits().filter(|limits| limits.total_memory < system.total_memory()) {
        Some(limits) => {
            MachineMemory { total: limits.total_memory, available: limits.total_memory.saturating_sub(limits.rss) }
        }
        None => MachineMemory { total: system.total_memory(), available: system.available_memory() },
    }
}

/// What `worker.memory_limit` comes to.
pub fn worker_memory_limit(setting: Option<u64>) -> u64 {
    setting.unwrap_or_else(|| machine_memory().total / 2)
}

/// What `queue.memory_limit` comes to. Unless it is set, it leaves one worker all of its own limit.
pub fn total_memory_limit(setting: Option<u64>, for_worker: Option<u64>) -> u64 {
    setting.unwrap_or_else(|| (machine_memory().total / 10 * 7).max(worker_memory_limit(for_worker)))
}
