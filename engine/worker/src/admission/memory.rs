//! One statement's memory: a pool that draws on grants from the queue, and gives back what it frees.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;
use skep_metastore::groups::Group;
use skep_queue::{Ask, Limit, Request, Stage, Standing, Ticket, Verdict, Wait};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::seat::past_limit;
use crate::error::Error;
use crate::operation::Operation;

const LEAST_CHUNK: u64 = 512 << 10;
/// How often a suspended request looks whether it has been cancelled, or its statement has freed memory itself.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Memory {
    pub(super) ticket: Ticket,
    holder: Holder,
    /// For a suspension.
    timeout: Option<Duration>,
    runtime: Handle,
    /// Requests are sent under this lock, so the queue hears of the changes in their order.
    books: Mutex<Books>,
    /// Held by the one request that is with the queue.
    asking: tokio::sync::Mutex<()>,
}

pub enum Holder {
    Statement { operation: Arc<Operation>, group: Group },
    Upkeep { limit: usize },
}

#[derive(Default)]
struct Books {
    used: u64,
    /// By the request that is with the queue.
    wanted: u64,
    /// The part of the grant that is not given back.
    kept: u64,
    taken: u64,
    /// What has been taken without a grant. It goes back as soon as it is free, or it would serve to pass the limit.
    owed: u64,
    given_back: u64,
    asks: u64,
}

/// Why a request was not met.
enum Refusal {
    Verdict(Verdict),
    TimedOut(Limit),
    Ended,
}

impl Memory {
    pub fn new(ticket: Ticket, holder: Holder, timeout: Option<Duration>, runtime: Handle) -> Self {
        Self { ticket, holder, timeout, runtime, books: Mutex::default(), asking: tokio::sync::Mutex::default() }
    }

    pub fn for_upkeep(ticket: Ticket, limit: usize, timeout: Duration, runtime: Handle) -> Self {
        Self::new(ticket, Holder::Upkeep { limit }, Some(timeout), runtime)
    }

    /// What it was let in with stays its own.
    pub fn keep_grant(&self) {
        let mut books = self.books.lock();
        books.kept = self.granted(&books);
    }

    pub fn give_back_unused(&self) {
        let mut books = self.books.lock();
        books.kept = 0;
        self.give_back(&mut books, 0);
    }

    fn granted(&self, books: &Books) -> u64 {
        self.ticket.standing().given + books.taken - books.given_back
    }

    /// Gives back what it owes, and all but `slack` if there is more than twice that.
    fn give_back(&self, books: &mut Books, slack: u64) {
        let keep = books.kept.max(books.used + books.wanted + slack);
        let surplus = self.granted(books).saturating_sub(keep);
        let unused = self.granted(books).saturating_sub(books.used);
        let returned = books.owed.min(unused).max(if surplus > slack { surplus } else { 0 });
        if returned > 0 {
            books.given_back += returned;
            books.owed = books.owed.saturating_sub(returned);
            self.ticket.send(Request::GiveBack(returned));
        }
    }

    /// Returns whether the grant covers them.
    fn try_use(&self, books: &mut Books, bytes: u64) -> bool {
        let fits = books.used.saturating_add(bytes) <= self.granted(books);
        if fits {
            books.used += bytes;
            self.note_growth(books.used);
        }
        fits
    }

    fn note_growth(&self, used: u64) {
        let Holder::Statement { operation, group } = &self.holder else { return };
        operation.tab.peak_memory.fetch_max(used, Relaxed);
        if let Some(limit) = group.big_query_mem_limit.filter(|limit| used > *limit) {
            operation.exceed(past_limit("used more memory", "big_query_mem_limit", group, limit));
        }
    }

    async fn obtain(&self, bytes: u64, can_spill: bool) -> std::result::Result<(), Refusal> {
        let is_suspended = |standing: &Standing| matches!(standing.verdict, Verdict::Suspended(_));
        let _asking = tokio::select! {
            biased;
            asking = self.asking.lock() => asking,
            standing = self.ticket.until(is_suspended), if can_spill => return Err(Refusal::Verdict(standing.verdict)),
        };
        self.books.lock().wanted = bytes;
        let mut suspension = None;
        let outcome = self.negotiate(bytes, can_spill, &mut suspension).await;
        let mut books = self.books.lock();
        books.wanted = 0;
        if let Some(since) = suspension {
            // The queue may still have the request.
            self.ask(&mut books, Ask { least: 0, most: 0, can_spill: false });
            let seconds = since.elapsed().as_secs_f64();
            self.note_waiting(false, outcome.is_ok().then(|| format!("Resumed after {seconds:.3} s")));
        }
        outcome
    }

