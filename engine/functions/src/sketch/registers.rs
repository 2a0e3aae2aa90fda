//! HyperLogLog's array of registers.

use std::f64::consts::LN_2;

const MIN_BITS: u32 = 4;
const MAX_BITS: u32 = 18;

/// Estimates the number of distinct hashes, with a standard error of `1.04 / sqrt(2^bits)`.
///
/// Its bytes are stored, one for each register. A hash's low `bits` choose a register, which keeps the highest rank
/// that it has seen, or 0. The rank is 1 more than the number of trailing zeros in the hash's other bits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registers(Vec<u8>);

impl Registers {
    /// `2^bits` registers. `bits` is brought within 4 to 18.
    pub fn new(bits: u32) -> Self {
        Self(vec![0; 1 << bits.clamp(MIN_BITS, MAX_BITS)])
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let registers = Self(bytes);
        let is_sound = registers.0.len().is_power_of_two()
            && (MIN_BITS..=MAX_BITS).contains(&registers.bits())
            && registers.0.iter().copied().max() <= Some(registers.max_rank());
        is_sound.then_some(registers)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn add(&mut self, hash: u64) {
        let rank = ((hash >> self.bits()).trailing_zeros() as u8 + 1).min(self.max_rank());
        let index = hash as usize & (self.0.len() - 1);
        self.0[index] = self.0[index].max(rank);
    }

    /// Where the precisions differ, the result has the lower.
    pub fn merge(&mut self, other: &Self) {
        if self.bits() == other.bits() {
            self.0.iter_mut().zip(&other.0).for_each(|(own, rank)| *own = (*own).max(*rank));
        } else if self.bits() > other.bits() {
            let finer = std::mem::replace(self, other.clone());
            self.merge(&finer);
        } else {
            for (index, rank) in (0_u64..).zip(&other.0).filter(|(_, rank)| **rank > 0) {
                // The smallest hash that would have set this register.
                self.add(index | 1_u64.checked_shl(other.bits() + u32::from(*rank) - 1).unwrap_or(0));
            }
        }
    }

    /// Otmar Ertl's improved estimator, which needs no tables and no switch to another method for small counts.
    pub fn estimate(&self) -> f64 {
        let (size, top) = (self.0.len() as f64, usize::from(self.max_rank()));
        let mut counts = [0.0; 64];
        self.0.iter().for_each(|rank| counts[usize::from(*rank)] += 1.0);
        let empty = counts[0] / size;
        if empty == 1.0 {
            return 0.0;
        }
        // A register reaches the top rank only near 2^64 values, so that rank gets no correction of its own.
        let filled = counts[1..=top].iter().rev().fold(0.0, |sum, count| (sum + count) / 2.0);
        // With few registers the estimate runs high: by 0.5 / size while most are empty, and 1.079 / size once none is.
        let bias = 1.0 + (1.079 - 0.579 * empty) / size;
        size * size / (2.0 * LN_2 * (filled + size * sigma(empty)) * bias)
    }

    fn bits(&self) -> u32 {
        self.0.len().trailing_zeros()
    }

    fn max_rank(&self) -> u8 {
        (u64::BITS - self.bits()) as u8 + 1
    }
}

/// `x + x^2 + 2x^4 + 4x^8 + ...`, for `x` below 1: what the empty registers weigh.
fn sigma(x: f64) -> f64 {
    let terms = std::iter::successors(Some((x * x, 1.0)), |(power, weight)| Some((power * power, weight * 2.0)));
    x + terms.map(|(power, weight)| power * weight).take_while(|term| *term > 0.0).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(bits: u32, seed: u64, count: usize) -> Registers {
        let (mut registers, mut random) = (Registers::new(bits), fastrand::Rng::with_seed(seed));
        (0..count).for_each(|_| registers.add(random.u64(..)));
        registers
    }

    #[test]
    fn the_estimate_is_unbiased_at_every_count() {
        assert_eq!(Registers::new(8).estimate(), 0.0);
        for count in [1, 10, 100, 300, 640, 1300, 5000] {
            let mean = (0..500).map(|seed| filled(8, seed, count).estimate()).sum::<f64>() / 500.0;
            assert!((mean / count as f64 - 1.0).abs() < 0.01, "{mean} for {count}");
        }
    }

    #[test]
    fn a_merge_of_two_precisions_has_the_lower() {
        let mut registers = filled(10, 1, 3000);
        registers.merge(&Registers::new(8));
        assert_eq!(registers, filled(8, 1, 3000));
    }
}
