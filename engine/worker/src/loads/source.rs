//! One source of a load: what can be checked before it is read, and its rows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;
use skep_dialect::load::{Input, OPERATION, ORIGIN, Source};
use skep_dialect::{HiveType, Planned};
use skep_hive::column_type;
use skep_metastore::Table;
use skep_metastore::jobs::LoadOptions;
use skep_metastore::warehouse::{Aggregation, KeyModel};

use super::conversion::Conversion;
use super::files::OpenFiles;
use super::merges;
use crate::catalog::Key;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::statements::{check_distinct, column_named};
use crate::watched::Meter;

pub struct Opened {
    plan: LogicalPlan,
    /// What SET can read. The plan of files has [`ORIGIN`] after these.
    pub columns: SchemaRef,
    pub place: Place,
}

pub enum Place {
    Files(Box<OpenFiles>),
    Table(String),
}

/// How far a source has been read.
pub struct Extent {
    pub share: f64,
    /// The rows that a table's scan has given, before WHERE.
    pub rows: Option<u64>,
}

pub type Measure = Box<dyn Fn() -> Extent + Send>;

impl Opened {
    /// A plan for some of its columns.
    pub fn rows(&self, columns: &[usize]) -> Result<LogicalPlan> {
        let chosen = columns.iter().map(|column| Expr::from(self.plan.schema().qualified_field(*column)));
        Ok(LogicalPlanBuilder::from(self.plan.clone()).project(chosen)?.build()?)
    }

    /// Take it before the plan is readied, as a meter counts all of a job's scans.
    pub fn measure(&self, meter: &Arc<Meter>) -> Measure {
        if let Place::Files(files) = &self.place {
            let (size, read) = (files.size as f64, Arc::clone(&files.rows.bytes_read));
            return Box::new(move || Extent { share: read.load(Relaxed) as f64 / size.max(1.0), rows: None });
        }
        let meter = Arc::clone(meter);
        let counts = move || meter.progress().map_or((0, 0), |progress| (progress.rows_read, progress.rows_expected));
        let before = counts();
        Box::new(move || {
            let (read, expected) = counts();
            let (read, expected) = (read - before.0, expected - before.1);
            Extent { share: read as f64 / expected.max(1) as f64, rows: Some(read as u64) }
        })
    }
}

impl Run {
    pub(super) async fn open_source(
        &self,
        source: &Source,
        target: &Table,
        access: &BTreeMap<String, String>,
    ) -> Result<Opened> {
        match &source.input {
            Input::Table(name, query) => {
                let Planned { plan, columns } = self.plan(query.clone()).await?;
                let fields = columns.iter().zip(plan.schema().fields());
                let fields =
                    fields.map(|((name, _), field)| Field::new(name.to_lowercase(), field.data_type().clone(), true));
                let columns = Arc::new(Schema::new(fields.collect_vec()));
                Ok(Opened { plan, columns, place: Place::Table(self.stored_name(name).to_string()) })
            }
            Input::Files(files, _) => {
                let files = Box::new(self.open_files(files, &target.definition.columns, access).await?);
                let all = &files.rows.schema;
                let columns = Arc::new(Schema::new(all.fields()[..all.fields().len() - ORIGIN.len()].to_vec()));
                let plan = LogicalPlanBuilder::scan("files", provider_as_source(Arc::new(files.rows.clone())), None)?
                    .build()?;
                Ok(Opened { plan, columns, place: Place::Files(files) })
            }
        }
    }

    /// So that the statement fails, and not its job. Files are not looked at.
    pub(super) async fn check_source(&self, source: &Source, table: &Table, options: &LoadOptions) -> Result<()> {
        let run = self.in_zone_of(options);
        run.zone()?;
        check_target(source, table, options)?;
        match &source.input {
            Input::Files(files, _) => check_distinct(files.columns.iter().chain(&files.path_columns)),
            Input::Table(name, _) if matches!(self.namespace().key(name), Key::Temporary(_)) => {
                Err(Error::Invalid(format!("{name} is temporary, and a load runs outside this session")))
            }
            Input::Table(..) => {
                let opened = run.open_source(source, table, &BTreeMap::new()).await?;
                Conversion::new(self, source, &opened, table, options).map(drop)
            }
        }
    }
}

/// Whether the table can take what the source does to it.
pub fn check_target(source: &Source, table: &Table, options: &LoadOptions) -> Result<()> {
    let (name, model) = (&table.name, table.definition.tablets().map(|tablets| tablets.layout.model));
    check_distinct(source.assignments.targets.iter().map(|target| &target.column))?;
    for target in source.assignments.targets.iter().filter(|target| target.column != OPERATION) {
        if column_type(column_named(table, &target.column)?)? != HiveType::Bitmap && target.is_numbered {
            return Err(Error::Invalid(format!("bitmap_dict fills a BITMAP column, which {} is not", target.column)));
        }
    }
    options.merge_condition.iter().try_for_each(|name| column_named(table, name).map(drop))?;
    if merges(source, options) && model != Some(KeyModel::Primary) {
        return Err(Error::Invalid(format!(
            "__op, partial_update and merge_condition need a PRIMARY KEY table, which {name} is not"
        )));
    }
    let mut aggregations = table.definition.columns.iter().filter_map(|column| column.traits.aggregation);
    if source.is_negative && (model != Some(KeyModel::Aggregate) || aggregations.any(|one| one != Aggregation::Sum)) {
        return Err(Error::Invalid(format!(
            "NEGATIVE needs an AGGREGATE KEY table whose value columns are all SUM, which {name} is not"
        )));
    }
    Ok(())
}
