//! One member of the pool, of any kind, and its life.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tokio::process::Command;
use tokio::sync::{Semaphore, watch};

use super::Log;
use super::worker::Link;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::session::Activity;
use crate::target::Target;

const MAX_OUTPUT_LINES: usize = 1000;

pub struct Engine {
    /// Counts from 1 in each gateway.
    pub id: u64,
    pub pid: Option<u32>,
    pub door: Door,
    pub started: Instant,
    pub(super) leases: AtomicUsize,
    /// Statements that are running or queued.
    pub(super) load: AtomicUsize,
    /// Whether a statement has finished here.
    pub(super) has_served: AtomicBool,
    pub(super) activity: Activity,
    life: watch::Sender<Life>,
    output: watch::Sender<Output>,
}

/// How calls reach an engine.
pub enum Door {
    Worker(Link),
    /// Plain TCLIService. A worker has places of its own for running statements, and another server gets them here.
    Foreign {
        target: Target,
        places: Arc<Semaphore>,
    },
}

/// An engine only ever moves down this list.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd)]
pub enum Life {
    Starting,
    Ready,
    /// The reason, if it was our decision.
    Ending(Option<&'static str>),
    Gone {
        ending: Ending,
        reason: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Ending {
    Ordered,
    Crashed,
    /// It said why it could not start, and another would say the same.
    Refused,
}

/// The last lines that an engine printed.
#[derive(Default)]
struct Output {
    lines: VecDeque<String>,
    total: usize,
}

impl Door {
    pub fn foreign(target: Target, config: &Config) -> Self {
        Self::Foreign { target, places: Arc::new(Semaphore::new(config.max_running_statements.get().into())) }
    }
}

impl Engine {
    /// One with no process is ready at once, and gone as soon as it is ended.
    pub(super) fn new(pid: Option<u32>, door: Door) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            id: COUNT.fetch_add(1, SeqCst),
            pid,
            door,
            started: Instant::now(),
            leases: AtomicUsize::new(0),
            load: AtomicUsize::new(0),
            has_served: AtomicBool::new(false),
            activity: Activity::now(),
            life: watch::Sender::new(if pid.is_some() { Life::Starting } else { Life::Ready }),
            output: watch::Sender::default(),
        })
    }

    pub fn life(&self) -> Life {
        self.life.borrow().clone()
    }

    pub fn has_ended(&self) -> bool {
        *self.life.borrow() > Life::Ready
    }

    pub fn load(&self) -> usize {
        self.load.load(SeqCst)
    }

    /// `None` while it is leased.
    pub fn idle_time(&self) -> Option<Duration> {
        (self.leases.load(SeqCst) == 0).then(|| self.activity.idle_time())
    }

    pub fn end(&self, reason: &'static str) {
        self.advance(Life::Ending(Some(reason)));
        if self.pid.is_none() {
            self.bury(Ending::Ordered, String::new());
        }
    }

    /// Only the first reason for ending counts.
    pub(super) fn advance(&self, next: Life) {
        self.life.send_if_modified(|life| {
            let moves = *life < next && std::mem::discriminant(life) != std::mem::discriminant(&next);
            if moves {
                *life = next;
            }
            moves
        });
    }

    /// For when the process has been reaped. `ending` and `reason` count unless it was our decision.
    pub(super) fn bury(&self, ending: Ending, reason: String) {
        let (ending, reason) = match self.life() {
            Life::Ending(Some(ours)) => (Ending::Ordered, ours.to_owned()),
            _ => (ending, reason),
        };
        if ending == Ending::Ordered {
            tracing::info!(engine = self.id, pid = self.pid, "Ended an engine: {reason}");
        } else {
            tracing::warn!(engine = self.id, pid = self.pid, "An engine ended: {reason:?}");
        }
        self.advance(Life::Gone { ending, reason });
    }

    pub(super) async fn until_ending(&self) {
        self.until(|life| *life > Life::Ready).await;
    }

    /// Copies what it prints to `log` while it starts.
    pub(super) async fn ready(&self, log: &Log<'_>) -> Result<()> {
        if *self.life.borrow() == Life::Ready {
            return Ok(());
        }
        let (mut output, mut copied) = (self.output.subscribe(), 0);
        loop {
            let life = tokio::select! {
                life = self.until(|life| matches!(life, Life::Ready | Life::Gone { .. })) => Some(life),
                _ = output.changed() => None,
            };
            {
                let Output { lines, total } = &*output.borrow_and_update();
                lines.iter().skip(lines.len().saturating_sub(total - copied)).cloned().for_each(log);
                copied = *total;
            }
            match life {
                Some(Some(Life::Ready)) => return Ok(()),
                Some(_) => return Err(self.gone().await),
                None => {}
            }
        }
    }

    /// Waits until the process has been reaped, and says how it ended.
    pub async fn gone(&self) -> Error {
        match (self.until(|life| matches!(life, Life::Gone { .. })).await, &self.door) {
            (Some(Life::Gone { reason, .. }), Door::Foreign { .. }) => {
                Error::Foreign(format!("The engine ended: {reason}"))
            }
            (Some(Life::Gone { reason, ending: Ending::Refused }), _) => Error::WorkerUnavailable(reason),
            (Some(Life::Gone { reason, .. }), _) => Error::WorkerEnded(reason),
            _ => Error::WorkerEnded("for no known reason".into()),
        }
    }

    async fn until(&self, condition: impl FnMut(&Life) -> bool) -> Option<Life> {
        self.life.subscribe().wait_for(condition).await.ok().map(|life| life.clone())
    }

    pub(super) fn print(&self, line: String) {
        self.output.send_modify(|output| {
            if output.lines.len() == MAX_OUTPUT_LINES {
                output.lines.pop_front();
            }
            output.lines.push_back(line);
            output.total += 1;
        });
    }

    pub(super) fn printed(&self) -> Vec<String> {
        self.output.borrow().lines.iter().cloned().collect()
    }

    /// Ends the engine once it is unhealthy.
    pub(super) async fn check_health<F: Future>(&self, timeout: Duration, check: impl Fn() -> F) {
        until_unhealthy(timeout, check).await;
        self.end("it stopped answering (worker.health_timeout)");
    }
}

/// Runs `check` now and then, and returns when it takes longer than `timeout`.
pub async fn until_unhealthy<F: Future>(timeout: Duration, check: impl Fn() -> F) {
    loop {
        tokio::time::sleep(timeout / 4).await;
        if tokio::time::timeout(timeout, check()).await.is_err() {
            return;
        }
    }
}

/// Skep's own binary, to be run in a process group of its own, so that Ctrl-C reaches only the gateway.
pub fn own_program(subcommand: &str) -> io::Result<Command> {
    // On Linux, once an upgrade has replaced the file, only /proc leads to the program that is running.
    let program = Some(std::env::current_exe()?).filter(|path| path.exists());
    let mut command = Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()));
    command.arg(subcommand).stdin(std::process::Stdio::piped()).process_group(0);
    Ok(command)
}
