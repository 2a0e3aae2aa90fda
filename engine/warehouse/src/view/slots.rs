//! Works out which partitions a view should have.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_functions::Context;
use skep_metastore::views::{Conversion, Derivation, Reading};
use skep_metastore::warehouse::{Bound, Bounds, Period, Scheme, Unit};

use super::conversion::{evaluated, period_of};
use super::{BasePartition, Extent, joint_stamp};
use crate::key::Span;
use crate::partition::{Partition, name_of_values, slices};
use crate::shape::Shape;
use crate::{Result, WarehouseTable};

/// A partition that a view has or should have.
#[derive(Debug, Clone)]
pub struct Slot {
    pub name: String,
    pub bounds: Bounds,
    /// The reference table's partitions that it is made from.
    pub sources: Vec<String>,
    /// Theirs, together.
    pub stamp: u64,
    /// `None` unless the view has it, and it has been filled.
    pub reading: Option<Reading>,
    /// The temporary partition in which it is prepared, while others with some of its values still show their rows.
    pub stand_in: Option<String>,
    /// In order.
    pub(super) spans: Vec<Span>,
}

impl Slot {
    /// `others` is the stamp of all that the view reads beside the slot's sources.
    pub fn is_fresh(&self, others: u64) -> bool {
        self.reading.is_some_and(|reading| (reading.reference, reading.others) == (self.stamp, others))
    }
}

impl WarehouseTable {
    /// In the order of their values. A view with no PARTITION BY has one. `context` must have the view's time zone.
    pub fn slots(&self, bases: &[BasePartition], context: &Context) -> Result<Vec<Slot>> {
        let (shape, formal) = (self.shape(), self.state.partitions.of_kind(false));
        let Some(derivation) = shape.derivation() else {
            return Ok(formal.map(|only| slot_of(only, only.name(shape).into(), &[])).collect());
        };
        let existing: HashMap<_, _> = formal.map(|partition| (sorted_spans(partition), partition)).collect();
        let mapping = Mapping { shape, period: period(shape, derivation) };
        let bounds = mapping.bounds_of(bases, &derivation.steps, context)?;
        let pieces: Vec<_> = bounds.into_iter().map(|bounds| mapping.partition(bounds)).try_collect()?;

        let mut slots = Vec::new();
        for members in overlapping(&pieces) {
            let sources = members.iter().map(|member| &bases[*member]).collect_vec();
            let whole = match members[..] {
                [only] => pieces[only].clone(),
                _ => mapping.partition(joined(members.iter().map(|member| &pieces[*member]).collect()))?,
            };
            slots.push(match (existing.get(&sorted_spans(&whole)), &sources[..]) {
                (Some(found), _) => slot_of(found, found.record.name.clone(), &sources),
                (None, [only]) if only.lends_name && mapping.period.is_none() => {
                    slot_of(&whole, only.name.clone(), &sources)
                }
                (None, _) => slot_of(&whole, mapping.name(&whole.record.bounds)?, &sources),
            });
        }
        slots.sort_by(|a, b| a.spans[0].start.cmp(&b.spans[0].start));
        Ok(slots)
    }
}

impl Shape {
    pub(super) fn derivation(&self) -> Option<&Derivation> {
        self.tablets.view.as_ref()?.partitioning.as_ref()
    }
}

fn slot_of(partition: &Partition, name: String, sources: &[&BasePartition]) -> Slot {
    Slot {
        name,
        bounds: partition.record.bounds.clone(),
        sources: sources.iter().map(|source| source.name.clone()).collect(),
        stamp: joint_stamp(sources.iter().map(|source| source.stamp)),
        reading: partition.record.reading,
        stand_in: None,
        spans: sorted_spans(partition),
    }
}

pub(super) fn sorted_spans(partition: &Partition) -> Vec<Span> {
    partition.spans.iter().cloned().sorted_by(|a, b| a.start.cmp(&b.start)).collect()
}

/// The slices of time to which the view's ranges are rounded: the longest to which anything is truncated.
fn period(shape: &Shape, Derivation { steps, grouping, .. }: &Derivation) -> Option<Period> {
    let goes_by_days = match steps.iter().chain(grouping).any(|step| period_of(step).is_some()) {
        true => *shape.type_of(shape.partition_key[0]) == DataType::Date32,
        false => shape.layout().partitioning == Scheme::Range && !steps.is_empty(),
    };
    let periods = steps.iter().chain(grouping).filter_map(period_of);
    let day = goes_by_days.then_some(Period { count: 1, unit: Unit::Day });
    periods.chain(day).max_by_key(|period| (period.unit as u8, period.count))
}

struct Mapping<'a> {
    shape: &'a Shape,
    period: Option<Period>,
}

