//! ALTER MATERIALIZED VIEW.

use std::collections::BTreeMap;

use skep_dialect::materialized::Alteration;
use skep_dialect::{IfExists, Name, parse_query};
use skep_metastore::views::{Materialization, Origin, Request, Trigger};
use skep_metastore::{Table, TableName, Transaction};
use skep_warehouse::definition::ViewOptions;

use super::analysis::check_sources;
use super::create::{link, zone_in};
use super::{definition_of, is_denial, stored_outputs};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::is_free;

impl Run {
    pub(super) async fn alter_materialized_view(&self, name: &Name, change: Alteration) -> Result<Outcome> {
        if let Alteration::Activate = change {
            return self.activate(name).await;
        }
        if let Alteration::Set(properties) = &change {
            self.check_view_group(&ViewOptions::take(&mut properties.clone())?).await?;
        }
        let mut transaction = self.final_transaction().await?;
        let view = self.require_view(&mut transaction, name).await?;
        match change {
            Alteration::Deactivate if definition_of(&view)?.inactive.is_none() => {
                transaction.deactivate_view(view, "It was made inactive by ALTER MATERIALIZED VIEW".into()).await?;
            }
            Alteration::Activate | Alteration::Deactivate => {}
            Alteration::Rename(new) => {
                let name = self.sibling(&view, &new, "RENAME")?;
                is_free(&mut transaction, &name, IfExists::Fail).await?;
                transaction.put_table(&Table { name, ..view }).await?;
            }
            Alteration::Swap(other) => {
                let name = self.sibling(&view, &other, "SWAP WITH")?;
                let other = transaction.table(&name).await?.ok_or(Error::TableNotFound(other.written))?;
                definition_of(&other)?;
                transaction.swap_names(&view, &other).await?;
            }
            Alteration::Refresh(scheme) => {
                let definition = Materialization { trigger: self.trigger(scheme)?, ..definition_of(&view)?.clone() };
                transaction.drop_schedule(&view).await?;
                self.redefine_view(&mut transaction, &view, definition, BTreeMap::new()).await?;
            }
            Alteration::Set(mut properties) => {
                let (mut definition, own) = (definition_of(&view)?.clone(), ViewOptions::take(&mut properties)?);
                if zone_in(&own)?.is_some_and(|zone| zone.to_string() != definition.zone) {
                    return Err(Error::Invalid(
                        "A view's time zone cannot change, as its stored rows depend on it".into(),
                    ));
                }
                definition.properties.extend(own);
                self.in_session_of(&self.context.user, &definition)?.check_settings()?;
                self.redefine_view(&mut transaction, &view, definition, properties).await?;
            }
        }
        transaction.commit().await?;
        Ok(Outcome::default())
    }

    /// Analyzes the query again, over whatever has its tables' names now.
    async fn activate(&self, name: &Name) -> Result<Outcome> {
        let view = self.require_view(&mut self.snapshot().await?, name).await?;
        if definition_of(&view)?.inactive.is_none() {
            return Ok(Outcome::default());
        }
        let unfit = |error: Error| match error {
            Error::Stopped | Error::Catalog(_) | Error::Internal(_) => error,
            _ if is_denial(&error) => error,
            _ => {
                Error::Invalid(format!("The materialized view {} cannot be made active. {}", view.name, error.cause()))
            }
        };
        let analyzed = self.as_view(&view)?.reanalyzed(&view).await.map_err(unfit)?;

        let mut transaction = self.final_transaction().await?;
        let view = transaction.table_by_id(&view.id).await?.ok_or(skep_metastore::Error::TableDropped)?;
        check_sources(&mut transaction, &analyzed).await?;
        let (sources, partitioning) = (analyzed.sources, analyzed.partitioning);
        let definition = Materialization { sources, partitioning, inactive: None, ..definition_of(&view)?.clone() };
        let catches_up = definition.trigger != Trigger::Manual;
        self.redefine_view(&mut transaction, &view, definition, BTreeMap::new()).await?;
        if catches_up {
            transaction.request_refresh(&view, Request::new(Origin::Change)).await?;
        }
        transaction.commit().await?;
        Ok(Outcome::default())
    }

    async fn reanalyzed(&self, view: &Table) -> Result<Materialization> {
        let mut definition = definition_of(view)?.clone();
        let analysis = self.analyze_view(parse_query(&definition.query)?).await?;
        let changed = |what: &str| Error::Invalid(format!("Its query no longer gives the same {what}. Make it anew"));
        let outputs = stored_outputs(view, &analysis.planned).ok_or_else(|| changed("columns and types"))?;
        if let Some((old, tablets)) = definition.partitioning.take().zip(view.definition.tablets()) {
            let mut columns = view.definition.columns.iter().map(|column| column.name.as_str()).zip(outputs);
            let column = columns.find(|(name, _)| tablets.layout.partition_key.iter().any(|key| key == name));
            let (derivation, scheme) =
                self.derivation(&analysis, column.ok_or_else(|| changed("columns"))?, old.grouping)?;
            if scheme != tablets.layout.partitioning {
                return Err(changed("kind of partitions"));
            }
            definition.partitioning = Some(derivation);
        }
        Ok(Materialization { sources: analysis.sources, ..definition })
    }

    /// `properties` are those that any warehouse table may have.
    async fn redefine_view(
        &self,
        transaction: &mut Transaction,
        view: &Table,
        definition: Materialization,
        properties: BTreeMap<String, String>,
    ) -> Result<()> {
        let mut edit = self.engine.warehouse.edit(transaction, &view.id).await?;
        edit.redefine_view(definition)?;
        edit.set_properties(properties)?;
        let view = edit.table().clone();
        edit.record(transaction).await?;
        link(transaction, &view).await
    }

    /// A name with no database is in the view's.
    fn sibling(&self, view: &Table, other: &Name, what: &str) -> Result<TableName> {
        let name = TableName { database: view.name.database.clone(), table: other.table.clone() };
        if name == view.name || (other.database.is_some() && self.stored_name(other) != name) {
            return Err(Error::Invalid(format!("{what} needs another name in the same database")));
        }
        Ok(name)
    }
}
