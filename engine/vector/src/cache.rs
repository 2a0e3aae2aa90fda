//! A cache of what has been read from files, bounded in bytes. A name stands for one content, so nothing goes stale.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hashlink::{LinkedHashMap, LruCache};
use parking_lot::Mutex;

/// What an entry costs beside its value.
const OVERHEAD: usize = 256;
/// How many addresses are remembered for having been missed.
const MISSES: usize = 1 << 16;

/// A file, and a place in it.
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
    /// The bytes in all [`Room`]s.
    gathered: AtomicUsize,
}

/// Memory for values on their way into a cache. It is given back when this is dropped.
pub struct Room<'a> {
    gathered: &'a AtomicUsize,
    limit: usize,
    taken: usize,
}

impl Room<'_> {
    pub fn take(&mut self, size: usize) -> bool {
        let more = |all: usize| Some(all + size).filter(|all| *all <= self.limit);
        let is_granted = self.gathered.fetch_update(Relaxed, Relaxed, more).is_ok();
        self.taken += if is_granted { size } else { 0 };
        is_granted
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.gathered.fetch_sub(self.taken, Relaxed);
    }
}

struct Entries<V> {
    size: usize,
    /// It counts the calls.
    clock: u64,
    /// The clock at the last sweep.
    swept: u64,
    /// The normal ones and then the favoured, least recently used first.
    queues: [LinkedHashMap<Address, Entry<V>>; 2],
    /// When each was last missed, by its address's hash.
    misses: LruCache<u64, u64>,
}

struct Entry<V> {
    value: V,
    size: usize,
    used: u64,
}

impl<V: Clone> Cache<V> {
    pub fn new(capacity: usize) -> Self {
        let entries =
            Entries { size: 0, clock: 0, swept: 0, queues: Default::default(), misses: LruCache::new(MISSES) };
        Self { capacity, entries: Mutex::new(entries), gathered: AtomicUsize::new(0) }
    }

    /// The most that all rooms hold together. It comes on top of the capacity.
    pub fn room_size(&self) -> usize {
        self.capacity / 4
    }

    pub fn room(&self) -> Room<'_> {
        Room { gathered: &self.gathered, limit: self.room_size(), taken: 0 }
    }

    /// If so, it would be a waste to prepare anything for it.
    pub fn is_tiny(&self) -> bool {
        self.capacity < 64 << 10
    }

    pub fn get(&self, file: &Arc<str>, place: u64, caching: Caching) -> Option<V> {
        let (mut entries, address) = (self.entries.lock(), (Arc::clone(file), place));
        let (queue, now) = (caching.queue()?, entries.tick());
        // The table's property may have changed since.
        if let Some(entry) = entries.queues[1 - queue].remove(&address) {
            entries.queues[queue].insert(address.clone(), entry);
        }
        let entry = entries.queues[queue].to_back(&address)?;
        entry.used = now;
        Some(entry.value.clone())
    }

    /// Notes a miss, and says whether a value of about that size has earned a place: it was missed before, and what it
    /// would evict has not been used since. So one pass over a file costs the cache nothing, and repeated passes over
    /// more than fits keep a part, where they would otherwise evict each entry just before it is needed.
    pub fn admits(&self, file: &Arc<str>, place: u64, size: usize) -> bool {
        let mut entries = self.entries.lock();
        let (hash, now) = (entries.queues[0].hasher().hash_one((file, place)), entries.tick());
        entries.misses.insert(hash, now).is_some_and(|before| {
            let mut stale = entries.queues[0].values().take_while(|entry| entry.used < before);
            let mut room = self.capacity - entries.size;
            while room < size + OVERHEAD
                && let Some(entry) = stale.next()
            {
                room += entry.size;
            }
            room >= size + OVERHEAD
        })
    }

    pub fn put(&self, file: &Arc<str>, place: u64, caching: Caching, value: V, size: usize) {
        let (size, address) = (size + OVERHEAD, (Arc::clone(file), place));
        let Some(queue) = caching.queue().filter(|_| size <= self.capacity) else { return };
        let mut entries = self.entries.lock();
        if entries.queues.iter().any(|queue| queue.contains_key(&address)) {
            return;
        }
        let used = entries.tick();
        entries.queues[queue].insert(address, Entry { value, size, used });
        entries.size += size;
        while entries.size > self.capacity
            && let Some((_, evicted)) = entries.queues.iter_mut().find_map(LinkedHashMap::pop_front)
        {
            entries.size -= evicted.size;
        }
    }

    /// Drops what has not been used since the last sweep, unless it is favoured.
    pub fn sweep(&self) {
        let mut entries = self.entries.lock();
        let Entries { size, clock, swept, queues: [normal, _], misses } = &mut *entries;
        let (since, mut unused) = (std::mem::replace(swept, *clock), Vec::new());
        while normal.front().is_some_and(|(_, entry)| entry.used <= since) {
            unused.extend(normal.pop_front().inspect(|(_, entry)| *size -= entry.size));
        }
        normal.shrink_to_fit();
        if since == *clock {
            *misses = LruCache::new(MISSES);
        }
        // Scans need not wait while gigabytes are freed.
        drop(entries);
    }
}

