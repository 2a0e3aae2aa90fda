//! Counts each statement's processor time, and shares the processors among resource groups.
//!
//! The sharing is left to the kernel, since only it sees all of a host's workers. A *lane* is a pool of threads with one
//! priority and one set of cores, and each group has lanes of its own. A statement starts at full priority. Once it has
//! had its head start, its tasks move to a lane whose priority follows from the group's weight. Tasks move, and threads
//! stay as they are, because a process may lower a thread's priority but never raise it again.

mod account;
mod allowance;
mod lane;
mod task;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

pub use crate::account::{Account, tally};
use crate::account::{Rivalry, Seat};
use crate::allowance::Allowance;
pub use crate::lane::{Cores, core_count};
use crate::lane::{Lane, Plan};
pub use crate::task::{inherit, inherit_stream};

/// Beyond this many, a statement shares the lane that is most like the one that it should have.
const MAX_LANES: usize = 64;

/// The niceness of the heaviest group's long statements. It leaves a short one three quarters of a contested core.
const LEAST_NICENESS: f64 = 5.0;
const MOST_NICENESS: f64 = 19.0;
/// What one step of niceness divides a thread's share by.
const NICENESS_STEP: f64 = 1.25;

/// A group's claim on the processors, in one worker.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Share {
    pub group: i64,
    /// Up to 1, which is for the heaviest group when it runs in no other worker.
    pub weight: f64,
    pub cores: Cores,
    /// Whether any group has been created. If not, no thread's priority is lowered.
    pub has_rivals: bool,
}

pub struct Processors {
    /// For the work of no statement, and for head starts where there are no rivals.
    common: Arc<Lane>,
    lanes: Mutex<Vec<Arc<Lane>>>,
    allowances: Mutex<HashMap<i64, Arc<Allowance>>>,
    stack_size: usize,
}

impl Processors {
    /// Its threads last as long as the process.
    pub fn new(stack_size: usize) -> io::Result<Arc<Self>> {
        task::follow_datafusion();
        let common = Lane::start(Plan { group: None, niceness: 0, cores: Cores::all() }, stack_size)?;
        Ok(Arc::new(Self { common, lanes: Mutex::default(), allowances: Mutex::default(), stack_size }))
    }

    pub fn handle(&self) -> &Handle {
        &self.common.handle
    }

    /// The statement's tasks follow when they next yield. Not to be called from one of them: a new lane's threads
    /// could have no higher priority than the caller's.
    pub fn assign(&self, account: &Account, Share { group, weight, cores, has_rivals }: Share) {
        let niceness = (LEAST_NICENESS - weight.log(NICENESS_STEP)).clamp(LEAST_NICENESS, MOST_NICENESS).round() as i32;
        let rivalry = has_rivals.then(|| Rivalry {
            first_lane: self.lane(Plan { group: Some(group), niceness: 0, cores: Cores::all() }),
            allowance: Arc::clone(self.allowances.lock().entry(group).or_default()),
            weight,
        });
        let lane = self.lane(Plan { group: Some(group), niceness: if has_rivals { niceness } else { 0 }, cores });
        account.take(Seat { lane, rivalry });
    }

    /// For a chore of idle threads. A busy one may be left out, and another may do it twice.
    pub fn on_every_thread(&self, chore: fn()) {
        for lane in self.lanes.lock().iter().chain([&self.common]) {
            for _ in 0..lane.plan.cores.count {
                lane.handle.spawn(async move {
                    chore();
                    // So that the next task wakes another thread.
                    std::thread::sleep(Duration::from_millis(1));
                });
            }
        }
    }

    fn lane(&self, plan: Plan) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        if lanes.len() < MAX_LANES && lanes.iter().all(|lane| lane.plan != plan) {
            match Lane::start(plan, self.stack_size) {
                Ok(lane) => lanes.push(lane),
                Err(error) => tracing::warn!("Cannot start threads for a resource group: {error}"),
            }
        }
        let distance = |Plan { group, niceness, cores }: Plan| {
            (cores != plan.cores, niceness.abs_diff(plan.niceness), group != plan.group)
        };
        Arc::clone(lanes.iter().min_by_key(|lane| distance(lane.plan)).unwrap_or(&self.common))
    }
}
