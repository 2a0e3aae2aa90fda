//! What the system says of the gateway's process and of its children, so that a worker that is stuck is still measured.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::gateway::Gateway;
use crate::pool::Member;

const GATEWAY: &str = "gateway";
const WORKER: &str = "worker";
const JOB_WORKER: &str = "job_worker";

/// Of all the processes of one role.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub count: u64,
    pub resident: u64,
    /// Those that have ended stay in it, up to the last look at them.
    pub cpu: Duration,
}

#[derive(Default)]
pub struct Processes {
    /// What each had used at the last look.
    cpu: HashMap<Pid, Duration>,
    totals: BTreeMap<&'static str, Footprint>,
}

impl Gateway {
    /// By role.
    pub(super) fn measure_processes(&self) -> BTreeMap<&'static str, Footprint> {
        // Held from here, or a look with an older list could forget a process, which would then be counted twice.
        let mut processes = self.monitor.processes.lock();
        let workers = self.pool.members().into_iter().filter(Member::is_worker);
        let all = [(GATEWAY, Some(std::process::id())), (JOB_WORKER, *self.jobs.builder_pid.lock())];
        let all = all.into_iter().chain(workers.map(|member| (WORKER, member.engine.pid)));
        processes.measure(&all.filter_map(|(role, pid)| Some((role, Pid::from_u32(pid?)))).collect::<Vec<_>>());
        processes.totals.clone()
    }
}

impl Processes {
    fn measure(&mut self, all: &[(&'static str, Pid)]) {
        let (mut system, pids) = (System::new(), Vec::from_iter(all.iter().map(|(_, pid)| *pid)));
        let figures = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, figures);
        for role in [GATEWAY, WORKER, JOB_WORKER] {
            let total = self.totals.entry(role).or_default();
            (total.count, total.resident) = (0, 0);
        }
        self.cpu.retain(|pid, _| pids.contains(pid));
        for (role, pid) in all {
            let total = self.totals.entry(role).or_default();
            total.count += 1;
            if let Some(process) = system.process(*pid) {
                let cpu = Duration::from_millis(process.accumulated_cpu_time());
                total.cpu += cpu.saturating_sub(self.cpu.insert(*pid, cpu).unwrap_or_default());
                total.resident += process.memory();
            }
        }
    }
}
