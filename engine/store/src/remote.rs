//! Work on S3 and HDFS, through `object_store`.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures::{StreamExt, TryStreamExt};
use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};

use crate::{Access, Error, File, Judge, Result, Verdict, if_present};

const S3: &str = "s3://";
const HDFS: &str = "hdfs://";
/// The library's own limit is three minutes, which a user with a wrong address would wait.
const RETRY_TIME: Duration = Duration::from_secs(20);
/// For one request, which may be the whole of a large text file that is read slowly.
const REQUEST_TIME: &str = "6h";

#[derive(Debug, Clone)]
pub struct Uri {
    /// `s3://bucket` or `hdfs://host:port`
    pub origin: String,
    pub path: Path,
}

impl Uri {
    /// As in Hadoop, nothing is percent-decoded.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |cause: &str| Error::Invalid(format!("'{text}' cannot be used as a location: {cause}"));
        let (scheme, rest) = text.split_once(':').unwrap_or(("", text));
        let scheme = match scheme.to_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => S3,
            "hdfs" => HDFS,
            _ => return Err(invalid("Skep has local folders, s3://, s3a:// and hdfs://")),
        };
        let (host, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };
        // In a request's path, `.` or `..` for a bucket would make the first folder the bucket.
        if host.starts_with('.') || !host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c)) {
            return Err(Error::Invalid("A location's bucket or host must be a plain name, with no login".into()));
        }
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let path = Path::parse(parts.join("/")).map_err(|_| invalid("it holds '.', '..' or a control character"))?;
        Ok(Self { origin: format!("{scheme}{host}"), path })
    }

    pub fn encloses(&self, other: &Self) -> bool {
        let is_whole_kind = self.path.as_ref().is_empty() && [S3, HDFS].contains(&self.origin.as_str());
        (is_whole_kind && other.origin.starts_with(&self.origin))
            || (self.origin == other.origin && other.path.prefix_matches(&self.path))
    }

    /// With no slash at the end, unless it stands for every bucket or name node.
    pub fn normalized(&self) -> String {
        if self.path.as_ref().is_empty() { self.origin.clone() } else { self.to_string() }
    }

    /// One spelling for all that may mean the same files, at the price of taking some others for them. A name node has
    /// many addresses, and a snapshot shows the folder that it is in.
    pub fn without_aliases(&self) -> Self {
        if !self.is_hdfs() {
            return Self { origin: self.origin.to_lowercase(), path: self.path.clone() };
        }
        let (mut parts, mut kept) = (self.path.parts(), Vec::new());
        while let Some(part) = parts.next() {
            if part.as_ref() == ".snapshot" { drop(parts.next()) } else { kept.push(part) }
        }
        Self { origin: HDFS.into(), path: kept.into_iter().collect() }
    }

    pub fn is_reserved(&self) -> bool {
        self.is_hdfs() && self.path.parts().next().is_some_and(|first| first.as_ref() == ".reserved")
    }

    pub fn is_hdfs(&self) -> bool {
        self.origin.starts_with(HDFS)
    }

    pub fn failure(&self, source: io::Error) -> Error {
        Error::Io { place: self.to_string(), source }
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.origin, self.path)
    }
}

fn s3(bucket: &str, access: &Access) -> object_store::Result<Arc<dyn ObjectStore>> {
    let Access { settings, login, .. } = access;
    let retry = RetryConfig { retry_timeout: RETRY_TIME, ..RetryConfig::default() };
    let mut builder = access.s3_environment()?.with_config("timeout".parse()?, REQUEST_TIME);
    for (key, value) in settings {
        builder = builder.with_config(key.parse()?, value);
    }
    if settings.get("endpoint").is_some_and(|endpoint| endpoint.starts_with("http://")) {
        builder = builder.with_allow_http(true);
    }
    let mut builder = login.apply(builder, bucket).with_bucket_name(bucket).with_retry(retry);
    if login.has_endpoint() {
        builder = builder.with_config("timeout".parse()?, REQUEST_TIME);
    }
    Ok(Arc::new(builder.build()?))
}

