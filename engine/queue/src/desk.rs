//! Serves a ledger to workers, each on a connection of its own. When that closes, all that the worker held is free.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;

use crate::messages::write_line;
use crate::{Effort, Ledger, Limits, Sight, Standing, WorkerId};

/// How long to wait when a connection cannot be accepted, as with too many open files.
const ACCEPT_DELAY: Duration = Duration::from_millis(100);

pub struct Desk {
    pub limits: Limits,
    books: Mutex<Books>,
}

struct Books {
    ledger: Ledger,
    outboxes: BTreeMap<WorkerId, Outbox>,
}

/// It holds one standing for each statement at most, however slowly the worker reads.
struct Outbox {
    standings: BTreeMap<u64, Standing>,
    bell: Arc<Notify>,
}

/// A worker's presence in the books.
struct Visit<'a> {
    desk: &'a Desk,
    worker: WorkerId,
}

impl Desk {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, books: Mutex::new(Books { ledger: Ledger::new(limits), outboxes: BTreeMap::new() }) })
    }

    pub fn sights(&self) -> Vec<Sight> {
        self.books.lock().ledger.sights()
    }

    pub fn effort_of_jobs(&self) -> Effort {
        self.books.lock().ledger.effort_of_jobs
    }

    /// Never returns. Whoever can reach the socket is trusted.
    pub async fn listen(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(Arc::clone(&self).serve(stream))),
                Err(_) => tokio::time::sleep(ACCEPT_DELAY).await,
            }
        }
    }

    pub async fn serve(self: Arc<Self>, stream: UnixStream) {
        // A worker that is killed may break off anywhere.
        if let Err(error) = self.converse(stream).await {
            tracing::debug!("A worker has left the queue: {error}");
        }
    }

    async fn converse(&self, mut stream: UnixStream) -> io::Result<()> {
        let (input, mut output) = stream.split();
        let mut lines = BufReader::new(input).lines();
        let Some(greeting) = lines.next_line().await? else { return Ok(()) };
        let (limits, bell) = (serde_json::from_str(&greeting)?, Arc::new(Notify::new()));
        let visit = {
            let mut books = self.books.lock();
            let worker = books.ledger.add_worker(limits);
            books.outboxes.insert(worker, Outbox { standings: BTreeMap::new(), bell: Arc::clone(&bell) });
            Visit { desk: self, worker }
        };
        loop {
            tokio::select! {
                line = lines.next_line() => {
                    let Some(line) = line? else { return Ok(()) };
                    let (number, request) = serde_json::from_str(&line)?;
                    visit.update(|ledger| ledger.apply((visit.worker, number), request));
                }
                () = bell.notified() => {}
            }
            output.write_all(&visit.take_mail()).await?;
        }
    }
}

impl Visit<'_> {
    fn update(&self, change: impl FnOnce(&mut Ledger)) {
        let Books { ledger, outboxes } = &mut *self.desk.books.lock();
        change(ledger);
        for ((worker, number), standing) in ledger.take_news() {
            let Some(outbox) = outboxes.get_mut(&worker) else { continue };
            outbox.standings.insert(number, standing);
            if worker != self.worker {
                outbox.bell.notify_one();
            }
        }
    }

    fn take_mail(&self) -> Vec<u8> {
        let take = |outbox: &mut Outbox| std::mem::take(&mut outbox.standings);
        let (standings, mut mail) = (self.desk.books.lock().outboxes.get_mut(&self.worker).map(take), Vec::new());
        standings.iter().flatten().for_each(|news| write_line(&news, &mut mail));
        mail
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.desk.books.lock().outboxes.remove(&self.worker);
        self.update(|ledger| ledger.remove_worker(self.worker));
    }
}