impl<V> Entries<V> {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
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

    fn with_room_for_three() -> (Cache<u64>, Arc<str>) {
        (Cache::new(3 * (OVERHEAD + 10)), Arc::from("file"))
    }

    /// Puts in one entry after another, and says which are left.
    fn left_after(puts: &[Caching]) -> Vec<u64> {
        let (cache, file) = with_room_for_three();
        puts.iter().zip(0..).for_each(|(caching, offset)| cache.put(&file, offset, *caching, offset, 10));
        (0..puts.len() as u64).filter_map(|offset| cache.get(&file, offset, Normal)).collect()
    }

    #[test]
    fn favoured_entries_are_evicted_last() {
        assert_eq!(left_after(&[Normal; 5]), [2, 3, 4]);
        assert_eq!(left_after(&[Favoured, Normal, Normal, Normal, Bypass]), [0, 2, 3]);
        assert_eq!(left_after(&[Favoured, Favoured, Favoured, Favoured, Normal]), [1, 2, 3]);
    }

    #[test]
    fn a_sweep_drops_what_has_not_been_used_since_the_last_and_frees_its_room() {
        let (cache, file) = with_room_for_three();
        let kept = || (0..5).filter_map(|offset| cache.get(&file, offset, Normal)).collect::<Vec<_>>();
        [Favoured, Normal, Normal].into_iter().zip(0..).for_each(|(caching, at)| cache.put(&file, at, caching, at, 10));
        cache.sweep();
        cache.get(&file, 1, Normal);
        cache.sweep();
        assert_eq!(cache.get(&file, 2, Normal), None);
        cache.put(&file, 3, Normal, 3, 10);
        assert_eq!(kept(), [0, 1, 3]);
        cache.sweep();
        cache.sweep();
        assert!(kept().is_empty());
    }

    #[test]
    fn rooms_share_a_quarter_of_the_capacity() {
        let cache = Cache::<u64>::new(400);
        let (mut one, mut other) = (cache.room(), cache.room());
        assert_eq!([one.take(60), other.take(50), other.take(40)], [true, false, true]);
        drop(one);
        assert_eq!([other.take(60), other.take(1)], [true, false]);
    }

    #[test]
    fn passes_over_more_than_fits_keep_a_part_until_others_are_wanted() {
        let (cache, file) = with_room_for_three();
        let hits = |places: std::ops::Range<u64>| {
            let hit_or_offer = |place| {
                let found = cache.get(&file, place, Normal);
                if found.is_none() && cache.admits(&file, place, 10) {
                    cache.put(&file, place, Normal, place, 10);
                }
                found
            };
            places.filter_map(hit_or_offer).collect::<Vec<_>>()
        };
        assert_eq!([hits(0..5), hits(0..5), hits(0..5), hits(0..5)], [vec![], vec![], vec![0, 1, 2], vec![0, 1, 2]]);
        assert_eq!([hits(10..20), hits(0..3)], [vec![], vec![0, 1, 2]]);
        assert_eq!([hits(7..9), hits(7..9), hits(7..9)], [vec![], vec![], vec![7, 8]]);
    }
}
