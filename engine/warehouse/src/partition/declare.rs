//! Makes partitions from what a statement declares, or from a row that has none.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use itertools::Itertools;
use skep_dialect::HiveType;
use skep_dialect::warehouse::{NewPartitions, PartitionOptions, Step, Values};
use skep_metastore::warehouse::{Bound, Bounds, PartitionRecord, Scheme, Unit, now};

use super::{Partition, bound_key, slices};
use crate::definition::check_partition_properties;
use crate::shape::{Shape, text_of};
use crate::{Edit, Result, refuse};

/// For one statement.
pub const MAX_NEW_PARTITIONS: usize = 4096;
/// A scan splits a tablet across cores, so buckets are needed only to prune and to bound a compaction.
const HASH_BUCKETS: u32 = 4;
/// Of a name that is made from values. A suffix may follow.
const MAX_NAME_LENGTH: usize = 50;

impl Partition {
    pub(crate) fn empty(shape: &Shape, name: String, bounds: Bounds, options: &PartitionOptions) -> Result<Self> {
        let layout = shape.layout();
        if options.bucket_key.as_ref().is_some_and(|key| *key != layout.bucket_key) {
            return refuse("A partition must be distributed by the same columns as its table");
        }
        let record = PartitionRecord {
            name,
            is_temporary: false,
            bounds,
            buckets: options.buckets.unwrap_or(shape.default_buckets()),
            properties: check_partition_properties(&options.properties)?,
            version: 1,
            written: now(),
            segments: 0,
            reading: None,
        };
        let partition = Self::new(shape, 0, record)?;
        if partition.spans.iter().any(|span| span.is_empty()) {
            return refuse(format!("The partition {} would end where it begins, or before", partition.record.name));
        }
        Ok(partition)
    }
}

impl Shape {
    pub fn default_buckets(&self) -> u32 {
        self.layout().buckets.unwrap_or(if self.bucket_key.is_empty() { 1 } else { HASH_BUCKETS })
    }
}

/// The partition that a row makes, under expression partitioning. Its name may be taken.
pub fn automatic(shape: &Shape, columns: &[ArrayRef], row: usize) -> Result<Partition> {
    let time = slices::time_of(shape, &columns[shape.partition_key[0]], row)?;
    let (name, bounds) = if let (Scheme::Slices(period), Some(time)) = (shape.layout().partitioning, time) {
        let start = slices::start_of(time, period)?;
        let (lower, upper) = (slices::bound(shape, start), slices::bound(shape, slices::after(start, period, 1)?));
        (slices::name(start, period.unit), Bounds::Range { lower, upper })
    } else {
        let values = shape.partition_key.iter().map(|column| shape.spell(*column, &columns[*column], row));
        let values: Vec<_> = values.try_collect()?;
        (name_of_values(&values), Bounds::List(vec![values]))
    };
    Partition::empty(shape, name, bounds, &PartitionOptions::default())
}

pub fn name_of_values(values: &[Option<String>]) -> String {
    let plain = |text: &Option<String>| {
        text.as_deref().unwrap_or("null").replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "")
    };
    format!("p{:.MAX_NAME_LENGTH$}", values.iter().map(plain).join("_"))
}

impl Edit {
    /// The caller checks the partitions once it has added them all.
    pub(crate) fn declare(
        &mut self,
        partitions: NewPartitions,
        options: &PartitionOptions,
        is_temporary: bool,
        if_not_exists: bool,
    ) -> Result<()> {
        let shape = Arc::clone(&self.shape);
        let declared = match (partitions, shape.layout().partitioning) {
            (_, Scheme::None) => {
                return refuse(format!("{} is not partitioned. Use SWAP WITH or INSERT OVERWRITE", shape.table.name));
            }
            (NewPartitions::One { name, values, .. }, _) => vec![(name, self.bounds(values, is_temporary)?)],
            (NewPartitions::Batch { start, end, step }, Scheme::Range | Scheme::Slices(_)) => {
                batch(&shape, &start, &end, step)?
            }
            (NewPartitions::Batch { .. }, _) => {
                return refuse("START and END need a table that is partitioned by RANGE");
            }
        };
        for (name, bounds) in declared {
            if !(if_not_exists && self.partitions.find(&shape, &name).is_some()) {
                check_alignment(&shape, &bounds)?;
                let mut partition = Partition::empty(&shape, name, bounds, options)?;
                partition.record.is_temporary = is_temporary;
                self.insert(partition);
            }
        }
        Ok(())
    }

