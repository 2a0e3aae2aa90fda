//! What each key model allows.

use itertools::Itertools;
use skep_dialect::HiveType;
use skep_dialect::warehouse::ADDRESS;
use skep_functions::Zone;
use skep_metastore::Column;
use skep_metastore::warehouse::{Aggregation, DefaultValue, KeyModel, Scheme, Unit, keyword};

use super::{ViewOptions, value_of_default};
use crate::shape::{Shape, position};
use crate::{Result, refuse};

const MAX_COLUMNS: usize = 10_000;

pub fn check(shape: &Shape) -> Result<()> {
    let (columns, layout) = (shape.columns(), shape.layout());
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        return refuse(format!("A warehouse table needs from 1 to {MAX_COLUMNS} columns"));
    }
    if let Some(name) = columns.iter().map(|column| column.name.as_str()).chain([ADDRESS]).duplicates().next() {
        return refuse(format!("Duplicate column name: {name}"));
    }
    let lists = [&layout.key, &layout.order, &layout.partition_key, &layout.bucket_key];
    let indexes = layout.indexes.iter().map(|index| &index.name).duplicates();
    if let Some(name) = lists.into_iter().flat_map(|names| names.iter().duplicates()).chain(indexes).next() {
        return refuse(format!("{name} is named twice in one clause"));
    }
    if let Some((place, _)) = shape.key.iter().enumerate().find(|(place, column)| place != *column) {
        return refuse(format!("Key columns must come first, in the key's order, but {} does not", layout.key[place]));
    }
    columns
        .iter()
        .zip(&shape.types)
        .enumerate()
        .try_for_each(|(place, (column, data_type))| check_column(shape, column, data_type, place < shape.key.len()))?;
    if let Some(view) = &shape.tablets.view {
        ViewOptions::read(&view.properties)?.check(&view.sources, view.partitioning.is_some(), shape.is_dated())?;
    }
    check_keys(shape).and_then(|()| check_partitioning(shape)).and_then(|()| check_filters(shape))
}

pub fn can_be_key(data_type: &HiveType) -> bool {
    use HiveType::*;
    !data_type.to_arrow().is_nested() && !matches!(data_type, Float | Double | Bitmap | Hll | Json)
}

fn is_text(data_type: &HiveType) -> bool {
    matches!(data_type, HiveType::String | HiveType::Varchar(_) | HiveType::Char(_))
}

fn is_time(data_type: &HiveType) -> bool {
    matches!(data_type, HiveType::Date | HiveType::Timestamp)
}

fn is_whole(data_type: &HiveType) -> bool {
    data_type.to_arrow().is_integer() || *data_type == HiveType::LargeInt
}

fn has_order(data_type: &HiveType) -> bool {
    can_be_key(data_type) || data_type.to_arrow().is_floating()
}

fn check_column(shape: &Shape, Column { name, traits, .. }: &Column, data_type: &HiveType, is_key: bool) -> Result<()> {
    use HiveType::*;
    let is_set = |data_type: &HiveType| matches!(data_type, Bitmap | Hll);
    let is_odd = |part: &HiveType| {
        matches!(part, Void | IntervalDayTime | IntervalYearMonth) || (is_set(part) && !is_set(data_type))
    };
    if data_type.contains(&is_odd) {
        return refuse(format!("The column {name} is of type {data_type}, which a table cannot store"));
    }
    if is_set(data_type) && shape.model() == KeyModel::Duplicate && shape.tablets.view.is_none() {
        return refuse(format!("The column {name} is of type {data_type}, which a DUPLICATE KEY table cannot have"));
    }
    match (traits.aggregation, shape.model() == KeyModel::Aggregate && !is_key) {
        (None, true) => return refuse(format!("The column {name} is no key, so it needs an aggregation such as SUM")),
        (Some(_), false) => {
            return refuse(format!(
                "The column {name} has an aggregation, which only values of an AGGREGATE KEY table can"
            ));
        }
        _ => {}
    }
    if let Some(aggregation) = traits.aggregation
        && !match aggregation {
            Aggregation::Sum => data_type.to_arrow().is_numeric(),
            Aggregation::Min | Aggregation::Max => has_order(data_type),
            Aggregation::Replace | Aggregation::ReplaceIfNotNull => true,
            Aggregation::BitmapUnion => *data_type == Bitmap,
            Aggregation::HllUnion => *data_type == Hll,
        }
    {
        return refuse(format!(
            "{} cannot merge {name}, which is {data_type}",
            keyword(&Aggregation::ALL, aggregation)
        ));
    }
    match &traits.default {
        Some(DefaultValue::Text(text)) => value_of_default(Some(text), data_type, Zone::Utc).map(drop),
        Some(DefaultValue::CurrentTimestamp) if !is_time(data_type) => {
            refuse(format!("DEFAULT CURRENT_TIMESTAMP needs a DATETIME column, and {name} is {data_type}"))
        }
        Some(DefaultValue::Uuid) if !matches!(data_type, String | Varchar(36..) | Char(36..)) => {
            refuse(format!("DEFAULT (uuid()) needs a string column of at least 36 bytes, and {name} is {data_type}"))
        }
        _ => Ok(()),
    }
}

