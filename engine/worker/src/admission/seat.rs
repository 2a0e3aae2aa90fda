//! One statement's turn: waiting for it, parking, and keeping to its group's limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use datafusion::execution::memory_pool::MemoryPool;
use parking_lot::Mutex;
use skep_governor::Share;
use skep_metastore::groups::Group;
use skep_queue::{Arrival, Effort, Request, Stage, Standing, Ticket, Usage, Wait};
use tokio::time::{sleep, timeout};

use super::memory::{Holder, Memory};
use super::share::{limits_of, share_of};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::operation::{Operation, Phase};
use crate::result::ResultSet;
use crate::run::Run;

/// How often the first in a queue looks whether its group has been changed.
const GROUP_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Seat {
    engine: Arc<Engine>,
    operation: Arc<Operation>,
    group: Group,
    is_job: bool,
    /// `None` for a job, which has a timeout of its own.
    timeout: Option<Duration>,
    memory: Arc<Memory>,
    is_streaming: AtomicBool,
    reviewed: Mutex<Review>,
}

struct Review {
    time: Instant,
    usage: Usage,
    share: Option<Share>,
}

impl Seat {
    pub(super) fn enter(run: &Run, group: Group) -> Arc<Self> {
        let (engine, operation) = (Arc::clone(&run.engine), Arc::clone(&run.operation));
        let is_job = run.claim.is_some();
        let ticket = engine.queue.channel.enter(Arrival {
            operation: run.context.operation_id.clone(),
            group: Some(limits_of(&group, &engine.groups.latest())),
            is_job,
            memory: operation.tab.least_memory.load(Relaxed),
        });
        let timeout = run.claim.is_none().then_some(engine.queue.timeout);
        let holder = Holder::Statement { operation: Arc::clone(&operation), group: group.clone() };
        let memory = Arc::new(Memory::new(ticket, holder, timeout, engine.compute.clone()));
        let usage = Usage { cpu: operation.cpu.used(), ..Usage::default() };
        let reviewed = Mutex::new(Review { time: Instant::now(), usage, share: None });
        Arc::new(Self {
            engine,
            operation,
            group,
            is_job,
            timeout,
            memory,
            is_streaming: AtomicBool::new(false),
            reviewed,
        })
    }

    pub(super) fn pool(&self) -> Arc<dyn MemoryPool> {
        Arc::clone(&self.memory) as _
    }

    pub(super) async fn until_started(&self) -> Result<()> {
        self.until_turn(1, self.timeout).await?;
        self.memory.keep_grant();
        if let Some(rows) = self.group.big_query_scan_rows_limit {
            self.operation
                .meter
                .limit_rows(rows, past_limit("read more rows", "big_query_scan_rows_limit", &self.group, rows));
        }
        self.take_share(&mut self.reviewed.lock());
        Ok(())
    }

    /// From then on, it no longer counts towards `worker.max_running_statements`.
    pub(super) fn note_first_page(&self) {
        if matches!(self.operation.state().phase, Phase::Streaming) && !self.is_streaming.swap(true, Relaxed) {
            self.ticket().send(Request::Stream);
        }
    }

    /// Gives up its turn until the spool has room, and then waits for another.
    pub(super) async fn park(&self, result: &ResultSet) -> Result<()> {
        let turns = self.ticket().standing().turns;
        self.memory.give_back_unused();
        self.ticket().send(Request::Park);
        let limit = self.engine.queue.unread_timeout;
        let until_abandoned = async {
            loop {
                let position = result.spool.position();
                sleep(limit).await;
                self.ticket().until(|standing| standing.is_in_the_way).await;
                if result.spool.position() == position {
                    return;
                }
            }
        };
        tokio::select! {
            room = self.operation.unless_stopped(result.spool.until_room()) => room?,
            () = until_abandoned => return Err(self.operation.exceed(format!(
                "No rows were fetched for {limit:?} (queue.unread_timeout), and another statement needs this one's \
                memory. Run it again, and fetch its rows without a pause"
            ))),
        }
        self.ticket().send(Request::Resume);
        self.until_turn(turns + 1, None).await
    }

