//! Hive tables: plain files in `key=value` folders, which Spark and Hive can read too.
//!
//! A write is staged in a hidden folder, committed in the catalog together with the moves and removals that publish
//! it, and then carried out. A reader finishes any committed work first, and skips files that are newer than its
//! snapshot. If files were removed since its snapshot, it starts again.

mod change;
mod discovery;
mod edit;
mod intents;
mod inventory;
mod keys;
mod layout;
mod link;
mod partitions;
mod portable;
mod scan;
mod staging;
mod table;
mod write;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use skep_dialect::HiveType;
use skep_formats::Origin;
use skep_metastore::{Column, Metastore, TableName};
use skep_store::{Place, Stores};

pub use change::{Change, Replace};
pub use discovery::Found;
pub use edit::Edit;
use intents::Owner;
pub use keys::Test;
pub use layout::{database_location, kept_location, managed_location};
pub use partitions::Part;
pub use portable::{PortableScan, Wanted};
pub use staging::Staged;
pub use table::{Environment, HiveTable, Home};
pub use write::Write;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The files, or the values to write, do not fit the table.
    #[error("{0}")]
    Invalid(String),
    /// The statement does not fit the table or its partitions.
    #[error("{0}")]
    Refused(String),
    #[error("Files of {0} were replaced while the statement read them. Run it again")]
    Rewritten(TableName),
    #[error(transparent)]
    Store(#[from] skep_store::Error),
    #[error(transparent)]
    Format(#[from] skep_formats::Error),
    #[error(transparent)]
    Attached(#[from] skep_hms::Error),
    #[error(transparent)]
    Dialect(#[from] skep_dialect::Error),
    #[error(transparent)]
    Catalog(#[from] skep_metastore::Error),
    #[error(transparent)]
    Engine(#[from] DataFusionError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// One process's access to Hive tables.
#[derive(Debug)]
pub struct Storage {
    pub metastore: Metastore,
    pub stores: Arc<Stores>,
    /// The attached Hive Metastores, by their catalogs' names.
    pub catalogs: BTreeMap<String, skep_hms::Client>,
    /// The clients of the resources that have been read, each with its addresses.
    resources: Mutex<BTreeMap<String, (String, Arc<skep_hms::Client>)>>,
    runtime: Arc<RuntimeEnv>,
    owner: Owner,
}

impl Storage {
    /// `runtime` is given the folder for this process's temporary files.
    pub fn open(
        metastore: Metastore,
        stores: Arc<Stores>,
        catalogs: &BTreeMap<String, String>,
        runtime: impl FnOnce(&std::path::Path) -> datafusion::common::Result<Arc<RuntimeEnv>>,
    ) -> Result<Self> {
        let attach = |(name, addresses): (&String, &String)| (name.clone(), skep_hms::Client::new(name, addresses));
        let owner = Owner::claim(stores.data_dir())?;
        let runtime = runtime(&stores.data_dir().join(&owner.scratch.folder))?;
        let catalogs = catalogs.iter().map(attach).collect();
        Ok(Self { metastore, stores, catalogs, resources: Mutex::default(), runtime, owner })
    }

    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        Arc::clone(&self.runtime)
    }

    /// For `catalog.database`, the catalog's client and the database's own name.
    pub fn attached<'a>(&self, database: &'a str) -> Result<Option<(&skep_hms::Client, &'a str)>> {
        let Some((catalog, database)) = database.split_once('.') else { return Ok(None) };
        let unknown = || Error::Refused(format!("Catalog not found: {catalog}. SHOW CATALOGS lists them"));
        Ok(Some((self.catalogs.get(catalog).ok_or_else(unknown)?, database)))
    }

    /// A resource keeps its client, and so its connections, until its addresses change.
    fn client_of(&self, resource: &str, addresses: &str) -> Arc<skep_hms::Client> {
        let mut clients = self.resources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, client)) = clients.get(resource).filter(|(known, _)| known == addresses) {
            return Arc::clone(client);
        }
        let client = Arc::new(skep_hms::Client::new(resource, addresses));
        clients.insert(resource.to_owned(), (addresses.to_owned(), Arc::clone(&client)));
        client
    }

    /// Makes a place's store known to DataFusion.
    fn origin(&self, place: &Place) -> Result<Origin> {
        let (url, store) = place.store();
        let url = ObjectStoreUrl::parse(url)?;
        self.runtime.register_object_store(url.as_ref(), Arc::clone(&store));
        Ok(Origin { store, url, runtime: self.runtime() })
    }
}

pub fn column_type(column: &Column) -> Result<HiveType> {
    Ok(column.type_name.parse()?)
}