    /// It asks again after each look, as the amount that it lacks may have changed.
    async fn negotiate(
        &self,
        bytes: u64,
        can_spill: bool,
        suspension: &mut Option<Instant>,
    ) -> std::result::Result<(), Refusal> {
        let mut logged = None;
        loop {
            let asks = {
                let mut books = self.books.lock();
                if self.try_use(&mut books, bytes) {
                    return Ok(());
                }
                let least = books.used.saturating_add(bytes);
                self.ask(&mut books, Ask { least, most: least.saturating_add(chunk(least)), can_spill })
            };
            let mut standing = self.ticket.until(|standing| standing.asks == asks).await;
            if let Verdict::Suspended(wait @ Wait { place, limit }) = standing.verdict {
                if logged.replace(wait) != Some(wait) {
                    let (size, limit) = (ByteSize(bytes), limit.describe(self.group_name()));
                    let line = format!("Suspended at place {place} with its work kept, for {size} more of {limit}");
                    self.note_waiting(true, Some(line));
                }
                let since = *suspension.get_or_insert_with(Instant::now);
                if self.timeout.is_some_and(|timeout| since.elapsed() >= timeout) {
                    return Err(Refusal::TimedOut(limit));
                }
                let verdict = standing.verdict;
                standing =
                    timeout(LOOK_INTERVAL, self.ticket.until(|now| now.verdict != verdict)).await.unwrap_or(standing);
            }
            if standing.stage == Stage::Lost || self.operation().is_some_and(|one| one.stop.is_cancelled()) {
                return Err(Refusal::Ended);
            }
            if !matches!(standing.verdict, Verdict::Granted | Verdict::Suspended(_)) {
                return Err(Refusal::Verdict(standing.verdict));
            }
        }
    }

    /// Returns the ask's number.
    fn ask(&self, books: &mut Books, ask: Ask) -> u64 {
        self.ticket.send(Request::Ask(ask));
        books.asks += 1;
        books.asks
    }

    fn note_waiting(&self, is_waiting: bool, line: Option<String>) {
        if let Some(operation) = self.operation() {
            operation.tab.is_waiting.store(is_waiting, Relaxed);
            line.into_iter().for_each(|line| operation.log(line));
        }
    }

    /// None of these ends the statement, as an operator that is not marked as one that can spill may yet cope.
    fn refuse(&self, refusal: Refusal, reservation: &MemoryReservation, bytes: u64) -> DataFusionError {
        let used = self.books.lock().used;
        let (limit, cause) = match refusal {
            Refusal::Ended | Refusal::Verdict(Verdict::Granted) => return Error::Stopped.into(),
            Refusal::Verdict(Verdict::Impossible(limit)) => (limit, "That is beyond"),
            Refusal::Verdict(Verdict::Refused(limit) | Verdict::Suspended(Wait { limit, .. })) => {
                (limit, "Too little is left of")
            }
            Refusal::Verdict(Verdict::Deadlocked(limit)) => {
                self.operation().iter().for_each(|operation| operation.tab.note_deadlock(used.saturating_add(bytes)));
                (limit, "Other statements that wait for more hold the rest of")
            }
            Refusal::TimedOut(limit) => (limit, "For all of queue.timeout, other statements held the rest of"),
        };
        DataFusionError::ResourcesExhausted(format!(
            "It holds {}, and {} asks for {} more. {cause} {}",
            ByteSize(used),
            reservation.consumer().name(),
            ByteSize(bytes),
            limit.describe(self.group_name()),
        ))
    }

    fn operation(&self) -> Option<&Operation> {
        if let Holder::Statement { operation, .. } = &self.holder { Some(operation) } else { None }
    }

    fn group_name(&self) -> &str {
        if let Holder::Statement { group, .. } = &self.holder { &group.name } else { "" }
    }
}

/// What is asked for beyond the need, so that grants grow with the statement and few are needed.
fn chunk(used: u64) -> u64 {
    LEAST_CHUNK.max(used / 8)
}

impl MemoryPool for Memory {
    fn name(&self) -> &str {
        "granted"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        let mut books = self.books.lock();
        books.used += bytes as u64;
        if let lack @ 1.. = books.used.saturating_sub(self.granted(&books)) {
            books.taken += lack;
            books.owed += lack;
            self.ticket.send(Request::Take(lack));
        }
        self.note_growth(books.used);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        let mut books = self.books.lock();
        books.used -= bytes as u64;
        let slack = chunk(books.used);
        self.give_back(&mut books, slack);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        if self.try_use(&mut self.books.lock(), bytes as u64) {
            return Ok(());
        }
        // The call is synchronous, so the other tasks of this thread must move.
        let obtain = || self.runtime.block_on(self.obtain(bytes as u64, reservation.consumer().can_spill()));
        tokio::task::block_in_place(obtain).map_err(|refusal| self.refuse(refusal, reservation, bytes as u64))
    }

    fn reserved(&self) -> usize {
        self.books.lock().used as usize
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(match self.holder {
            Holder::Statement { .. } => self.ticket.standing().share as usize,
            Holder::Upkeep { limit } => limit,
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}(used: {})", self.name(), ByteSize(self.reserved() as u64))
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
