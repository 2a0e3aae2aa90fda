//! What a process keeps of the segments that it has read. No file name is used twice, so nothing goes stale.

use std::any::Any;
use std::sync::Arc;

pub use skep_vector::Caching;
use skep_vector::{Cache, PageCache};

#[derive(Debug)]
pub struct Caches {
    pub pages: Arc<PageCache>,
    /// Footers and bloom filters. With a budget of their own, no scan can push them out.
    pub indexes: Cache<Arc<dyn Any + Send + Sync>>,
}

impl Caches {
    pub fn new(size: usize) -> Self {
        let for_indexes = size / 8;
        Self { pages: Arc::new(Cache::new(size - for_indexes)), indexes: Cache::new(for_indexes) }
    }
}
