//! Rights on the places that statements name. They go by where a path really leads.

use std::collections::BTreeMap;

use skep_dialect::load::Load;
use skep_metastore::rights::{Object, Privilege, Rights};
use skep_metastore::{Location, Snapshot, Table, TableKind, TableName};
use skep_store::{Login, Place};

use super::{NO_OWNERS, Need, lacks, unless};
use crate::error::Result;
use crate::run::Run;

impl Run {
    /// Any of the `holders` will do. The first is the user.
    pub(super) fn check_place(&self, holders: &[&Rights], privilege: Privilege, location: &Location) -> Result<()> {
        // No statement can name one of Skep's own folders, so its table's rights are all that there is to it.
        if matches!(location, Location::Managed(_)) || holders.iter().any(|rights| rights.is_admin()) {
            return Ok(());
        }
        let real = Object::Uri(self.engine.storage.stores.normalized(location)?);
        let is_met = holders.iter().any(|rights| rights.has(privilege, &real, NO_OWNERS));
        // As it was written, since where a link leads is not for everyone to know.
        let written = Object::Uri(location.key());
        unless(is_met, || holders.first().map(|user| lacks(user, privilege, &written)).unwrap_or_default())
    }

    pub(super) async fn check_folder(
        &self,
        snapshot: &mut Snapshot,
        rights: &Rights,
        location: &Location,
        table: Option<&TableName>,
    ) -> Result<()> {
        if !matches!(location, Location::External(_)) || !self.engine.storage.stores.resolve(location)?.is_missing()? {
            return Ok(());
        }
        let table = if let Some(name) = table { snapshot.table(name).await? } else { None };
        match table {
            Some(table) => {
                self.check_place(&[rights, &self.owner_of(snapshot, &table).await?], Privilege::Insert, location)
            }
            None => self.check_place(&[rights], Privilege::Insert, location),
        }
    }

    /// A place that was only read when the table was made must not be written through it.
    pub(super) async fn check_files(&self, snapshot: &mut Snapshot, rights: &Rights, name: &TableName) -> Result<()> {
        let Some(table) = snapshot.table(name).await? else { return Ok(()) };
        let TableKind::Hive(files) = &table.definition.kind else { return Ok(()) };
        let owner = self.owner_of(snapshot, &table).await?;
        self.check_place(&[rights, &owner], Privilege::Insert, &files.location)?;
        if owner.is_admin() || table.definition.partition_columns.is_empty() {
            return Ok(());
        }
        let partitions = snapshot.partitions(&table.id, &(Vec::new()..vec![u8::MAX])).await?;
        let mut places = partitions.iter().filter_map(|partition| partition.location.as_ref());
        places.try_for_each(|location| self.check_place(&[rights, &owner], Privilege::Insert, location))
    }

    /// For the files that a pattern has matched, to which links may have led from a place that the user may read.
    pub async fn check_matches(&self, places: impl Iterator<Item = &Place>) -> Result<()> {
        if !self.engine.policy.is_enforced {
            return Ok(());
        }
        let rights = self.user_rights(&mut self.snapshot().await?).await?;
        let is_met = places.map(Place::uri).all(|uri| rights.has(Privilege::Select, &Object::Uri(uri), NO_OWNERS));
        unless(is_met, || format!("a path leads to a file on which {} lacks SELECT", rights.user()))
    }

    /// A host that the load itself names is one more place. `access` also has its resource's properties.
    pub async fn authorize_endpoint(&self, load: &Load, access: &BTreeMap<String, String>) -> Result<()> {
        let names_one = load.access.keys().any(|key| key.to_lowercase().ends_with("endpoint"));
        if !self.engine.policy.is_enforced || !names_one {
            return Ok(());
        }
        let endpoint = Login::new(access)?.endpoint();
        self.require(Vec::from_iter(endpoint.map(|url| Need::On(Privilege::Select, Object::Uri(url))))).await
    }

    async fn owner_of(&self, snapshot: &mut Snapshot, table: &Table) -> Result<Rights> {
        Ok(snapshot.rights(&self.engine.policy, &table.definition.description.owner).await?)
    }
}

/// To read the folder in which the search for a pattern's files begins, and which it must not leave.
pub fn need_of_pattern(pattern: &str) -> Need {
    let Some(wildcard) = pattern.find(['*', '?', '[', '{', '\\']) else {
        return Need::Place(Privilege::Select, Location::of_uri(pattern));
    };
    let (folder, rest) = pattern.split_at(pattern[..wildcard].rfind('/').unwrap_or(0));
    // Braces and escapes can spell `..` in parts.
    let may_climb = |three: &[u8]| b"/{,}\\".contains(&three[0]) && three[1] == b'.' && b".{,}\\".contains(&three[2]);
    if rest.as_bytes().windows(3).any(may_climb) {
        return Need::Admin("use .. after a wildcard");
    }
    Need::Place(Privilege::Select, Location::of_uri(if folder.is_empty() { "/" } else { folder }))
}
