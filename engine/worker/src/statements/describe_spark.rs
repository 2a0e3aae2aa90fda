//! DESCRIBE EXTENDED and SHOW TABLE EXTENDED, in Spark's shapes, which dbt-spark reads.

use std::collections::BTreeMap;
use std::fmt::Write;

use skep_metastore::{Table, TableKind};

use super::analyze::{ROWS, SIZE};
use super::describe::{bracketed, is_called_managed, layout_facts, time};
use super::formats::{PROVIDERS, name_in};
use crate::error::Result;
use crate::pattern::Pattern;
use crate::result::{Listing, Row, row};
use crate::run::Run;

type Facts = Vec<(&'static str, String)>;

impl Run {
    pub(super) fn sparks_details(&self, table: &Table) -> Vec<Row> {
        let mut rows = vec![row(["", "", ""]), row(["# Detailed Table Information", "", ""])];
        let facts = facts(table).into_iter().chain(self.users_text(table));
        rows.extend(facts.map(|(label, value)| row([label, &value, ""])));
        rows
    }

    /// dbt searches this text for words such as `Type: VIEW`, so comments, paths and queries stay out of it.
    pub(super) async fn show_tables_extended(&self, database: Option<String>, pattern: &str) -> Result<Listing> {
        let database = database.map_or_else(|| self.context.session.database.clone(), |name| self.database(&name));
        let mut snapshot = self.snapshot().await?;
        self.require_database(&mut snapshot, &database).await?;
        let tables = self.tables(&mut snapshot, &database, &Pattern::of_show(Some(pattern))?).await?;
        let rows = tables.iter().map(|table| {
            let mut text = String::new();
            for (label, value) in facts(table) {
                let _ = writeln!(text, "{label}: {value}");
            }
            text += "Schema: root\n";
            for column in table.definition.all_columns() {
                let _ = writeln!(text, " |-- {}: {} (nullable = true)", column.name, column.type_name);
            }
            let is_temporary = self.context.session.temporaries.contains_key(&table.name.to_string());
            row([&database, &table.name.table, &is_temporary.to_string(), &text])
        });
        Ok(Listing::new("namespace tableName isTemporary:boolean information", rows))
    }

    fn users_text(&self, Table { definition, .. }: &Table) -> Facts {
        let pairs = |all: &BTreeMap<String, String>| {
            (!all.is_empty()).then(|| bracketed(all.iter().map(|(key, value)| format!("{key}={value}"))))
        };
        let mut facts = vec![
            ("Comment", definition.description.comment.clone()),
            ("Table Properties", pairs(&definition.description.properties)),
        ];
        match &definition.kind {
            TableKind::View { query, .. } => facts.push(("View Text", Some(query.clone()))),
            TableKind::Linked { resource, database, table } => {
                facts.extend([
                    ("Resource", Some(resource.clone())),
                    ("Hive Table", Some(format!("{database}.{table}"))),
                ]);
            }
            TableKind::Unreadable { what } => facts.push(("Unreadable", Some(what.clone()))),
            TableKind::Warehouse(tablets) => {
                facts.extend(layout_facts(&tablets.layout).map(|(label, clause)| (label, Some(clause))));
                facts.push(("Location", Some(self.engine.storage.stores.uri(&tablets.location))));
            }
            TableKind::Hive(files) => facts.extend([
                ("Num Buckets", files.buckets.as_ref().map(|buckets| buckets.count.to_string())),
                ("Bucket Columns", files.buckets.as_ref().map(|buckets| bracketed(&buckets.columns))),
                ("Location", Some(self.engine.storage.stores.uri(&files.location))),
                ("Serde Library", Some(files.encoding.format.classes().serde.into())),
                ("Storage Properties", pairs(&files.encoding.options)),
            ]),
        }
        facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
    }
}

fn facts(Table { name, definition, .. }: &Table) -> Facts {
    let description = &definition.description;
    let mut facts = vec![("Database", name.database.clone()), ("Table", name.table.clone())];
    facts.extend([("Owner", description.owner.clone()), ("Created Time", time(description.created))]);
    match &definition.kind {
        TableKind::View { .. } => facts.push(("Type", "VIEW".into())),
        TableKind::Linked { .. } | TableKind::Unreadable { .. } => facts.push(("Type", "EXTERNAL".into())),
        TableKind::Warehouse(_) => facts.extend([("Type", "MANAGED".into()), ("Provider", "olap".into())]),
        TableKind::Hive(files) => {
            let provider = name_in(&PROVIDERS, files.encoding.format).filter(|_| files.is_spark).unwrap_or("hive");
            facts.extend([
                ("Type", if is_called_managed(name, files) { "MANAGED" } else { "EXTERNAL" }.into()),
                ("Provider", provider.into()),
            ]);
        }
    }
    let figure = |key| description.properties.get(key)?.parse::<u64>().ok();
    if let Some(size) = figure(SIZE) {
        facts.push((
            "Statistics",
            format!("{size} bytes{}", figure(ROWS).map(|rows| format!(", {rows} rows")).unwrap_or_default()),
        ));
    }
    facts
}
