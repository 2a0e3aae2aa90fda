//! SHOW, in Hive's shapes.

use std::collections::BTreeSet;

use skep_dialect::{Name, PartitionSpec, Show};
use skep_hive::HiveTable;
use skep_idl::CURRENT_CATALOG;
use skep_metastore::TableKind;
use skep_metastore::warehouse::Index;

use super::partition_spec::{fixed_values, tests_of};
use crate::catalog::{Entry, catalog_of};
use crate::error::{Error, Result};
use crate::pattern::Pattern;
use crate::result::{Listing, row};
use crate::run::Run;

impl Run {
    pub(super) async fn show(&self, show: Show) -> Result<Listing> {
        match show {
            Show::Catalogs { pattern } => matching("catalog", self.catalog_names(), pattern),
            Show::Databases { catalog, pattern } => {
                let catalog = catalog
                    .as_deref()
                    .filter(|name| *name != CURRENT_CATALOG)
                    .or(catalog_of(&self.context.session.database));
                let pattern = Pattern::of_show(pattern.as_deref())?;
                let names = self.database_names(&mut self.snapshot().await?, catalog, &pattern).await?;
                Ok(Listing::of_lines("database_name", names))
            }
            Show::Tables { database, pattern, only_views } => {
                matching("tab_name", self.table_names(database, only_views).await?, pattern)
            }
            Show::TablesExtended { database, pattern } => self.show_tables_extended(database, &pattern).await,
            Show::Columns { table, pattern } => {
                let table = self.described(&table).await?.table;
                matching("field", table.definition.all_columns().map(|column| &column.name), pattern)
            }
            Show::Partitions { table, filter } => self.show_partitions(&table, filter).await,
            Show::Properties { table, key } => self.show_properties(&table, key).await,
            Show::Create { name, only_view } => self.show_create(&name, only_view).await,
            Show::Indexes(table) => {
                let table = self.described(&table).await?.table;
                let indexes = table.definition.tablets().into_iter().flat_map(|tablets| &tablets.layout.indexes);
                let rows = indexes.map(|Index { name, column, comment }| {
                    row([name, &table.name.table, column, "", "bitmap", comment.as_deref().unwrap_or_default()])
                });
                Ok(Listing::new("idx_name tab_name col_names idx_tab_name idx_type comment", rows))
            }
            Show::Functions { pattern } => matching("tab_name", skep_functions::names(), pattern),
            Show::Function { name, extended } => Ok(describe_function(&name, extended)),
            Show::Table { name, detail, partition } => self.describe_table(&name, detail, partition).await,
            Show::Column { table, column, detail } => self.describe_column(&table, &column, detail).await,
            Show::Query(query) => self.describe_query(query).await,
            Show::Database(name) => self.describe_database(&name).await,
        }
    }

    /// Temporary views are listed with the current database, from which their names work.
    async fn table_names(&self, database: Option<String>, only_views: bool) -> Result<BTreeSet<String>> {
        let mut snapshot = self.snapshot().await?;
        let (mut found, database) = match database {
            Some(name) => (Vec::new(), self.database(&name)),
            None => (self.summaries(&mut snapshot, "").await?, self.context.session.database.clone()),
        };
        self.require_database(&mut snapshot, &database).await?;
        found.extend(self.summaries(&mut snapshot, &database).await?);
        Ok(found.into_iter().filter(|found| !only_views || found.is_view).map(|found| found.table).collect())
    }

    async fn show_partitions(&self, name: &Name, filter: PartitionSpec) -> Result<Listing> {
        if let Some(table) = self.warehouse_table(name).await?.filter(|_| filter.is_empty()) {
            return Ok(Listing::of_lines("partition", table.partition_names()));
        }
        let Entry { table, home, .. } = self.entry(name).await?;
        let is_linked = matches!(table.definition.kind, TableKind::Linked { .. });
        let unpartitioned = Error::Invalid(format!("Table {name} is not a partitioned table"));
        if table.definition.partition_columns.is_empty() && !is_linked {
            return Err(unpartitioned);
        }
        let table = HiveTable::load(self.environment()?, &mut self.snapshot().await?, table, home).await?;
        if !table.is_partitioned() {
            return Err(unpartitioned);
        }
        let tests = tests_of(&table, &fixed_values(&table.table, filter, self.zone()?)?)?;
        Ok(Listing::of_lines("partition", table.partition_names(&tests).await?))
    }

    async fn show_properties(&self, name: &Name, key: Option<String>) -> Result<Listing> {
        let description = self.described(name).await?.table.definition.description;
        let mut properties = description.properties;
        properties.extend(description.comment.map(|comment| ("comment".to_owned(), comment)));
        if let Some(key) = key {
            let value =
                properties.remove(&key).unwrap_or_else(|| format!("Table {name} does not have property: {key}"));
            properties = [(key, value)].into();
        }
        Ok(Listing::new("prpt_name prpt_value", properties.iter().map(|(key, value)| row([key, value]))))
    }
}

fn matching(
    header: &'static str,
    names: impl IntoIterator<Item = impl AsRef<str> + ToString>,
    pattern: Option<String>,
) -> Result<Listing> {
    let pattern = Pattern::of_show(pattern.as_deref())?;
    Ok(Listing::of_lines(header, names.into_iter().filter(|name| pattern.matches(name.as_ref()))))
}

fn describe_function(name: &str, extended: bool) -> Listing {
    let Some(function) = skep_functions::find(name) else {
        return Listing::of_lines("tab_name", [format!("Function '{name}' does not exist.")]);
    };
    let mut lines = vec![format!("{} - {}", function.usage(), function.description())];
    if extended {
        let synonyms: Vec<_> = function.synonyms().collect();
        lines.extend((!synonyms.is_empty()).then(|| format!("Synonyms: {}", synonyms.join(", "))));
        lines.extend([format!("Function kind:{:?}", function.kind), "Function type:BUILTIN".into()]);
    }
    Listing::of_lines("tab_name", lines)
}
