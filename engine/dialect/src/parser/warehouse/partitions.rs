//! PARTITION BY, and the definitions of partitions.

use skep_metastore::warehouse::{Bound, Layout, Period, Scheme, Unit};

use super::Reader;
use crate::Result;
use crate::warehouse::{NewPartitions, PartitionOptions, Step, Values};

impl Reader<'_> {
    /// What follows PARTITION BY.
    pub(super) fn partitioning(&mut self, layout: &mut Layout) -> Result<Vec<NewPartitions>> {
        if self.is(1, "(")
            && let Some(scheme) = self.choose(&[("range", Scheme::Range), ("list", Scheme::List)])
        {
            (layout.partitioning, layout.partition_key) = (scheme, self.list(Self::identifier)?);
            let partition = |reader: &mut Self| match reader.words("partition") {
                true => reader.partition().and_then(|one| reader.with_options(one)),
                false => reader.batch(),
            };
            return if self.words("( )") { Ok(Vec::new()) } else { self.optional_list(partition) };
        }
        if self.words("date_trunc (") {
            let word = self.peek(0).value.to_lowercase();
            let Some((_, unit)) = Unit::ALL.into_iter().find(|(name, _)| *name == word) else {
                return self.expected("'hour', 'day', 'week', 'month' or 'year'");
            };
            self.string().and_then(|_| self.expect(","))?;
            (layout.partitioning, layout.partition_key) =
                (Scheme::Slices(Period { count: 1, unit }), vec![self.identifier()?]);
            self.expect(")")?;
        } else if self.words("time_slice (") {
            layout.partition_key = vec![self.identifier()?];
            layout.partitioning = Scheme::Slices(self.expect(", interval").and_then(|()| self.period())?);
            self.words(", floor");
            self.expect(")")?;
        } else {
            layout.partitioning = Scheme::Values;
            layout.partition_key =
                if self.at("(") { self.list(Self::identifier) } else { self.separated(Self::identifier) }?;
        }
        if self.at_any(&["(", ","]) {
            return self.refuse("partitioning by this expression, or with partitions listed after one");
        }
        Ok(Vec::new())
    }

    fn period(&mut self) -> Result<Period> {
        let count = self.number("a number from 1 to 100000", |count| (1..=100_000).contains(count))?;
        let unit = self.choose(&Unit::ALL).map_or_else(|| self.expected("HOUR, DAY, WEEK, MONTH or YEAR"), Ok)?;
        Ok(Period { count, unit })
    }

    /// `name VALUES ...`
    pub(super) fn partition(&mut self) -> Result<NewPartitions> {
        let name = self.short_name()?;
        self.expect("values")?;
        let values = if self.words("less than") {
            Values::LessThan(self.range_bound()?)
        } else if self.words("in") {
            let tuple = |reader: &mut Self| match reader.at("(") {
                true => reader.list(Self::partition_value),
                false => Ok(vec![reader.partition_value()?]),
            };
            Values::In(self.list(tuple)?)
        } else if self.words("[") {
            let (lower, upper) = (self.range_bound()?, self.expect(",").and_then(|()| self.range_bound())?);
            self.expect(")").map(|()| Values::Between(lower, upper))?
        } else {
            return self.expected("LESS THAN, IN or [");
        };
        Ok(NewPartitions::One { name, values, options: PartitionOptions::default() })
    }

    fn range_bound(&mut self) -> Result<Bound> {
        let mut bound = Bound { then_max: self.words("maxvalue"), ..Bound::default() };
        if !bound.then_max {
            self.list(|reader| match reader.words("maxvalue") {
                false if bound.then_max => reader.expected("MAXVALUE"),
                false => reader.constant().map(|value| bound.values.push(value)),
                true => {
                    bound.then_max = true;
                    Ok(())
                }
            })?;
        }
        Ok(bound)
    }

    pub(super) fn batch(&mut self) -> Result<NewPartitions> {
        if !self.words("start") {
            return self.expected("PARTITION or START");
        }
        let start = self.parenthesized(Self::constant)?;
        let end = self.expect("end").and_then(|()| self.parenthesized(Self::constant))?;
        self.expect("every")?;
        let step = self.parenthesized(|reader| match reader.after("interval", Self::period)? {
            Some(period) => Ok(Step::Time(period)),
            None => reader.number("INTERVAL, or a number from 1", |step| *step > 0).map(Step::Number),
        })?;
        Ok(NewPartitions::Batch { start, end, step })
    }

    fn with_options(&mut self, mut partition: NewPartitions) -> Result<NewPartitions> {
        if let NewPartitions::One { options, .. } = &mut partition {
            *options = self.partition_options()?;
        }
        Ok(partition)
    }

    pub(super) fn partition_options(&mut self) -> Result<PartitionOptions> {
        let mut options = PartitionOptions::default();
        if self.at("(") {
            options.properties = self.properties()?;
        }
        if let Some((key, buckets)) = self.after("distributed by", Self::distribution)? {
            (options.bucket_key, options.buckets) = (Some(key), buckets);
        }
        options.properties.extend(self.after("properties", Self::properties)?.unwrap_or_default());
        Ok(options)
    }
}
