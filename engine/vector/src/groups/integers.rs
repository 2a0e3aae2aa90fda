//! Numbers a whole column: through an array indexed by value while the values lie close together, and else by hash.

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::*;
use datafusion::common::{Result, internal_err};
use hashbrown::HashMap;

use super::VACANT;
use crate::whole::{Wholes, by_whole_type, united};

/// The most slots of an array for each value. To go back to an array takes half as many, so that it does not waver.
const SLOTS_PER_VALUE: u64 = 32;

#[derive(Default)]
pub struct Integers {
    /// By number.
    values: Vec<i64>,
    null: Option<u32>,
    bounds: Option<(i64, i64)>,
    lookup: Lookup,
}

enum Lookup {
    Array { first: i64, slots: Vec<u32> },
    Hashed(HashMap<i64, u32>),
}

impl Default for Lookup {
    fn default() -> Self {
        Self::Hashed(HashMap::default())
    }
}

impl Integers {
    pub fn number(&mut self, keys: &Wholes, numbers: &mut Vec<u32>) {
        self.bounds = united(self.bounds, keys.bounds());
        self.make_room(keys.values.len());
        numbers.resize(keys.values.len(), 0);
        let (values, numbers) = (&mut self.values, &mut numbers[..]);
        let mut add = |value: i64| {
            values.push(value);
            values.len() as u32 - 1
        };
        match &mut self.lookup {
            Lookup::Array { first, slots } => keys.for_each(|row, value| {
                let slot = &mut slots[value.wrapping_sub(*first) as usize];
                if *slot == VACANT {
                    *slot = add(value);
                }
                numbers[row] = *slot;
            }),
            Lookup::Hashed(known) => {
                // Sorted keys come in runs.
                let mut last = None;
                keys.for_each(|row, value| {
                    numbers[row] = match last {
                        Some((same, number)) if same == value => number,
                        _ => last.insert((value, *known.entry(value).or_insert_with(|| add(value)))).1,
                    };
                });
            }
        }
        keys.for_each_null(|row| numbers[row] = *self.null.get_or_insert_with(|| add(0)));
    }

    /// For all values within the bounds, of which so many may be new.
    fn make_room(&mut self, coming: usize) {
        let Some((least, most)) = self.bounds else { return };
        let (range, allowed) = (most.abs_diff(least), (self.values.len() + coming) as u64 * SLOTS_PER_VALUE);
        let known = self.values.iter().copied().zip(0..).filter(|(_, number)| Some(*number) != self.null);
        let first = match &mut self.lookup {
            Lookup::Array { first, slots } if *first <= least && most.abs_diff(*first) < slots.len() as u64 => return,
            Lookup::Array { .. } if range > allowed => return self.lookup = Lookup::Hashed(known.collect()),
            Lookup::Array { first, slots } if *first <= least => {
                return slots.resize(most.abs_diff(*first) as usize + 1, VACANT);
            }
            // With room for more to come from below.
            Lookup::Array { .. } => least.saturating_sub_unsigned(range / 2),
            Lookup::Hashed(_) if range > allowed / 2 => return,
            Lookup::Hashed(_) => least,
        };
        let mut slots = vec![VACANT; most.abs_diff(first) as usize + 1];
        known.for_each(|(value, number)| slots[value.abs_diff(first) as usize] = number);
        self.lookup = Lookup::Array { first, slots };
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn size(&self) -> usize {
        let lookup = match &self.lookup {
            Lookup::Array { slots, .. } => slots.capacity() * size_of::<u32>(),
            Lookup::Hashed(known) => known.allocation_size(),
        };
        lookup + self.values.capacity() * size_of::<i64>()
    }

    pub fn into_values(self, data_type: &DataType) -> Result<ArrayRef> {
        let Self { values, null, .. } = self;
        let valid = |null: u32| BooleanBuffer::collect_bool(values.len(), |number| number != null as usize);
        let nulls = null.map(valid).map(NullBuffer::new);
        macro_rules! narrowed {
            ($arrow:ty) => {{
                let values = values.into_iter().map(|value| value as <$arrow as ArrowPrimitiveType>::Native);
                let values = PrimitiveArray::<$arrow>::new(Vec::from_iter(values).into(), nulls);
                Ok(Arc::new(values.with_data_type(data_type.clone())))
            }};
        }
        by_whole_type!(data_type, narrowed, internal_err!("{data_type} is not whole"))
    }
}
