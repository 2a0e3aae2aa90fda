//! Reads footers through the runtime's cache, and names the file in whatever goes wrong.

use std::any::Any;
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::datatypes::{DataType, Fields};
use datafusion::common::HashMap;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::cache::cache_manager::{CachedFileMetadataEntry, FileMetadata};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::{Path, PathPart};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use skep_functions::types;

use super::evolution::{is_storable, plain};
use super::load::Selector;
use super::{Cause, Decoded};
use crate::{Error, Origin, Result};

const FOOTERS_AT_ONCE: usize = 16;

pub trait Footer: Sized + Send + Sync + 'static {
    /// The format's name, for messages.
    const FORMAT: &str;

    fn fetch(store: &dyn ObjectStore, file: &ObjectMeta) -> impl Future<Output = Decoded<Self>> + Send;

    /// The file's columns, with names in lower case.
    fn columns(&self) -> &Fields;

    fn rows(&self) -> u64;

    fn selector(&self) -> Selector;

    fn memory_size(&self) -> usize;
}

struct Cached {
    footer: Arc<dyn Any + Send + Sync>,
    size: usize,
    /// Since the last sweep.
    is_used: AtomicBool,
}

impl FileMetadata for Cached {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn memory_size(&self) -> usize {
        self.size
    }

    fn extra_info(&self) -> HashMap<String, String> {
        HashMap::new()
    }
}

pub async fn read<F: Footer>(origin: &Origin, file: &ObjectMeta) -> Result<Arc<F>> {
    let cache = origin.runtime.cache_manager.get_file_metadata_cache();
    // One cache serves every store.
    let key: Path = std::iter::once(PathPart::from(origin.url.as_str())).chain(file.location.parts()).collect();
    if let Some(entry) = cache.get(&key)
        && entry.meta == *file
        && let Some(Cached { footer, is_used, .. }) = entry.file_metadata.as_any().downcast_ref()
        && let Ok(footer) = Arc::clone(footer).downcast()
    {
        is_used.store(true, Relaxed);
        return Ok(footer);
    }
    let fetched = AssertUnwindSafe(F::fetch(&*origin.store, file)).catch_unwind().await;
    let footer = match fetched.unwrap_or_else(|panic| Err(cause_of(&*panic))) {
        Ok(footer) => Arc::new(footer),
        Err(cause) => return Err(blame::<F>(origin, file, cause).await),
    };
    let cached = Cached { footer: Arc::clone(&footer) as _, size: footer.memory_size(), is_used: true.into() };
    cache.put(&key, CachedFileMetadataEntry::new(file.clone(), Arc::new(cached)));
    Ok(footer)
}

/// Drops the footers that have not been used since the last call.
pub fn sweep_footers(runtime: &RuntimeEnv) {
    let cache = runtime.cache_manager.get_file_metadata_cache();
    for (key, entry) in cache.list_entries() {
        let cached = entry.value.file_metadata.as_any().downcast_ref::<Cached>();
        if !cached.is_some_and(|cached| cached.is_used.swap(false, Relaxed)) {
            cache.remove(&key);
        }
    }
}

/// Replaces each file of a scan with what `describe` makes of it and its footer.
pub async fn describe<F: Footer>(
    origin: &Origin,
    files: &mut [PartitionedFile],
    describe: impl Fn(PartitionedFile, &F) -> Result<PartitionedFile> + Sync,
) -> Result<()> {
    let one = async |file: &mut PartitionedFile| {
        let footer = read(origin, &file.object_meta).await?;
        match catch_unwind(AssertUnwindSafe(|| describe(file.clone(), &footer))) {
            Ok(described) => described.map(|described| *file = described),
            Err(panic) => Err(blame::<F>(origin, &file.object_meta, cause_of(&*panic)).await),
        }
    };
    let all: Vec<_> = files.iter_mut().map(one).collect();
    futures::stream::iter(all).buffered(FOOTERS_AT_ONCE).try_collect().await
}

/// Every column that any file has, in the order in which they first appear.
pub async fn infer_columns<F: Footer>(origin: &Origin, files: &[ObjectMeta]) -> Result<Fields> {
    let footers: Vec<_> = files.iter().map(|file| read::<F>(origin, file)).collect();
    let mut footers = futures::stream::iter(footers).buffered(FOOTERS_AT_ONCE);
    let mut columns: Vec<(String, DataType, &ObjectMeta)> = Vec::new();
    for file in files {
        let Some(footer) = footers.try_next().await? else { break };
        for field in footer.columns() {
            let (name, found) = (field.name(), plain(field.data_type()));
            if types::contains(&found, |inner| !is_storable(inner) && !inner.is_null()) {
                let (path, found) = (origin.name_of(file), types::name(&found));
                return Err(Error::Invalid(format!(
                    "The column {name} of {path} cannot be read. It is {found}, which a table cannot hold"
                )));
            }
            match columns.iter_mut().find(|(known, ..)| known == name) {
                None => columns.push((name.clone(), found, file)),
                Some(column @ (_, DataType::Null, _)) => *column = (name.clone(), found, file),
                Some((_, known, _)) if *known == found || found.is_null() => {}
                Some((_, known, first)) => {
                    let (known, found) = (types::name(known), types::name(&found));
                    let (first, path) = (origin.name_of(first), origin.name_of(file));
                    return Err(Error::Invalid(format!(
                        "The column {name} is {known} in {first}, but {found} in {path}. Declare the columns"
                    )));
                }
            }
        }
    }
    Ok(types::fields(columns.into_iter().map(|(name, data_type, _)| (name, data_type))))
}

/// Fails if two of the names, which are in lower case, are the same.
pub fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Decoded<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(format!("two of its columns are named {name}, but for letter case").into()),
        None => Ok(()),
    }
}

/// The error for a file that could not be read. One that was replaced looks damaged, so the store is asked which it is.
pub async fn blame<F: Footer>(origin: &Origin, file: &ObjectMeta, cause: Cause) -> Error {
    // S3 lists times to the millisecond, but gives one file's to the second.
    let identity = |file: &ObjectMeta| (file.size, file.last_modified.timestamp());
    match origin.store.head(&file.location).await {
        Err(object_store::Error::NotFound { .. }) => Error::Vanished(origin.name_of(file)),
        Ok(now) if identity(&now) != identity(file) => Error::Vanished(origin.name_of(file)),
        _ => Error::Invalid(format!("{} cannot be read as {}: {cause}", origin.name_of(file), F::FORMAT)),
    }
}

/// The libraries' decoders panic at some damage.
pub fn cause_of(panic: &(dyn Any + Send)) -> Cause {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    format!("it is damaged ({})", text.unwrap_or("the decoder gave up")).into()
}
