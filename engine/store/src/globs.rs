//! Finds the files that a path with wildcards names, a level at a time, so that no other folder is listed.

use std::collections::BTreeMap;
use std::fs;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use skep_metastore::Location;

use crate::links::Links;
use crate::remote::Uri;
use crate::wildcards::{Level, alternatives, invalid, is_hidden, split_origin};
use crate::{AtPath, Error, Login, Place, Result, Stores, if_present};

const MAX_MATCHES: usize = 100_000;
const LISTINGS_AT_ONCE: usize = 16;

pub struct Match {
    pub place: Place,
    pub object: ObjectMeta,
}

/// A file or folder, with its path as the pattern led to it, in which links are not resolved.
struct Entry {
    path: String,
    place: Place,
    /// `None` for a folder, and for what nothing is known of yet.
    file: Option<ObjectMeta>,
}

impl Stores {
    /// The files that any of the patterns match, by their paths. Fails if one of them matches none.
    ///
    /// Links may lead anywhere in the roots, so the right to each match is for the caller to check.
    pub async fn glob(&self, patterns: &[String], login: &Login) -> Result<BTreeMap<String, Match>> {
        let mut search = Search { stores: self, login, origins: BTreeMap::new() };
        let mut found = BTreeMap::new();
        for pattern in patterns {
            let (mut has_file, mut folder) = (false, None);
            for alternative in alternatives(pattern)? {
                for Entry { path, place, file } in search.entries(&alternative).await? {
                    match file {
                        Some(object) => (has_file, _) = (true, found.insert(path, Match { place, object })),
                        None => folder = folder.or(Some(path)),
                    }
                }
                check_count(found.len(), pattern)?;
            }
            if !has_file {
                return Err(no_match(pattern, folder));
            }
        }
        Ok(found)
    }
}

struct Search<'a> {
    stores: &'a Stores,
    login: &'a Login,
    /// The buckets that have been reached with the login, which the registry does not keep.
    origins: BTreeMap<String, Place>,
}

impl Search<'_> {
    /// `pattern` has no braces.
    async fn entries(&mut self, pattern: &str) -> Result<Vec<Entry>> {
        let (origin, path) = split_origin(pattern);
        let levels = path.split('/').filter(|name| !name.is_empty()).map(|name| Level::new(name, pattern));
        let levels = levels.collect::<Result<Vec<_>>>()?;
        let literals: Vec<_> = levels.iter().map_while(Level::literal).collect();
        let start = if path.starts_with('/') || !origin.is_empty() { "/" } else { "" };
        let mut entries = vec![self.root(&format!("{origin}{start}{}", literals.join("/")))?];

        let this = &*self;
        for (depth, level) in levels.iter().enumerate().skip(literals.len()) {
            let is_last = depth + 1 == levels.len();
            let listings: Vec<_> = entries.iter().map(|folder| this.children(folder, level, is_last)).collect();
            let (mut listings, mut next) = (stream::iter(listings).buffered(LISTINGS_AT_ONCE), Vec::new());
            while let Some(children) = listings.try_next().await? {
                next.extend(children);
                check_count(next.len(), pattern)?;
            }
            drop(listings);
            entries = next;
        }
        match levels.last() {
            Some(Level::Wild(_)) => Ok(entries),
            Some(Level::Literal(name)) if is_hidden(name) => Ok(Vec::new()),
            _ => {
                let looks: Vec<_> = entries.into_iter().map(looked_at).collect();
                let found: Vec<_> = stream::iter(looks).buffered(LISTINGS_AT_ONCE).try_collect().await?;
                Ok(found.into_iter().flatten().collect())
            }
        }
    }

    /// What comes before the first wildcard must be inside an allowed root.
    fn root(&mut self, text: &str) -> Result<Entry> {
        let location = Location::of_uri(text);
        let uri = match &location {
            Location::Remote(uri) => Uri::parse(uri)?,
            Location::Managed(path) | Location::External(path) => {
                let place = Place::Local(self.stores.permission.of_path(path, Links::Any)?);
                return Ok(Entry { path: location.key(), place, file: None });
            }
        };
        self.stores.permission.of_uri(&uri)?;
        let path = uri.to_string();
        let place = match self.origins.get(&uri.origin) {
            Some(Place::Remote(known)) => Place::Remote(known.at(uri.path)),
            _ => {
                let place = self.stores.connect_as(uri.clone(), self.login)?;
                self.origins.insert(uri.origin, place.clone());
                place
            }
        };
        Ok(Entry { path, place, file: None })
    }

    /// Those that `level` matches. Files count only at the last level.
    async fn children(&self, folder: &Entry, level: &Level, is_last: bool) -> Result<Vec<Entry>> {
        let path = |name: &str| format!("{}/{name}", folder.path.trim_end_matches('/'));
        let mut children = Vec::new();
        match (&folder.place, level) {
            (Place::Local(parent), _) => {
                for name in local_names(parent, level, is_last)? {
                    let place = Place::Local(self.stores.permission.of_path(&parent.join(&name), Links::Any)?);
                    children.extend(looked_at(Entry { path: path(&name), place, file: None }).await?);
                }
            }
            (Place::Remote(parent), Level::Literal(name)) => {
                let uri = Uri::parse(&path(name))?;
                children.push(Entry { path: path(name), place: Place::Remote(parent.at(uri.path)), file: None });
            }
            (Place::Remote(parent), Level::Wild(_)) => {
                for (child, file) in parent.children().await? {
                    if let Some(name) = child.filename().filter(|name| level.matches(name, is_last)) {
                        children.push(Entry { path: path(name), place: Place::Remote(parent.at(child)), file });
                    }
                }
            }
        }
        children.retain(|child| is_last || child.file.is_none());
        Ok(children)
    }
}

/// `None` if it is neither a file nor a folder.
async fn looked_at(entry: Entry) -> Result<Option<Entry>> {
    let file = entry.place.file().await?;
    let is_there = match &entry.place {
        _ if file.is_some() => true,
        Place::Local(path) => path.is_dir(),
        Place::Remote(remote) => !remote.children().await?.is_empty(),
    };
    Ok(is_there.then_some(Entry { file, ..entry }))
}

fn local_names(folder: &std::path::Path, level: &Level, is_last: bool) -> Result<Vec<String>> {
    if let Some(name) = level.literal() {
        return Ok(vec![name.into()]);
    }
    let mut names = Vec::new();
    let listing = if folder.is_file() { None } else { if_present(fs::read_dir(folder)).at(folder)? };
    for entry in listing.into_iter().flatten() {
        let name = entry.at(folder)?.file_name();
        if level.matches(&name.to_string_lossy(), is_last) {
            let not_text = |name| Error::Invalid(format!("The name of {} is not UTF-8", folder.join(name).display()));
            names.push(name.into_string().map_err(not_text)?);
        }
    }
    Ok(names)
}

fn check_count(count: usize, pattern: &str) -> Result<()> {
    if count > MAX_MATCHES {
        return Err(invalid(pattern, &format!("it brings the matches to more than {MAX_MATCHES}. Split the load")));
    }
    Ok(())
}

fn no_match(pattern: &str, folder: Option<String>) -> Error {
    let hint = match folder {
        Some(folder) => format!("{folder} is a folder. Add /* for the files in it"),
        None if pattern.contains(['[', '{']) => r"Brackets and braces are wildcards. Plain ones are \\[ and \\{".into(),
        None => "Names that begin with _ or . are skipped".into(),
    };
    Error::Invalid(format!("No file matches '{pattern}'. {hint}"))
}
