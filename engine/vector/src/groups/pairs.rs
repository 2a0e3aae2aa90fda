//! Numbers pairs of numbers.

use hashbrown::HashMap;

use super::VACANT;

/// A pair of numbers that are both below this has its place in a square.
const SIDE: u32 = 32;

pub struct Pairs {
    /// By number.
    all: Vec<(u32, u32)>,
    square: Box<[u32; (SIDE * SIDE) as usize]>,
    /// For each left number, the first right one that it met outside the square, and that pair's number. Where one
    /// column follows from the others, as a name does from an id, there is no second.
    partners: Vec<(u32, u32)>,
    others: HashMap<u64, u32>,
}

impl Default for Pairs {
    fn default() -> Self {
        Self { all: Vec::new(), square: Box::new([VACANT; _]), partners: Vec::new(), others: HashMap::default() }
    }
}

impl Pairs {
    /// Puts each pair's number in the place of its left half.
    pub fn number(&mut self, lefts: &mut [u32], rights: &[u32]) {
        for (left, right) in lefts.iter_mut().zip(rights.iter().copied()) {
            let slot = if (*left | right) < SIDE {
                &mut self.square[(*left * SIDE + right) as usize]
            } else {
                if *left as usize >= self.partners.len() {
                    self.partners.resize((*left as usize + 1).next_multiple_of(256), (VACANT, VACANT));
                }
                match &mut self.partners[*left as usize] {
                    (partner, number) if *partner == right || *partner == VACANT => {
                        *partner = right;
                        number
                    }
                    _ => self.others.entry(u64::from(*left) << 32 | u64::from(right)).or_insert(VACANT),
                }
            };
            if *slot == VACANT {
                *slot = self.all.len() as u32;
                self.all.push((*left, right));
            }
            *left = *slot;
        }
    }

    pub fn all(&self) -> &[(u32, u32)] {
        &self.all
    }

    pub fn size(&self) -> usize {
        (self.all.capacity() + self.partners.capacity()) * size_of::<(u32, u32)>() + self.others.allocation_size()
    }
}
