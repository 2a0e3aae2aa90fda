//! Which waiting statement starts next: in order within a group, and the groups by turns.

use std::collections::BTreeMap;

use super::entry::{Entry, Want};
use super::{DOORWAY, Ledger, Moment};
use crate::{Amount, Limit, Scope, Stage, Verdict, Wait};

/// The most that a statement starts with. Few ever ask for more.
const FIRST_GRANT: u64 = 16 << 20;

impl Ledger {
    pub(super) fn admit(&mut self) {
        loop {
            let obstacles = self.obstacles();
            let free = obstacles.iter().filter(|(_, obstacle)| obstacle.is_none());
            let last_turn = |entry: &&Entry| self.last_turns.get(&entry.group?);
            let Some(next) = free.filter_map(|(id, _)| self.entries.get(id)).min_by_key(last_turn) else {
                return self.line_up(obstacles);
            };
            self.start(next.id, next.group, self.want_to_run(next).memory);
        }
    }

    pub(super) fn want_to_run(&self, entry: &Entry) -> Want {
        let is_new = entry.group.is_some() && entry.standing.turns == 0;
        Want { is_turn: true, memory: if is_new { self.first_grant(entry) } else { 0 } }
    }

    pub(super) fn first_grant(&self, entry: &Entry) -> u64 {
        let (ceiling, _) = self.ceiling(entry);
        let usual = FIRST_GRANT.min(self.memory_of(Scope::Worker(entry.key.0)) / 32).min(ceiling / DOORWAY);
        usual.max(entry.least_memory.min(ceiling / 4 * 3))
    }

    /// Each waiting statement in order, with what keeps it from starting.
    fn obstacles(&self) -> Vec<(Moment, Option<Limit>)> {
        // The scopes in which no one new may start, since an earlier statement waits there.
        let mut closed = BTreeMap::new();
        for entry in self.entries.values() {
            if let (Some((_, since)), Verdict::Suspended(Wait { limit, .. })) = (entry.pending, entry.standing.verdict)
                && self.is_overtaken(entry, limit, since)
            {
                closed.insert(limit.scope, limit);
            }
        }
        let obstacle = |entry: &Entry| {
            let want = self.want_to_run(entry);
            // One that needs no memory passes those that do, which may be waiting for it to end.
            let behind = entry.scopes().find_map(|scope| closed.get(&scope).copied()).filter(|_| want.memory > 0);
            let own = self.obstacle(entry, want, &self.tallies);
            if let (None, Some(limit), Some(group)) = (behind, own, entry.group) {
                // One user's full worker must not hold up the rest of the group.
                let line = match limit.scope {
                    Scope::Worker(worker) | Scope::GroupInWorker(_, worker) => Scope::GroupInWorker(group, worker),
                    Scope::Group(_) | Scope::Gateway => Scope::Group(group),
                };
                closed.insert(line, limit);
                if self.is_overtaken(entry, limit, entry.id) {
                    closed.insert(limit.scope, limit);
                }
            }
            (entry.id, own.or(behind))
        };
        self.entries.values().filter(|entry| entry.is_queued()).map(obstacle).collect()
    }

    /// Whether it would have its memory but for statements that have started since it wanted it. Until then, small
    /// statements may pass a large one, which they do not delay.
    fn is_overtaken(&self, entry: &Entry, limit: Limit, since: Moment) -> bool {
        let earlier = || self.entries_in(limit.scope).filter(|other| other.started <= since).map(|other| other.held);
        matches!(limit.amount, Amount::Memory(_)) && self.fits(entry, self.want(entry), limit.scope, earlier().sum())
    }

    fn start(&mut self, id: Moment, group: Option<i64>, memory: u64) {
        let now = self.tick();
        self.last_turns.extend(group.map(|group| (group, now)));
        self.change(id, |entry| {
            if entry.standing.turns == 0 {
                entry.started = now;
            }
            entry.standing.stage = Stage::Running;
            entry.standing.turns += 1;
            entry.give(memory);
        });
        self.renew_share(id);
    }

    fn line_up(&mut self, obstacles: Vec<(Moment, Option<Limit>)>) {
        let mut lengths = BTreeMap::new();
        for (id, limit) in obstacles {
            let (Some(entry), Some(limit)) = (self.entries.get_mut(&id), limit) else { continue };
            let length = lengths.entry(entry.group).or_insert(0);
            *length += 1;
            entry.standing.stage = Stage::Queued(Wait { place: *length, limit });
        }
    }
}
