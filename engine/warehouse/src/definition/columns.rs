//! Changes to a table's definition. None rewrites a file: a segment knows its columns by id.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_dialect::warehouse::Column as NewColumn;
use skep_dialect::{ColumnAlteration, ColumnChange, HiveType, Place};
use skep_functions::{Context, Zone};
use skep_metastore::warehouse::{Aggregation, DefaultValue, Tablets};
use skep_metastore::{Column, Table, TableKind};

use super::create::stored;
use super::properties::{self, BLOOM_COLUMNS, TIME_ZONE};
use super::{default_of, rules};
use crate::shape::{Shape, position, text_of};
use crate::write::MAX_STRING_SIZE;
use crate::{Edit, Result, refuse};

/// A definition while it is changed.
struct Draft {
    columns: Vec<Column>,
    tablets: Tablets,
    bloom_columns: Vec<String>,
}

impl Edit {
    /// Returns the partitions that a new `partition_live_number` drops.
    pub fn set_properties(&mut self, mut properties: BTreeMap<String, String>) -> Result<Vec<String>> {
        let mut table = self.table().clone();
        let description = &mut table.definition.description;
        description.comment = properties.remove("comment").or(description.comment.take());
        description.properties.extend(properties::checked(&properties)?);
        self.redefine(table).and_then(|()| self.expire_partitions())
    }

    pub fn unset_properties(&mut self, keys: &[String], if_exists: bool) -> Result<()> {
        let mut table = self.table().clone();
        match keys
            .iter()
            .find(|key| table.definition.description.properties.remove(&key.to_lowercase()).is_none() && !if_exists)
        {
            Some(key) => refuse(format!("There is no property '{key}' to unset")),
            None => self.redefine(table),
        }
    }

    pub fn alter_columns(&mut self, change: ColumnAlteration, context: &Context) -> Result<()> {
        if let Some(partition) = self.partitions.of_kind(true).next() {
            return refuse(format!(
                "Columns cannot change while there is a temporary partition, such as {}",
                partition.record.name
            ));
        }
        let (mut table, before) = (self.table().clone(), &self.shape.options.bloom_columns);
        let mut draft = Draft {
            columns: table.definition.columns,
            tablets: self.shape.tablets.clone(),
            bloom_columns: before.clone(),
        };
        match change {
            ColumnAlteration::Add(added) => {
                added.into_iter().try_for_each(|(column, place)| draft.add(column, place, context))?
            }
            ColumnAlteration::Drop { names, if_exists } => {
                names.iter().try_for_each(|name| draft.remove(name, if_exists))?
            }
            ColumnAlteration::Change(change) => draft.change(change)?,
            ColumnAlteration::Replace(_) => return refuse("Not supported: REPLACE COLUMNS on a warehouse table"),
        }
        if draft.bloom_columns != *before {
            table.definition.description.properties.insert(BLOOM_COLUMNS.into(), draft.bloom_columns.join(", "));
        }
        (table.definition.columns, table.definition.kind) = (draft.columns, TableKind::Warehouse(draft.tablets));
        self.redefine(table)
    }

    pub(crate) fn redefine(&mut self, table: Table) -> Result<()> {
        let shape = Shape::new(table)?;
        if shape.options.zone != self.shape.options.zone {
            return refuse(format!("The property {TIME_ZONE} cannot change, as the partitions' bounds would move"));
        }
        rules::check(&shape).map(|()| self.shape = Arc::new(shape))
    }
}

