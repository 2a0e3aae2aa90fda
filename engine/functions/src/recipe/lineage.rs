//! Tells apart the copies of a volatile kernel, so that no two tasks count or draw the same numbers.

use datafusion::common::{Result, exec_err};
use serde::{Deserialize, Serialize};

/// The bits that number the places where a plan holds the kernel, and then the tasks that run each.
const GENERATIONS: [u32; 2] = [12, 18];

/// Which copy a kernel is. The original and its first descendants are all number 0, so one task gives what a worker does.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Lineage {
    generation: usize,
    number: u64,
}

impl Lineage {
    /// That of the copy which is made after `earlier` others.
    pub fn child(self, earlier: u64) -> Result<Self> {
        match GENERATIONS.get(self.generation) {
            Some(bits) if earlier >> bits == 0 => {
                Ok(Self { generation: self.generation + 1, number: self.number << bits | earlier })
            }
            _ => exec_err!("A volatile function is shared among too many tasks; SET skep.execution=local"),
        }
    }

    /// Where this copy begins to count. Each has 2^33 numbers of its own.
    pub(crate) fn first_id(self) -> i64 {
        (self.number << (i64::BITS - 1 - GENERATIONS.iter().sum::<u32>())) as i64
    }

    /// What this copy draws from, where the user gave `seed`.
    pub(crate) fn seed(self, seed: u64) -> u64 {
        if self.number == 0 { seed } else { twox_hash::XxHash64::oneshot(seed, &self.number.to_le_bytes()) }
    }
}
