//! What is certain of a table's rows without reading them.

use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use skep_functions::types::BIGINT;
use skep_metastore::warehouse::Aggregation;

use super::Selection;
use crate::segment::Counts;
use crate::{REQUESTS_AT_ONCE, Result};

impl Selection {
    /// At least as many as it has.
    pub fn stored_rows(&self) -> u64 {
        self.segments().map(|(_, segment)| segment.live_rows()).sum()
    }

    /// Whether values for these columns single out one row.
    pub fn is_keyed_by(&self, columns: &[usize]) -> bool {
        let shape = self.table.shape();
        shape.has_unique_key() && shape.key.iter().all(|key| columns.iter().any(|place| self.columns[*place] == *key))
    }

    /// Whether a column may have a NULL and, for a BIGINT, a size that none of its values exceeds.
    pub async fn extent(&self, place: usize) -> Result<(bool, Option<u64>)> {
        let (shape, column) = (self.table.shape(), self.columns[place]);
        let reader = self.table.reader(Counts::default())?;
        let opening =
            self.segments().map(|(partition, segment)| reader.open(segment.clone(), 0, partition.caching(shape)));
        let mut files = futures::stream::iter(opening.collect_vec()).buffered(REQUESTS_AT_ONCE);

        // A merge may add values up, and a sum that overflows may be NULL.
        let is_summed = shape.columns()[column].traits.aggregation == Some(Aggregation::Sum);
        let (mut has_nulls, mut size) = (is_summed, (!is_summed).then_some(0));
        while let Some(file) = files.try_next().await? {
            let Some(position) = file.position(column) else { return Ok((true, None)) };
            has_nulls |= file.index().blocks.iter().any(|block| block.pages[position].has_nulls);
            for bound in file.index().columns[position].bounds.iter().flat_map(|(low, high)| [low, high]) {
                size = match bound.number(shape.type_of(column)) {
                    Some(ScalarValue::Int64(Some(bound))) => size.map(|size| bound.unsigned_abs().max(size)),
                    _ => None,
                };
            }
        }
        Ok((has_nulls, size.filter(|_| *shape.type_of(column) == BIGINT)))
    }
}
