//! Which files SQL may touch.

use std::path::{Path, PathBuf};

use skep_metastore::Location;

use crate::links::{Links, follow, without_links};
use crate::private::PrivateFiles;
use crate::remote::Uri;
use crate::{Error, Result, Settings};

const OWN_DATA: &str = "it is part of Skep's own data folder";
const WAREHOUSE: &str = "it holds warehouse tables (warehouse.location)";
const PROCESSES: &str = "it shows the memory and environment of processes";
const RESERVED: &str = "it gives other names to all the files of HDFS";
const OUTSIDE: &str = "it is outside the folders in the setting files.allowed_roots";

/// Any of these may be a link to a larger disk.
const DATA_FOLDERS: [&str; 4] = ["warehouse", "tablets", "scratch", "spark"];

#[derive(Debug)]
pub struct Permission {
    pub data_dir: PathBuf,
    pub private: PrivateFiles,
    /// Which links a table's files may be behind.
    pub links: Links,
    folders: Vec<Root>,
    uris: Vec<Uri>,
    /// Real paths, each with the reason.
    closed: Vec<(PathBuf, &'static str)>,
    warehouse_uri: Option<Uri>,
}

#[derive(Debug)]
struct Root {
    written: PathBuf,
    real: PathBuf,
}

impl Permission {
    pub fn new(settings: &Settings) -> Result<Self> {
        let data_dir = without_links(&settings.data_dir)?;
        let mut closed = vec![(data_dir.clone(), OWN_DATA), ("/proc".into(), PROCESSES)];
        closed
            .extend(DATA_FOLDERS.iter().filter_map(|name| Some((data_dir.join(name).canonicalize().ok()?, OWN_DATA))));
        let mut warehouse_uri = None;
        match settings.warehouse.as_deref().map(Location::of_uri) {
            Some(Location::Remote(uri)) => warehouse_uri = Some(Uri::parse(&uri)?.without_aliases()),
            Some(Location::External(path) | Location::Managed(path)) => {
                closed.push((without_links(&data_dir.join(path))?, WAREHOUSE));
            }
            None => {}
        }
        let (uris, folders): (Vec<_>, Vec<_>) = settings.allowed_roots.iter().partition(|root| root.contains("://"));
        let root = |text: &String| Ok(Root { written: text.into(), real: without_links(Path::new(text))? });
        Ok(Self {
            data_dir,
            private: PrivateFiles::new(&settings.private_files),
            links: if settings.has_tenants { Links::Inward } else { Links::Any },
            folders: folders.into_iter().map(root).collect::<Result<_>>()?,
            uris: uris.into_iter().map(|root| Uri::parse(root)).collect::<Result<_>>()?,
            closed,
            warehouse_uri,
        })
    }

    /// The real path, if it may be used.
    pub fn of_path(&self, path: &Path, links: Links) -> Result<PathBuf> {
        require_absolute(path)?;
        let real = follow(path, links, |link| self.folders.iter().any(|root| root.written.starts_with(link)))?;
        if let Some((_, reason)) = self.closed.iter().find(|(folder, _)| real.starts_with(folder)) {
            return Err(denied(path, reason));
        }
        if !self.folders.iter().any(|root| real.starts_with(&root.real)) {
            return Err(denied(path, OUTSIDE));
        }
        self.private.refuse(&real, path).map(|()| real)
    }

    pub fn of_uri(&self, uri: &Uri) -> Result<()> {
        let plain = uri.without_aliases();
        // A listing of a place above it would not stop there.
        let reason = if self.warehouse_uri.as_ref().is_some_and(|own| own.encloses(&plain) || plain.encloses(own)) {
            WAREHOUSE
        } else if uri.is_reserved() {
            RESERVED
        } else if self.uris.iter().any(|root| root.encloses(uri)) {
            return Ok(());
        } else {
            OUTSIDE
        };
        Err(Error::Denied { place: uri.to_string(), reason })
    }

    /// For a walk that began at a permitted folder, which may enclose one of Skep's own.
    pub fn refuse_own_folder(&self, path: &Path) -> Result<()> {
        self.closed.iter().find(|(folder, _)| folder == path).map_or(Ok(()), |(_, reason)| Err(denied(path, reason)))
    }
}

pub fn require_absolute(path: &Path) -> Result<()> {
    if path.is_absolute() {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "'{}' must be an absolute path on the server's own disks, or an s3:// or hdfs:// URI",
        path.display()
    )))
}

pub fn denied(path: &Path, reason: &'static str) -> Error {
    Error::Denied { place: path.display().to_string(), reason }
}

/// These need no server, since each is refused before a store is reached.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stores;

    fn check(warehouse: &str, location: &str) -> Result<String> {
        let stores = Stores::new(Settings {
            data_dir: "/nowhere".into(),
            allowed_roots: vec!["s3://".into(), "hdfs://".into()],
            private_files: Vec::new(),
            has_tenants: true,
            warehouse: Some(warehouse.into()),
            s3: Default::default(),
            hdfs: Default::default(),
        });
        stores.unwrap().normalized(&Location::of_uri(location))
    }

    #[test]
    fn no_other_spelling_reaches_the_warehouse_on_hdfs() {
        let check = |location| check("hdfs://nn:8020/skep/tablets", location);
        for location in [
            "hdfs:///skep/tablets/1",
            "hdfs://nn.example:8020/skep/tablets",
            "hdfs://nn:8020/skep/.snapshot/monday/tablets",
            "hdfs://nn:8020/.reserved/.inodes/16390",
        ] {
            assert!(matches!(check(location), Err(Error::Denied { .. })), "{location}");
        }
        check("hdfs://nn:8020/sales/.snapshot/monday").unwrap();
    }

    #[test]
    fn no_other_spelling_reaches_the_warehouse_on_s3() {
        let check = |location| check("s3://lake/tablets", location);
        for location in ["s3a://LAKE/tablets/1", "s3://./lake/tablets", "s3://../lake/tablets", "s3://lake"] {
            assert!(check(location).is_err(), "{location}");
        }
        assert_eq!(check("s3a://lake//tablets2/").unwrap(), "s3://lake/tablets2");
    }
}
