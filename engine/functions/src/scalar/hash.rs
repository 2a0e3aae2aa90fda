//! Hashes of values of any type. They equal Spark's, since people store them and bucket by them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array};
use arrow::datatypes::*;
use datafusion::common::{Result, not_impl_err};
use twox_hash::XxHash64;

use crate::call::Call;
use crate::kernel::Batch;
use crate::registry::{Definition, define};
use crate::types::{self, *};

pub const FUNCTIONS: &[Definition] = &[
    define("hash(x, ...)", "Spark's 32-bit Murmur3 hash of the arguments.", |call| {
        without_maps(call)?.kernel(|batch| {
            Ok(Arc::new(Int32Array::from_iter_values(hashes(batch, murmur3)?.into_iter().map(|hash| hash as i32))))
        })
    }),
    define("xxhash64(x, ...)", "Spark's 64-bit xxHash of the arguments.", |call| {
        without_maps(call)?.kernel(|batch| {
            Ok(Arc::new(Int64Array::from_iter_values(
                hashes(batch, XxHash64::oneshot)?.into_iter().map(|hash| hash as i64),
            )))
        })
    }),
];

const SEED: u64 = 42;

type Mix = fn(u64, &[u8]) -> u64;

/// Equal maps may hold their entries in different orders.
fn without_maps(call: Call) -> Result<Call> {
    match (0..call.count())
        .find(|position| types::contains(call.type_of(*position), |inner| matches!(inner, DataType::Map(..))))
    {
        Some(position) => Err(call.wrong_type(position, "of a type with no map")),
        None => Ok(call),
    }
}

fn hashes(batch: &Batch, mix: Mix) -> Result<Vec<u64>> {
    let row_hash = |row| {
        batch.operands.iter().try_fold(SEED, |seed, operand| add(&operand.array, operand.position(row), seed, mix))
    };
    (0..batch.rows).map(row_hash).collect()
}

/// Each value's hash seeds the next. NULL leaves the seed as it is.
fn add(array: &ArrayRef, row: usize, seed: u64, mix: Mix) -> Result<u64> {
    if array.data_type().is_null() || array.is_null(row) {
        return Ok(seed);
    }
    let (int, long) = (|value: i32| mix(seed, &value.to_le_bytes()), |value: i64| mix(seed, &value.to_le_bytes()));
    Ok(match *array.data_type() {
        BOOLEAN => int(array.as_boolean().value(row).into()),
        DataType::Int8 => int(array.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => int(array.as_primitive::<Int16Type>().value(row).into()),
        INT => int(array.as_primitive::<Int32Type>().value(row)),
        BIGINT => long(array.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => int((array.as_primitive::<Float32Type>().value(row) + 0.0).to_bits() as i32),
        DOUBLE => long((array.as_primitive::<Float64Type>().value(row) + 0.0).to_bits() as i64),
        DataType::Decimal128(..=18, _) => long(array.as_primitive::<Decimal128Type>().value(row) as i64),
        DataType::Decimal128(..) => {
            // The fewest bytes that keep the sign, as Java's BigInteger gives them.
            let digits = array.as_primitive::<Decimal128Type>().value(row);
            let spare = (digits.leading_zeros().max(digits.leading_ones()) as usize - 1) / 8;
            mix(seed, &digits.to_be_bytes()[spare..])
        }
        LARGEINT => mix(seed, &array.as_primitive::<Decimal256Type>().value(row).as_i128().to_le_bytes()),
        STRING => mix(seed, array.as_string_view().value(row).as_bytes()),
        BINARY => mix(seed, array.as_binary::<i32>().value(row)),
        DATE => int(array.as_primitive::<Date32Type>().value(row)),
        DataType::Timestamp(..) => long(array.as_primitive::<TimestampMicrosecondType>().value(row)),
        YEAR_MONTH => int(array.as_primitive::<IntervalYearMonthType>().value(row)),
        DAY_TIME => long(array.as_primitive::<DurationMicrosecondType>().value(row)),
        WHOLE_DAYS => long(array.as_primitive::<DurationSecondType>().value(row).wrapping_mul(crate::time::SECOND)),
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).try_fold(seed, |seed, item| add(&items, item, seed, mix))?
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().try_fold(seed, |seed, field| add(field, row, seed, mix))?
        }
        ref other => return not_impl_err!("the hash of {}", types::name(other)),
    })
}

/// Spark's variant, which mixes each byte of the tail as a word of its own. No crate has it.
fn murmur3(seed: u64, bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|word| u32::from_le_bytes(*word)).chain(tail.iter().map(|byte| *byte as i8 as u32));
    murmur_finish(words.fold(seed as u32, murmur_step), bytes.len()).into()
}

/// MurmurHash3 as it was published, in 32 bits.
pub fn standard_murmur3(seed: u32, bytes: &[u8]) -> u32 {
    let (words, tail) = bytes.as_chunks();
    let mixed = words.iter().map(|word| u32::from_le_bytes(*word)).fold(seed, murmur_step);
    let last = tail.iter().rfold(0, |word, byte| word << 8 | u32::from(*byte));
    murmur_finish(mixed ^ murmur_scramble(last), bytes.len())
}

fn murmur_scramble(word: u32) -> u32 {
    word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
}

fn murmur_step(hash: u32, word: u32) -> u32 {
    (hash ^ murmur_scramble(word)).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
}

fn murmur_finish(mixed: u32, length: usize) -> u32 {
    let steps = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)];
    steps.into_iter().fold(mixed ^ length as u32, |hash, (shift, factor)| (hash ^ hash >> shift).wrapping_mul(factor))
}