impl Mapping<'_> {
    /// For each base partition, bounds that hold all that its rows can put in the view's partition column.
    fn bounds_of(&self, bases: &[BasePartition], steps: &[Conversion], context: &Context) -> Result<Vec<Bounds>> {
        let telling = |base: &BasePartition| match &base.extent {
            Extent::Values(values) => values.clone(),
            Extent::Range(lower, upper) => {
                let upper = upper.iter().map(|end| if self.period.is_some() { just_before(end) } else { end.clone() });
                lower.iter().cloned().chain(upper).collect()
            }
        };
        let given = bases.iter().map(telling).collect_vec();
        let values = match given.iter().flatten().next() {
            Some(_) => evaluated(context, steps, ScalarValue::iter_to_array(given.iter().flatten().cloned())?)?,
            None => ScalarValue::Null.to_array()?,
        };
        let mut next = 0;
        let own_values = given.iter().map(|own| {
            next += own.len();
            values.slice(next - own.len(), own.len())
        });
        bases.iter().zip(own_values).map(|(base, values)| self.bounds(&base.extent, &values)).collect()
    }

    fn bounds(&self, extent: &Extent, values: &ArrayRef) -> Result<Bounds> {
        let (shape, rows) = (self.shape, 0..values.len());
        let (unbounded, is_bounded) =
            (Bound { values: Vec::new(), then_max: true }, |limit: &Option<_>| limit.is_some());
        let Some(period) = self.period else {
            let texts: Vec<_> = rows.map(|row| shape.spell(shape.partition_key[0], values, row)).try_collect()?;
            let bound = |text: Option<&Option<String>>| Some(Bound { values: vec![text?.clone()?], then_max: false });
            return Ok(match extent {
                Extent::Values(_) => Bounds::List(texts.into_iter().unique().map(|text| vec![text]).collect()),
                Extent::Range(lower, upper) => Bounds::Range {
                    lower: bound(texts.first().filter(|_| is_bounded(lower))).unwrap_or_default(),
                    upper: bound(texts.last().filter(|_| is_bounded(upper))).unwrap_or(unbounded),
                },
            });
        };
        let times: Vec<_> = rows.map(|row| slices::time_of(shape, values, row)).try_collect()?;
        let (first, last) = (times.iter().min().copied().flatten(), times.iter().max().copied().flatten());
        let (first, last) = match extent {
            Extent::Values(_) if last.is_none() => return Ok(Bounds::List(vec![vec![None]])),
            Extent::Values(_) => (first, last),
            Extent::Range(lower, upper) => (first.filter(|_| is_bounded(lower)), last.filter(|_| is_bounded(upper))),
        };
        let edge = |time, periods| -> Result<Bound> {
            Ok(slices::bound(shape, slices::after(slices::start_of(time, period)?, period, periods)?))
        };
        Ok(Bounds::Range {
            lower: first.map_or(Ok(Bound::default()), |time| edge(time, 0))?,
            upper: last.map_or(Ok(unbounded), |time| edge(time, 1))?,
        })
    }

    fn partition(&self, bounds: Bounds) -> Result<Partition> {
        Partition::empty(self.shape, String::new(), bounds, &Default::default())
    }

    /// As a write names a partition that it makes.
    fn name(&self, bounds: &Bounds) -> Result<String> {
        let first = match bounds {
            Bounds::List(tuples) => return Ok(name_of_values(tuples.first().map_or(&[], Vec::as_slice))),
            Bounds::Range { lower, .. } => lower.values.first().map(String::as_str),
        };
        let time = slices::time_of(self.shape, &self.shape.parse(self.shape.partition_key[0], first)?, 0)?;
        Ok(match time.zip(self.period) {
            Some((time, period)) => slices::name(time, period.unit),
            None => name_of_values(&[Some(first.unwrap_or("min").into())]),
        })
    }
}

/// The last value of a range that ends here.
fn just_before(end: &ScalarValue) -> ScalarValue {
    match end {
        ScalarValue::Date32(days) => ScalarValue::Date32(days.map(|days| days.saturating_sub(1))),
        ScalarValue::TimestampMicrosecond(micros, zone) => {
            ScalarValue::TimestampMicrosecond(micros.map(|micros| micros.saturating_sub(1)), zone.clone())
        }
        other => other.clone(),
    }
}

/// The places of the pieces, in groups that have no value in common.
fn overlapping(pieces: &[Partition]) -> Vec<Vec<usize>> {
    fn root(parents: &mut [usize], mut place: usize) -> usize {
        while parents[place] != place {
            parents[place] = parents[parents[place]];
            place = parents[place];
        }
        place
    }
    let spans = pieces.iter().enumerate().flat_map(|(place, piece)| piece.spans.iter().map(move |span| (span, place)));
    let (mut parents, mut furthest) = ((0..pieces.len()).collect_vec(), None::<(&Span, usize)>);
    for (span, place) in spans.sorted_by_key(|(span, _)| &span.start) {
        if let Some((_, other)) = furthest.filter(|(reach, _)| span.start < reach.end) {
            let own = root(&mut parents, place);
            parents[own] = root(&mut parents, other);
        }
        furthest = furthest.filter(|(reach, _)| span.end <= reach.end).or(Some((span, place)));
    }
    (0..pieces.len()).into_group_map_by(|place| root(&mut parents, *place)).into_values().collect()
}

/// The only list that can meet a range is that of NULL, and then the range has no lower bound.
fn joined(pieces: Vec<&Partition>) -> Bounds {
    let ranges = pieces.iter().filter_map(|piece| match &piece.record.bounds {
        Bounds::Range { lower, upper } => Some((&piece.spans[0], lower, upper)),
        Bounds::List(_) => None,
    });
    let (first, last) =
        (ranges.clone().min_by_key(|(span, ..)| &span.start), ranges.max_by_key(|(span, ..)| &span.end));
    if let Some(((_, lower, _), (_, _, upper))) = first.zip(last) {
        return Bounds::Range { lower: lower.clone(), upper: upper.clone() };
    }
    let tuples = pieces.iter().flat_map(|piece| match &piece.record.bounds {
        Bounds::List(tuples) => &tuples[..],
        Bounds::Range { .. } => &[],
    });
    Bounds::List(tuples.cloned().sorted().dedup().collect())
}
