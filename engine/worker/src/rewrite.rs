//! Plans a query so that it reads materialized views in the place of its tables, where that gives the same rows.
//!
//! The views are found in the query's own snapshot. What may take reading files is asked only of the views that a first
//! rewrite has chosen: whether they are fresh, and whether their sums have overflowed. The rewrite is then made again
//! with the answers, until it rests on no guess.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;
use skep_dialect::warehouse::{Aspect, PartitionNames};
use skep_dialect::{Planned, Query, parse_query};
use skep_functions::{Dependence, types};
use skep_hive::{HiveTable, Home};
use skep_metastore::{Snapshot, Table};
use skep_optimizer::rewrite::{Extent, Rewritten, Source, View, rewrite, sources_of};
use skep_optimizer::{pinned_by_lookup, scan_of_lookup};
use skep_warehouse::Selection;

use crate::catalog::Namespace;
use crate::error::Result;
use crate::materialized::{Candidate, Coverage, stored_outputs};
use crate::relations::Relations;
use crate::rights::{Readers, Route};
use crate::run::Run;

/// How many views deep a query is rewritten, where one is built on another.
const MAX_LEVELS: usize = 3;

/// A view that may be of use.
struct Offer {
    candidate: Candidate,
    /// Its query, as it was planned.
    planned: Planned,
    view: View,
    /// Until it is, the view is taken to be fresh.
    is_checked: bool,
}

impl Run {
    /// Also gives a line for each view that the plan reads.
    pub async fn plan_with_views(&self, query: Query) -> Result<(Planned, Vec<String>)> {
        if query.tables.is_empty() || !self.may_rewrite()? {
            return Ok((self.plan(query).await?, Vec::new()));
        }
        self.check_settings()?;
        let (planned, lines) = self.operation.unless_stopped(self.rewritten(&query)).await??;
        lines.iter().for_each(|line| self.operation.log(line.clone()));
        Ok((planned, lines))
    }

    async fn rewritten(&self, query: &Query) -> Result<(Planned, Vec<String>)> {
        let namespace = self.namespace();
        let plan_and_offer = async |snapshot: &mut Snapshot| -> Result<_> {
            let (mut relations, mut readers) = self.relations_of(snapshot, query, &namespace).await?;
            let planned = relations.plan(query, &namespace, &readers.route(), &self.scope()?, None)?;
            // No view can beat that.
            if is_key_lookup(&planned.plan) {
                return Ok((planned, Vec::new()));
            }
            let offers = self.offers(snapshot, &mut readers, &planned.plan, &mut relations).await?;
            Ok((planned, offers))
        };
        let (mut planned, offers) = self.engine.storage.metastore.read(plan_and_offer).await?;
        let Some((plan, lines)) = self.choose(&planned.plan, offers).await? else { return Ok((planned, Vec::new())) };
        planned.plan = plan;
        Ok((planned, lines))
    }

    /// The views that the user may read, and that read only tables which the plan reads, or other such views. The
    /// smallest come first.
    async fn offers(
        &self,
        snapshot: &mut Snapshot,
        readers: &mut Readers,
        plan: &LogicalPlan,
        relations: &mut Relations,
    ) -> Result<Vec<Offer>> {
        let providers = providers_of(plan);
        let mut known = providers.iter().filter_map(stored_table).unique_by(|table| &table.id).cloned().collect_vec();
        let (mut offers, mut asked) = (Vec::<Offer>::new(), 0);
        for _ in 0..MAX_LEVELS {
            let mut found = self.views_over(snapshot, &known[asked..].iter().collect_vec()).await?;
            asked = known.len();
            found.retain(|candidate| {
                let mut bases = candidate.definition.sources.iter().filter(|source| source.query.is_none());
                bases.all(|base| known.iter().any(|table| table.name == base.name()))
                    && offers.iter().all(|offer| offer.candidate.view.table().id != candidate.view.table().id)
            });
            for candidate in found {
                let table = candidate.view.table().clone();
                if !readers.may_read_whole(snapshot, &table.name).await? {
                    continue;
                }
                match self.offer(snapshot, readers, candidate, relations).await {
                    Ok(Some(offer)) => {
                        offers.push(offer);
                        known.push(table);
                    }
                    Ok(None) => {}
                    Err(error) => {
                        self.operation.log(format!("Passed over the materialized view {}: {error}", table.name))
                    }
                }
            }
        }
        offers.sort_by_cached_key(|offer| selection_of(&offer.view.stored).map(|rows| rows.stored_rows()));
        Ok(offers)
    }

    /// `None` if the view's query would now give other rows in this session than it gave to a refresh.
    async fn offer(
        &self,
        snapshot: &mut Snapshot,
        readers: &mut Readers,
        candidate: Candidate,
        relations: &mut Relations,
    ) -> Result<Option<Offer>> {
        let (table, query) = (candidate.view.table(), parse_query(&candidate.definition.query)?);
        let namespace = Namespace { database: candidate.definition.database.clone(), temporaries: BTreeSet::new() };
        // The rewritten query gives the rows of one that has been checked, whatever else the view has in it.
        self.find_relations(snapshot, readers, &Route::Open, &query, &namespace, relations).await?;
        let scope = self.as_view(table)?.scope()?;
        let planned = relations.plan(&query, &namespace, &Route::Open, &scope, None)?;
        let is_same = match scope.functions().dependence() {
            Dependence::Occasion => false,
            _ if candidate.zone() == self.zone()? => true,
            Dependence::Zone => false,
            Dependence::Nothing => !providers_of(&planned.plan).iter().any(is_read_in_zone),
        };
        let Some(outputs) = stored_outputs(table, &planned).filter(|_| is_same) else { return Ok(None) };
        let (definition, stored) = (picked(planned.plan.clone(), &outputs)?, relations.rows_of(&candidate.view)?);
        let view = View { name: table.name.table.clone(), definition, stored, rest: None };
        Ok(Some(Offer { candidate, planned, view, is_checked: false }))
    }

