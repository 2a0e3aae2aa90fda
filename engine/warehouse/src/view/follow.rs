//! Chooses among a view's slots, and makes its partitions match them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::DataType;
use chrono::NaiveDateTime;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_functions::{Context, Days, Instant};
use skep_metastore::views::{Conversion, Materialization, Reading};
use skep_metastore::warehouse::{Bounds, now};

use super::Slot;
use super::conversion::evaluated;
use super::slots::sorted_spans;
use crate::definition::ViewOptions;
use crate::key::{Key, NULL, Span};
use crate::partition::{Partition, slices};
use crate::scan::Domain;
use crate::shape::Shape;
use crate::{Edit, Error, Result, WarehouseTable, refuse};

impl Shape {
    /// Under `PARTITION BY str2date`, slots are compared by the dates that their texts stand for.
    fn text_to_date(&self) -> Option<&Conversion> {
        self.derivation()?.grouping.as_ref().filter(|grouping| matches!(grouping, Conversion::Str2Date(_)))
    }

    /// Whether it is a view whose partitions have an age.
    pub(crate) fn is_dated(&self) -> bool {
        self.text_to_date().is_some() || self.partition_key.iter().any(|column| self.type_of(*column).is_temporal())
    }
}

impl WarehouseTable {
    /// The slots that `partition_ttl` and `partition_ttl_number` leave, oldest first.
    pub fn living(&self, slots: Vec<Slot>, options: &ViewOptions, context: &Context) -> Result<Vec<Slot>> {
        let mut placed: Vec<_> = slots.into_iter().map(|slot| self.placed(slot, context)).try_collect()?;
        placed.sort_by(|(_, a), (_, b)| a[0].start.cmp(&b[0].start));
        let present = context.zone().local(Instant(now() * 1000))?;
        if let Some(ttl) = options.ttl {
            let oldest = self.key_of_time(slices::after(present, ttl, -1)?, context)?;
            // The partition of NULLs has no age.
            placed.retain(|(_, spans)| spans.iter().any(|span| oldest < span.end || *span.start == [NULL]));
        }
        if let Some(kept) = options.ttl_number {
            let today = self.shape().is_dated().then(|| self.key_of_time(present, context)).transpose()?;
            let begun = placed.partition_point(|(_, spans)| today.as_ref().is_none_or(|key| spans[0].start <= *key));
            placed.drain(..begun.saturating_sub(kept));
        }
        Ok(placed.into_iter().map(|(slot, _)| slot).collect())
    }

    /// A test of whether a slot has a value from START up to END.
    pub fn between<'a>(
        &'a self,
        (start, end): &(String, String),
        context: &'a Context,
    ) -> Result<impl Fn(&Slot) -> Result<bool> + use<'a>> {
        if self.shape().derivation().is_none() {
            return refuse(format!("{} is not partitioned, so it has no START and END", self.table().name));
        }
        let wanted = self.key_of_text(start, context)?..self.key_of_text(end, context)?;
        if wanted.is_empty() {
            return refuse(format!("START must be before END, and '{start:.100}' is not before '{end:.100}'"));
        }
        Ok(move |slot: &Slot| {
            let (_, spans) = self.placed(slot.clone(), context)?;
            Ok(spans.iter().any(|span| span.start < wanted.end && wanted.start < span.end))
        })
    }

    /// With the keys by which it is compared, in order.
    fn placed(&self, slot: Slot, context: &Context) -> Result<(Slot, Vec<Span>)> {
        let spans = match (self.shape().text_to_date(), &slot.bounds) {
            (Some(conversion), Bounds::List(tuples)) => {
                let texts: StringViewArray = tuples.iter().map(|tuple| tuple[0].as_deref()).collect();
                let dates = evaluated(context, std::slice::from_ref(conversion), Arc::new(texts))?;
                let keys = (0..dates.len()).map(|row| Key::of(&ScalarValue::try_from_array(&dates, row)?));
                keys.collect::<Result<Vec<_>>>()?.into_iter().sorted().map(Key::span).collect()
            }
            _ => slot.spans.clone(),
        };
        Ok((slot, spans))
    }

    fn key_of_time(&self, time: NaiveDateTime, context: &Context) -> Result<Key> {
        Key::of(&match self.shape().type_of(self.shape().partition_key[0]) {
            DataType::Timestamp(..) => ScalarValue::TimestampMicrosecond(Some(context.zone().instant(time).0), None),
            _ => ScalarValue::Date32(Some(Days::of(time.date()).0)),
        })
    }

    /// Under `str2date`, the text may be in the view's format or be a plain date.
    fn key_of_text(&self, text: &str, context: &Context) -> Result<Key> {
        let shape = self.shape();
        let Some(conversion) = shape.text_to_date() else {
            return Key::of(&ScalarValue::try_from_array(&shape.parse(shape.partition_key[0], Some(text))?, 0)?);
        };
        let texts: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
        for conversion in [conversion.clone(), Conversion::AsDate] {
            let date = ScalarValue::try_from_array(&evaluated(context, &[conversion], Arc::clone(&texts))?, 0)?;
            if !date.is_null() {
                return Key::of(&date);
            }
        }
        refuse(format!("START and END must be dates, and '{text:.100}' is not"))
    }
}

