//! A Parquet or ORC file for a load, which may want any stretch of its rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::DataFusionError;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::ObjectMeta;
use skep_functions::{Zone, types};
use skep_metastore::{Encoding, FileFormat};

use super::evolution::{is_storable, plain};
use super::footers::{self, Footer};
use crate::load::{LoadFile, Rows, Share};
use crate::{Error, Format, Origin, Result, Scan, orc, parquet};

/// Narrows a file to some of its rows, and says how many unwanted ones will still come before them.
pub type Selector = Box<dyn Fn(PartitionedFile, &Range<u64>) -> (PartitionedFile, u64) + Send + Sync>;

pub struct ColumnarFile {
    format: Arc<dyn Format>,
    origin: Origin,
    file: ObjectMeta,
    columns: Fields,
    rows: u64,
    selector: Selector,
}

impl ColumnarFile {
    pub async fn parquet(origin: Origin, file: ObjectMeta, zone: Zone) -> Result<Self> {
        Self::open::<parquet::Footer>(FileFormat::Parquet, origin, file, zone).await
    }

    pub async fn orc(origin: Origin, file: ObjectMeta, zone: Zone) -> Result<Self> {
        Self::open::<orc::Footer>(FileFormat::Orc, origin, file, zone).await
    }

    async fn open<F: Footer>(format: FileFormat, origin: Origin, file: ObjectMeta, zone: Zone) -> Result<Self> {
        let footer = footers::read::<F>(&origin, &file).await?;
        let format = crate::format(&Encoding { format, options: Default::default() }, &Default::default(), zone)?;
        let columns = types::fields(footer.columns().iter().map(|field| (field.name(), plain(field.data_type()))));
        Ok(Self { format, origin, file, columns, rows: footer.rows(), selector: footer.selector() })
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Fails unless a query can hold the values of a column.
    pub fn check_column(&self, position: usize) -> Result<()> {
        let column = &self.columns[position];
        if !types::contains(column.data_type(), |inner| !is_storable(inner) && !inner.is_null()) {
            return Ok(());
        }
        let (name, file, found) = (column.name(), self.origin.name_of(&self.file), types::name(column.data_type()));
        Err(Error::Invalid(format!("The field {name} of {file} is {found}, which cannot be read. Leave it out")))
    }

    /// The row that is as far into the file as a byte is.
    fn row_at(&self, byte: u64) -> u64 {
        (u128::from(self.rows) * u128::from(byte) / u128::from(self.file.size.max(1))) as u64
    }

    /// Older writers do not mark their strings. A scan would replace what is not UTF-8, so they are read as bytes.
    fn is_text_in_bytes(&self, position: usize, wanted: &DataType) -> bool {
        *self.columns[position].data_type() == DataType::Binary && wanted.is_string()
    }

    /// `first` is the number of the first value's row.
    fn as_wanted(&self, values: &ArrayRef, (position, to): &(usize, DataType), first: u64) -> Result<ArrayRef> {
        if !self.is_text_in_bytes(*position, to) {
            return Ok(Arc::clone(values));
        }
        let is_bad = |bytes: Option<&[u8]>| bytes.is_some_and(|bytes| str::from_utf8(bytes).is_err());
        let Some(bad) = values.as_binary::<i32>().iter().position(is_bad) else { return Ok(cast(values, to)?) };
        let (file, row, name) = (self.origin.name_of(&self.file), first + bad as u64, self.columns[*position].name());
        Err(Error::Invalid(format!("{file}, row {row}: the field {name} is not UTF-8. SET can load it with hex()")))
    }

    /// With the number of rows to drop from their start. More may follow the wanted ones, too.
    async fn batches(
        &self,
        share: &Share,
        rows: &Range<u64>,
    ) -> Result<(BoxStream<'static, Result<RecordBatch>>, u64)> {
        let mut fields: Vec<Field> = self.columns.iter().map(|field| field.as_ref().clone()).collect();
        for (position, data_type) in share.columns.iter().filter(|(at, to)| !self.is_text_in_bytes(*at, to)) {
            fields[*position].set_data_type(data_type.clone());
        }
        let projection: Vec<_> = share.columns.iter().map(|(position, _)| *position).collect();
        let schema = TableSchema::builder(Arc::new(Schema::new(fields))).build();
        let scan = Scan { origin: self.origin.clone(), schema, projection: Some(&projection), notices: Arc::default() };
        let mut files = [PartitionedFile::new_from_meta(self.file.clone())];
        let source = self.format.source(scan, &mut files).await?;

        let config = FileScanConfigBuilder::new(self.origin.url.clone(), source);
        let config = config.with_projection_indices(Some(projection))?.build();
        let source = config.file_source().with_batch_size(share.batch_size);
        let [file] = files;
        let (file, unwanted) = (self.selector)(file, rows);
        let batches = source.create_file_opener(Arc::clone(&self.origin.store), &config, 0)?.open(file)?.await?;
        Ok((batches.map_err(ours).boxed(), unwanted))
    }
}

impl LoadFile for ColumnarFile {
    fn columns(&self) -> &Fields {
        &self.columns
    }

    fn is_splittable(&self) -> bool {
        true
    }

    fn read(self: Arc<Self>, share: Share) -> BoxStream<'static, Result<Rows>> {
        let wanted = self.row_at(share.bytes.start)..self.row_at(share.bytes.end);
        if wanted.is_empty() {
            return stream::empty().boxed();
        }
        let opened = async move {
            let (batches, unwanted) = self.batches(&share, &wanted).await?;
            let next = wanted.start - unwanted;
            Ok(stream::try_unfold(Cursor { file: self, share, batches, wanted, next }, Cursor::next))
        };
        opened.try_flatten_stream().boxed()
    }
}

struct Cursor {
    file: Arc<ColumnarFile>,
    share: Share,
    batches: BoxStream<'static, Result<RecordBatch>>,
    wanted: Range<u64>,
    /// The first row of the next batch.
    next: u64,
}

impl Cursor {
    async fn next(mut self) -> Result<Option<(Rows, Self)>> {
        while self.next < self.wanted.end {
            let ColumnarFile { origin, file, rows, .. } = &*self.file;
            let Some(batch) = self.batches.try_next().await? else {
                let name = origin.name_of(file);
                return Err(Error::Invalid(format!("{name} is damaged: it has fewer rows than its footer says")));
            };
            let first = self.next;
            self.next += batch.num_rows() as u64;
            let (start, end) = (first.max(self.wanted.start), self.next.min(self.wanted.end));
            if start < end {
                let batch = batch.slice((start - first) as usize, (end - start) as usize);
                let columns = batch.columns().iter().zip(&self.share.columns);
                let columns = columns.map(|(values, wanted)| self.file.as_wanted(values, wanted, start + 1));
                let columns = columns.collect::<Result<_>>()?;
                let lines = Int64Array::from_iter_values((start..end).map(|row| row as i64 + 1));
                let progress = ((end - self.wanted.start) as f64 / *rows as f64 * file.size as f64) as u64;
                return Ok(Some((Rows { columns, lines, faults: None, records: None, progress }, self)));
            }
        }
        Ok(None)
    }
}

/// A scan wraps the errors of this crate.
fn ours(error: DataFusionError) -> Error {
    match error {
        DataFusionError::External(cause) => {
            cause.downcast().map_or_else(|other| DataFusionError::External(other).into(), |ours| *ours)
        }
        other => other.into(),
    }
}
