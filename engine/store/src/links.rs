//! Where a local path really leads.

use std::path::{Component, Path, PathBuf};

use crate::permission::denied;
use crate::{AtPath, Result, if_present};

const MISSING: &str = "it leads through a folder or link that does not exist";
const OUTWARD: &str = "with logins on, a link must not lead out of the folder that holds it. Name the real place";
const BACKWARD: &str = "with logins on, .. must not follow a link. Name the real place";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Links {
    Any,
    /// Only one that leads to something under the folder that holds it. The right to a table's place is checked when
    /// the table is made, and whoever can write there must not be able to lead it to another user's files later.
    Inward,
}

/// Resolves the links in as much of a path as exists.
pub fn without_links(path: &Path) -> Result<PathBuf> {
    follow(path, Links::Any, |_| true)
}

/// `is_trusted` excepts a link from the rule, by the part of `path` that names it.
pub fn follow(path: &Path, links: Links, is_trusted: impl Fn(&Path) -> bool) -> Result<PathBuf> {
    let (mut written, mut real, mut is_behind_link) = (PathBuf::new(), PathBuf::new(), false);
    for component in std::path::absolute(path).at(path)?.components() {
        written.push(component);
        real.push(component);
        let is_link = real.is_symlink();
        if !is_link && component != Component::ParentDir {
            continue;
        }
        let target = if_present(real.canonicalize()).at(path)?.ok_or_else(|| denied(path, MISSING))?;
        if links == Links::Inward && !is_trusted(&written) {
            let folder = real.parent().unwrap_or(&real);
            if is_link && (target == folder || !target.starts_with(folder)) {
                return Err(denied(path, OUTWARD));
            } else if !is_link && is_behind_link {
                // It would climb higher once the link is replaced by a folder.
                return Err(denied(path, BACKWARD));
            }
            is_behind_link |= is_link;
        }
        real = target;
    }
    Ok(real)
}
