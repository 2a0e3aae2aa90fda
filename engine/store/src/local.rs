//! Work on the server's own disks. `object_store` would follow links out of a root, and never syncs.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use object_store::ObjectMeta;

use crate::permission::Permission;
use crate::private::Identity;
use crate::{AtPath, Error, File, Judge, Result, Verdict, if_present};

pub fn list(root: &Path, permission: &Permission, judge: Judge) -> Result<Vec<File>> {
    let private = permission.private.identities();
    let mut walk = Walk { permission, private, judge, followed: HashSet::new(), files: Vec::new() };
    match if_present(fs::metadata(root)).at(root)? {
        Some(metadata) if metadata.is_dir() => walk.folder(root, "")?,
        Some(metadata) => walk.file(root, "", "", &metadata)?,
        None => {}
    }
    Ok(walk.files)
}

struct Walk<'a> {
    permission: &'a Permission,
    private: Vec<Identity>,
    judge: Judge,
    followed: HashSet<PathBuf>,
    files: Vec<File>,
}

impl Walk<'_> {
    /// What is removed during the walk is left out.
    fn folder(&mut self, path: &Path, folder: &str) -> Result<()> {
        self.permission.refuse_own_folder(path)?;
        for entry in if_present(fs::read_dir(path)).at(path)?.into_iter().flatten() {
            let entry = entry.at(path)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            match (self.judge)(&name) {
                Verdict::Take => {}
                Verdict::Skip => continue,
                Verdict::Refuse(what) => return Err(Error::Invalid(format!("{} is {what}", path.display()))),
            }
            let (mut child, is_link) = (entry.path(), entry.file_type().at(path)?.is_symlink());
            if is_link {
                child = self.permission.of_path(&child, self.permission.links)?;
                if child.is_dir() && !self.followed.insert(child.clone()) {
                    return Err(Error::Invalid(format!("Links lead to {} more than once", child.display())));
                }
            }
            match if_present(fs::metadata(&child)).at(&child)? {
                Some(metadata) if metadata.is_dir() => {
                    let first = self.files.len();
                    self.folder(&child, format!("{folder}/{name}").trim_start_matches('/'))?;
                    self.files[first..].iter_mut().for_each(|file| file.is_behind_link |= is_link);
                }
                Some(metadata) => self.file(&child, folder, &name, &metadata)?,
                None => {}
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, folder: &str, name: &str, metadata: &Metadata) -> Result<()> {
        if metadata.is_file() {
            self.permission.private.refuse_listed(path, metadata, &self.private)?;
            self.files.push(File {
                folder: folder.into(),
                name: name.into(),
                object: object(path, metadata)?,
                is_behind_link: false,
            });
        }
        Ok(())
    }
}

pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(names)
}

pub fn object(path: &Path, metadata: &Metadata) -> Result<ObjectMeta> {
    let location = object_store::path::Path::from_absolute_path(path).map_err(io::Error::other).at(path)?;
    let last_modified = metadata.modified().at(path)?.into();
    // A copy may keep the size and the time of the file that it replaces, but not these.
    let version = Some(format!("{} {}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec()));
    Ok(ObjectMeta { location, last_modified, size: metadata.len(), e_tag: None, version })
}

/// Makes a folder and those above it, durably.
pub fn create_folder(path: &Path) -> Result<()> {
    let new: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    if !new.is_empty() {
        fs::create_dir_all(path).at(path)?;
    }
    new.into_iter().filter_map(Path::parent).try_for_each(sync_folder)
}

pub fn read(path: &Path, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let file = fs::File::open(path)?;
    let read = |range: &Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
    };
    ranges.iter().map(read).collect()
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_folder(folder)?;
    let mut file = fs::File::create_new(path).at(path)?;
    file.write_all(bytes).and_then(|()| file.sync_all()).at(path)?;
    sync_folder(folder)
}

/// Does nothing if `from` is gone, as it is once this has been done.
pub fn move_file(from: &Path, to: &Path) -> Result<()> {
    let folder = to.parent().unwrap_or(to);
    while from.try_exists().at(from)? {
        create_folder(folder)?;
        match fs::rename(from, to) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                if_present(copy_file(from, to).and_then(|()| fs::remove_file(from))).at(to)?;
            }
            // If it is the folder that is not found, it was empty and has just been removed.
            outcome => drop(if_present(outcome).at(to)?),
        }
    }
    Ok(())
}

/// The copy is durable, and has its name only when it is whole.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(from, &copy)?;
    copy.as_file().sync_all()?;
    copy.persist(to)?;
    fs::File::open(folder)?.sync_all()
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    match if_present(fs::File::open(folder).and_then(|folder| folder.sync_all())) {
        // A folder above a table may be one that we can pass through but not open.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome.at(folder).map(drop),
    }
}

/// Renames the folder first, so that a reader finds all of it or none.
pub fn remove_folder(folder: &Path) -> Result<()> {
    let doomed = folder.with_file_name(format!(".removing{}", folder.file_name().unwrap_or_default().display()));
    if_present(fs::remove_dir_all(&doomed)).at(&doomed)?;
    if_present(fs::rename(folder, &doomed)).at(folder)?;
    if_present(fs::remove_dir_all(&doomed)).at(&doomed).map(drop)
}
