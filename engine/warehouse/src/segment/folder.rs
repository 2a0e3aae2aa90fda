//! Where the files of one write go.
//!
//! A write may have other processes attempt its work, among them some that it has since given up for dead. They write
//! only while its *permit*, an empty file, is in the folder. The write removes the permit, and then every file that it
//! does not keep. An attempt looks for the permit again after each file, and removes that file itself if it is gone.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::MemoryPool;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_store::{Address, Place};

use crate::shape::{PortableShape, Shape};
use crate::{Error, Lease, REQUESTS_AT_ONCE, Result, WarehouseTable, buffer_size};

const PERMIT: &str = "permit";

#[derive(Debug)]
pub struct Folder {
    pub shape: Arc<Shape>,
    /// What the write's buffers and merges reserve from.
    pub memory: Arc<dyn MemoryPool>,
    /// Two blocks must fit in this many bytes, in which the write may have to merge them.
    pub merge_size: usize,
    name: String,
    place: Place,
    /// What tells its files from those of other attempts. `None` in the process that has the lease.
    attempt: Option<u64>,
    files: AtomicU32,
}

/// A folder, as another process is given it.
#[derive(Serialize, Deserialize)]
pub struct Permit {
    shape: PortableShape,
    merge_size: usize,
    name: String,
    address: Address,
}

impl Folder {
    pub fn new(table: &WarehouseTable, lease: &Lease, memory: Arc<dyn MemoryPool>) -> Result<Self> {
        let (shape, name, merge_size) = (Arc::clone(table.shape()), lease.id.to_string(), buffer_size(&*memory));
        let place = table.folder()?.join(&name);
        Ok(Self { shape, memory, merge_size, name, place, attempt: None, files: AtomicU32::new(0) })
    }

    /// Makes a file durable, and returns its name in the table's folder.
    pub async fn put(&self, bytes: Bytes) -> Result<String> {
        let attempt = self.attempt.map(|attempt| format!("{attempt:016x}-")).unwrap_or_default();
        let name = format!("{attempt}{:06}.parquet", self.files.fetch_add(1, Relaxed));
        let file = self.place.join(&name);
        if self.attempt.is_none() {
            file.write(bytes).await?;
        } else {
            // In a task of its own, so that no cancel comes between the write and the second look.
            let writing = tokio::spawn(put_if_permitted(self.place.clone(), file, bytes));
            writing.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
        }
        Ok(format!("{}/{name}", self.name))
    }

    pub async fn permit(&self) -> Result<Permit> {
        self.place.join(PERMIT).write(Bytes::new()).await?;
        let (shape, address) = (self.shape.portable(), self.place.address());
        Ok(Permit { shape, merge_size: self.merge_size, name: self.name.clone(), address })
    }

    /// Removes the permit, and every file but `kept`, which have their names from [`Folder::put`].
    pub async fn withdraw_permit(&self, kept: HashSet<&str>) -> Result<()> {
        self.place.join(PERMIT).remove_file().await?;
        let mut names = self.place.names().await?;
        names.retain(|name| !kept.contains(&*format!("{}/{name}", self.name)));
        let removals = names.iter().map(async |name| self.place.join(name).remove_file().await).collect_vec();
        futures::stream::iter(removals).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        self.place.remove_if_empty();
        Ok(())
    }
}

impl Permit {
    /// For one attempt.
    pub async fn open(self, memory: Arc<dyn MemoryPool>) -> Result<Folder> {
        let Self { shape, merge_size, name, address } = self;
        let (shape, place, attempt) = (Arc::new(shape.open()?), address.open()?, Some(fastrand::u64(..)));
        check_permit(&place).await?;
        Ok(Folder { shape, memory, merge_size, name, place, attempt, files: AtomicU32::new(0) })
    }
}

async fn put_if_permitted(folder: Place, file: Place, bytes: Bytes) -> Result<()> {
    // Otherwise a local folder that has been removed would nearly always be made again.
    check_permit(&folder).await?;
    let outcome = match file.write(bytes).await {
        Ok(()) => check_permit(&folder).await,
        Err(error) => Err(error.into()),
    };
    if outcome.is_err() {
        file.remove_file().await?;
    }
    outcome
}

async fn check_permit(folder: &Place) -> Result<()> {
    folder.join(PERMIT).file().await?.map(drop).ok_or_else(|| {
        Error::Failed(format!(
            "An executor cannot find {folder}/{PERMIT}. Either the write has ended, or warehouse.location is not \
             storage that the executors share"
        ))
    })
}
