//! Columns of whole numbers, among which dates and timestamps count.

use arrow::array::{Array, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::*;
use datafusion::common::{Result, ScalarValue, internal_err};

/// Gives `$each!` the Arrow type of a whole column.
macro_rules! by_whole_type {
    ($data_type:expr, $each:ident, $other:expr) => {
        match $data_type {
            DataType::Int8 => $each!(Int8Type),
            DataType::Int16 => $each!(Int16Type),
            DataType::Int32 => $each!(Int32Type),
            DataType::Int64 => $each!(Int64Type),
            DataType::UInt8 => $each!(UInt8Type),
            DataType::UInt16 => $each!(UInt16Type),
            DataType::UInt32 => $each!(UInt32Type),
            DataType::Date32 => $each!(Date32Type),
            DataType::Timestamp(TimeUnit::Microsecond, _) => $each!(TimestampMicrosecondType),
            _ => $other,
        }
    };
}
pub(crate) use by_whole_type;

pub fn is_whole(data_type: &DataType) -> bool {
    macro_rules! yes {
        ($arrow:ty) => {
            true
        };
    }
    by_whole_type!(data_type, yes, false)
}

/// A whole column in 64 bits.
pub struct Wholes {
    /// Under a NULL there may be anything.
    pub values: ScalarBuffer<i64>,
    /// `None` if there is no NULL.
    pub nulls: Option<NullBuffer>,
}

impl Wholes {
    pub fn of(array: &dyn Array) -> Result<Self> {
        macro_rules! widened {
            ($arrow:ty) => {
                array.as_primitive::<$arrow>().values().iter().map(|value| i64::from(*value)).collect()
            };
        }
        let values = match array.as_primitive_opt::<Int64Type>() {
            Some(wide) => wide.values().clone(),
            None => {
                by_whole_type!(array.data_type(), widened, return internal_err!("{} is not whole", array.data_type()))
            }
        };
        Ok(Self { values, nulls: nulls_of(array) })
    }

    /// Those of a DECIMAL's digits, if they all fit.
    pub fn of_digits(array: &dyn Array) -> Option<Self> {
        let digits = array.as_primitive_opt::<Decimal128Type>()?.values();
        let all_fit = digits.iter().all(|digits| i64::try_from(*digits).is_ok());
        all_fit.then(|| Self { values: digits.iter().map(|digits| *digits as i64).collect(), nulls: nulls_of(array) })
    }

    /// The least and the greatest. `None` if all are NULL.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        self.for_each(|_, value| (least, most) = (least.min(value), most.max(value)));
        (least <= most).then_some((least, most))
    }

    /// Each row that is not NULL, and its value.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(usize, i64)) {
        let values = &self.values[..];
        match &self.nulls {
            None => values.iter().enumerate().for_each(|(row, value)| visit(row, *value)),
            Some(nulls) => nulls.valid_indices().for_each(|row| visit(row, values[row])),
        }
    }

    pub fn for_each_null(&self, visit: impl FnMut(usize)) {
        if let Some(nulls) = &self.nulls {
            (!nulls.inner()).set_indices().for_each(visit);
        }
    }
}

fn nulls_of(array: &dyn Array) -> Option<NullBuffer> {
    array.nulls().filter(|nulls| nulls.null_count() > 0).cloned()
}

/// The bounds of the values of both.
pub fn united(one: Option<(i64, i64)>, other: Option<(i64, i64)>) -> Option<(i64, i64)> {
    one.into_iter().chain(other).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// A constant as a page of its type would hold it.
pub fn number(value: &ScalarValue) -> Option<i64> {
    let array = Some(value).filter(|value| !value.is_null())?.to_array().ok()?;
    let wholes = if is_whole(array.data_type()) { Wholes::of(&array).ok() } else { Wholes::of_digits(&array) };
    wholes?.values.first().copied()
}
