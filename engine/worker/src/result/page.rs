//! Writes a `TFetchResultsResp` straight from Arrow buffers, with no allocation per value.

use std::io::{Cursor, Write};
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, RecordBatch};
use arrow::datatypes::{
    ArrowPrimitiveType, ByteArrayType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use bytes::BufMut;
use skep_dialect::HiveType;
use skep_functions::{Renderer, renderer};
use skep_idl::tcli::{TProtocolVersion, TStatusCode};

use super::{ArrowPages, Column};
use crate::error::{Error, Result};

// Thrift's wire types.
const STOP: u8 = 0;
const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const LIST: u8 = 15;

pub struct Page<'a> {
    pub columns: &'a [Column],
    /// In the Arrow types of `columns`.
    pub batches: &'a [RecordBatch],
    pub first_row: usize,
    pub has_more: bool,
}

/// A member of `TColumn` or of `TColumnValue`.
#[derive(Clone, Copy)]
struct Variant {
    id: i16,
    wire_type: u8,
    /// The size of the zero or empty value that fills a NULL's slot.
    blank_size: usize,
}

impl Page<'_> {
    pub fn encode(&self, protocol: TProtocolVersion) -> Result<Vec<u8>> {
        let rows: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        let mut out = self.begin(self.columns.len() * (24 + 12 * rows));
        if protocol < TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V6 {
            list(2, STRUCT, rows, &mut out);
            self.batches.iter().try_for_each(|batch| self.write_rows(batch, &mut out))?;
        } else {
            list(2, STRUCT, 0, &mut out);
            list(3, STRUCT, self.columns.len(), &mut out);
            (0..self.columns.len()).try_for_each(|index| self.write_column(index, rows, &mut out))?;
        }
        out.extend([STOP, STOP]);
        Ok(out)
    }

    /// One binary column, whose one value holds all the rows.
    pub fn encode_as_arrow(&self, arrow: &ArrowPages) -> Result<Vec<u8>> {
        let message = arrow.write(self.columns, self.batches)?;
        let length = i32::try_from(message.len()).map_err(|_| Error::Invalid("A page is larger than 2 GiB".into()))?;
        let mut out = self.begin(32 + message.len());
        list(2, STRUCT, 0, &mut out);
        list(3, STRUCT, 1, &mut out);
        field(STRUCT, variant(&HiveType::Binary, true).id, &mut out);
        list(1, STRING, 1, &mut out);
        out.put_i32(length);
        out.extend(message);
        field(STRING, 2, &mut out);
        out.put_i32(0);
        out.extend([STOP; 4]);
        Ok(out)
    }

    /// All that comes before the rows, with room for `size` bytes more.
    fn begin(&self, size: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(64 + size);
        field(STRUCT, 1, &mut out);
        field(I32, 1, &mut out);
        out.put_i32(TStatusCode::SUCCESS_STATUS.0);
        out.push(STOP);
        field(BOOL, 2, &mut out);
        out.push(self.has_more.into());

        field(STRUCT, 3, &mut out);
        field(I64, 1, &mut out);
        out.put_i64(self.first_row as i64);
        out
    }

    fn write_column(&self, index: usize, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        let data_type = &self.columns[index].data_type;
        let variant = variant(data_type, true);
        field(STRUCT, variant.id, out);
        list(1, variant.wire_type, rows, out);
        let mut bitmap = vec![0_u8; rows.div_ceil(8)];
        let mut first = 0;
        for array in self.batches.iter().map(|batch| batch.column(index)) {
            let (write, nulls) = (value_writer(array, data_type, true)?, array.logical_nulls());
            let mut next = 0;
            let runs = nulls.as_ref().map_or_else(|| vec![(0, array.len())], |nulls| nulls.valid_slices().collect());
            for (start, end) in runs.into_iter().chain([(array.len(), array.len())]) {
                (first + next..first + start).for_each(|row| bitmap[row / 8] |= 1 << (row % 8));
                out.put_bytes(0, (start - next) * variant.blank_size);
                write(start..end, out)?;
                next = end;
            }
            first += array.len();
        }
        // Hue tests for "no NULLs" with a regular expression, whose `$` also matches before a final newline.
        if bitmap.last() == Some(&b'\n') {
            bitmap.push(0);
        }
        field(STRING, 2, out);
        out.put_i32(bitmap.len() as i32);
        out.extend(bitmap);
        out.extend([STOP, STOP]);
        Ok(())
    }

    fn write_rows(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let cells = self.columns.iter().zip(batch.columns()).map(|(Column { data_type, .. }, array)| {
            Ok((variant(data_type, false), value_writer(array, data_type, false)?, array.logical_nulls()))
        });
        let cells = cells.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            list(1, STRUCT, cells.len(), out);
            for (variant, write, nulls) in &cells {
                field(STRUCT, variant.id, out);
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    field(variant.wire_type, 1, out);
                    write(row..row + 1, out)?;
                }
                out.extend([STOP, STOP]);
            }
            out.push(STOP);
        }
        Ok(())
    }
}

