//! Partitions: their bounds as keys, and their tablets.

mod alter;
mod cover;
mod declare;
pub mod slices;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use skep_dialect::suggestion;
use skep_dialect::warehouse::PartitionNames;
use skep_metastore::warehouse::{Bound, Bounds, PartitionRecord, Scheme, now};

pub use cover::{Cover, PartitionKeys};
pub use declare::{MAX_NEW_PARTITIONS, automatic, name_of_values};

use crate::cache::Caching;
use crate::definition::is_in_memory;
use crate::key::{Encoder, Key, Span};
use crate::segment::Segment;
use crate::shape::Shape;
use crate::{Error, Result, refuse};

const MAX_PARTITIONS: usize = 100_000;

#[derive(Debug, Clone)]
pub struct Partition {
    /// 0 until an edit has inserted it.
    pub id: i64,
    pub record: PartitionRecord,
    /// The partition keys that belong to it.
    pub spans: Vec<Span>,
    /// For a list, each listed value of each column.
    pub listed: Vec<Vec<Key>>,
    /// By bucket, and then from oldest to newest.
    pub segments: Vec<Arc<Segment>>,
}

impl Partition {
    pub fn new(shape: &Shape, id: i64, record: PartitionRecord) -> Result<Self> {
        let (spans, listed) = match &record.bounds {
            Bounds::Range { lower, upper } => (vec![bound_key(shape, lower)?..bound_key(shape, upper)?], Vec::new()),
            Bounds::List(tuples) => {
                let keys = tuples.iter().map(|tuple| column_keys(shape, tuple.iter().map(Option::as_deref)));
                let listed: Vec<_> = keys.try_collect()?;
                (listed.iter().map(|columns| joined(columns).span()).collect(), listed)
            }
        };
        Ok(Self { id, record, spans, listed, segments: Vec::new() })
    }

    /// The same partition with no rows and no history.
    pub fn twin(&self) -> Self {
        let record = PartitionRecord { version: 1, written: now(), reading: None, ..self.record.clone() };
        Self { id: 0, record, spans: self.spans.clone(), listed: self.listed.clone(), segments: Vec::new() }
    }

    pub fn add(&mut self, segments: impl IntoIterator<Item = Arc<Segment>>) {
        self.segments.extend(segments);
        self.segments.sort_by(|a, b| {
            (a.record.bucket, a.rank(), &a.record.file).cmp(&(b.record.bucket, b.rank(), &b.record.file))
        });
    }

    pub fn by_file(&self) -> HashMap<&String, &Arc<Segment>> {
        self.segments.iter().map(|segment| (&segment.record.file, segment)).collect()
    }

    /// Those that have segments.
    pub fn tablets(&self) -> impl Iterator<Item = &[Arc<Segment>]> {
        self.segments.chunk_by(|a, b| a.record.bucket == b.record.bucket)
    }

    pub fn tablet(&self, bucket: u32) -> &[Arc<Segment>] {
        let from = &self.segments[self.segments.partition_point(|segment| segment.record.bucket < bucket)..];
        &from[..from.partition_point(|segment| segment.record.bucket == bucket)]
    }

    /// The one partition of a table that has no others goes by the table's name.
    pub fn name<'a>(&'a self, shape: &'a Shape) -> &'a str {
        if shape.layout().partitioning == Scheme::None { &shape.table.name.table } else { &self.record.name }
    }

    pub fn caching(&self, shape: &Shape) -> Caching {
        let is_favoured = is_in_memory(&self.record.properties).unwrap_or(shape.options.is_in_memory);
        if is_favoured { Caching::Favoured } else { Caching::Normal }
    }
}

fn column_keys<'a>(shape: &Shape, values: impl Iterator<Item = Option<&'a str>>) -> Result<Vec<Key>> {
    values
        .zip(&shape.partition_key)
        .map(|(text, column)| Ok(Encoder::new(&[shape.parse(*column, text)?])?.key(0)))
        .collect()
}

fn joined(columns: &[Key]) -> Key {
    Key(columns.iter().flat_map(|column| column.iter()).copied().collect())
}

fn bound_key(shape: &Shape, Bound { values, then_max }: &Bound) -> Result<Key> {
    let key = joined(&column_keys(shape, values.iter().map(|text| Some(text.as_str())))?);
    Ok(if *then_max { key.past() } else { key })
}

/// A table's partitions, formal and temporary, by id.
#[derive(Debug, Clone, Default)]
pub struct Partitions(pub BTreeMap<i64, Arc<Partition>>);

impl Partitions {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Partition>> {
        self.0.values()
    }

    pub fn of_kind(&self, is_temporary: bool) -> impl Iterator<Item = &Arc<Partition>> {
        self.all().filter(move |partition| partition.record.is_temporary == is_temporary)
    }

    pub fn in_order(&self, is_temporary: bool) -> impl Iterator<Item = &Arc<Partition>> {
        self.of_kind(is_temporary).sorted_by_key(|partition| partition.spans.iter().map(|span| &span.start).min())
    }

    pub fn find(&self, shape: &Shape, name: &str) -> Option<&Arc<Partition>> {
        self.all().find(|partition| partition.name(shape).eq_ignore_ascii_case(name))
    }

    pub fn require(&self, shape: &Shape, name: &str, is_temporary: bool) -> Result<&Arc<Partition>> {
        let (table, kind) = (&shape.table.name, if is_temporary { "temporary partition" } else { "partition" });
        let hint = match self.find(shape, name) {
            Some(found) if found.record.is_temporary == is_temporary => return Ok(found),
            Some(_) if is_temporary => "; that one is not temporary".into(),
            Some(_) => "; say TEMPORARY PARTITION for the temporary one".into(),
            None => suggestion(name, self.of_kind(is_temporary).map(|partition| partition.name(shape))),
        };
        Err(Error::Refused(format!("{table} has no {kind} '{name}'{hint}")))
    }

    /// Those that a statement names, or else all formal ones.
    pub fn chosen(&self, shape: &Shape, names: Option<&PartitionNames>) -> Result<Vec<Arc<Partition>>> {
        let Some(PartitionNames { is_temporary, names }) = names else {
            return Ok(self.of_kind(false).cloned().collect());
        };
        names.iter().unique().map(|name| self.require(shape, name, *is_temporary).cloned()).collect()
    }

    /// Fails if two have one name, or two of a kind have a value in common.
    pub fn check(&self) -> Result<()> {
        if self.0.len() > MAX_PARTITIONS {
            return refuse(format!("The table would have more than the limit of {MAX_PARTITIONS} partitions"));
        }
        let mut names = HashSet::new();
        if let Some(second) = self.all().find(|partition| !names.insert(partition.record.name.to_lowercase())) {
            return refuse(format!("There is a partition named {} already", second.record.name));
        }
        for is_temporary in [false, true] {
            let spans =
                self.of_kind(is_temporary).flat_map(|one| one.spans.iter().map(|span| (span, &one.record.name)));
            let mut neighbours = spans.sorted_by_key(|(span, _)| &span.start).tuple_windows();
            if let Some(((_, a), (_, b))) = neighbours.find(|((a, _), (b, _))| b.start < a.end) {
                return refuse(match a == b {
                    true => format!("The partition {a} lists a value twice"),
                    false => format!("The partitions {a} and {b} would overlap"),
                });
            }
        }
        Ok(())
    }
}
