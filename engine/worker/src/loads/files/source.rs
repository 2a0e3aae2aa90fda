//! Opens each file in its format.

use std::sync::Arc;

use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use skep_dialect::load::{Files, Format};
use skep_formats::Origin;
use skep_formats::load::{ColumnarFile, Csv, CsvFile, CsvOptions, LoadFile};
use skep_functions::Zone;

use super::binding::Listing;
use crate::error::{Error, Result};

const FOOTERS_AT_ONCE: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Found {
    /// Its place among all the files that matched.
    pub number: i32,
    pub path: String,
    pub store_url: String,
    #[serde(with = "crate::loads::forms::object")]
    pub object: ObjectMeta,
}

pub struct Source {
    pub found: Found,
    pub reader: Reader,
}

pub enum Reader {
    Csv(Arc<CsvFile>),
    Columnar(Arc<ColumnarFile>),
}

impl Source {
    pub fn file(&self) -> Arc<dyn LoadFile> {
        match &self.reader {
            Reader::Csv(file) => Arc::clone(file) as _,
            Reader::Columnar(file) => Arc::clone(file) as _,
        }
    }
}

/// It leaves out Parquet and ORC files with no rows, which Hive writes with no columns or no bytes.
pub async fn open(
    found: Vec<(Found, Arc<dyn ObjectStore>)>,
    files: &Files,
    listing: &Listing<'_>,
    zone: Zone,
) -> Result<Vec<Source>> {
    // Footers from a load's own endpoint must not get into the cache that queries trust.
    let runtime = &Arc::new(RuntimeEnv::default());
    let csv = &Arc::new(Csv::new(&csv_options(files), listing.csv_columns())?);
    let open = async |(found, store): (Found, Arc<dyn ObjectStore>)| {
        let Found { path, store_url, object, .. } = &found;
        let origin = Origin { store, url: ObjectStoreUrl::parse(store_url)?, runtime: Arc::clone(runtime) };
        let format = files.format.unwrap_or_else(|| format_of(path));
        check_options(files, format, path)?;
        let file = match format {
            Format::Csv => {
                let file = CsvFile::new(Arc::clone(csv), &origin, object, path)?;
                return Ok(Some(Source { found, reader: Reader::Csv(Arc::new(file)) }));
            }
            _ if object.size == 0 => return Ok(None),
            Format::Parquet => ColumnarFile::parquet(origin, object.clone(), zone).await?,
            Format::Orc => ColumnarFile::orc(origin, object.clone(), zone).await?,
        };
        Result::Ok((!file.is_empty()).then(|| Source { found, reader: Reader::Columnar(Arc::new(file)) }))
    };
    let all: Vec<_> = found.into_iter().map(open).collect();
    let sources: Vec<_> = stream::iter(all).buffered(FOOTERS_AT_ONCE).try_collect().await?;
    Ok(sources.into_iter().flatten().collect())
}

fn format_of(path: &str) -> Format {
    match path.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).as_deref() {
        Some("parquet" | "parq") => Format::Parquet,
        Some("orc") => Format::Orc,
        _ => Format::Csv,
    }
}

fn csv_options(files: &Files) -> CsvOptions<'_> {
    CsvOptions {
        separator: files.column_separator.as_deref(),
        terminator: files.row_separator.as_deref(),
        enclose: files.enclose.as_deref(),
        escape: files.escape.as_deref(),
        skip_header: files.skip_header.unwrap_or(0),
        trim_space: files.trim_space,
    }
}

/// CSV's other options only say how fields are cut, and scripts for StarRocks give them with every format.
fn check_options(files: &Files, format: Format, path: &str) -> Result<()> {
    let option = match (files.skip_header, files.trim_space) {
        _ if format == Format::Csv => return Ok(()),
        (Some(1..), _) => "skip_header",
        (_, Some(true)) => "trim_space",
        _ => return Ok(()),
    };
    Err(Error::Invalid(format!("{option} is only for CSV, which {path} is not")))
}
