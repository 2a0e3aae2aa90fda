//! Answers that are dear to get, kept for a short time. PyHive sends its password with every HTTP call.

use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;
use uuid::Uuid;

use super::signer::{Signature, Signer};

const CAPACITY: usize = 10_000;

pub struct Memory<T> {
    /// A question may hold a password, so only its hash is kept, under a key that never leaves the process.
    signer: Signer,
    lifetime: Duration,
    answers: Mutex<LruCache<Signature, (T, Instant)>>,
}

impl<T: Clone> Memory<T> {
    pub fn new(lifetime: Duration) -> Self {
        let signer = Signer::new("memory", [Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).as_flattened());
        Self { signer, lifetime, answers: Mutex::new(LruCache::new(CAPACITY)) }
    }

    pub fn recall(&self, question: &[&[u8]]) -> Option<T> {
        let key = self.signer.sign(question);
        let mut answers = self.answers.lock();
        answers.get(&key).filter(|(_, learnt)| learnt.elapsed() < self.lifetime).map(|(answer, _)| answer.clone())
    }

    pub fn keep(&self, question: &[&[u8]], answer: T) {
        let key = self.signer.sign(question);
        self.answers.lock().insert(key, (answer, Instant::now()));
    }
}
