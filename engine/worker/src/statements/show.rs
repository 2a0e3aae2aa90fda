//! SHOW, in Hive's shapes.

use std::collections::BTreeSet;

use skep_dialect::{Name, PartitionSpec, Show};
use skep_functions::Zone;
use skep_hive::partition_values;

use super::insert::{canonical, fixed_values};
use crate::error::{Error, Result};
use crate::pattern::Pattern;
use crate::result::Listing;
use crate::run::Run;

impl Run {
    pub(super) async fn show(&self, show: Show) -> Result<Listing> {
        match show {
            Show::Databases { pattern } => {
                matching("database_name", self.snapshot().await?.database_names().await?, pattern)
            }
            Show::Tables { database, pattern, only_views } => {
                matching("tab_name", self.table_names(database, only_views).await?, pattern)
            }
            Show::Functions { pattern } => matching("tab_name", skep_functions::names(), pattern),
            Show::Function { name, extended } => Ok(describe_function(&name, extended)),
            Show::Partitions { table, filter } => self.show_partitions(&table, filter).await,
            Show::Table { name, formatted } => self.describe_table(&name, formatted).await,
            Show::Database(name) => self.describe_database(&name).await,
        }
    }

    /// Temporary views are listed with the current database, from which their names work.
    async fn table_names(&self, database: Option<String>, only_views: bool) -> Result<BTreeSet<String>> {
        let session = &self.context.session;
        let temporary = session.temporary_views.keys().filter(|_| database.is_none()).cloned();
        let database = database.as_ref().unwrap_or(&session.database);
        let mut snapshot = self.snapshot().await?;
        snapshot.require_database(database).await?;
        let stored =
            snapshot.tables(database).await?.into_iter().filter(|table| !only_views || table.definition.is_view());
        Ok(stored.map(|table| table.name.table).chain(temporary).collect())
    }

    async fn show_partitions(&self, name: &Name, filter: PartitionSpec) -> Result<Listing> {
        let mut snapshot = self.snapshot().await?;
        let table = self.table(&mut snapshot, name).await?;
        let columns = &table.definition.partition_columns;
        if columns.is_empty() {
            return Err(Error::Invalid(format!("Table {name} is not a partitioned table")));
        }
        let wanted = fixed_values(&table, filter, self.zone()?)?;
        let mut partitions = snapshot.partitions(&table.id).await?;
        partitions.retain(|partition| {
            partition_values(partition).zip(columns).all(|((_, value), column)| {
                let wanted = wanted.iter().find(|(name, _)| *name == column.name);
                wanted.is_none_or(|(_, wanted)| canonical(column, value, Zone::Utc).is_ok_and(|value| value == *wanted))
            })
        });
        Ok(Listing::of_lines("partition", partitions))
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
