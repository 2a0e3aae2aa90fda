//! Parquet. DataFusion's scan reads it, with our footers in place of the files' own and our rules for columns.

mod adapter;
mod bounds;
mod cached;
mod footer;
mod int96;
mod reader;
mod schema;
mod source;
mod writer;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, SchemaRef};
use async_trait::async_trait;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::parquet::basic::Compression;
use object_store::ObjectMeta;
use skep_functions::{Zone, types};
use skep_metastore::Encoding;

pub use self::cached::through_cache;
pub use self::footer::Footer;
use crate::columnar::evolution::is_storable;
use crate::columnar::footers;
use crate::columnar::options::Options;
use crate::{Encoder, Error, Format, Origin, Result, Scan};

#[derive(Debug)]
struct Parquet {
    options: Options,
    zone: Zone,
}

pub fn format(encoding: &Encoding, properties: &BTreeMap<String, String>, zone: Zone) -> Result<Arc<dyn Format>> {
    Ok(Arc::new(Parquet { options: Options::new(encoding, properties)?, zone }))
}

impl Parquet {
    /// With the word by which Spark marks it in a file's name.
    fn compression(&self) -> Result<(Compression, &'static str)> {
        let codecs = [
            ("none", (Compression::UNCOMPRESSED, "")),
            ("uncompressed", (Compression::UNCOMPRESSED, "")),
            ("snappy", (Compression::SNAPPY, ".snappy")),
            ("gzip", (Compression::GZIP(Default::default()), ".gz")),
            ("zstd", (Compression::ZSTD(Default::default()), ".zstd")),
            ("lz4", (Compression::LZ4, ".lz4hadoop")),
            ("lz4_raw", (Compression::LZ4_RAW, ".lz4raw")),
            ("brotli", (Compression::BROTLI(Default::default()), ".br")),
        ];
        self.options.codec("parquet.compression", "snappy", &codecs)
    }
}

#[async_trait]
impl Format for Parquet {
    fn check_columns(&self, _: &Fields) -> Result<()> {
        Ok(())
    }

    fn has_names(&self) -> bool {
        true
    }

    async fn infer_columns(&self, origin: &Origin, files: &[ObjectMeta]) -> Result<Fields> {
        footers::infer_columns::<Footer>(origin, files).await
    }

    async fn check_file(&self, origin: &Origin, file: &ObjectMeta) -> Result<()> {
        footers::read::<Footer>(origin, file).await.map(drop)
    }

    async fn source(&self, scan: Scan<'_>, files: &mut [PartitionedFile]) -> Result<Arc<dyn FileSource>> {
        footers::describe(&scan.origin, files, |file, footer: &Footer| footer.describe(file, &scan)).await?;
        Ok(Arc::new(source::Source::new(scan, self.zone)))
    }

    fn check_writable(&self, columns: &Fields) -> Result<()> {
        let is_unfit = |inner: &DataType| match inner {
            DataType::Struct(fields) => fields.is_empty(),
            _ => !is_storable(inner) && !inner.is_null(),
        };
        if let Some(column) = columns.iter().find(|column| types::contains(column.data_type(), is_unfit)) {
            let (name, data_type) = (column.name(), types::name(column.data_type()));
            return Err(Error::Declaration(format!("Parquet cannot hold the column {name}, which is {data_type}")));
        }
        self.compression().map(drop)
    }

    fn extension(&self) -> String {
        format!("{}.parquet", self.compression().map_or("", |(_, word)| word))
    }

    fn encoder(&self, schema: SchemaRef, output: Box<dyn Write + Send>) -> Result<Box<dyn Encoder>> {
        // INT96 has no bounds to prune by, so a table has to ask for it.
        let uses_int96 = self.options.flag("hive.parquet.write.int64.timestamp") == Some(false);
        Ok(Box::new(writer::Writer::new(&schema, self.compression()?.0, uses_int96, output)?))
    }
}
