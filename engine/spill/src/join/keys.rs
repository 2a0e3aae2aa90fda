//! The keys of one side of a join, and their hashes.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::filter_record_batch;
use arrow::row::{RowConverter, SortField};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{NullEquality, Result};

use super::Expression;

/// Neither RepartitionExec's seed nor the hash table's, or the rows of a partition would crowd into a few buckets, and
/// those of a bucket into a few slots.
const SEED: u64 = 0x736b_6570_6a6f_696e;

#[derive(Debug, Clone)]
pub struct Keys {
    /// None in a nested-loop or cross join, where all rows have the same hash.
    pub columns: Vec<Expression>,
    pub nulls: NullEquality,
}

impl Keys {
    pub fn values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.columns.iter().map(|key| key.evaluate(batch)?.into_array(batch.num_rows())).collect()
    }

    /// `None` for a row that a NULL keeps from matching anything.
    pub fn hashes(&self, batch: &RecordBatch) -> Result<Vec<Option<Hash>>> {
        let (values, mut hashes) = (self.values(batch)?, vec![0; batch.num_rows()]);
        create_hashes(&values, &RandomState::with_seed(SEED), &mut hashes)?;
        let strict = values.iter().filter(|_| self.nulls == NullEquality::NullEqualsNothing);
        let nulls = strict.fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref()));
        let can_match = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        Ok(hashes.into_iter().enumerate().map(|(row, hash)| can_match(row).then_some(Hash(hash))).collect())
    }

    /// Leaves out rows whose key an earlier row has, where the keys' type allows.
    pub fn thinned(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let values = self.values(&batch)?;
        let fields: Vec<_> = values.iter().map(|key| SortField::new(key.data_type().clone())).collect();
        if !RowConverter::supports_fields(&fields) {
            return Ok(batch);
        }
        let (keys, mut seen) = (RowConverter::new(fields)?.convert_columns(&values)?, HashSet::new());
        let is_first: Vec<_> = keys.iter().map(|key| seen.insert(key)).collect();
        Ok(filter_record_batch(&batch, &BooleanArray::from(is_first))?)
    }
}

#[derive(Clone, Copy)]
pub struct Hash(u64);

impl Hash {
    /// One of `count` buckets. The choice at one `depth` says nothing about that at another.
    pub fn bucket(self, depth: u32, count: usize) -> usize {
        (((self.stirred(u64::from(depth) + 1) >> 32) * count as u64) >> 32) as usize
    }

    /// Bits that are independent of every choice of a bucket.
    pub fn bits(self) -> u64 {
        self.stirred(0)
    }

    /// SplitMix64's output number `round`.
    fn stirred(self, round: u64) -> u64 {
        let bits = self.0.wrapping_add(round.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }
}
