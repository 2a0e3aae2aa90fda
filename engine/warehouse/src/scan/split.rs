//! The unit of a scan's work.

use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryPool;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use skep_metastore::Location;
use skep_vector::Pages;

use super::{Domain, Filter};
use crate::Result;
use crate::merge::Merge;
use crate::segment::Block;
use crate::shape::Shape;

/// How many blocks a scanner has asked a remote store for.
const READ_AHEAD: usize = 8;

/// Blocks of one tablet, and the sort keys for which they are read.
#[derive(Debug, Clone)]
pub struct Split {
    pub blocks: Vec<Block>,
    pub keys: Arc<Domain>,
}

impl Split {
    pub fn rows(&self) -> usize {
        self.blocks.iter().map(|block| block.rows().len()).sum()
    }

    /// With `merged`, it merges the rows that pass that filter.
    pub fn read(
        self,
        shape: &Arc<Shape>,
        columns: Vec<usize>,
        merged: Option<&Filter>,
        memory: &Arc<dyn MemoryPool>,
    ) -> BoxStream<'static, Result<Pages>> {
        let Self { blocks, keys } = self;
        if let Some(filter) = merged {
            return Merge::new(shape, memory, blocks, columns, keys.0.clone(), filter.clone())
                .into_stream()
                .map_ok(Pages::from)
                .boxed();
        }
        let read = move |block: Block| {
            let (columns, keys) = (columns.clone(), Arc::clone(&keys));
            async move { block.pages(&columns, &keys.0).await }
        };
        let is_remote = matches!(shape.tablets.location, Location::Remote(_));
        let pages = stream::iter(blocks).map(read).buffered(if is_remote { READ_AHEAD } else { 1 });
        pages.try_filter_map(|pages| std::future::ready(Ok(pages))).boxed()
    }
}
