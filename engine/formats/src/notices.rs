//! What a client should hear about the files that a statement read, such as values that were read as NULL.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) const WITHHELD: &str = "shown only to those who may read the whole table";

/// Counts occurrences of each kind, and keeps the first. One is shared by all scans of a statement.
#[derive(Debug, Default)]
pub struct Notices {
    all: Mutex<Vec<Notice>>,
    is_veiled: AtomicBool,
}

#[derive(Debug)]
struct Notice {
    kind: String,
    count: u64,
    first: String,
    is_reported: bool,
}

/// What one process has counted of one kind, for another to add to its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Counted {
    pub kind: String,
    pub count: u64,
    pub first: String,
}

impl Notices {
    /// `kind` heads the line, as in `Values that did not parse and were read as NULL`. `first` names file and line.
    pub fn add(&self, kind: &str, count: u64, first: impl FnOnce() -> String) {
        let mut notices = self.all.lock();
        match notices.iter_mut().find(|notice| notice.kind == kind) {
            Some(notice) => (notice.count, notice.is_reported) = (notice.count + count, false),
            None => notices.push(Notice { kind: kind.into(), count, first: first(), is_reported: false }),
        }
    }

    pub fn add_counted(&self, Counted { kind, count, first }: Counted) {
        self.add(&kind, count, || first);
    }

    pub fn counted(&self) -> Vec<Counted> {
        let counted = |notice: &Notice| Counted {
            kind: notice.kind.clone(),
            count: notice.count,
            first: if self.is_veiled() { WITHHELD } else { &notice.first }.to_owned(),
        };
        self.all.lock().iter().map(counted).collect()
    }

    /// For a user who may not read all of a table. From now on nothing names a file or quotes from one.
    pub fn veil(&self) {
        self.is_veiled.store(true, Relaxed);
    }

    pub fn is_veiled(&self) -> bool {
        self.is_veiled.load(Relaxed)
    }

    /// For a statement that starts again.
    pub fn clear(&self) {
        self.all.lock().clear();
    }

    /// Whether `add` would leave its `first` unused.
    pub(crate) fn has(&self, kind: &str) -> bool {
        self.all.lock().iter().any(|notice| notice.kind == kind)
    }

    /// A line for each kind whose count has grown since the last call.
    pub fn report(&self) -> Vec<String> {
        let mut notices = self.all.lock();
        let news = notices.iter_mut().filter_map(|notice| {
            let is_new = !std::mem::replace(&mut notice.is_reported, true);
            let first = if self.is_veiled() { WITHHELD } else { &notice.first };
            is_new.then(|| format!("Warning: {}: {}. The first: {first}", notice.kind, notice.count))
        });
        news.collect()
    }
}
