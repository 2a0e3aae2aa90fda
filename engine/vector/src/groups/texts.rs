//! Numbers a column of strings.

use std::hash::BuildHasher;

use arrow::array::{Array, StringViewArray, StringViewBuilder};
use hashbrown::{DefaultHashBuilder, HashTable};

use super::VACANT;

const RECENT_BITS: u32 = 8;

#[derive(Default)]
pub struct Texts {
    /// The strings by number, end to end.
    text: String,
    ends: Vec<usize>,
    null: Option<u32>,
    /// Half of each string's hash, and its number.
    known: HashTable<(u32, u32)>,
    hasher: DefaultHashBuilder,
}

impl Texts {
    pub fn number(&mut self, keys: &StringViewArray, numbers: &mut Vec<u32>) {
        // In one array, equal views are equal strings. No view has all bits set.
        let mut recent = [(u128::MAX, VACANT); 1 << RECENT_BITS];
        let nulls = keys.nulls().filter(|nulls| nulls.null_count() > 0);
        numbers.clear();
        numbers.extend(keys.views().iter().enumerate().map(|(row, view)| {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                return self.number_of_null();
            }
            let mixed = (*view as u64 ^ ((view >> 64) as u64).rotate_left(21)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let entry = &mut recent[(mixed >> (u64::BITS - RECENT_BITS)) as usize];
            if entry.0 != *view {
                *entry = (*view, self.number_of(keys.value(row)));
            }
            entry.1
        }));
    }

    fn number_of_null(&mut self) -> u32 {
        *self.null.get_or_insert_with(|| {
            self.ends.push(self.text.len());
            self.ends.len() as u32 - 1
        })
    }

    #[inline(never)]
    fn number_of(&mut self, key: &str) -> u32 {
        // The table takes its place from the low bits, and a tag from the high ones.
        let whole = |half: u32| u64::from(half) << 32 | u64::from(half);
        let hash = self.hasher.hash_one(key.as_bytes()) as u32;
        let is_same = |(other, number): &(u32, u32)| *other == hash && self.get(*number as usize) == key;
        if let Some((_, number)) = self.known.find(whole(hash), is_same) {
            return *number;
        }
        let number = self.ends.len() as u32;
        self.text += key;
        self.ends.push(self.text.len());
        self.known.insert_unique(whole(hash), (hash, number), |(hash, _)| whole(*hash));
        number
    }

    fn get(&self, number: usize) -> &str {
        &self.text[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn size(&self) -> usize {
        self.text.capacity() + self.ends.capacity() * size_of::<usize>() + self.known.allocation_size()
    }

    pub fn values(&self) -> StringViewArray {
        let mut values = StringViewBuilder::with_capacity(self.len());
        values.extend((0..self.len()).map(|number| (Some(number as u32) != self.null).then(|| self.get(number))));
        values.finish()
    }
}
