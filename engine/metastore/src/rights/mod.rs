//! Users, roles and grants, and what follows from them for one user.

use std::collections::BTreeMap;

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
