//! Finds a join's build rows by whole keys.
//!
//! The keys of a row make one *code*: their distances from the least ones, as the digits of a number. Equal codes are
//! equal keys, so a match needs no second look.

use arrow::array::ArrayRef;
use datafusion::common::Result;
use hashbrown::HashMap;

use crate::whole::Wholes;

pub const NO_ROW: u32 = u32::MAX;
/// For a row with a NULL key, or with one outside the build side's bounds.
const NO_CODE: u64 = u64::MAX;

pub struct Index {
    /// Each key's least value, and how many there are up to its greatest.
    digits: Vec<(i64, u64)>,
    firsts: Firsts,
    /// For each row, the next with its key. Empty if no two have the same.
    next: Vec<u32>,
}

/// The first row of each code.
enum Firsts {
    Dense(Vec<u32>),
    /// A bit for each code, and for each word of them the number of bits before it, which is a place in `rows`.
    Ranked {
        words: Vec<(u64, u32)>,
        rows: Vec<u32>,
    },
    Hashed(HashMap<u64, u32>),
}

impl Index {
    /// The most memory that an index of so many rows takes while it is made.
    pub fn size_for(rows: usize) -> usize {
        56 * rows + (64 << 10)
    }

    /// `None` if there are too many rows, or too many possible codes.
    pub fn new(keys: &[ArrayRef]) -> Result<Option<Self>> {
        let keys = keys.iter().map(|key| Wholes::of(key)).collect::<Result<Vec<_>>>()?;
        let digit = |key: &Wholes| match key.bounds() {
            Some((least, most)) => Some((least, most.abs_diff(least).checked_add(1)?)),
            None => Some((0, 0)),
        };
        let Some(digits) = keys.iter().map(digit).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let span = digits.iter().try_fold(1_u64, |span, (_, count)| span.checked_mul(*count));
        let Some(span) = span.filter(|_| keys[0].values.len() < NO_ROW as usize) else { return Ok(None) };

        let codes = codes(&digits, &keys);
        let (mut firsts, mut next) = (Firsts::vacant(&codes, span), Vec::new());
        // Backwards, so that the rows of a key follow each other in their order.
        for (row, code) in codes.iter().enumerate().rev().filter(|(_, code)| **code != NO_CODE) {
            let later = std::mem::replace(firsts.slot(*code), row as u32);
            if later != NO_ROW {
                next.resize(codes.len(), NO_ROW);
                next[row] = later;
            }
        }
        Ok(Some(Self { digits, firsts, next }))
    }

    pub fn matches(&self, keys: &[ArrayRef]) -> Result<Matches<'_>> {
        let keys = keys.iter().map(|key| Wholes::of(key)).collect::<Result<Vec<_>>>()?;
        let codes = codes(&self.digits, &keys);
        let codes = codes.iter().copied();
        let firsts = match &self.firsts {
            Firsts::Dense(rows) => codes.map(|code| *rows.get(code as usize).unwrap_or(&NO_ROW)).collect(),
            Firsts::Ranked { words, rows } => {
                codes.map(|code| rank(words, code).map_or(NO_ROW, |place| rows[place])).collect()
            }
            Firsts::Hashed(rows) => codes.map(|code| *rows.get(&code).unwrap_or(&NO_ROW)).collect(),
        };
        Ok(Matches { index: self, firsts, row: 0 })
    }

    /// The next build row with the same key, or [`NO_ROW`].
    pub fn after(&self, row: u32) -> u32 {
        *self.next.get(row as usize).unwrap_or(&NO_ROW)
    }
}

fn codes(digits: &[(i64, u64)], keys: &[Wholes]) -> Vec<u64> {
    let mut codes = Vec::new();
    for (place, (&(least, count), key)) in digits.iter().zip(keys).enumerate() {
        let digits = key.values.iter().map(|value| value.wrapping_sub(least) as u64);
        if place == 0 {
            codes.extend(digits.map(|digit| if digit < count { digit } else { NO_CODE }));
        } else {
            for (code, digit) in codes.iter_mut().zip(digits) {
                *code = if digit < count && *code != NO_CODE { *code * count + digit } else { NO_CODE };
            }
        }
        key.for_each_null(|row| codes[row] = NO_CODE);
    }
    codes
}

impl Firsts {
    fn vacant(codes: &[u64], span: u64) -> Self {
        let count = codes.len() as u64;
        if span <= 8 * count + (1 << 14) {
            return Self::Dense(vec![NO_ROW; span as usize]);
        }
        if span > 128 * count + (1 << 18) {
            return Self::Hashed(HashMap::with_capacity(codes.len()));
        }
        let (mut words, mut total) = (vec![(0_u64, 0); span.div_ceil(64) as usize], 0);
        for code in codes.iter().filter(|code| **code != NO_CODE) {
            words[(code / 64) as usize].0 |= 1 << (code % 64);
        }
        for (bits, before) in &mut words {
            *before = total;
            total += bits.count_ones();
        }
        Self::Ranked { words, rows: vec![NO_ROW; total as usize] }
    }

    /// For a code of the build side.
    #[inline]
    fn slot(&mut self, code: u64) -> &mut u32 {
        match self {
            Self::Dense(rows) => &mut rows[code as usize],
            Self::Ranked { words, rows } => &mut rows[rank(words, code).unwrap_or_default()],
            Self::Hashed(rows) => rows.entry(code).or_insert(NO_ROW),
        }
    }
}

#[inline]
fn rank(words: &[(u64, u32)], code: u64) -> Option<usize> {
    let ((bits, before), bit) = (words.get((code / 64) as usize)?, 1 << (code % 64));
    (bits & bit != 0).then(|| (before + (bits & (bit - 1)).count_ones()) as usize)
}

/// The partners of one batch of probe rows.
pub struct Matches<'a> {
    index: &'a Index,
    /// For each probe row, its first partner that has not been given yet, or [`NO_ROW`].
    pub firsts: Vec<u32>,
    row: usize,
}

impl Matches<'_> {
    /// More build rows and their probe rows, in the order of the latter. No more than `limit`, or than there are probe
    /// rows.
    pub fn next_pairs(&mut self, limit: usize) -> Option<(Vec<u32>, Vec<u32>)> {
        let rows = self.firsts.len();
        if self.row == rows {
            return None;
        }
        if self.index.next.is_empty() {
            let (mut build, mut probe, mut count) = (self.firsts.clone(), vec![0; rows], 0);
            for (row, partner) in self.firsts.iter().enumerate() {
                (build[count], probe[count]) = (*partner, row as u32);
                count += usize::from(*partner != NO_ROW);
            }
            build.truncate(count);
            probe.truncate(count);
            self.row = rows;
            return Some((build, probe));
        }
        let (mut build, mut probe) = (Vec::with_capacity(limit), Vec::with_capacity(limit));
        while let Some(partner) = self.firsts.get_mut(self.row) {
            while *partner != NO_ROW {
                if build.len() == limit {
                    return Some((build, probe));
                }
                build.push(*partner);
                probe.push(self.row as u32);
                *partner = self.index.next[*partner as usize];
            }
            self.row += 1;
        }
        Some((build, probe))
    }
}
