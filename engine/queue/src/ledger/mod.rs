//! Who runs, who waits, and who holds how much memory: a state machine whose one transition is [`Ledger::apply`].

mod entry;
mod memory;
mod turns;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::entry::{Entry, Tallies, Want};
use crate::{
    Amount, Arrival, Effort, GroupLimits, Limit, Limits, Request, Scope, Stage, Standing, Usage, WorkerLimits,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerId(u64);

/// A statement, by its worker and the number that it has there.
pub type Key = (WorkerId, u64);

/// A count of events, which stands in for the time.
type Moment = u64;

/// One part in this many of each limit on memory is kept for statements to start with.
const DOORWAY: u64 = 16;

pub struct Ledger {
    limits: Limits,
    workers: BTreeMap<WorkerId, WorkerLimits>,
    /// Those that have statements.
    groups: BTreeMap<i64, GroupLimits>,
    /// When a statement of each group last started. It outlasts them, or two groups that take turns to be empty could
    /// keep out a third.
    last_turns: BTreeMap<i64, Moment>,
    /// By their arrival.
    entries: BTreeMap<Moment, Entry>,
    arrivals: BTreeMap<Key, Moment>,
    tallies: Tallies,
    /// Of all the jobs that have ever been here.
    pub effort_of_jobs: Effort,
    now: Moment,
}

/// A statement as SHOW PROCESSLIST gives it.
#[derive(Debug, Clone)]
pub struct Sight {
    pub operation: Vec<u8>,
    pub group_id: i64,
    pub group: String,
    pub standing: Standing,
    pub granted: u64,
    pub usage: Usage,
}

impl Ledger {
    pub fn new(limits: Limits) -> Self {
        let (workers, groups, last_turns, entries, arrivals, tallies, effort_of_jobs, now) = Default::default();
        Self { limits, workers, groups, last_turns, entries, arrivals, tallies, effort_of_jobs, now }
    }

    pub fn add_worker(&mut self, limits: WorkerLimits) -> WorkerId {
        let worker = WorkerId(self.tick());
        self.workers.insert(worker, limits);
        worker
    }

    /// Frees all that it held.
    pub fn remove_worker(&mut self, worker: WorkerId) {
        let own: Vec<_> = self.arrivals.range((worker, 0)..=(worker, u64::MAX)).map(|(key, _)| *key).collect();
        own.into_iter().for_each(|key| self.remove(key));
        self.workers.remove(&worker);
        self.settle();
    }

    /// One about a statement that has left is ignored, as its tasks may outlive it by a moment.
    pub fn apply(&mut self, key: Key, request: Request) {
        let now = self.tick();
        let Some(&id) = self.arrivals.get(&key) else {
            if let Request::Enter(arrival) = request {
                self.enter(now, key, arrival);
            }
            return;
        };
        match request {
            Request::Enter(_) => {}
            Request::Alter(group) => self.learn(group),
            Request::Ask(ask) => self.ask(id, ask),
            Request::Take(bytes) => self.change(id, |entry| entry.held += bytes),
            Request::GiveBack(bytes) => self.change(id, |entry| entry.held = entry.held.saturating_sub(bytes)),
            Request::Stream => self.change(id, |entry| entry.is_streaming = true),
            Request::Park => self.change(id, |entry| entry.standing.stage = Stage::Parked),
            Request::Resume => self.change(id, |entry| entry.standing.stage = Stage::Arriving),
            Request::Report(usage) => {
                self.change(id, |entry| entry.usage = usage);
                return self.renew_share(id);
            }
            Request::Spent(effort) => return self.effort_of_jobs.add(effort),
            Request::Leave => self.remove(key),
        }
        self.settle();
    }

    /// What the workers have yet to be told.
    pub fn take_news(&mut self) -> Vec<(Key, Standing)> {
        self.entries.values_mut().filter_map(|entry| Some((entry.key, entry.take_news()?))).collect()
    }

    pub fn sights(&self) -> Vec<Sight> {
        let sight = |entry: &Entry| {
            let group = self.groups.get(&entry.group?)?;
            Some(Sight {
                operation: entry.operation.clone(),
                group_id: group.id,
                group: group.name.clone(),
                standing: entry.standing,
                granted: entry.held,
                usage: entry.usage,
            })
        };
        self.entries.values().filter_map(sight).collect()
    }

    /// Whether nothing is held, and no one waits.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.groups.is_empty() && self.tallies.is_empty()
    }

    fn enter(&mut self, id: Moment, key: Key, arrival: Arrival) {
        let entry = Entry::new(id, key, &arrival);
        arrival.group.into_iter().for_each(|group| self.learn(group));
        self.arrivals.insert(key, id);
        self.entries.insert(id, entry);
        self.settle();
        let is_counted = |entry: &&Entry| entry.is_queued() && !entry.is_job && entry.standing.turns == 0;
        let most = self.limits.waiting;
        if self.entries.get(&id).filter(is_counted).is_some() && self.entries.values().filter(is_counted).count() > most
        {
            self.change(id, |entry| entry.standing.stage = Stage::TurnedAway(most));
        }
    }

    fn learn(&mut self, limits: GroupLimits) {
        if self.groups.get(&limits.id).is_none_or(|known| known.version < limits.version) {
            self.groups.insert(limits.id, limits);
        }
    }

    fn remove(&mut self, key: Key) {
        let Some(entry) = self.arrivals.remove(&key).and_then(|id| self.entries.remove(&id)) else { return };
        self.tallies.subtract(&entry);
        if let Some(group) = entry.group.filter(|_| self.entries.values().all(|other| other.group != entry.group)) {
            self.groups.remove(&group);
        }
    }

    /// Hands out whatever has become free: first to those that have begun.
    fn settle(&mut self) {
        self.serve_suspended();
        self.admit();
        self.break_deadlocks();
        self.mark_those_in_the_way();
        let workers = self.tallies.workers_by_group();
        for entry in self.entries.values_mut().filter(|entry| entry.standing.stage == Stage::Running) {
            entry.standing.workers = entry.group.and_then(|group| workers.get(&group).copied()).unwrap_or(1);
        }
    }

    /// Every change to what an entry holds goes through here, so that the tallies follow.
    fn change(&mut self, id: Moment, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.entries.get_mut(&id) {
            self.tallies.subtract(entry);
            change(entry);
            self.tallies.add(entry);
        }
    }

    fn tick(&mut self) -> Moment {
        self.now += 1;
        self.now
    }

    /// The first limit that keeps `entry` from what it wants, if as much is held as `tallies` say.
    fn obstacle(&self, entry: &Entry, want: Want, tallies: &Tallies) -> Option<Limit> {
        entry.scopes().find_map(|scope| {
            let held = tallies.of(scope);
            match self.places_of(scope) {
                Some(places) if want.is_turn && entry.takes_place_in(scope) && held.running >= places => {
                    Some(Limit { scope, amount: Amount::Statements(places) })
                }
                _ => (!self.fits(entry, want, scope, held.memory)).then(|| self.memory_limit(scope)),
            }
        })
    }

    /// `held` includes the entry's own. Unless a statement is alone, it grows only so far that another can
    /// still start. Or else one that is suspended at the brim would keep out even the smallest.
    fn fits(&self, entry: &Entry, want: Want, scope: Scope, held: u64) -> bool {
        let memory = self.memory_of(scope);
        let kept = if want.is_turn || held == entry.held { 0 } else { memory / DOORWAY };
        want.memory == 0 || held.saturating_add(want.memory) <= memory - kept
    }

    fn places_of(&self, scope: Scope) -> Option<usize> {
        match scope {
            Scope::Gateway => self.limits.running,
            Scope::Worker(worker) => self.workers.get(&worker)?.running,
            Scope::Group(group) => self.groups.get(&group)?.running,
            Scope::GroupInWorker(..) => None,
        }
    }

    fn memory_of(&self, scope: Scope) -> u64 {
        let whole = match scope {
            Scope::Gateway | Scope::Group(_) => self.limits.memory,
            Scope::Worker(worker) | Scope::GroupInWorker(_, worker) => {
                self.workers.get(&worker).map_or(0, |worker| worker.memory)
            }
        };
        self.group_of(scope).map_or(whole, |group| (whole as f64 * group.memory) as u64)
    }

    fn group_of(&self, scope: Scope) -> Option<&GroupLimits> {
        let (Scope::Group(group) | Scope::GroupInWorker(group, _)) = scope else { return None };
        self.groups.get(&group)
    }

    /// The lowest of an entry's limits on memory.
    fn ceiling(&self, entry: &Entry) -> (u64, Limit) {
        let scope = entry.scopes().min_by_key(|scope| self.memory_of(*scope)).unwrap_or(Scope::Gateway);
        (self.memory_of(scope), self.memory_limit(scope))
    }

    /// A group that may have all of the memory has no limit of its own to blame.
    fn memory_limit(&self, scope: Scope) -> Limit {
        let memory = self.memory_of(scope);
        let is_whole = matches!(scope, Scope::Group(_)) && memory == self.limits.memory;
        Limit { scope: if is_whole { Scope::Gateway } else { scope }, amount: Amount::Memory(memory) }
    }

    fn entries_in(&self, scope: Scope) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(move |entry| entry.is_in(scope))
    }
}
