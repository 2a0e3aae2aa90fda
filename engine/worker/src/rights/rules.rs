//! What each kind of statement and job needs. `docs/rights.md` has the same as a table.
//!
//! No match here has a wildcard arm, so a new kind does not compile until it has a rule. What a statement's queries
//! read is not listed, since every query is checked as it is planned.
#![deny(clippy::wildcard_enum_match_arm)]

use skep_dialect::load::{self, Input};
use skep_dialect::{
    Alteration, ColumnAlteration, CreateTable, IfExists, Lifetime, Name, PartitionChange, Show, Statement, access,
    groups, materialized, resource, warehouse,
};
use skep_hive::HiveTable;
use skep_metastore::resources::Resource;
use skep_metastore::rights::Object;
use skep_metastore::rights::Privilege::{self, *};
use skep_metastore::syncs::Request;
use skep_metastore::{Location, TableId, TableName};

use super::Need;
use super::places::need_of_pattern;
use crate::catalog::Key;
use crate::error::Result;
use crate::loads::{deletes, options_of};
use crate::run::Run;

/// For a change that can show one column's values, or one table's, under the name of another. Without SELECT, it
/// would get round a grant on some columns or on a view.
const RESHAPE: &[Privilege] = &[Alter, Select];
/// The name that a table leaves is free for another to take.
const RENAME: &[Privilege] = &[Alter, Select, Drop];
const REMOVE_PARTITIONS: &[Privilege] = &[Alter, Delete];

impl Run {
    pub(super) fn needs_of(&self, statement: &Statement) -> Result<Vec<Need>> {
        Ok(match statement {
            Statement::Query(_) | Statement::Explain { .. } => Vec::new(),
            Statement::Insert(inserts) => {
                let each = inserts.iter().map(|insert| self.to_write(&insert.table, insert.overwrite.is_some()));
                each.collect::<Result<Vec<_>>>()?.concat()
            }
            Statement::Load(load) => {
                let source = Location::of_uri(crate::statements::split_pattern(&load.path).0);
                let mut needs = self.to_write(&load.table, load.overwrite)?;
                needs.push(Need::Place(Select, source.clone()));
                needs.extend((!load.is_local).then_some(Need::Place(Insert, source)));
                needs
            }
            Statement::Modify(modify) => {
                self.on(&modify.table, if modify.assigned.is_empty() { &[Delete] } else { &[Update] })
            }
            Statement::BulkLoad(statement) => self.for_load(statement)?,
            Statement::Materialized(statement) => self.for_materialized(statement),
            Statement::Resource(statement) => self.for_resource(statement),
            Statement::Group(statement) => for_groups(statement),
            Statement::Access(statement) => for_access(statement),

            Statement::Use(name) => vec![Need::Sight(Object::Database(self.database(name)))],
            Statement::Set { .. } | Statement::ShowSettings { .. } | Statement::Reset(_) => Vec::new(),

            Statement::CreateDatabase { .. } => vec![Need::On(Create, Object::Server)],
            // It covers the database's tables, and so CASCADE.
            Statement::DropDatabase { name, .. } => vec![Need::On(Drop, Object::Database(self.database(name)))],
            Statement::AlterDatabase { name, .. } => vec![Need::On(Alter, Object::Database(self.database(name)))],
            Statement::CreateTable(table) => self.for_hive_table(table),
            Statement::CreateWarehouseTable(table) => self.to_create(&table.name, table.if_exists),
            Statement::CreateView(view) if view.temporary => Vec::new(),
            Statement::CreateView(view) => self.to_create(&view.name, view.if_exists),
            Statement::Drop { name, .. } => self.on(name, &[Drop]),
            Statement::Alter { name, change } => self.for_alteration(name, change),
            Statement::AlterPartitions { name, change } => self.for_partitions(name, change),
            Statement::AlterWarehouseTable { name, change } => self.for_tablets(name, change),
            Statement::Analyze { name, .. } => {
                [self.on(name, &[Select, Insert]), self.at_own_place(name, Select)?].concat()
            }
            Statement::Refresh(name) => self.to_see(name),
            Statement::Show(show) => self.for_show(show),
        })
    }

    /// `targets` are the tables that the sources' names meant when the load was submitted.
    pub fn needs_of_load_job(&self, load: &load::Load, targets: &[TableId]) -> Result<Vec<Need>> {
        self.to_load(load, |place, privilege| targets.get(place).map(|id| Need::OnTable(privilege, id.clone())))
    }

