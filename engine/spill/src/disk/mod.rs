//! Where spill files go, and how much they may hold.

mod counted;
mod file;
mod frames;

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use bytesize::ByteSize;
use datafusion::common::{Result, config_datafusion_err};
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::spill_file::{SpillFile, TempFileFactory};
use parking_lot::Mutex;

pub use self::counted::counted;
use self::file::User;
use self::frames::Frames;

/// How RepartitionExec describes its files. It makes one for each batch, so they share files on disk, up to this size.
const OF_AN_EXCHANGE: &str = "SpillPool";
const SHARED_SIZE: u64 = 32 << 20;

pub struct Settings {
    pub folders: Vec<PathBuf>,
    pub max_size: u64,
    pub encrypts: bool,
}

/// Where every operator of a process spills to.
pub fn disk(settings: Settings) -> Result<DiskManagerBuilder> {
    if settings.folders.is_empty() {
        return Err(config_datafusion_err!("Spill files need a folder: set spill.folders"));
    }
    for folder in &settings.folders {
        unnamed_file(folder).map_err(|error| config_datafusion_err!("{error}"))?;
    }
    let quota = Arc::new(Quota { max_size: settings.max_size, used: AtomicU64::new(0) });
    let disk = Disk { settings, quota, files_made: AtomicUsize::new(0), shared: Mutex::default() };
    Ok(DiskManagerBuilder::default().with_temp_file_factory(Arc::new(disk)))
}

struct Disk {
    settings: Settings,
    quota: Arc<Quota>,
    files_made: AtomicUsize,
    /// By description, to which [`counted`] adds the statement.
    shared: Mutex<HashMap<String, Weak<Frames>>>,
}

impl TempFileFactory for Disk {
    fn create_temp_file(&self, description: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(match description.starts_with(OF_AN_EXCHANGE) {
            true => file::create(self.shared_file(description)?, User::Exchange),
            false => file::create(self.new_file()?, User::Operator),
        })
    }
}

impl Disk {
    fn new_file(&self) -> io::Result<Arc<Frames>> {
        let Settings { folders, encrypts, .. } = &self.settings;
        let folder = &folders[self.files_made.fetch_add(1, Relaxed) % folders.len()];
        Frames::create(folder, Arc::clone(&self.quota), *encrypts).map(Arc::new)
    }

    fn shared_file(&self, description: &str) -> io::Result<Arc<Frames>> {
        let mut shared = self.shared.lock();
        if let Some(file) = shared.get(description).and_then(Weak::upgrade).filter(|file| file.length() < SHARED_SIZE) {
            return Ok(file);
        }
        let file = self.new_file()?;
        shared.retain(|_, file| file.strong_count() > 0);
        shared.insert(description.to_owned(), Arc::downgrade(&file));
        Ok(file)
    }
}

struct Quota {
    max_size: u64,
    used: AtomicU64,
}

impl Quota {
    fn take(&self, bytes: u64) -> io::Result<()> {
        let within = |used: u64| Some(used + bytes).filter(|total| *total <= self.max_size);
        self.used.fetch_update(Relaxed, Relaxed, within).map(drop).map_err(|_| {
            io::Error::other(format!(
                "Spill files would take more than spill.max_size ({}). Raise it, or worker.memory_limit",
                ByteSize(self.max_size)
            ))
        })
    }

    fn give_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// With no name, the system frees it when it is closed, however the process ends.
fn unnamed_file(folder: &Path) -> io::Result<File> {
    let private = |file: File| file.set_permissions(Permissions::from_mode(0o600)).map(|()| file);
    tempfile::tempfile_in(folder).and_then(private).map_err(|error| explained(&error, folder))
}

fn explained(error: &io::Error, folder: &Path) -> io::Error {
    const TOO_MANY_OPEN_FILES: i32 = 24;
    let advice = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "Make room on that disk, or name a larger one in spill.folders"
        }
        _ if error.raw_os_error() == Some(TOO_MANY_OPEN_FILES) => "Raise the limit of open files (ulimit -n)",
        _ => "Check spill.folders",
    };
    io::Error::new(error.kind(), format!("Cannot use a spill file in {}: {error}. {advice}", folder.display()))
}
