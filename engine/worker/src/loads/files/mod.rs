//! The rows of a load's `DATA INFILE`: which files, in which format, and which of their fields are which columns.

mod binding;
mod source;
mod stretches;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_dialect::HiveType;
use skep_dialect::load::{Files, ORIGIN};
use skep_formats::load::{Input, LoadTable, Supply};
use skep_functions::Zone;
use skep_functions::types::{STRING, fields};
use skep_hive::column_type;
use skep_metastore::{Column, partition_values};
use skep_store::{Address, Login, Match};

use self::binding::Listing;
use self::source::{Found, Source};
pub use self::stretches::FileKind;
use crate::error::{Error, Result};
use crate::run::Run;

pub struct OpenFiles {
    /// The listed columns, the path columns, and then those of [`ORIGIN`]. Each stream of its scan is a stretch of the
    /// rows in order, and an earlier stream has earlier rows. Its `bytes_read` rises to `size`.
    pub rows: LoadTable,
    /// In order.
    pub paths: Vec<String>,
    pub size: u64,
    clauses: Clauses,
    /// One for each input of `rows`.
    sources: Vec<Source>,
    /// Some place in each store that the files are in, by the store's URL.
    stores: BTreeMap<String, Address>,
}

/// How the statement has its files read. It has no `Debug`, as it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
struct Clauses {
    files: Files,
    /// The table's columns.
    target: Vec<Column>,
    login: Login,
    zone: Zone,
}

impl Run {
    /// `target` is the table's columns, and `broker` the properties that may say how to reach S3.
    pub async fn open_files(
        &self,
        files: &Files,
        target: &[Column],
        broker: &BTreeMap<String, String>,
    ) -> Result<OpenFiles> {
        let login = Login::new(broker)?;
        let (files, target) = (files.clone(), target.to_vec());
        let opening = self.open_files_as(Clauses { files, target, login: login.clone(), zone: self.zone()? });
        self.operation.unless_stopped(opening).await?.map_err(|error| without_secrets(error, &login))
    }

    async fn open_files_as(&self, clauses: Clauses) -> Result<OpenFiles> {
        let (files, types) = (&clauses.files, clauses.types()?);
        let listing = Listing::new(files, &types)?;
        let found = self.engine.storage.stores.glob(&files.paths, &clauses.login).await?;
        self.check_matches(found.values().map(|found| &found.place)).await?;
        let (paths, size) = (found.keys().cloned().collect(), found.values().map(|it| it.object.size).sum::<u64>());
        let mut stores = BTreeMap::new();
        let found = (0..).zip(found).map(|(number, (path, Match { place, object }))| {
            let (url, store) = place.store();
            stores.entry(url.to_owned()).or_insert_with(|| place.address());
            (Found { number, path, store_url: url.into(), object }, store)
        });
        let sources = source::open(found.collect(), files, &listing, clauses.zone).await?;

        let from_path = files.path_columns.iter().map(|name| (name.clone(), STRING));
        let origin = ORIGIN.map(String::from).into_iter().zip([DataType::Int32, DataType::Int64, STRING, STRING]);
        let schema = Schema::new(fields(listing.columns(&sources)?.into_iter().chain(from_path).chain(origin)));
        let rows = clauses.table(Arc::new(schema), &listing, &sources)?;
        rows.bytes_read.store(size - rows.inputs.iter().map(|input| input.size).sum::<u64>(), Relaxed);
        Ok(OpenFiles { rows, paths, size, clauses, sources, stores })
    }
}

impl Clauses {
    fn types(&self) -> Result<Vec<(String, HiveType)>> {
        self.target.iter().map(|column| Ok((column.name.clone(), column_type(column)?))).collect()
    }

    /// `schema` suits all of the load's files, of which `sources` may be only some.
    fn table(&self, schema: SchemaRef, listing: &Listing, sources: &[Source]) -> Result<LoadTable> {
        let input = |source: &Source| {
            let (Found { number, path, object, .. }, mut supplies) =
                (&source.found, listing.supplies(source, schema.fields())?);
            for column in &self.files.path_columns {
                supplies.push(Supply::Constant(ScalarValue::Utf8View(path_value(path, column)?)));
            }
            supplies.extend([Supply::Constant((*number).into()), Supply::Line, Supply::Fault, Supply::Record]);
            Ok(Input { file: source.file(), size: object.size, supplies })
        };
        let (inputs, login) = (sources.iter().map(input).collect::<Result<_>>()?, self.login.clone());
        let report = Arc::new(move |error: skep_formats::Error| without_secrets(error.into(), &login).into());
        Ok(LoadTable { schema, inputs, zone: self.zone, bytes_read: Arc::default(), report })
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
