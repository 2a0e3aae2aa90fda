//! ORC. orc-rust gives us its messages and two rare codecs, and the values are decoded and encoded here.
//!
//! orc-rust's own decoders reserve whatever a damaged length says, which ends the process, and take a damaged stream
//! of nulls for none. They cannot seek to a row group, and its encoders lack DECIMAL.

mod codec;
mod footer;
mod read;
mod schema;
mod write;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::{Fields, SchemaRef};
use async_trait::async_trait;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use object_store::ObjectMeta;
use orc_rust::proto::CompressionKind;
use skep_functions::Zone;
use skep_metastore::Encoding;

pub use self::footer::Footer;
use self::read::Rules;
use crate::columnar::calendar::instant_showing;
use crate::columnar::footers;
use crate::columnar::options::Options;
use crate::{Encoder, Format, Origin, Result, Scan, source};

/// A file starts with it, and its postscript repeats it.
const MAGIC: &str = "ORC";

/// The instant from which timestamps are counted, in microseconds: the start of 2015 in the writer's zone.
fn epoch(writer: Zone) -> i64 {
    instant_showing(writer, 1_420_070_400_000_000)
}

#[derive(Debug)]
struct Orc {
    options: Options,
    rules: Rules,
}

pub fn format(encoding: &Encoding, properties: &BTreeMap<String, String>, zone: Zone) -> Result<Arc<dyn Format>> {
    let options = Options::new(encoding, properties)?;
    let is_positional = options.flag("orc.force.positional.evolution") == Some(true);
    Ok(Arc::new(Orc { options, rules: Rules { zone, is_positional } }))
}

impl Orc {
    /// With the word by which Spark marks it in a file's name.
    fn compression(&self) -> Result<(CompressionKind, &'static str)> {
        let codecs = [
            ("none", (CompressionKind::None, "")),
            ("uncompressed", (CompressionKind::None, "")),
            ("zlib", (CompressionKind::Zlib, ".zlib")),
            ("snappy", (CompressionKind::Snappy, ".snappy")),
            ("zstd", (CompressionKind::Zstd, ".zstd")),
        ];
        // Hive 3 cannot read ZSTD, which Spark prefers.
        self.options.codec("orc.compress", "zlib", &codecs)
    }
}

#[async_trait]
impl Format for Orc {
    fn check_columns(&self, _: &Fields) -> Result<()> {
        Ok(())
    }

    fn has_names(&self) -> bool {
        !self.rules.is_positional
    }

    async fn infer_columns(&self, origin: &Origin, files: &[ObjectMeta]) -> Result<Fields> {
        footers::infer_columns::<Footer>(origin, files).await
    }

    async fn check_file(&self, origin: &Origin, file: &ObjectMeta) -> Result<()> {
        footers::read::<Footer>(origin, file).await.map(drop)
    }

    async fn source(&self, scan: Scan<'_>, files: &mut [PartitionedFile]) -> Result<Arc<dyn FileSource>> {
        footers::describe(&scan.origin, files, |file, footer| self.rules.describe(file, footer, &scan)).await?;
        Ok(source::source(self.rules, scan))
    }

    fn check_writable(&self, columns: &Fields) -> Result<()> {
        schema::for_writing(columns).and(self.compression()).map(drop)
    }

    fn extension(&self) -> String {
        format!("{}.orc", self.compression().map_or("", |(_, word)| word))
    }

    fn encoder(&self, schema: SchemaRef, output: Box<dyn Write + Send>) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(write::Writer::new(schema.fields(), self.compression()?.0, self.rules.zone, output)?))
    }
}
