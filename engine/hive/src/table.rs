//! A Hive table as it stood in one version of the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use datafusion::datasource::table_schema::TableSchema;
use futures::{StreamExt, TryStreamExt};
use skep_formats::{Format, Notices, with_former_names};
use skep_functions::Zone;
use skep_metastore::{Column, Encoding, Files, Intent, Location, Snapshot, Table, TableKind, TableName, Version};
use skep_store::{File, Place};

use crate::intents::REQUESTS_AT_ONCE;
use crate::inventory::Inventory;
use crate::layout::{generation_of, judge};
use crate::link::Link;
use crate::{Error, Part, Result, Storage, column_type};

#[derive(Debug, Clone)]
pub struct HiveTable {
    pub table: Table,
    pub files: Files,
    pub home: Home,
    pub(crate) environment: Environment,
    pub(crate) schema: TableSchema,
    pub(crate) version: Version,
    pub(crate) link: Option<Link>,
    /// Changes that the snapshot includes, but whose file work may not be done yet.
    pub(crate) unfinished: Vec<Intent>,
    /// The files that its scans read, if they have been listed beforehand.
    pub(crate) inventory: Option<Inventory>,
}

/// Who keeps a table's definition, and so its list of partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Home {
    Catalog,
    /// It is temporary, and its partitions are the folders that it has.
    Session,
    /// A Hive Metastore. `read_only` follows "x is".
    Attached {
        read_only: Option<String>,
    },
}

/// What all the tables of one statement share.
#[derive(Debug, Clone)]
pub struct Environment {
    pub storage: Arc<Storage>,
    pub zone: Zone,
    pub notices: Arc<Notices>,
}

/// The files of one partition.
#[derive(Debug, Clone)]
pub(crate) struct Listed {
    pub location: Location,
    pub place: Place,
    pub files: Vec<File>,
}

impl HiveTable {
    /// For a table with ENGINE=HIVE it is the table behind that one, under that one's name. It must only be read.
    pub async fn load(environment: Environment, snapshot: &mut Snapshot, table: Table, home: Home) -> Result<Self> {
        if let TableKind::Linked { resource, database, table: name } = &table.definition.kind {
            let source = TableName { database: database.clone(), table: name.clone() };
            let linked = Self::of_resource(environment, snapshot, resource, &source, &table.definition.columns).await?;
            return Ok(Self { table: Table { name: table.name, ..linked.table }, ..linked });
        }
        Self::new(environment, table, home)?.as_of(snapshot).await
    }

    /// A table that no catalog has yet. Fails if its format cannot have its options or its columns.
    pub fn new(environment: Environment, table: Table, home: Home) -> Result<Self> {
        let files = Self::files_of(&table)?.clone();
        let field =
            |column: &Column| Ok(with_former_names(column_type(column)?.to_field(&column.name), &column.former_names));
        let fields = |columns: &[Column]| columns.iter().map(field).collect::<Result<Fields>>();
        let schema = TableSchema::builder(Arc::new(Schema::new(fields(&table.definition.columns)?)))
            .with_table_partition_cols(fields(&table.definition.partition_columns)?)
            .build();
        let table = Self {
            table,
            files,
            home,
            environment,
            schema,
            version: Version::default(),
            unfinished: Vec::new(),
            inventory: None,
            link: None,
        };
        table.format(&table.files.encoding)?.check_columns(table.schema.file_schema().fields())?;
        Ok(table)
    }

    /// Fails for anything but a Hive table that can be read.
    pub fn files_of(Table { name, definition, .. }: &Table) -> Result<&Files> {
        match &definition.kind {
            TableKind::Hive(files) => Ok(files),
            TableKind::View { .. } => {
                Err(Error::Refused(format!("{name} is a view, and this statement needs a table")))
            }
            TableKind::Warehouse(_) => {
                Err(Error::Refused(format!("{name} is a warehouse table, and this statement needs a Hive table")))
            }
            TableKind::Unreadable { what } => {
                Err(Error::Refused(format!("{name} is {what}, which Skep cannot read or write")))
            }
            TableKind::Linked { .. } => {
                Err(Error::Refused(format!("{name} is a table with ENGINE=HIVE, which can only be read")))
            }
        }
    }

