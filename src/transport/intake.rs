//! Collects one message from a client, within limits on its size, its depth and its pace.

use std::time::Duration;

use bytes::Bytes;
use skep_idl::Scanner;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::{Error, Result};
use crate::config::Config;

/// The unit of pace and of memory. A message's first block is always granted.
const BLOCK: usize = 64 << 10;
/// The largest message that is taken from a client that has not logged in. Active Directory's tickets reach 48 KB.
pub const MAX_LOGIN_SIZE: usize = 64 << 10;
/// How many messages of the largest size may be on their way in at once, over all connections.
const LARGEST_AT_ONCE: usize = 8;

pub struct Limits {
    pub max_message_size: usize,
    pub stall_timeout: Duration,
    /// For each step before the first call. With authentication on, the lobby's deadline covers them all.
    pub greeting_timeout: Duration,
    blocks: Semaphore,
}

impl Limits {
    pub fn new(config: &Config) -> Self {
        let max_message_size = config.max_message_size.as_u64().min(i32::MAX as u64 / 2) as usize;
        let blocks = Semaphore::new(LARGEST_AT_ONCE * max_message_size.div_ceil(BLOCK));
        let greeting_timeout = if config.auth.is_on() { config.auth.login_timeout } else { config.stall_timeout };
        Self { max_message_size, stall_timeout: config.stall_timeout, greeting_timeout, blocks }
    }
}

pub struct Intake<'a> {
    pub max_size: usize,
    limits: &'a Limits,
    scanner: Scanner,
    bytes: Vec<u8>,
    granted: Vec<SemaphorePermit<'a>>,
    deadline: Instant,
}

impl<'a> Intake<'a> {
    /// Starts the clock, so call it when the message's first byte has come.
    pub fn new(limits: &'a Limits, max_size: usize) -> Self {
        let (scanner, deadline) = (Scanner::message(max_size), Instant::now() + limits.stall_timeout);
        Self { max_size, limits, scanner, bytes: Vec::new(), granted: Vec::new(), deadline }
    }

    /// Waits for the client, for as long as it has left.
    pub async fn in_time<T>(&self, read: impl Future<Output = T>) -> Result<T> {
        timeout_at(self.deadline, read).await.map_err(|_| Error::Stalled)
    }

    /// Gets the memory for this many bytes beyond those that have been pushed.
    pub async fn reserve(&mut self, length: usize) -> Result<()> {
        while self.granted.len() < (self.bytes.len() + length) / BLOCK {
            let block = self.in_time(self.limits.blocks.acquire()).await?.map_err(|_| Error::Stalled)?;
            self.granted.push(block);
            self.deadline = Instant::now() + self.limits.stall_timeout;
        }
        Ok(())
    }

    /// Once these bytes complete the message, returns it and how many of them it did not need.
    pub async fn push(&mut self, bytes: &[u8]) -> Result<Option<(Bytes, usize)>> {
        self.reserve(bytes.len()).await?;
        self.bytes.extend_from_slice(bytes);
        Ok(self.scanner.advance(&self.bytes)?.map(|length| {
            let unused = self.bytes.len() - length;
            self.bytes.truncate(length);
            (std::mem::take(&mut self.bytes).into(), unused)
        }))
    }
}
