//! Which materialized views a query could read in the place of its tables, and how much of each is up to date.
//!
//! It takes two steps. [`Run::views_over`] reads only the catalog, in the query's own snapshot. [`Run::coverage`] may
//! list files, so it comes once the snapshot has been dropped, and best only for a view that would be of use.

use std::collections::HashSet;

use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use skep_functions::Zone;
use skep_metastore::views::Materialization;
use skep_metastore::warehouse::{Bounds, now};
use skep_metastore::{Snapshot, Table};
use skep_warehouse::WarehouseTable;
use skep_warehouse::definition::{Consistency, ViewOptions};

use super::bases::{Base, Inputs};
use super::{definition_of, lineage};
use crate::catalog::Key;
use crate::error::Result;
use crate::run::Run;

/// An active view that may be used for rewriting, with its base tables as the same snapshot has them.
pub struct Candidate {
    pub view: WarehouseTable,
    /// It has the query's text, and the database in which its names are looked up.
    pub definition: Materialization,
    options: ViewOptions,
    bases: Vec<Base>,
}

impl Candidate {
    /// The time zone in which its query runs.
    pub fn zone(&self) -> Zone {
        Zone::parse(&self.definition.zone).unwrap_or(Zone::Utc)
    }
}

/// How much of a view may be read in the place of its query.
pub enum Coverage {
    None,
    Whole,
    Partial(Box<Partial>),
}

/// Some of a view's partitions are fresh, and others are stale or missing.
pub struct Partial {
    /// The names of the fresh ones, at least one, with the values of the view's partition column that they hold.
    pub partitions: Vec<(String, Bounds)>,
    view: Table,
    /// The reference table, cut down to its partitions that belong to none of those.
    remainder: lineage::Provider,
}

impl Partial {
    /// Turns the view's query, as it was planned and before it is optimized, into one for just the rows that the
    /// fresh partitions lack.
    pub fn rest(&self, planned: &skep_dialect::Planned) -> Result<LogicalPlan> {
        lineage::restricted(&self.view, planned, &self.remainder)
    }
}

impl Run {
    /// The views that read any of these tables, by name. It asks nothing of the catalog about a warehouse table that
    /// no view has ever read, and makes one look-up for any other.
    pub async fn views_over(&self, snapshot: &mut Snapshot, tables: &[&Table]) -> Result<Vec<Candidate>> {
        let (mut views, mut candidates) = (Vec::new(), Vec::new());
        for table in tables {
            views.extend(snapshot.views_of(table).await?);
        }
        for view in views.into_iter().sorted_by(|a, b| a.name.cmp(&b.name)).dedup_by(|a, b| a.id == b.id) {
            // A view that cannot be opened is no reason for a query on other tables to fail.
            match self.candidate(snapshot, view).await {
                Ok(candidate) => candidates.extend(candidate),
                Err(error) => tracing::debug!("A materialized view is passed over: {error}"),
            }
        }
        Ok(candidates)
    }

    async fn candidate(&self, snapshot: &mut Snapshot, view: Table) -> Result<Option<Candidate>> {
        let definition = definition_of(&view)?.clone();
        let mut options = ViewOptions::read(&definition.properties)?;
        if !options.is_for_rewriting || options.consistency == Consistency::Disable {
            return Ok(None);
        }
        let (run, mut bases) = (self.as_view(&view)?, Vec::new());
        for source in &definition.sources {
            // An attached catalog does not tell us when its tables change.
            let entry = self.find(snapshot, &Key::Stored(source.name())).await?;
            match entry.filter(|entry| definition.objection(source, Some(&entry.table)).is_none()) {
                None => return Ok(None),
                Some(entry) if source.query.is_none() => bases.push(run.base(snapshot, entry).await?),
                Some(_) => {}
            }
        }
        let is_lenient = options.consistency == Consistency::Loose || options.staleness_millis > 0;
        let names = definition.sources.iter().map(|source| source.name());
        if is_lenient && !self.may_serve_stale(snapshot, &view, names).await? {
            (options.consistency, options.staleness_millis) = (Consistency::Checked, 0);
        }
        let view = self.engine.warehouse.open(snapshot, view).await?;
        Ok(Some(Candidate { view, definition, options, bases }))
    }

    /// What the view's properties allow. It lists the files of Hive tables, and gives `None` if it cannot.
    pub async fn coverage(&self, candidate: &Candidate) -> Coverage {
        self.checked_coverage(candidate).await.unwrap_or_else(|error| {
            tracing::debug!("{} is passed over: {error}", candidate.view.table().name);
            Coverage::None
        })
    }

    async fn checked_coverage(&self, Candidate { view, definition, options, bases }: &Candidate) -> Result<Coverage> {
        let readings = view.readings().collect_vec();
        let Some(refreshed) = readings.iter().flatten().map(|reading| reading.time).max() else {
            return Ok(Coverage::None);
        };
        let is_filled = readings.iter().all(Option::is_some);
        if options.consistency == Consistency::Loose || (is_filled && now() - refreshed < options.staleness_millis) {
            return Ok(Coverage::Whole);
        }
        let inputs = Inputs::of(definition, bases.clone()).await?;
        if !readings.iter().flatten().any(|reading| reading.others == inputs.others) {
            return Ok(Coverage::None);
        }
        // The usual case, which is told without working out where each base partition belongs.
        let read = readings.iter().flatten().filter(|reading| reading.others == inputs.others).collect_vec();
        if read.len() == readings.len()
            && read.iter().fold(0_u64, |sum, reading| sum.wrapping_add(reading.reference)) == inputs.reference_stamp()
        {
            return Ok(Coverage::Whole);
        }
        let Some(reference) = &inputs.reference else { return Ok(Coverage::None) };
        let slots = view.slots(&reference.partitions()?, self.as_view(view.table())?.scope()?.functions())?;
        let (fresh, stale): (Vec<_>, Vec<_>) = slots.into_iter().partition(|slot| slot.is_fresh(inputs.others));
        if fresh.is_empty() {
            return Ok(Coverage::None);
        }
        let missing: HashSet<_> = stale.iter().flat_map(|slot| &slot.sources).map(String::as_str).collect();
        Ok(Coverage::Partial(Box::new(Partial {
            remainder: reference.only(&missing)?,
            partitions: fresh.into_iter().map(|slot| (slot.name, slot.bounds)).collect(),
            view: view.table().clone(),
        })))
    }
}