/// Fails for the first of some columns whose type is not allowed there.
fn require(shape: &Shape, columns: &[usize], role: &str, is_allowed: impl Fn(&HiveType) -> bool) -> Result<()> {
    columns.iter().find(|column| !is_allowed(&shape.types[**column])).map_or(Ok(()), |column| {
        refuse(format!(
            "The column {} is {}, which cannot be {role}",
            shape.columns()[*column].name,
            shape.types[*column]
        ))
    })
}

fn require_in_key(shape: &Shape, columns: &[usize], role: &str) -> Result<()> {
    columns.iter().find(|column| !shape.key.contains(column)).map_or(Ok(()), |column| {
        let (name, model) = (&shape.columns()[*column].name, keyword(&KeyModel::ALL, shape.model()));
        refuse(format!("With {model} KEY, {role} must be a key column, and {name} is not"))
    })
}

fn check_keys(shape: &Shape) -> Result<()> {
    require(shape, &shape.key, "a key", can_be_key)?;
    require(shape, &shape.order, "in ORDER BY", has_order)?;
    require(shape, &shape.bucket_key, "a bucket column", can_be_key)?;
    if shape.model() == KeyModel::Duplicate {
        return Ok(());
    }
    if shape.key.is_empty() {
        return refuse("An AGGREGATE KEY table needs a key column, which is one with no aggregation");
    }
    if shape.bucket_key.is_empty() {
        return refuse(
            "Only a DUPLICATE KEY table can be distributed at RANDOM. Add DISTRIBUTED BY HASH (key columns)",
        );
    }
    require_in_key(shape, &shape.bucket_key, "a bucket column")?;
    require_in_key(shape, &shape.partition_key, "a partition column")?;
    if shape.model() == KeyModel::Primary {
        return require(shape, &shape.key, "a primary key", |data_type| !matches!(data_type, HiveType::Decimal { .. }));
    }
    if !shape.order.iter().sorted().eq(&shape.key) {
        return refuse("With AGGREGATE KEY or UNIQUE KEY, ORDER BY must list the key's columns and no others");
    }
    Ok(())
}

fn check_partitioning(shape: &Shape) -> Result<()> {
    let (key, scheme) = (&shape.partition_key, shape.layout().partitioning);
    if shape.options.live_partitions.is_some() && !matches!(scheme, Scheme::Slices(_)) {
        return refuse("partition_live_number needs a table that is partitioned by date_trunc or time_slice");
    }
    match scheme {
        Scheme::None => Ok(()),
        Scheme::Range => require(shape, key, "partitioned by RANGE", |key| is_whole(key) || is_time(key)),
        Scheme::List | Scheme::Values => require(shape, key, "a partition column", |key| {
            is_whole(key) || is_time(key) || is_text(key) || *key == HiveType::Boolean
        }),
        Scheme::Slices(period) if period.unit == Unit::Hour => {
            require(shape, key, "partitioned by the hour", |key| *key == HiveType::Timestamp)
        }
        Scheme::Slices(_) => require(shape, key, "partitioned by time", is_time),
    }
}

fn check_filters(shape: &Shape) -> Result<()> {
    let of = |name: &String| position(shape.columns(), name);
    let blooms: Vec<_> = shape.options.bloom_columns.iter().map(of).try_collect()?;
    let indexed: Vec<_> = shape.layout().indexes.iter().map(|index| of(&index.column)).try_collect()?;
    require(shape, &blooms, "given a bloom filter", |data_type| {
        can_be_key(data_type) && !matches!(data_type, HiveType::TinyInt | HiveType::Decimal { .. })
    })?;
    require(shape, &indexed, "indexed", can_be_key)?;
    if shape.model().merges_on_read() {
        require_in_key(shape, &[blooms, indexed].concat(), "a column with a bloom filter or an index")?;
    }
    Ok(())
}
