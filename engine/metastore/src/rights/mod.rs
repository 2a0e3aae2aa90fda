//! Users, roles and grants, and what follows from them for one user.
//!
//! Nothing here is cached, and nothing here refuses a caller: [`Rights`] answers questions, and those who ask enforce.

mod accounts;
mod grants;
mod held;
mod model;
mod roles;

use std::collections::{BTreeMap, BTreeSet};

pub use accounts::{Account, PasswordHash, check_group_name, check_user_name};
pub(crate) use held::Holdings;
pub use held::Rights;
pub use model::{Grant, Membership, Object, Principal, Privilege};
pub use roles::members_of;

/// The role whose members may do everything.
pub const ADMIN: &str = "admin";
/// The role that everyone has. As an owner it stands for nobody.
pub const PUBLIC: &str = "public";

/// What the server's settings say of rights.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// With no authentication, everyone may do everything.
    pub is_enforced: bool,
    /// Users, and groups as `@name`.
    pub admins: Vec<String>,
    /// The members of each group.
    pub groups: BTreeMap<String, Vec<String>>,
}

impl Policy {
    fn groups_of(&self, user: &str) -> impl Iterator<Item = &String> {
        self.groups.iter().filter(move |(_, members)| members.iter().any(|one| one == user)).map(|(group, _)| group)
    }

    /// `principals` are all that one user is or has.
    pub(crate) fn makes_admin(&self, principals: &BTreeSet<Principal>) -> bool {
        principals.contains(&Principal::Role(ADMIN.into())) || principals.iter().any(|one| self.names_as_admin(one))
    }

    pub fn names_as_admin(&self, principal: &Principal) -> bool {
        self.admins.iter().any(|admin| match (admin.strip_prefix('@'), principal) {
            (Some(group), Principal::Group(name)) => group == name,
            (None, Principal::User(name)) => admin == name,
            _ => false,
        })
    }
}