    /// The gateway, which submits it, has checked nothing. A sync reads every column of its source.
    pub async fn authorize_sync(&self, request: &Request) -> Result<()> {
        let source = Need::AllRows(Key::Stored(request.source.0.clone()));
        self.require(vec![source, Need::OverwriteOrCreate(request.target.0.clone())]).await
    }

    fn for_hive_table(&self, table: &CreateTable) -> Vec<Need> {
        let mut needs = match table.lifetime {
            Lifetime::Stored => self.to_create(&table.name, table.if_exists),
            Lifetime::TemporaryTable => vec![Need::Sight(Object::Database(self.stored_name(&table.name).database))],
            Lifetime::TemporaryView => Vec::new(),
        };
        needs.extend(table.like.iter().flat_map(|other| self.on(other, &[Select])));
        let paths = table.format.options.iter().filter(|(key, _)| key.eq_ignore_ascii_case("path"));
        for location in table.location.iter().chain(paths.map(|(_, path)| path)).map(|text| Location::of_uri(text)) {
            needs.push(Need::Place(Select, location.clone()));
            if table.query.is_some() {
                needs.push(Need::Place(Insert, location));
            } else if table.lifetime != Lifetime::TemporaryView {
                needs.push(Need::Folder(location, None));
            }
        }
        needs
    }

    fn for_alteration(&self, name: &Name, change: &Alteration) -> Vec<Need> {
        match change {
            Alteration::Rename(new) => {
                let Some(old) = self.stored(name) else { return Vec::new() };
                let database = new.database.as_ref().map_or(old.database.clone(), |written| self.database(written));
                let mut needs = on(&old, RENAME);
                // The other database's owner, and all who have a grant on it, would gain the table.
                needs.extend((database != old.database).then_some(Need::Ownership(old)));
                needs.push(Need::On(Create, Object::Database(database)));
                needs
            }
            Alteration::SetProperties(properties) => self.on(name, &for_properties(properties.keys())),
            Alteration::UnsetProperties { keys, .. } => self.on(name, &for_properties(keys.iter())),
            Alteration::SetOwner(_) => vec![Need::Admin("change an owner")],
            Alteration::SetLocation(text) => {
                let folder = Need::Folder(Location::of_uri(text), self.stored(name));
                [self.on(name, &[Alter]), self.to_point(name, text), vec![folder]].concat()
            }
            Alteration::SetFormat(_) => self.on(name, RESHAPE),
            Alteration::SetQuery { .. } => {
                Vec::from_iter(self.stored(name).map(|view| Need::Authorship(view, "change its query")))
            }
            Alteration::Columns(change) => {
                let moves_values = match change {
                    ColumnAlteration::Add(columns) => columns.iter().any(|(_, place)| place.is_some()),
                    ColumnAlteration::Change(change) => {
                        change.place.is_some() || change.name.as_ref().is_some_and(|new| *new != change.column)
                    }
                    ColumnAlteration::Replace(_) | ColumnAlteration::Drop { .. } => true,
                };
                self.on(name, if moves_values { RESHAPE } else { &[Alter] })
            }
        }
    }

    fn for_partitions(&self, name: &Name, change: &PartitionChange) -> Vec<Need> {
        match change {
            PartitionChange::Add { partitions, .. } => {
                let places = partitions.iter().filter_map(|(_, location)| location.as_deref());
                self.on(name, &[Alter]).into_iter().chain(places.flat_map(|text| self.to_point(name, text))).collect()
            }
            PartitionChange::Drop { .. } => self.on(name, REMOVE_PARTITIONS),
            // It changes the values of rows.
            PartitionChange::Rename { .. } | PartitionChange::SetFormat(..) => self.on(name, RESHAPE),
            PartitionChange::SetLocation(_, text) => [self.on(name, &[Alter]), self.to_point(name, text)].concat(),
            PartitionChange::Truncate(_) => self.on(name, &[Delete]),
            PartitionChange::Repair { .. } => self.on(name, &[Alter]),
        }
    }

    fn for_tablets(&self, name: &Name, change: &warehouse::Alteration) -> Vec<Need> {
        use warehouse::Alteration::*;
        match change {
            AddPartitions { .. } | RenamePartition { .. } | Compact { .. } => self.on(name, &[Alter]),
            DropPartitions { .. } | ReplacePartitions { .. } => self.on(name, REMOVE_PARTITIONS),
            Truncate(_) => self.on(name, &[Delete]),
            Swap(other) => to_swap(&self.stored_name(name), other),
        }
    }

