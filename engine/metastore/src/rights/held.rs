//! All that one user holds, by their name, groups and roles.

use std::collections::BTreeSet;

use sqlx::AssertSqlSafe;

use super::grants::{COLUMNS, grant};
use super::{Grant, Object, PUBLIC, Policy, Principal, Privilege};
use crate::{Result, Snapshot};

/// A user's rights as of one snapshot.
///
/// The questions take `owners`: those of the object and of the database that it is in, as far as it has any.
/// [`Snapshot::owners`] looks them up.
#[derive(Debug, Clone)]
pub struct Rights {
    user: String,
    is_admin: bool,
    principals: BTreeSet<Principal>,
    /// Not read for an admin.
    grants: Vec<Grant>,
}

impl Rights {
    /// Those of everyone, when there is no authentication.
    pub fn unlimited(user: &str) -> Self {
        Self { user: user.into(), is_admin: true, principals: BTreeSet::new(), grants: Vec::new() }
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn is_admin(&self) -> bool {
        self.is_admin
    }

    /// The user, their groups, and the roles that any of those have. None, when the policy is not enforced.
    pub fn principals(&self) -> &BTreeSet<Principal> {
        &self.principals
    }

    pub fn is_in_group(&self, group: &str) -> bool {
        self.principals.contains(&Principal::Group(group.into()))
    }

    /// Whether the user is one of the owners, or an admin.
    pub fn owns(&self, owners: &[impl AsRef<str>]) -> bool {
        self.is_admin || owners.iter().any(|owner| owner.as_ref() == self.user && self.user != PUBLIC)
    }

    pub fn has(&self, privilege: Privilege, object: &Object, owners: &[impl AsRef<str>]) -> bool {
        self.owns(owners) || self.grants_for(privilege, object).next().is_some()
    }

    /// Whether the user has the privilege with the grant option.
    pub fn may_grant(&self, privilege: Privilege, object: &Object, owners: &[impl AsRef<str>]) -> bool {
        self.owns(owners) || self.grants_for(privilege, object).any(|grant| grant.has_option)
    }

    /// Whether the user has a privilege on one of a table's columns at least, as `count(*)` needs.
    pub fn has_on_any_part(&self, privilege: Privilege, object: &Object, owners: &[impl AsRef<str>]) -> bool {
        self.has(privilege, object, owners)
            || self.grants.iter().any(|grant| grant.privilege == privilege && object.covers(&grant.object))
    }

    /// Whether the user has any right on the object or on a part of it, and so may know of it. CREATE on a database
    /// shows none of its tables. That the user owns a table in a database is for the caller to find.
    pub fn may_see(&self, object: &Object, owners: &[impl AsRef<str>]) -> bool {
        self.owns(owners)
            || self.grants.iter().any(|grant| {
                object.covers(&grant.object)
                    || (grant.object.covers(object) && object.privileges().contains(&grant.privilege))
            })
    }

    /// An admin needs none, and has none here.
    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    fn grants_for(&self, privilege: Privilege, object: &Object) -> impl Iterator<Item = &Grant> {
        self.grants.iter().filter(move |grant| grant.privilege == privilege && grant.object.covers(object))
    }
}

/// Gives a query the table `held`: a principal, its groups, and the roles that any of those have.
pub(crate) struct Holdings {
    user: String,
    /// What the settings alone tell.
    known: Vec<Principal>,
}

impl Holdings {
    pub fn of(policy: &Policy, principal: &Principal) -> Self {
        let user = if let Principal::User(name) = principal { name } else { PUBLIC };
        let groups = policy.groups_of(user).map(|group| Principal::Group(group.clone()));
        Self { user: user.into(), known: [principal.clone(), Principal::public()].into_iter().chain(groups).collect() }
    }

    pub fn before(&self, query: &str) -> String {
        let values: Vec<_> = (0..self.known.len()).map(|at| format!("(CAST(${} AS TEXT))", at + 2)).collect();
        format!(
            "WITH RECURSIVE known (principal) AS (VALUES {}), held (principal) AS ( \
                 SELECT principal FROM known \
                 UNION SELECT 'group:' || group_name FROM user_groups WHERE user_name = $1 \
                 UNION SELECT 'role:' || role_name FROM role_members JOIN held USING (principal)) {query}",
            values.join(", ")
        )
    }

    /// To be bound in this order.
    pub fn values(&self) -> impl Iterator<Item = String> {
        [self.user.clone()].into_iter().chain(self.known.iter().map(Principal::key))
    }
}

impl Snapshot {
    /// Takes no query when the policy is not enforced, one for an admin, and two for anyone else.
    pub async fn rights(&mut self, policy: &Policy, user: &str) -> Result<Rights> {
        if !policy.is_enforced {
            return Ok(Rights::unlimited(user));
        }
        self.rights_of(policy, &Principal::User(user.into())).await
    }

    /// What a principal holds, or would if the policy were enforced. A group or role owns nothing.
    pub async fn rights_of(&mut self, policy: &Policy, principal: &Principal) -> Result<Rights> {
        let holdings = Holdings::of(policy, principal);
        let query = sqlx::query_scalar(AssertSqlSafe(holdings.before("SELECT principal FROM held")));
        let query = holdings.values().fold(query, |query, value| query.bind(value));
        let keys: Vec<String> = query.fetch_all(self.connection().await?).await?;
        let principals: BTreeSet<_> = keys.iter().map(|key| Principal::of_key(key)).collect::<Result<_>>()?;
        let is_admin = policy.makes_admin(&principals);
        let mut rights = Rights { user: holdings.user.clone(), is_admin, principals, grants: Vec::new() };
        if !is_admin {
            let sql = format!("SELECT {COLUMNS} FROM grants WHERE principal IN (SELECT principal FROM held)");
            let query = sqlx::query_as(AssertSqlSafe(holdings.before(&sql)));
            let rows =
                holdings.values().fold(query, |query, value| query.bind(value)).fetch_all(self.connection().await?);
            rights.grants = rows.await?.into_iter().map(grant).collect::<Result<_>>()?;
        }
        Ok(rights)
    }

    /// The owners of an object in Skep's own catalog, and of the database that it is in.
    pub async fn owners(&mut self, object: &Object) -> Result<Vec<String>> {
        Ok(match object {
            Object::Database(name) => Vec::from_iter(self.database(name).await?.map(|database| database.owner)),
            Object::Table(name) | Object::Column(name, _) => {
                let table = self.table(name).await?.map(|table| table.definition.description);
                table.into_iter().chain(self.database(&name.database).await?).map(|one| one.owner).collect()
            }
            Object::Resource(name) => Vec::from_iter(self.resource(name).await?.and_then(|resource| resource.owner)),
            Object::Server | Object::Uri(_) | Object::Engine(_) | Object::ResourceGroup(_) => Vec::new(),
        })
    }
}
