//! A part of a text file as batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::FieldRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use skep_metastore::FileFormat;

use super::TextFormat;
use super::faults::{Faults, Mode};
use super::input::File;
use super::part::Part;
use super::records::Record;
use crate::columnar::evolution::{is_char, unpadded};
use crate::notices::WITHHELD;
use crate::source::{Decoder, Reading};
use crate::{Error, Result};

impl Decoder for TextFormat {
    fn name(&self) -> &'static str {
        match self.kind {
            FileFormat::Csv | FileFormat::HiveCsv => "csv",
            FileFormat::Json | FileFormat::HiveJson => "json",
            _ => "text",
        }
    }

    fn prunes(&self) -> bool {
        false
    }

    fn decode(self: Arc<Self>, reading: Reading) -> BoxStream<'static, Result<RecordBatch>> {
        let batches = |batches: Option<Batches>| stream::try_unfold(batches, Batches::next);
        stream::once(Batches::open(self, Arc::new(reading))).map_ok(batches).try_flatten().boxed()
    }
}

struct Batches {
    format: Arc<TextFormat>,
    reading: Arc<Reading>,
    part: Part,
    is_at_top: bool,
}

impl Batches {
    async fn open(format: Arc<TextFormat>, reading: Arc<Reading>) -> Result<Option<Self>> {
        let file = File::of_scan(&reading);
        let Some(share) = format.share_of(&file, &reading.range)? else { return Ok(None) };
        let is_at_top = share.start == 0;
        let part = Part::open(&format, file, share, reading.table.fields().clone()).await?;
        Ok(Some(Self { format, reading, part, is_at_top }))
    }

    async fn next(this: Option<Self>) -> Result<Option<(RecordBatch, Option<Self>)>> {
        let Some(mut this) = this else { return Ok(None) };
        let Some(records) = this.part.next_block(this.reading.batch_size).await? else { return Ok(None) };
        let mut faults = Faults::default();
        if std::mem::take(&mut this.is_at_top) {
            this.format.check_top(this.part.header(), &records, this.reading.table.fields(), &mut faults);
        }
        let batch = this.batch(&records, &mut faults)?;
        let failure = faults.failure(this.format.mode);
        if failure.is_some() && this.reading.notices.is_veiled() {
            return Err(Error::Invalid(format!("A file has a malformed record. It is {WITHHELD}")));
        }
        this.part.refuse(failure).await?;
        this.part.report(faults, &this.reading.notices).await?;
        Ok(Some((batch, Some(this))))
    }

    fn batch(&self, records: &[Record], faults: &mut Faults) -> Result<RecordBatch> {
        let Reading { table, columns: wanted, schema, .. } = &*self.reading;
        let TextFormat { syntax, mode, .. } = &*self.format;
        let columns = if *mode == Mode::Permissive {
            syntax.read(records, table.fields(), wanted, faults)?
        } else {
            // Whether a row is malformed must not depend on the columns that a query happens to want.
            let all = syntax.read(records, table.fields(), &Vec::from_iter(0..table.fields().len()), faults)?;
            wanted.iter().map(|position| Arc::clone(&all[*position])).collect()
        };
        let trimmed = |(values, field): (ArrayRef, &FieldRef)| {
            if is_char(field) { unpadded(values.as_string_view()) } else { values }
        };
        let columns = columns.into_iter().zip(schema.fields()).map(trimmed).collect();
        let rows = RecordBatchOptions::new().with_row_count(Some(faults.rows()));
        let batch = RecordBatch::try_new_with_options(Arc::clone(schema), columns, &rows)?;
        Ok(if *mode == Mode::DropMalformed { filter_record_batch(&batch, &faults.sound_rows())? } else { batch })
    }
}
