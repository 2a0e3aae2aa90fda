//! The inner loops of a query: scanning, filtering, and finding a row's partner or group.
//!
//! DataFusion's operators take any type, and work on whole decoded batches. Most of the time goes to integers, dates and
//! strings with few values, for which there are shorter ways. Whatever has no such way is left to DataFusion.

mod cache;
mod coalesce;
mod groups;
mod index;
mod key_set;
mod page;
mod rows;
mod sieve;
#[cfg(test)]
mod tests;
mod whole;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub use cache::{Cache, Caching, Room};
pub use coalesce::coalesced;
pub use groups::Groups;
pub use index::{Index, Matches, NO_ROW};
pub use key_set::{KeySetExec, Promised};
pub use page::{Page, PageCache, Pages, batch_of};
pub use rows::Rows;
pub use sieve::{PageStream, Paged, SieveExec, Unpaged, measured, renumbered};
pub use whole::is_whole;

type Plan = Arc<dyn ExecutionPlan>;
