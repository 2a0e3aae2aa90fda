//! The value of an HLL.

use datafusion::common::{Result, exec_datafusion_err};
use twox_hash::XxHash64;

use super::Registers;

const MAX_HASHES: usize = 160;
const BITS: u32 = 14;
const HASHES_TAG: u8 = 1;
const REGISTERS_TAG: u8 = 2;

/// Counts distinct values: exactly up to 160, and beyond that with a standard error of 0.8%.
///
/// A value's hash is the xxHash64 of its text, with the seed 0. Tables store the sketch's bytes, which depend only on
/// the set of hashes, and are one of:
///
/// - nothing, for the empty set;
/// - the byte 1, then from 1 to 160 hashes in ascending order, each in 8 little-endian bytes;
/// - the byte 2, then 16384 [`Registers`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hll(Form);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Form {
    Hashes(Vec<u64>),
    Registers(Registers),
}

impl Default for Hll {
    fn default() -> Self {
        Self(Form::Hashes(Vec::new()))
    }
}

impl Hll {
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Self(Form::Hashes(vec![XxHash64::oneshot(0, text.as_ref())]))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let form = match bytes {
            [] => Some(Form::Hashes(Vec::new())),
            [HASHES_TAG, rest @ ..] => {
                let (words, tail) = rest.as_chunks();
                let hashes: Vec<_> = words.iter().copied().map(u64::from_le_bytes).collect();
                let is_sound = tail.is_empty() && hashes.len() <= MAX_HASHES && hashes.is_sorted_by(|a, b| a < b);
                is_sound.then_some(Form::Hashes(hashes))
            }
            [REGISTERS_TAG, rest @ ..] if rest.len() == 1 << BITS => {
                Registers::from_bytes(rest.to_vec()).map(Form::Registers)
            }
            _ => None,
        };
        form.map(Self).ok_or_else(|| exec_datafusion_err!("An HLL value of {} bytes is damaged", bytes.len()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        match &self.0 {
            Form::Hashes(hashes) if hashes.is_empty() => Vec::new(),
            Form::Hashes(hashes) => {
                std::iter::once(HASHES_TAG).chain(hashes.iter().flat_map(|hash| hash.to_le_bytes())).collect()
            }
            Form::Registers(registers) => [&[REGISTERS_TAG], registers.as_bytes()].concat(),
        }
    }

    pub fn union(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (_, Form::Hashes(hashes)) => hashes.iter().for_each(|hash| self.add(*hash)),
            (Form::Registers(own), Form::Registers(others)) => own.merge(others),
            (Form::Hashes(_), Form::Registers(_)) => {
                let few = std::mem::replace(self, other.clone());
                self.union(&few);
            }
        }
    }

    pub fn cardinality(&self) -> i64 {
        match &self.0 {
            Form::Hashes(hashes) => hashes.len() as i64,
            Form::Registers(registers) => registers.estimate().round() as i64,
        }
    }

    pub(crate) fn heap_size(&self) -> usize {
        match &self.0 {
            Form::Hashes(hashes) => hashes.capacity() * size_of::<u64>(),
            Form::Registers(registers) => registers.as_bytes().len(),
        }
    }

    fn add(&mut self, hash: u64) {
        match &mut self.0 {
            Form::Registers(registers) => registers.add(hash),
            Form::Hashes(hashes) => {
                let Err(place) = hashes.binary_search(&hash) else { return };
                hashes.insert(place, hash);
                if hashes.len() > MAX_HASHES {
                    let mut registers = Registers::new(BITS);
                    hashes.iter().for_each(|hash| registers.add(*hash));
                    self.0 = Form::Registers(registers);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sketch(values: impl IntoIterator<Item = u64>) -> Hll {
        let mut all = Hll::default();
        values.into_iter().for_each(|value| all.union(&Hll::of(value.to_string())));
        all
    }

    #[test]
    fn the_count_is_exact_up_to_160_and_then_within_three_percent() {
        let mut random = fastrand::Rng::with_seed(7);
        for count in [0, 1, 160, 161, 1000, 10_000, 40_000, 80_000, 300_000] {
            let error = sketch((0..count).map(|_| random.u64(..))).cardinality().abs_diff(count) as i64;
            assert!(error <= if count <= 160 { 0 } else { count * 3 / 100 }, "off by {error} at {count}");
        }
    }

    #[test]
    fn the_order_of_a_union_does_not_change_its_bytes() {
        for ranges in [[0..50, 40..100, 90..160], [0..100, 50..150, 100..200], [0..10, 5..900, 800..2000]] {
            let (whole, parts) = (sketch(0..ranges[2].end).to_bytes(), ranges.map(|range| sketch(range).to_bytes()));
            for order in itertools::Itertools::permutations(parts.iter(), 3) {
                let mut all = Hll::default();
                order.into_iter().for_each(|part| all.union(&Hll::from_bytes(part).unwrap()));
                assert_eq!(all.to_bytes(), whole);
            }
        }
    }

    #[test]
    fn the_stored_form_is_fixed_and_damage_is_an_error() {
        assert_eq!(Hll::of("").to_bytes(), [1, 0x99, 0xe9, 0xd8, 0x51, 0x37, 0xdb, 0x46, 0xef]);
        for damaged in [vec![0], vec![1, 5], vec![1; 17], vec![2; 17], [vec![2], vec![99; 1 << BITS]].concat()] {
            assert!(Hll::from_bytes(&damaged).is_err());
        }
    }
}
