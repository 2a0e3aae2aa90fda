//! The settings of the queue that all of a gateway's workers share.

use std::num::NonZeroU16;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use skep_idl::link::QueueSettings;
use skep_queue::{Limits, total_memory_limit};

use super::values::Auto;
use super::{Config, settings};

settings! {
    Queue

    /// The memory for all workers' statements together. "auto" is 70% of the machine's, or worker.memory_limit if more.
    "queue.memory_limit" memory_limit: Auto<ByteSize> = "auto",
    /// How many statements and jobs run at once on all workers together. 0 is no limit.
    "queue.concurrency_limit" concurrency_limit: u16 = 0,
    /// With this many statements waiting to start, another that would have to wait is refused.
    "queue.max_length" max_length: NonZeroU16 = 1024,
    /// How long a statement may wait to start, and each time that it is suspended for memory.
    "queue.timeout" timeout: Duration = "300s",
    /// A large result of which nothing is fetched for this long fails, if another statement needs its query's memory.
    "queue.unread_timeout" unread_timeout: Duration = "60s",
}

impl Config {
    pub fn queue_limits(&self) -> Limits {
        let [total, for_worker] = [&self.queue.memory_limit, &self.memory_limit].map(|size| Some(size.0?.as_u64()));
        Limits {
            memory: total_memory_limit(total, for_worker),
            running: Some(self.queue.concurrency_limit.into()).filter(|count| *count > 0),
            waiting: self.queue.max_length.get().into(),
        }
    }

    /// With no `socket`, the worker keeps a queue of its own.
    pub fn queue_for_worker(&self, socket: Option<&Path>) -> QueueSettings {
        let Limits { memory, running, .. } = self.queue_limits();
        QueueSettings {
            socket_path: socket.map(|path| path.to_string_lossy().into_owned()),
            memory_limit: memory as i64,
            concurrency_limit: running.map(|count| count as i32),
            timeout_millis: self.queue.timeout.as_millis() as i64,
            unread_timeout_millis: self.queue.unread_timeout.as_millis() as i64,
        }
    }
}
