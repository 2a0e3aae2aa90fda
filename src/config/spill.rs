//! The settings of spill files.

use std::path::Path;

use bytesize::ByteSize;
use skep_idl::link::SpillSettings;
use toml::Value;

use super::settings;
use super::values::Setting;

settings! {
    Spill

    /// The folders for spill files, used in turn: one on each local disk. With none, they go in the data folder.
    "spill.folders" folders: Vec<Folder> = "",
    /// How much one worker or executor may have in spill files. A statement that needs more fails.
    "spill.max_size" max_size: ByteSize = "100GiB",
    /// Whether each spill file is encrypted, with a key of its own that is kept only in memory.
    "spill.encrypt" encrypts: bool = false,
}

impl Spill {
    pub fn for_worker(&self) -> SpillSettings {
        SpillSettings {
            folders: self.folders.iter().map(|Folder(path)| path.clone()).collect(),
            max_size: self.max_size.as_u64() as i64,
            encrypts: self.encrypts,
        }
    }
}

/// One that can be written to. A worker would find that out only when a statement needs it.
#[derive(Debug)]
pub struct Folder(String);

impl Setting for Folder {
    fn read(value: &Value) -> Result<Self, String> {
        let path = String::read(value)?;
        if !Path::new(&path).is_absolute() {
            return Err(format!("{path} is not an absolute path"));
        }
        tempfile::tempfile_in(&path).map_err(|error| format!("no file can be made in {path}: {error}"))?;
        Ok(Self(path))
    }
}
