//! SHOW CREATE TABLE: a statement that makes the same table or view again.

use std::collections::BTreeMap;

use itertools::Itertools;
use skep_dialect::{Name, quoted_name, quoted_text};
use skep_hive::{HiveTable, Home};
use skep_metastore::{Buckets, Column, Encoding, Files, Location, TableDefinition, TableKind};

use super::analyze::forget_statistics;
use super::formats::{FILE_FORMATS, PROVIDERS, name_in};
use crate::catalog::Entry;
use crate::error::{Error, Result};
use crate::result::Listing;
use crate::run::Run;

impl Run {
    /// Superset takes an error from SHOW CREATE VIEW to mean that it is a table.
    pub(super) async fn show_create(&self, name: &Name, only_view: bool) -> Result<Listing> {
        let Entry { mut table, home, .. } = self.described(name).await?;
        forget_statistics(&mut table.definition);
        let path = table.name.database.split_terminator('.').chain([&*table.name.table]).map(quoted_name).join(".");
        let (temporary, definition) = (if home == Home::Session { "TEMPORARY " } else { "" }, &table.definition);
        let comment = definition.description.comment.as_deref().map(|text| format!("COMMENT {}", quoted_text(text)));
        let properties = pairs("TBLPROPERTIES", &definition.description.properties);

        let lines = if let TableKind::View { query, .. } = &definition.kind {
            let columns = list(definition.columns.iter().map(|column| with_comment(quoted_name(&column.name), column)));
            vec![
                Some(format!("CREATE {temporary}VIEW {path} {columns}")),
                comment,
                properties,
                Some(format!("AS {query}")),
            ]
        } else if definition.materialization().is_some() {
            vec![Some(self.declaration_of_view(&table)?)]
        } else if only_view {
            return Err(Error::Invalid(format!("{name} is a table; use SHOW CREATE TABLE")));
        } else if let TableKind::Linked { resource, database, table } = &definition.kind {
            let link = [("resource", resource), ("database", database), ("table", table)];
            let head = format!("CREATE EXTERNAL TABLE {path} {}\nENGINE=HIVE", columns(&definition.columns));
            vec![Some(head), comment, pairs("PROPERTIES", &link.map(|(key, value)| (key.into(), value.clone())).into())]
        } else if let Some(table) = self.warehouse_table(name).await? {
            vec![Some(format!("CREATE TABLE {path} {}", table.declaration()))]
        } else {
            let files = HiveTable::files_of(&table)?;
            let kind = match (table.name.database.is_empty(), files.is_managed()) {
                (true, _) => "VIEW",
                (false, true) => "TABLE",
                (false, false) => "EXTERNAL TABLE",
            };
            let mut lines = vec![Some(format!("CREATE {temporary}{kind} {path} {}", columns(&definition.columns)))];
            lines.extend([using(files), comment].into_iter().chain(self.layout(definition, files)).chain([properties]));
            lines
        };
        Ok(Listing::of_lines("createtab_stmt", [lines.into_iter().flatten().join("\n")]))
    }

    fn layout(&self, definition: &TableDefinition, files: &Files) -> Vec<Option<String>> {
        let (keys, Encoding { format, options }) = (&definition.partition_columns, &files.encoding);
        let mut lines = vec![(!keys.is_empty()).then(|| format!("PARTITIONED BY {}", columns(keys)))];
        lines.push(files.buckets.as_ref().map(clustering));
        if using(files).is_some() {
            lines.push(pairs("OPTIONS", options));
        } else {
            let stored_as = name_in(&FILE_FORMATS, *format);
            let serde = format!("ROW FORMAT SERDE {}", quoted_text(format.classes().serde));
            lines.extend([
                (stored_as.is_none() || !options.is_empty()).then_some(serde),
                pairs("WITH SERDEPROPERTIES", options),
            ]);
            lines.push(Some(format!("STORED AS {}", stored_as.unwrap_or("textfile").to_uppercase())));
        }
        // Skep's own folder cannot be named.
        let location =
            (!matches!(files.location, Location::Managed(_))).then(|| self.engine.storage.stores.uri(&files.location));
        lines.push(location.map(|uri| format!("LOCATION {}", quoted_text(&uri))));
        lines
    }
}

fn using(files: &Files) -> Option<String> {
    name_in(&PROVIDERS, files.encoding.format).filter(|_| files.is_spark).map(|name| format!("USING {name}"))
}

fn clustering(Buckets { columns, sorted_by, count }: &Buckets) -> String {
    let keys = sorted_by
        .iter()
        .map(|(name, ascends)| format!("{} {}", quoted_name(name), if *ascends { "ASC" } else { "DESC" }));
    let sorted = if sorted_by.is_empty() { String::new() } else { format!(" SORTED BY ({})", keys.format(", ")) };
    format!("CLUSTERED BY ({}){sorted} INTO {count} BUCKETS", columns.iter().map(|name| quoted_name(name)).join(", "))
}

fn columns(all: &[Column]) -> String {
    list(all.iter().map(|column| with_comment(format!("{} {}", quoted_name(&column.name), column.type_name), column)))
}

fn with_comment(text: String, column: &Column) -> String {
    column.comment.iter().fold(text, |text, comment| format!("{text} COMMENT {}", quoted_text(comment)))
}

fn pairs(clause: &str, all: &BTreeMap<String, String>) -> Option<String> {
    let items = all.iter().map(|(key, value)| format!("{}={}", quoted_text(key), quoted_text(value)));
    (!all.is_empty()).then(|| format!("{clause} {}", list(items)))
}

fn list(mut items: impl Iterator<Item = String>) -> String {
    format!("(\n  {})", items.join(",\n  "))
}
