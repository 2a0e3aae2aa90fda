//! Statements on users, roles and grants.

use std::fmt;

use skep_metastore::rights::{Principal, Privilege};

use crate::Name;

#[derive(Debug)]
pub enum Statement {
    Grant(Privileges),
    Revoke(Privileges),
    GrantRoles(Roles),
    RevokeRoles(Roles),
    CreateRole { name: String, if_not_exists: bool },
    DropRole { name: String, if_exists: bool },
    CreateUser { name: String, if_not_exists: bool, password: Password },
    AlterUser { name: String, password: Password },
    DropUser { name: String, if_exists: bool },
    SetOwner { target: Target, owner: String },
    Show(Show),
}

impl Statement {
    pub fn has_result_set(&self) -> bool {
        matches!(self, Self::Show(_))
    }
}

#[derive(Debug)]
pub enum Show {
    Grants {
        principal: Option<Principal>,
        target: Option<Target>,
    },
    Roles,
    CurrentRoles,
    /// The roles that a principal was granted.
    RoleGrant(Principal),
    /// The members of a role.
    Principals(String),
    Users,
}

#[derive(Debug)]
pub struct Privileges {
    /// Each with its columns, if it names any. `None` for ALL.
    pub privileges: Option<Vec<(Privilege, Vec<String>)>>,
    pub target: Target,
    pub principals: Vec<Principal>,
    /// WITH GRANT OPTION, or GRANT OPTION FOR.
    pub option: bool,
}

#[derive(Debug)]
pub struct Roles {
    pub roles: Vec<String>,
    pub principals: Vec<Principal>,
    /// WITH ADMIN OPTION, or ADMIN OPTION FOR.
    pub option: bool,
}

/// What follows ON.
#[derive(Debug)]
pub enum Target {
    Server,
    Database(String),
    /// Or a view.
    Table(Name),
    Uri(String),
    Resource(String),
    Engine(String),
    ResourceGroup(String),
}

pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Password")
    }
}
