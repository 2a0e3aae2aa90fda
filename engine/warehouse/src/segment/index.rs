//! What a segment says of its own contents. It is JSON in the Parquet footer, and so a storage format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skep_metastore::warehouse::Extent;

use crate::key::Key;

/// Its key among the footer's metadata.
pub const INDEX_KEY: &str = "skep.index";
/// A sketch has two to this power registers, and an error of about 5%.
pub const SKETCH_BITS: u32 = 9;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    pub columns: Vec<ColumnIndex>,
    pub blocks: Vec<BlockIndex>,
    pub blooms: Vec<BloomIndex>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnIndex {
    pub id: u32,
    pub bounds: Option<(Key, Key)>,
    /// HyperLogLog registers. Empty for a type that has no order.
    pub sketch: Key,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BlockIndex {
    pub first_row: u32,
    pub rows: u32,
    /// Its first and last sort key.
    pub sorted: (Key, Key),
    /// Its least and greatest primary key, where that is not the sort key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keyed: Option<(Key, Key)>,
    pub pages: Vec<PageIndex>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PageIndex {
    #[serde(flatten)]
    pub extent: Extent,
    pub has_nulls: bool,
    /// No value is outside them. `None` if all are NULL, or the type has no order.
    pub bounds: Option<(Key, Key)>,
}

/// A filter for each block, end to end.
#[derive(Debug, Serialize, Deserialize)]
pub struct BloomIndex {
    pub columns: Vec<u32>,
    #[serde(flatten)]
    pub extent: Extent,
    pub sizes: Vec<usize>,
}

pub fn extent(file: &[u8], bytes: std::ops::Range<u64>) -> Extent {
    Extent { checksum: crc32c::crc32c(&file[bytes.start as usize..bytes.end as usize]), bytes }
}

pub fn matches(extent: &Extent, bytes: &Bytes) -> bool {
    bytes.len() as u64 == extent.bytes.end - extent.bytes.start && crc32c::crc32c(bytes) == extent.checksum
}
