//! The warehouse table that a sync creates for a Hive table.

use itertools::Itertools;
use skep_dialect::warehouse::{Column, CreateTable};
use skep_dialect::{ColumnDefinition, HiveType, IfExists, Name, Notes, StructField};
use skep_hive::column_type;
use skep_metastore::syncs::{Function, NewTable, Request};
use skep_metastore::warehouse::{KeyModel, Layout, Scheme};

use super::mapping::named;
use super::source::Origin;
use crate::error::{Error, Result};

/// Hive counts a string's length in characters, and a warehouse table in bytes.
const BYTES_PER_CHARACTER: u32 = 4;

/// It has the source's columns, under the names that the request maps them to, and with the key's first.
pub fn declaration(request: &Request, new: &NewTable, origin: &Origin) -> Result<CreateTable> {
    let (sources, mappings) = (origin.table.shown_columns(), &request.columns.0);
    for mapping in mappings.values() {
        named(&sources, &mapping.column, &origin.table.table)?;
    }
    let (mut columns, mut inherited) = (Vec::new(), Vec::new());
    for source in sources {
        let mapped = mappings.iter().filter(|(_, mapping)| mapping.column == source.name);
        let mut names = mapped.map(|(name, mapping)| (name, mapping.function)).collect_vec();
        if names.is_empty() && !mappings.contains_key(&source.name) {
            names.push((&source.name, None));
        }
        if origin.partition_columns().contains(source) {
            inherited.extend(names.iter().find(|(_, function)| function.is_none()).map(|(name, _)| (*name).clone()));
        }
        for (name, function) in names {
            let data_type = match function {
                None => widened(column_type(source)?),
                Some(Function::HllHash) => HiveType::Hll,
                Some(_) => HiveType::Bitmap,
            };
            columns.push(ColumnDefinition { name: name.clone(), data_type, comment: source.comment.clone() });
        }
    }

    let lower = |names: &Vec<String>| names.iter().map(|name| name.to_lowercase()).collect_vec();
    let (partition_key, mut key) = (new.partition_by.as_ref().map_or(inherited, lower), lower(&new.key));
    let mut bucket_key = lower(&new.distributed_by);
    if new.model != KeyModel::Duplicate {
        if bucket_key.is_empty() {
            bucket_key.clone_from(&key);
        }
        key.extend(partition_key.iter().filter(|name| !key.contains(name)).cloned().collect_vec());
    }
    let has = |name: &&String| columns.iter().any(|column| column.name == **name);
    if let Some(name) = request.defaults.0.keys().find(|name| !has(name)) {
        return Err(Error::Invalid(format!(
            "The default for '{name:.100}' is for no column of {}, and does not tell a new one's type. Create {} with \
             SQL first",
            request.source.0, request.target.0
        )));
    }
    columns.sort_by_key(|column| key.iter().position(|name| *name == column.name).unwrap_or(key.len()));

    let partitioning = if partition_key.is_empty() { Scheme::None } else { Scheme::List };
    let comment = origin.table.table.definition.description.comment.clone();
    Ok(CreateTable {
        name: Name::bare(&request.target.0.table),
        if_exists: IfExists::Keep,
        columns: columns.into_iter().map(|definition| Column { definition, traits: Default::default() }).collect(),
        renamed: Vec::new(),
        model: (!key.is_empty()).then_some(new.model),
        layout: Layout { key, partitioning, partition_key, bucket_key, buckets: new.buckets, ..Layout::default() },
        partitions: Vec::new(),
        notes: Notes { comment, properties: new.properties.texts() },
        query: None,
    })
}

/// A type that holds every value of one of Hive's.
fn widened(data_type: HiveType) -> HiveType {
    let inner = |data_type: Box<HiveType>| Box::new(widened(*data_type));
    match data_type {
        HiveType::Char(length) | HiveType::Varchar(length) => HiveType::Varchar(length * BYTES_PER_CHARACTER),
        HiveType::Array(item) => HiveType::Array(inner(item)),
        HiveType::Map(key, value) => HiveType::Map(inner(key), inner(value)),
        HiveType::Struct(fields) => {
            let field = |StructField { name, data_type }| StructField { name, data_type: widened(data_type) };
            HiveType::Struct(fields.into_iter().map(field).collect())
        }
        other => other,
    }
}