    /// Reports what it uses, and stops it if that is too much.
    pub(super) fn review(&self) {
        let (mut last, cpu) = (self.reviewed.lock(), self.operation.cpu.used());
        let usage = Usage {
            memory: self.memory.reserved() as u64,
            peak_memory: self.operation.tab.peak_memory.load(Relaxed),
            cpu,
            cores: cpu
                .saturating_sub(last.usage.cpu)
                .div_duration_f64(last.time.elapsed().max(Duration::from_millis(1))),
        };
        last.time = Instant::now();
        if std::mem::replace(&mut last.usage, usage) != usage {
            self.ticket().send(Request::Report(usage));
        }
        self.tell_effort();
        self.take_share(&mut last);
        let seconds = self.group.big_query_cpu_second_limit.filter(|seconds| cpu > Duration::from_secs(*seconds));
        let excess =
            seconds.map(|limit| past_limit("used more CPU time", "big_query_cpu_second_limit", &self.group, limit));
        if let Some(text) = excess.or_else(|| self.operation.meter.excess()) {
            self.operation.exceed(text);
        }
    }

    fn tell_effort(&self) {
        if !self.is_job {
            return;
        }
        let Operation { meter, cpu, tab, .. } = &*self.operation;
        let (rows_read, bytes_read) =
            meter.progress().map_or((0, 0), |progress| (progress.rows_read as u64, progress.bytes_read as u64));
        let all = Effort { cpu: cpu.used(), rows_read, bytes_read, bytes_spilled: tab.spilled.load(Relaxed) };
        let mut told = tab.told.lock();
        let news = all.since(*told);
        told.add(news);
        self.ticket().send(Request::Spent(news));
    }

    fn take_share(&self, last: &mut Review) {
        let share = share_of(&self.group, &self.engine.groups.latest(), self.ticket().standing().workers);
        if last.share.replace(share) != Some(share) {
            self.engine.processors.assign(&self.operation.cpu, share);
        }
    }

    async fn until_turn(&self, turn: u64, limit: Option<Duration>) -> Result<()> {
        let is_answered = |standing: &Standing| {
            standing.turns >= turn || matches!(standing.stage, Stage::Queued(_) | Stage::TurnedAway(_))
        };
        let standing = self.operation.unless_stopped(self.ticket().until(is_answered)).await?;
        if standing.turns >= turn {
            return Ok(());
        }
        let (since, tab) = (Instant::now(), &self.operation.tab);
        tab.is_waiting.store(true, Relaxed);
        let waited = self.operation.unless_stopped(timeout(limit.unwrap_or(Duration::MAX), self.wait_in_line())).await;
        tab.is_waiting.store(false, Relaxed);
        let group = &self.group.name;
        match waited?.unwrap_or_else(|_| self.ticket().standing().stage) {
            Stage::Running => {
                self.operation.log(format!("Left the queue after {:.3} s", since.elapsed().as_secs_f64()));
                Ok(())
            }
            Stage::Queued(Wait { place, limit: obstacle }) => Err(self.operation.exceed(format!(
                "The statement timed out after {:?} in the queue (queue.timeout), at place {place}. \
                It was held back by {}",
                limit.unwrap_or_default(),
                obstacle.describe(group),
            ))),
            Stage::TurnedAway(length) => Err(self.operation.exceed(format!(
                "The queue is full, with {length} statements waiting (queue.max_length). Try again later"
            ))),
            Stage::Arriving | Stage::Parked | Stage::Lost => Err(Error::Internal("the queue has gone".into())),
        }
    }

    /// Logs each change of its place, and returns the stage that follows.
    async fn wait_in_line(&self) -> Stage {
        loop {
            let stage = self.ticket().standing().stage;
            let Stage::Queued(Wait { place, limit }) = stage else { return stage };
            let group = &self.group.name;
            self.operation.log(format!("Queued at place {place} in {group}, held back by {}", limit.describe(group)));
            tokio::select! {
                _ = self.ticket().until(|standing| standing.stage != stage) => {}
                () = self.pass_on_changes(), if place == 1 => {}
            }
        }
    }

    /// Never returns. Otherwise a limit that has been raised would count only once another statement came or went.
    async fn pass_on_changes(&self) {
        loop {
            sleep(GROUP_CHECK_INTERVAL).await;
            if let Ok(groups) = self.engine.groups.refresh(&self.engine.storage.metastore).await {
                self.ticket().send(Request::Alter(limits_of(&self.group, &groups)));
            }
        }
    }

    fn ticket(&self) -> &Ticket {
        &self.memory.ticket
    }
}

impl Drop for Seat {
    /// A task that is being aborted may hold the pool a little longer.
    fn drop(&mut self) {
        self.tell_effort();
        self.ticket().leave();
    }
}

pub fn past_limit(deed: &str, property: &str, group: &Group, limit: u64) -> String {
    format!("The statement has {deed} than the {property} of resource group {} allows ({limit})", group.name)
}
