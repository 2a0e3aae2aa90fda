//! What an executor is told about a load, and what it gives back for one stream.

use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result as EngineResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryPool;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_metastore::jobs::Remark;
use skep_warehouse::{Order, Receipt};
use tokio::sync::mpsc::Sender;

use crate::error::{Error, Result};
use crate::loads::conversion::Conversion;
use crate::loads::counts::{Counter, Counts};
use crate::loads::forms::{decode, encode};
use crate::loads::stream::Stream;

/// The job worker encodes it with a borrowed conversion.
#[derive(Serialize, Deserialize)]
pub struct Work<C = Conversion> {
    pub conversion: C,
    pub order: Order,
    pub kept_records: u64,
    pub memory_limit: usize,
}

/// A stream's first remarks in order, and then its end.
#[derive(Serialize, Deserialize)]
pub enum Output {
    Remark(Remark),
    End(Box<(Receipt, Counts)>),
}

impl Work {
    pub async fn carry_out(
        self,
        rows: SendableRecordBatchStream,
        memory: Arc<dyn MemoryPool>,
        outputs: Sender<EngineResult<RecordBatch>>,
    ) -> Result<()> {
        let (attempt, counter) = (self.order.attempt(memory).await?, Counter::new(self.kept_records));
        let outputs = &outputs;
        let send =
            |some: Vec<Output>| async move { outputs.send(Output::batch(&some)).await.map_err(|_| Error::Stopped) };
        let stager = attempt.stager(self.memory_limit);
        let stream = Stream { rows, conversion: &self.conversion, stager, counter: &counter };
        let staged = stream.stage(|remarks| send(remarks.into_iter().map(Output::Remark).collect())).await?;
        send(vec![Output::End(Box::new((attempt.receipt(staged), counter.counts())))]).await
    }
}

impl Output {
    pub fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("output", DataType::LargeBinary, false)]))
    }

    pub fn all_in(batch: &RecordBatch) -> EngineResult<Vec<Self>> {
        batch.column(0).as_binary::<i64>().iter().flatten().map(decode).collect()
    }

    fn batch(outputs: &[Self]) -> EngineResult<RecordBatch> {
        let encoded: Vec<_> = outputs.iter().map(encode).try_collect()?;
        Ok(RecordBatch::try_new(Self::schema(), vec![Arc::new(LargeBinaryArray::from_iter_values(encoded))])?)
    }
}
