//! CREATE and DROP MATERIALIZED VIEW.

use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use skep_dialect::materialized::{Create, Scheme};
use skep_dialect::{HiveType, IfExists, Name, Planned, TIME_ZONE, suggestion};
use skep_functions::{OnFailure, Typed, Zone, types};
use skep_metastore::views::{Materialization, Origin, Request, Trigger};
use skep_metastore::warehouse::now;
use skep_metastore::{Column, Table, Transaction};
use skep_warehouse::definition::ViewOptions;

use super::analysis::{Analysis, check_sources};
use super::definition_of;
use crate::catalog::catalog_of;
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::{check_distinct, is_free};

/// StarRocks' name for the setting, Spark's and Hive's.
const ZONE_SETTINGS: [&str; 3] = ["time_zone", TIME_ZONE, "hive.local.time.zone"];

impl Run {
    pub(super) async fn create_materialized_view(&self, statement: Create) -> Result<Outcome> {
        let Create { name, if_not_exists, columns, mut notes, scheme, is_deferred, partitioning, mut layout, .. } =
            statement;
        let (name, if_exists) = (self.own_name(&name)?, if if_not_exists { IfExists::Keep } else { IfExists::Fail });
        if !is_free(&mut self.snapshot().await?, &name, if_exists).await? {
            return Ok(Outcome::default());
        }
        let properties = ViewOptions::take(&mut notes.properties)?;
        self.check_view_group(&properties).await?;
        let mut definition = Materialization {
            query: statement.query_text,
            database: self.context.session.database.clone(),
            zone: zone_in(&properties)?.map_or_else(|| self.zone(), Ok)?.to_string(),
            trigger: self.trigger(scheme)?,
            is_deferred,
            properties,
            sources: Vec::new(),
            partitioning: None,
            inactive: None,
        };
        // With the session's temporary objects, so that none is taken for the stored table of its name.
        let mut session = self.in_session_of(&self.context.user, &definition)?;
        session.context.session.temporaries.clone_from(&self.context.session.temporaries);
        let analysis = session.analyze_view(statement.query).await?;
        let columns = stored_columns(&analysis, columns)?;
        if let Some((key, grouping)) = partitioning {
            let place = columns.iter().position(|column| column.name == key).ok_or_else(|| {
                let hint = suggestion(&key, columns.iter().map(|column| column.name.as_str()));
                Error::Invalid(format!("PARTITION BY needs one of the view's columns, and {key} is none{hint}"))
            })?;
            let (derivation, scheme) = session.derivation(&analysis, (&key, place), grouping)?;
            (definition.partitioning, layout.partitioning, layout.partition_key) =
                (Some(derivation), scheme, vec![key]);
        }
        definition.sources = analysis.sources;
        let edit = self.engine.warehouse.create_view(name, self.description(notes), columns, layout, definition)?;

        let (mut transaction, view) = (self.final_transaction().await?, edit.table().clone());
        if is_free(&mut transaction, &view.name, if_exists).await? {
            check_sources(&mut transaction, definition_of(&view)?).await?;
            edit.record(&mut transaction).await?;
            link(&mut transaction, &view).await?;
            if !is_deferred {
                transaction.request_refresh(&view, Request::new(Origin::Statement)).await?;
            }
            transaction.commit().await?;
        }
        Ok(Outcome::default())
    }

    /// With IF EXISTS, a table or plain view is left alone: dbt-hive drops every name as a materialized view.
    pub(super) async fn drop_materialized_view(&self, name: &Name, if_exists: bool) -> Result<Outcome> {
        let (stored, mut transaction) = (self.stored_name(name), self.final_transaction().await?);
        let is_view = |table: &Table| table.definition.materialization().is_some();
        if if_exists && !transaction.table(&stored).await?.as_ref().is_some_and(is_view) {
            return Ok(Outcome::default());
        }
        let view = self.require_view(&mut transaction, name).await?;
        transaction.drop_table(&view).await?;
        transaction.commit().await?;
        Ok(Outcome::default())
    }

