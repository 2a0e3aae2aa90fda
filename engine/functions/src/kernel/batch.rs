//! What a kernel is given to compute.

use std::ops::Index;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::Result;

/// A kernel's arguments for some rows.
pub struct Batch<'a> {
    pub operands: Vec<Operand>,
    pub rows: usize,
    pub returns: &'a DataType,
}

/// A column, or a constant in an array of one.
#[derive(Clone)]
pub struct Operand {
    pub array: ArrayRef,
    nulls: Option<NullBuffer>,
    row_mask: usize,
    /// Where its items begin in a [`Pool`](crate::pool::Pool).
    pub pool_offset: u32,
}

impl Operand {
    pub fn column(array: ArrayRef) -> Self {
        Self { nulls: array.logical_nulls(), array, row_mask: usize::MAX, pool_offset: 0 }
    }

    pub(super) fn constant(value: ArrayRef) -> Self {
        Self { row_mask: 0, ..Self::column(value) }
    }

    pub fn is_constant(&self) -> bool {
        self.row_mask == 0
    }

    /// Where the row's value is in `array`.
    pub fn position(&self, row: usize) -> usize {
        row & self.row_mask
    }

    /// The same, unless the value is NULL.
    pub fn valid(&self, row: usize) -> Option<usize> {
        Some(self.position(row)).filter(|position| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*position)))
    }
}

impl Index<usize> for Batch<'_> {
    type Output = Operand;

    fn index(&self, index: usize) -> &Operand {
        &self.operands[index]
    }
}

impl Batch<'_> {
    /// An operand with a value for each row.
    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        let operand = &self[index];
        if !operand.is_constant() || self.rows == 1 {
            return Ok(operand.array.clone());
        }
        Ok(take(&operand.array, &UInt32Array::from(vec![0; self.rows]), None)?)
    }

    pub fn columns(&self) -> Result<Vec<ArrayRef>> {
        (0..self.operands.len()).map(|index| self.column(index)).collect()
    }

    /// Maps the first operand in a tight loop. `change` also sees what lies under a NULL.
    pub fn unary<T: ArrowPrimitiveType>(&self, change: impl Fn(T::Native) -> T::Native) -> Result<ArrayRef> {
        Ok(Arc::new(self.column(0)?.as_primitive::<T>().unary::<_, T>(change).with_data_type(self.returns.clone())))
    }

    /// Combines two numbers in a tight loop, for arithmetic. `combine` also sees what lies under a NULL.
    pub fn binary<T: ArrowPrimitiveType, R: ArrowPrimitiveType>(
        &self,
        combine: impl Fn(T::Native, T::Native) -> Option<R::Native>,
    ) -> ArrayRef {
        let (left, right) = (self[0].array.as_primitive::<T>().values(), self[1].array.as_primitive::<T>().values());
        let mut failed = Vec::new();
        let mut at = |row: usize, a: T::Native, b: T::Native| {
            combine(a, b).unwrap_or_else(|| {
                failed.push(row);
                R::Native::default()
            })
        };
        let values: Vec<_> = match (self[0].is_constant(), self[1].is_constant()) {
            (false, false) => left.iter().zip(right).enumerate().map(|(row, (a, b))| at(row, *a, *b)).collect(),
            (false, true) => left.iter().enumerate().map(|(row, a)| at(row, *a, right[0])).collect(),
            (true, false) => right.iter().enumerate().map(|(row, b)| at(row, left[0], *b)).collect(),
            (true, true) => (0..self.rows).map(|row| at(row, left[0], right[0])).collect(),
        };
        let mut nulls = NullBuffer::union(self.nulls(0).as_ref(), self.nulls(1).as_ref());
        if !failed.is_empty() {
            let mut valid = vec![true; self.rows];
            failed.into_iter().for_each(|row| valid[row] = false);
            nulls = NullBuffer::union(nulls.as_ref(), Some(&valid.into()));
        }
        Arc::new(PrimitiveArray::<R>::new(values.into(), nulls).with_data_type(self.returns.clone()))
    }

    fn nulls(&self, index: usize) -> Option<NullBuffer> {
        match &self[index] {
            constant if constant.is_constant() => constant.valid(0).is_none().then(|| NullBuffer::new_null(self.rows)),
            column => column.nulls.clone(),
        }
    }
}
