//! Prints a result page by page, so that memory does not grow with its size.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use skep_idl::Cell;
use skep_idl::tcli::{TTableSchema, TTypeId};

use crate::rows::{Bare, Column, csv, is_formula, make_names_unique, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// CSV with a header; text that a spreadsheet would run as a formula gets a leading apostrophe
    Csv,
    /// CSV with every value exactly as it is
    CsvRaw,
    /// An array of objects
    Json,
}

pub struct Printer<W> {
    format: Format,
    out: W,
    columns: Vec<Column>,
    count: usize,
    has_guarded: bool,
}

impl<W: Write> Printer<W> {
    pub fn new(format: Format, out: W) -> Self {
        Self { format, out, columns: Vec::new(), count: 0, has_guarded: false }
    }

    pub fn begin(&mut self, schema: TTableSchema) -> io::Result<()> {
        self.columns = Column::all_of(schema);
        if self.format == Format::Json {
            make_names_unique(&mut self.columns);
        }
        match self.format {
            Format::Table => Ok(()),
            Format::Csv | Format::CsvRaw => {
                self.csv(vec![self.columns.iter().map(|column| Cell::Text(column.name.clone())).collect()])
            }
            Format::Json => self.out.write_all(b"["),
        }
    }

    pub fn rows(&mut self, rows: Vec<Vec<Cell>>) -> io::Result<()> {
        let count = rows.len();
        match self.format {
            Format::Table => self.table(rows),
            Format::Csv | Format::CsvRaw => self.csv(rows),
            Format::Json => self.json(rows),
        }?;
        self.count += count;
        self.out.flush()
    }

    /// Returns the number of rows.
    pub fn end(&mut self) -> io::Result<usize> {
        match self.format {
            Format::Table if self.count == 0 => self.table(Vec::new())?,
            Format::Json => self.out.write_all(b"\n]\n")?,
            _ => {}
        }
        if self.has_guarded {
            eprintln!(
                "Text that looks like a formula was given a leading apostrophe. --format csv-raw leaves it as it is."
            );
        }
        self.out.flush().map(|()| self.count)
    }

    fn table(&mut self, rows: Vec<Vec<Cell>>) -> io::Result<()> {
        let mut table = Table::new();
        table
            .load_preset(presets::ASCII_FULL_CONDENSED)
            .set_header(self.columns.iter().map(|column| printable(&column.name)));
        for row in rows {
            table.add_row(row.iter().map(|cell| text(cell).map_or("NULL".into(), |text| printable(&text))));
        }
        for (column, Column { type_id, .. }) in table.column_iter_mut().zip(&self.columns) {
            if (TTypeId::TINYINT_TYPE..=TTypeId::DOUBLE_TYPE).contains(type_id) || *type_id == TTypeId::DECIMAL_TYPE {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        writeln!(self.out, "{table}")
    }

    fn csv(&mut self, rows: Vec<Vec<Cell>>) -> io::Result<()> {
        let mut field = |cell| match cell {
            Cell::Text(text) if self.format == Format::Csv && is_formula(&text) => {
                self.has_guarded = true;
                format!("'{text}")
            }
            other => text(&other).unwrap_or_default(),
        };
        let records = csv(rows.into_iter().map(|row| row.into_iter().map(&mut field).collect()))?;
        self.out.write_all(&records)
    }

    fn json(&mut self, rows: Vec<Vec<Cell>>) -> io::Result<()> {
        for (index, row) in (self.count..).zip(rows) {
            write!(self.out, "{}\n{}", if index == 0 { "" } else { "," }, Bare::All.object(&row, &self.columns))?;
        }
        Ok(())
    }
}

/// Keeps control characters in a value from acting on the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() }).collect()
}
