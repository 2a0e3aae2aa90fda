//! What an operation remembers of its time in the queue, across all of its tries.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use skep_idl::link::Usage;
use skep_queue::Effort;

use super::Seat;

#[derive(Default)]
pub struct Tab {
    /// `None` until it has been let in.
    seat: Mutex<Option<Weak<Seat>>>,
    pub(super) is_waiting: AtomicBool,
    pub(super) peak_memory: AtomicU64,
    pub(super) spilled: Arc<AtomicU64>,
    /// What its next try should start with.
    pub(super) least_memory: AtomicU64,
    must_restart: AtomicBool,
    /// What the queue has been told of a job.
    pub(super) told: Mutex<Effort>,
}

impl Tab {
    /// Whether it is queued or suspended.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Relaxed)
    }

    /// The end of the log's last line.
    pub fn summary(&self, cpu: Duration) -> String {
        if self.seat.lock().is_none() {
            return String::new();
        }
        let [peak, spilled] = [&self.peak_memory, &*self.spilled].map(|bytes| ByteSize(bytes.load(Relaxed)));
        format!("; peak memory {peak}, CPU time {:.3} s, spilled {spilled}", cpu.as_secs_f64())
    }

    pub fn usage(&self, resource_group: String, cpu: Duration) -> Usage {
        let [peak_memory, spilled_bytes] = [&self.peak_memory, &*self.spilled].map(|bytes| bytes.load(Relaxed) as i64);
        Usage { resource_group, cpu_micros: cpu.as_micros() as i64, peak_memory, spilled_bytes }
    }

    pub(super) fn seat(&self) -> Option<Arc<Seat>> {
        self.seat.lock().as_ref()?.upgrade()
    }

    pub(super) fn open(&self, seat: &Arc<Seat>) {
        *self.seat.lock() = Some(Arc::downgrade(seat));
    }

    /// It needed `bytes` when it was refused. Starting with twice that, it soon has all that it needs.
    pub(super) fn note_deadlock(&self, bytes: u64) {
        self.least_memory.fetch_max(bytes.saturating_mul(2), Relaxed);
        self.must_restart.store(true, Relaxed);
    }

    pub(super) fn take_restart(&self) -> bool {
        self.must_restart.swap(false, Relaxed)
    }
}
