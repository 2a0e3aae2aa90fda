//! The names of a table's folders and files. They are a storage format.

use std::path::Path;

use skep_metastore::{IntentId, Location, Mark, TableId, TableName, Version};
use skep_store::Verdict;

use crate::{Error, Result};

/// The id keeps a new table apart from the files of a dropped one that are still being removed.
pub fn managed_location(name: &TableName, id: &TableId) -> Location {
    database_location(&name.database).join(&format!("{}-{id}", name.table))
}

/// For an EXTERNAL table with no LOCATION. A later table of the same name finds its files again.
pub fn kept_location(name: &TableName) -> Location {
    database_location(&name.database).join(&name.table)
}

pub fn database_location(database: &str) -> Location {
    // The longest names do not fit one folder's, which has at most 255 bytes.
    let (outer, inner) = database.split_at_checked(128).filter(|_| database.len() > 252).unwrap_or(("", database));
    Location::Managed(Path::new("warehouse").join(outer).join(format!("{inner}.db")))
}

pub fn staging_folder(write: &IntentId) -> String {
    format!(".skep-staging-{write}")
}

/// A file that is moved again loses the mark and generation of its first write.
pub fn published_name(mark: &Mark, generation: i64, name: &str) -> String {
    format!("part-{mark}-{generation}-{}", split_name(name, mark).map_or(name, |(_, rest)| rest))
}

/// Which write to this table made a file, if Skep made it.
pub fn generation_of(file_name: &str, version: &Version) -> Option<i64> {
    Some(split_name(file_name, version.mark.as_ref()?)?.0)
}

fn split_name<'a>(name: &'a str, mark: &Mark) -> Option<(i64, &'a str)> {
    let (generation, rest) =
        name.strip_prefix("part-")?.strip_prefix(mark.as_str())?.strip_prefix('-')?.split_once('-')?;
    Some((generation.parse().ok()?, rest))
}

/// Hadoop's rule for what is not data: `_SUCCESS`, `.crc` files, and other writers' work in progress.
pub fn judge(name: &str) -> Verdict {
    if name.contains('=') && !name.starts_with('.') {
        Verdict::Take
    } else if let Some(format) = other_format(name) {
        Verdict::Refuse(format!("a {format} table, which Skep cannot read"))
    } else if name.starts_with(['.', '_']) || name.ends_with("._COPYING_") {
        Verdict::Skip
    } else {
        Verdict::Take
    }
}

/// The format that a folder of this name marks. Its files cannot simply all be read: some of them hold deleted rows.
fn other_format(folder: &str) -> Option<&'static str> {
    let has_write_id = |prefix: &&str| {
        let id = folder.strip_prefix(*prefix).and_then(|rest| rest.split('_').next());
        id.is_some_and(|id| id.len() >= 7 && id.bytes().all(|byte| byte.is_ascii_digit()))
    };
    match folder {
        "_delta_log" => Some("Delta Lake"),
        ".hoodie" => Some("Hudi"),
        _ if folder.ends_with(".metadata.json") => Some("folder of an Iceberg"),
        _ => ["base_", "delta_", "delete_delta_"].iter().any(has_write_id).then_some("Hive transactional (ACID)"),
    }
}

/// Checked before a commit, because the moves after it must not fail.
pub fn check_folder_names(partition: &str) -> Result<()> {
    if partition.split('/').any(|folder| folder.len() > 255 || folder.starts_with('.')) {
        return Err(Error::Invalid(format!(
            "The partition {partition} cannot be a folder's name, which has at most 255 bytes"
        )));
    }
    Ok(())
}
