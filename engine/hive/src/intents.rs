//! File work that outlives its process. An intent is recorded before it matters, and anyone may finish it.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, mem};

use futures::{StreamExt, TryStreamExt};
use skep_metastore::{FolderId, Intent, IntentId, Location, OwnerId, Scratch, Step, Table, TableKind, Transaction};
use skep_store::{AtPath, Place};

use crate::{Result, Storage};

/// How many requests one statement has under way to a store.
pub const REQUESTS_AT_ONCE: usize = 32;

/// This process's name on its intents.
#[derive(Debug)]
pub struct Owner {
    pub id: OwnerId,
    /// A lock can be seen only on its own data folder, so owners on another are left to their own.
    folder: FolderId,
    pub scratch: Scratch,
}

impl Owner {
    pub fn claim(data_dir: &Path) -> Result<Self> {
        let folder = folder_id(data_dir)?;
        let id = OwnerId::on(&folder);
        Ok(Self { scratch: Scratch::claim(data_dir, id.as_str()).at(data_dir)?, id, folder })
    }
}

/// The first process on a data folder names it.
fn folder_id(data_dir: &Path) -> Result<FolderId> {
    let path = data_dir.join("id");
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(data_dir).at(&path)?;
        write!(file, "{}", FolderId::random()).and_then(|()| file.as_file().sync_all()).at(&path)?;
        // It fails if another process was quicker. The read below reports any other cause.
        drop(file.persist_noclobber(&path));
    }
    Ok(fs::read_to_string(&path).at(&path)?.into())
}

impl Storage {
    /// A place for this process's temporary files. [`Storage::recover`] removes it once the process has ended.
    pub fn scratch_folder(&self) -> PathBuf {
        self.stores.data_dir().join(&self.owner.scratch.folder)
    }

    pub fn owner(&self) -> &OwnerId {
        &self.owner.id
    }

    /// Whether a process is known to have ended. Of one on another data folder, only its leases can tell.
    pub fn has_ended(&self, other: &OwnerId) -> bool {
        other.as_str().starts_with(self.owner.folder.as_str())
            && Scratch::has_ended(self.stores.data_dir(), other.as_str())
    }

    /// Finishes what dead processes left: publishes their committed writes, and removes the files of the others.
    pub async fn recover(&self) -> Result<()> {
        let data_dir = self.stores.data_dir();
        let swept = Scratch::sweep(data_dir).at(data_dir)?;
        let owners = self.metastore.snapshot().await?.intent_owners(&self.owner.folder).await?;
        let mut outcome = Ok(());
        for owner in owners.iter().filter(|owner| !Scratch::is_claimed(data_dir, owner.as_str())) {
            // Read only now that the owner is known to be dead, or a write could commit after we chose to undo it.
            let intents = self.metastore.snapshot().await?.intents_of(owner).await?;
            for intent in intents {
                // One that is stuck must not hold up the others.
                outcome = outcome.and(self.finish(&intent.id).await);
            }
        }
        for folder in swept {
            let mut transaction = self.metastore.transaction().await?;
            transaction.drop_versions_in(&folder).await?;
            transaction.commit().await?;
        }
        outcome
    }

    /// Drops a table or view. Once the transaction commits, [`Storage::finish`] removes a managed table's files.
    pub async fn drop_table(&self, transaction: &mut Transaction, table: &Table) -> Result<Option<IntentId>> {
        transaction.drop_table(table).await?;
        let TableKind::Hive(files) = &table.definition.kind else { return Ok(None) };
        // Either way the version changes, which tells readers that the partitions are gone.
        if !files.is_managed() {
            return Ok(transaction.next_version(&files.location, true).await.map(|_| None)?);
        }
        transaction.drop_version(&files.location).await?;
        let intent = Intent { id: IntentId::random(), steps: vec![Step::RemoveFolder(files.location.clone())] };
        transaction.put_intent(&intent, &self.owner.id, None).await?;
        Ok(Some(intent.id))
    }

    /// Carries out an intent and forgets it. Only the catalog knows its steps, since a commit that fails may still
    /// have happened.
    pub async fn finish(&self, intent: &IntentId) -> Result<()> {
        let Some(intent) = self.metastore.snapshot().await?.intent(intent).await? else { return Ok(()) };
        self.apply(&intent).await?;
        let mut transaction = self.metastore.transaction().await?;
        transaction.remove_intent(&intent.id).await?;
        Ok(transaction.commit().await?)
    }

    /// Safe to repeat, and to run in several processes at once. Steps of one kind run side by side.
    pub(crate) async fn apply(&self, intent: &Intent) -> Result<()> {
        for steps in intent.steps.chunk_by(|a, b| mem::discriminant(a) == mem::discriminant(b)) {
            let running: Vec<_> = steps.iter().map(|step| self.apply_step(step)).collect();
            let changed: Vec<_> = futures::stream::iter(running).buffered(REQUESTS_AT_ONCE).try_collect().await?;
            let mut synced = HashSet::new();
            for folder in changed.iter().flatten().filter_map(Place::parent) {
                if synced.insert(folder.to_string()) {
                    folder.sync_folder()?;
                }
            }
        }
        Ok(())
    }

    /// Returns the file whose coming or going must be made durable.
    async fn apply_step(&self, step: &Step) -> Result<Option<Place>> {
        let place = |location: &Location| self.stores.unchecked(location);
        match step {
            Step::Move { from, to } => {
                let to = place(to)?;
                place(from)?.move_to(&to).await?;
                return Ok(Some(to));
            }
            Step::RemoveFile { file, size, modified } => {
                let file = place(file)?;
                let found = file.file().await?;
                if found.is_some_and(|found| (found.size, found.last_modified.timestamp()) == (*size, *modified)) {
                    file.remove_file().await?;
                }
                return Ok(Some(file));
            }
            Step::RemoveFolder(folder) => place(folder)?.remove_folder().await?,
            Step::RemoveIfEmpty(folder) => place(folder)?.remove_if_empty(),
            Step::Announce { database, table, partitions } => {
                if let Some((catalog, database)) = self.attached(database)? {
                    catalog.announce(database, table, partitions).await?;
                }
            }
        }
        Ok(None)
    }
}
