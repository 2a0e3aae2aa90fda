//! Grants of memory: who gets more, who spills, who is suspended, and who lets go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, Tallies, Want};
use super::{Ledger, Moment};
use crate::{Ask, Limit, Scope, Stage, Verdict, Wait};

impl Ledger {
    pub(super) fn ask(&mut self, id: Moment, ask: Ask) {
        let now = self.now;
        self.change(id, |entry| {
            entry.standing.asks += 1;
            entry.pending = Some((ask, entry.pending.map_or(now, |(_, since)| since)));
            // Upkeep never ends, so it would keep its claim for ever.
            if entry.group.is_some() {
                entry.appetite = entry.appetite.max(ask.least);
            }
        });
        self.renew_share(id);
        let Some(entry) = self.entries.get(&id).filter(|_| ask.can_spill) else { return };
        match self.plenty(entry) {
            (room, limit) if entry.held + room < ask.least => {
                self.change(id, |entry| entry.decide(Verdict::Refused(limit)));
            }
            _ => self.grant(id, ask),
        }
    }

    /// The oldest first. A younger one that fits does not wait for it, as it may hold what the older one needs.
    pub(super) fn serve_suspended(&mut self) {
        let mut lengths = BTreeMap::new();
        let asks: Vec<_> = self.entries.values().filter_map(|entry| Some((entry.id, entry.pending?.0))).collect();
        for (id, ask) in asks {
            let Some(entry) = self.entries.get(&id) else { continue };
            match (self.obstacle(entry, self.want(entry), &self.tallies), self.ceiling(entry)) {
                (None, _) => self.grant(id, ask),
                (_, (most, limit)) if ask.least > most => {
                    self.change(id, |entry| entry.decide(Verdict::Impossible(limit)));
                }
                (Some(limit), _) => {
                    let length = lengths.entry(entry.group).or_insert(0);
                    *length += 1;
                    let wait = Wait { place: *length, limit };
                    self.change(id, |entry| entry.standing.verdict = Verdict::Suspended(wait));
                }
            }
        }
    }

    fn grant(&mut self, id: Moment, ask: Ask) {
        let Some(entry) = self.entries.get(&id) else { return };
        let total = ask.most.min(entry.held + self.plenty(entry).0).max(ask.least);
        self.change(id, |entry| {
            entry.give(total.saturating_sub(entry.held));
            entry.decide(Verdict::Granted);
        });
    }

    /// How much more it may have of memory that it could do without, and the limit that says so. There is none where
    /// another statement is suspended, and the last eighth of each limit is kept for what cannot spill.
    fn plenty(&self, entry: &Entry) -> (u64, Limit) {
        let room = |scope| {
            let is_short = |other: &Entry| {
                other.id != entry.id
                    && matches!(other.standing.verdict, Verdict::Suspended(wait) if wait.limit.scope == scope)
            };
            let free = (self.spill_mark(scope) / 8 * 7).saturating_sub(self.tallies.of(scope).memory);
            if self.entries.values().any(is_short) { 0 } else { free }
        };
        let (room, scope) = entry.scopes().map(|scope| (room(scope), scope)).min().unwrap_or((0, Scope::Gateway));
        (room.min(entry.standing.share.saturating_sub(entry.held)), self.memory_limit(scope))
    }

    fn spill_mark(&self, scope: Scope) -> u64 {
        (self.memory_of(scope) as f64 * self.group_of(scope).map_or(1.0, |group| group.spill_threshold)) as u64
    }

