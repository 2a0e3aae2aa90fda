//! An operation's rows, from Arrow batches to pages.

mod ipc;
mod listing;
mod page;
mod schema;
mod spool;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use skep_dialect::HiveType;
use skep_functions::{convert, types, without_sketches};
use skep_idl::link::{Context, WholeResult};
use skep_idl::tcli::{TProtocolVersion, TTableSchema};

pub use self::ipc::ArrowPages;
pub use self::listing::{Listing, Row, cell, row, time_text};
use self::page::Page;
use self::spool::Spool;
use crate::error::Result;

/// The gateway keeps a result up to this size, and serves it with no further hop.
const WHOLE_RESULT_SIZE: usize = 16 << 10;

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub data_type: HiveType,
}

pub struct ResultSet {
    columns: Vec<Column>,
    protocol: TProtocolVersion,
    /// Present if the client has asked for Arrow.
    arrow: Option<ArrowPages>,
    layout: SchemaRef,
    is_all_fetched: AtomicBool,
    pub spool: Spool,
}

impl ResultSet {
    pub fn new(mut columns: Vec<Column>, context: &Context, scratch: &Path, max_spool_size: u64) -> Result<Self> {
        let protocol = context.protocol;
        for column in &mut columns {
            if column.data_type == HiveType::TimestampLocalZone
                && protocol < TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V11
            {
                column.data_type = HiveType::Timestamp;
            }
        }
        let shown = |leaf: &DataType| if types::is_sketch(leaf) { DataType::Null } else { leaf.clone() };
        let field = |column: &Column| Field::new("", types::map_leaves(&column.data_type.to_arrow(), shown), true);
        let fields: Vec<_> = columns.iter().map(field).collect();
        let arrow =
            context.arrow.as_ref().map(|format| ArrowPages::new(&schema::for_arrow(&columns, protocol), format));
        Ok(Self {
            columns,
            protocol,
            arrow: arrow.transpose()?,
            layout: Arc::new(Schema::new(fields)),
            is_all_fetched: AtomicBool::new(false),
            spool: Spool::new(scratch, max_spool_size),
        })
    }

    pub fn schema(&self) -> TTableSchema {
        let describe = if self.arrow.is_some() { schema::for_arrow } else { schema::describe };
        describe(&self.columns, self.protocol)
    }

    pub fn push(&self, batch: &RecordBatch) -> Result<()> {
        let columns = batch
            .columns()
            .iter()
            .zip(self.layout.fields())
            .map(|(array, field)| convert(&without_sketches(array)?, field.data_type()));
        let columns = columns.collect::<datafusion::common::Result<_>>()?;
        self.spool.push(RecordBatch::try_new(Arc::clone(&self.layout), columns)?)
    }

    /// The rows at the cursor, as an encoded `TFetchResultsResp`.
    pub fn next_page(&self, max_rows: usize) -> Result<Bytes> {
        let taken = self.spool.take(max_rows)?;
        self.is_all_fetched.store(taken.batches.is_empty(), Relaxed);
        Ok(self.encode(&taken.batches, taken.first_row, taken.may_have_more)?.into())
    }

    pub fn is_all_fetched(&self) -> bool {
        self.is_all_fetched.load(Relaxed)
    }

    /// The ended result, if it is one small page.
    pub fn whole(&self, max_rows: usize) -> Result<Option<WholeResult>> {
        let Some(batches) = self.spool.all_if_at_most(max_rows, WHOLE_RESULT_SIZE) else { return Ok(None) };
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let (page, end_page) = (self.encode(&batches, 0, false)?, self.encode(&[], rows, false)?);
        Ok((page.len() <= WHOLE_RESULT_SIZE).then_some(WholeResult { row_count: rows as i64, page, end_page }))
    }

    fn encode(&self, batches: &[RecordBatch], first_row: usize, has_more: bool) -> Result<Vec<u8>> {
        let page = Page { columns: &self.columns, batches, first_row, has_more };
        match &self.arrow {
            Some(arrow) => page.encode_as_arrow(arrow),
            None => page.encode(self.protocol),
        }
    }
}
