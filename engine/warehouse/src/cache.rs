//! A cache of what has been read from segments, bounded in bytes. No file name is used twice, so nothing goes stale.

use std::fmt;
use std::sync::Arc;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

/// What an entry costs beside its value.
const OVERHEAD: usize = 256;

/// A file, and an offset in it.
type Address = (Arc<str>, u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Normal,
    /// Evicted only when there is nothing else to evict.
    Favoured,
    /// Neither looked up nor kept.
    Bypass,
}

pub struct Cache<V> {
    capacity: usize,
    entries: Mutex<Entries<V>>,
}

struct Entries<V> {
    size: usize,
    /// The normal ones and then the favoured, each with its size, least recently used first.
    queues: [LinkedHashMap<Address, (V, usize)>; 2],
}

impl<V: Clone> Cache<V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::new(Entries { size: 0, queues: Default::default() }) }
    }

    pub fn get(&self, file: &Arc<str>, offset: u64, caching: Caching) -> Option<V> {
        let (mut entries, address) = (self.entries.lock(), (Arc::clone(file), offset));
        let queue = caching.queue()?;
        // The table's property may have changed since.
        if let Some(entry) = entries.queues[1 - queue].remove(&address) {
            entries.queues[queue].insert(address.clone(), entry);
        }
        entries.queues[queue].to_back(&address).map(|(value, _)| value.clone())
    }

    pub fn put(&self, file: &Arc<str>, offset: u64, caching: Caching, value: V, size: usize) {
        let (size, address) = (size + OVERHEAD, (Arc::clone(file), offset));
        let Some(queue) = caching.queue().filter(|_| size <= self.capacity) else { return };
        let mut entries = self.entries.lock();
        if entries.queues.iter().any(|queue| queue.contains_key(&address)) {
            return;
        }
        entries.queues[queue].insert(address, (value, size));
        entries.size += size;
        while entries.size > self.capacity
            && let Some((_, (_, size))) = entries.queues.iter_mut().find_map(LinkedHashMap::pop_front)
        {
            entries.size -= size;
        }
    }
}

impl Caching {
    fn queue(self) -> Option<usize> {
        (self != Self::Bypass).then_some(usize::from(self == Self::Favoured))
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} bytes", self.entries.lock().size, self.capacity)
    }
}

#[cfg(test)]
mod tests {
    use super::Caching::*;
    use super::*;

    /// Puts one entry after another in a cache with room for three, and says which are left.
    fn left_after(puts: &[Caching]) -> Vec<u64> {
        let (cache, file) = (Cache::new(3 * (OVERHEAD + 10)), Arc::from("file"));
        puts.iter().zip(0..).for_each(|(caching, offset)| cache.put(&file, offset, *caching, offset, 10));
        (0..puts.len() as u64).filter_map(|offset| cache.get(&file, offset, Normal)).collect()
    }

    #[test]
    fn favoured_entries_are_evicted_last() {
        assert_eq!(left_after(&[Normal; 5]), [2, 3, 4]);
        assert_eq!(left_after(&[Favoured, Normal, Normal, Normal, Bypass]), [0, 2, 3]);
        assert_eq!(left_after(&[Favoured, Favoured, Favoured, Favoured, Normal]), [1, 2, 3]);
    }
}
