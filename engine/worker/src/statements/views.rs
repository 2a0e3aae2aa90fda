//! CREATE VIEW. A view is kept as the text of its query, and planned anew each time it is read.

use skep_dialect::{CreateView, Name, Query};
use skep_idl::link::{Entry, SessionChange};
use skep_metastore::{Column, Table, TableDefinition, TableId, TableKind};

use super::check_distinct;
use super::query::columns_to_store;
use super::tables::is_free;
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::relations::{Key, Namespace, TemporaryView};
use crate::run::Run;

impl Run {
    pub(super) async fn create_view(&self, view: CreateView) -> Result<Outcome> {
        let CreateView { name, temporary, or_replace, if_not_exists, columns, notes, query, query_text } = view;
        let mut namespace = self.namespace();
        namespace
            .temporary_names
            .retain(|used| query.tables.iter().any(|name| name.database.is_none() && name.table == *used));
        if let Some(used) = namespace.temporary_names.first().filter(|_| !temporary) {
            return Err(Error::Invalid(format!(
                "The view {name} would outlive the temporary view {used}, which it reads"
            )));
        }
        let key = if temporary { Key::Temporary(name.table.clone()) } else { Key::Stored(self.stored_name(&name)) };
        let definition = TableDefinition {
            description: self.description(notes),
            columns: self.view_columns(query, &namespace, key, columns).await?,
            partition_columns: Vec::new(),
            kind: TableKind::View { query: query_text, database: namespace.database },
        };
        if temporary {
            let view = TemporaryView { definition, temporary_names: namespace.temporary_names };
            return self.keep_temporary_view(name, &view, or_replace, if_not_exists);
        }

        let table = Table { id: TableId::random(), name: self.stored_name(&name), generation: 0, definition };
        let mut transaction = self.final_transaction().await?;
        if let Some(old) = transaction.table(&table.name).await?.filter(|old| or_replace && old.definition.is_view()) {
            transaction.drop_table(&old.id).await?;
        }
        if is_free(&mut transaction, &table.name, if_not_exists).await? {
            transaction.create_table(&table).await?;
            transaction.commit().await?;
        }
        Ok(Outcome::default())
    }

    fn keep_temporary_view(
        &self,
        name: Name,
        view: &TemporaryView,
        or_replace: bool,
        if_not_exists: bool,
    ) -> Result<Outcome> {
        if name.database.is_some() {
            return Err(Error::Invalid(format!(
                "A temporary view belongs to no database, so it cannot be named {name}"
            )));
        }
        if self.is_temporary(&name) && !or_replace {
            return if if_not_exists {
                Ok(Outcome::default())
            } else {
                Err(Error::AlreadyExists(format!("Temporary view {name}")))
            };
        }
        let json = serde_json::to_string(view).map_err(|error| Error::Internal(error.to_string()))?;
        Ok(SessionChange::TemporaryView(Entry { key: name.table, value: Some(json) }).into())
    }

    async fn view_columns(
        &self,
        query: Query,
        namespace: &Namespace,
        key: Key,
        mut declared: Vec<(String, Option<String>)>,
    ) -> Result<Vec<Column>> {
        let found = columns_to_store(&self.plan_in(query, namespace, Some(key)).await?);
        if declared.is_empty() {
            declared = found.iter().map(|column| (column.name.clone(), None)).collect();
        } else if declared.len() != found.len() {
            return Err(Error::Invalid(format!(
                "The view names {} columns, but its query gives {}",
                declared.len(),
                found.len()
            )));
        }
        let sources = found.iter().map(|column| &column.name);
        check_distinct(declared.iter().map(|(name, _)| name))?;
        check_distinct(sources.clone())?;
        let columns = declared.into_iter().zip(&found).zip(sources).map(|(((name, comment), found), source)| Column {
            source: (*source != name).then(|| source.clone()),
            name,
            type_name: found.data_type.to_string(),
            comment,
        });
        Ok(columns.collect())
    }
}
