//! Decides which statements run, and how much memory each gets, across all of a gateway's workers.
//!
//! The [`Ledger`] makes every decision, and has no clock, thread or socket. A [`Desk`] keeps one, and serves it to
//! workers. Each worker has a [`Channel`] to the desk, and a [`Ticket`] for each of its statements.

mod channel;
mod desk;
mod ledger;
mod limits;
mod machine;
mod messages;

pub use crate::channel::{Channel, Ticket};
pub use crate::desk::Desk;
pub use crate::ledger::{Key, Ledger, Sight, WorkerId};
pub use crate::limits::{Amount, GroupLimits, Limit, Limits, Scope, WorkerLimits};
pub use crate::machine::{MachineMemory, machine_memory, total_memory_limit, worker_memory_limit};
pub use crate::messages::{Arrival, Ask, Effort, Request, Stage, Standing, Usage, Verdict, Wait};
