//! Works out what a view's query reads, and how its partitions derive from a base table's.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::LogicalPlan;
use skep_dialect::{Planned, Query, parse_query};
use skep_functions::Typed;
use skep_metastore::views::{Conversion, Derivation, Materialization, Source};
use skep_metastore::warehouse::Scheme;
use skep_metastore::{Snapshot, Table, TableKind, TableName};
use skep_warehouse::view::{converted, period_of};

use super::bases::{Base, scans_in};
use super::lineage::{NOT_STORED, trace};
use super::require_active;
use crate::catalog::{Key, Namespace, catalog_of, information_schema};
use crate::error::{Error, Result};
use crate::run::Run;

pub struct Analysis {
    pub planned: Planned,
    pub sources: Vec<Source>,
    /// One for each scan.
    bases: Vec<Base>,
}

impl Run {
    /// The result holds only if [`check_sources`] passes in the transaction that stores it.
    pub(super) async fn analyze_view(&self, query: Query) -> Result<Analysis> {
        // A denial comes first, as the other errors tell what the views read.
        let views = self.plain_views_in(&query).await;
        let (planned, views) = (self.plan(query).await?, views?);
        let (bases, used) = (Base::all_in(&planned.plan)?, self.columns_in_use(&planned.plan)?);
        let mut sources: Vec<_> = views.iter().map(|view| Source::new(view, |_| false)).collect();
        for table in bases.iter().map(Base::table) {
            table.definition.materialization().map_or(Ok(()), |_| require_active(table))?;
            sources.push(Source::new(table, |name| used.get(&table.name).is_some_and(|used| used.contains(name))));
        }
        sources.sort_by_key(Source::name);
        sources.dedup();
        Ok(Analysis { planned, sources, bases })
    }

    /// At any depth. Fails if the query reads something whose changes cannot be followed.
    async fn plain_views_in(&self, query: &Query) -> Result<Vec<Table>> {
        let namespace = self.namespace();
        let mut wanted: Vec<_> = query.tables.iter().map(|name| namespace.key(name)).collect();
        let (mut snapshot, mut seen, mut views) = (self.snapshot().await?, HashSet::new(), Vec::new());
        while let Some(key) = wanted.pop() {
            let refuse = |what: String| Err(Error::Invalid(format!("A materialized view cannot read {what}")));
            match &key {
                Key::Temporary(name) => return refuse(format!("{name}, which is temporary")),
                Key::Stored(name) if information_schema::is_it(&name.database) => return refuse(name.to_string()),
                _ if !seen.insert(key.clone()) => continue,
                _ => {}
            }
            let Some(table) = self.find(&mut snapshot, &key).await?.map(|entry| entry.table) else { continue };
            match &table.definition.kind {
                TableKind::View { query, database } => {
                    let namespace = Namespace { database: database.clone(), temporaries: Default::default() };
                    wanted.extend(parse_query(query)?.tables.iter().map(|name| namespace.key(name)));
                    views.push(table);
                }
                TableKind::Hive(_) | TableKind::Warehouse(_) | TableKind::Unreadable { .. } => {}
                TableKind::Linked { .. } => {
                    return refuse(format!("{}, which has ENGINE=HIVE. Attach its metastore as a catalog", table.name));
                }
            }
        }
        Ok(views)
    }

    /// Those that are left once the optimizer has dropped the others.
    fn columns_in_use(&self, plan: &LogicalPlan) -> Result<HashMap<TableName, HashSet<String>>> {
        let mut used = HashMap::<_, HashSet<_>>::new();
        for scan in scans_in(&self.engine.datafusion(plan).optimize(plan)?)? {
            let Some(base) = Base::of_scan(&scan)? else { continue };
            let read = scan.projected_schema.fields().iter().map(|field| field.name().clone());
            let tested = scan.filters.iter().flat_map(|filter| filter.column_refs()).map(|column| column.name.clone());
            used.entry(base.table().name.clone()).or_default().extend(read.chain(tested));
        }
        Ok(used)
    }

