//! A bloom filter of the keys that were spilled. All of a key's bits are in one word, so a test is one read.

use super::keys::Hash;
use super::work::Memory;

const MAX_BYTES: usize = 64 << 20;
/// Sixteen bits for each, which lets about one in a hundred other keys pass.
const KEYS_PER_WORD: usize = 4;

pub struct Bloom {
    /// A power of two of them.
    words: Vec<u64>,
    memory: Memory,
}

impl Bloom {
    /// The number of keys is not known yet, so it starts as large as it may.
    pub fn new(memory: Memory, max_bytes: usize) -> Self {
        let bytes = memory.claim(max_bytes, MAX_BYTES);
        Self { words: vec![0; 1 << (bytes / size_of::<u64>()).max(1).ilog2()], memory }
    }

    pub fn insert(&mut self, hash: Hash) {
        let (word, bits) = self.place(hash);
        self.words[word] |= bits;
    }

    pub fn may_contain(&self, hash: Hash) -> bool {
        let (word, bits) = self.place(hash);
        self.words[word] & bits == bits
    }

    /// Folds it in half for as long as it is larger than so many keys need.
    pub fn shrink_to(&mut self, keys: usize) {
        let length = (keys / KEYS_PER_WORD).next_power_of_two().min(self.words.len());
        for word in length..self.words.len() {
            self.words[word % length] |= self.words[word];
        }
        self.words.truncate(length);
        self.words.shrink_to_fit();
        self.memory.set(size_of_val(&self.words[..]));
    }

    fn place(&self, hash: Hash) -> (usize, u64) {
        let bits = hash.bits();
        let bit = |shift: u32| 1_u64 << ((bits >> shift) & 63);
        (bits as usize & (self.words.len() - 1), bit(58) | bit(52) | bit(46))
    }
}