#[derive(Clone)]
pub struct Remote {
    pub(crate) uri: Uri,
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) access: Arc<Access>,
}

/// The store would show its settings.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.uri, f)
    }
}

impl Remote {
    pub(crate) fn connect(uri: Uri, access: Access) -> Result<Self> {
        let store = match uri.origin.strip_prefix(S3) {
            Some("") => return Err(Error::Invalid(format!("{uri} names no bucket"))),
            Some(bucket) => s3(bucket, &access),
            None => {
                let mut builder = HdfsObjectStoreBuilder::new().with_config(access.settings.clone());
                // With no host, it is that of fs.defaultFS.
                if uri.origin != HDFS {
                    builder = builder.with_url(&uri.origin);
                }
                builder.build().map(|store| Arc::new(store) as _)
            }
        };
        Ok(Self { store: store.map_err(|error| uri.failure(error.into()))?, uri, access: Arc::new(access) })
    }

    /// HDFS has folders and renames. S3 has neither.
    pub(crate) fn has_folders(&self) -> bool {
        self.uri.is_hdfs()
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        self.at(self.uri.path.clone().join(name))
    }

    pub(crate) fn at(&self, path: Path) -> Self {
        let uri = Uri { origin: self.uri.origin.clone(), path };
        Self { uri, store: Arc::clone(&self.store), access: Arc::clone(&self.access) }
    }

    /// Names this place in an error.
    pub(crate) fn check<T>(&self, result: object_store::Result<T>) -> Result<T> {
        result.map_err(|error| self.uri.failure(error.into()))
    }

    /// `None` in place of the error for something that is not there.
    pub(crate) fn if_present<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        if_present(result.map_err(io::Error::from)).map_err(|error| self.uri.failure(error))
    }

    pub(crate) async fn head(&self) -> Result<Option<ObjectMeta>> {
        if self.uri.path.as_ref().is_empty() {
            return Ok(None);
        }
        self.if_present(self.store.head(&self.uri.path).await)
    }

    /// The folders and files that are directly in a folder.
    pub(crate) async fn children(&self) -> Result<Vec<(Path, Option<ObjectMeta>)>> {
        let listed = self.check(self.store.list_with_delimiter(Some(&self.uri.path)).await)?;
        // On S3, an object may stand for the folder itself.
        let files = listed.objects.into_iter().filter(|object| object.location != self.uri.path);
        let files = files.map(|object| (object.location.clone(), Some(object)));
        Ok(listed.common_prefixes.into_iter().map(|folder| (folder, None)).chain(files).collect())
    }

    pub(crate) async fn list(&self, judge: Judge) -> Result<Vec<File>> {
        let (mut files, mut is_folder) = (Vec::new(), false);
        let mut objects = self.store.list(Some(&self.uri.path));
        while let Some(object) = self.check(objects.try_next().await)? {
            is_folder = true;
            let below = object.location.as_ref()[self.uri.path.as_ref().len()..].trim_start_matches('/').to_owned();
            match below.split('/').map(judge).find(|verdict| !matches!(verdict, Verdict::Take)) {
                Some(Verdict::Refuse(what)) => return Err(Error::Invalid(format!("{} is {what}", self.uri))),
                Some(_) => {}
                None => {
                    let (folder, name) = below.rsplit_once('/').unwrap_or(("", &below));
                    files.push(File { folder: folder.into(), name: name.into(), object, is_behind_link: false });
                }
            }
        }
        if !is_folder {
            files.extend(self.head().await?.map(|object| File {
                folder: String::new(),
                name: String::new(),
                object,
                is_behind_link: false,
            }));
        }
        Ok(files)
    }

    pub(crate) async fn remove_folder(&self) -> Result<()> {
        let files = self.store.list(Some(&self.uri.path)).map_ok(|object| object.location).boxed();
        let mut removals = self.store.delete_stream(files);
        while let Some(removal) = removals.next().await {
            self.if_present(removal)?;
        }
        if self.has_folders() { self.if_present(self.store.delete(&self.uri.path).await).map(drop) } else { Ok(()) }
    }
}
