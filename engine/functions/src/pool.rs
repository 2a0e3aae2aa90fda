//! Lets a function work on arrays of any item type. The items of all its arguments lie in one pool, the function picks
//! among their numbers, and the picks are then replaced by the items.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use itertools::Itertools;

use crate::kernel::{Batch, Operand};
use crate::nested;
use crate::rows::Input;

pub struct Pool {
    /// What picks are replaced by.
    results: ArrayRef,
    nulls: Option<NullBuffer>,
    keys: Rows,
}

/// The items of an array, or the keys of a map. Picking a key gives its value.
pub type Items = Range<u32>;

/// An argument of the arrays' item type, which may be NULL.
pub struct Item(pub u32);

/// How an argument takes part in a pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pooling {
    None,
    Items,
    Whole,
}

impl Pool {
    /// Also returns the batch to read, in which each operand knows its place in the pool.
    pub fn new<'a>(batch: &Batch<'a>, pooling: &[Pooling], is_compared: bool) -> Result<(Self, Batch<'a>)> {
        let (mut operands, mut parts, mut length) = (batch.operands.clone(), Vec::new(), 0);
        for (operand, pooling) in operands.iter_mut().zip(pooling) {
            let part = match (pooling, operand.array.as_map_opt()) {
                (Pooling::None, _) => continue,
                (Pooling::Whole, _) => &operand.array,
                (Pooling::Items, Some(map)) => map.keys(),
                (Pooling::Items, None) => operand.array.as_list::<i32>().values(),
            };
            parts.push(Arc::clone(part));
            operand.pool_offset = length;
            length += part.len() as u32;
        }
        let items = concat(&parts.iter().map(AsRef::as_ref).collect_vec())?;
        let keys = if is_compared { sort_keys(&[Arc::clone(&items)])? } else { sort_keys(&[])? };
        let map = batch[0].array.as_map_opt().filter(|_| pooling[0] == Pooling::Items);
        let pool = Self { nulls: items.logical_nulls(), results: map.map_or(items, |map| map.values().clone()), keys };
        Ok((pool, Batch { operands, ..*batch }))
    }

    pub fn is_null(&self, item: u32) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(item as usize))
    }

    /// Compares and hashes as the item does, with NULL first. The call must have said that it compares items.
    pub fn key(&self, item: u32) -> Row<'_> {
        self.keys.row(item as usize)
    }

    /// Replaces picks, or lists of them, by items. Any other result stays as it is.
    pub fn fill(&self, picks: ArrayRef) -> Result<ArrayRef> {
        match picks.data_type() {
            DataType::UInt32 => Ok(take(&self.results, &picks, None)?),
            DataType::List(_) => {
                nested::list_like(picks.as_list(), self.fill(picks.as_list::<i32>().values().clone())?)
            }
            _ => Ok(picks),
        }
    }
}

/// Bytes for each row that compare as Spark compares the columns' values.
pub fn sort_keys(columns: &[ArrayRef]) -> Result<Rows> {
    let columns: Vec<_> = columns.iter().map(one_zero).try_collect()?;
    Ok(converter(columns.iter().map(Array::data_type))?.convert_columns(&columns)?)
}

/// Makes each `-0.0` a `0.0`. They are equal, but Arrow sorts them apart.
pub fn one_zero(values: &ArrayRef) -> Result<ArrayRef> {
    nested::map_leaves(values, &|leaf| Ok(normalize_float_zero(leaf)))
}

pub fn converter<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<RowConverter> {
    Ok(RowConverter::new(types.into_iter().cloned().map(SortField::new).collect())?)
}

impl<'a> Input<'a> for Items {
    const TYPE: Option<DataType> = None;
    const POOLING: Pooling = Pooling::Items;

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let array = &operand.array;
        let offsets =
            array.as_map_opt().map_or_else(|| array.as_list::<i32>().value_offsets(), |map| map.value_offsets());
        let pooled = |position: usize| operand.pool_offset + offsets[position] as u32;
        move |row| Ok(operand.valid(row).map(|position| pooled(position)..pooled(position + 1)))
    }
}

impl<'a> Input<'a> for Item {
    const TYPE: Option<DataType> = None;
    const POOLING: Pooling = Pooling::Whole;

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        |row| Ok(Some(Self(operand.pool_offset + operand.position(row) as u32)))
    }
}