    /// START is read in this session's time zone.
    pub(super) fn trigger(&self, scheme: Scheme) -> Result<Trigger> {
        Ok(match scheme {
            Scheme::Manual => Trigger::Manual,
            Scheme::OnChange => Trigger::Change,
            Scheme::Every { start: None, seconds } => Trigger::Timer { start: now(), seconds, is_start_given: false },
            Scheme::Every { start: Some(text), seconds } => {
                let time =
                    self.scope()?.functions().cast_or(Typed::literal(&*text), &types::TIMESTAMP, OnFailure::Null)?;
                let Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) = time.constant()? else {
                    return Err(Error::Invalid(format!("START needs a date and time, and '{text:.100}' is none")));
                };
                Trigger::Timer { start: micros / 1000, seconds, is_start_given: true }
            }
        })
    }
}

/// Sets up what starts the refreshes of a view that the transaction has just stored.
pub async fn link(transaction: &mut Transaction, view: &Table) -> Result<()> {
    let definition = definition_of(view)?;
    let options = ViewOptions::read(&definition.properties)?;
    let triggering = definition.sources.iter().filter(|source| source.query.is_none() && !options.excludes(source));
    for source in triggering.filter(|_| definition.trigger == Trigger::Change) {
        let table = transaction.table(&source.name()).await?;
        if catalog_of(&source.database).is_some() || table.is_some_and(|table| table.definition.tablets().is_none()) {
            return Err(Error::Invalid(format!(
                "REFRESH ASYNC follows the commits to warehouse tables, and {} is a Hive table, whose files may change \
                 unseen. Add EVERY (INTERVAL ...), or name the table in excluded_trigger_tables",
                source.name()
            )));
        }
    }
    Ok(transaction.link_view(view, |source| options.excludes(source)).await?)
}

/// The time zone that a view's `session.` properties give.
pub fn zone_in(properties: &BTreeMap<String, String>) -> Result<Option<Zone>> {
    let settings = ViewOptions::read(properties)?.settings;
    let parse =
        |name: &String| Zone::parse(name).ok_or_else(|| Error::Invalid(format!("'{name:.100}' is not a time zone")));
    ZONE_SETTINGS.iter().find_map(|key| settings.get(*key)).map(parse).transpose()
}

fn stored_columns(analysis: &Analysis, mut declared: Vec<(String, Option<String>)>) -> Result<Vec<Column>> {
    let given = columns_to_keep(&analysis.planned);
    if declared.is_empty() {
        declared = given.iter().map(|(name, _)| (name.clone(), None)).collect();
    } else if declared.len() != given.len() {
        let (named, given) = (declared.len(), given.len());
        return Err(Error::Invalid(format!("The view names {named} columns, but its query gives {given}")));
    }
    check_distinct(declared.iter().map(|(name, _)| name))?;
    // A Hive table's lengths count characters, and its files need not keep to them.
    let keeps_lengths = !analysis.reads_hive_tables();
    let column = |((name, comment), (source, data_type)): ((String, _), (String, HiveType))| {
        let type_name = if keeps_lengths { data_type } else { without_length(data_type) }.to_string();
        Column { source: Some(source).filter(|source| *source != name), name, type_name, comment, ..Column::default() }
    };
    Ok(declared.into_iter().zip(given).map(column).collect())
}

/// The query's columns, with their names in lower case.
pub fn columns_to_keep(planned: &Planned) -> Vec<(String, HiveType)> {
    planned.columns.iter().map(|(name, data_type)| (name.to_lowercase(), data_type.clone())).collect()
}

/// Whether a view's column holds any value of this type as it is.
pub fn can_store(column: &Column, given: &HiveType) -> bool {
    [given.clone(), without_length(given.clone())]
        .iter()
        .any(|one| one.to_string().eq_ignore_ascii_case(&column.type_name))
}

fn without_length(data_type: HiveType) -> HiveType {
    if matches!(data_type, HiveType::Char(_) | HiveType::Varchar(_)) { HiveType::String } else { data_type }
}