    fn bounds(&self, values: Values, is_temporary: bool) -> Result<Bounds> {
        let (shape, width) = (&self.shape, self.shape.partition_key.len());
        let is_list = matches!(shape.layout().partitioning, Scheme::List | Scheme::Values);
        let wrong_width =
            |count: usize| refuse(format!("A partition has {count} values for {width} partition columns"));
        let spelled = |bound: Bound| {
            if bound.values.len() > width {
                return wrong_width(bound.values.len()).map(|()| bound);
            }
            let values = canonical(shape, bound.values.iter().map(|text| Some(text.as_str())))?;
            let mut values = values.into_iter().flatten().collect_vec();
            while !bound.then_max && values.last().is_some_and(|text| is_minimum(shape, values.len() - 1, text)) {
                values.pop();
            }
            Ok(Bound { values, ..bound })
        };
        match values {
            Values::In(tuples) if is_list => {
                tuples.iter().find(|tuple| tuple.len() != width).map_or(Ok(()), |tuple| wrong_width(tuple.len()))?;
                Ok(Bounds::List(
                    tuples.iter().map(|tuple| canonical(shape, tuple.iter().map(Option::as_deref))).try_collect()?,
                ))
            }
            Values::Between(lower, upper) if !is_list => {
                Ok(Bounds::Range { lower: spelled(lower)?, upper: spelled(upper)? })
            }
            Values::LessThan(upper) if !is_list => {
                let upper = spelled(upper)?;
                let end = bound_key(shape, &upper)?;
                let before = self.partitions.of_kind(is_temporary).filter(|other| other.spans[0].end <= end);
                let lower = match before.max_by_key(|other| &other.spans[0].end).map(|other| &other.record.bounds) {
                    Some(Bounds::Range { upper, .. }) => upper.clone(),
                    _ => Bound::default(),
                };
                Ok(Bounds::Range { lower, upper })
            }
            _ if is_list => {
                refuse(format!("{} is partitioned by lists, so a partition needs VALUES IN", shape.table.name))
            }
            _ => refuse(format!("{} is partitioned by ranges, so a partition cannot have VALUES IN", shape.table.name)),
        }
    }
}

/// StarRocks prints the least value of a type for a range that starts at the minimum, and so holds NULL.
fn is_minimum(shape: &Shape, place: usize, text: &str) -> bool {
    let bits = match shape.types[shape.partition_key[place]] {
        HiveType::TinyInt => 8,
        HiveType::SmallInt => 16,
        HiveType::Int => 32,
        HiveType::BigInt => 64,
        HiveType::LargeInt => 128,
        _ => return ["0000-01-01", "0000-01-01 00:00:00"].contains(&text),
    };
    text.parse() == Ok(i128::MIN >> (128 - bits))
}

/// Values as their columns print them.
fn canonical<'a>(shape: &Shape, values: impl Iterator<Item = Option<&'a str>>) -> Result<Vec<Option<String>>> {
    values
        .zip(&shape.partition_key)
        .map(|(text, column)| shape.spell(*column, &shape.parse(*column, text)?, 0))
        .collect()
}

/// A partition that ended inside a slice would overlap the one that a later write makes.
fn check_alignment(shape: &Shape, bounds: &Bounds) -> Result<()> {
    let (Scheme::Slices(period), Bounds::Range { lower, upper }) = (shape.layout().partitioning, bounds) else {
        return Ok(());
    };
    for text in lower.values.iter().chain(&upper.values) {
        if let Some(time) = slices::time_of(shape, &shape.parse(shape.partition_key[0], Some(text))?, 0)?
            && slices::start_of(time, period)? != time
        {
            return refuse(format!("{text} is not where one of the time slices of {} begins", shape.table.name));
        }
    }
    Ok(())
}

/// The last partition stops at `end`.
fn batch(shape: &Shape, start: &str, end: &str, step: Step) -> Result<Vec<(String, Bounds)>> {
    let [column] = shape.partition_key[..] else { return refuse("START and END need a single partition column") };
    let (start, end, data_type) =
        (shape.parse(column, Some(start))?, shape.parse(column, Some(end))?, shape.type_of(column));
    let steps = 0..=MAX_NEW_PARTITIONS as i64;
    let number = |values| {
        Ok::<_, crate::Error>(text_of(values, 0, shape.options.zone)?.and_then(|text| text.parse::<i128>().ok()))
    };
    let number_bound = |number: i128| Bound { values: vec![number.to_string()], then_max: false };

    let times = slices::time_of(shape, &start, 0)?.zip(slices::time_of(shape, &end, 0)?);
    let (starts, last): (Vec<_>, _) = match (step, times, number(&start)?.zip(number(&end)?)) {
        (Step::Time(period), ..) if period.unit == Unit::Hour && *data_type == DataType::Date32 => {
            return refuse("A DATE column cannot be partitioned by the hour");
        }
        (Step::Time(period), Some((start, end)), _) => {
            let starts = steps.map_while(|step| slices::after(start, period, step).ok().filter(|time| *time < end));
            (
                starts.map(|time| (slices::name(time, period.unit), slices::bound(shape, time))).collect(),
                slices::bound(shape, end),
            )
        }
        (Step::Number(size), _, Some((start, end))) => {
            let starts = steps
                .map_while(|step| start.checked_add(size.checked_mul(step.into())?).filter(|number| *number < end));
            (
                starts.map(|number| (format!("p{number}").replace('-', "_"), number_bound(number))).collect(),
                number_bound(end),
            )
        }
        _ => {
            return refuse("EVERY takes an INTERVAL for a DATE or DATETIME column, and a number for an integer column");
        }
    };
    if !(1..=MAX_NEW_PARTITIONS).contains(&starts.len()) {
        return refuse(format!("START, END and EVERY must give from 1 to {MAX_NEW_PARTITIONS} partitions"));
    }
    let uppers = starts.iter().skip(1).map(|(_, bound)| bound.clone()).chain([last]).collect_vec();
    Ok(starts.into_iter().zip(uppers).map(|((name, lower), upper)| (name, Bounds::Range { lower, upper })).collect())
}
