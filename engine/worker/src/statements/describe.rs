//! DESCRIBE in Hive's shapes. Hue and dbt read these rows by their position and their labels.

use std::collections::BTreeMap;

use chrono::DateTime;
use itertools::Itertools;
use skep_dialect::{Detail, Name, PartitionSpec, Query};
use skep_hive::Part;
use skep_metastore::warehouse::Layout;
use skep_metastore::{Column, Description, Encoding, Files, Location, Table, TableKind, TableName};

use super::columns::no_such_column;
use super::partition_spec::one_part;
use crate::catalog::catalog_of;
use crate::error::Result;
use crate::result::{Listing, Row, cell, row};
use crate::run::Run;

const HEADER: &str = "col_name data_type comment";
const COLUMN_HEADER: &str =
    "col_name data_type min max num_nulls distinct_count avg_col_len max_col_len num_trues num_falses comment";

impl Run {
    pub(super) async fn describe_table(
        &self,
        name: &Name,
        detail: Detail,
        partition: PartitionSpec,
    ) -> Result<Listing> {
        let mut table = self.described(name).await?.table;
        if !partition.is_empty() {
            let whole = self.hive_table(name).await?;
            let part = whole.existing(&one_part(&whole, partition, self.zone()?)?).await?;
            let (location, encoding) = (whole.location_of(&part), whole.encoding_of(&part).clone());
            as_partition(&mut table, location, encoding, part);
            table = self.masked(table);
        }
        let definition = &table.definition;
        let mut rows = Vec::new();
        if detail == Detail::Formatted {
            rows.push(column_header());
            rows.extend(definition.columns.iter().map(column_row));
        } else {
            rows.extend(definition.all_columns().map(column_row));
        }
        if !definition.partition_columns.is_empty() {
            rows.extend((detail != Detail::Extended).then(|| row([""])));
            rows.extend([row(["# Partition Information"]), column_header()]);
            rows.extend(definition.partition_columns.iter().map(column_row));
        }
        match detail {
            Detail::Plain => {}
            Detail::Formatted => rows.extend(self.details(&table)),
            Detail::Extended => rows.extend(self.sparks_details(&table)),
        }
        Ok(Listing::new(HEADER, rows))
    }

    fn details(&self, Table { name, definition, .. }: &Table) -> Vec<Row> {
        let Description { owner, created, comment, properties } = &definition.description;
        let mut rows = vec![row([""]), row(["# Detailed Table Information"])];
        rows.extend([
            row(["Database:", &name.database]),
            row(["Owner:", owner]),
            row(["CreateTime:", &time(*created)]),
        ]);
        let table_type = match &definition.kind {
            TableKind::Hive(files) => {
                rows.push(row(["Location:", &self.engine.storage.stores.uri(&files.location)]));
                if is_called_managed(name, files) { "MANAGED_TABLE" } else { "EXTERNAL_TABLE" }
            }
            TableKind::Warehouse(tablets) => {
                rows.push(row(["Location:", &self.engine.storage.stores.uri(&tablets.location)]));
                if tablets.view.is_some() { "MATERIALIZED_VIEW" } else { "MANAGED_TABLE" }
            }
            TableKind::Linked { .. } | TableKind::Unreadable { .. } => "EXTERNAL_TABLE",
            TableKind::View { .. } => "VIRTUAL_VIEW",
        };
        rows.extend([row(["Table Type:", table_type]), row(["Table Parameters:"])]);
        rows.extend(comment.iter().map(|comment| row(["", "comment", comment])));
        rows.extend(parameters(properties));

        rows.extend([row([""]), row(["# Storage Information"])]);
        match &definition.kind {
            TableKind::View { query, .. } => rows.extend([
                row(["SerDe Library:", "null"]),
                row([""]),
                row(["# View Information"]),
                row(["Original Query:", query]),
            ]),
            TableKind::Linked { resource, database, table } => rows.extend([
                row(["SerDe Library:", "null"]),
                row(["Engine:", "HIVE"]),
                row(["Resource:", resource]),
                row(["Hive Table:", &format!("{database}.{table}")]),
            ]),
            TableKind::Unreadable { what } => {
                rows.extend([row(["SerDe Library:", "null"]), row(["Unreadable:", what])])
            }
            TableKind::Warehouse(tablets) => {
                rows.extend([row(["SerDe Library:", "null"]), row(["Engine:", "OLAP"])]);
                rows.extend(layout_facts(&tablets.layout).map(|(label, clause)| row([&format!("{label}:"), &clause])));
            }
            TableKind::Hive(Files { encoding, buckets, .. }) => {
                let classes = encoding.format.classes();
                rows.push(row(["SerDe Library:", classes.serde]));
                rows.extend([row(["InputFormat:", classes.input]), row(["OutputFormat:", classes.output])]);
                if let Some(buckets) = buckets {
                    rows.push(row(["Num Buckets:", &buckets.count.to_string()]));
                    rows.push(row(["Bucket Columns:", &bracketed(&buckets.columns)]));
                    rows.push(row(["Sort Columns:", &bracketed(buckets.sorted_by.iter().map(|(name, _)| name))]));
                }
                rows.push(row(["Storage Desc Params:"]));
                rows.extend(parameters(&encoding.options));
            }
        }
        rows
    }

