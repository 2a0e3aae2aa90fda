//! Who may be given what, and on what.

use std::fmt;

use super::PUBLIC;
use crate::warehouse::now;
use crate::{Error, Result, TableName};

/// The names of users and groups keep their letter case. Those of roles are in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Principal {
    User(String),
    Group(String),
    Role(String),
}

impl Principal {
    pub fn public() -> Self {
        Self::Role(PUBLIC.into())
    }

    pub fn name(&self) -> &str {
        let (Self::User(name) | Self::Group(name) | Self::Role(name)) = self;
        name
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Group(_) => "group",
            Self::Role(_) => "role",
        }
    }

    pub(super) fn key(&self) -> String {
        format!("{}:{}", self.kind(), self.name())
    }

    pub(crate) fn of_key(key: &str) -> Result<Self> {
        match key.split_once(':') {
            Some(("user", name)) => Ok(Self::User(name.into())),
            Some(("group", name)) => Ok(Self::Group(name.into())),
            Some(("role", name)) => Ok(Self::Role(name.into())),
            _ => Err(damaged(key)),
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Object {
    /// Where databases are created. A grant on it covers nothing else.
    Server,
    /// One of an attached catalog is `catalog.database`.
    Database(String),
    /// A table, view or materialized view.
    Table(TableName),
    Column(TableName, String),
    /// A place and all under it, spelt as `skep_store::Place::uri` gives it.
    Uri(String),
    /// In lower case.
    Resource(String),
    /// In lower case.
    Engine(String),
    /// In lower case.
    ResourceGroup(String),
}

impl Object {
    /// What can be granted on it, which is also what ALL stands for.
    pub fn privileges(&self) -> &'static [Privilege] {
        use Privilege::*;
        match self {
            Self::Server => &[Create],
            Self::Database(_) => &[Select, Insert, Update, Delete, Create, Alter, Drop],
            Self::Table(_) => &[Select, Insert, Update, Delete, Alter, Drop],
            Self::Column(..) => &[Select],
            Self::Uri(_) => &[Select, Insert],
            Self::Resource(_) => &[Usage, Alter, Drop],
            Self::Engine(_) | Self::ResourceGroup(_) => &[Usage],
        }
    }

    /// Whether a grant on this is also one on `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Database(database), Self::Table(table) | Self::Column(table, _)) => *database == table.database,
            (Self::Table(outer), Self::Column(table, _)) => outer == table,
            (Self::Uri(outer), Self::Uri(inner)) => inner
                .strip_prefix(outer.as_str())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || outer.ends_with('/')),
            _ => self == other,
        }
    }

    /// Its kind, name, table and column, as they are stored.
    pub(super) fn key(&self) -> [&str; 4] {
        match self {
            Self::Server => ["server", "", "", ""],
            Self::Database(name) => ["database", name, "", ""],
            Self::Table(name) => ["table", &name.database, &name.table, ""],
            Self::Column(name, column) => ["column", &name.database, &name.table, column],
            Self::Uri(uri) => ["uri", uri, "", ""],
            Self::Resource(name) => ["resource", name, "", ""],
            Self::Engine(name) => ["engine", name, "", ""],
            Self::ResourceGroup(name) => ["resource_group", name, "", ""],
        }
    }

    pub(super) fn of_key(kind: &str, name: String, table: String, column: String) -> Result<Self> {
        Ok(match kind {
            "server" => Self::Server,
            "database" => Self::Database(name),
            "table" => Self::Table(TableName { database: name, table }),
            "column" => Self::Column(TableName { database: name, table }, column),
            "uri" => Self::Uri(name),
            "resource" => Self::Resource(name),
            "engine" => Self::Engine(name),
            "resource_group" => Self::ResourceGroup(name),
            _ => return Err(damaged(kind)),
        })
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Server => f.write_str("the server"),
            Self::Database(name) => write!(f, "database {name}"),
            Self::Table(name) => write!(f, "table {name}"),
            Self::Column(table, name) => write!(f, "column {name} of {table}"),
            Self::Uri(uri) => write!(f, "URI '{uri}'"),
            Self::Resource(name) => write!(f, "resource {name}"),
            Self::Engine(name) => write!(f, "engine {name}"),
            Self::ResourceGroup(name) => write!(f, "resource group {name}"),
        }
    }
}

/// ALL is not one: it is granted as each of [`Object::privileges`], so that one of them can be revoked later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    Create,
    Alter,
    Drop,
    Usage,
}

impl Privilege {
    pub const EACH: [Self; 8] =
        [Self::Select, Self::Insert, Self::Update, Self::Delete, Self::Create, Self::Alter, Self::Drop, Self::Usage];

    pub fn name(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Create => "CREATE",
            Self::Alter => "ALTER",
            Self::Drop => "DROP",
            Self::Usage => "USAGE",
        }
    }

    pub(super) fn named(name: &str) -> Result<Self> {
        Self::EACH.into_iter().find(|one| one.name() == name).ok_or_else(|| damaged(name))
    }
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub object: Object,
    pub principal: Principal,
    pub privilege: Privilege,
    /// Empty if no user gave it, or that user has been dropped.
    pub grantor: String,
    /// WITH GRANT OPTION
    pub has_option: bool,
    /// Milliseconds since 1970.
    pub granted: i64,
}

impl Grant {
    pub fn new(privilege: Privilege, object: Object, principal: Principal, grantor: &str, has_option: bool) -> Self {
        Self { object, principal, privilege, grantor: grantor.into(), has_option, granted: now() }
    }
}

/// The grant of a role.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Membership {
    pub role: String,
    pub principal: Principal,
    /// Empty if no user gave it, or that user has been dropped.
    pub grantor: String,
    /// WITH ADMIN OPTION
    pub has_option: bool,
    /// Milliseconds since 1970.
    pub granted: i64,
}

impl Membership {
    pub fn new(role: &str, principal: Principal, grantor: &str, has_option: bool) -> Self {
        Self { role: role.into(), principal, grantor: grantor.into(), has_option, granted: now() }
    }
}

fn damaged(text: &str) -> Error {
    Error::Damaged(serde::de::Error::custom(format!("'{text}' in a grant")))
}
