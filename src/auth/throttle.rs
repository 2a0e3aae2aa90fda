//! Slows repeated failures. Nobody is locked out: an attempt only waits its turn.
//!
//! A user, an address, and the two together each have an allowance of failures, which comes back with time. An attempt
//! borrows from it *before* its credentials are checked, so parallel connections get no more guesses than one does.

use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::{Refusal, source_of};

/// For each rule. Keys are hashed to slots, so no flood of names can grow the table or push another key out.
const SLOTS: usize = 1 << 15;
const PATIENCE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The strictest, so that one guesser leaves some of the other two allowances to everyone else.
const USER_AT_ADDRESS: Rule = Rule { table: 0, burst: 5, interval: Duration::from_secs(1) };
const USER: Rule = Rule { table: 1, burst: 20, interval: Duration::from_millis(500) };
const ADDRESS: Rule = Rule { table: 2, burst: 30, interval: Duration::from_millis(200) };

/// `burst` failures at once, and then one in each `interval`.
#[derive(Clone, Copy)]
struct Rule {
    table: usize,
    burst: u32,
    interval: Duration,
}

#[derive(Clone, Copy)]
struct Slot {
    /// When all of the allowance will be back.
    whole_at: Instant,
    under_way: u32,
}

pub struct Throttle {
    slots: Mutex<Vec<Slot>>,
    hasher: RandomState,
    repaid: Notify,
}

/// Counts as a failure unless it is pardoned, so hanging up early gains nothing.
pub struct Attempt<'a> {
    throttle: &'a Throttle,
    places: Vec<(Rule, usize)>,
    has_failed: bool,
}

impl Throttle {
    pub fn new() -> Self {
        let slots = vec![Slot { whole_at: Instant::now(), under_way: 0 }; 3 * SLOTS];
        Self { slots: Mutex::new(slots), hasher: RandomState::new(), repaid: Notify::new() }
    }

    pub async fn admit(&self, user: Option<&str>, peer: IpAddr) -> Result<Attempt<'_>, Refusal> {
        let address = source_of(peer);
        let mut places = vec![self.place(ADDRESS, address)];
        if let Some(user) = user {
            places.extend([self.place(USER, user), self.place(USER_AT_ADDRESS, (user, address))]);
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            let repaid = self.repaid.notified();
            {
                let (mut slots, now) = (self.slots.lock(), Instant::now());
                let mut spent = places.iter().filter(|(rule, index)| !slots[*index].has_room(*rule, now)).peekable();
                if spent.peek().is_none() {
                    places.iter().for_each(|(_, index)| slots[*index].under_way += 1);
                    return Ok(Attempt { throttle: self, places, has_failed: true });
                }
                // With no failures it is only a crowd, such as a pool that opens all of its connections.
                if now >= deadline && spent.any(|(_, index)| slots[*index].whole_at > now) {
                    return Err(Refusal::Throttled("Too many logins have failed. Try again in a moment".into()));
                }
            }
            let _ = timeout(POLL_INTERVAL, repaid).await;
        }
    }

    fn place(&self, rule: Rule, key: impl Hash) -> (Rule, usize) {
        (rule, rule.table * SLOTS + self.hasher.hash_one(key) as usize % SLOTS)
    }
}

impl Slot {
    fn has_room(&self, rule: Rule, now: Instant) -> bool {
        self.whole_at.saturating_duration_since(now) + rule.interval * self.under_way
            <= rule.interval * (rule.burst - 1)
    }
}

impl Attempt<'_> {
    pub fn pardon(mut self) {
        self.has_failed = false;
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let (mut slots, now) = (self.throttle.slots.lock(), Instant::now());
        for (rule, index) in &self.places {
            let slot = &mut slots[*index];
            slot.under_way -= 1;
            if self.has_failed {
                slot.whole_at = slot.whole_at.max(now) + rule.interval;
            }
        }
        if !self.has_failed {
            self.throttle.repaid.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// `None` if the attempt would have to wait.
    fn begin<'a>(throttle: &'a Throttle, user: &str, peer: &str) -> Option<Attempt<'a>> {
        throttle.admit(Some(user), peer.parse().unwrap()).now_or_never().map(Result::unwrap)
    }

    fn count_admitted(attempts: impl Iterator<Item = (String, String)>) -> u32 {
        let throttle = Throttle::new();
        let held: Vec<_> = attempts.filter_map(|(user, peer)| begin(&throttle, &user, &peer)).collect();
        held.len().try_into().unwrap()
    }

    #[tokio::test]
    async fn attempts_under_way_are_limited_by_user_by_address_and_by_both() {
        assert_eq!(count_admitted((0..99).map(|n| ("a".into(), format!("2001:db8::{n}")))), USER_AT_ADDRESS.burst);
        assert_eq!(count_admitted((0..99).map(|n| ("a".into(), format!("192.0.2.{n}")))), USER.burst);
        assert_eq!(count_admitted((0..99).map(|n| (format!("a{n}"), "192.0.2.1".into()))), ADDRESS.burst);
    }

    #[tokio::test]
    async fn a_guesser_holds_up_neither_the_user_elsewhere_nor_others_at_its_address() {
        let throttle = Throttle::new();
        let _guesses: Vec<_> = std::iter::from_fn(|| begin(&throttle, "alice", "192.0.2.1")).collect();
        // Any one key may share the guesser's slot.
        assert!(["192.0.2.2", "192.0.2.3"].iter().any(|peer| begin(&throttle, "alice", peer).is_some()));
        assert!(["bob", "carol"].iter().any(|user| begin(&throttle, user, "192.0.2.1").is_some()));
    }

    #[tokio::test]
    async fn successes_use_up_nothing() {
        let throttle = Throttle::new();
        (0..99).for_each(|_| begin(&throttle, "alice", "192.0.2.1").unwrap().pardon());
    }
}