    pub(super) async fn describe_column(&self, table: &Name, name: &str, detail: Detail) -> Result<Listing> {
        let table = self.described(table).await?.table.definition;
        let column =
            table.all_columns().find(|column| column.name == name).ok_or_else(|| no_such_column(&table, name))?;
        let figure = |label: &str| match label {
            "col_name" => Some(&column.name),
            "data_type" => Some(&column.type_name),
            "comment" => column.comment.as_ref(),
            _ => column.statistics.get(label),
        };
        let labels = COLUMN_HEADER.split(' ');
        Ok(match detail {
            Detail::Plain => Listing::new(HEADER, [column_row(column)]),
            Detail::Formatted => {
                let header = std::iter::once("# col_name").chain(labels.clone().skip(1)).map(cell).collect();
                let values = labels.map(|label| cell(figure(label).map_or("", String::as_str))).collect();
                Listing::new(COLUMN_HEADER, [header, row([""]), values])
            }
            Detail::Extended => {
                Listing::new("info_name info_value", labels.map(|label| vec![cell(label), figure(label).cloned()]))
            }
        })
    }

    pub(super) async fn describe_query(&self, query: Query) -> Result<Listing> {
        let columns = self.plan(query).await?.columns;
        Ok(Listing::new(HEADER, columns.iter().map(|(name, data_type)| row([name, &data_type.to_string(), ""]))))
    }

    pub(super) async fn describe_database(&self, name: &str) -> Result<Listing> {
        let name = self.database(name);
        let (description, location) = self.require_database(&mut self.snapshot().await?, &name).await?;
        let Description { owner, comment, properties, .. } = description;
        let properties =
            properties.iter().map(|(key, value)| format!("{key}={}", self.shown_value(key, value))).join(", ");
        let properties = if properties.is_empty() { properties } else { format!("{{{properties}}}") };
        let location = location.map(|location| self.engine.storage.stores.uri(&location)).unwrap_or_default();
        let row = row([&name, &comment.unwrap_or_default(), &location, &owner, "USER", &properties]);
        Ok(Listing::new("db_name comment location owner_name owner_type parameters", [row]))
    }
}

/// A partition is described as its table, with its own files and figures.
fn as_partition(table: &mut Table, location: Location, encoding: Encoding, part: Part) {
    if let TableKind::Hive(files) = &mut table.definition.kind {
        (files.location, files.encoding) = (location, encoding);
    }
    table.definition.description.properties = part.partition.statistics;
    table.definition.description.properties.insert("partition".into(), part.partition.name);
}

/// A Hive Metastore's managed table is not one that Skep manages.
pub fn is_called_managed(name: &TableName, files: &Files) -> bool {
    files.is_managed() || (catalog_of(&name.database).is_some() && !files.is_kept)
}

pub fn layout_facts(layout: &Layout) -> impl Iterator<Item = (&'static str, String)> {
    let labels = ["Key", "Partitioning", "Distribution", "Order"].into_iter();
    labels.zip(skep_warehouse::definition::clauses(layout)).filter_map(|(label, clause)| Some((label, clause?)))
}

pub fn time(seconds: i64) -> String {
    DateTime::from_timestamp(seconds, 0).unwrap_or_default().format("%a %b %d %H:%M:%S UTC %Y").to_string()
}

pub fn bracketed(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}

fn parameters(all: &BTreeMap<String, String>) -> impl Iterator<Item = Row> {
    all.iter().map(|(key, value)| row(["", key, value]))
}

fn column_header() -> Row {
    row(["# col_name", "data_type", "comment"])
}

fn column_row(column: &Column) -> Row {
    vec![cell(&column.name), cell(&column.type_name), cell(column.comment.as_deref().unwrap_or(""))]
}
