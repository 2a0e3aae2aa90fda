//! What an operator sees as a spill file: its own frames in a file on disk. A reader gets all that has been flushed.

use std::io::{self, Write};
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use async_stream::try_stream;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use futures::Stream;
use parking_lot::Mutex;
use snap::raw::{Decoder, Encoder};

use super::frames::{FRAME_SIZE, Frames};

#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Operator,
    /// RepartitionExec ignores the setting for compression, so its frames are compressed here. And its reader would
    /// wait for ever for a file whose writer has given up, so it is the reader that learns of a failed write.
    Exchange,
}

pub fn create(frames: Arc<Frames>, user: User) -> Arc<dyn SpillFile> {
    Arc::new(Handle(Arc::new(Contents { frames, extents: Mutex::default(), user, failure: OnceLock::new() })))
}

struct Contents {
    frames: Arc<Frames>,
    /// Just one, unless the file on disk is shared.
    extents: Mutex<Vec<Range<u64>>>,
    user: User,
    failure: OnceLock<String>,
}

impl Contents {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let compressed = (self.user == User::Exchange).then(|| Encoder::new().compress_vec(bytes)).transpose()?;
        match self.frames.append(compressed.as_deref().unwrap_or(bytes)) {
            Ok(frame) => {
                let mut extents = self.extents.lock();
                match extents.last_mut() {
                    Some(last) if last.end == frame.start => last.end = frame.end,
                    _ => extents.push(frame),
                }
            }
            Err(error) => {
                self.failure.get_or_init(|| error.to_string());
                if self.user == User::Operator {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn decompressed(&self, frame: Vec<u8>) -> io::Result<Bytes> {
        Ok(if self.user == User::Exchange { Decoder::new().decompress_vec(&frame)? } else { frame }.into())
    }

    /// Where its first frame at or after `offset` begins.
    fn next_frame(&self, offset: u64) -> io::Result<Option<u64>> {
        if let Some(failure) = self.failure.get() {
            return Err(io::Error::other(failure.clone()));
        }
        Ok(self.extents.lock().iter().find(|extent| extent.end > offset).map(|extent| extent.start.max(offset)))
    }
}

struct Handle(Arc<Contents>);

impl SpillFile for Handle {
    fn size(&self) -> Option<u64> {
        Some(self.0.extents.lock().iter().map(|extent| extent.end - extent.start).sum())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let contents = Arc::clone(&self.0);
        Ok(Box::pin(try_stream! {
            let mut offset = 0;
            while let Some(start) = contents.next_frame(offset)? {
                let frames = Arc::clone(&contents.frames);
                let read = tokio::task::spawn_blocking(move || frames.read(start)).await;
                let read = read.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?;
                let (bytes, end) = read?;
                offset = end;
                yield contents.decompressed(bytes)?;
            }
        }))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer { contents: Arc::clone(&self.0), pending: Vec::new() }))
    }
}

struct Writer {
    contents: Arc<Contents>,
    /// Arrow flushes after each batch, so a file that waits for its next one takes no memory.
    pending: Vec<u8>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() == FRAME_SIZE {
            self.flush()?;
        }
        let taken = bytes.len().min(FRAME_SIZE - self.pending.len());
        self.pending.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let pending = std::mem::take(&mut self.pending);
        if pending.is_empty() { Ok(()) } else { self.contents.append(&pending) }
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
