//! What a worker and the desk say to each other, a line of JSON at a time.
//!
//! A worker first gives its limits, and then a [`Request`] with a statement's number. The desk answers with the whole
//! [`Standing`] of each statement for which that has changed, so a newer answer can take the place of an unsent one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{GroupLimits, Limit};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    Enter(Arrival),
    /// The statement's group has been changed.
    Alter(GroupLimits),
    /// It takes the place of one that still waits.
    Ask(Ask),
    /// Memory that is in use already, and so cannot be refused.
    Take(u64),
    GiveBack(u64),
    /// The first page is ready.
    Stream,
    /// It stops computing until its client has caught up, and keeps its memory.
    Park,
    Resume,
    Report(Usage),
    /// What a job has done since it last said. A statement tells its gateway over the link.
    Spent(Effort),
    Leave,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Arrival {
    /// The gateway's id for it. Empty for a job.
    pub operation: Vec<u8>,
    /// `None` for a worker's own upkeep, which needs no turn.
    pub group: Option<GroupLimits>,
    /// A job is never turned away.
    pub is_job: bool,
    /// For one that has had to start again, the memory without which it should not start. Otherwise 0.
    pub memory: u64,
}

/// The amounts are totals, which include what the statement holds already.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ask {
    pub least: u64,
    pub most: u64,
    /// If so, it is refused at once when memory is short. Otherwise it waits.
    pub can_spill: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub memory: u64,
    pub peak_memory: u64,
    pub cpu: Duration,
    /// How many it has kept busy of late.
    pub cores: f64,
}

/// The figures of some work that only ever grow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub cpu: Duration,
    pub rows_read: u64,
    pub bytes_read: u64,
    pub bytes_spilled: u64,
}

impl Effort {
    pub fn add(&mut self, more: Self) {
        self.cpu += more.cpu;
        self.rows_read += more.rows_read;
        self.bytes_read += more.bytes_read;
        self.bytes_spilled += more.bytes_spilled;
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            rows_read: self.rows_read.saturating_sub(earlier.rows_read),
            bytes_read: self.bytes_read.saturating_sub(earlier.bytes_read),
            bytes_spilled: self.bytes_spilled.saturating_sub(earlier.bytes_spilled),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub stage: Stage,
    /// How often it has been let in: once at its start, and once after each parking.
    pub turns: u64,
    /// All the memory that it has ever been given. The worker knows what it has taken and given back.
    pub given: u64,
    /// How many asks have arrived. The verdict is on the last.
    pub asks: u64,
    pub verdict: Verdict,
    /// The memory that its operators should plan with: all that it could have, less what is due to others.
    pub share: u64,
    /// The number of workers in which its group runs statements.
    pub workers: usize,
    /// Whether it is parked on memory that another statement cannot do without.
    pub is_in_the_way: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Arriving,
    Queued(Wait),
    Running,
    Parked,
    /// The queue holds its limit of this many.
    TurnedAway(usize),
    /// It has left, or the desk has gone.
    Lost,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    #[default]
    Granted,
    Suspended(Wait),
    /// The operator should spill.
    Refused(Limit),
    /// It would not fit even if no other statement ran.
    Impossible(Limit),
    /// Those that hold the memory are waiting for more too, and this statement is the one to let go.
    Deadlocked(Limit),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// From 1, among those of its group that wait in the same way.
    pub place: usize,
    pub limit: Limit,
}

pub(crate) fn write_line(message: &impl Serialize, out: &mut Vec<u8>) {
    // Writing to a Vec does not fail.
    serde_json::to_writer(&mut *out, message).ok();
    out.push(b'\n');
}
