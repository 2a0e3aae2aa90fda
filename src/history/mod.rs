//! The statements that have ended. `docs/monitoring.md` has the rules.
//!
//! A statement only joins a queue as it ends. One task masks those that have gathered and writes them, and opens the
//! store for the first of them. A reader has them written first, so it finds one that has only just ended.

mod listing;
mod query;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use skep_metastore::history::{Entry, HistoryStore};
use tokio::sync::{Notify, OnceCell};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

pub use self::listing::{Place, Scope, Search, Viewer};
pub use self::query::{Details, Failure, Query, QueryDetail, State, Step};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::operation::Operation;
use crate::session::now;

/// Statements that would take the queue beyond this are counted, and not kept.
const MAX_WAITING_SIZE: usize = 64 << 20;
/// How long statements gather, unless the queue is a quarter full.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
/// How often an idle gateway removes what has grown too old.
const TRIM_INTERVAL: Duration = Duration::from_secs(600);

pub struct History {
    config: Arc<Config>,
    waiting: Mutex<Waiting>,
    has_work: Notify,
    is_crowded: Notify,
    /// What has left the queue and is not known to be stored. Held for the whole of a write.
    unwritten: tokio::sync::Mutex<Vec<Entry>>,
    store: OnceCell<HistoryStore>,
    lost: AtomicU64,
}

#[derive(Default)]
struct Waiting {
    operations: Vec<Arc<Operation>>,
    size: usize,
}

impl History {
    pub fn start(config: Arc<Config>) -> Arc<Self> {
        let (waiting, has_work, is_crowded, unwritten, store, lost) = Default::default();
        let history = Arc::new(Self { config, waiting, has_work, is_crowded, unwritten, store, lost });
        if history.is_on() {
            tokio::spawn(Arc::clone(&history).keep_writing());
        }
        history
    }

    /// It never waits, and does not look at the operation, whose state its caller may hold.
    pub fn add(&self, operation: Arc<Operation>, size: usize) {
        if !self.is_on() {
            return;
        }
        let mut waiting = self.waiting.lock();
        if waiting.size + size > MAX_WAITING_SIZE {
            self.lost.fetch_add(1, Relaxed);
            return;
        }
        waiting.operations.push(operation);
        waiting.size += size;
        if waiting.operations.len() == 1 {
            self.has_work.notify_one();
        }
        if waiting.size > MAX_WAITING_SIZE / 4 {
            self.is_crowded.notify_one();
        }
    }

    /// How many statements have found the queue full.
    pub fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }

    /// Waits a little while for the statements so far to be written.
    pub async fn close(&self) {
        let is_written = self.waiting.lock().operations.is_empty()
            && self.unwritten.try_lock().is_ok_and(|unwritten| unwritten.is_empty());
        if !is_written && !matches!(timeout(CLOSE_TIMEOUT, self.flush()).await, Ok(Ok(_))) {
            tracing::warn!("Stopping with statements that the history has not taken");
        }
    }

    fn is_on(&self) -> bool {
        self.config.history.keep_count > 0
    }

    /// In microseconds since 1970.
    fn oldest_kept(&self) -> i64 {
        (now() - self.config.history.keep_time.as_millis() as i64) * 1000
    }

    async fn keep_writing(self: Arc<Self>) {
        loop {
            let is_idle = timeout(TRIM_INTERVAL, self.has_work.notified()).await.is_err();
            let _ = timeout(PAUSE, self.is_crowded.notified()).await;
            let mut has_failed = false;
            while let Err(error) = self.write(is_idle).await {
                if !std::mem::replace(&mut has_failed, true) {
                    tracing::warn!("{error}");
                }
                sleep(RETRY_DELAY).await;
            }
            if has_failed {
                tracing::warn!("The history is written again");
            }
        }
    }

    /// The store, once it has every statement that had ended before this call.
    async fn flush(&self) -> Result<&HistoryStore> {
        self.write(false).await
    }

    /// If it fails or is dropped, the next call takes up its work.
    async fn write(&self, must_trim: bool) -> Result<&HistoryStore> {
        let writing = async {
            let mut unwritten = self.unwritten.lock().await;
            let address = self.config.metastore();
            let store = self.store.get_or_try_init(|| HistoryStore::open(&address)).await?;
            // Only then may more leave the queue, which is what bounds them.
            store.add(&unwritten).await?;
            let must_trim = must_trim || !unwritten.is_empty();
            *unwritten = self.take_entries()?;
            store.add(&unwritten).await?;
            if must_trim || !unwritten.is_empty() {
                store.trim(self.config.history.keep_count, self.oldest_kept()).await?;
            }
            unwritten.clear();
            Ok::<_, skep_metastore::Error>(store)
        };
        let failure = |cause: String| Error::Unavailable(format!("The history cannot be written: {cause}"));
        let written = timeout(WRITE_TIMEOUT, writing).await.map_err(|_| failure("the metastore is too slow".into()))?;
        written.map_err(|error| failure(error.to_string()))
    }

    fn take_entries(&self) -> serde_json::Result<Vec<Entry>> {
        let Waiting { operations, .. } = std::mem::take(&mut *self.waiting.lock());
        let size = self.config.history.max_entry_size.as_u64() as usize;
        if operations.is_empty() {
            return Ok(Vec::new());
        }
        block_in_place(|| operations.into_iter().map(|operation| entry(&operation, size)).collect())
    }
}

fn entry(operation: &Operation, size: usize) -> serde_json::Result<Entry> {
    let (mut query, created) = (operation.summary(None).within(size), operation.place_in_history().created);
    Ok(Entry {
        id: query.id.clone(),
        created,
        ended: created + operation.duration().unwrap_or_default().as_micros() as i64,
        user: storable(&query.user),
        account: operation.session.terms.owner.account.clone().unwrap_or_default(),
        statement: storable(&std::mem::take(&mut query.statement)),
        summary: serde_json::to_string(&query)?,
        details: serde_json::to_string(&operation.details().within(size))?,
    })
}

fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