    /// The same definition, with the files and partitions of another snapshot.
    pub async fn as_of(mut self, snapshot: &mut Snapshot) -> Result<Self> {
        self.version = snapshot.version(&self.files.location).await?;
        self.unfinished = snapshot.committed_intents(&self.files.location).await?;
        Ok(self)
    }

    pub fn generation(&self) -> i64 {
        self.version.generation
    }

    pub fn format(&self, encoding: &Encoding) -> Result<Arc<dyn Format>> {
        Ok(skep_formats::format(encoding, &self.format_properties(), self.environment.zone)?)
    }

    pub(crate) fn format_properties(&self) -> BTreeMap<String, String> {
        let mut properties = self.table.definition.description.properties.clone();
        // Hive 3 reads no Parquet timestamps but INT96.
        if matches!(self.home, Home::Attached { .. }) {
            properties.entry("hive.parquet.write.int64.timestamp".into()).or_insert("false".into());
        }
        properties
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.environment.storage
    }

    /// Does the file work of the snapshot's changes. It comes before any look at partitions or files.
    pub(crate) async fn settle(&self) -> Result<()> {
        for intent in &self.unfinished {
            self.storage().apply(intent).await?;
        }
        Ok(())
    }

    /// The number of files that hold the rows of these partitions, and their size.
    pub async fn measure(&self, parts: &[Part]) -> Result<(usize, u64)> {
        let files = self.visible_files(parts).await?.into_iter().flat_map(|listed| listed.files);
        Ok(files.fold((0, 0), |(count, size), file| (count + 1, size + file.object.size)))
    }

    /// The files that hold the snapshot's rows, for each partition.
    pub(crate) async fn visible_files(&self, parts: &[Part]) -> Result<Vec<Listed>> {
        let mut listed = self.all_files(parts).await?;
        // Hive leaves empty files for empty buckets.
        let is_visible = |file: &File| {
            file.object.size > 0
                && generation_of(&file.name, &self.version).is_none_or(|g| g <= self.version.generation)
        };
        listed.iter_mut().for_each(|listed| listed.files.retain(is_visible));

        // Checked last, so that what is removed meanwhile is an error and never a part of the rows.
        let now = self.storage().metastore.for_one_question().await?.version(&self.files.location).await?;
        if self.is_rewritten_in(&now) {
            return Err(Error::Rewritten(self.table.name.clone()));
        }
        self.require_folder().map(|()| listed)
    }

    pub(crate) fn is_rewritten_in(&self, now: &Version) -> bool {
        now.mark != self.version.mark || now.rewritten > self.version.generation
    }

    pub(crate) async fn all_files(&self, parts: &[Part]) -> Result<Vec<Listed>> {
        let listings: Vec<_> = parts.iter().map(|part| self.storage().list(self.location_of(part))).collect();
        futures::stream::iter(listings).buffered(REQUESTS_AT_ONCE).try_collect().await
    }

    /// Fails for a managed table that is in another host's data folder, of which we would see no rows or only some.
    pub fn require_folder(&self) -> Result<()> {
        // Each partition of a Hive Metastore has a location of its own.
        if matches!(self.home, Home::Attached { .. }) && self.is_partitioned() {
            return Ok(());
        }
        let place = self.storage().stores.resolve(&self.files.location)?;
        let advice = match self.files.location {
            _ if !place.is_missing()? => return Ok(()),
            Location::Managed(_) => ". Gateways must share server.data_dir to share a managed table",
            _ => "",
        };
        Err(Error::Invalid(format!("The folder of {}, {place}, does not exist{advice}", self.table.name)))
    }
}

impl Storage {
    pub(crate) async fn list(&self, location: Location) -> Result<Listed> {
        let place = self.stores.resolve(&location)?;
        Ok(Listed { files: self.stores.list(&place, judge).await?, location, place })
    }
}
