//! A load's files as one table, whose streams are stretches of its rows in order: a later row must win.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, Result as EngineResult, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use skep_functions::{Cast, OnFailure, Zone};

use super::{LoadFile, Rows, Share};
use crate::{Error, Result};

/// Less is not worth a stream, each of which writes files of its own.
const LEAST_SHARE: u64 = 1 << 20;

#[derive(Clone)]
pub struct LoadTable {
    pub schema: SchemaRef,
    /// In the order of their rows.
    pub inputs: Arc<[Input]>,
    pub zone: Zone,
    /// It rises to the sum of the inputs' sizes.
    pub bytes_read: Arc<AtomicU64>,
    /// Every failure passes through it, which lets it take out secrets.
    pub report: Arc<dyn Fn(Error) -> DataFusionError + Send + Sync>,
}

pub struct Input {
    pub file: Arc<dyn LoadFile>,
    pub size: u64,
    /// One for each column of the table.
    pub supplies: Vec<Supply>,
}

/// Where a file's values for a column come from.
pub enum Supply {
    /// A position among the file's columns, and the type to read it as. It is then cast to the table's.
    Field(usize, DataType),
    Constant(ScalarValue),
    Line,
    Fault,
    Record,
}

/// Some bytes of the input at a position.
pub type Piece = (usize, Range<u64>);

impl LoadTable {
    /// Some may be empty.
    pub fn stretches(&self, count: usize) -> Vec<Vec<Piece>> {
        let total: u64 = self.inputs.iter().map(|input| input.size).sum();
        let share = total.div_ceil((total / LEAST_SHARE).clamp(1, count as u64)).max(1);
        let (mut stretches, mut before) = (vec![Vec::new(); count], 0);
        for (position, Input { file, size, .. }) in self.inputs.iter().enumerate() {
            let mut start = 0;
            while start < *size {
                let is_whole = !file.is_splittable() || *size < LEAST_SHARE;
                let stretch = (before + if is_whole { size / 2 } else { start }) / share;
                let end = if is_whole { *size } else { ((stretch + 1) * share - before).min(*size) };
                stretches[stretch as usize].push((position, start..end));
                start = end;
            }
            before += size;
        }
        stretches
    }

    /// Some columns of one of them.
    pub fn stretch(&self, columns: Vec<usize>, pieces: Vec<Piece>) -> EngineResult<Arc<dyn PartitionStream>> {
        let schema = Arc::new(self.schema.project(&columns)?);
        Ok(Arc::new(Stretch { wanted: Arc::new(Wanted { table: self.clone(), columns, schema }), pieces }))
    }
}

#[async_trait]
impl TableProvider for LoadTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Some streams may be empty. With fewer than it has threads, DataFusion would deal out the batches in turn.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let stretches = self.stretches(session.config().target_partitions().max(1)).into_iter();
        let streams = stretches.map(|pieces| self.stretch(columns.clone(), pieces)).collect::<EngineResult<_>>()?;
        Ok(Arc::new(StreamingTableExec::try_new(schema, streams, None, [], false, None)?))
    }
}

impl fmt::Debug for LoadTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} files", self.inputs.len())
    }
}

#[derive(Debug)]
struct Stretch {
    wanted: Arc<Wanted>,
    pieces: Vec<Piece>,
}

impl PartitionStream for Stretch {
    fn schema(&self) -> &Arc<Schema> {
        &self.wanted.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (wanted, batch_size) = (Arc::clone(&self.wanted), context.session_config().batch_size());
        let report = Arc::clone(&wanted.table.report);
        let batches = stream::iter(self.pieces.clone()).flat_map(move |piece| wanted.batches(piece, batch_size));
        let batches = batches.map_err(move |error| report(error));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.wanted.schema), batches))
    }
}

#[derive(Debug)]
struct Wanted {
    table: LoadTable,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl Wanted {
    fn supplies(&self, input: usize) -> impl Iterator<Item = &Supply> {
        self.columns.iter().map(move |column| &self.table.inputs[input].supplies[*column])
    }

    fn batches(self: &Arc<Self>, (input, bytes): Piece, batch_size: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let field = |supply: &Supply| match supply {
            Supply::Field(position, data_type) => Some((*position, data_type.clone())),
            _ => None,
        };
        let (length, columns) = (bytes.end - bytes.start, self.supplies(input).filter_map(field).collect());
        let keeps_records = self.supplies(input).any(|supply| matches!(supply, Supply::Record));
        let file = Arc::clone(&self.table.inputs[input].file);
        let blocks = file.read(Share { bytes, columns, keeps_records, batch_size });

        let (this, mut counted) = (Arc::clone(self), 0);
        let batches = blocks.map(Some).chain(stream::iter([None])).flat_map(move |block| {
            let progress = if let Some(Ok(rows)) = &block { rows.progress.clamp(counted, length) } else { length };
            this.table.bytes_read.fetch_add(progress - std::mem::replace(&mut counted, progress), Relaxed);
            stream::iter(block.map(|rows| this.batch(input, rows?)))
        });
        batches.boxed()
    }

    fn batch(&self, input: usize, Rows { columns, lines, faults, records, .. }: Rows) -> Result<RecordBatch> {
        let (count, mut fields) = (lines.len(), columns.iter());
        let cast = Cast { zone: self.table.zone, on_failure: OnFailure::Error };
        let texts = |texts: &Option<StringViewArray>| texts.clone().unwrap_or_else(|| StringViewArray::new_null(count));
        let mut arrays = Vec::<ArrayRef>::new();
        for (supply, column) in self.supplies(input).zip(self.schema.fields()) {
            match supply {
                Supply::Field(..) => {
                    arrays.extend(fields.next().map(|values| cast.apply(values, column.data_type())).transpose()?);
                }
                Supply::Constant(value) => arrays.push(value.to_array_of_size(count)?),
                Supply::Line => arrays.push(Arc::new(lines.clone())),
                Supply::Fault => arrays.push(Arc::new(texts(&faults))),
                Supply::Record => arrays.push(Arc::new(texts(&records))),
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?)
    }
}
