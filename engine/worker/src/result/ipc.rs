//! Pages in Kyuubi's Arrow format: one IPC message with a record batch.
//!
//! No Arrow schema travels. A client derives it from the Thrift schema and trusts the buffers to fit, so both directions
//! here derive it in the same way.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::*;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use skep_dialect::HiveType;
use skep_functions::{Zone, renderer, types};
use skep_idl::Cell;
use skep_idl::link::ArrowFormat;
use skep_idl::result_format::ZONE_QUALIFIER;
use skep_idl::tcli::*;

use super::Column;
use super::page::{text_writer, widen};
use crate::error::{Error, Result};

/// The least that Arrow allows, which keeps small results small.
const ALIGNMENT: usize = 8;

/// Writes and reads the pages of one result.
pub struct ArrowPages {
    layout: SchemaRef,
    zones: Vec<Zone>,
}

impl ArrowPages {
    pub fn new(schema: &TTableSchema, format: &ArrowFormat) -> Result<Self> {
        let (mut fields, mut zones) = (Vec::new(), Vec::new());
        for TColumnDesc { column_name, type_desc, .. } in &schema.columns {
            let entry = type_desc.types.first().map(|TTypeEntry::PrimitiveEntry(entry)| entry);
            let found = entry.and_then(|entry| Some((arrow_type(entry, format)?, zone(entry)?)));
            let (data_type, zone) =
                found.ok_or_else(|| Error::Invalid(format!("The type of {column_name} has no form in Arrow")))?;
            fields.push(Field::new("", data_type, true));
            zones.push(zone);
        }
        Ok(Self { layout: Arc::new(Schema::new(fields)), zones })
    }

    /// `batches` are in the Arrow types of `columns`.
    pub(super) fn write(&self, columns: &[Column], batches: &[RecordBatch]) -> Result<Vec<u8>> {
        let as_declared = |batch: &RecordBatch| {
            let arrays = batch.columns().iter().zip(columns).zip(self.layout.fields());
            let arrays = arrays.map(|((array, Column { data_type, .. }), field)| {
                let fits = array.data_type() == field.data_type() && !matches!(data_type, HiveType::Char(_));
                if fits { Ok(Arc::clone(array)) } else { as_text(array, data_type) }
            });
            Ok(RecordBatch::try_new(Arc::clone(&self.layout), arrays.collect::<Result<_>>()?)?)
        };
        // A client reads only the first message of a page.
        let batch = concat_batches(&self.layout, &batches.iter().map(as_declared).collect::<Result<Vec<_>>>()?)?;
        let mut stream = self.stream()?;
        stream.get_mut().clear();
        stream.write(&batch)?;
        Ok(std::mem::take(stream.get_mut()))
    }

    /// For a client. The cells are those that the same rows have in Thrift's columns.
    pub fn read(&self, page: TRowSet) -> Result<Vec<Vec<Cell>>> {
        let damaged = || Error::Invalid("The server announced Arrow, and sent a page that is not".into());
        let message = match page.columns.as_deref().unwrap_or_default() {
            [] if page.rows.is_empty() => return Ok(Vec::new()),
            [TColumn::BinaryVal(TBinaryColumn { values, .. })] if values.len() == 1 => &values[0][..],
            _ => return Err(damaged()),
        };
        let mut stream = self.stream()?;
        let mut reader = StreamReader::try_new(stream.get_mut().as_slice().chain(message), None)?;
        // Arrow's reader panics on a buffer that lies outside its message.
        let batch = catch_unwind(AssertUnwindSafe(|| reader.next())).ok().flatten().ok_or_else(damaged)??;

        let mut rows: Vec<_> = (0..batch.num_rows()).map(|_| Vec::with_capacity(self.zones.len())).collect();
        for (array, zone) in batch.columns().iter().zip(&self.zones) {
            let array = zone.localize(array)?;
            let (cell, nulls) = (cell_reader(&array)?, array.logical_nulls());
            for (index, row) in rows.iter_mut().enumerate() {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(index));
                row.push(if is_null { Cell::Null } else { cell(index)? });
            }
        }
        Ok(rows)
    }

    /// It holds the schema's message, and no more.
    fn stream(&self) -> Result<StreamWriter<Vec<u8>>> {
        let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
        Ok(StreamWriter::try_new_with_options(Vec::new(), &self.layout, options)?)
    }
}

