//! Numbers the different keys of a GROUP BY, from 0 and with no gaps.
//!
//! Each column is numbered by itself. Then the pairs of the first two columns' numbers are numbered, then the pairs of
//! those and the third's, and so on. No step hashes a whole row, and most find their number in an array.

mod integers;
mod pairs;
mod texts;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use self::integers::Integers;
use self::pairs::Pairs;
pub use self::texts::Texts;
use crate::whole::{Wholes, is_whole};

/// Where no number has been given.
const VACANT: u32 = u32::MAX;

pub struct Groups {
    first: Column,
    /// Each with the pairs of the numbers so far and its own.
    others: Vec<(Column, Pairs)>,
    numbers: Vec<u32>,
    own_numbers: Vec<u32>,
}

impl Groups {
    /// With this many it must be given no more rows.
    pub const MAX_COUNT: usize = 1 << 31;

    pub fn can_number(keys: &Schema) -> bool {
        let is_known = |key: &DataType| {
            is_whole(key) || matches!(key, DataType::Utf8View | DataType::Decimal128(..) | DataType::Boolean)
        };
        !keys.fields().is_empty() && keys.fields().iter().all(|key| is_known(key.data_type()))
    }

    /// For keys that it [can number](Self::can_number).
    pub fn new(keys: &Schema) -> Result<Self> {
        let others = keys.fields()[1..].iter().map(|key| Ok((Column::new(key)?, Pairs::default())));
        let (first, others) = (Column::new(keys.field(0))?, others.collect::<Result<_>>()?);
        Ok(Self { first, others, numbers: Vec::new(), own_numbers: Vec::new() })
    }

    /// Replaces `groups` with each row's number.
    pub fn number(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        self.first.number(&keys[0], &mut self.numbers)?;
        for ((column, pairs), key) in self.others.iter_mut().zip(&keys[1..]) {
            column.number(key, &mut self.own_numbers)?;
            pairs.number(&mut self.numbers, &self.own_numbers);
        }
        groups.clear();
        groups.extend(self.numbers.iter().map(|number| *number as usize));
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.others.last().map_or_else(|| self.first.len(), |(_, pairs)| pairs.all().len())
    }

    /// In bytes of memory.
    pub fn size(&self) -> usize {
        self.first.size() + self.others.iter().map(|(column, pairs)| column.size() + pairs.size()).sum::<usize>()
    }

    /// The key of each group.
    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        if self.others.is_empty() {
            return Ok(vec![self.first.into_values()?]);
        }
        let (mut numbers, mut keys) = (Vec::from_iter(0..self.count() as u32), Vec::new());
        for (column, pairs) in self.others.into_iter().rev() {
            let own: Vec<_>;
            (numbers, own) = numbers.into_iter().map(|number| pairs.all()[number as usize]).unzip();
            keys.push(take(&column.into_values()?, &UInt32Array::from(own), None)?);
        }
        keys.push(take(&self.first.into_values()?, &UInt32Array::from(numbers), None)?);
        keys.reverse();
        Ok(keys)
    }
}

enum Column {
    Integers(Integers, DataType),
    Texts(Texts),
    Other(Box<dyn GroupValues>, Vec<usize>),
}

impl Column {
    fn new(key: &Field) -> Result<Self> {
        Ok(match key.data_type() {
            whole if is_whole(whole) => Self::Integers(Integers::default(), whole.clone()),
            DataType::Utf8View => Self::Texts(Texts::default()),
            _ => Self::Other(new_group_values(Arc::new(Schema::new(vec![key.clone()])), &GroupOrdering::None)?, vec![]),
        })
    }

    fn number(&mut self, key: &ArrayRef, numbers: &mut Vec<u32>) -> Result<()> {
        match self {
            Self::Integers(integers, _) => integers.number(&Wholes::of(key)?, numbers),
            Self::Texts(texts) => texts.number(key.as_string_view(), numbers),
            Self::Other(values, found) => {
                values.intern(std::slice::from_ref(key), found)?;
                numbers.clear();
                numbers.extend(found[..key.len()].iter().map(|number| *number as u32));
            }
        }
        Ok(())
    }

    fn len(&self) -> usize {
        match self {
            Self::Integers(integers, _) => integers.len(),
            Self::Texts(texts) => texts.len(),
            Self::Other(values, _) => values.len(),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Integers(integers, _) => integers.size(),
            Self::Texts(texts) => texts.size(),
            Self::Other(values, _) => values.size(),
        }
    }

    fn into_values(self) -> Result<ArrayRef> {
        match self {
            Self::Integers(integers, data_type) => integers.into_values(&data_type),
            Self::Texts(texts) => Ok(Arc::new(texts.values())),
            Self::Other(mut values, _) => Ok(values.emit(EmitTo::All)?.swap_remove(0)),
        }
    }
}
