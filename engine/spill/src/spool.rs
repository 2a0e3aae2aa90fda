//! Batches in a spill file, in pieces of about one size in bytes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use datafusion::common::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;

use crate::batches::{compact, rows_in, size, slices};

pub struct Spool {
    pub rows: usize,
    /// In memory.
    pub size: usize,
    pub largest_piece: usize,
    file: Arc<dyn SpillFile>,
    reader: SpillManager,
}

impl Spool {
    /// It can be read any number of times.
    pub fn read(&self) -> Result<SendableRecordBatchStream> {
        self.reader.read_spill_as_stream_unbuffered(Arc::clone(&self.file), None)
    }
}

pub struct Writer {
    spool: Spool,
    stream: StreamWriter<Box<dyn SpillWriter>>,
    piece_size: usize,
    metrics: SpillMetrics,
}

impl Writer {
    pub fn new(context: &TaskContext, schema: &SchemaRef, metrics: &SpillMetrics, piece_size: usize) -> Result<Self> {
        let file = context.runtime_env().disk_manager.create_tmp_file("spilling")?;
        let compression = context.session_config().spill_compression();
        let options = IpcWriteOptions::default().try_with_compression(compression.into())?;
        let stream = StreamWriter::try_new_with_options(file.open_writer()?, schema, options)?;
        let reader = SpillManager::new(context.runtime_env(), metrics.clone(), Arc::clone(schema));
        let spool = Spool { rows: 0, size: 0, largest_piece: 0, file, reader };
        Ok(Self { spool, stream, piece_size, metrics: metrics.clone() })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = rows_in(self.piece_size, batch.num_rows(), size(batch));
        let even_rows = batch.num_rows().div_ceil(batch.num_rows().div_ceil(rows).max(1)).max(1);
        for piece in slices(batch.clone(), even_rows) {
            let piece_size = size(&piece);
            self.spool.rows += piece.num_rows();
            self.spool.size += piece_size;
            self.spool.largest_piece = self.spool.largest_piece.max(piece_size);
            self.stream.write(&compact(piece)?)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Spool> {
        self.stream.into_inner()?.finish()?;
        self.metrics.spill_file_count.add(1);
        self.metrics.spilled_rows.add(self.spool.rows);
        self.metrics.spilled_bytes.add(self.spool.file.size().unwrap_or(0) as usize);
        Ok(self.spool)
    }
}
