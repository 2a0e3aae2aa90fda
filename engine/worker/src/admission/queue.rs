//! A worker's connection to the queue, and the one loop that follows its running statements.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use datafusion::execution::memory_pool::MemoryPool;
use parking_lot::Mutex;
use skep_governor::Processors;
use skep_idl::link::Setup;
use skep_queue::{Arrival, Channel, Desk, Limits, WorkerLimits};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Seat;
use super::memory::Memory;
use crate::engine::memory_limit;

/// How often a statement's use is reported, and held against its group's limits.
const TICK: Duration = Duration::from_millis(100);
/// The same while none runs, for the memory of upkeep.
const IDLE_TICK: Duration = Duration::from_secs(1);

pub struct Queue {
    pub channel: Arc<Channel>,
    pub(super) timeout: Duration,
    pub(super) unread_timeout: Duration,
    /// For compaction, and whatever else is no statement's.
    upkeep: Arc<Memory>,
    seats: Mutex<Vec<Weak<Seat>>>,
    has_seats: Notify,
}

impl Queue {
    /// Joins the gateway's queue. With no gateway, it keeps one of its own on the current runtime.
    pub fn join(setup: &Setup, max_running: Option<usize>, compute: &Handle) -> io::Result<Self> {
        let settings = &setup.queue;
        let stream = match &settings.socket_path {
            Some(path) => UnixStream::connect(path)?,
            None => {
                let (ours, desks) = UnixStream::pair()?;
                let running = settings.concurrency_limit.map(|count| count as usize);
                let desk = Desk::new(Limits { memory: settings.memory_limit as u64, running, waiting: usize::MAX });
                desks.set_nonblocking(true)?;
                tokio::spawn(desk.serve(tokio::net::UnixStream::from_std(desks)?));
                ours
            }
        };
        let limit = memory_limit(setup);
        let channel = Channel::open(stream, WorkerLimits { memory: limit as u64, running: max_running })?;
        let timeout = Duration::from_millis(settings.timeout_millis as u64);
        Ok(Self {
            upkeep: Arc::new(Memory::for_upkeep(channel.enter(Arrival::default()), limit, timeout, compute.clone())),
            channel,
            timeout,
            unread_timeout: Duration::from_millis(settings.unread_timeout_millis as u64),
            seats: Mutex::default(),
            has_seats: Notify::new(),
        })
    }

    pub fn upkeep(&self) -> Arc<dyn MemoryPool> {
        Arc::clone(&self.upkeep) as _
    }

    /// By everything in this worker.
    pub fn reserved(&self) -> usize {
        self.upkeep.reserved() + self.seats().iter().map(|seat| seat.pool().reserved()).sum::<usize>()
    }

    /// Never returns. A statement that is over within a tick costs it nothing.
    pub async fn watch(&self, processors: &Processors) {
        let mut given_back = Instant::now();
        loop {
            if self.seats().is_empty() {
                // It asks for no long silence, which a pool's checks of its connections would never leave.
                if given_back.elapsed() >= skep_heap::REST {
                    processors.on_every_thread(skep_heap::give_back);
                    skep_heap::give_back();
                    given_back = Instant::now();
                }
                let _ = timeout(IDLE_TICK, self.has_seats.notified()).await;
            }
            sleep(TICK).await;
            self.seats().iter().for_each(|seat| seat.review());
            self.upkeep.give_back_unused();
        }
    }

    pub(super) fn follow(&self, seat: &Arc<Seat>) {
        self.seats.lock().push(Arc::downgrade(seat));
        self.has_seats.notify_one();
    }

    fn seats(&self) -> Vec<Arc<Seat>> {
        let mut seats = self.seats.lock();
        seats.retain(|seat| seat.strong_count() > 0);
        seats.iter().filter_map(Weak::upgrade).collect()
    }
}
