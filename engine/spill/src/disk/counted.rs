//! Counts what one statement spills.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::DiskManager;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

/// The same files and quota, with each byte that is written, after compression, added to `spilled`.
pub fn counted(disk: &Arc<DiskManager>, spilled: Arc<AtomicU64>) -> Result<Arc<DiskManager>> {
    let files = Arc::new(Counted { inner: Arc::clone(disk), spilled });
    Ok(Arc::new(DiskManager::builder().with_temp_file_factory(files).build()?))
}

struct Counted<T> {
    inner: T,
    spilled: Arc<AtomicU64>,
}

impl TempFileFactory for Counted<Arc<DiskManager>> {
    fn create_temp_file(&self, description: &str) -> Result<Arc<dyn SpillFile>> {
        // So that no file on disk outlives its statement for the sake of another.
        let description = format!("{description} of {:p}", self.spilled);
        Ok(Arc::new(Counted { inner: self.inner.create_tmp_file(&description)?, spilled: Arc::clone(&self.spilled) }))
    }
}

impl SpillFile for Counted<Arc<dyn SpillFile>> {
    fn size(&self) -> Option<u64> {
        self.inner.size()
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        self.inner.read_stream()
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Counted { inner: self.inner.open_writer()?, spilled: Arc::clone(&self.spilled) }))
    }
}

impl Write for Counted<Box<dyn SpillWriter>> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.spilled.fetch_add(written as u64, Relaxed);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl SpillWriter for Counted<Box<dyn SpillWriter>> {
    fn finish(&mut self) -> Result<()> {
        self.inner.finish()
    }
}