    fn for_load(&self, statement: &load::Statement) -> Result<Vec<Need>> {
        Ok(match statement {
            load::Statement::Submit(load, _) => {
                let database = self.database_of_load(load.database.as_deref())?;
                self.to_load(load, |place, privilege| {
                    let table = TableName { database: database.clone(), table: load.sources.get(place)?.table.clone() };
                    Some(Need::On(privilege, Object::Table(table)))
                })?
            }
            // It lists the user's own.
            load::Statement::Show(_) => Vec::new(),
            load::Statement::Cancel { database, label } | load::Statement::Alter { database, label, .. } => {
                vec![Need::Submission(self.database_of_load(database.as_deref())?, label.clone())]
            }
        })
    }

    /// `on_target` is given the place of a source among the load's.
    fn to_load(&self, load: &load::Load, on_target: impl Fn(usize, Privilege) -> Option<Need>) -> Result<Vec<Need>> {
        let is_partial = options_of(load)?.is_partial;
        let mut needs = Vec::from_iter(load.resource.clone().map(|name| Need::On(Usage, Object::Resource(name))));
        for (place, source) in load.sources.iter().enumerate() {
            let privileges = [Some(Insert), deletes(source).then_some(Delete), is_partial.then_some(Update)];
            needs.extend(privileges.into_iter().filter_map(|privilege| on_target(place, privilege?)));
            match &source.input {
                Input::Files(files, _) => needs.extend(files.paths.iter().map(|path| need_of_pattern(path))),
                Input::Table(..) => {}
            }
        }
        Ok(needs)
    }

    /// No temporary table hides a materialized view from these.
    fn for_materialized(&self, statement: &materialized::Statement) -> Vec<Need> {
        use materialized::{Alteration as Change, Statement as On};
        match statement {
            On::Create(view) => self.to_create(&view.name, IfExists::Fail),
            On::Refresh { name, .. } => on(&self.stored_name(name), &[Alter]),
            On::CancelRefresh(name) => vec![Need::Authorship(self.stored_name(name), "cancel its refreshes")],
            On::Alter { name, change } => {
                let view = self.stored_name(name);
                match change {
                    Change::Activate | Change::Deactivate | Change::Refresh(_) | Change::Set(_) => on(&view, &[Alter]),
                    Change::Rename(_) => {
                        [on(&view, RENAME), vec![Need::On(Create, Object::Database(view.database))]].concat()
                    }
                    Change::Swap(other) => to_swap(&view, other),
                }
            }
            On::Drop { name, .. } => on(&self.stored_name(name), &[Drop]),
            On::Show { .. } => Vec::new(),
            On::ShowCreate(name) => vec![Need::Definition(self.stored_name(name))],
        }
    }

    fn for_resource(&self, statement: &resource::Statement) -> Vec<Need> {
        match statement {
            resource::Statement::Create { .. } => vec![Need::Admin("create a resource")],
            // A metastore can name any place as a table's.
            resource::Statement::Alter { properties, .. } if properties.contains_key(Resource::METASTORE_URIS) => {
                vec![Need::Admin("change the metastore of a resource")]
            }
            resource::Statement::Alter { name, .. } => vec![Need::On(Alter, Object::Resource(name.clone()))],
            resource::Statement::Drop { name, .. } => vec![Need::On(Drop, Object::Resource(name.clone()))],
            resource::Statement::Show => Vec::new(),
            resource::Statement::CreateTable(table) => {
                let property = |key| table.notes.properties.get(key).cloned().unwrap_or_default();
                let [database, name] = ["database", "table"].map(|key| property(key).to_lowercase());
                let link = Need::Link(property("resource"), TableName { database, table: name });
                [self.to_create(&table.name, table.if_exists), vec![link]].concat()
            }
        }
    }

    /// Each of them shows only what [`super::sight`] lets it.
    fn for_show(&self, show: &Show) -> Vec<Need> {
        match show {
            Show::Catalogs { .. }
            | Show::Databases { .. }
            | Show::Tables { .. }
            | Show::TablesExtended { .. }
            | Show::Functions { .. }
            | Show::Function { .. }
            | Show::Query(_) => Vec::new(),
            Show::Database(name) => vec![Need::Sight(Object::Database(self.database(name)))],
            Show::Columns { table, .. }
            | Show::Column { table, .. }
            | Show::Properties { table, .. }
            | Show::Indexes(table) => self.to_see(table),
            Show::Table { name, partition, .. } if partition.is_empty() => self.to_see(name),
            Show::Table { name: table, .. } | Show::Partitions { table, .. } => {
                vec![Need::PartitionValues(self.namespace().key(table))]
            }
            Show::Create { name, .. } => Vec::from_iter(self.stored(name).map(Need::Definition)),
        }
    }

