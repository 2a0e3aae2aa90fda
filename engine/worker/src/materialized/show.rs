//! SHOW MATERIALIZED VIEWS and SHOW CREATE MATERIALIZED VIEW, in StarRocks' shapes.

use itertools::Itertools;
use skep_dialect::materialized::{NameFilter, Scheme};
use skep_dialect::{Name, quoted_name, quoted_text, quoted_text_in};
use skep_functions::Zone;
use skep_metastore::jobs::Job;
use skep_metastore::views::{Batch, Conversion, Materialization, Progress, Request, Trigger};
use skep_metastore::warehouse::{self, now};
use skep_metastore::{Snapshot, Table};
use skep_warehouse::definition::clauses;

use super::create::zone_in;
use super::definition_of;
use super::history::{error_of, state_of, task_name, views_in};
use crate::error::Result;
use crate::pattern::Pattern;
use crate::result::{Listing, Row, cell, time_text};
use crate::run::Run;

const HEADER: &str = "id database_name name refresh_type is_active inactive_reason partition_type task_id task_name \
    last_refresh_start_time last_refresh_finished_time last_refresh_duration last_refresh_state \
    last_refresh_force_refresh last_refresh_start_partition last_refresh_end_partition \
    last_refresh_base_refresh_partitions last_refresh_mv_refresh_partitions last_refresh_error_code \
    last_refresh_error_message rows:bigint text";
const REFRESH_COLUMNS: usize = 11;

impl Run {
    pub(super) async fn show_views(&self, database: Option<String>, filter: Option<NameFilter>) -> Result<Listing> {
        let database = database.map_or(self.context.session.database.clone(), |written| self.database(&written));
        let (mut snapshot, mut rows, zone) = (self.snapshot().await?, Vec::new(), self.zone()?);
        self.require_database(&mut snapshot, &database).await?;
        let (mut views, sight) =
            (views_in(&mut snapshot, &database).await?, self.sight(&mut snapshot, &database).await?);
        views.retain(|view| sight.has_whole(view));
        match filter {
            Some(NameFilter::Equal(name)) => views.retain(|view| view.name.table == name),
            Some(NameFilter::Like(pattern)) => {
                let pattern = Pattern::of_metadata(Some(&pattern))?;
                views.retain(|view| pattern.matches(&view.name.table));
            }
            None => {}
        }
        for view in views {
            let definition = definition_of(&view)?;
            let partitioning = match view.definition.tablets().map(|tablets| tablets.layout.partitioning) {
                Some(warehouse::Scheme::Range) => "RANGE",
                Some(warehouse::Scheme::List) => "LIST",
                _ => "UNPARTITIONED",
            };
            let mut row = vec![
                cell(&view.id),
                cell(&database),
                cell(&view.name.table),
                cell(if definition.trigger == Trigger::Manual { "MANUAL" } else { "ASYNC" }),
                cell(definition.inactive.is_none()),
                cell(definition.inactive.as_deref().unwrap_or_default()),
                cell(partitioning),
                cell(&view.id),
                cell(task_name(view.id.as_str())),
            ];
            row.extend(match latest_refresh(&mut snapshot, &view).await?.filter(|_| sight.has_refreshes(&view)) {
                Some((job, batches)) => refresh_cells(definition, &job, batches, zone)?,
                None => vec![None; REFRESH_COLUMNS],
            });
            let (text, has_rows) = (self.declaration_of_view(&self.masked(view.clone()))?, sight.has_rows(&view));
            let count = self.engine.warehouse.open(&mut snapshot, view).await?.row_count();
            row.extend([cell(count).filter(|_| has_rows), cell(text)]);
            rows.push(row);
        }
        Ok(Listing::new(HEADER, rows))
    }

    pub(super) async fn show_create_materialized(&self, name: &Name) -> Result<Listing> {
        let view = self.require_view(&mut self.snapshot().await?, name).await?;
        Ok(Listing::of_lines("createtab_stmt", [self.declaration_of_view(&self.masked(view))?]))
    }

