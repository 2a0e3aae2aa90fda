//! The value of a BITMAP.

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use roaring::RoaringTreemap;

/// An exact set of unsigned 64-bit integers.
///
/// Tables store its bytes, which are Roaring's portable 64-bit format: the number of buckets in 8 bytes, then for each
/// bucket, in ascending order, the high half of its elements in 4 bytes and a 32-bit Roaring bitmap of the low halves.
/// Numbers are little-endian. No bytes at all also read as the empty set.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Bitmap(pub(crate) RoaringTreemap);

impl Bitmap {
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let set = RoaringTreemap::deserialize_from(&mut bytes)
            .map_err(|error| exec_datafusion_err!("A BITMAP value is damaged: {error}"))?;
        if !bytes.is_empty() {
            return exec_err!("A BITMAP value is damaged: {} bytes follow its end", bytes.len());
        }
        Ok(Self(set))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.serialized_size());
        // Writing to memory cannot fail.
        let _ = self.0.serialize_into(&mut bytes);
        bytes
    }

    pub fn union(&mut self, other: &Self) {
        // Roaring's own union copies each container that it touches, which costs more than a few insertions.
        const FEW: u64 = 8;
        if other.0.len() <= FEW { self.0.extend(&other.0) } else { self.0 |= &other.0 }
    }
}

pub fn element(number: i128) -> Result<u64> {
    u64::try_from(number)
        .map_err(|_| exec_datafusion_err!("A BITMAP holds the numbers from 0 to {}, and not {number}", u64::MAX))
}

impl FromIterator<u64> for Bitmap {
    fn from_iter<I: IntoIterator<Item = u64>>(elements: I) -> Self {
        Self(elements.into_iter().collect())
    }
}
