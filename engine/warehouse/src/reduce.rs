//! Sorts rows, and makes one row of those with equal keys by the table's rule.

use std::ops::Add;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::*;
use datafusion::common::{Result as EngineResult, internal_datafusion_err};
use itertools::Itertools;
use skep_functions::{Bitmap, Hll};
use skep_metastore::warehouse::Aggregation;

use crate::segment::{BLOCK_ROWS, batch_of};
use crate::shape::Shape;
use crate::{Error, Result};

/// A key, and the row that has it.
type Entry<'a> = (&'a [u8], u32);

/// The rows in the order of their keys, a batch at a time. Of two with one key, the later must be the newer.
pub fn sorted<'a>(
    shape: &Shape,
    columns: &[usize],
    rows: &RecordBatch,
    keys: impl Iterator<Item = &'a [u8]>,
    merges: bool,
) -> Result<Vec<RecordBatch>> {
    let mut entries: Vec<Entry> = keys.zip(0..).collect();
    entries.sort_by_key(|(key, _)| *key);
    let groups = entries.chunk_by(|a, b| merges && a.0 == b.0).chunks(BLOCK_ROWS);
    let batch = |groups: Vec<&[Entry]>| {
        let newest = UInt32Array::from_iter_values(groups.iter().map(|group| group[group.len() - 1].1));
        let has_repeats = groups.iter().any(|group| group.len() > 1);
        let arrays = columns.iter().zip(rows.columns()).map(|(column, values)| {
            let column = &shape.columns()[*column];
            match column.traits.aggregation.filter(|_| has_repeats) {
                None | Some(Aggregation::Replace) => Ok(take(values, &newest, None)?),
                Some(aggregation) => aggregated(aggregation, values, &groups)?.ok_or_else(|| {
                    Error::Failed(format!(
                        "A sum in {} of {} is too large for {}. Widen the column with MODIFY COLUMN, or DELETE the key",
                        column.name, shape.table.name, column.type_name
                    ))
                }),
            }
        });
        batch_of(shape, columns, arrays.try_collect()?, groups.len())
    };
    groups.into_iter().map(|groups| batch(groups.collect())).collect()
}

/// `None` if a sum overflows.
fn aggregated(aggregation: Aggregation, values: &ArrayRef, groups: &[&[Entry]]) -> Result<Option<ArrayRef>> {
    // NULLs are skipped by all.
    let groups =
        groups.iter().map(|group| group.iter().map(|(_, row)| *row as usize).filter(|row| values.is_valid(*row)));
    let picked = |rows: Vec<Option<usize>>| {
        take(values, &rows.into_iter().map(|row| row.map(|row| row as u32)).collect::<UInt32Array>(), None)
    };
    Ok(Some(match aggregation {
        Aggregation::Replace | Aggregation::ReplaceIfNotNull => {
            picked(groups.map(|mut rows| rows.next_back()).collect())?
        }
        Aggregation::Min | Aggregation::Max => {
            let options = SortOptions { descending: aggregation == Aggregation::Max, nulls_first: false };
            let compare = make_comparator(values, values, options)?;
            picked(groups.map(|rows| rows.min_by(|a, b| compare(*a, *b))).collect())?
        }
        Aggregation::Sum => return sums(values, groups),
        Aggregation::BitmapUnion => {
            let sets = values.as_binary::<i64>();
            let unions = groups.map(|rows| {
                union(rows.map(|row| sets.value(row)), Bitmap::from_bytes, Bitmap::union, Bitmap::to_bytes)
            });
            Arc::new(unions.collect::<EngineResult<LargeBinaryArray>>()?)
        }
        Aggregation::HllUnion => {
            let sets = values.as_binary_view();
            let unions =
                groups.map(|rows| union(rows.map(|row| sets.value(row)), Hll::from_bytes, Hll::union, Hll::to_bytes));
            Arc::new(unions.collect::<EngineResult<BinaryViewArray>>()?)
        }
    }))
}

/// `None` if one does not fit the type. Only whole sums are checked, so the order of the rows does not matter.
fn sums(values: &ArrayRef, groups: impl Iterator<Item = impl Iterator<Item = usize>>) -> Result<Option<ArrayRef>> {
    /// Each value is widened, and each sum narrowed again.
    fn with<T: ArrowPrimitiveType, Wide: Add<Output = Wide>>(
        values: &ArrayRef,
        groups: impl Iterator<Item = impl Iterator<Item = usize>>,
        widen: impl Fn(T::Native) -> Wide,
        narrow: impl Fn(Wide) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let numbers = values.as_primitive::<T>();
        let totals = groups.map(|rows| rows.map(|row| widen(numbers.value(row))).reduce(Wide::add));
        let totals = totals.map(|total| total.map_or(Some(None), |total| narrow(total).map(Some)));
        Some(Arc::new(totals.collect::<Option<PrimitiveArray<T>>>()?.with_data_type(values.data_type().clone())))
    }
    fn fitting<T: TryFrom<i128>>(sum: i128) -> Option<T> {
        sum.try_into().ok()
    }
    let one_nan = |sum: f64| if sum.is_nan() { f64::NAN } else { sum };
    Ok(match *values.data_type() {
        DataType::Int8 => with::<Int8Type, _>(values, groups, i128::from, fitting),
        DataType::Int16 => with::<Int16Type, _>(values, groups, i128::from, fitting),
        DataType::Int32 => with::<Int32Type, _>(values, groups, i128::from, fitting),
        DataType::Int64 => with::<Int64Type, _>(values, groups, i128::from, fitting),
        DataType::Float32 => with::<Float32Type, _>(values, groups, f64::from, |sum| Some(one_nan(sum) as f32)),
        DataType::Float64 => with::<Float64Type, _>(values, groups, f64::from, |sum| Some(one_nan(sum))),
        DataType::Decimal128(precision, _) => with::<Decimal128Type, _>(values, groups, i256::from_i128, |sum| {
            sum.to_i128().filter(|sum| Decimal128Type::is_valid_decimal_precision(*sum, precision))
        }),
        DataType::Decimal256(..) => {
            with::<Decimal256Type, _>(values, groups, i256::from, |sum| sum.to_i128().map(|_| sum))
        }
        ref other => return Err(internal_datafusion_err!("{other} has no sum").into()),
    })
}

fn union<'a, T>(
    mut sets: impl Iterator<Item = &'a [u8]>,
    read: fn(&[u8]) -> EngineResult<T>,
    unite: fn(&mut T, &T),
    write: fn(&T) -> Vec<u8>,
) -> EngineResult<Option<Vec<u8>>> {
    let Some(first) = sets.next() else { return Ok(None) };
    let Some(second) = sets.next() else { return Ok(Some(first.to_vec())) };
    let mut all = read(first)?;
    std::iter::once(second).chain(sets).try_for_each(|set| read(set).map(|set| unite(&mut all, &set)))?;
    Ok(Some(write(&all)))
}
