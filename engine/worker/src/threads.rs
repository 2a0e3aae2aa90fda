//! The threads on which operations run.
//!
//! The one that came to rest last goes first. Its stack and heap are still in the processor's cache, and those that a
//! burst has left over end. Tokio's pool takes them in turn, so that a trickle of statements keeps them all.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::Mutex;
use skep_dialect::STACK_SIZE;
use tokio::runtime::Handle;

const KEEP_ALIVE: Duration = Duration::from_secs(10);

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Threads {
    resting: Mutex<Vec<(ThreadId, Sender<Work>)>>,
}

impl Threads {
    /// `work` runs in the context of the caller's runtime.
    pub fn run(self: &Arc<Self>, work: Work) -> io::Result<()> {
        let resting = self.resting.lock().pop();
        if let Some((_, inbox)) = resting {
            return inbox.send(work).map_err(|_| io::Error::other("a resting thread has ended"));
        }
        let (threads, runtime) = (Arc::clone(self), Handle::current());
        let serve = move || {
            let (_context, (inbox, mail)) = (runtime.enter(), channel());
            work();
            while let Some(work) = threads.rest(&inbox, &mail) {
                work();
            }
        };
        thread::Builder::new().name("operation".into()).stack_size(STACK_SIZE).spawn(serve).map(drop)
    }

    /// `None` once this thread is no longer needed.
    fn rest(&self, inbox: &Sender<Work>, mail: &Receiver<Work>) -> Option<Work> {
        let this = thread::current().id();
        self.resting.lock().push((this, inbox.clone()));
        mail.recv_timeout(KEEP_ALIVE).ok().or_else(|| {
            let was_listed = self.resting.lock().extract_if(.., |(thread, _)| *thread == this).next().is_some();
            // Otherwise it has just been picked, and its work is on the way.
            if was_listed { None } else { mail.recv().ok() }
        })
    }
}
