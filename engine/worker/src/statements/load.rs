//! LOAD DATA, which puts files in a table as they are.

use std::sync::Arc;

use skep_dialect::Load;
use skep_hive::{Change, Replace, Write};

use super::partition_spec::one_part;
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::pattern::Pattern;
use crate::run::Run;

impl Run {
    pub(super) async fn load_data(
        &self,
        Load { path, is_local, overwrite, table, partition }: Load,
    ) -> Result<Outcome> {
        let target = self.hive_table(&table).await?;
        if target.files.buckets.is_some() {
            return Err(Error::Invalid(format!(
                "{table} has buckets, which loaded files would not keep to. Use INSERT"
            )));
        }
        let partition = one_part(&target, partition, self.zone()?)?.partition.name;
        let (source, names) = split_pattern(&path);
        let names = names.map_or(Ok(Pattern::ALL), Pattern::of_files)?;
        let source = self.engine.storage.stores.locate(source)?;

        let (_place, name) = (self.admit().await?, target.table.name.clone());
        let write = Arc::new(Write::begin(target.clone(), false).await?);
        let load = async {
            let adopting = write.adopt(source, |name| names.matches(name), &partition, !is_local);
            let staged = self.operation.unless_stopped(adopting).await??;
            let (files, replace) = (staged.file_count(), if overwrite { Replace::Written } else { Replace::Nothing });
            self.commit_one(target, Change::Write { write: Arc::clone(&write), staged, replace, read: None }).await?;
            Ok::<_, Error>(files)
        };
        let loaded = load.await;
        self.note_file_work(write.finish().await);
        self.operation.log(format!("Loaded {} files into {name}", loaded?));
        Ok(Outcome::default())
    }
}

/// The place to list, and the pattern for the names in it if the path ends with one.
pub fn split_pattern(path: &str) -> (&str, Option<&str>) {
    match path.rsplit_once('/') {
        Some((folder, names)) if names.contains(['*', '?']) => (folder, Some(names)),
        _ => (path, None),
    }
}
