//! Values as bytes that sort as the values do. A key of several columns is theirs end to end.
//!
//! Sorting, merging, partition bounds, buckets and every index work on these bytes, so they are a storage format.

use std::fmt;
use std::ops::{Deref, Range};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::*;
use data_encoding::BASE64_NOPAD;
use datafusion::common::{ScalarValue, internal_datafusion_err};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::Result;

/// A column's first byte is one of the first two, so the third sorts after every column.
pub const NULL: u8 = 0;
pub const PRESENT: u8 = 1;
pub const PAST_ALL: u8 = 0xff;
const STRING_END: [u8; 2] = [0, 0];

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key(pub Vec<u8>);

pub type Span = Range<Key>;

impl Key {
    pub fn of(value: &ScalarValue) -> Result<Self> {
        Ok(Encoder::new(&[value.to_array()?])?.key(0))
    }

    pub fn then(&self, more: &[u8]) -> Self {
        Self([&self.0, more].concat())
    }

    /// It follows every key that begins with this one's columns, and precedes all greater ones.
    pub fn past(&self) -> Self {
        self.then(&[PAST_ALL])
    }

    /// The keys that begin with this one's columns.
    pub fn span(self) -> Span {
        let end = self.past();
        self..end
    }

    /// The keys of the strings that begin so.
    pub fn of_strings_from(start: &str) -> Span {
        let mut least = vec![PRESENT];
        write_bytes(start.as_bytes(), &mut least);
        // No byte of UTF-8 is as great.
        let end = [&least[..least.len() - STRING_END.len()], &[PAST_ALL]].concat();
        Self(least)..Self(end)
    }

    /// The value of one column, if it is a whole number, a decimal or a time.
    pub fn number(&self, data_type: &DataType) -> Option<ScalarValue> {
        let bytes = self.get(1..)?;
        if let DataType::Decimal128(precision, scale) = *data_type {
            let digits = i128::from_be_bytes(bytes.try_into().ok()?) ^ i128::MIN;
            return Some(ScalarValue::Decimal128(Some(digits), precision, scale));
        }
        let is_whole = data_type.is_integer() || data_type.is_temporal();
        let whole = i64::from_be_bytes(bytes.try_into().ok().filter(|_| is_whole)?) ^ i64::MIN;
        ScalarValue::from(whole).cast_to(data_type).ok()
    }
}

pub fn hash(key: &[u8]) -> u64 {
    XxHash64::oneshot(0, key)
}

pub fn bucket_of(key: &[u8], buckets: u32) -> u32 {
    (hash(key) % u64::from(buckets)) as u32
}

pub fn can_encode(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_numeric() || matches!(data_type, Boolean | Date32 | Timestamp(..) | Utf8View | Binary)
}

type WriteValue<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Makes the key of any row of some columns.
pub struct Encoder<'a>(Vec<(&'a ArrayRef, WriteValue<'a>)>);

impl<'a> Encoder<'a> {
    pub fn new(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Self> {
        columns.into_iter().map(|column| Ok((column, value_writer(column)?))).collect::<Result<_>>().map(Self)
    }

    pub fn write(&self, row: usize, key: &mut Vec<u8>) {
        for (column, write_value) in &self.0 {
            if column.is_null(row) {
                key.push(NULL);
            } else {
                key.push(PRESENT);
                write_value(row, key);
            }
        }
    }

    pub fn key(&self, row: usize) -> Key {
        let mut key = Vec::new();
        self.write(row, &mut key);
        Key(key)
    }
}

fn value_writer(column: &ArrayRef) -> Result<WriteValue<'_>> {
    fn signed<T: ArrowPrimitiveType, const N: usize>(
        column: &ArrayRef,
        bytes: fn(T::Native) -> [u8; N],
    ) -> WriteValue<'_> {
        let values = column.as_primitive::<T>().values();
        Box::new(move |row, key| {
            let mut bytes = bytes(values[row]);
            bytes[0] ^= 0x80;
            key.extend(bytes);
        })
    }
    Ok(match column.data_type() {
        DataType::Boolean => {
            let values = column.as_boolean();
            Box::new(|row, key| key.push(values.value(row).into()))
        }
        DataType::Int8 => signed::<Int8Type, _>(column, |value| i64::from(value).to_be_bytes()),
        DataType::Int16 => signed::<Int16Type, _>(column, |value| i64::from(value).to_be_bytes()),
        DataType::Int32 => signed::<Int32Type, _>(column, |value| i64::from(value).to_be_bytes()),
        DataType::Int64 => signed::<Int64Type, _>(column, i64::to_be_bytes),
        DataType::Date32 => signed::<Date32Type, _>(column, |days| i64::from(days).to_be_bytes()),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            signed::<TimestampMicrosecondType, _>(column, i64::to_be_bytes)
        }
        DataType::Decimal128(..) => signed::<Decimal128Type, _>(column, i128::to_be_bytes),
        DataType::Decimal256(..) => signed::<Decimal256Type, _>(column, i256::to_be_bytes),
        DataType::Float32 => signed::<Float32Type, _>(column, |value| float_bytes(value.into())),
        DataType::Float64 => signed::<Float64Type, _>(column, float_bytes),
        DataType::Utf8View => {
            let values = column.as_string_view();
            Box::new(|row, key| write_bytes(values.value(row).as_bytes(), key))
        }
        DataType::Binary => {
            let values = column.as_binary::<i32>();
            Box::new(|row, key| write_bytes(values.value(row), key))
        }
        other => return Err(internal_datafusion_err!("{other} cannot be part of a key").into()),
    })
}

