//! The true size of a batch, and ways to make it hold no more than that.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, UInt64Array, make_array};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, ByteViewType, DataType};
use datafusion::common::Result;
use skep_vector::batch_of;

/// The bytes of its own rows. Arrow's figure has all of each buffer, however little of it a slice or a view uses.
pub fn size(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| array_size(column)).sum()
}

pub fn array_size(array: &dyn Array) -> usize {
    let rows = array.len();
    match array.data_type() {
        DataType::Utf8View => 16 * rows + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * rows + array.as_binary_view().total_buffer_bytes_used(),
        _ => match children(array) {
            Some(children) => 4 * rows + children.iter().map(|child| array_size(child)).sum::<usize>(),
            None => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
        },
    }
}

/// Of a nested array, the parts that its rows use.
fn children(array: &dyn Array) -> Option<Vec<ArrayRef>> {
    fn used<O: ArrowNativeType>(values: &dyn Array, offsets: &[O]) -> Vec<ArrayRef> {
        let [start, end] = [offsets.first(), offsets.last()].map(|offset| offset.map_or(0, |at| at.as_usize()));
        vec![values.slice(start, end - start)]
    }
    Some(match array.data_type() {
        DataType::List(_) => used(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets()),
        DataType::LargeList(_) => used(array.as_list::<i64>().values(), array.as_list::<i64>().value_offsets()),
        DataType::Map(..) => used(array.as_map().entries(), array.as_map().value_offsets()),
        DataType::Struct(_) => array.as_struct().columns().to_vec(),
        _ => return None,
    })
}

pub fn has_views(data_type: &DataType) -> bool {
    match data_type {
        DataType::Utf8View | DataType::BinaryView => true,
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => has_views(item.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_views(field.data_type())),
        _ => false,
    }
}

/// Lets go of the string buffers that it uses only in part.
pub fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    batch_of(&batch.schema(), batch.columns().iter().map(compact_array).collect::<Result<_>>()?, batch.num_rows())
}

pub fn compact_array(array: &ArrayRef) -> Result<ArrayRef> {
    fn trimmed<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let held: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
        (held > 0 && held > views.total_buffer_bytes_used() / 4 * 5).then(|| Arc::new(views.gc()) as ArrayRef)
    }
    let compacted = match array.data_type() {
        DataType::Utf8View => trimmed(array.as_string_view()),
        DataType::BinaryView => trimmed(array.as_binary_view()),
        nested if has_views(nested) => {
            let data = copy(array)?.to_data();
            let parts = data.child_data().iter().map(|part| Ok(compact_array(&make_array(part.clone()))?.to_data()));
            let parts = parts.collect::<Result<_>>()?;
            Some(make_array(data.into_builder().child_data(parts).build()?))
        }
        _ => None,
    };
    Ok(compacted.unwrap_or_else(|| Arc::clone(array)))
}

/// A copy that shares next to nothing with the larger batch that it was cut from.
pub fn detached(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| compact_array(&copy(column)?));
    batch_of(&batch.schema(), columns.collect::<Result<_>>()?, batch.num_rows())
}

fn copy(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(take(array, &UInt64Array::from_iter_values(0..array.len() as u64), None)?)
}

pub fn rows_of(batch: &RecordBatch, rows: Range<usize>) -> RecordBatch {
    batch.slice(rows.start, rows.len())
}

/// Slices of at most so many rows.
pub fn slices(batch: RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> + Send {
    let total = batch.num_rows();
    (0..total).step_by(rows).map(move |start| rows_of(&batch, start..total.min(start + rows)))
}

/// How many of `rows` rows, which take `size` bytes, make about `wanted` bytes. At least one.
pub fn rows_in(wanted: usize, rows: usize, size: usize) -> usize {
    (wanted / size.div_ceil(rows.max(1)).max(1)).max(1)
}
