//! A small result that is written out as text, such as that of SHOW or of a metadata call.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use skep_functions::{Instant, Zone};

use super::Column;
use crate::error::Result;

/// A row may stop short; its other cells are NULL.
pub type Row = Vec<Option<String>>;

pub struct Listing {
    header: &'static str,
    rows: Vec<Row>,
}

impl Listing {
    /// `header` names the columns, parted by spaces. One that is not a string has its type after a colon.
    pub fn new(header: &'static str, rows: impl IntoIterator<Item = Row>) -> Self {
        Self { header, rows: rows.into_iter().collect() }
    }

    pub fn of_lines(header: &'static str, lines: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::new(header, lines.into_iter().map(|line| vec![cell(line)]))
    }

    /// The name and type of each column in a header.
    pub fn columns(header: &str) -> impl Iterator<Item = (&str, &str)> {
        header.split_whitespace().map(|column| column.split_once(':').unwrap_or((column, "string")))
    }

    /// The batch is of strings, whatever the columns' types.
    pub fn into_batch(self) -> Result<(Vec<Column>, RecordBatch)> {
        let (mut columns, mut arrays) = (Vec::new(), Vec::new());
        for (index, (name, data_type)) in Self::columns(self.header).enumerate() {
            let data_type = data_type.parse()?;
            let cells: StringArray = self.rows.iter().map(|row| row.get(index)?.as_deref()).collect();
            columns.push(Column { name: name.to_owned(), data_type });
            arrays.push((name, Arc::new(cells) as ArrayRef));
        }
        Ok((columns, RecordBatch::try_from_iter(arrays)?))
    }
}

pub fn cell(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

/// What clocks in the zone read at a time in milliseconds since 1970.
pub fn time_text(millis: i64, zone: Zone) -> Option<String> {
    cell(zone.local(Instant(millis.checked_mul(1000)?)).ok()?.format("%Y-%m-%d %H:%M:%S"))
}

pub fn row<const N: usize>(cells: [&str; N]) -> Row {
    cells.map(cell).into()
}
