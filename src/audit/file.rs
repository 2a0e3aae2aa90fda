//! Appends lines to a file that other gateways may share, and that may be rotated at any time.
//!
//! One thread writes, so that no call waits for the disk. While it cannot, lines wait in memory up to a bound. Those
//! beyond it are counted, and the count goes to the server's log and then to the file.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

const MAX_WAITING_SIZE: usize = 16 << 20;
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The least time between two writes, which gathers a busy gateway's lines into batches.
const PAUSE: Duration = Duration::from_millis(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
const PRIVATE: u32 = 0o600;

#[derive(Default)]
pub struct Appender {
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    text: String,
    /// The lines that are not in the file yet, with those that the thread has taken.
    unwritten: u64,
    /// Since the thread last took the text.
    lost: u64,
}

impl Appender {
    /// `notice` makes the line that stands for a number of lost ones.
    pub fn start(path: PathBuf, notice: fn(u64) -> String) -> io::Result<Arc<Self>> {
        let (file, appender) = (open(&path)?, Arc::new(Self::default()));
        let shared = Arc::clone(&appender);
        std::thread::Builder::new().name("audit".into()).spawn(move || shared.keep_writing(&path, file, notice))?;
        Ok(appender)
    }

    pub fn push(&self, line: &str) {
        let mut queue = self.queue.lock();
        queue.unwritten += 1;
        if queue.text.len() + line.len() <= MAX_WAITING_SIZE {
            queue.text += line;
            self.has_work.notify_one();
        } else {
            queue.lost += 1;
            let lost = queue.lost;
            drop(queue);
            if lost.is_power_of_two() {
                tracing::error!("The audit log is too far behind, and is losing lines: {lost} so far");
            }
        }
    }

    pub async fn flush(&self) {
        let (deadline, unwritten) = (Instant::now() + FLUSH_TIMEOUT, || self.queue.lock().unwritten);
        while unwritten() > 0 {
            if Instant::now() > deadline {
                return tracing::error!("Stopping with {} lines that the audit log has not taken", unwritten());
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn keep_writing(&self, path: &Path, mut file: File, notice: fn(u64) -> String) {
        loop {
            let mut queue = self.queue.lock();
            self.has_work.wait_while(&mut queue, |queue| queue.text.is_empty());
            let (mut text, lost, count) =
                (std::mem::take(&mut queue.text), std::mem::take(&mut queue.lost), queue.unwritten);
            drop(queue);
            if lost > 0 {
                text += &notice(lost);
            }
            let mut has_failed = false;
            while let Err(error) = append(path, &mut file, &text) {
                if !std::mem::replace(&mut has_failed, true) {
                    tracing::error!("Cannot write the audit log {}, so its lines wait: {error}", path.display());
                }
                std::thread::sleep(RETRY_DELAY);
            }
            if has_failed || lost > 0 {
                tracing::warn!("The audit log is written again");
            }
            self.queue.lock().unwritten -= count;
            std::thread::sleep(PAUSE);
        }
    }
}

/// Writes all of `text` or none, to whichever file has the name now.
fn append(path: &Path, file: &mut File, text: &str) -> io::Result<()> {
    let held = file.metadata()?;
    if !std::fs::metadata(path).is_ok_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino())) {
        *file = open(path)?;
    }
    // With the lock, the end of the file is ours to take back when the disk fills in the middle of a line.
    file.lock()?;
    let written = file.metadata().and_then(|before| {
        file.write_all(text.as_bytes()).inspect_err(|_| {
            let _ = file.set_len(before.len());
        })
    });
    let _ = file.unlock();
    written
}

fn open(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).mode(PRIVATE).open(path)?;
    let found = file.metadata()?;
    if found.is_file() && found.mode() & 0o077 != 0 {
        file.set_permissions(Permissions::from_mode(PRIVATE))?;
    }
    Ok(file)
}
