//! Files as a bulk load reads them: in order, in parts that can be read side by side, and with each row's place.

mod scan;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Fields};
use futures::stream::BoxStream;

pub use self::scan::{Input, LoadTable, Supply};
use crate::Result;
pub use crate::columnar::load::ColumnarFile;
pub use crate::text::load::{Column, Content, Csv, CsvFile, CsvOptions};

pub trait LoadFile: Send + Sync {
    /// With names in lower case, in the narrowest of a table's types that hold their values.
    fn columns(&self) -> &Fields;

    /// If not, the only share that may be read is the whole file.
    fn is_splittable(&self) -> bool;

    /// Shares that adjoin give each row once, and an earlier share gives earlier rows.
    fn read(self: Arc<Self>, share: Share) -> BoxStream<'static, Result<Rows>>;
}

/// What is wanted of a file.
pub struct Share {
    pub bytes: Range<u64>,
    /// Positions among the file's columns, each with a type as which it [is readable](crate::is_readable).
    pub columns: Vec<(usize, DataType)>,
    pub keeps_records: bool,
    pub batch_size: usize,
}

pub struct Rows {
    /// NULL in a row that has a fault.
    pub columns: Vec<ArrayRef>,
    /// From 1: the line on which a record begins, or the row's number in a file that has no lines.
    pub lines: Int64Array,
    /// Why a record is no row.
    pub faults: Option<StringViewArray>,
    pub records: Option<StringViewArray>,
    /// About how many of the share's bytes have been read by now.
    pub progress: u64,
}
