//! Which views rest on a table. Only active ones are listed, so a change that ends one is found in its own transaction.

use super::{Origin, Request, Source, Trigger, source_key};
use crate::memo::Question;
use crate::{Result, Snapshot, Table, TableId, TableKind, Transaction};

impl Snapshot {
    /// The active materialized views that read a table or a plain view.
    pub async fn views_of(&mut self, source: &Table) -> Result<Vec<Table>> {
        let question = Question::ViewsOf(source_key(source));
        if let Some(known) = self.recall(&question) {
            return Ok(known);
        }
        let views = self.linked_views(source, false).await?;
        Ok(self.remember(question, views))
    }

    async fn linked_views(&mut self, source: &Table, only_triggered: bool) -> Result<Vec<Table>> {
        if !source.definition.may_have_views() {
            return Ok(Vec::new());
        }
        let rows = sqlx::query_as(
            "SELECT id, database_name, name, definition FROM view_sources JOIN tables ON id = view_id \
             WHERE source = $1 AND triggers >= $2",
        );
        let rows = rows.bind(source_key(source)).bind(i64::from(only_triggered));
        rows.fetch_all(self.connection().await?).await?.into_iter().map(crate::snapshot::table).collect()
    }

    async fn objections(&mut self, table: &Table, now: Option<&Table>) -> Result<Vec<(Table, String)>> {
        let objection = |view: Table| {
            let (definition, key) = (view.definition.materialization()?, source_key(table));
            let reason = definition.objection(definition.sources.iter().find(|source| source.key == key)?, now)?;
            Some((view, reason))
        };
        Ok(self.views_of(table).await?.into_iter().filter_map(objection).collect())
    }
}

impl Transaction {
    /// Sets up whatever starts a stored view's refreshes, unless it is inactive.
    pub async fn link_view(&mut self, view: &Table, is_excluded: impl Fn(&Source) -> bool) -> Result<()> {
        self.unlink_view(&view.id).await?;
        let Some(definition) = view.definition.materialization().filter(|own| own.inactive.is_none()) else {
            return Ok(());
        };
        for source in &definition.sources {
            let triggers = definition.trigger == Trigger::Change && !is_excluded(source);
            let query = sqlx::query("INSERT INTO view_sources (source, view_id, triggers) VALUES ($1, $2, $3)");
            self.execute(query.bind(&source.key).bind(view.id.as_str()).bind(i64::from(triggers))).await?;
            if let Some(mut table) = self.table(&source.name()).await?
                && let TableKind::Warehouse(tablets) = &mut table.definition.kind
                && !std::mem::replace(&mut tablets.has_views, true)
            {
                self.write_table(&table).await?;
            }
        }
        self.keep_schedule(view).await
    }

    /// Makes a view inactive, and so all that rest on it.
    pub async fn deactivate_view(&mut self, view: Table, reason: String) -> Result<()> {
        let mut left = vec![(view, reason)];
        while let Some((mut view, reason)) = left.pop() {
            self.unlink_view(&view.id).await?;
            self.cancel_refreshes(&view, &format!("The view became inactive. {reason}")).await?;
            if let Some(definition) = view.definition.materialization_mut() {
                definition.inactive = Some(reason);
            }
            self.write_table(&view).await?;
            left.extend(self.objections(&view, Some(&view)).await?);
        }
        Ok(())
    }

    /// For a commit that changes a table's rows or partitions.
    pub async fn trigger_views(&mut self, table: &Table) -> Result<()> {
        for view in self.linked_views(table, true).await? {
            self.request_refresh(&view, Request::new(Origin::Change)).await?;
        }
        Ok(())
    }

    /// Deactivates the views that cannot rest on a table any more, which is now like this, or gone.
    pub(crate) async fn review_views(&mut self, table: &Table, now: Option<&Table>) -> Result<()> {
        for (view, reason) in self.objections(table, now).await? {
            self.deactivate_view(view, reason).await?;
        }
        Ok(())
    }

    async fn unlink_view(&mut self, view: &TableId) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM view_sources WHERE view_id = $1").bind(view.as_str())).await
    }
}
