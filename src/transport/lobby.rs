//! The connections that have not logged in. Each has a deadline, and together they have a bound.
//!
//! A newcomer always gets in. To make room, the address with the most connections here loses its oldest, so a flood
//! from one address only crowds out itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::Error;
use crate::auth::source_of;
use crate::config::Config;

pub struct Lobby {
    capacity: usize,
    login_timeout: Duration,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    /// What dismisses each connection, in the order of arrival.
    by_source: HashMap<IpAddr, BTreeMap<u64, Arc<Notify>>>,
    count: usize,
    arrivals: u64,
}

/// A connection's place in the lobby.
pub struct Place {
    lobby: Arc<Lobby>,
    source: IpAddr,
    arrival: u64,
    deadline: Instant,
    dismissal: Arc<Notify>,
    has_left: AtomicBool,
}

impl Lobby {
    pub fn new(config: &Config) -> Self {
        let capacity = config.auth.max_pending_logins.get().min(config.max_connections.get().div_ceil(2)) as usize;
        Self { capacity, login_timeout: config.auth.login_timeout, waiting: Mutex::default() }
    }

    pub fn enter(self: &Arc<Self>, peer: IpAddr) -> Place {
        let (source, dismissal) = (source_of(peer), Arc::new(Notify::new()));
        let mut waiting = self.waiting.lock();
        waiting.arrivals += 1;
        waiting.count += 1;
        let arrival = waiting.arrivals;
        waiting.by_source.entry(source).or_default().insert(arrival, Arc::clone(&dismissal));
        if waiting.count > self.capacity {
            waiting.dismiss_one();
        }
        let deadline = Instant::now() + self.login_timeout;
        Place { lobby: Arc::clone(self), source, arrival, deadline, dismissal, has_left: AtomicBool::new(false) }
    }

    /// False if nobody is here.
    pub fn dismiss_one(&self) -> bool {
        self.waiting.lock().dismiss_one()
    }
}

impl Waiting {
    fn dismiss_one(&mut self) -> bool {
        let oldest_of_each = self
            .by_source
            .iter()
            .filter_map(|(source, places)| Some((places.len(), Reverse(*places.keys().next()?), *source)));
        let chosen = oldest_of_each.max().and_then(|(_, Reverse(arrival), source)| self.remove(source, arrival));
        chosen.inspect(|dismissal| dismissal.notify_one()).is_some()
    }

    fn remove(&mut self, source: IpAddr, arrival: u64) -> Option<Arc<Notify>> {
        let places = self.by_source.get_mut(&source)?;
        let dismissal = places.remove(&arrival)?;
        if places.is_empty() {
            self.by_source.remove(&source);
        }
        self.count -= 1;
        Some(dismissal)
    }
}

impl Place {
    pub fn leave(&self) {
        if !self.has_left.swap(true, Ordering::Relaxed) {
            self.lobby.waiting.lock().remove(self.source, self.arrival);
        }
    }

    pub fn has_left(&self) -> bool {
        self.has_left.load(Ordering::Relaxed)
    }

    /// Why the connection must end. Never returns once it has left.
    pub async fn until_lost(&self) -> Error {
        let dismissed = timeout_at(self.deadline, self.dismissal.notified()).await;
        if self.has_left() {
            return std::future::pending().await;
        }
        Error::Unwelcome(match dismissed {
            Ok(()) => "Too many connections are waiting to log in; see auth.max_pending_logins",
            Err(_) => "The client did not log in within auth.login_timeout",
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}
