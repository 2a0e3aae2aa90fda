//! The views of `information_schema`. Each catalog has its own, whose rows are made when a query reads them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use skep_dialect::HiveType;
use skep_functions::convert;
use skep_hive::column_type;
use skep_idl::OWN_CATALOG;
use skep_metastore::{Column, Description, Snapshot, Table, TableDefinition, TableId, TableKind, TableName};
use skep_warehouse::definition::default_text;

use super::{catalog_of, qualified};
use crate::error::{Error, Result};
use crate::pattern::Pattern;
use crate::result::{Listing, Row, cell, row};
use crate::run::Run;
use crate::{loads, materialized};

const NAME: &str = "information_schema";
const SCHEMATA: &str = "schemata";

/// Each view's name and header, and the rows that one table gives it, without the three names that they begin with.
type View = (&'static str, &'static str, fn(&TableDefinition) -> Vec<Row>);

const VIEWS: [View; 4] = [
    (
        "columns",
        "table_catalog table_schema table_name column_name ordinal_position:int column_default is_nullable data_type \
         character_maximum_length:int numeric_precision:int numeric_scale:int is_partition_column comment",
        |table| table.all_columns().zip(1..).map(|(column, position)| column_row(table, column, position)).collect(),
    ),
    (SCHEMATA, "catalog_name schema_name schema_owner comment", |_| Vec::new()),
    ("tables", "table_catalog table_schema table_name table_type table_owner comment", |table| {
        let (kind, description) = (if table.is_view() { "VIEW" } else { "BASE TABLE" }, &table.description);
        vec![vec![cell(kind), cell(&description.owner), description.comment.clone()]]
    }),
    ("views", "table_catalog table_schema table_name view_definition", |table| match &table.kind {
        TableKind::View { query, .. } => vec![row([query])],
        _ => Vec::new(),
    }),
];

pub fn is_it(database: &str) -> bool {
    database.rsplit('.').next() == Some(NAME)
}

pub fn description() -> Description {
    Description { owner: "public".into(), created: 0, comment: None, properties: Default::default() }
}

fn headers() -> impl Iterator<Item = (&'static str, &'static str)> {
    VIEWS.iter().map(|(name, header, _)| (*name, *header)).chain(loads::LISTINGS).chain(materialized::LISTINGS)
}

pub fn views(database: &str) -> impl Iterator<Item = Table> {
    headers().map(move |(name, header)| {
        let column = |(name, type_name): (&str, &str)| Column {
            name: name.into(),
            type_name: type_name.into(),
            ..Column::default()
        };
        let definition = TableDefinition {
            description: description(),
            columns: Listing::columns(header).map(column).collect(),
            partition_columns: Vec::new(),
            kind: TableKind::View { query: format!("SELECT * FROM {name}"), database: database.into() },
        };
        Table { id: TableId::random(), name: TableName { database: database.into(), table: name.into() }, definition }
    })
}

impl Run {
    pub async fn information(&self, snapshot: &mut Snapshot, view: &TableName) -> Result<Arc<dyn TableProvider>> {
        let found = headers().find(|(name, _)| *name == view.table);
        let (name, header) = found.ok_or_else(|| Error::TableNotFound(view.to_string()))?;
        let rows = match VIEWS.iter().find(|(known, ..)| *known == name) {
            Some((.., rows_of)) => self.rows_of_tables(snapshot, view, *rows_of).await?,
            // Jobs are only in our own catalog.
            None if catalog_of(&view.database).is_some() => Vec::new(),
            None if loads::LISTINGS.iter().any(|(known, _)| *known == name) => {
                self.load_listing(snapshot, name).await?
            }
            None => self.task_listing(snapshot, name).await?,
        };

        let (columns, texts) = Listing::new(header, rows).into_batch()?;
        let typed = columns.iter().zip(texts.columns()).map(|(column, texts)| {
            Ok((&column.name, convert(texts, column.data_type.to_field("").data_type())?, true))
        });
        let batch = RecordBatch::try_from_iter_with_nullable(typed.collect::<Result<Vec<_>>>()?)?;
        Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
    }

    async fn rows_of_tables(
        &self,
        snapshot: &mut Snapshot,
        view: &TableName,
        rows_of: fn(&TableDefinition) -> Vec<Row>,
    ) -> Result<Vec<Row>> {
        let (catalog, mut rows) = (catalog_of(&view.database), Vec::new());
        let catalog_name = catalog.unwrap_or(OWN_CATALOG);
        for name in self.database_names(snapshot, catalog, &Pattern::ALL).await? {
            let database = qualified(catalog, &name);
            if view.table == SCHEMATA {
                let (Description { owner, comment, .. }, _) = self.require_database(snapshot, &database).await?;
                rows.push(vec![cell(catalog_name), cell(name), cell(owner), comment]);
                continue;
            }
            for table in self.tables(snapshot, &database, &Pattern::ALL).await? {
                let names = row([catalog_name, &name, &table.name.table]);
                rows.extend(rows_of(&table.definition).into_iter().map(|cells| [names.clone(), cells].concat()));
            }
        }
        Ok(rows)
    }
}

fn column_row(table: &TableDefinition, column: &Column, position: usize) -> Row {
    let (length, precision, scale) = match column_type(column) {
        Ok(HiveType::Varchar(length) | HiveType::Char(length)) => (cell(length), None, None),
        Ok(HiveType::Decimal { precision, scale }) => (None, cell(precision), cell(scale)),
        _ => (None, None, None),
    };
    let is_in_key = table.tablets().is_some_and(|tablets| tablets.layout.partition_key.contains(&column.name));
    let is_partition = if is_in_key || position > table.columns.len() { "YES" } else { "NO" };
    let is_nullable = if column.traits.is_required { "NO" } else { "YES" };
    let mut cells = vec![
        cell(&column.name),
        cell(position),
        default_text(&column.traits),
        cell(is_nullable),
        cell(&column.type_name),
    ];
    cells.extend([length, precision, scale, cell(is_partition), column.comment.clone()]);
    cells
}
