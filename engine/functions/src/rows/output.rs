//! The results that a row's closure may give, beside plain numbers.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, BooleanArray, PrimitiveArray, PrimitiveBuilder, StringViewBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, i256};
use chrono::NaiveDate;
use datafusion::common::{Result, exec_err};

use super::Output;
use crate::time::Days;
use crate::{Exact, nested, types};

/// Counts the bytes or items of one batch's results, which Arrow's 32-bit offsets must reach.
pub fn add_to_total(total: &mut usize, size: usize) -> Result<()> {
    const LIMIT: usize = 1 << 30;
    *total += size;
    if *total > LIMIT {
        return exec_err!("A function's results for one batch of rows are over the limit of {LIMIT} bytes or items");
    }
    Ok(())
}

/// In one loop that the row's closure is inlined into, which `collect` does not give.
#[inline(always)]
pub fn primitive<T: ArrowPrimitiveType, V>(
    values: impl Iterator<Item = Result<Option<V>>>,
    native: impl Fn(V) -> Option<T::Native>,
) -> Result<PrimitiveArray<T>> {
    let mut builder = PrimitiveBuilder::with_capacity(values.size_hint().0);
    for value in values {
        builder.append_option(value?.and_then(&native));
    }
    Ok(builder.finish())
}

macro_rules! bytes {
    ($builder:ty: $($output:ty),*) => {$(
        impl Output for $output {
            fn collect(values: impl Iterator<Item = Result<Option<Self>>>, _: &DataType) -> Result<ArrayRef> {
                let (mut builder, mut total) = (<$builder>::new(), 0);
                for value in values {
                    let value = value?;
                    add_to_total(&mut total, value.as_ref().map_or(0, |value| value.len()))?;
                    builder.append_option(value);
                }
                Ok(Arc::new(builder.finish()))
            }
        }
    )*};
}

bytes!(StringViewBuilder: &str, String, Cow<'_, str>);
bytes!(BinaryBuilder: &[u8], Vec<u8>);

impl Output for bool {
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::from(values.collect::<Result<Vec<_>>>()?)))
    }
}

impl Output for i128 {
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, _: &DataType) -> Result<ArrayRef> {
        let array = primitive::<Decimal256Type, _>(values, |value| Some(i256::from_i128(value)))?;
        Ok(Arc::new(array.with_data_type(types::LARGEINT)))
    }
}

impl Output for NaiveDate {
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, returns: &DataType) -> Result<ArrayRef> {
        Days::collect(values.map(|date| Ok(date?.map(Days::of))), returns)
    }
}

/// Rounded half up to the scale. A value with too many digits is NULL.
impl Output for Exact {
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, returns: &DataType) -> Result<ArrayRef> {
        let (precision, scale) = types::digits(returns).unwrap_or((types::MAX_PRECISION, 0));
        let array = primitive::<Decimal128Type, _>(values, |value| value.to_decimal(precision, scale))?;
        Ok(Arc::new(array.with_data_type(types::decimal(precision, scale))))
    }
}

impl<T: Output> Output for Option<T> {
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, returns: &DataType) -> Result<ArrayRef> {
        T::collect(values.map(|value| value.map(Option::flatten)), returns)
    }
}

impl<T: Output> Output for Result<T> {
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, returns: &DataType) -> Result<ArrayRef> {
        T::collect(values.map(|value| value?.transpose()), returns)
    }
}

/// An array as a result.
pub struct List<I>(pub I);

impl<I: IntoIterator<Item: Output>> Output for List<I> {
    fn collect(values: impl Iterator<Item = Result<Option<Self>>>, returns: &DataType) -> Result<ArrayRef> {
        let (mut items, mut lengths, mut valid, mut total) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for list in values {
            let (list, before) = (list?, items.len());
            valid.push(list.is_some());
            items.extend(list.into_iter().flat_map(|list| list.0));
            lengths.push(items.len() - before);
            add_to_total(&mut total, (items.len() - before) * size_of::<I::Item>())?;
        }
        let item_type = types::children(returns).pop().unwrap_or(returns);
        let items = Output::collect(items.into_iter().map(|item| Ok(Some(item))), item_type)?;
        nested::list(OffsetBuffer::from_lengths(lengths), items, Some(valid.into()))
    }
}
