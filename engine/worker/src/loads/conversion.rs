//! From a source's rows to the table's: SET, defaults, types, WHERE, dictionaries and NEGATIVE, in that order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::compute::kernels::numeric::neg;
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_dialect::load::{Input, OPERATION, Source};
use skep_functions::{Cast, OnFailure, Zone, types};
use skep_metastore::jobs::LoadOptions;
use skep_metastore::{Column, Table};
use skep_warehouse::Merge;

use super::counts::{Fates, Origin};
use super::mapper::{Mapper, unnamed};
use super::source::{Opened, Place, check_target};
use super::target::{Feed, Target, shown};
use super::{deletes, merges};
use crate::error::{Error, Result};
use crate::run::Run;

/// It can travel to an executor, unless it [is tied](Self::tie) to the job worker.
#[derive(Serialize, Deserialize)]
pub struct Conversion {
    /// The columns that are read from the source, in order.
    inputs: Vec<usize>,
    /// Where `$file` is in the source, if it is of files.
    origin: Option<usize>,
    sources: Vec<String>,
    names: Vec<String>,
    values: Option<Mapper>,
    targets: Vec<Target>,
    filter: Option<Mapper>,
    operation: Option<Feed>,
    #[serde(skip)]
    merge: Option<Merge>,
    is_strict: bool,
    /// The load's own, in which all is computed.
    zone: Zone,
    /// A time is stored so that this zone's clocks read what those of the load's did.
    session_zone: Zone,
}

impl Conversion {
    pub fn new(session: &Run, source: &Source, opened: &Opened, table: &Table, options: &LoadOptions) -> Result<Self> {
        check_target(source, table, options)?;
        let (run, session_zone) = (&session.in_zone_of(options), session.zone()?);
        let (assigned, columns) = (&source.assignments.targets, &table.definition.columns);
        let values =
            source.assignments.values.as_ref().map(|query| Mapper::new(run, query, Arc::clone(&opened.columns)));
        let values = values.transpose()?;
        if values.as_ref().is_some_and(|values| values.outputs.fields().len() != assigned.len()) {
            return Err(Error::Invalid("SET takes one value for each column".into()));
        }
        let feed = |name: &str| match (assigned.iter().position(|target| target.column == name), &values) {
            (Some(place), Some(values)) => Some((Feed::Set(place), values.outputs.field(place).data_type().clone())),
            _ => opened
                .columns
                .fields()
                .find(name)
                .map(|(place, field)| (Feed::Source(place), field.data_type().clone())),
        };
        let target = |column: &Column| Target::new(run, source, table, column, feed(&column.name), options);
        let targets: Vec<_> = columns.iter().map(target).try_collect()?;
        let given = targets.iter().positions(|target| !matches!(target.feed, Feed::Default(_))).collect_vec();
        let names = opened.columns.fields().iter().map(|field| field.name().clone()).collect_vec();
        if given.is_empty() {
            let (names, table) = (names.join(", "), &table.name);
            return Err(Error::Invalid(format!(
                "None of the source's columns ({names}) is one of {table}. Map them with SET"
            )));
        }
        let condition = columns.iter().position(|column| Some(&column.name) == options.merge_condition.as_ref());
        let merge = merges(source, options).then(|| Merge { given: options.is_partial.then_some(given), condition });
        let operation = feed(OPERATION).map(|(feed, _)| feed).filter(|_| deletes(source));

        let mut filter = None;
        if let Input::Files(_, Some(query)) = &source.input {
            let fields = targets.iter().map(|target| Field::new(&target.name, target.to.clone(), true));
            let mapper = filter.insert(Mapper::new(run, query, Arc::new(Schema::new(fields.collect_vec())))?);
            if !matches!(&mapper.outputs.fields()[..], [only] if *only.data_type() == DataType::Boolean) {
                return Err(Error::Invalid("WHERE takes a condition, which is true or false".into()));
            }
        }

        let (origin, sources) = match &opened.place {
            Place::Files(files) => (Some(names.len()), files.paths.clone()),
            Place::Table(name) => (None, vec![name.clone()]),
        };
        let feeds = targets.iter().map(|target| &target.feed).chain(&operation);
        let direct = feeds.filter_map(|feed| if let Feed::Source(place) = feed { Some(*place) } else { None });
        let of_origin = origin.into_iter().flat_map(|first| first..first + 3 + usize::from(options.kept_records > 0));
        let inputs = direct.chain(values.iter().flat_map(|values| values.inputs.clone())).chain(of_origin);
        let (inputs, is_strict, zone) = (inputs.sorted().dedup().collect(), options.is_strict, run.zone()?);
        Ok(Self {
            inputs,
            origin,
            sources,
            names,
            values,
            targets,
            filter,
            operation,
            merge,
            is_strict,
            zone,
            session_zone,
        })
    }

    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    pub fn merge(&self) -> Option<Merge> {
        self.merge.clone()
    }

