//! Drives the ledger as workers would, and holds what they are told against the limits.
#![cfg(test)]

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_queue::*;

const TOTAL: Limits = Limits { memory: 16_000, running: Some(6), waiting: 12 };
const WORKER: WorkerLimits = WorkerLimits { memory: 10_000, running: Some(3) };
/// Each group's fraction of the memory, and its concurrency.
const GROUPS: [(f64, Option<usize>); 3] = [(1.0, None), (0.5, Some(2)), (0.25, Some(1))];

struct Statement {
    group: usize,
    standing: Standing,
    given_back: u64,
    is_streaming: bool,
    /// How many had started before it.
    started: Option<usize>,
}

impl Statement {
    fn held(&self) -> u64 {
        self.standing.given - self.given_back
    }

    fn can_act(&self) -> bool {
        self.standing.stage == Stage::Running && !matches!(self.standing.verdict, Verdict::Suspended(_))
    }
}

struct World {
    ledger: Ledger,
    workers: Vec<WorkerId>,
    statements: BTreeMap<Key, Statement>,
    arrivals: u64,
    starts: usize,
}

impl World {
    fn new(limits: Limits) -> Self {
        let mut ledger = Ledger::new(limits);
        let workers = (0..3).map(|_| ledger.add_worker(WORKER)).collect();
        Self { ledger, workers, statements: BTreeMap::new(), arrivals: 0, starts: 0 }
    }

    fn enter(&mut self, worker: usize, group: usize, memory: u64) -> Key {
        self.arrivals += 1;
        let (key, (fraction, running)) = ((self.workers[worker], self.arrivals), GROUPS[group]);
        let limits = GroupLimits {
            id: group as i64,
            name: String::new(),
            version: 0,
            memory: fraction,
            spill_threshold: 1.0,
            running,
        };
        let statement =
            Statement { group, standing: Standing::default(), given_back: 0, is_streaming: false, started: None };
        self.statements.insert(key, statement);
        self.send(key, Request::Enter(Arrival { group: Some(limits), memory, ..Arrival::default() }));
        if let Stage::TurnedAway(_) = self.standing(key).stage {
            self.leave(key);
        }
        key
    }

    fn ask(&mut self, key: Key, least: u64, can_spill: bool) -> Verdict {
        self.send(key, Request::Ask(Ask { least, most: least + least / 8, can_spill }));
        let (statement, verdict) = (&self.statements[&key], self.standing(key).verdict);
        assert!(verdict != Verdict::Granted || statement.held() >= least);
        assert!(!can_spill || matches!(verdict, Verdict::Granted | Verdict::Refused(_)));
        verdict
    }

    fn give_back(&mut self, key: Key, bytes: u64) {
        self.statements.get_mut(&key).unwrap().given_back += bytes;
        self.send(key, Request::GiveBack(bytes));
    }

    fn park(&mut self, key: Key) {
        self.statements.get_mut(&key).unwrap().is_streaming = true;
        self.send(key, Request::Stream);
        self.send(key, Request::Park);
    }

    fn leave(&mut self, key: Key) {
        self.statements.remove(&key);
        self.send(key, Request::Leave);
    }

    fn replace_worker(&mut self, worker: usize) {
        let dead = std::mem::replace(&mut self.workers[worker], self.ledger.add_worker(WORKER));
        self.statements.retain(|key, _| key.0 != dead);
        self.ledger.remove_worker(dead);
        self.hear();
    }

    fn standing(&self, key: Key) -> Standing {
        self.statements[&key].standing
    }

    fn keys(&self, condition: impl Fn(&Statement) -> bool) -> Vec<Key> {
        self.statements.iter().filter(|(_, statement)| condition(statement)).map(|(key, _)| *key).collect()
    }

    fn send(&mut self, key: Key, request: Request) {
        self.ledger.apply(key, request);
        self.hear();
    }

    fn hear(&mut self) {
        for (key, standing) in self.ledger.take_news() {
            let statement = self.statements.get_mut(&key).unwrap();
            statement.standing = standing;
            if standing.turns > 0 && statement.started.is_none() {
                statement.started = Some(self.starts);
                self.starts += 1;
                let group = statement.group;
                let is_passed = |(other, one): (&Key, &Statement)| {
                    other.0 == key.0 && other.1 < key.1 && one.group == group && one.started.is_none()
                };
                assert!(!self.statements.iter().any(is_passed), "it has passed one of its own group and worker");
            }
        }
        for worker in self.workers.iter().copied().map(Some).chain([None]) {
            for group in (0..GROUPS.len()).map(Some).chain([None]) {
                self.check(worker, group);
            }
        }
    }

    fn check(&self, worker: Option<WorkerId>, group: Option<usize>) {
        let all = self.statements.iter().filter(|(key, statement)| {
            worker.is_none_or(|worker| key.0 == worker) && group.is_none_or(|group| statement.group == group)
        });
        let whole = if worker.is_some() { WORKER.memory } else { TOTAL.memory };
        let held: u64 = all.clone().map(|(_, statement)| statement.held()).sum();
        assert!(held as f64 <= whole as f64 * group.map_or(1.0, |group| GROUPS[group].0), "{worker:?} {group:?}");
        let places = match (worker, group) {
            (None, None) => TOTAL.running,
            (None, Some(group)) => GROUPS[group].1,
            (Some(_), _) => WORKER.running,
        };
        let running =
            all.filter(|(_, one)| one.standing.stage == Stage::Running && !(one.is_streaming && worker.is_some()));
        assert!(running.count() <= places.unwrap_or(usize::MAX), "{worker:?} {group:?}");
    }

