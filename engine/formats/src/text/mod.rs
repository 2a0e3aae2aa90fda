//! The formats that hold a row on each line: Hive's delimited text, CSV and JSON lines.
//!
//! They share the way from a file to its records (`input`, `records`, `part`), the spelling of single values, and the
//! report of faults. What a record means is the business of each format's [`Syntax`].

mod charset;
mod compression;
mod csv;
mod decoder;
mod delimited;
mod encoder;
mod ends;
mod faults;
mod header;
mod input;
mod json;
pub mod load;
mod nested;
mod options;
mod part;
mod records;
mod spelling;

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use async_trait::async_trait;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use object_store::ObjectMeta;
use skep_functions::{Zone, types};
use skep_metastore::{Encoding, FileFormat};

use self::compression::Codec;
use self::encoder::TextEncoder;
use self::faults::{Faults, Mode};
use self::header::Margins;
use self::input::File;
use self::options::Options;
use self::part::Part;
use self::records::{Framing, Record};
use crate::{Encoder, Error, Format, Origin, Result, Scan};

#[derive(Debug, Clone)]
struct TextFormat {
    kind: FileFormat,
    syntax: Arc<dyn Syntax>,
    margins: Margins,
    mode: Mode,
    /// For new files. The name of a file says how it is read.
    codec: Option<Codec>,
    line_end: &'static str,
}

pub fn format(encoding: &Encoding, properties: &BTreeMap<String, String>, zone: Zone) -> Result<Arc<dyn Format>> {
    let (kind, options) = (encoding.format, &Options::new(encoding, properties));
    let format = TextFormat {
        kind,
        syntax: match kind {
            FileFormat::HiveCsv => Arc::new(csv::Csv::of_hive(options, zone)?),
            FileFormat::Csv => Arc::new(csv::Csv::of_spark(options, zone)?),
            FileFormat::HiveJson | FileFormat::Json => Arc::new(json::JsonLines::new(options, zone)?),
            _ => Arc::new(delimited::Delimited::new(options, zone)?),
        },
        margins: Margins::new(kind, options)?,
        mode: Mode::new(options)?,
        codec: Codec::declared(options)?,
        line_end: records::line_end(options)?,
    };
    options.refuse_others()?;
    Ok(Arc::new(format))
}

/// How one format spells a row.
trait Syntax: fmt::Debug + Send + Sync {
    fn framing(&self) -> Framing<'_>;

    /// Why no column can be of this type.
    fn objection_to(&self, data_type: &DataType) -> Option<&'static str>;

    /// Whether a record is no row of a table that has `width` columns, as a comment is not.
    fn skips(&self, record: &[u8], width: usize) -> bool;

    /// What a record says if it is read as a header. `None` in a format that has no headers.
    fn labels(&self, record: &[u8]) -> Option<Vec<String>>;

    /// The `wanted` columns of `table`. It begins each row in `faults`, and tells it all that is wrong with the row.
    fn read(&self, records: &[Record], table: &Fields, wanted: &[usize], faults: &mut Faults) -> Result<Vec<ArrayRef>>;

    fn writer<'a>(&'a self, batch: &RecordBatch) -> Result<RowWriter<'a>>;

    /// `None` if the columns must be declared.
    fn survey(&self) -> Option<Box<dyn Survey + '_>>;
}

/// Appends one row of a batch, with no line end.
type RowWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

/// Works out the columns of a table that declares none.
trait Survey: Send {
    fn see(&mut self, header: Option<&Record>, records: &[Record], faults: &mut Faults) -> Result<()>;

    /// Whether no further record could change the columns.
    fn is_complete(&self) -> bool;

    fn columns(&self) -> Fields;
}

#[async_trait]
impl Format for TextFormat {
    fn check_columns(&self, columns: &Fields) -> Result<()> {
        for column in columns {
            let (name, data_type) = (column.name(), column.data_type());
            let objection = if name == "_corrupt_record" && matches!(self.kind, FileFormat::Csv | FileFormat::Json) {
                Some("Spark's column for malformed records is not supported. The log counts them")
            } else if types::contains(data_type, |inner| inner.is_null() || types::is_interval(inner)) {
                Some("text files do not hold that type")
            } else {
                self.syntax.objection_to(data_type)
            };
            if let Some(objection) = objection {
                let type_name = types::name(data_type);
                return Err(Error::Declaration(format!("Column '{name}' is {type_name:.100}, but {objection}")));
            }
        }
        Ok(())
    }

    fn has_names(&self) -> bool {
        matches!(self.kind, FileFormat::HiveJson | FileFormat::Json)
    }

    async fn infer_columns(&self, origin: &Origin, files: &[ObjectMeta]) -> Result<Fields> {
        const BLOCK_ROWS: usize = 8192;
        let must_declare = |why| Error::Declaration(format!("{why}. Declare the table's columns"));
        let mut survey = self.syntax.survey().ok_or_else(|| must_declare("Hive's text files do not give columns"))?;
        for file in files {
            let mut part = Part::open(self, File::new(origin, file), 0..u64::MAX, Fields::empty()).await?;
            while !survey.is_complete()
                && let Some(records) = part.next_block(BLOCK_ROWS).await?
            {
                let mut faults = Faults::default();
                survey.see(part.header(), &records, &mut faults)?;
                part.refuse(faults.failure(self.mode)).await?;
            }
            if survey.is_complete() {
                break;
            }
        }
        let columns = survey.columns();
        if columns.is_empty() { Err(must_declare("The files hold nothing that shows columns")) } else { Ok(columns) }
    }

    async fn check_file(&self, origin: &Origin, file: &ObjectMeta) -> Result<()> {
        File::new(origin, file).check().await
    }

    async fn source(&self, scan: Scan<'_>, _: &mut [PartitionedFile]) -> Result<Arc<dyn FileSource>> {
        self.check_columns(scan.schema.file_schema().fields())?;
        Ok(crate::source::source(self.clone(), scan))
    }

    fn check_writable(&self, columns: &Fields) -> Result<()> {
        match columns.iter().find(|column| *column.data_type() == types::BINARY) {
            Some(column) if self.kind == FileFormat::Csv => Err(Error::Declaration(format!(
                "Column '{}' is binary, which Spark's CSV has no way to write. Make it a string, with base64()",
                column.name()
            ))),
            _ => self.check_columns(columns),
        }
    }

    fn extension(&self) -> String {
        let own = match self.kind {
            FileFormat::Csv | FileFormat::HiveCsv => ".csv",
            FileFormat::Json | FileFormat::HiveJson => ".json",
            _ => ".txt",
        };
        format!("{own}{}", self.codec.map_or("", Codec::extension))
    }

    fn encoder(&self, schema: SchemaRef, output: Box<dyn Write + Send>) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(TextEncoder::new(self.clone(), schema.fields(), output)?))
    }
}

/// For a value that would be read back as another. `cause` ends with what to do.
fn unwritable(column: &str, value: &[u8], cause: impl fmt::Display) -> Error {
    Error::Invalid(format!("Cannot write {} to column '{column}': {cause}", faults::shown(value)))
}
