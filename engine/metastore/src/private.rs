//! Keeps state from the machine's other accounts, whatever the umask is.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

const GROUP_AND_OTHERS: u32 = 0o077;

/// One that is there already stays as it is.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for writing, and makes it if it is not there.
pub fn open_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// For a file that may be there, perhaps as a copy that was made with other permissions. It is not opened, since to
/// close it would release SQLite's locks.
pub fn make_private(path: &Path) -> io::Result<()> {
    let tightened = fs::metadata(path).and_then(|file| match file.permissions().mode() {
        mode if mode & GROUP_AND_OTHERS == 0 => Ok(()),
        mode => fs::set_permissions(path, Permissions::from_mode(mode & !GROUP_AND_OTHERS)),
    });
    match tightened {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(io::Error::new(error.kind(), format!("cannot make {} private: {error}", path.display())))
        }
        _ => Ok(()),
    }
}
