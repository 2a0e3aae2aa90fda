//! How a statement's operators share its memory.

use std::fmt;
use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// Keeps the operators that use one pool from starving each other.
///
/// One that can spill may hold at most twice what it leaves free, and must leave an eighth, or a sixteenth if it
/// holds very little. So the next one always finds room, equally hungry ones get equal parts, and an operator that needs
/// little takes nothing from the rest.
pub fn shared(pool: Arc<dyn MemoryPool>) -> Arc<dyn MemoryPool> {
    Arc::new(Shared(pool))
}

#[derive(Debug)]
struct Shared(Arc<dyn MemoryPool>);

impl MemoryPool for Shared {
    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (consumer, limit) = (reservation.consumer(), limit_of(&self.0));
        let wanted = reservation.size().saturating_add(additional);
        if consumer.can_spill() && additional > 0 {
            let free = limit.saturating_sub(self.0.reserved().saturating_add(additional));
            let must_leave = if wanted <= limit / 64 { limit / 16 } else { limit / 8 };
            if free < must_leave.max(wanted / 2) {
                let (name, wanted) = (consumer.name(), ByteSize(wanted as u64));
                return Err(resources_datafusion_err!("{name} cannot have {wanted}, which is more than its share"));
            }
        } else if is_merge(consumer) {
            self.0.grow(reservation, additional);
            return Ok(());
        }
        self.0.try_grow(reservation, additional)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.0.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.0.shrink(reservation, shrink);
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// A merge of sorted streams holds a batch or two of each, and can neither spill nor do with less.
fn is_merge(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("SortPreservingMergeExec") || consumer.name().contains("[Merge ")
}

/// It moves as other statements come and go.
pub fn limit_of(pool: &Arc<dyn MemoryPool>) -> usize {
    match pool.memory_limit() {
        MemoryLimit::Finite(limit) => limit,
        MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
    }
}

/// The memory of one stream that can spill.
pub struct Budget {
    pool: Arc<dyn MemoryPool>,
    reservation: MemoryReservation,
    /// It has this much even when the pool is empty, so that it always makes progress.
    floor: usize,
    was_refused: bool,
}

impl Budget {
    pub fn new(name: &str, context: &TaskContext) -> Self {
        let pool = Arc::clone(context.memory_pool());
        let per_stream = limit_of(&pool) / context.session_config().target_partitions().max(1);
        let reservation = MemoryConsumer::new(name).with_can_spill(true).register(&pool);
        Self { pool, reservation, floor: (per_stream / 16).clamp(256 << 10, 4 << 20), was_refused: false }
    }

    /// Records that it has so many bytes, and says whether it may keep them.
    pub fn holds(&mut self, bytes: usize) -> bool {
        let may = self.asks(bytes);
        self.reservation.resize(bytes);
        may
    }

    /// The same for a hash table, of which `overhead` would be there with however few rows. Spilling cannot free that.
    pub fn holds_table(&mut self, bytes: usize, overhead: usize) -> bool {
        self.holds(bytes) || bytes.saturating_sub(overhead) <= self.floor
    }

    /// Takes so many bytes in all, if it may.
    pub fn asks(&mut self, bytes: usize) -> bool {
        if self.reservation.try_resize(bytes).is_ok() {
            return true;
        }
        self.was_refused = true;
        if bytes <= self.floor {
            self.reservation.resize(bytes);
        }
        bytes <= self.floor
    }

    pub fn set(&mut self, bytes: usize) {
        self.reservation.resize(bytes);
    }

    /// Whether memory is short enough that it pays to copy the output. DataFusion's operators would count the whole
    /// of a shared buffer for each batch.
    pub fn is_tight(&self) -> bool {
        self.was_refused || self.pool.reserved() > limit_of(&self.pool) / 8
    }
}

/// Memory for something that cannot be spilled. The statement may wait for it.
pub struct Need {
    reservation: MemoryReservation,
    advice: &'static str,
}

impl Need {
    pub fn new(what: &str, advice: &'static str, context: &TaskContext) -> Self {
        Self { reservation: MemoryConsumer::new(what).register(context.memory_pool()), advice }
    }

    pub fn set(&self, bytes: usize) -> Result<()> {
        // Others may be past the limit for a moment, while they write out what they hold.
        const ALWAYS_GRANTED: usize = 1 << 20;
        if bytes <= ALWAYS_GRANTED {
            self.reservation.resize(bytes);
            return Ok(());
        }
        self.reservation.try_resize(bytes).map_err(|error| {
            let (what, bytes) = (self.reservation.consumer().name(), ByteSize(bytes as u64));
            match error {
                datafusion::common::DataFusionError::ResourcesExhausted(cause) => resources_datafusion_err!(
                    "{what} needs at least {bytes} at once, and cannot be spilled. {}. {cause}",
                    self.advice
                ),
                other => other,
            }
        })
    }
}