    /// A statement that makes the same view again.
    pub fn declaration_of_view(&self, view: &Table) -> Result<String> {
        let (definition, description) = (definition_of(view)?, &view.definition.description);
        let layout = view.definition.tablets().map(|tablets| tablets.layout.clone()).unwrap_or_default();
        let comment = |text: &Option<String>| text.as_deref().map(|text| format!("COMMENT {}", double_quoted(text)));
        let columns = view.definition.columns.iter();
        let mut columns =
            columns.map(|one| [quoted_name(&one.name)].into_iter().chain(comment(&one.comment)).join(" "));
        let path = format!("{}.{}", quoted_name(&view.name.database), quoted_name(&view.name.table));
        let partitioning =
            definition.partitioning.as_ref().zip(layout.partition_key.first()).map(|(derivation, key)| {
                match (&derivation.grouping, quoted_name(key)) {
                    (Some(Conversion::DateTrunc(unit)), key) => {
                        format!("PARTITION BY date_trunc({}, {key})", quoted_text(unit))
                    }
                    (Some(Conversion::Str2Date(format)), key) => {
                        format!("PARTITION BY str2date({key}, {})", quoted_text(format))
                    }
                    (_, key) => format!("PARTITION BY {key}"),
                }
            });
        let scheme = match &definition.trigger {
            Trigger::Manual => "MANUAL".into(),
            Trigger::Change => "ASYNC".into(),
            timer => format!("ASYNC {}", timer_text(timer, self.zone()?)),
        };
        let mut properties = description.properties.clone();
        properties.extend(definition.properties.clone());
        if definition.zone != self.zone()?.to_string() && zone_in(&definition.properties)?.is_none() {
            properties.insert("session.time_zone".into(), definition.zone.clone());
        }
        let pairs =
            properties.iter().map(|(key, value)| format!("\n  {} = {}", double_quoted(key), double_quoted(value)));
        let [_, _, distribution, order] = clauses(&layout);
        let lines = [
            Some(format!("CREATE MATERIALIZED VIEW {path} ({})", columns.join(", "))),
            comment(&description.comment),
            partitioning,
            distribution,
            order,
            Some(format!("REFRESH {}{scheme}", if definition.is_deferred { "DEFERRED " } else { "" })),
            Some(format!("PROPERTIES ({}\n)", pairs.format(","))),
            Some(format!("AS {}", definition.query)),
        ];
        Ok(lines.into_iter().flatten().join("\n"))
    }
}

/// The one that runs, or else the next that is due, or else the last that has run.
async fn latest_refresh(snapshot: &mut Snapshot, view: &Table) -> Result<Option<(Job, Vec<Batch>)>> {
    let due = snapshot.open_refreshes(view).await?.into_iter().filter(|job| job.due <= now());
    let Some(job) = due.min_by_key(Job::is_waiting) else { return Ok(snapshot.last_refresh(&view.id).await?) };
    let batches = snapshot.batches(Some(job.id)).await?;
    Ok(Some((job, batches.into_iter().map(|(_, batch)| batch).collect())))
}

fn refresh_cells(definition: &Materialization, job: &Job, mut batches: Vec<Batch>, zone: Zone) -> Result<Row> {
    let (request, progress, (code, message)) = (Request::of(job)?, Progress::of(job)?, error_of(job));
    batches.extend(progress.current.clone());
    let (start, end) = request.range.unzip();
    let reference = definition.partitioning.as_ref().and_then(|derivation| definition.sources.get(derivation.source));
    let mut sources = batches.iter().flat_map(|batch| &batch.sources).peekable();
    let reference = reference.filter(|_| sources.peek().is_some());
    let millis = progress.started.zip(job.ended).map(|(started, ended)| ended - started);
    Ok(vec![
        progress.started.and_then(|time| time_text(time, zone)),
        job.ended.and_then(|time| time_text(time, zone)),
        millis.map(|millis| format!("{:.3}", millis as f64 / 1000.0)),
        cell(state_of(job, &progress)),
        cell(request.is_forced),
        start,
        end,
        cell(reference.map_or("{}".into(), |source| format!("{{{}=[{}]}}", source.table, sources.join(", ")))),
        cell(batches.iter().flat_map(|batch| &batch.partitions).join(",")),
        cell(code),
        cell(message.unwrap_or_default()),
    ])
}

/// START and EVERY. Empty for any other trigger.
pub fn timer_text(trigger: &Trigger, zone: Zone) -> String {
    let &Trigger::Timer { start, seconds, is_start_given } = trigger else { return String::new() };
    let start = time_text(start, zone).filter(|_| is_start_given).map(|time| format!("START(\"{time}\") "));
    let (word, size) = Scheme::UNITS.into_iter().find(|(_, size)| seconds % size == 0).unwrap_or(("second", 1));
    format!("{}EVERY(INTERVAL {} {})", start.unwrap_or_default(), seconds / size, word.to_uppercase())
}

fn double_quoted(text: &str) -> String {
    quoted_text_in(text, '"')
}