    fn step(&mut self, (kind, pick, amount): (u8, usize, u64)) {
        let choose = |keys: Vec<Key>| keys.get(pick % keys.len().max(1)).copied();
        match (kind, choose(self.keys(Statement::can_act))) {
            (0..=4, _) => drop(self.enter(pick % 3, pick / 3 % 3, if kind == 0 { amount } else { 0 })),
            (5..=11, Some(key)) => drop(self.ask(key, self.statements[&key].held() + amount / 2, kind < 7)),
            (12, Some(key)) => self.give_back(key, amount.min(self.statements[&key].held())),
            (13, Some(key)) => self.park(key),
            (14, _) => self.resume_all(),
            (15..=18, _) => choose(self.keys(|_| true)).into_iter().for_each(|key| self.leave(key)),
            (19, _) if amount < 2000 => self.replace_worker(pick % 3),
            _ => {}
        }
    }

    fn resume_all(&mut self) {
        for key in self.keys(|statement| statement.standing.stage == Stage::Parked) {
            self.send(key, Request::Resume);
        }
    }

    /// Ends the statement that has run longest, of those that can.
    fn finish_one(&mut self) {
        let next = self.keys(Statement::can_act).into_iter().min_by_key(|key| self.statements[key].started);
        self.leave(next.expect("every statement waits for another"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_limit_is_passed_nothing_starves_and_everything_is_given_back(
        steps in prop::collection::vec((0..20u8, 0..900usize, 0..10_000u64), 1..120),
    ) {
        let mut world = World::new(TOTAL);
        steps.into_iter().for_each(|step| world.step(step));
        world.resume_all();
        // Newcomers never stop coming, yet all of these get to their end.
        let old = world.keys(|_| true);
        for round in 0.. {
            if old.iter().all(|key| !world.statements.contains_key(key)) {
                break;
            }
            prop_assert!(round < 200, "a statement starves");
            world.enter(round % 3, round / 3 % 3, 0);
            world.finish_one();
        }
        while !world.statements.is_empty() {
            world.finish_one();
        }
        prop_assert!(world.ledger.is_empty());
    }
}

#[test]
fn groups_take_turns() {
    let mut world = World::new(Limits { running: Some(1), ..TOTAL });
    for group in [0, 0, 0, 0, 1, 1, 2] {
        world.enter(0, group, 0);
    }
    let mut order = Vec::new();
    while let [key] = world.keys(Statement::can_act)[..] {
        order.push(world.statements[&key].group);
        world.leave(key);
    }
    assert_eq!(order, [0, 1, 2, 0, 1, 0, 0]);
}

#[test]
fn a_statement_that_spills_gives_way_to_another() {
    let mut world = World::new(TOTAL);
    let [big, newcomer] = [world.enter(0, 0, 0), world.enter(0, 0, 0)];
    assert_eq!(world.ask(big, 8000, true), Verdict::Granted);
    assert!(matches!(world.ask(newcomer, 3000, true), Verdict::Refused(_)));
    world.give_back(big, 8000);
    assert!(matches!(world.ask(big, 8000, true), Verdict::Refused(_)));
    assert_eq!([world.ask(big, 4000, true), world.ask(newcomer, 4000, true)], [Verdict::Granted; 2]);
}

#[test]
fn small_statements_pass_a_suspended_one_only_while_they_do_not_delay_it() {
    let mut world = World::new(TOTAL);
    let [holder, large] = [world.enter(0, 0, 0), world.enter(0, 0, 0)];
    world.ask(holder, 5000, false);
    assert!(matches!(world.ask(large, 9900, false), Verdict::Suspended(_)));
    let passing = world.enter(0, 0, 0);
    assert_eq!(world.standing(passing).stage, Stage::Running);
    world.leave(holder);
    let late = world.enter(0, 0, 0);
    assert!(matches!(world.standing(late).stage, Stage::Queued(_)));
    world.leave(passing);
    assert_eq!(world.standing(large).verdict, Verdict::Granted);
}

#[test]
fn a_deadlock_is_broken_at_the_youngest_whose_memory_helps() {
    let mut world = World::new(TOTAL);
    let [older, younger, bystander] = [(); 3].map(|()| world.enter(0, 0, 0));
    world.ask(older, 4000, false);
    world.ask(younger, 4000, false);
    for key in [bystander, younger, older] {
        world.ask(key, 7000, false);
    }
    assert!(matches!(world.standing(younger).verdict, Verdict::Deadlocked(_)));
    world.leave(younger);
    assert_eq!(world.standing(older).verdict, Verdict::Granted);
    assert!(matches!(world.standing(bystander).verdict, Verdict::Suspended(_)));
}