    /// Why it must run where the catalog is, if it must.
    pub fn tie(&self) -> Option<&'static str> {
        if self.merge.is_some() {
            return Some("with __op, partial_update or merge_condition, rows apply one after another");
        }
        let is_numbered = self.targets.iter().any(|target| target.dictionary.is_some());
        is_numbered.then_some("bitmap_dict keeps its numbers in the catalog")
    }

    /// Readies one that has arrived on an executor.
    pub fn compile_for(&mut self, stream: usize) -> Result<()> {
        let steps = self.values.iter_mut().chain(&mut self.filter).flat_map(|mapper| &mut mapper.steps);
        let feeds = self.targets.iter_mut().map(|target| &mut target.feed);
        let defaults = feeds.filter_map(|feed| if let Feed::Default(value) = feed { Some(value) } else { None });
        Ok(steps.chain(defaults).try_for_each(|expressions| expressions.compile_for(stream))?)
    }

    /// The rows to write, and what has become of each of the batch's.
    pub async fn apply(&self, batch: &RecordBatch) -> Result<(RecordBatch, Fates)> {
        let (rows, mut rejections, mut nulled) = (batch.num_rows(), Vec::new(), Vec::new());
        let input = |column: &usize| Arc::clone(batch.column(self.inputs.partition_point(|other| other < column)));
        if let Some(faults) = self.origin.map(|first| input(&(first + 2))).filter(|faults| faults.null_count() < rows) {
            let faults = faults.as_string_view().iter().enumerate();
            rejections.extend(faults.filter_map(|(row, fault)| Some((row, fault?.to_owned()))));
        }
        let computed = match &self.values {
            Some(values) => values.apply(values.inputs.iter().map(input).collect(), rows, &mut rejections)?,
            None => unnamed(Vec::new(), rows)?,
        };
        let given = |feed: &Feed| match feed {
            Feed::Source(column) => Ok(input(column)),
            Feed::Set(place) => Ok(Arc::clone(computed.column(*place))),
            Feed::Default(value) => value.evaluate(batch).map(|mut only| only.remove(0)),
        };

        let mut columns = Vec::new();
        for target in &self.targets {
            let is_strict = self.is_strict && matches!(target.feed, Feed::Source(_));
            columns.push(target.converted(&given(&target.feed)?, self.zone, |row, cause, is_too_large| {
                if is_strict || is_too_large { &mut rejections } else { &mut nulled }.push((row, cause));
            })?);
        }
        let deletes = match &self.operation {
            Some(feed) => self.deletes(&given(feed)?, &mut rejections)?,
            None => BooleanArray::from(vec![false; rows]),
        };
        let is_selected = match &self.filter {
            Some(filter) => {
                let inputs = filter.inputs.iter().map(|column| Arc::clone(&columns[*column])).collect();
                Some(filter.apply(inputs, rows, &mut rejections)?.column(0).as_boolean().clone())
            }
            None => None,
        };

        let fates = Fates::new(rows, is_selected, rejections, nulled);
        let mut kept = Vec::new();
        for (target, values) in self.targets.iter().zip(columns) {
            let values = filter(&values, &fates.is_kept)?;
            kept.push(match &target.dictionary {
                Some(dictionary) => dictionary.bitmaps(values.as_string_view()).await?,
                None if target.is_negated => neg(&values)?,
                // The write reads the text in the session's zone.
                None if self.zone != self.session_zone && types::is_timestamp(&target.to) => {
                    Cast { zone: self.zone, on_failure: OnFailure::Null }.apply(&values, &types::STRING)?
                }
                None => values,
            });
        }
        kept.extend(self.merge.as_ref().map(|_| filter(&deletes, &fates.is_kept)).transpose()?);
        Ok((unnamed(kept, fates.is_kept.true_count())?, fates))
    }

    pub fn origin(&self, batch: &RecordBatch, row: usize) -> Origin {
        let place = self.inputs.partition_point(|column| *column < self.names.len());
        let (values, origin) = batch.columns().split_at(place);
        let file = origin.first().map_or(0, |files| files.as_primitive::<Int32Type>().value(row) as usize);
        let line = origin.get(1).map(|lines| lines.as_primitive::<Int64Type>().value(row));
        let raw = origin.get(3).filter(|raw| raw.is_valid(row)).map(|raw| raw.as_string_view().value(row).to_owned());
        let cells = self.inputs.iter().zip(values);
        let mut cells =
            cells.map(|(column, values)| format!("{}={}", self.names[*column], shown(values, row, self.zone)));
        Origin { source: self.sources[file].clone(), line, record: raw.unwrap_or_else(|| cells.join(", ")) }
    }

    fn deletes(&self, given: &ArrayRef, rejections: &mut Vec<(usize, String)>) -> Result<BooleanArray> {
        let texts = Cast { zone: self.zone, on_failure: OnFailure::Null }.apply(given, &types::STRING)?;
        let deletes = texts.as_string_view().iter().enumerate().map(|(row, text)| {
            let is = |number, word| text.is_some_and(|text| text == number || text.eq_ignore_ascii_case(word));
            if !is("0", "upsert") && !is("1", "delete") {
                let found = shown(given, row, self.zone);
                rejections.push((row, format!("{OPERATION} must be 0, upsert, 1 or delete, not {found}")));
            }
            Some(is("1", "delete"))
        });
        Ok(deletes.collect())
    }
}