/// As in SQL, there is one zero, and one NaN above all numbers.
fn float_bytes(value: f64) -> [u8; 8] {
    let bits = if value.is_nan() { i64::MAX } else { (value + 0.0).to_bits() as i64 };
    (bits ^ ((bits >> 63) & i64::MAX)).to_be_bytes()
}

/// A zero byte is followed by a one, and the end is two zeros.
fn write_bytes(bytes: &[u8], key: &mut Vec<u8>) {
    if bytes.contains(&0) {
        key.extend(bytes.iter().flat_map(|byte| [*byte, 1].into_iter().take(1 + usize::from(*byte == 0))));
    } else {
        key.extend(bytes);
    }
    key.extend(STRING_END);
}

/// The keys of all rows of some columns.
#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Keys {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, rows: usize) -> Result<Self> {
        let (encoder, mut bytes, mut starts) = (Encoder::new(columns)?, Vec::new(), vec![0]);
        starts.extend((0..rows).map(|row| {
            encoder.write(row, &mut bytes);
            bytes.len()
        }));
        Ok(Self { bytes, starts })
    }

    /// Of the columns at these positions.
    pub fn of(columns: &[ArrayRef], positions: &[usize], rows: usize) -> Result<Self> {
        Self::new(positions.iter().map(|position| &columns[*position]), rows)
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.starts[row]..self.starts[row + 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.starts.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }
}

/// The first of some sorted rows that is not `is_before` what is sought.
pub fn first_row(mut rows: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !rows.is_empty() {
        let middle = rows.start.midpoint(rows.end);
        rows = if is_before(middle) { middle + 1..rows.end } else { rows.start..middle };
    }
    rows.start
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        BASE64_NOPAD.encode(&key)
    }
}

impl TryFrom<String> for Key {
    type Error = data_encoding::DecodeError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        BASE64_NOPAD.decode(text.as_bytes()).map(Self)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.escape_ascii().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    type Row = (Option<String>, Option<i64>, Option<i16>);

    fn key((text, whole, quarters): &Row) -> Key {
        let values =
            [ScalarValue::Utf8View(text.clone()), (*whole).into(), quarters.map(|n| f64::from(n) / 4.0).into()];
        values.iter().fold(Key::default(), |key, value| key.then(&Key::of(value).unwrap()))
    }

    fn rows() -> impl Strategy<Value = Row> {
        let text = prop::collection::vec(prop::sample::select(&['\0', '\u{1}', 'a', 'é'][..]), 0..3);
        let whole = prop_oneof![-1..2_i64, any::<i64>()];
        (prop::option::of(text.prop_map(String::from_iter)), prop::option::of(whole), any::<Option<i16>>())
    }

    proptest! {
        #![proptest_config(Config {
            cases: 2000, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn keys_sort_as_their_rows_do(a in rows(), b in rows()) {
            prop_assert_eq!(key(&a).cmp(&key(&b)), a.cmp(&b));
            let prefix = Key::of(&ScalarValue::Utf8View(a.0.clone())).unwrap();
            prop_assert_eq!(prefix.span().contains(&key(&b)), a.0 == b.0);
            let start = a.0.unwrap_or_default();
            let begins_so = b.0.as_ref().is_some_and(|text| text.starts_with(&start));
            prop_assert_eq!(Key::of_strings_from(&start).contains(&key(&b)), begins_so);
        }
    }
}
