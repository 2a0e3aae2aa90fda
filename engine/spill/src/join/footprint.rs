//! The memory that DataFusion's join takes for a build side. It is more than DataFusion itself reserves.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::config::ExecutionOptions;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{NullEquality, Result};
use skep_vector::Index;

use super::terms::Terms;

/// Of a build side that is being collected.
#[derive(Default)]
pub struct Footprint {
    buffers: RecordBatchMemoryCounter,
    /// What is copied when the batches are made one, which the text of string views is not.
    copied: usize,
    rows: usize,
    keys: KeyRange,
}

#[derive(Default, Clone, Copy)]
enum KeyRange {
    #[default]
    Empty,
    Between(i64, i64),
    /// The keys cannot index an array.
    Unfit,
}

impl Footprint {
    pub fn add(&mut self, batch: &RecordBatch, terms: &Terms) -> Result<()> {
        self.buffers.count_batch(batch);
        self.rows += batch.num_rows();
        for column in batch.columns() {
            self.copied += column.to_data().get_slice_memory_size()?;
        }
        if !matches!(self.keys, KeyRange::Unfit) {
            self.keys = self.keys.with(batch, terms)?;
        }
        Ok(())
    }

    /// Of the batches alone.
    pub fn bytes(&self) -> usize {
        self.buffers.memory_usage()
    }

    /// What is needed only while the table is built, and again when its unmatched rows are given.
    pub fn scaffold(&self, terms: &Terms) -> usize {
        scaffold(terms, self.rows, self.copied.min(self.bytes()))
    }

    pub fn with_hash_table(&self, terms: &Terms) -> usize {
        self.bytes() + self.scaffold(terms) + hash_table(terms, self.rows)
    }

    pub fn with_index(&self, terms: &Terms) -> usize {
        self.bytes() + self.scaffold(terms) + Index::size_for(self.rows)
    }

    /// With an array indexed by key, if DataFusion would choose one.
    pub fn with_array(&self, terms: &Terms, options: &ExecutionOptions) -> Option<usize> {
        let KeyRange::Between(least, most) = self.keys else { return None };
        let range = usize::try_from(most.abs_diff(least)).ok()?;
        let slots = range.checked_add(1)?;
        let is_chosen = range < options.perfect_hash_join_small_build_threshold
            || self.rows as f64 / slots as f64 > options.perfect_hash_join_min_key_density;
        is_chosen.then(|| self.bytes() + self.scaffold(terms) + (slots + self.rows) * size_of::<u32>())
    }
}

impl KeyRange {
    fn with(self, batch: &RecordBatch, terms: &Terms) -> Result<Self> {
        let keys = &terms.build.keys;
        let [key] = &keys.values(batch)?[..] else { return Ok(Self::Unfit) };
        if !key.data_type().is_integer() || (keys.nulls == NullEquality::NullEqualsNull && key.null_count() > 0) {
            return Ok(Self::Unfit);
        }
        let wide = cast(key, &DataType::Int64)?;
        let wide = wide.as_primitive::<Int64Type>();
        Ok(match (self, min(wide).zip(max(wide))) {
            _ if wide.null_count() > key.null_count() => Self::Unfit,
            (Self::Between(least, most), Some((low, high))) => Self::Between(least.min(low), most.max(high)),
            (Self::Empty, Some((low, high))) => Self::Between(low, high),
            _ => self,
        })
    }
}

/// Of rows that are read from disk, for a join with the options of [`allow_only_dense_arrays`].
pub fn of_part(terms: &Terms, rows: usize, bytes: usize) -> usize {
    bytes + scaffold(terms, rows, bytes) + hash_table(terms, rows)
}

/// Such an array is no larger than the hash table would be.
pub fn allow_only_dense_arrays(options: &mut ExecutionOptions) {
    options.perfect_hash_join_small_build_threshold = 0;
    options.perfect_hash_join_min_key_density = 0.25;
}

/// DataFusion gives all unmatched rows of a table at once, by way of two indexes for each.
fn scaffold(terms: &Terms, rows: usize, copied: usize) -> usize {
    copied + if terms.judges_build_rows() { rows * (size_of::<u64>() + size_of::<u32>() + terms.padding()) } else { 0 }
}

/// Each slot has an entry and a control byte, and each row a link to the next with its hash.
fn hash_table(terms: &Terms, rows: usize) -> usize {
    let slots = (rows * 8 / 7).next_power_of_two();
    if terms.has_keys() { slots * (size_of::<(u64, u32)>() + 1) + rows * size_of::<u32>() } else { 0 }
}
