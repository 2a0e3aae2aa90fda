//! The registry of stores: local folders, S3 and HDFS. Every path from a user passes through it, each time it is used.

mod address;
mod globs;
mod links;
mod local;
mod login;
mod permission;
mod place;
mod private;
mod remote;
mod wildcards;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use object_store::ObjectMeta;
use parking_lot::Mutex;
use skep_metastore::Location;

use address::Access;
pub use address::Address;
pub use globs::Match;
use links::Links;
pub use login::{Login, is_endpoint};
use permission::Permission;
pub use place::Place;
use remote::{Remote, Uri};

/// With a bare `s3://` as a root, users can name any number of buckets.
const MAX_CONNECTED: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("Access to {place} is denied: {reason}")]
    Denied { place: String, reason: &'static str },
    #[error("{place}: {source}")]
    Io { place: String, source: io::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Settings {
    pub data_dir: PathBuf,
    /// Folders and URIs. A bare `s3://` or `hdfs://` is all of that kind.
    pub allowed_roots: Vec<String>,
    /// Files that SQL may not touch, although they may be under a root.
    pub private_files: Vec<PathBuf>,
    /// Whether users must be kept from each other's files.
    pub has_tenants: bool,
    /// Where warehouse tables are, if not in the data folder. SQL may not touch it.
    pub warehouse: Option<String>,
    /// By `object_store`'s keys. They replace those of the environment.
    pub s3: BTreeMap<String, String>,
    /// By Hadoop's keys. They replace those of `HADOOP_CONF_DIR`.
    pub hdfs: BTreeMap<String, String>,
}

pub struct Stores {
    settings: Settings,
    permission: Permission,
    /// By bucket or name node.
    connected: Mutex<HashMap<String, Remote>>,
}

/// A file that a listing found.
#[derive(Debug, Clone)]
pub struct File {
    /// The folders between the listed one and the file, as in `a=1/b=2`.
    pub folder: String,
    /// Empty if the listed place is this file.
    pub name: String,
    pub object: ObjectMeta,
    /// Whether one of those folders is a link.
    pub is_behind_link: bool,
}

/// What a listing does with a file or folder of some name.
pub enum Verdict {
    Take,
    Skip,
    /// The folder that holds it "is" this.
    Refuse(String),
}

pub type Judge = fn(&str) -> Verdict;

impl Stores {
    pub fn new(settings: Settings) -> Result<Self> {
        let permission = Permission::new(&settings)?;
        Ok(Self { settings, permission, connected: Mutex::default() })
    }

    /// The location that a user's text names, if it may be used.
    pub fn locate(&self, text: &str) -> Result<Location> {
        let location = Location::of_uri(text);
        self.resolve(&location).map(|_| location)
    }

    /// Where a location really is, if it may be used.
    pub fn resolve(&self, location: &Location) -> Result<Place> {
        match location {
            Location::Managed(_) => self.unchecked(location),
            Location::External(path) => self.permission.of_path(path, self.permission.links).map(Place::Local),
            Location::Remote(text) => {
                let uri = Uri::parse(text)?;
                self.permission.of_uri(&uri).and_then(|()| self.connect(uri))
            }
        }
    }

    /// What [`Place::uri`] would give, if the location may be used. It connects to nothing.
    pub fn normalized(&self, location: &Location) -> Result<String> {
        match location {
            Location::Managed(_) => Ok(self.unchecked(location)?.uri()),
            Location::External(path) => Ok(Place::Local(self.permission.of_path(path, Links::Any)?).uri()),
            Location::Remote(text) => {
                let uri = Uri::parse(text)?;
                self.permission.of_uri(&uri).map(|()| uri.normalized())
            }
        }
    }

    /// The same for what a grant names, which may be above the roots, or be an endpoint of S3.
    pub fn spelling(&self, text: &str) -> Result<String> {
        if is_endpoint(text) {
            return login::endpoint_url(text);
        }
        match Location::of_uri(text) {
            Location::Remote(text) => Ok(Uri::parse(&text)?.normalized()),
            Location::Managed(path) | Location::External(path) => {
                permission::require_absolute(&path)?;
                Ok(Place::Local(links::without_links(&path)?).uri())
            }
        }
    }

    /// For work that was permitted when it began.
    pub fn unchecked(&self, location: &Location) -> Result<Place> {
        match location {
            Location::Managed(path) | Location::External(path) => Ok(Place::Local(self.data_dir().join(path))),
            Location::Remote(text) => self.connect(Uri::parse(text)?),
        }
    }

    /// Every file at or under a place, in order. A place that is not there has none.
    pub async fn list(&self, place: &Place, judge: Judge) -> Result<Vec<File>> {
        let mut files = match place {
            Place::Local(path) => local::list(path, &self.permission, judge)?,
            Place::Remote(remote) => remote.list(judge).await?,
        };
        files.sort_by(|a, b| (&a.folder, &a.name).cmp(&(&b.folder, &b.name)));
        Ok(files)
    }

    /// A location as it is shown to users.
    pub fn uri(&self, location: &Location) -> String {
        match location {
            Location::Managed(path) | Location::External(path) => {
                format!("file:{}", self.data_dir().join(path).display())
            }
            Location::Remote(uri) => uri.clone(),
        }
    }

    pub fn data_dir(&self) -> &Path {
        &self.permission.data_dir
    }

    fn connect(&self, uri: Uri) -> Result<Place> {
        let mut connected = self.connected.lock();
        if let Some(known) = connected.get(&uri.origin) {
            return Ok(Place::Remote(known.at(uri.path)));
        }
        let access = Access::new(&uri, &self.settings, &Login::default());
        let remote = Remote::connect(uri, access)?;
        if connected.len() >= MAX_CONNECTED {
            connected.clear();
        }
        connected.insert(remote.uri.origin.clone(), remote.clone());
        Ok(Place::Remote(remote))
    }

    /// A store that is reached with a statement's own login is not kept, so no other statement can get it.
    fn connect_as(&self, uri: Uri, login: &Login) -> Result<Place> {
        if uri.is_hdfs() {
            login.check_for_hdfs()?;
        }
        if uri.is_hdfs() || login.is_servers() {
            return self.connect(uri);
        }
        let access = Access::new(&uri, &self.settings, login);
        Remote::connect(uri, access).map(Place::Remote)
    }
}

/// The settings hold secrets.
impl std::fmt::Debug for Stores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.permission.fmt(f)
    }
}

impl File {
    /// `listed` is where the listing began.
    pub fn location(&self, listed: &Location) -> Location {
        listed.join(&self.folder).join(&self.name)
    }
}

pub trait AtPath<T> {
    /// Names the path in an error.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { place: path.display().to_string(), source })
    }
}

/// `None` in place of the error for something that is not there.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
