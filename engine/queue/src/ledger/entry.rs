//! One statement's line in the ledger, and the sums of those lines.

use std::collections::BTreeMap;

use super::{Key, Moment};
use crate::{Arrival, Ask, Scope, Stage, Standing, Usage, Verdict};

pub struct Entry {
    /// When it came.
    pub id: Moment,
    pub key: Key,
    pub operation: Vec<u8>,
    pub group: Option<i64>,
    pub is_job: bool,
    /// See [`Arrival::memory`].
    pub least_memory: u64,
    pub started: Moment,
    pub is_streaming: bool,
    pub held: u64,
    /// The most that it has asked for.
    pub appetite: u64,
    /// The ask for which it is suspended, and since when.
    pub pending: Option<(Ask, Moment)>,
    pub usage: Usage,
    pub standing: Standing,
    told: Standing,
}

/// What an entry waits for.
#[derive(Clone, Copy)]
pub struct Want {
    pub is_turn: bool,
    /// Beyond what it holds.
    pub memory: u64,
}

impl Entry {
    pub fn new(id: Moment, key: Key, arrival: &Arrival) -> Self {
        Self {
            id,
            key,
            operation: arrival.operation.clone(),
            group: arrival.group.as_ref().map(|group| group.id),
            is_job: arrival.is_job,
            least_memory: arrival.memory,
            started: id,
            is_streaming: false,
            held: 0,
            appetite: 0,
            pending: None,
            usage: Usage::default(),
            standing: Standing::default(),
            told: Standing::default(),
        }
    }

    /// Its worker's come first.
    pub fn scopes(&self) -> impl Iterator<Item = Scope> + use<> {
        let (worker, group) = (self.key.0, self.group);
        let in_worker = group.map(|group| Scope::GroupInWorker(group, worker));
        [Some(Scope::Worker(worker)), in_worker, group.map(Scope::Group), Some(Scope::Gateway)].into_iter().flatten()
    }

    pub fn is_in(&self, scope: Scope) -> bool {
        self.scopes().any(|own| own == scope)
    }

    /// Whether it counts as a statement there while it runs.
    pub fn takes_place_in(&self, scope: Scope) -> bool {
        self.group.is_some() && !(self.is_streaming && matches!(scope, Scope::Worker(_)))
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.standing.stage, Stage::Arriving | Stage::Queued(_))
    }

    pub fn is_resuming(&self) -> bool {
        self.is_queued() && self.standing.turns > 0
    }

    pub fn give(&mut self, bytes: u64) {
        self.held += bytes;
        self.standing.given += bytes;
    }

    pub fn decide(&mut self, verdict: Verdict) {
        (self.pending, self.standing.verdict) = (None, verdict);
    }

    /// Far back in a long queue, a place is news only once it has moved by a tenth. Or else each statement that
    /// starts would cost a message for every one that waits.
    pub fn take_news(&mut self) -> Option<Standing> {
        let mut known = self.told;
        if let (Stage::Queued(told), Stage::Queued(wait)) = (&mut known.stage, self.standing.stage)
            && told.place.abs_diff(wait.place) * 10 < told.place
        {
            told.place = wait.place;
        }
        (known != self.standing).then(|| {
            self.told = self.standing;
            self.standing
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    pub running: usize,
    pub memory: u64,
}

/// Only of the scopes in which something is held.
#[derive(Default)]
pub struct Tallies(BTreeMap<Scope, Tally>);

impl Tallies {
    pub fn of(&self, scope: Scope) -> Tally {
        self.0.get(&scope).copied().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, entry: &Entry) {
        self.combine(entry, |sum, part| Tally {
            running: sum.running + part.running,
            memory: sum.memory + part.memory,
        });
    }

    pub fn subtract(&mut self, entry: &Entry) {
        self.combine(entry, |sum, part| Tally {
            running: sum.running - part.running,
            memory: sum.memory - part.memory,
        });
    }

    pub fn workers_by_group(&self) -> BTreeMap<i64, usize> {
        let mut workers = BTreeMap::new();
        for (scope, tally) in &self.0 {
            if let (Scope::GroupInWorker(group, _), 1..) = (scope, tally.running) {
                *workers.entry(*group).or_default() += 1;
            }
        }
        workers
    }

    fn combine(&mut self, entry: &Entry, combine: impl Fn(Tally, Tally) -> Tally) {
        for scope in entry.scopes() {
            let is_running = entry.standing.stage == Stage::Running && entry.takes_place_in(scope);
            let sum = combine(self.of(scope), Tally { running: is_running.into(), memory: entry.held });
            if sum == Tally::default() {
                self.0.remove(&scope);
            } else {
                self.0.insert(scope, sum);
            }
        }
    }
}