fn variant(data_type: &HiveType, has_binary: bool) -> Variant {
    let (id, wire_type, blank_size) = match data_type {
        HiveType::Boolean => (1, BOOL, 1),
        HiveType::TinyInt => (2, BYTE, 1),
        HiveType::SmallInt => (3, I16, 2),
        HiveType::Int => (4, I32, 4),
        HiveType::BigInt => (5, I64, 8),
        HiveType::Float | HiveType::Double => (6, DOUBLE, 8),
        HiveType::Binary if has_binary => (8, STRING, 4),
        _ => (7, STRING, 4),
    };
    Variant { id, wire_type, blank_size }
}

/// Writes the values of some rows, none of which is NULL, as Thrift does.
type ValueWriter<'a> = Box<dyn Fn(Range<usize>, &mut Vec<u8>) -> Result<()> + 'a>;

fn value_writer<'a>(array: &'a ArrayRef, data_type: &HiveType, has_binary: bool) -> Result<ValueWriter<'a>> {
    Ok(match *data_type {
        HiveType::Boolean => {
            let array = array.as_boolean();
            Box::new(|rows, out| {
                out.extend(rows.map(|row| u8::from(array.value(row))));
                Ok(())
            })
        }
        HiveType::TinyInt => fixed::<Int8Type, _>(array, i8::to_be_bytes),
        HiveType::SmallInt => fixed::<Int16Type, _>(array, i16::to_be_bytes),
        HiveType::Int => fixed::<Int32Type, _>(array, i32::to_be_bytes),
        HiveType::BigInt => fixed::<Int64Type, _>(array, i64::to_be_bytes),
        HiveType::Float => fixed::<Float32Type, _>(array, |value| widen(value).to_be_bytes()),
        HiveType::Double => fixed::<Float64Type, _>(array, f64::to_be_bytes),
        HiveType::Binary if has_binary => copied(array.as_binary()),
        HiveType::String | HiveType::Varchar(_) => copied(array.as_string()),
        _ => sized(text_writer(array, data_type)?),
    })
}

/// Writes a row's value as clients see it in text.
pub fn text_writer<'a>(array: &'a ArrayRef, data_type: &HiveType) -> Result<Renderer<'a>> {
    let HiveType::Char(length) = *data_type else { return Ok(renderer(array)?) };
    let array = array.as_string::<i32>();
    Ok(Box::new(move |row, out| Ok(write!(out, "{:1$}", array.value(row), length as usize)?)))
}

fn fixed<'a, T: ArrowPrimitiveType, const N: usize>(
    array: &'a ArrayRef,
    bytes: impl Fn(T::Native) -> [u8; N] + 'a,
) -> ValueWriter<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |rows, out| {
        out.extend(values[rows].iter().flat_map(|value| bytes(*value)));
        Ok(())
    })
}

fn copied<T: ByteArrayType<Offset = i32>>(array: &GenericByteArray<T>) -> ValueWriter<'_> {
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    Box::new(move |rows, out| {
        for ends in offsets[rows.start..=rows.end].windows(2) {
            out.extend_from_slice(&(ends[1] - ends[0]).to_be_bytes());
            out.extend_from_slice(&bytes[ends[0] as usize..ends[1] as usize]);
        }
        Ok(())
    })
}

/// Puts the length before each text.
fn sized(write: Renderer<'_>) -> ValueWriter<'_> {
    Box::new(move |rows, out| {
        for row in rows {
            out.extend_from_slice(&[0; 4]);
            let start = out.len();
            write(row, out)?;
            let length = (out.len() - start) as i32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
        Ok(())
    })
}

/// Through its shortest decimal text, as Hive does, so that JDBC prints 0.1 and not 0.10000000149011612.
pub fn widen(value: f32) -> f64 {
    let mut text = Cursor::new([0; 24]);
    let parsed = write!(text, "{value:e}")
        .ok()
        .and_then(|()| str::from_utf8(&text.get_ref()[..text.position() as usize]).ok()?.parse().ok());
    parsed.unwrap_or(value.into())
}

fn field(wire_type: u8, id: i16, out: &mut Vec<u8>) {
    out.push(wire_type);
    out.put_i16(id);
}

fn list(id: i16, item_type: u8, length: usize, out: &mut Vec<u8>) {
    field(LIST, id, out);
    out.push(item_type);
    out.put_i32(length as i32);
}

#[cfg(test)]
mod tests;