fn arrow_type(entry: &TPrimitiveTypeEntry, format: &ArrowFormat) -> Option<DataType> {
    let number = |name| match qualifier(entry, name)? {
        TTypeQualifierValue::I32Value(number) => i8::try_from(*number).ok(),
        TTypeQualifierValue::StringValue(_) => None,
    };
    Some(match entry.type_ {
        TTypeId::NULL_TYPE => DataType::Null,
        TTypeId::BOOLEAN_TYPE => DataType::Boolean,
        TTypeId::TINYINT_TYPE => DataType::Int8,
        TTypeId::SMALLINT_TYPE => DataType::Int16,
        TTypeId::INT_TYPE => DataType::Int32,
        TTypeId::BIGINT_TYPE => DataType::Int64,
        TTypeId::FLOAT_TYPE => DataType::Float32,
        TTypeId::DOUBLE_TYPE => DataType::Float64,
        TTypeId::DECIMAL_TYPE => DataType::Decimal128(number("precision")?.try_into().ok()?, number("scale")?),
        TTypeId::STRING_TYPE | TTypeId::ARRAY_TYPE | TTypeId::MAP_TYPE | TTypeId::STRUCT_TYPE => DataType::Utf8,
        TTypeId::BINARY_TYPE => DataType::Binary,
        TTypeId::DATE_TYPE => DataType::Date32,
        TTypeId::TIMESTAMP_TYPE if format.timestamp_as_string => DataType::Utf8,
        TTypeId::TIMESTAMP_TYPE => types::TIMESTAMP,
        TTypeId::INTERVAL_YEAR_MONTH_TYPE => DataType::Interval(IntervalUnit::YearMonth),
        TTypeId::INTERVAL_DAY_TIME_TYPE => DataType::Duration(TimeUnit::Microsecond),
        _ => return None,
    })
}

fn zone(entry: &TPrimitiveTypeEntry) -> Option<Zone> {
    match qualifier(entry, ZONE_QUALIFIER) {
        Some(TTypeQualifierValue::StringValue(name)) => Zone::parse(name),
        _ => Some(Zone::Utc),
    }
}

fn qualifier<'a>(entry: &'a TPrimitiveTypeEntry, name: &str) -> Option<&'a TTypeQualifierValue> {
    entry.type_qualifiers.as_ref()?.qualifiers.get(name)
}

fn as_text(array: &ArrayRef, data_type: &HiveType) -> Result<ArrayRef> {
    let (write, nulls) = (text_writer(array, data_type)?, array.logical_nulls());
    let (mut text, mut offsets) = (Vec::new(), Vec::with_capacity(array.len() + 1));
    offsets.push(0);
    for row in 0..array.len() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            write(row, &mut text)?;
        }
        let too_long = |_| Error::Invalid("A column has over 2 GiB of text in one page".into());
        offsets.push(i32::try_from(text.len()).map_err(too_long)?);
    }
    Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), text.into(), nulls)?))
}

/// Gives the cell of one row, which must not be NULL.
type CellReader<'a> = Box<dyn Fn(usize) -> Result<Cell> + 'a>;

fn cell_reader(array: &ArrayRef) -> Result<CellReader<'_>> {
    Ok(match array.data_type() {
        DataType::Boolean => Box::new(|row| Ok(Cell::Boolean(array.as_boolean().value(row)))),
        DataType::Int8 => each::<Int8Type>(array, |value| Cell::Integer(value.into())),
        DataType::Int16 => each::<Int16Type>(array, |value| Cell::Integer(value.into())),
        DataType::Int32 => each::<Int32Type>(array, |value| Cell::Integer(value.into())),
        DataType::Int64 => each::<Int64Type>(array, Cell::Integer),
        DataType::Float32 => each::<Float32Type>(array, |value| Cell::Double(widen(value))),
        DataType::Float64 => each::<Float64Type>(array, Cell::Double),
        DataType::Utf8 => Box::new(|row| Ok(Cell::Text(array.as_string::<i32>().value(row).into()))),
        DataType::Binary => Box::new(|row| Ok(Cell::Binary(array.as_binary::<i32>().value(row).into()))),
        _ => {
            let write = renderer(array)?;
            Box::new(move |row| {
                let mut text = Vec::new();
                write(row, &mut text)?;
                String::from_utf8(text).map(Cell::Text).map_err(|error| Error::Internal(error.to_string()))
            })
        }
    })
}

fn each<T: ArrowPrimitiveType>(array: &ArrayRef, cell: fn(T::Native) -> Cell) -> CellReader<'_> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row| Ok(cell(values[row])))
}
