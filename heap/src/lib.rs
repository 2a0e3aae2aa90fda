//! The memory allocator.

use std::time::Duration;

pub use mimalloc::MiMalloc as Allocator;

/// How often a process should [`give_back`], when it has nothing else to do.
pub const REST: Duration = Duration::from_secs(15);

/// Turns transparent huge pages off for this process and those that it starts, unless the allocator's own option is set.
/// The kernel fills the gaps of a huge page again, so what [`give_back`] returns would not stay returned.
pub fn keep_to_small_pages() {
    #[cfg(target_os = "linux")]
    if std::env::var_os("MIMALLOC_ALLOW_THP").is_none() {
        // Where that is refused, the process only holds more memory.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
    }
}

/// Returns freed memory to the system: what all threads share, and what this one keeps for itself. The allocator does
/// so only while it is being used, so an idle process would stay at its peak.
pub fn give_back() {
    // SAFETY: It takes no pointer, frees no block that is in use, and may be called from any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
