//! Which rows of some pages are still wanted.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::take;
use datafusion::common::Result;

#[derive(Debug, Clone)]
pub enum Rows {
    Span(Range<usize>),
    /// Ascending.
    Listed(ScalarBuffer<u32>),
}

impl Rows {
    pub const NONE: Self = Self::Span(0..0);

    pub fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Keeps the rows whose entry in `values` passes.
    #[inline]
    pub fn retain<T: Copy>(&mut self, values: &[T], mut passes: impl FnMut(T) -> bool) {
        let kept = match self {
            Self::Span(span) => {
                let rows = span.start as u32..span.end as u32;
                kept(rows.zip(&values[span.clone()]).map(|(row, value)| (row, passes(*value))))
            }
            Self::Listed(rows) => kept(rows.iter().map(|row| (*row, passes(values[*row as usize])))),
        };
        self.narrow_to(kept);
    }

    /// Keeps those whose number passes.
    #[inline]
    pub fn retain_rows(&mut self, mut passes: impl FnMut(usize) -> bool) {
        let kept = match self {
            Self::Span(span) => kept(span.clone().map(|row| (row as u32, passes(row)))),
            Self::Listed(rows) => kept(rows.iter().map(|row| (*row, passes(*row as usize)))),
        };
        self.narrow_to(kept);
    }

    pub fn retain_valid(&mut self, nulls: Option<&NullBuffer>) {
        match (nulls, &*self) {
            (None, _) => {}
            (Some(nulls), Self::Span(span)) => self.retain_flagged(&nulls.inner().slice(span.start, span.len())),
            (Some(nulls), Self::Listed(_)) => self.retain_rows(|row| nulls.is_valid(row)),
        }
    }

    /// There is a flag for each row that is wanted so far.
    pub fn retain_flagged(&mut self, flags: &BooleanBuffer) {
        let mut kept = Vec::with_capacity(flags.count_set_bits());
        match &*self {
            Self::Span(span) => kept.extend(flags.set_indices().map(|place| (span.start + place) as u32)),
            Self::Listed(rows) => kept.extend(flags.set_indices().map(|place| rows[place])),
        }
        self.narrow_to(kept);
    }

    fn narrow_to(&mut self, kept: Vec<u32>) {
        *self = match (kept.first(), kept.last()) {
            (Some(first), Some(last)) if (last - first) as usize >= kept.len() => Self::Listed(kept.into()),
            (Some(first), Some(last)) => Self::Span(*first as usize..*last as usize + 1),
            _ => Self::NONE,
        };
    }

    /// What `convert` makes of each row's entry in `values`.
    #[inline]
    pub fn gather<T: Copy, R>(&self, values: &[T], convert: impl Fn(T) -> R) -> Vec<R> {
        match self {
            Self::Span(span) => values[span.clone()].iter().map(|value| convert(*value)).collect(),
            Self::Listed(rows) => rows.iter().map(|row| convert(values[*row as usize])).collect(),
        }
    }

    pub fn nulls(&self, nulls: &NullBuffer) -> NullBuffer {
        match self {
            Self::Span(span) => nulls.slice(span.start, span.len()),
            Self::Listed(rows) => {
                BooleanBuffer::collect_bool(rows.len(), |place| nulls.is_valid(rows[place] as usize)).into()
            }
        }
    }

    pub fn take(&self, array: &dyn Array) -> Result<ArrayRef> {
        Ok(match self {
            Self::Span(span) => array.slice(span.start, span.len()),
            Self::Listed(rows) => take(array, &UInt32Array::new(rows.clone(), None), None)?,
        })
    }
}

/// With no branch on the outcome, which the processor could not predict.
#[inline]
fn kept(outcomes: impl ExactSizeIterator<Item = (u32, bool)>) -> Vec<u32> {
    let (mut kept, mut count) = (vec![0; outcomes.len()], 0);
    for (row, passes) in outcomes {
        kept[count] = row;
        count += usize::from(passes);
    }
    kept.truncate(count);
    kept
}
