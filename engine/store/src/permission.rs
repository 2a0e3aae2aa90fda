//! Which files SQL may touch.

use std::path::{Component, Path, PathBuf};

use skep_metastore::Location;

use crate::remote::Uri;
use crate::{AtPath, Error, Result, Settings, if_present};

const OWN_DATA: &str = "it is part of Skep's own data folder";
const WAREHOUSE: &str = "it holds warehouse tables (warehouse.location)";
const OUTSIDE: &str = "it is outside the folders in the setting files.allowed_roots";

#[derive(Debug)]
pub struct Permission {
    pub data_dir: PathBuf,
    folders: Vec<PathBuf>,
    uris: Vec<Uri>,
    warehouse_folder: Option<PathBuf>,
    warehouse_uri: Option<Uri>,
}

impl Permission {
    pub fn new(Settings { data_dir, allowed_roots, warehouse, .. }: &Settings) -> Result<Self> {
        let (warehouse_folder, warehouse_uri) = match warehouse.as_deref().map(Location::of_uri) {
            Some(Location::Remote(uri)) => (None, Some(Uri::parse(&uri)?)),
            Some(Location::External(path) | Location::Managed(path)) => {
                (Some(without_links(&data_dir.join(path))?), None)
            }
            None => (None, None),
        };
        let (uris, folders): (Vec<_>, Vec<_>) = allowed_roots.iter().partition(|root| root.contains("://"));
        Ok(Self {
            data_dir: without_links(data_dir)?,
            folders: folders.into_iter().map(|root| without_links(Path::new(root))).collect::<Result<_>>()?,
            uris: uris.into_iter().map(|root| Uri::parse(root)).collect::<Result<_>>()?,
            warehouse_folder,
            warehouse_uri,
        })
    }

    /// The real path, if it may be used.
    pub fn of_path(&self, path: &Path) -> Result<PathBuf> {
        if !path.is_absolute() {
            return Err(Error::Invalid(format!(
                "'{}' must be an absolute path on the server's own disks, or an s3:// or hdfs:// URI",
                path.display()
            )));
        }
        let real = without_links(path)?;
        if real.starts_with(&self.data_dir) {
            Err(denied(path, OWN_DATA))
        } else if self.warehouse_folder.as_ref().is_some_and(|folder| real.starts_with(folder)) {
            Err(denied(path, WAREHOUSE))
        } else if self.folders.iter().any(|root| real.starts_with(root)) {
            Ok(real)
        } else {
            Err(denied(path, OUTSIDE))
        }
    }

    pub fn of_uri(&self, uri: &Uri) -> Result<()> {
        // A listing of a place above it would not stop there.
        if self.warehouse_uri.as_ref().is_some_and(|own| own.encloses(uri) || uri.encloses(own)) {
            return Err(Error::Denied { place: uri.to_string(), reason: WAREHOUSE });
        }
        let is_allowed = self.uris.iter().any(|root| root.encloses(uri));
        if is_allowed { Ok(()) } else { Err(Error::Denied { place: uri.to_string(), reason: OUTSIDE }) }
    }

    /// For a walk that began at a permitted folder, which may enclose one of Skep's own.
    pub fn refuse_own_folder(&self, path: &Path) -> Result<()> {
        if path == self.data_dir {
            Err(denied(path, OWN_DATA))
        } else if self.warehouse_folder.as_deref() == Some(path) {
            Err(denied(path, WAREHOUSE))
        } else {
            Ok(())
        }
    }
}

fn denied(path: &Path, reason: &'static str) -> Error {
    Error::Denied { place: path.display().to_string(), reason }
}

/// Resolves the links in as much of a path as exists.
fn without_links(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for component in std::path::absolute(path).at(path)?.components() {
        real.push(component);
        if component == Component::ParentDir || real.is_symlink() {
            let found = if_present(real.canonicalize()).at(path)?;
            real = found.ok_or_else(|| denied(path, "it leads through a folder or link that does not exist"))?;
        }
    }
    Ok(real)
}
