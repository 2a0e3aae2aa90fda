//! Reads and writes Parquet, ORC, delimited text, CSV and JSON lines, as Hive and Spark do.
//!
//! This crate knows files and their columns, and nothing of tables' folders or of catalogs.

mod columnar;
pub mod load;
mod notices;
mod orc;
mod parquet;
mod source;
mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields, SchemaRef};
use arrow::error::ArrowError;
use async_trait::async_trait;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use skep_functions::Zone;
use skep_metastore::{Encoding, FileFormat};

pub use columnar::evolution::is_readable;
pub use columnar::footers::sweep_footers;
pub use notices::{Counted, Notices};
pub use parquet::through_cache;

/// The key of a field's metadata that holds the column's earlier names, oldest first, as a JSON list.
const FORMER_NAMES: &str = "skep.former_names";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An option, or a column's type, that the format does not have.
    #[error("{0}")]
    Declaration(String),
    /// A file that is damaged or does not fit the columns, or a value that the format cannot hold.
    #[error("{0}")]
    Invalid(String),
    #[error("{0} was removed or replaced while the statement read it. Run the statement again")]
    Vanished(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Engine(#[from] DataFusionError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// A format with its options. `properties` are the table's, among which Hive keeps some options, such as
/// `skip.header.line.count` and `orc.compress`. `zone` is the session's.
pub fn format(encoding: &Encoding, properties: &BTreeMap<String, String>, zone: Zone) -> Result<Arc<dyn Format>> {
    match encoding.format {
        FileFormat::Parquet => parquet::format(encoding, properties, zone),
        FileFormat::Orc => orc::format(encoding, properties, zone),
        FileFormat::Text | FileFormat::HiveCsv | FileFormat::HiveJson | FileFormat::Csv | FileFormat::Json => {
            text::format(encoding, properties, zone)
        }
    }
}

#[async_trait]
pub trait Format: fmt::Debug + Send + Sync {
    /// Fails if a table of this format cannot have these columns.
    fn check_columns(&self, columns: &Fields) -> Result<()>;

    /// Whether a file's columns are matched to a table's by name, and not by position.
    fn has_names(&self) -> bool;

    /// The columns of a table that declares none, with names in lower case. There is at least one file.
    async fn infer_columns(&self, origin: &Origin, files: &[ObjectMeta]) -> Result<Fields>;

    /// Fails if a file is plainly not of this format. It reads no more than the file's head or footer.
    async fn check_file(&self, origin: &Origin, file: &ObjectMeta) -> Result<()>;

    /// How to read the files. It also gives each its statistics, if the format keeps any.
    async fn source(&self, scan: Scan<'_>, files: &mut [PartitionedFile]) -> Result<Arc<dyn FileSource>>;

    /// Fails if these columns cannot be written. It is asked before any file is made.
    fn check_writable(&self, columns: &Fields) -> Result<()>;

    /// The end of a new file's name, such as `.snappy.parquet`.
    fn extension(&self) -> String;

    /// The batches will have exactly `schema`, whose strings are `Utf8`.
    fn encoder(&self, schema: SchemaRef, output: Box<dyn Write + Send>) -> Result<Box<dyn Encoder>>;
}

/// Writes one file.
pub trait Encoder: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Writes out the rows that are held in memory.
    fn flush(&mut self) -> Result<()>;

    fn memory_size(&self) -> usize;

    /// Ends the file, and flushes the output.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// The store that some files are in.
#[derive(Debug, Clone)]
pub struct Origin {
    pub store: Arc<dyn ObjectStore>,
    /// `file:///`, `s3://bucket/` or `hdfs://host:port/`
    pub url: ObjectStoreUrl,
    /// For its cache of footers.
    pub runtime: Arc<RuntimeEnv>,
}

impl Origin {
    /// A file as users know it, for messages.
    pub fn name_of(&self, file: &ObjectMeta) -> String {
        format!("{}{}", self.url.as_str().trim_start_matches("file://"), file.location)
    }

    /// Fails unless a file is still the one that was listed.
    pub async fn require_unchanged(&self, listed: &ObjectMeta) -> Result<()> {
        match self.store.head(&listed.location).await {
            Ok(now) if is_same_file(listed, &now) => Ok(()),
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Err(Error::Vanished(self.name_of(listed))),
            Err(error) => Err(io::Error::other(format!("Cannot read {}: {error}", self.name_of(listed))).into()),
        }
    }
}

fn is_same_file(listed: &ObjectMeta, now: &ObjectMeta) -> bool {
    let (then, time) = (listed.last_modified, now.last_modified);
    let is_same_version = match listed.e_tag.as_ref().zip(now.e_tag.as_ref()) {
        Some((listed, now)) => listed.trim_matches('"') == now.trim_matches('"'),
        // S3 lists times to the millisecond, but gives one file's to the second.
        None => then == time || (then.timestamp() == time.timestamp() && time.timestamp_subsec_nanos() == 0),
    };
    listed.size == now.size && is_same_version
}

/// What a query wants of some files.
pub struct Scan<'a> {
    pub origin: Origin,
    /// The table's columns. A string is `Utf8View` at the top, and `Utf8` inside a nested type.
    pub schema: TableSchema,
    /// Positions in the table's schema, in which partition columns come last. `None` is all.
    pub projection: Option<&'a [usize]>,
    pub notices: Arc<Notices>,
}

/// Has a column that was renamed read from older files under its earlier names.
pub fn with_former_names(mut field: Field, names: &[String]) -> Field {
    if !names.is_empty() {
        field.metadata_mut().insert(FORMER_NAMES.into(), serde_json::Value::from(names).to_string());
    }
    field
}

/// The names under which a file may hold a column, oldest first: in an old file, a later one may be a dropped column's.
fn names_of(field: &Field) -> Vec<String> {
    let former = field.metadata().get(FORMER_NAMES).and_then(|json| serde_json::from_str::<Vec<String>>(json).ok());
    former.into_iter().flatten().chain([field.name().clone()]).collect()
}
