//! What the catalog holds of warehouse tables. The `Serialize` types are stored as JSON, so they are a storage format.

mod contents;
mod dictionary;
mod layout;
mod upkeep;

pub use contents::*;
pub use dictionary::*;
pub use layout::*;
pub use upkeep::*;

/// Milliseconds since 1970, as are all times in this module.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}
