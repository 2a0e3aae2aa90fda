//! Makes arrays, maps and structs in the types of [`types`], and takes them apart.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array, make_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, exec_err};

use crate::pool::sort_keys;
use crate::types;

pub fn list(offsets: OffsetBuffer<i32>, items: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let item = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(Arc::new(item), offsets, items, nulls)?))
}

/// Lists as long as those of `like`, with other items.
pub fn list_like(like: &ListArray, items: ArrayRef) -> Result<ArrayRef> {
    list(like.offsets().clone(), items, like.nulls().cloned())
}

pub fn record<N: Into<String>>(
    columns: impl IntoIterator<Item = (N, ArrayRef)>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let (names, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let fields = types::fields(names.into_iter().zip(columns.iter().map(|column| column.data_type().clone())));
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, rows)?))
}

/// A struct's field, which is NULL wherever the struct is.
pub fn field(records: &StructArray, index: usize) -> Result<ArrayRef> {
    let column = records.column(index);
    if records.null_count() == 0 || column.data_type().is_null() {
        return Ok(Arc::clone(column));
    }
    let nulls = NullBuffer::union(records.nulls(), column.nulls());
    Ok(make_array(column.to_data().into_builder().nulls(nulls).build()?))
}

/// A map as an array of structs.
pub fn entries(map: &MapArray) -> Result<ArrayRef> {
    let pairs = record([("key", map.keys().clone()), ("value", map.values().clone())], None, map.keys().len())?;
    list(map.offsets().clone(), pairs, map.nulls().cloned())
}

/// Maps from arrays of pairs, whose keys the caller knows to be distinct.
pub fn map_unchecked(pairs: &ListArray) -> Result<ArrayRef> {
    let pairs = compact(pairs)?;
    let columns = pairs.values().as_struct().columns().to_vec();
    if columns[0].logical_null_count() > 0 {
        return exec_err!("A map's key cannot be NULL");
    }
    let entry = types::map_entry(columns[0].data_type().clone(), columns[1].data_type().clone());
    let DataType::Struct(fields) = entry.data_type() else { return exec_err!("A map's entry must be a struct") };
    let entries = StructArray::try_new(fields.clone(), columns, None)?;
    Ok(Arc::new(MapArray::try_new(entry, pairs.offsets().clone(), entries, pairs.nulls().cloned(), false)?))
}

/// Maps from arrays of pairs. A repeated key is an error.
pub fn map(pairs: &ListArray) -> Result<ArrayRef> {
    let maps = map_unchecked(pairs)?;
    let (keys, mut seen) = (sort_keys(&[maps.as_map().keys().clone()])?, HashSet::new());
    for bounds in maps.as_map().offsets().windows(2) {
        seen.clear();
        if let Some(index) = (bounds[0] as usize..bounds[1] as usize).find(|index| !seen.insert(keys.row(*index))) {
            let key = ScalarValue::try_from_array(maps.as_map().keys(), index)?;
            return exec_err!("A map has the key {key:.100} twice");
        }
    }
    Ok(maps)
}

/// The same lists, holding no item that belongs to a NULL list or to a row that was sliced away.
pub fn compact(lists: &ListArray) -> Result<ListArray> {
    let length = |row| if lists.is_valid(row) { lists.value_length(row) as usize } else { 0 };
    let offsets = OffsetBuffer::<i32>::from_lengths((0..lists.len()).map(length));
    if offsets[lists.len()] as usize == lists.values().len() {
        return Ok(lists.clone());
    }
    let kept = (0..lists.len()).flat_map(|row| (lists.offsets()[row] as u32..).take(length(row)));
    let items = take(lists.values(), &UInt32Array::from_iter_values(kept), None)?;
    Ok(list(offsets, items, lists.nulls().cloned())?.as_list().clone())
}

/// The same values, with each array that is not nested replaced. `leaf` must keep keys distinct.
pub fn map_leaves(array: &ArrayRef, leaf: &dyn Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => list_like(array.as_list(), map_leaves(array.as_list::<i32>().values(), leaf)?),
        DataType::Map(..) => map_unchecked(map_leaves(&entries(array.as_map())?, leaf)?.as_list()),
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(|column| map_leaves(column, leaf));
            let columns = fields.iter().map(|field| field.name()).zip(columns.collect::<Result<Vec<_>>>()?);
            record(columns, array.nulls().cloned(), array.len())
        }
        _ => leaf(array),
    }
}
