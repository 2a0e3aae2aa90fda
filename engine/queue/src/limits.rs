//! The limits, and how each is named to a user.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::WorkerId;

/// For all workers together.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub memory: u64,
    pub running: Option<usize>,
    /// With this many statements waiting to start, another is turned away.
    pub waiting: usize,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct WorkerLimits {
    pub memory: u64,
    /// For statements that have yet to give their first page.
    pub running: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupLimits {
    pub id: i64,
    pub name: String,
    /// Workers learn of a change at different times. The highest counts.
    pub version: i64,
    /// A fraction of each worker's memory, and of that of all workers.
    pub memory: f64,
    /// The fraction of that beyond which operators spill.
    pub spill_threshold: f64,
    pub running: Option<usize>,
}

/// The statements that share a limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    Worker(WorkerId),
    GroupInWorker(i64, WorkerId),
    Group(i64),
    Gateway,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amount {
    Statements(usize),
    Memory(u64),
}

/// One that is in a statement's way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub scope: Scope,
    pub amount: Amount,
}

impl Limit {
    /// `group` is the name of the statement's own.
    pub fn describe(&self, group: &str) -> String {
        match (self.amount, self.scope) {
            (Amount::Statements(count), Scope::Worker(_)) => format!("worker.max_running_statements ({count})"),
            (Amount::Statements(count), Scope::Gateway) => format!("queue.concurrency_limit ({count})"),
            (Amount::Statements(count), _) => format!("the concurrency_limit of resource group {group} ({count})"),
            (Amount::Memory(bytes), scope) => {
                let size = ByteSize(bytes);
                match scope {
                    Scope::Worker(_) => format!("worker.memory_limit or the session's lower limit ({size})"),
                    Scope::Gateway => format!("queue.memory_limit ({size})"),
                    Scope::Group(_) => format!("the mem_limit of resource group {group} ({size} on all workers)"),
                    Scope::GroupInWorker(..) => format!("the mem_limit of resource group {group} ({size} on a worker)"),
                }
            }
        }
    }
}
