//! A definition as SQL that makes the same table again.

use std::collections::BTreeMap;

use itertools::Itertools;
use skep_dialect::{quoted_name, quoted_text_in};
use skep_metastore::Column;
use skep_metastore::warehouse::*;

use crate::WarehouseTable;
use crate::partition::Partition;

impl WarehouseTable {
    /// What follows the table's name in CREATE TABLE.
    pub fn declaration(&self) -> String {
        let (shape, description) = (self.shape(), &self.table().definition.description);
        let columns = shape.columns().iter().map(|column| {
            let words = [quoted_name(&column.name), column.type_name.clone()];
            words.into_iter().chain(column_traits(column)).chain(comment(&column.comment)).join(" ")
        });
        let indexes = shape.layout().indexes.iter().map(|Index { name, column, comment: text }| {
            let index = format!("INDEX {} ({}) USING BITMAP", quoted_name(name), quoted_name(column));
            [index].into_iter().chain(comment(text)).join(" ")
        });
        let [key, partitioning, distribution, order] = clauses(shape.layout());
        let partitions = self.state.partitions.in_order(false).map(|partition| self.partition_text(partition));
        let partitioning = match shape.layout().partitioning {
            Scheme::Range | Scheme::List => partitioning.map(|clause| format!("{clause} {}", lines(partitions))),
            _ => partitioning,
        };
        let properties = (!description.properties.is_empty())
            .then(|| format!("PROPERTIES {}", lines(pairs(&description.properties))));
        let rest = [key, comment(&description.comment), partitioning, distribution, order, properties];
        [format!("{} ENGINE=OLAP", lines(columns.chain(indexes)))]
            .into_iter()
            .chain(rest.into_iter().flatten())
            .join("\n")
    }

    fn partition_text(&self, Partition { record, .. }: &Partition) -> String {
        let values = match &record.bounds {
            Bounds::Range { lower, upper } if *lower == Bound::default() => format!("LESS THAN {}", bound_text(upper)),
            Bounds::Range { .. } => bounds_text(&record.bounds),
            Bounds::List(_) => format!("IN {}", bounds_text(&record.bounds)),
        };
        let mut text = format!("PARTITION {} VALUES {values}", quoted_name(&record.name));
        if !record.properties.is_empty() {
            text += &format!(" ({})", pairs(&record.properties).join(", "));
        }
        if record.buckets != self.shape().default_buckets() {
            text += &format!(" {}", distribution(self.shape().layout(), Some(record.buckets)));
        }
        text
    }
}

/// The key, the partitioning without its partitions, the distribution and the order.
pub fn clauses(layout: &Layout) -> [Option<String>; 4] {
    let key = names(&layout.partition_key);
    let partitioning = match layout.partitioning {
        Scheme::None => None,
        Scheme::Range => Some(format!("RANGE({key})")),
        Scheme::List => Some(format!("LIST({key})")),
        Scheme::Values => Some(format!("({key})")),
        Scheme::Slices(Period { count: 1, unit }) => {
            Some(format!("date_trunc('{}', {key})", keyword(&Unit::ALL, unit).to_lowercase()))
        }
        Scheme::Slices(Period { count, unit }) => {
            Some(format!("time_slice({key}, INTERVAL {count} {})", keyword(&Unit::ALL, unit)))
        }
    };
    [
        (!layout.key.is_empty())
            .then(|| format!("{} KEY({})", keyword(&KeyModel::ALL, layout.model), names(&layout.key))),
        partitioning.map(|partitioning| format!("PARTITION BY {partitioning}")),
        Some(distribution(layout, layout.buckets)),
        (!layout.order.is_empty()).then(|| format!("ORDER BY({})", names(&layout.order))),
    ]
}

/// The aggregation, NOT NULL and DEFAULT, where the column has them.
fn column_traits(Column { traits, .. }: &Column) -> impl Iterator<Item = String> {
    let aggregation = traits.aggregation.map(|aggregation| keyword(&Aggregation::ALL, aggregation));
    let default = default_text(traits).map(|default| format!("DEFAULT {default}"));
    [aggregation, traits.is_required.then(|| "NOT NULL".into()), default].into_iter().flatten()
}

pub fn default_text(traits: &Traits) -> Option<String> {
    Some(match traits.default.as_ref()? {
        DefaultValue::Text(text) => double_quoted(text),
        DefaultValue::CurrentTimestamp => "CURRENT_TIMESTAMP".into(),
        DefaultValue::Uuid => "(uuid())".into(),
    })
}

pub fn bounds_text(bounds: &Bounds) -> String {
    let tuple = |values: &Vec<Option<String>>| {
        let text = values.iter().map(|value| value.as_deref().map_or("NULL".into(), double_quoted)).join(", ");
        if values.len() == 1 { text } else { format!("({text})") }
    };
    match bounds {
        Bounds::Range { lower, upper } => format!("[{}, {})", bound_text(lower), bound_text(upper)),
        Bounds::List(tuples) => format!("({})", tuples.iter().map(tuple).join(", ")),
    }
}

fn bound_text(Bound { values, then_max }: &Bound) -> String {
    let mut values =
        values.iter().map(|text| double_quoted(text)).chain(then_max.then(|| "MAXVALUE".into())).peekable();
    if values.peek().is_none() { "(MINVALUE)".into() } else { format!("({})", values.join(", ")) }
}

fn distribution(layout: &Layout, buckets: Option<u32>) -> String {
    let method =
        if layout.bucket_key.is_empty() { "RANDOM".into() } else { format!("HASH({})", names(&layout.bucket_key)) };
    format!("DISTRIBUTED BY {method}{}", buckets.map(|count| format!(" BUCKETS {count}")).unwrap_or_default())
}

fn names(all: &[String]) -> String {
    all.iter().map(|name| quoted_name(name)).join(", ")
}

fn comment(text: &Option<String>) -> Option<String> {
    text.as_deref().map(|text| format!("COMMENT {}", double_quoted(text)))
}

fn pairs(all: &BTreeMap<String, String>) -> impl Iterator<Item = String> {
    all.iter().map(|(key, value)| format!("{} = {}", double_quoted(key), double_quoted(value)))
}

fn lines(items: impl Iterator<Item = String>) -> String {
    format!("({}\n)", items.map(|item| format!("\n  {item}")).join(","))
}

/// As StarRocks prints text, and its users' scripts look for it.
fn double_quoted(text: &str) -> String {
    quoted_text_in(text, '"')
}
