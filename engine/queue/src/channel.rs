//! A worker's side of its connection to the desk.
//!
//! A request is written by the thread that makes it. One thread does nothing but read the answers, so the desk is
//! never kept from writing, and they arrive while every core is busy.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use crate::messages::write_line;
use crate::{Arrival, Request, Stage, Standing, WorkerLimits};

pub struct Channel {
    output: Mutex<UnixStream>,
    /// `None` once the desk has gone.
    standings: Mutex<Option<HashMap<u64, watch::Sender<Standing>>>>,
    count: AtomicU64,
}

/// A statement's line in the ledger, which goes when this is dropped.
pub struct Ticket {
    channel: Arc<Channel>,
    number: u64,
    standing: watch::Sender<Standing>,
}

impl Channel {
    pub fn open(stream: UnixStream, limits: WorkerLimits) -> io::Result<Arc<Self>> {
        let input = stream.try_clone()?;
        let standings = Mutex::new(Some(HashMap::new()));
        let channel = Arc::new(Self { output: Mutex::new(stream), standings, count: AtomicU64::new(0) });
        channel.send(&limits);
        let reading = Arc::clone(&channel);
        std::thread::Builder::new().name("queue".into()).spawn(move || reading.read(input))?;
        Ok(channel)
    }

    pub fn enter(self: &Arc<Self>, arrival: Arrival) -> Ticket {
        let (number, standing) = (self.count.fetch_add(1, Relaxed), watch::Sender::default());
        match &mut *self.standings.lock() {
            Some(standings) => drop(standings.insert(number, standing.clone())),
            None => lose(&standing),
        }
        let ticket = Ticket { channel: Arc::clone(self), number, standing };
        ticket.send(Request::Enter(arrival));
        ticket
    }

    /// True by the time that any ticket learns of it.
    pub fn has_lost_desk(&self) -> bool {
        self.standings.lock().is_none()
    }

    fn send(&self, message: &impl Serialize) {
        let mut line = Vec::with_capacity(256);
        write_line(message, &mut line);
        // If the desk has gone, the reader tells every statement.
        let _ = self.output.lock().write_all(&line);
    }

    fn read(&self, input: UnixStream) {
        let lines = BufReader::new(input).lines();
        for (number, news) in lines.map_while(|line| serde_json::from_str::<(u64, Standing)>(&line.ok()?).ok()) {
            if let Some(standing) = self.standings.lock().as_ref().and_then(|standings| standings.get(&number)) {
                standing.send_replace(news);
            }
        }
        self.standings.lock().take().iter().flat_map(HashMap::values).for_each(lose);
    }
}

impl Ticket {
    /// It does not wait for an answer.
    pub fn send(&self, request: Request) {
        self.channel.send(&(self.number, request));
    }

    pub fn standing(&self) -> Standing {
        *self.standing.borrow()
    }

    /// Also returns once the ticket is [`Stage::Lost`].
    pub async fn until(&self, mut condition: impl FnMut(&Standing) -> bool) -> Standing {
        let mut standings = self.standing.subscribe();
        let found = standings.wait_for(|standing| standing.stage == Stage::Lost || condition(standing)).await;
        // The sender is ours, so the channel stays open.
        found.map(|standing| *standing).unwrap_or_default()
    }

    /// Gives everything back, and wakes whoever still waits.
    pub fn leave(&self) {
        if self.channel.standings.lock().as_mut().and_then(|standings| standings.remove(&self.number)).is_some() {
            self.send(Request::Leave);
            lose(&self.standing);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.leave();
    }
}

fn lose(standing: &watch::Sender<Standing>) {
    standing.send_modify(|standing| standing.stage = Stage::Lost);
}
