//! Finds where the keys change in a stream that is sorted by them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, partition};
use datafusion::common::Result;
use datafusion::physical_plan::PhysicalExpr;

pub struct Boundaries {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    last_row: Vec<ArrayRef>,
}

impl Boundaries {
    pub fn new(keys: Vec<Arc<dyn PhysicalExpr>>) -> Self {
        Self { keys, last_row: Vec::new() }
    }

    /// The first and the last row of the next batch that has other keys than the row before it.
    pub fn next(&mut self, batch: &RecordBatch) -> Result<Option<(usize, usize)>> {
        let rows = batch.num_rows();
        if self.keys.is_empty() || rows == 0 {
            return Ok(None);
        }
        let keys = self.keys.iter().map(|key| key.evaluate(batch)?.into_array(rows)).collect::<Result<Vec<_>>>()?;
        let seam = self.last_row.iter().zip(&keys).map(|(last, key)| concat(&[last, &key.slice(0, 1)]));
        let seam = seam.collect::<Result<Vec<_>, _>>()?;
        let begins_one = !seam.is_empty() && partition(&seam)?.len() > 1;
        self.last_row = keys.iter().map(|key| key.slice(rows - 1, 1)).collect();
        let ranges = partition(&keys)?.ranges();
        let starts = &ranges[usize::from(!begins_one)..];
        Ok(starts.first().zip(starts.last()).map(|(first, last)| (first.start, last.start)))
    }
}
