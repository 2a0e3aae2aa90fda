//! A page's bounds and its sketch need each value once, and most columns have few.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{filter, is_not_null, take};

use crate::Result;

const SLOT_BITS: u32 = 12;

/// Every value that is not NULL, at least once.
pub fn without_most_repeats(values: &ArrayRef) -> Result<ArrayRef> {
    // The cell of a NULL could hide a value.
    let values = if values.null_count() > 0 { filter(values, &is_not_null(values)?)? } else { Arc::clone(values) };
    let data = values.to_data();
    // Within one array, equal views are equal texts.
    let width = if values.as_string_view_opt().is_some() { Some(16) } else { values.data_type().primitive_width() };
    let cells = |width: usize| &data.buffers()[0][data.offset() * width..];
    let rows = match width {
        Some(4) => rows_to_keep::<4>(cells(4), values.len()),
        Some(8) => rows_to_keep::<8>(cells(8), values.len()),
        Some(16) => rows_to_keep::<16>(cells(16), values.len()),
        _ => return Ok(values),
    };
    Ok(take(&values, &rows, None)?)
}

/// A row is left out if the last to fall in its slot of a small table has the same bytes.
fn rows_to_keep<const WIDTH: usize>(cells: &[u8], rows: usize) -> UInt32Array {
    let mut seen = [None; 1 << SLOT_BITS];
    let is_new = |(cell, _): &(&[u8; WIDTH], u32)| {
        let words = cell.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        let hash = words.fold(0, |hash: u32, word| (hash ^ word).wrapping_mul(0x9e37_79b9));
        seen[(hash >> (32 - SLOT_BITS)) as usize].replace(**cell) != Some(**cell)
    };
    UInt32Array::from_iter_values(cells.as_chunks().0[..rows].iter().zip(0..).filter(is_new).map(|(_, row)| row))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use arrow::array::Int32Array;
    use arrow::compute::cast;
    use arrow::datatypes::DataType;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::key::Keys;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_value_is_lost_and_no_null_is_kept(
            numbers in prop::collection::vec(prop::option::weighted(0.99, -50..50), 1..300),
            skipped in 0..2_usize,
        ) {
            let numbers = Int32Array::from(numbers);
            let types = [DataType::Int8, DataType::Int32, DataType::Float64, DataType::Decimal128(9, 2), DataType::Utf8View];
            for data_type in types {
                let values = cast(&numbers, &data_type).unwrap().slice(skipped, numbers.len() - skipped);
                let keys = |values: ArrayRef| {
                    Keys::new([&values], values.len()).unwrap().iter().map(<[u8]>::to_vec).collect::<BTreeSet<_>>()
                };
                let present = filter(&values, &is_not_null(&values).unwrap()).unwrap();
                prop_assert_eq!(keys(without_most_repeats(&values).unwrap()), keys(present));
            }
        }
    }
}
