//! A stretch of one column, packed so that a cache holds more of it and a filter need not unpack it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, RecordBatch, RecordBatchOptions, UInt8Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::*;
use datafusion::common::{Result, internal_err};

use crate::groups::Texts;
use crate::whole::{Wholes, by_whole_type, is_whole};
use crate::{Cache, Rows};

/// Holds the pages of a column in a warehouse table's block, or in a Parquet file's row group.
pub type PageCache = Cache<Arc<[Page]>>;

/// Some columns of the same rows.
#[derive(Debug)]
pub struct Pages {
    pub columns: Vec<Page>,
    pub rows: Rows,
}

impl Pages {
    pub fn into_batch(self, schema: SchemaRef) -> Result<RecordBatch> {
        let columns = self.columns.iter().map(|page| page.take(&self.rows)).collect::<Result<_>>()?;
        batch_of(&schema, columns, self.rows.len())
    }
}

impl From<RecordBatch> for Pages {
    fn from(batch: RecordBatch) -> Self {
        let (_, columns, rows) = batch.into_parts();
        Self { columns: columns.into_iter().map(Page::Plain).collect(), rows: Rows::Span(0..rows) }
    }
}

/// There may be no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

#[derive(Debug, Clone)]
pub enum Page {
    Plain(ArrayRef),
    Numbers(Arc<Numbers>),
    Coded(Arc<Coded>),
}

/// Whole numbers or a DECIMAL's digits, each as its distance from the least.
#[derive(Debug)]
pub struct Numbers {
    data_type: DataType,
    pub(crate) least: i64,
    pub(crate) most: i64,
    pub(crate) offsets: Offsets,
    pub(crate) nulls: Option<NullBuffer>,
}

#[derive(Debug)]
pub enum Offsets {
    Bytes(Vec<u8>),
    Shorts(Vec<u16>),
    Words(Vec<u32>),
}

/// Runs `$body` with the slice inside, of whatever width.
macro_rules! with_offsets {
    ($offsets:expr, $slice:ident => $body:expr) => {
        match $offsets {
            $crate::page::Offsets::Bytes($slice) => $body,
            $crate::page::Offsets::Shorts($slice) => $body,
            $crate::page::Offsets::Words($slice) => $body,
        }
    };
}
pub(crate) use with_offsets;

/// Strings, each as its place among the few different ones.
#[derive(Debug)]
pub struct Coded {
    pub(crate) codes: Vec<u8>,
    pub(crate) values: ArrayRef,
}

impl Page {
    pub fn packed(array: ArrayRef) -> Self {
        if let Some(numbers) = Numbers::of(&array) {
            Self::Numbers(Arc::new(numbers))
        } else if let Some(strings) = array.as_string_view_opt() {
            // Its views point into the file's own pages, which it must not keep.
            Coded::of(&array).map_or_else(|| Self::Plain(Arc::new(strings.gc())), |coded| Self::Coded(Arc::new(coded)))
        } else {
            Self::Plain(array)
        }
    }

    pub fn data_type(&self) -> &DataType {
        match self {
            Self::Plain(array) => array.data_type(),
            Self::Numbers(numbers) => &numbers.data_type,
            Self::Coded(coded) => coded.values.data_type(),
        }
    }

    pub fn row_count(&self) -> usize {
        match self {
            Self::Plain(array) => array.len(),
            Self::Numbers(numbers) => with_offsets!(&numbers.offsets, offsets => offsets.len()),
            Self::Coded(coded) => coded.codes.len(),
        }
    }

    /// In bytes of memory.
    pub fn size(&self) -> usize {
        match self {
            Self::Plain(array) => array.get_array_memory_size(),
            Self::Numbers(numbers) => {
                let nulls = numbers.nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity());
                size_of::<Numbers>() + nulls + with_offsets!(&numbers.offsets, offsets => size_of_val(&offsets[..]))
            }
            Self::Coded(coded) => coded.codes.capacity() + coded.values.get_array_memory_size(),
        }
    }

    pub fn take(&self, rows: &Rows) -> Result<ArrayRef> {
        match self {
            Self::Plain(array) => rows.take(array),
            Self::Numbers(numbers) => numbers.take(rows),
            Self::Coded(coded) => {
                Ok(take(&coded.values, &UInt8Array::from(rows.gather(&coded.codes, |code| code)), None)?)
            }
        }
    }

    pub fn unpacked(&self) -> Result<ArrayRef> {
        self.take(&Rows::Span(0..self.row_count()))
    }
}

impl Numbers {
    fn of(array: &dyn Array) -> Option<Self> {
        let wholes = if is_whole(array.data_type()) { Wholes::of(array).ok()? } else { Wholes::of_digits(array)? };
        let (least, most) = wholes.bounds().unwrap_or_default();
        let offsets = wholes.values.iter().map(|value| value.wrapping_sub(least));
        let offsets = match most.abs_diff(least) {
            ..=0xff => Offsets::Bytes(offsets.map(|offset| offset as u8).collect()),
            0x100..=0xffff => Offsets::Shorts(offsets.map(|offset| offset as u16).collect()),
            0x1_0000..=0xffff_ffff => Offsets::Words(offsets.map(|offset| offset as u32).collect()),
            _ => return None,
        };
        Some(Self { data_type: array.data_type().clone(), least, most, offsets, nulls: wholes.nulls })
    }

    fn take(&self, rows: &Rows) -> Result<ArrayRef> {
        let (least, nulls) = (self.least, self.nulls.as_ref().map(|nulls| rows.nulls(nulls)));
        macro_rules! unpack {
            ($arrow:ty) => {{
                let value = |offset: i64| least.wrapping_add(offset) as <$arrow as ArrowPrimitiveType>::Native;
                let values = with_offsets!(&self.offsets, all => rows.gather(all, |offset| value(offset.into())));
                Ok(Arc::new(PrimitiveArray::<$arrow>::new(values.into(), nulls).with_data_type(self.data_type.clone())))
            }};
        }
        match &self.data_type {
            DataType::Decimal128(..) => unpack!(Decimal128Type),
            other => by_whole_type!(other, unpack, internal_err!("a page of numbers holds {other}")),
        }
    }
}

impl Coded {
    fn of(array: &dyn Array) -> Option<Self> {
        const STEP: usize = 1024;
        let (mut texts, mut numbers, mut codes) = (Texts::default(), Vec::new(), Vec::with_capacity(array.len()));
        for start in (0..array.len()).step_by(STEP) {
            texts.number(array.slice(start, STEP.min(array.len() - start)).as_string_view_opt()?, &mut numbers);
            u8::try_from(texts.len() - 1).ok()?;
            codes.extend(numbers.iter().map(|number| *number as u8));
        }
        Some(Self { codes, values: Arc::new(texts.values().gc()) })
    }
}