    /// Statements that have asked for more divide what the others leave. Each is due an equal part, and may have
    /// whatever of the others' parts is beyond twice their appetite.
    pub(super) fn renew_share(&mut self, id: Moment) {
        let Some(entry) = self.entries.get(&id) else { return };
        let share_in = |scope| {
            let (rivals, modest): (Vec<_>, Vec<_>) = self
                .entries_in(scope)
                .filter(|other| other.id != id && other.held > 0)
                .partition(|other| other.appetite > 0 && other.standing.stage == Stage::Running);
            let mark = self.spill_mark(scope);
            let open = mark.saturating_sub(modest.iter().map(|other| other.held).sum());
            let part = open / (rivals.len() as u64 + 1);
            let claims = rivals.iter().map(|rival| rival.held.max(part.min(rival.appetite.saturating_mul(2))));
            open.saturating_sub(claims.sum()).max(part).max(self.first_grant(entry).min(mark))
        };
        let share = entry.scopes().map(share_in).min().unwrap_or(0);
        self.change(id, |entry| entry.standing.share = share);
    }

    /// Refuses suspended statements until all the rest can hope to go on. It picks one whose memory helps another.
    /// Among those it spares the ones that have given rows, then those that have started again, and then the older.
    pub(super) fn break_deadlocks(&mut self) {
        loop {
            let waiting = self.entries.values().filter(|entry| entry.pending.is_some() || entry.is_resuming());
            let stuck = self.stuck(waiting.collect());
            let suspended = stuck.iter().filter_map(|entry| match entry.standing.verdict {
                Verdict::Suspended(wait) => Some((*entry, wait.limit)),
                _ => None,
            });
            let victim = suspended.min_by_key(|(entry, _)| {
                let others: Vec<_> = stuck.iter().copied().filter(|other| other.id != entry.id).collect();
                let held = tallies_of(&others);
                let helps = others.iter().any(|other| self.obstacle(other, self.want(other), &held).is_none());
                (!helps, entry.is_streaming, entry.least_memory > 0, Reverse(entry.id))
            });
            let Some((id, limit)) = victim.map(|(entry, limit)| (entry.id, limit)) else { return };
            self.change(id, |entry| entry.decide(Verdict::Deadlocked(limit)));
        }
    }

    /// Those of `waiting` that would still wait once every statement that can end had ended.
    fn stuck<'a>(&self, mut waiting: Vec<&'a Entry>) -> Vec<&'a Entry> {
        loop {
            let (held, before) = (tallies_of(&waiting), waiting.len());
            waiting.retain(|entry| self.obstacle(entry, self.want(entry), &held).is_some());
            if waiting.len() == before {
                return waiting;
            }
        }
    }

    /// Where parked results alone keep a statement waiting, the largest of them.
    pub(super) fn mark_those_in_the_way(&mut self) {
        let parked: Vec<_> = self.entries.values().filter(|entry| entry.standing.stage == Stage::Parked).collect();
        let (held, mut scopes) = (tallies_of(&parked), BTreeSet::new());
        let is_waiting = |entry: &&Entry| entry.pending.is_some() || entry.is_queued();
        for entry in self.entries.values().filter(|_| !parked.is_empty()).filter(is_waiting) {
            let own = if entry.standing.stage == Stage::Parked { 0 } else { entry.held };
            let want = self.want(entry);
            scopes.extend(entry.scopes().find(|scope| !self.fits(entry, want, *scope, held.of(*scope).memory + own)));
        }
        let largest = |scope| parked.iter().filter(|entry| entry.is_in(scope)).max_by_key(|entry| entry.held);
        let marked: Vec<_> = scopes.into_iter().filter_map(largest).map(|entry| entry.id).collect();
        self.entries.values_mut().for_each(|entry| entry.standing.is_in_the_way = marked.contains(&entry.id));
    }

    pub(super) fn want(&self, entry: &Entry) -> Want {
        match entry.pending {
            Some((ask, _)) => Want { is_turn: false, memory: ask.least.saturating_sub(entry.held) },
            None => self.want_to_run(entry),
        }
    }
}

fn tallies_of(entries: &[&Entry]) -> Tallies {
    let mut tallies = Tallies::default();
    entries.iter().for_each(|entry| tallies.add(entry));
    tallies
}
