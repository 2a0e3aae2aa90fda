//! Materialized views: warehouse tables that hold the result of a query, and that only a refresh writes.

mod alter;
mod analysis;
mod bases;
mod create;
mod freshness;
mod history;
mod lineage;
mod refresh;
mod requests;
mod show;

use std::sync::Arc;

use itertools::Itertools;
use skep_dialect::materialized::Statement;
use skep_dialect::{Name, Planned, TIME_ZONE};
use skep_idl::link::{Context, SessionState};
use skep_metastore::views::Materialization;
use skep_metastore::{Column, Snapshot, Table};
use skep_warehouse::definition::ViewOptions;

pub use self::freshness::{Candidate, Coverage};
pub use self::history::LISTINGS;
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

impl Run {
    pub async fn materialized_statement(&self, statement: Statement) -> Result<Outcome> {
        match statement {
            Statement::Create(view) => self.create_materialized_view(*view).await,
            Statement::Refresh { name, range, is_forced, waits } => {
                self.ask_for_refresh(&name, range, is_forced, waits).await
            }
            Statement::CancelRefresh(name) => self.cancel_refresh(&name).await,
            Statement::Alter { name, change } => self.alter_materialized_view(&name, change).await,
            Statement::Drop { name, if_exists } => self.drop_materialized_view(&name, if_exists).await,
            Statement::Show { database, filter } => self.list(self.show_views(database, filter).await?).await,
            Statement::ShowCreate(name) => self.list(self.show_create_materialized(&name).await?).await,
        }
    }

    /// This same operation, in the session in which a view's query runs.
    pub fn as_view(&self, view: &Table) -> Result<Self> {
        self.in_session_of(&view.definition.description.owner, definition_of(view)?)
    }

    fn in_session_of(&self, owner: &str, definition: &Materialization) -> Result<Self> {
        let mut settings = ViewOptions::read(&definition.properties)?.settings;
        settings.insert(TIME_ZONE.into(), definition.zone.clone());
        let session = SessionState { database: definition.database.clone(), settings, temporaries: Default::default() };
        let context = Context { user: owner.into(), session, ..self.context.clone() };
        Ok(Self { engine: Arc::clone(&self.engine), operation: Arc::clone(&self.operation), context, claim: None })
    }

    /// No temporary table or view hides it, as none can be meant.
    async fn require_view(&self, snapshot: &mut Snapshot, name: &Name) -> Result<Table> {
        let table = snapshot.table(&self.own_name(name)?).await?;
        let table = table.ok_or_else(|| Error::TableNotFound(name.written.clone()))?;
        definition_of(&table).map(drop).map(|()| table)
    }
}

/// Fails if the table is a materialized view. `what` is the statement that would change it.
pub fn refuse_if_view(table: &Table, what: &str) -> Result<()> {
    match table.definition.materialization() {
        None => Ok(()),
        Some(_) => Err(Error::Invalid(format!(
            "{what} cannot change {}, which is a materialized view. Use REFRESH, ALTER or DROP MATERIALIZED VIEW",
            table.name
        ))),
    }
}

/// For each of a view's columns, the place of the query's column that it stores. `None` if the query no longer has one.
///
/// They go by name, since a `*` may have come to mean more.
pub fn stored_outputs(view: &Table, planned: &Planned) -> Option<Vec<usize>> {
    let given = create::columns_to_keep(planned);
    let wanted = view.definition.columns.iter().map(|column| (column.source.as_ref().unwrap_or(&column.name), column));
    let is_unchanged = wanted.clone().map(|(name, _)| name).eq(given.iter().map(|(name, _)| name));
    let find = |(place, (name, column)): (usize, (&String, &Column))| {
        let named = given.iter().positions(|(other, _)| other == name);
        let place = if is_unchanged { place } else { named.exactly_one().ok()? };
        create::can_store(column, &given[place].1).then_some(place)
    };
    wanted.enumerate().map(find).collect()
}

fn definition_of(view: &Table) -> Result<&Materialization> {
    view.definition.materialization().ok_or_else(|| Error::Invalid(format!("{} is not a materialized view", view.name)))
}

/// The view is as good as it was, and works again once its owner has the right back.
fn is_denial(error: &Error) -> bool {
    error.to_status().sql_state.as_deref() == Some("42501")
}

fn require_active(view: &Table) -> Result<()> {
    definition_of(view)?.inactive.as_ref().map_or(Ok(()), |reason| {
        Err(Error::Invalid(format!(
            "The materialized view {0} is inactive. {reason}. Use ALTER MATERIALIZED VIEW {0} ACTIVE",
            view.name
        )))
    })
}
