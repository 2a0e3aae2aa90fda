//! The values of BITMAP and HLL, which stand for sets and can be merged in any order.

mod bitmap;
mod hll;
mod registers;

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use datafusion::common::Result;

pub use self::bitmap::{Bitmap, element};
pub use self::hll::Hll;
pub use self::registers::Registers;
use crate::nested;
use crate::types::{contains, is_sketch};

/// Puts a NULL with no type in the place of each BITMAP and HLL, which have no text form.
pub fn without_sketches(array: &ArrayRef) -> Result<ArrayRef> {
    if !contains(array.data_type(), is_sketch) {
        return Ok(Arc::clone(array));
    }
    nested::map_leaves(array, &|leaf| {
        Ok(if is_sketch(leaf.data_type()) { Arc::new(NullArray::new(leaf.len())) } else { Arc::clone(leaf) })
    })
}
