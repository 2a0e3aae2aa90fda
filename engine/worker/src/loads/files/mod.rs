//! The rows of a load's `DATA INFILE`: which files, in which format, and which of their fields are which columns.

mod binding;
mod source;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::datatypes::{DataType, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_dialect::HiveType;
use skep_dialect::load::{Files, ORIGIN};
use skep_formats::load::{Input, LoadTable, Supply};
use skep_functions::types::{STRING, fields};
use skep_metastore::partition_values;
use skep_store::Login;

use self::binding::Listing;
use crate::error::{Error, Result};
use crate::run::Run;

pub struct OpenFiles {
    /// The listed columns, the path columns, and then those of [`ORIGIN`]. Each stream of its scan is a stretch of the
    /// rows in order, and an earlier stream has earlier rows.
    pub rows: Arc<dyn TableProvider>,
    /// In order.
    pub paths: Vec<String>,
    pub size: u64,
    /// It rises to `size` as the rows are read.
    pub bytes_read: Arc<AtomicU64>,
}

impl Run {
    /// `target` is the table's columns, and `broker` the properties that may say how to reach S3.
    pub async fn open_files(
        &self,
        files: &Files,
        target: &[(String, HiveType)],
        broker: &BTreeMap<String, String>,
    ) -> Result<OpenFiles> {
        let login = Arc::new(Login::new(broker)?);
        let opened = self.operation.unless_stopped(self.open_files_as(files, target, &login)).await?;
        opened.map_err(|error| without_secrets(error, &login))
    }

    async fn open_files_as(
        &self,
        files: &Files,
        target: &[(String, HiveType)],
        login: &Arc<Login>,
    ) -> Result<OpenFiles> {
        let (listing, zone) = (Listing::new(files, target)?, self.zone()?);
        let found = self.engine.storage.stores.glob(&files.paths, login).await?;
        self.check_matches(found.values().map(|found| &found.place)).await?;
        let (paths, size) = (found.keys().cloned().collect(), found.values().map(|it| it.object.size).sum::<u64>());
        let sources = source::open(found, files, &listing, zone).await?;
        let (columns, supplies) = listing.bind(&sources)?;

        let input = |(source, mut supplies): (source::Source, Vec<Supply>)| {
            for column in &files.path_columns {
                supplies.push(Supply::Constant(ScalarValue::Utf8View(path_value(&source.path, column)?)));
            }
            supplies.extend([Supply::Constant(source.number.into()), Supply::Line, Supply::Fault, Supply::Record]);
            Ok(Input { file: source.file(), size: source.size, supplies })
        };
        let inputs: Arc<[Input]> = sources.into_iter().zip(supplies).map(input).collect::<Result<_>>()?;
        let from_path = files.path_columns.iter().map(|name| (name.clone(), STRING));
        let origin = ORIGIN.map(String::from).into_iter().zip([DataType::Int32, DataType::Int64, STRING, STRING]);
        let schema = Arc::new(Schema::new(fields(columns.into_iter().chain(from_path).chain(origin))));

        let bytes_read = Arc::new(AtomicU64::new(size - inputs.iter().map(|input| input.size).sum::<u64>()));
        let login = Arc::clone(login);
        let report = Arc::new(move |error: skep_formats::Error| without_secrets(error.into(), &login).into());
        let rows = Arc::new(LoadTable { schema, inputs, zone, bytes_read: Arc::clone(&bytes_read), report });
        Ok(OpenFiles { rows, paths, size, bytes_read })
    }
}

/// From the folder `column=value` that is nearest to the file.
fn path_value(path: &str, column: &str) -> Result<Option<String>> {
    let folders = || path.rsplit('/').skip(1).flat_map(partition_values);
    let found = folders().find(|(name, _)| *name == column.to_lowercase());
    found.map(|(_, value)| value).ok_or_else(|| {
        let names = folders().map(|(name, _)| name).join(", ");
        let others = if names.is_empty() { names } else { format!(". Its folders give {names}") };
        Error::Invalid(format!("COLUMNS FROM PATH names {column}, but {path} is in no folder {column}=value{others}"))
    })
}

fn without_secrets(error: Error, login: &Login) -> Error {
    let cause = error.cause();
    let masked = login.without_secrets(&cause);
    if masked == cause { error } else { Error::Invalid(masked) }
}