    /// `None` for a temporary table or view, which is the user's own.
    fn stored(&self, name: &Name) -> Option<TableName> {
        match self.namespace().key(name) {
            Key::Stored(name) => Some(name),
            Key::Temporary(_) => None,
        }
    }

    fn on(&self, name: &Name, privileges: &[Privilege]) -> Vec<Need> {
        self.stored(name).map_or(Vec::new(), |table| on(&table, privileges))
    }

    fn to_see(&self, name: &Name) -> Vec<Need> {
        Vec::from_iter(self.stored(name).map(|table| Need::Sight(Object::Table(table))))
    }

    fn to_create(&self, name: &Name, if_exists: IfExists) -> Vec<Need> {
        let table = self.stored_name(name);
        let replaced = on(&table, if if_exists == IfExists::Replace { &[Drop] } else { &[] });
        [vec![Need::On(Create, Object::Database(table.database))], replaced].concat()
    }

    fn to_write(&self, name: &Name, overwrites: bool) -> Result<Vec<Need>> {
        let mut needs = self.on(name, if overwrites { &[Insert, Delete] } else { &[Insert] });
        needs.extend(self.stored(name).map(Need::Files));
        Ok([needs, self.at_own_place(name, Insert)?].concat())
    }

    /// For a temporary table, which has no grants to stand in for those on its place.
    fn at_own_place(&self, name: &Name, privilege: Privilege) -> Result<Vec<Need>> {
        let Key::Temporary(key) = self.namespace().key(name) else { return Ok(Vec::new()) };
        let location = |table| HiveTable::files_of(&table).ok().map(|files| files.location.clone());
        let found = self.temporary(&key)?.and_then(|entry| location(entry.table));
        Ok(Vec::from_iter(found.map(|location| Need::Place(privilege, location))))
    }

    /// To give a table or a partition this LOCATION.
    fn to_point(&self, name: &Name, text: &str) -> Vec<Need> {
        let location = Location::of_uri(text);
        let relocation = self.stored(name).map(|table| Need::Relocation(table, location.clone()));
        [Need::Place(Select, location)].into_iter().chain(relocation).collect()
    }
}

fn for_groups(statement: &groups::Statement) -> Vec<Need> {
    use groups::Statement as On;
    match statement {
        On::Create { .. } | On::Alter { .. } | On::Drop { .. } => vec![Need::Admin("manage resource groups")],
        On::Show(groups::Show::All) => vec![Need::Admin("list all resource groups. SHOW RESOURCE GROUPS lists yours")],
        // They show only the groups in which the user's work can run.
        On::Show(groups::Show::Own | groups::Show::One(_)) => Vec::new(),
    }
}

/// What these need depends on the grants that they change, so each checks for itself, in its own transaction.
fn for_access(statement: &access::Statement) -> Vec<Need> {
    use access::Statement::*;
    match statement {
        Grant(_) | Revoke(_) | GrantRoles(_) | RevokeRoles(_) | CreateRole { .. } | DropRole { .. } => Vec::new(),
        CreateUser { .. } | AlterUser { .. } | DropUser { .. } | SetOwner { .. } | Show(_) => Vec::new(),
    }
}

fn on(table: &TableName, privileges: &[Privilege]) -> Vec<Need> {
    privileges.iter().map(|privilege| Need::On(*privilege, Object::Table(table.clone()))).collect()
}

/// The other is in the same database.
fn to_swap(first: &TableName, other: &Name) -> Vec<Need> {
    [on(first, RENAME), on(&TableName { database: first.database.clone(), table: other.table.clone() }, RENAME)]
        .concat()
}

fn for_properties<'a>(keys: impl Iterator<Item = &'a String>) -> Vec<Privilege> {
    const FORMATS: [&str; 8] = ["serializ", "delim", "char", "skip.", "text", "json.", "orc.", "parquet."];
    let mut privileges = vec![Alter];
    for key in keys.map(|key| key.to_lowercase()) {
        // The one says how files are split into columns, and the other drops partitions.
        privileges.extend(FORMATS.iter().any(|word| key.contains(word)).then_some(Select));
        privileges.extend((key == "partition_live_number").then_some(Delete));
    }
    privileges.sort_unstable();
    privileges.dedup();
    privileges
}
