//! The listings of grants, roles and users, with Hive's columns.

use std::collections::HashMap;

use skep_dialect::access::{Show, Target};
use skep_metastore::Snapshot;
use skep_metastore::rights::{ADMIN, Grant, Membership, Object, Principal, Rights};

use super::roles::require_admin_option;
use super::{check_principals, require_admin};
use crate::error::Result;
use crate::result::{Listing, Row, cell, row};
use crate::run::Run;

const GRANTS: &str = "database table partition column principal_name principal_type privilege grant_option:boolean \
    grant_time:bigint grantor";
const ROLE_GRANTS: &str = "role grant_option:boolean grant_time:bigint grantor";
const PRINCIPALS: &str = "principal_name principal_type grant_option:boolean grantor grantor_type grant_time:bigint";

impl Run {
    pub(super) async fn show_access(&self, show: Show) -> Result<Listing> {
        let snapshot = &mut self.snapshot().await?;
        let caller = self.user_rights(snapshot).await?;
        Ok(match show {
            Show::Grants { principal, target } => {
                let grants = self.grants_in_sight(snapshot, &caller, principal, target).await?;
                Listing::new(GRANTS, grants.iter().map(grant_row))
            }
            Show::Roles => {
                require_admin(&caller, "list all roles. SHOW CURRENT ROLES lists your own")?;
                Listing::of_lines("role", snapshot.roles().await?)
            }
            Show::CurrentRoles => {
                let held = snapshot.rights_of(&self.engine.policy, &Principal::User(caller.user().into())).await?;
                let mut roles = snapshot.roles().await?;
                roles.retain(|role| {
                    held.principals().contains(&Principal::Role(role.clone())) || (role == ADMIN && held.is_admin())
                });
                Listing::of_lines("role", roles)
            }
            Show::RoleGrant(principal) => {
                if !caller.principals().contains(&principal) {
                    require_admin(&caller, "list the roles of others")?;
                }
                check_principals(snapshot, std::slice::from_ref(&principal), 1).await?;
                let granted = snapshot.memberships().await?.into_iter().filter(|one| one.principal == principal);
                Listing::new(ROLE_GRANTS, granted.map(role_row))
            }
            Show::Principals(role) => {
                let all = snapshot.memberships().await?;
                require_admin_option(&caller, &role, &all)?;
                check_principals(snapshot, &[Principal::Role(role.clone())], 1).await?;
                Listing::new(PRINCIPALS, all.into_iter().filter(|one| one.role == role).map(member_row))
            }
            Show::Users => {
                require_admin(&caller, "list the users")?;
                Listing::of_lines("user_name", snapshot.account_names().await?)
            }
        })
    }

    /// A user sees the grants that they hold or have given, and those on what they own.
    async fn grants_in_sight(
        &self,
        snapshot: &mut Snapshot,
        caller: &Rights,
        principal: Option<Principal>,
        target: Option<Target>,
    ) -> Result<Vec<Grant>> {
        let all = match (&target, &principal) {
            (Some(target), _) => snapshot.grants_on(&self.object(target)?).await?,
            (None, Some(principal)) => snapshot.grants_to(principal).await?,
            (None, None) => snapshot.grants().await?,
        };
        let (mut seen, mut owned) = (Vec::new(), HashMap::new());
        for grant in all.into_iter().filter(|grant| principal.as_ref().is_none_or(|one| *one == grant.principal)) {
            let is_party = grant.grantor == caller.user() || caller.principals().contains(&grant.principal);
            if !caller.is_admin() && !is_party && !owned.contains_key(&grant.object) {
                owned.insert(grant.object.clone(), caller.owns(&snapshot.owners(&grant.object).await?));
            }
            if caller.is_admin() || is_party || owned.get(&grant.object) == Some(&true) {
                seen.push(grant);
            }
        }
        Ok(seen)
    }
}

/// Hive has no column for other kinds of object, so they stand where a database would.
fn grant_row(Grant { object, principal, privilege, grantor, has_option, granted }: &Grant) -> Row {
    let (database, table, column) = match object {
        Object::Server => ("server:".into(), "", ""),
        Object::Database(name) | Object::Uri(name) => (name.clone(), "", ""),
        Object::Table(name) => (name.database.clone(), &*name.table, ""),
        Object::Column(name, column) => (name.database.clone(), &*name.table, &**column),
        Object::Resource(name) => (format!("resource:{name}"), "", ""),
        Object::Engine(name) => (format!("engine:{name}"), "", ""),
        Object::ResourceGroup(name) => (format!("resource_group:{name}"), "", ""),
    };
    let mut cells =
        row([&database, table, "", column, principal.name(), &principal.kind().to_uppercase(), privilege.name()]);
    cells.extend([cell(has_option), cell(granted), if_any(grantor)]);
    cells
}

fn role_row(Membership { role, grantor, has_option, granted, .. }: Membership) -> Row {
    vec![cell(role), cell(has_option), cell(granted), if_any(&grantor)]
}

fn member_row(Membership { principal, grantor, has_option, granted, .. }: Membership) -> Row {
    let (kind, grantor) = (principal.kind().to_uppercase(), if_any(&grantor));
    let grantor_kind = grantor.as_ref().and(cell("USER"));
    vec![cell(principal.name()), cell(kind), cell(has_option), grantor, grantor_kind, cell(granted)]
}

fn if_any(grantor: &str) -> Option<String> {
    cell(grantor).filter(|name| !name.is_empty())
}
