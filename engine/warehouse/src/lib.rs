//! Warehouse tables: sorted, bucketed and versioned.
//!
//! A table has partitions, a partition has a tablet for each bucket, and a tablet has segments: immutable, sorted
//! Parquet files. The catalog lists them, each with its deleted rows. Every change is an [`Edit`] of that list, made in
//! one transaction after its files are durable, so a reader needs nothing but the list that it began with.

mod cache;
mod check;
pub mod definition;
mod edit;
mod key;
mod lease;
mod listing;
mod merge;
mod partition;
mod reduce;
mod scan;
mod segment;
mod shape;
mod state;
mod supersede;
mod upkeep;
pub mod view;
mod write;

use std::sync::Arc;
use std::time::Duration;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use hashlink::LruCache;
use parking_lot::Mutex;
use skep_metastore::{Location, Metastore, TableId, TableName};
use skep_store::Stores;
use tokio::sync::Notify;

use cache::Caches;
pub use check::Finding;
pub use edit::Edit;
pub use lease::Lease;
use lease::Leases;
pub use partition::{Cover, PartitionKeys};
pub use scan::{PortableScan, Selection, Share, Source};
use state::State;
pub use state::WarehouseTable;
pub use write::{Attempt, Merge, Mode, Order, Receipt, Rejection, Staged, Stager, Write, WriteOptions};

/// How many tables' lists of segments a process remembers.
const KNOWN_TABLES: usize = 1024;
const MAX_BUFFER_SIZE: usize = 256 << 20;
/// How many requests one statement has under way to a store.
const REQUESTS_AT_ONCE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The statement does not fit the table or its partitions.
    #[error("{0}")]
    Refused(String),
    /// The rows do not fit, or the table has changed under the statement. Nothing was written.
    #[error("{0}")]
    Failed(String),
    /// It may well succeed if it starts again.
    #[error("Other statements kept changing the rows of {0} that this one reads, so nothing was changed. Run it again")]
    Conflict(TableName),
    #[error("This worker was silent for longer than warehouse.lease_timeout, so nothing was written")]
    Revoked,
    #[error("{what} is corrupt: {cause}")]
    Corrupt { what: String, cause: String },
    #[error("The table is corrupt: its file {0} is missing")]
    Missing(String),
    #[error(transparent)]
    Store(#[from] skep_store::Error),
    #[error(transparent)]
    Dialect(#[from] skep_dialect::Error),
    #[error(transparent)]
    Catalog(#[from] skep_metastore::Error),
    #[error(transparent)]
    Engine(#[from] DataFusionError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(error) => error,
            ours => Self::External(Box::new(ours)),
        }
    }
}

fn refuse<T>(text: impl Into<String>) -> Result<T> {
    Err(Error::Refused(text.into()))
}

#[derive(Debug)]
pub struct Settings {
    /// New tables get a folder in it.
    pub location: Location,
    pub cache_size: usize,
    pub lease_timeout: Duration,
    pub grace_time: Duration,
    pub compacts: bool,
}

/// One process's access to warehouse tables.
#[derive(Debug)]
pub struct Warehouse {
    metastore: Metastore,
    stores: Arc<Stores>,
    memory: Arc<dyn MemoryPool>,
    settings: Settings,
    known: Mutex<LruCache<TableId, Arc<State>>>,
    caches: Arc<Caches>,
    leases: Leases,
    has_work: Notify,
}

impl Warehouse {
    /// [`Warehouse::beat`] must run for as long as it is used.
    pub fn new(metastore: Metastore, stores: Arc<Stores>, memory: Arc<dyn MemoryPool>, settings: Settings) -> Self {
        Self {
            metastore,
            stores,
            memory,
            known: Mutex::new(LruCache::new(KNOWN_TABLES)),
            caches: Arc::new(Caches::new(settings.cache_size)),
            leases: Leases::default(),
            has_work: Notify::new(),
            settings,
        }
    }

    /// Hive tables share it.
    pub fn page_cache(&self) -> &Arc<skep_vector::PageCache> {
        &self.caches.pages
    }

    /// Drops the pages and indexes that have not been used since the last call.
    pub fn sweep_caches(&self) {
        self.caches.pages.sweep();
        self.caches.indexes.sweep();
    }
}

/// For the rows that one stream of a write gathers, or the blocks that one merge holds.
fn buffer_size(memory: &dyn MemoryPool) -> usize {
    match memory.memory_limit() {
        MemoryLimit::Finite(limit) => MAX_BUFFER_SIZE.min(limit / 16),
        _ => MAX_BUFFER_SIZE,
    }
}
