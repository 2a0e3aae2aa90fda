//! CREATE VIEW. A view is kept as the text of its query, and planned anew each time it is read.

use skep_dialect::{CreateView, IfExists, Name, Notes, Query};
use skep_hive::Home;
use skep_metastore::{Column, Table, TableDefinition, TableId, TableKind};

use super::check_distinct;
use super::create::make_room;
use super::query::columns_to_store;
use crate::catalog::{Key, Namespace, Temporary};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

impl Run {
    pub(super) async fn create_view(&self, view: CreateView) -> Result<Outcome> {
        self.define_view(view, false).await
    }

    /// A view that its own owner replaces keeps its grants. With logins, one that an admin alters keeps its owner too.
    async fn define_view(&self, view: CreateView, is_altered: bool) -> Result<Outcome> {
        let CreateView { name, temporary, if_exists, columns, notes, query, query_text } = view;
        let mut namespace = self.namespace();
        let keys: Vec<_> = query.tables.iter().map(|name| namespace.key(name)).collect();
        namespace.temporaries.retain(|used| keys.contains(&Key::Temporary(used.clone())));
        if let Some(used) = namespace.temporaries.first().filter(|_| !temporary) {
            let kind = if used.contains('.') { "table" } else { "view" };
            return Err(Error::Invalid(format!(
                "The view {name} would outlive the temporary {kind} {used}, which it reads"
            )));
        }
        let key = if temporary { Key::Temporary(name.table.clone()) } else { Key::Stored(self.own_name(&name)?) };
        let definition = TableDefinition {
            description: self.description(notes),
            columns: self.view_columns(query, &namespace, key, columns).await?,
            partition_columns: Vec::new(),
            kind: TableKind::View { query: query_text, database: namespace.database },
        };
        if temporary {
            let (key, view) =
                (temporary_view_key(&name)?, Temporary { definition, temporaries: namespace.temporaries });
            return if self.has_room(&key, if_exists)? { view.keep_as(key) } else { Ok(Outcome::default()) };
        }

        let mut table = Table { id: TableId::random(), name: self.own_name(&name)?, definition };
        let mut transaction = self.final_transaction().await?;
        let old = transaction.table(&table.name).await?;
        let old = old.filter(|old| old.definition.is_view() && if_exists == IfExists::Replace);
        match old.map(|old| (old.id, old.definition.description.owner)) {
            Some((id, owner)) if (is_altered && self.engine.policy.is_enforced) || owner == self.context.user => {
                (table.id, table.definition.description.owner) = (id, owner);
            }
            None if is_altered => return Err(Error::TableNotFound(name.written)),
            _ if make_room(&self.engine.storage, &mut transaction, &table, if_exists).await?.is_some() => {}
            _ => return Ok(Outcome::default()),
        }
        transaction.put_table(&table).await?;
        transaction.commit().await?;
        Ok(Outcome::default())
    }

    /// ALTER VIEW ... AS, which keeps the view's comment and properties.
    pub(super) async fn set_query(&self, name: &Name, query: Query, query_text: String) -> Result<Outcome> {
        let old = self.entry(name).await?;
        if !old.table.definition.is_view() {
            return Err(Error::Invalid(format!("{name} is a table, and this statement needs a view")));
        }
        let (description, temporary) = (old.table.definition.description, old.home == Home::Session);
        let notes = Notes { comment: description.comment, properties: description.properties };
        let (name, if_exists) = (name.clone(), IfExists::Replace);
        let view = CreateView { name, temporary, if_exists, columns: Vec::new(), notes, query, query_text };
        self.define_view(view, true).await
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
            ..Column::default()
        });
        Ok(columns.collect())
    }
}

pub fn temporary_view_key(name: &Name) -> Result<String> {
    if name.database.is_some() {
        return Err(Error::Invalid(format!("A temporary view belongs to no database, so it cannot be named {name}")));
    }
    Ok(name.table.clone())
}