impl Edit {
    /// Gives the view a partition for each slot, and drops the others, whose names it returns.
    ///
    /// One that has rows and shares values with a new slot stays until that is filled, so no reader misses those rows.
    /// The slot gets a stand-in meanwhile. All stand-ins must be filled in one transaction.
    pub fn follow(&mut self, slots: &mut [Slot]) -> Result<Vec<String>> {
        if self.shape.derivation().is_none() {
            return Ok(Vec::new());
        }
        self.partitions.0.retain(|_, partition| !partition.record.is_temporary);
        let mut unwanted: HashMap<_, _> =
            self.partitions.all().map(|one| (sorted_spans(one), Arc::clone(one))).collect();
        let new = slots.iter_mut().filter(|slot| unwanted.remove(&slot.spans).is_none()).collect_vec();
        let values = Domain::new(new.iter().flat_map(|slot| slot.spans.clone()));
        let (outgoing, dropped): (Vec<_>, Vec<_>) = unwanted
            .into_values()
            .partition(|one| !one.segments.is_empty() && one.spans.iter().any(|span| values.overlaps(span)));
        dropped.iter().for_each(|one| drop(self.partitions.0.remove(&one.id)));

        let occupied = Domain::new(outgoing.iter().flat_map(|one| one.spans.clone()));
        let mut names: HashSet<_> = self.partitions.all().map(|one| one.record.name.to_lowercase()).collect();
        for slot in new {
            let mut name = slot.name.clone();
            while !names.insert(name.to_lowercase()) {
                name += &format!("_{:08x}", crc32c::crc32c(&slot.spans[0].start));
            }
            let mut partition = Partition::empty(&self.shape, name.clone(), slot.bounds.clone(), &Default::default())?;
            partition.record.is_temporary = slot.spans.iter().any(|span| occupied.overlaps(span));
            match partition.record.is_temporary {
                true => slot.stand_in = Some(name),
                false => slot.name = name,
            }
            slot.reading = None;
            self.insert(partition);
        }
        self.partitions.check().map(|()| dropped.iter().map(|one| one.record.name.clone()).sorted().collect())
    }

    /// Notes what the slots that this transaction has filled were made from, and puts their stand-ins in place.
    pub fn note_readings(&mut self, slots: &[Slot], others: u64, time: i64) -> Result<()> {
        let taken =
            Domain::new(slots.iter().filter(|slot| slot.stand_in.is_some()).flat_map(|slot| slot.spans.clone()));
        self.partitions
            .0
            .retain(|_, one| one.record.is_temporary || !one.spans.iter().any(|span| taken.overlaps(span)));
        let mut ids: HashMap<_, _> = self.partitions.all().map(|one| (sorted_spans(one), one.id)).collect();
        for slot in slots {
            let is_free = slot.stand_in.is_some() && self.partitions.find(&self.shape, &slot.name).is_none();
            let Some(Partition { record, .. }) = ids.remove(&slot.spans).and_then(|id| self.partition(id)) else {
                return Err(Error::Failed(format!("The partition {} was dropped while it was refreshed", slot.name)));
            };
            (record.is_temporary, record.reading) = (false, Some(Reading { time, reference: slot.stamp, others }));
            if is_free {
                record.name.clone_from(&slot.name);
            }
        }
        self.partitions.check()
    }

    /// If its sources are others now, all of its partitions become stale.
    pub fn redefine_view(&mut self, definition: Materialization) -> Result<()> {
        let mut table = self.table().clone();
        let Some(old) = table.definition.materialization_mut() else {
            return refuse(format!("{} is not a materialized view", table.name));
        };
        if old.sources != definition.sources {
            for id in self.partitions.0.keys().copied().collect_vec() {
                self.partition(id).into_iter().for_each(|partition| partition.record.reading = None);
            }
        }
        *old = definition;
        self.redefine(table)
    }
}
