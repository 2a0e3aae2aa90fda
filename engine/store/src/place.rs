//! What can be done to a file or folder, wherever it is. Moves and removals may be repeated, and run side by side.

use std::fmt;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::io::AsyncWriteExt;

use crate::remote::Remote;
use crate::{AtPath, Error, Result, if_present, local};

/// S3 copies no larger object in one request.
const MAX_S3_COPY: u64 = 5_000_000_000;
/// S3 takes 10,000 parts, so a copy can have 320 GiB.
const PART_SIZE: usize = 32 << 20;

/// A location that the registry has resolved.
#[derive(Debug, Clone)]
pub enum Place {
    Local(PathBuf),
    Remote(Remote),
}

impl Place {
    /// The URL of its store, and the store.
    pub fn store(&self) -> (&str, Arc<dyn ObjectStore>) {
        match self {
            Self::Local(_) => ("file://", Arc::new(LocalFileSystem::new())),
            Self::Remote(remote) => (&remote.uri.origin, Arc::clone(&remote.store)),
        }
    }

    /// The one spelling that grants go by. [`Stores::resolve`](crate::Stores::resolve) has followed its links.
    pub fn uri(&self) -> String {
        match self {
            Self::Local(path) => format!("file://{}", path.display()),
            Self::Remote(remote) => remote.uri.normalized(),
        }
    }

