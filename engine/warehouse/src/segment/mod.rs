//! A segment: a sorted Parquet file with an index of our own in its footer.
//!
//! Each row group is a *block*. One column of a block is a *page*: the unit that is read, checked, decoded and cached.

mod block;
mod folder;
mod index;
mod read;
mod repeats;
mod write;

use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use skep_metastore::warehouse::SegmentRecord;

pub use block::{Block, batch_of, split_address};
pub use folder::{Folder, Permit};
pub use read::{Counts, Opened, Reader};
pub use write::RunWriter;

use crate::key::Key;

/// The most rows in a block. A lookup decodes one, and a scan makes a batch of each.
pub const BLOCK_ROWS: usize = 8192;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Sent", try_from = "Sent")]
pub struct Segment {
    pub record: SegmentRecord,
    pub deleted: RoaringBitmap,
    /// The file again, for the caches.
    name: Arc<str>,
}

impl Segment {
    pub fn new(record: SegmentRecord, deleted: RoaringBitmap) -> Self {
        Self { name: record.file.as_str().into(), record, deleted }
    }

    pub fn size(&self) -> u64 {
        self.record.footer.bytes.end
    }

    pub fn live_rows(&self) -> u64 {
        u64::from(self.record.rows) - self.deleted.len()
    }

    /// In one tablet, a row in a segment of higher rank is newer. The segments of a run have the same.
    pub fn rank(&self) -> (i64, u32) {
        (self.record.versions.1, self.record.run)
    }

    pub fn deleted_bytes(&self) -> Vec<u8> {
        let (mut deleted, mut bytes) = (self.deleted.clone(), Vec::new());
        deleted.optimize();
        // Writing to a vector cannot fail.
        let _ = deleted.serialize_into(&mut bytes);
        bytes
    }
}

/// A segment on its way to another process. The catalog keeps the file and the deleted rows beside the record.
#[derive(Serialize, Deserialize)]
struct Sent {
    file: String,
    record: SegmentRecord,
    deleted: Key,
}

impl From<Segment> for Sent {
    fn from(segment: Segment) -> Self {
        Self { file: segment.record.file.clone(), deleted: Key(segment.deleted_bytes()), record: segment.record }
    }
}

impl TryFrom<Sent> for Segment {
    type Error = std::io::Error;

    fn try_from(Sent { file, record, deleted }: Sent) -> std::io::Result<Self> {
        Ok(Self::new(SegmentRecord { file, ..record }, RoaringBitmap::deserialize_from(&*deleted)?))
    }
}

/// The runs of one tablet's segments, oldest first.
pub fn runs(segments: &[Arc<Segment>]) -> impl Iterator<Item = &[Arc<Segment>]> {
    segments.chunk_by(|a, b| a.rank() == b.rank())
}
