//! The memory allocator.

use std::time::Duration;

pub use mimalloc::MiMalloc as Allocator;

/// How often a process should [`give_back`], when it has nothing else to do.
pub const REST: Duration = Duration::from_secs(15);

/// Returns freed memory to the system: what all threads share, and what this one keeps for itself. The allocator does
/// so only while it is being used, so an idle process would stay at its peak.
pub fn give_back() {
    // SAFETY: It takes no pointer, frees no block that is in use, and may be called from any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
