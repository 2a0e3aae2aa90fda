//! How much a group's statements may use in head starts, so that a stream of short ones is still held to its weight.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::core_count;

/// The most seconds of processor time that a group can save up, or owe.
const MAX_BALANCE: f64 = 1.0;
/// The part of the machine that the heaviest group's head starts may keep busy.
const RATE: f64 = 0.25;

#[derive(Debug)]
pub struct Allowance(Mutex<(f64, Instant)>);

impl Default for Allowance {
    fn default() -> Self {
        Self(Mutex::new((MAX_BALANCE, Instant::now())))
    }
}

impl Allowance {
    /// Whether any is left afterwards.
    pub fn spend(&self, time: Duration, weight: f64) -> bool {
        let (balance, as_of) = &mut *self.0.lock();
        let earned =
            std::mem::replace(as_of, Instant::now()).elapsed().as_secs_f64() * RATE * weight * core_count() as f64;
        *balance = ((*balance + earned).min(MAX_BALANCE) - time.as_secs_f64()).max(-MAX_BALANCE);
        *balance > 0.0
    }
}