    /// `below` is Skep's own, as in `a/b`. It is not checked.
    pub fn join(&self, below: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(below)),
            Self::Remote(remote) => Self::Remote(remote.at(below.split('/').fold(remote.uri.path.clone(), Path::join))),
        }
    }

    /// The files that are directly in a folder, in order. One that is not there has none.
    pub async fn names(&self) -> Result<Vec<String>> {
        let mut names = match self {
            Self::Local(path) => local::names(path).at(path)?,
            Self::Remote(remote) => {
                let files = remote.children().await?.into_iter().filter(|(_, file)| file.is_some());
                files.filter_map(|(path, _)| path.filename().map(str::to_owned)).collect()
            }
        };
        names.sort();
        Ok(names)
    }

    /// Whether this is `other`, or a folder above it.
    pub fn encloses(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Local(outer), Self::Local(inner)) => inner.starts_with(outer),
            (Self::Remote(outer), Self::Remote(inner)) => outer.uri.encloses(&inner.uri),
            _ => false,
        }
    }

    /// `None` unless there is a file.
    pub async fn file(&self) -> Result<Option<ObjectMeta>> {
        match self {
            Self::Local(path) => {
                let metadata = if_present(fs::metadata(path)).at(path)?.filter(fs::Metadata::is_file);
                metadata.map(|metadata| local::object(path, &metadata)).transpose()
            }
            Self::Remote(remote) => remote.head().await,
        }
    }

    /// Only a local folder can be known to be missing. Any other comes into being with its first file.
    pub fn is_missing(&self) -> Result<bool> {
        if let Self::Local(path) = self { Ok(!path.try_exists().at(path)?) } else { Ok(false) }
    }

    pub fn create_folder(&self) -> Result<()> {
        if let Self::Local(path) = self { local::create_folder(path) } else { Ok(()) }
    }

    /// Makes the names in a folder durable.
    pub fn sync_folder(&self) -> Result<()> {
        if let Self::Local(path) = self { local::sync_folder(path) } else { Ok(()) }
    }

    /// Fails unless files can be put in this folder, which need not be there yet.
    pub async fn check_writable(&self) -> Result<()> {
        let in_the_way =
            |place: &dyn fmt::Display| Error::Invalid(format!("{place} is a file, where the table needs a folder"));
        match self {
            Self::Local(path) => match path.ancestors().find(|path| path.exists()).unwrap_or(path) {
                nearest if nearest.is_file() => Err(in_the_way(&nearest.display())),
                nearest => tempfile::tempfile_in(nearest).at(nearest).map(drop),
            },
            Self::Remote(remote) if remote.head().await?.is_some() => Err(in_the_way(self)),
            Self::Remote(remote) => {
                // Always the same name, so that the next write removes one that a killed process left.
                let probe = remote.child(".skep-probe");
                probe.if_present(probe.store.put(&probe.uri.path, PutPayload::new()).await)?;
                Self::Remote(probe).remove_file().await
            }
        }
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match self {
            Self::Local(path) => local::read(path, ranges).at(path),
            Self::Remote(remote) => remote.check(remote.store.get_ranges(&remote.uri.path, ranges).await),
        }
    }

    /// Makes a file that is not there yet, durably.
    pub async fn write(&self, bytes: Bytes) -> Result<()> {
        match self {
            Self::Local(path) => local::write(path, &bytes),
            Self::Remote(remote) => remote.check(remote.store.put(&remote.uri.path, bytes.into()).await).map(drop),
        }
    }

    /// Copies a file to a name that nothing reads yet. The copy is durable.
    pub async fn copy_to(&self, to: &Self) -> Result<()> {
        if let (Self::Remote(from), Self::Remote(to)) = (self, to)
            && from.uri.origin == to.uri.origin
            && from.head().await?.is_some_and(|object| object.size < MAX_S3_COPY)
        {
            return from.check(from.store.copy(&from.uri.path, &to.uri.path).await);
        }
        let copy = async {
            let mut chunks = self.store().1.get(&self.path()?).await?.into_stream();
            let mut output = BufWriter::with_capacity(to.store().1, to.path()?, PART_SIZE).with_max_concurrency(2);
            while let Some(chunk) = chunks.try_next().await? {
                output.put(chunk).await?;
            }
            output.shutdown().await?;
            if let Self::Local(path) = to { fs::File::open(path)?.sync_all() } else { Ok(()) }
        };
        copy.await.map_err(|source| Error::Io { place: format!("Copying {self} to {to}"), source })
    }

    /// Does nothing if the file is gone, as it is once this has been done.
    pub async fn move_to(&self, to: &Self) -> Result<()> {
        let moved = match (self, to) {
            (Self::Local(from), Self::Local(to)) => return local::move_file(from, to),
            (Self::Remote(from), Self::Remote(to)) if from.uri.origin == to.uri.origin && from.has_folders() => {
                from.check(from.store.rename(&from.uri.path, &to.uri.path).await)
            }
            _ => match self.copy_to(to).await {
                Ok(()) => self.remove_file().await,
                failure => failure,
            },
        };
        if moved.is_err() && self.file().await?.is_none() { Ok(()) } else { moved }
    }

    pub async fn remove_file(&self) -> Result<()> {
        match self {
            Self::Local(path) => if_present(fs::remove_file(path)).at(path).map(drop),
            Self::Remote(remote) => remote.if_present(remote.store.delete(&remote.uri.path).await).map(drop),
        }
    }

    pub async fn remove_folder(&self) -> Result<()> {
        match self {
            Self::Local(path) => local::remove_folder(path),
            Self::Remote(remote) => remote.remove_folder().await,
        }
    }

    /// Tidies up a local folder. One that stays does no harm, so a failure is not reported.
    pub fn remove_if_empty(&self) {
        if let Self::Local(path) = self {
            let _ = fs::remove_dir(path);
        }
    }

    pub fn parent(&self) -> Option<Self> {
        match self {
            Self::Local(path) => Some(Self::Local(path.parent()?.to_owned())),
            Self::Remote(remote) => Some(Self::Remote(remote.at(remote.uri.path.parent()?))),
        }
    }

    fn path(&self) -> object_store::Result<Path> {
        match self {
            Self::Local(path) => Ok(Path::from_absolute_path(path)?),
            Self::Remote(remote) => Ok(remote.uri.path.clone()),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Remote(remote) => remote.uri.fmt(f),
        }
    }
}