    /// For the view's column `name`, which is the query's at `place`.
    pub(super) fn derivation(
        &self,
        Analysis { planned, sources, bases }: &Analysis,
        (name, place): (&str, usize),
        grouping: Option<Conversion>,
    ) -> Result<(Derivation, Scheme)> {
        let unfit = |why: &str| Error::Invalid(format!("The view cannot be partitioned by {name}, which {why}"));
        let (lineage, scope) = (trace(&planned.plan, place).map_err(unfit)?, self.scope()?);
        let steps = lineage.conversions(scope.functions()).ok_or_else(|| unfit(NOT_STORED))?;
        let base = Base::of_scan(lineage.scan)?.ok_or_else(|| unfit(NOT_STORED))?;
        let (table, column) = (base.table(), lineage.column.name.clone());

        let layout = table.definition.tablets().map(|tablets| &tablets.layout);
        let hive_key = table.definition.partition_columns.iter().map(|column| &column.name);
        if !layout.iter().flat_map(|layout| &layout.partition_key).chain(hive_key).any(|key| *key == column) {
            return Err(unfit(&format!("comes from {column}, and that is not a partition column of {}", table.name)));
        }
        let ranges = layout.filter(|layout| matches!(layout.partitioning, Scheme::Range | Scheme::Slices(_)));
        if ranges.is_some_and(|layout| layout.partition_key.len() > 1) {
            return Err(unfit(&format!("comes from {}, whose ranges go by several columns", table.name)));
        }
        let stored = lineage.scan.projected_schema.qualified_field_from_column(&lineage.column)?.1.data_type();
        let is_parsing = |step: &Conversion| matches!(step, Conversion::Str2Date(_) | Conversion::ToDate(_));
        if ranges.is_some() && steps.iter().any(|step| is_parsing(step) || !stored.is_temporal()) {
            return Err(unfit(&format!("does not keep the order by which {} is partitioned", table.name)));
        }

        let own = planned.plan.schema().field(place).data_type();
        match &grouping {
            Some(parsing @ Conversion::Str2Date(_)) if own.is_string() => {
                converted(scope.functions(), parsing, Typed::literal(""))?.constant()?;
            }
            Some(Conversion::Str2Date(_)) => return Err(unfit("is not a string, and so is of no use to str2date")),
            Some(_) if !own.is_temporal() => return Err(unfit("is no date or time. For a string, use str2date")),
            Some(truncation) if period_of(truncation).is_none() => {
                return Err(unfit("can be truncated only to an hour, day, week, month, quarter or year"));
            }
            _ => {}
        }
        let is_sliced = steps.iter().chain(&grouping).any(|step| period_of(step).is_some());
        let source = sources.iter().position(|source| source.name() == table.name).ok_or_else(|| unfit(NOT_STORED))?;
        let is_read_twice = bases.iter().filter(|other| other.table().name == table.name).count() > 1;
        if is_read_twice {
            self.operation
                .log(format!("The query reads {} twice, so any change to it refreshes the whole view", table.name));
        }
        let scheme = if is_sliced || ranges.is_some() { Scheme::Range } else { Scheme::List };
        Ok((Derivation { source, column, steps, grouping, is_read_twice }, scheme))
    }
}

impl Analysis {
    pub fn reads_hive_tables(&self) -> bool {
        self.bases.iter().any(|base| matches!(base, Base::Hive(_)))
    }
}

/// Fails if one of a view's sources in our own catalog has changed since the analysis.
pub async fn check_sources(snapshot: &mut Snapshot, definition: &Materialization) -> Result<()> {
    for source in definition.sources.iter().filter(|source| catalog_of(&source.database).is_none()) {
        if let Some(objection) = definition.objection(source, snapshot.table(&source.name()).await?.as_ref()) {
            return Err(Error::Invalid(format!(
                "A table changed while the statement ran, so run it again. {objection}"
            )));
        }
    }
    Ok(())
}
