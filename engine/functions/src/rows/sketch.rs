//! BITMAP and HLL values as a row's arguments and results.

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, LargeBinaryArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::output::add_to_total;
use super::{Input, Output};
use crate::kernel::Operand;
use crate::types::{BITMAP, HLL};
use crate::{Bitmap, Hll};

/// Shared, since a constant or a join gives many rows in turn the same set, which is then decoded once.
impl<'a> Input<'a> for Rc<Bitmap> {
    const TYPE: Option<DataType> = Some(BITMAP);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let (array, mut last_bytes, mut last) = (operand.array.as_binary::<i64>(), &[][..], Self::default());
        move |row| {
            let Some(bytes) = operand.valid(row).map(|position| array.value(position)) else { return Ok(None) };
            if !std::ptr::eq(bytes, last_bytes) && bytes != last_bytes {
                (last_bytes, last) = (bytes, Rc::new(Bitmap::from_bytes(bytes)?));
            }
            Ok(Some(Rc::clone(&last)))
        }
    }
}

impl<'a> Input<'a> for Hll {
    const TYPE: Option<DataType> = Some(HLL);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let array = operand.array.as_binary_view();
        |row| operand.valid(row).map(|position| Self::from_bytes(array.value(position))).transpose()
    }
}

macro_rules! outputs {
    ($($sketch:ty: $array:ty),*) => {$(
        impl Output for $sketch {
            fn collect(values: impl Iterator<Item = Result<Option<Self>>>, _: &DataType) -> Result<ArrayRef> {
                let mut total = 0;
                let encoded = values.map(|value| {
                    let bytes = value?.map(|value| value.to_bytes());
                    add_to_total(&mut total, bytes.as_ref().map_or(0, Vec::len)).map(|()| bytes)
                });
                Ok(Arc::new(encoded.collect::<Result<$array>>()?))
            }
        }
    )*};
}

outputs!(Bitmap: LargeBinaryArray, Hll: BinaryViewArray);
