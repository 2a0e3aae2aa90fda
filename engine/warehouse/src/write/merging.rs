//! Loads whose effect on a primary key depends on the row that has it: deletes, partial updates and conditions.
//!
//! Rows apply one after another, each to what the table and the load's earlier rows have left.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::{Staged, Tablet, Write};
use crate::key::{self, Keys};
use crate::segment::{Segment, batch_of, split_address};
use crate::shape::Shape;
use crate::supersede::rows_with;
use crate::{Error, Result, refuse};

/// Columns are given by position.
#[derive(Debug, Clone)]
pub struct Merge {
    /// In a partial update, the columns that change. A key that is there keeps its others.
    pub given: Option<Vec<usize>>,
    /// A row applies only if this column is at least what the key has. NULL is the least.
    pub condition: Option<usize>,
}

/// A batch, and a row in it. The first batch is the load's, and the others have stored rows.
type Place = (usize, usize);

/// Where a key's values are.
#[derive(Clone, Copy)]
struct Values {
    given: Place,
    others: Place,
}

impl Merge {
    pub(super) fn gives(&self, column: usize) -> bool {
        self.given.as_ref().is_none_or(|given| given.contains(&column))
    }

    pub(super) fn check(&self, shape: &Shape) -> Result<()> {
        let name = |column: usize| &shape.columns()[column].name;
        if let Some(missing) = shape.key.iter().find(|column| !self.gives(**column)) {
            return refuse(format!("A partial update must give {}, which is in the primary key", name(*missing)));
        }
        let is_fit = |column: &usize| {
            self.gives(*column) && !shape.key.contains(column) && key::can_encode(shape.type_of(*column))
        };
        match self.condition.filter(|column| !is_fit(column)) {
            Some(column) => refuse(format!(
                "merge_condition cannot be {}: it must be a column that the load gives, that is outside the key and \
                 whose values have an order",
                name(column)
            )),
            None => Ok(()),
        }
    }
}

impl Write {
    /// The rows to write to a tablet in place of `given`. Those that they replace are marked as deleted.
    pub(super) async fn merged(
        &self,
        merge: &Merge,
        tablet: Tablet,
        given: &RecordBatch,
        deletes: &[bool],
        staged: &mut Staged,
    ) -> Result<RecordBatch> {
        let shape = self.shape();
        let keys = Keys::of(given.columns(), &shape.key, given.num_rows())?;
        let entries = keys.iter().zip(0..).sorted().collect_vec();
        let distinct = entries.iter().map(|(key, _)| *key).dedup().collect_vec();

        let partition = Arc::clone(&self.staging.router.lock().targets[tablet.target]);
        let mut segments = partition.tablet(tablet.bucket).to_vec();
        for segment in &mut segments {
            if let Some(rows) = staged.deleted.get(&partition.id).and_then(|files| files.get(&segment.record.file)) {
                Arc::make_mut(segment).deleted |= rows;
            }
        }
        let committed = segments.len();
        staged.searched.extend(segments.iter().map(|segment| segment.record.file.clone()));
        segments.extend(staged.segments.get(&tablet).into_iter().flatten().cloned());
        let mut batches = rows_with(&self.table, &segments, &distinct).await?;
        batches.insert(0, given.clone());

        let mut stored = vec![None; distinct.len()];
        for (number, batch) in batches.iter().enumerate().skip(1) {
            for (row, key) in Keys::of(batch.columns(), &shape.key, batch.num_rows())?.iter().enumerate() {
                distinct.binary_search(&key).into_iter().for_each(|place| stored[place] = Some((number, row)));
            }
        }
        let rank = |batch: &RecordBatch| Keys::of(batch.columns(), merge.condition.as_slice(), batch.num_rows());
        let ranks: Vec<_> = batches.iter().map(rank).try_collect()?;

        let (mut written, mut replaced) = (Vec::new(), Vec::new());
        for (rows, stored) in entries.chunk_by(|a, b| a.0 == b.0).zip(stored) {
            let mut values = stored.map(|place| Values { given: place, others: place });
            for (_, row) in rows {
                values = match values {
                    _ if deletes[*row] => None,
                    Some(old) if ranks[0].get(*row) < ranks[old.given.0].get(old.given.1) => Some(old),
                    old => Some(Values { given: (0, *row), others: old.map_or((0, *row), |old| old.others) }),
                };
            }
            if values.is_none_or(|values| values.given.0 == 0) {
                written.extend(values);
                replaced.extend(stored);
            }
        }
        for (batch, row) in replaced {
            let (segment, row) =
                split_address(batches[batch].column(shape.address()).as_primitive::<Int64Type>().value(row));
            match segment.checked_sub(committed).and_then(|own| staged.segments.get_mut(&tablet)?.get_mut(own)) {
                Some(own) => drop(Arc::<Segment>::make_mut(own).deleted.insert(row)),
                None => staged.delete(partition.id, segments[segment].record.file.clone(), [row].into()),
            }
        }
        assembled(shape, merge, &batches, &written)
    }
}

fn assembled(shape: &Shape, merge: &Merge, batches: &[RecordBatch], rows: &[Values]) -> Result<RecordBatch> {
    let arrays = shape.columns().iter().enumerate().map(|(position, column)| {
        let sources = batches.iter().map(|batch| batch.column(position).as_ref()).collect_vec();
        let is_given = merge.gives(position);
        let values =
            interleave(&sources, &rows.iter().map(|row| if is_given { row.given } else { row.others }).collect_vec())?;
        if column.traits.is_required && values.null_count() > 0 {
            return Err(Error::Failed(format!(
                "The partial update adds a key to {}, so it must give {}, which is NOT NULL and has no default",
                shape.table.name, column.name
            )));
        }
        Ok(values)
    });
    batch_of(shape, &shape.all(), arrays.try_collect()?, rows.len())
}
