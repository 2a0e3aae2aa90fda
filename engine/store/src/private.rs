//! The server's own files outside its data folder: settings, keys and the audit log.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::links::without_links;
use crate::permission::denied;

const PRIVATE: &str = "it is one of Skep's own files";

#[derive(Debug)]
pub struct PrivateFiles {
    /// As the settings name them. One may be a link that is turned to a new key now and then.
    named: Vec<PathBuf>,
    /// The real paths of those names, and of what they led to at the start.
    real: Vec<PathBuf>,
}

/// A device and an inode, which a file keeps under any name.
pub type Identity = (u64, u64);

impl PrivateFiles {
    pub fn new(named: &[PathBuf]) -> Self {
        let in_real_folder = |path: &PathBuf| {
            let path = std::path::absolute(path).ok()?;
            Some(without_links(path.parent()?).ok()?.join(path.file_name()?))
        };
        let real = named.iter().flat_map(|path| [in_real_folder(path), path.canonicalize().ok()]).flatten();
        Self { named: named.to_vec(), real: real.collect() }
    }

    /// `written` is the name to report.
    pub fn refuse(&self, real: &Path, written: &Path) -> Result<()> {
        let file = fs::metadata(real).ok().filter(fs::Metadata::is_file);
        let is_private = self.has_name(real) || file.is_some_and(|file| self.identities().contains(&identity(&file)));
        if is_private { Err(denied(written, PRIVATE)) } else { Ok(()) }
    }

    /// For each file of a walk, which looks up the identities only once.
    pub fn refuse_listed(&self, real: &Path, file: &fs::Metadata, identities: &[Identity]) -> Result<()> {
        if self.has_name(real) || identities.contains(&identity(file)) { Err(denied(real, PRIVATE)) } else { Ok(()) }
    }

    pub fn identities(&self) -> Vec<Identity> {
        self.named.iter().filter_map(|path| fs::metadata(path).ok()).map(|file| identity(&file)).collect()
    }

    /// Also with an ending, as rotated logs and editors' copies have.
    fn has_name(&self, real: &Path) -> bool {
        let rest = |own: &PathBuf| real.as_os_str().as_encoded_bytes().strip_prefix(own.as_os_str().as_encoded_bytes());
        self.real.iter().filter_map(rest).any(|rest| matches!(rest, [] | [b'.' | b'-' | b'~' | b'/', ..]))
    }
}

fn identity(file: &fs::Metadata) -> Identity {
    (file.dev(), file.ino())
}