    async fn choose(&self, plan: &LogicalPlan, mut offers: Vec<Offer>) -> Result<Option<(LogicalPlan, Vec<String>)>> {
        let mut extents = Vec::<(Source, usize, Option<Extent>)>::new();
        while !offers.is_empty() {
            let (rewritten, unknown) = {
                let unknown = RefCell::new(Vec::new());
                let extent = |source: &Source, place| {
                    let known = extents.iter().find(|(own, column, _)| Arc::ptr_eq(own, source) && *column == place);
                    unknown.borrow_mut().extend(known.is_none().then(|| (Arc::clone(source), place)));
                    known?.2
                };
                let views = offers.iter().map(|offer| &offer.view).collect_vec();
                (rewrite(plan, &views, self.scope()?.functions(), &extent), unknown.take())
            };
            if let Some((source, place)) = unknown.into_iter().next() {
                let extent = extent_of(&source, place).await;
                extents.push((source, place, extent));
                continue;
            }
            let Some(Rewritten { plan, read, trusted }) = rewritten else { break };
            let Some(place) = trusted.into_iter().find(|place| !offers[*place].is_checked) else {
                return Ok(Some((plan, read.into_iter().map(|place| offers[place].line()).collect())));
            };
            let coverage = self.coverage(&offers[place].candidate).await;
            if !offers[place].limit_to(coverage).unwrap_or(false) {
                let name = offers.remove(place).candidate.view.table().name.clone();
                self.operation.log(format!("Passed over the materialized view {name}, which is stale"));
            }
        }
        Ok(None)
    }
}

impl Offer {
    /// Whether anything is left of it.
    fn limit_to(&mut self, coverage: Coverage) -> Result<bool> {
        self.is_checked = true;
        let Coverage::Partial(partial) = coverage else { return Ok(matches!(coverage, Coverage::Whole)) };
        let names = partial.partitions.iter().map(|(name, _)| name.clone()).collect();
        let fresh = Aspect::Partitions(PartitionNames { is_temporary: false, names });
        // As a source of its own, it matches no view that is built on this one.
        self.view.stored = provider_as_source(self.candidate.view.provider(&fresh)?);
        let Some(outputs) = stored_outputs(self.candidate.view.table(), &self.planned) else { return Ok(false) };
        self.view.rest = Some(picked(partial.rest(&self.planned)?, &outputs)?);
        Ok(true)
    }

    fn line(&self) -> String {
        let rest = if self.view.rest.is_some() { ", and its base tables for stale or missing partitions" } else { "" };
        format!("Reads the materialized view {}{rest}", self.candidate.view.table().name)
    }
}

/// The plan's columns at these places. A table under a `*` may have gained some since the view was made.
fn picked(plan: LogicalPlan, places: &[usize]) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    if places.iter().copied().eq(0..columns.len()) {
        return Ok(plan);
    }
    Ok(LogicalPlanBuilder::from(plan)
        .project(places.iter().map(|place| Expr::Column(columns[*place].clone())))?
        .build()?)
}

fn is_key_lookup(plan: &LogicalPlan) -> bool {
    let table = scan_of_lookup(plan).and_then(|scan| source_as_provider(&scan.source).ok());
    let rows = table.as_ref().and_then(|table| table.downcast_ref::<Selection>());
    rows.is_some_and(|rows| rows.is_keyed_by(&pinned_by_lookup(plan)))
}

fn providers_of(plan: &LogicalPlan) -> Vec<Arc<dyn TableProvider>> {
    sources_of(plan).iter().filter_map(|source| source_as_provider(source).ok()).collect()
}

fn selection_of(source: &Source) -> Option<Selection> {
    source_as_provider(source).ok()?.downcast_ref::<Selection>().cloned()
}

/// The table, if it is read whole and a view could be defined on it.
fn stored_table(provider: &Arc<dyn TableProvider>) -> Option<&Table> {
    match provider.downcast_ref::<Selection>() {
        Some(rows) => rows.names.is_none().then(|| rows.table.table()),
        None => provider.downcast_ref::<HiveTable>().filter(|hive| hive.home != Home::Session).map(|hive| &hive.table),
    }
}

/// A Hive table's files may hold what a clock showed, and not the instant.
fn is_read_in_zone(provider: &Arc<dyn TableProvider>) -> bool {
    let has_times =
        provider.schema().fields().iter().any(|field| types::contains(field.data_type(), types::is_timestamp));
    has_times && provider.is::<HiveTable>()
}

async fn extent_of(source: &Source, place: usize) -> Option<Extent> {
    let rows = selection_of(source)?;
    let (has_nulls, size) = rows.extent(place).await.ok()?;
    Some(Extent { rows: rows.stored_rows(), has_nulls, size })
}
