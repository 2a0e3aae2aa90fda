//! The processor time of one statement, on whichever threads it is spent.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use crate::allowance::Allowance;
use crate::lane::Lane;

/// How much processor time a statement gets at full priority.
const HEAD_START: Duration = Duration::from_millis(200);

thread_local! {
    /// Whom this thread works for, and what its clock read when that account was last charged.
    static CURRENT: RefCell<Option<(Arc<Account>, Duration)>> = const { RefCell::new(None) };
}

#[derive(Debug, Default)]
pub struct Account(Mutex<Standing>);

#[derive(Debug, Default)]
struct Standing {
    used: Duration,
    is_past_head_start: bool,
    /// `None` until the statement has been admitted.
    seat: Option<Seat>,
}

#[derive(Debug)]
pub(crate) struct Seat {
    /// For after the head start.
    pub lane: Arc<Lane>,
    pub rivalry: Option<Rivalry>,
}

#[derive(Debug)]
pub(crate) struct Rivalry {
    /// For the head start. A task may go seconds without yielding, and then holds up only its own group.
    pub first_lane: Arc<Lane>,
    pub allowance: Arc<Allowance>,
    pub weight: f64,
}

/// Where work runs while its statement has its head start.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    InLane,
    /// On the statement's own thread.
    InPlace,
}

impl Account {
    pub fn used(&self) -> Duration {
        self.0.lock().used
    }

    /// Charges for `work`, which stays on its thread, and for the tasks that it starts.
    pub async fn count<F: Future>(self: &Arc<Self>, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|context| self.charged(|| work.as_mut().poll(context))).await
    }

    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(|current| current.as_ref().map(|(account, _)| Arc::clone(account)))
    }

    pub(crate) fn charged<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Account>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                switch_to(self.0.take());
            }
        }
        let _restore = Restore(switch_to(Some(Arc::clone(self))));
        work()
    }

    pub(crate) fn take(&self, seat: Seat) {
        self.0.lock().seat = Some(seat);
    }

    /// `None` for wherever the work is.
    pub(crate) fn lane(&self, start: Start) -> Option<Arc<Lane>> {
        let standing = self.0.lock();
        let seat = standing.seat.as_ref()?;
        match start {
            _ if standing.is_past_head_start => Some(Arc::clone(&seat.lane)),
            Start::InLane => seat.rivalry.as_ref().map(|rivalry| Arc::clone(&rivalry.first_lane)),
            Start::InPlace => None,
        }
    }

    fn charge(&self, time: Duration) {
        let Standing { used, is_past_head_start, seat } = &mut *self.0.lock();
        *used += time;
        if !*is_past_head_start {
            let rivalry = seat.as_ref().and_then(|seat| seat.rivalry.as_ref());
            let is_allowed = rivalry.is_none_or(|rivalry| rivalry.allowance.spend(time, rivalry.weight));
            *is_past_head_start = *used > HEAD_START || !is_allowed;
        }
    }
}

/// Brings the account that this thread works for up to date. Otherwise that happens only when its work yields.
pub fn tally() {
    switch_to(Account::current());
}

/// Charges the account that this thread has worked for, and returns it.
fn switch_to(next: Option<Arc<Account>>) -> Option<Arc<Account>> {
    let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let (account, since) = CURRENT.replace(next.map(|account| (account, now)))?;
    account.charge(now.saturating_sub(since));
    Some(account)
}