impl Draft {
    fn add(&mut self, column: NewColumn, place: Option<Place>, context: &Context) -> Result<()> {
        self.tablets.last_column += 1;
        let mut column = stored(column, self.tablets.last_column)?;
        let (name, data_type) = (&column.name, column.type_name.parse::<HiveType>()?);
        column.traits.backfill = match &column.traits.default {
            None if column.traits.is_required => {
                return refuse(format!("The new column {name} is NOT NULL, so it needs a DEFAULT"));
            }
            Some(DefaultValue::Uuid) => return refuse("Not supported: adding a column with DEFAULT (uuid())"),
            // Each stored row of a key would add it once, so the sum would change when they are compacted.
            Some(DefaultValue::Text(text))
                if column.traits.aggregation == Some(Aggregation::Sum) && text.parse() != Ok(0.0) =>
            {
                return refuse(format!("The new column {name} is a SUM, so its DEFAULT can only be 0"));
            }
            Some(DefaultValue::Text(text)) if data_type != HiveType::Timestamp => Some(text.clone()),
            // A time is fixed now, and kept in UTC.
            _ => match default_of(&column, context)?.constant()?.filter(|value| !value.is_null()) {
                Some(value) => text_of(&value.to_array()?, 0, Zone::Utc)?,
                None => None,
            },
        };
        self.put(column, place, self.columns.len())
    }

    fn put(&mut self, column: Column, place: Option<Place>, otherwise: usize) -> Result<()> {
        let at = match place {
            None => otherwise,
            Some(Place::First) => 0,
            Some(Place::After(other)) => position(&self.columns, &other)? + 1,
        };
        self.columns.insert(at, column);
        Ok(())
    }

    fn remove(&mut self, name: &String, if_exists: bool) -> Result<()> {
        if if_exists && self.columns.iter().all(|column| column.name != *name) {
            return Ok(());
        }
        self.columns.remove(position(&self.columns, name)?);
        let layout = &mut self.tablets.layout;
        let uses = [
            ("key", &layout.key),
            ("ORDER BY", &layout.order),
            ("partitioning", &layout.partition_key),
            ("distribution", &layout.bucket_key),
        ];
        if let Some((clause, _)) = uses.iter().find(|(_, names)| names.contains(name)) {
            return refuse(format!("The column {name} cannot be dropped, as it is in the table's {clause}"));
        }
        layout.indexes.retain(|index| index.column != *name);
        self.bloom_columns.retain(|other| other != name);
        Ok(())
    }

    fn change(
        &mut self,
        ColumnChange { column: old_name, name, data_type, comment, place, traits }: ColumnChange,
    ) -> Result<()> {
        let at = position(&self.columns, &old_name)?;
        let mut column = self.columns.remove(at);
        if (traits.is_required && !column.traits.is_required)
            || traits.aggregation.is_some_and(|new| Some(new) != column.traits.aggregation)
        {
            return refuse(format!("Not supported: making {old_name} NOT NULL, or changing its aggregation"));
        }
        column.traits.default = traits.default.or(column.traits.default);
        if let Some(to) = data_type {
            let from = column.type_name.parse()?;
            if !is_widening(&from, &to) {
                return refuse(format!(
                    "Not supported: changing {old_name} from {from} to {to}. A VARCHAR, a DECIMAL or an integer up \
                     to BIGINT can be made wider"
                ));
            }
            column.type_name = to.to_string();
        }
        (column.name, column.comment) = (name.unwrap_or(column.name), comment.or(column.comment));
        let layout = &mut self.tablets.layout;
        let lists = [
            &mut layout.key,
            &mut layout.order,
            &mut layout.partition_key,
            &mut layout.bucket_key,
            &mut self.bloom_columns,
        ];
        let mentions = lists.into_iter().flatten().chain(layout.indexes.iter_mut().map(|index| &mut index.column));
        mentions.filter(|mention| **mention == old_name).for_each(|mention| mention.clone_from(&column.name));
        self.put(column, place, at)
    }
}

/// Whether every value stays the same, and so does its key, on which indexes and buckets rest.
fn is_widening(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    let rank = |data_type| [TinyInt, SmallInt, Int, BigInt].iter().position(|whole| whole == data_type);
    match (from, to) {
        (Varchar(length), Varchar(longer)) => length <= longer,
        (Varchar(length), String) => *length <= MAX_STRING_SIZE,
        (String, Varchar(longer)) => MAX_STRING_SIZE <= *longer,
        (Decimal { precision, scale }, Decimal { precision: wider, scale: same }) => {
            precision <= wider && scale == same
        }
        _ => from == to || (rank(from).is_some() && rank(from) <= rank(to)),
    }
}
