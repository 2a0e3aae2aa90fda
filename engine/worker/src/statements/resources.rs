//! CREATE, ALTER, DROP and SHOW of resources, and CREATE EXTERNAL TABLE with ENGINE=HIVE.

use std::collections::BTreeMap;

use skep_dialect::resource::{LinkedTable, Statement};
use skep_dialect::{ColumnDefinition, HiveType, Notes, suggestion};
use skep_hive::{HiveTable, column_type};
use skep_metastore::resources::Resource;
use skep_metastore::{Column, Table, TableDefinition, TableId, TableKind, TableName};

use super::check_distinct;
use super::create::is_free;
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::result::{Listing, row};
use crate::run::Run;

/// The keys that each type of resource takes beside `type`. One that ends with a dot is a prefix.
const TYPES: [(&str, &[&str]); 2] =
    [("spark", &["spark.", "working_dir", "broker", "broker."]), ("hive", &[Resource::METASTORE_URIS])];

impl Run {
    pub(super) async fn resource_statement(&self, statement: Statement) -> Result<Outcome> {
        let missing = |name| Error::Invalid(format!("Resource not found: {name}. SHOW RESOURCES lists them"));
        match statement {
            Statement::Show => self.list(self.show_resources().await?).await,
            Statement::CreateTable(table) => self.create_linked_table(*table).await,
            Statement::Create { name, if_not_exists, properties } => {
                self.change_resource(&name, |old| match old {
                    Some(_) if !if_not_exists => Err(Error::AlreadyExists(format!("Resource {name}"))),
                    _ => checked(properties).map(|new| old.or(Some(new))),
                })
                .await
            }
            Statement::Alter { name, properties } => {
                self.change_resource(&name, |old| {
                    let old = old.ok_or_else(|| missing(&name))?;
                    let new = checked(old.properties.clone().into_iter().chain(properties).collect())?;
                    if new.kind() != old.kind() {
                        return Err(Error::Invalid("A resource's type cannot be changed".into()));
                    }
                    Ok(Some(Resource { owner: old.owner, ..new }))
                })
                .await
            }
            Statement::Drop { name, if_exists } => {
                let drop = |old: Option<_>| if old.is_some() || if_exists { Ok(None) } else { Err(missing(&name)) };
                self.change_resource(&name, drop).await
            }
        }
    }

    async fn change_resource(
        &self,
        name: &str,
        change: impl FnOnce(Option<Resource>) -> Result<Option<Resource>>,
    ) -> Result<Outcome> {
        let mut transaction = self.final_transaction().await?;
        match change(transaction.resource(name).await?)? {
            Some(resource) => transaction.put_resource(name, &resource).await?,
            None => transaction.drop_resource(name).await?,
        }
        transaction.commit().await?;
        Ok(Outcome::default())
    }

    /// A row for each property, as in StarRocks.
    async fn show_resources(&self) -> Result<Listing> {
        let resources = self.resources_in_sight(&mut self.snapshot().await?).await?;
        let rows = resources.iter().flat_map(|(name, resource)| {
            resource.masked().map(move |(key, value)| row([name, resource.kind(), key, value]))
        });
        Ok(Listing::new("Name ResourceType Key Value", rows))
    }

    async fn create_linked_table(&self, statement: LinkedTable) -> Result<Outcome> {
        let LinkedTable { name, if_exists, columns, notes: Notes { comment, mut properties } } = statement;
        let (name, mut snapshot) = (self.own_name(&name)?, self.snapshot().await?);
        let mut take = |key| {
            properties.remove(key).ok_or_else(|| Error::Invalid(format!("ENGINE=HIVE needs the property '{key}'")))
        };
        let resource = take("resource")?;
        let source = TableName { database: take("database")?.to_lowercase(), table: take("table")?.to_lowercase() };
        if let Some(key) = properties.keys().next() {
            return Err(Error::Invalid(format!("ENGINE=HIVE takes resource, database and table, not '{key}'")));
        }
        check_distinct(columns.iter().map(|column| &column.name))?;
        if !is_free(&mut snapshot, &name, if_exists).await? {
            return Ok(Outcome::default());
        }
        let named: Vec<_> = columns.iter().map(|one| Column { name: one.name.clone(), ..Column::default() }).collect();
        let reading = HiveTable::of_resource(self.environment()?, &mut snapshot, &resource, &source, &named);
        let hive = self.operation.unless_stopped(reading).await??;
        drop(snapshot);

        let mut declared = columns.into_iter();
        let columns = hive.shown_columns().into_iter().map(|column| linked_column(column, declared.next()));
        let definition = TableDefinition {
            description: self.description(Notes { comment, properties }),
            columns: columns.collect::<Result<_>>()?,
            partition_columns: Vec::new(),
            kind: TableKind::Linked { resource, database: source.database, table: source.table },
        };
        let mut transaction = self.final_transaction().await?;
        if is_free(&mut transaction, &name, if_exists).await? {
            transaction.put_table(&Table { id: TableId::random(), name, definition }).await?;
            transaction.commit().await?;
        }
        Ok(Outcome::default())
    }
}

fn checked(mut properties: BTreeMap<String, String>) -> Result<Resource> {
    let kind = properties.get_mut(Resource::TYPE).map(|kind| {
        kind.make_ascii_lowercase();
        kind.clone()
    });
    let Some((kind, known)) = TYPES.into_iter().find(|(known, _)| kind.as_deref() == Some(known)) else {
        return Err(Error::Invalid(match kind {
            Some(kind) => format!("Not supported: a resource of type '{kind:.100}'. The types are spark and hive"),
            None => "A resource needs the property 'type', which is spark or hive".into(),
        }));
    };
    let is_known = |key: &str| known.iter().any(|one| key == *one || (one.ends_with('.') && key.starts_with(one)));
    if let Some(key) = properties.keys().find(|key| *key != Resource::TYPE && !is_known(key)) {
        let hint = suggestion(key, known.iter().copied());
        return Err(Error::Invalid(format!("A {kind} resource has no property '{key:.100}'{hint}")));
    }
    let resource = Resource { properties, owner: None };
    let is_address = |address: &str| address.trim().starts_with("thrift://") && !address.contains('@');
    if resource.metastore_uris().is_some_and(|all| !all.split(',').all(is_address)) {
        return Err(Error::Invalid(format!(
            "{} must be thrift://host:port, or several with commas between them",
            Resource::METASTORE_URIS
        )));
    }
    Ok(resource)
}

/// Values keep Hive's type, so the declared one must mean the same.
fn linked_column(column: &Column, declared: Option<ColumnDefinition>) -> Result<Column> {
    let Column { name, type_name, comment, .. } = column.clone();
    if let Some(ColumnDefinition { data_type, .. }) = &declared
        && !is_alike(data_type, &column_type(column)?)
    {
        return Err(Error::Invalid(format!("The column {name} is {type_name} in the Hive table, not {data_type}")));
    }
    Ok(Column { name, type_name, comment: declared.and_then(|one| one.comment).or(comment), ..Column::default() })
}

/// Any type of text stands for any other, as StarRocks declares Hive's STRING with a length.
fn is_alike(declared: &HiveType, actual: &HiveType) -> bool {
    declared.to_arrow() == actual.to_arrow()
}
