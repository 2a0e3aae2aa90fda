//! The folders in `scratch/`, each of which lasts as long as the process that claimed it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::private::create_private_folder;

const SCRATCH: &str = "scratch";

/// A process's claim. The system drops the lock when the process ends, however it ends.
#[derive(Debug)]
pub struct Scratch {
    /// Relative to the data folder.
    pub folder: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn claim(data_dir: &Path, name: &str) -> io::Result<Self> {
        let all = data_dir.join(SCRATCH);
        create_private_folder(&all)?;
        // Locked before it gets its name, so that no one takes it for a dead process's.
        let file = tempfile::NamedTempFile::new_in(&all)?;
        file.as_file().lock()?;
        let lock = file.persist(lock_path(data_dir, name))?;
        create_private_folder(&all.join(name))?;
        Ok(Self { folder: Path::new(SCRATCH).join(name), _lock: lock })
    }

    /// True until a sweep has found that its process has ended.
    pub fn is_claimed(data_dir: &Path, name: &str) -> bool {
        lock_path(data_dir, name).exists()
    }

    /// Whether its process is known to have ended, swept or not.
    pub fn has_ended(data_dir: &Path, name: &str) -> bool {
        is_unlocked(&lock_path(data_dir, name)).unwrap_or(false)
    }

    /// Removes the folders of processes that have ended, and says which they were.
    pub fn sweep(data_dir: &Path) -> io::Result<Vec<PathBuf>> {
        let mut removed = Vec::new();
        for entry in fs::read_dir(data_dir.join(SCRATCH))? {
            let lock = entry?.path();
            if lock.extension().is_some_and(|extension| extension == "lock") && is_unlocked(&lock)? {
                fs::remove_dir_all(lock.with_extension("")).or_else(unless_missing)?;
                fs::remove_file(&lock).or_else(unless_missing)?;
                removed.extend(lock.file_stem().map(|name| Path::new(SCRATCH).join(name)));
            }
        }
        Ok(removed)
    }
}

fn lock_path(data_dir: &Path, name: &str) -> PathBuf {
    data_dir.join(SCRATCH).join(format!("{name}.lock"))
}

fn is_unlocked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(true),
        Ok(Err(TryLockError::WouldBlock)) => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => unless_missing(error).map(|()| true),
    }
}

/// Another process may be sweeping too.
fn unless_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
