//! CREATE and DROP ROLE, and GRANT and REVOKE of roles.

use itertools::Itertools;
use skep_dialect::access::Roles;
use skep_metastore::rights::{ADMIN, Membership, PUBLIC, Principal, Rights, members_of};
use skep_metastore::{Snapshot, Transaction};

use super::{check_principals, no_such_role};
use crate::error::{Error, Result};
use crate::run::Run;

/// Hive gives these a meaning of their own.
const RESERVED: [&str; 3] = ["all", "default", "none"];

impl Run {
    pub(super) async fn create_role(&self, name: &str, if_not_exists: bool) -> Result<()> {
        let mut transaction = self.admins_transaction("create a role").await?;
        if RESERVED.contains(&name) {
            return Err(Error::Invalid(format!("A role cannot be called {name}")));
        }
        if transaction.roles().await?.contains(name) {
            return if if_not_exists { Ok(()) } else { Err(Error::AlreadyExists(format!("Role {name}"))) };
        }
        transaction.create_role(name).await?;
        Ok(transaction.commit().await?)
    }

    pub(super) async fn drop_role(&self, name: &str, if_exists: bool) -> Result<()> {
        let mut transaction = self.admins_transaction("drop a role").await?;
        if [ADMIN, PUBLIC].contains(&name) {
            return Err(Error::Invalid(format!("The role {name} is built in, and cannot be dropped")));
        }
        if !transaction.roles().await?.contains(name) {
            return if if_exists { Ok(()) } else { Err(no_such_role(name)) };
        }
        transaction.drop_role(name).await?;
        self.require_an_admin(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    pub(super) async fn grant_roles(&self, statement: Roles) -> Result<()> {
        let (mut transaction, mut all) = self.transaction_on_roles(&statement).await?;
        for (role, principal) in statement.roles.iter().cartesian_product(&statement.principals) {
            let is_cycle = matches!(principal, Principal::Role(other)
                if other == role || members_of(other, &all).contains(&Principal::Role(role.clone())));
            if is_cycle {
                return Err(Error::Invalid(format!("Granting {role} to {principal} would make it a member of itself")));
            }
            let membership = Membership::new(role, principal.clone(), &self.context.user, statement.option);
            transaction.put_membership(&membership).await?;
            all.push(membership);
        }
        if members_of(ADMIN, &all).contains(&Principal::public()) {
            return Err(Error::Invalid("That would make everyone an admin, since everyone has the role public".into()));
        }
        Ok(transaction.commit().await?)
    }

    pub(super) async fn revoke_roles(&self, statement: Roles) -> Result<()> {
        let (mut transaction, all) = self.transaction_on_roles(&statement).await?;
        let mut warnings = Vec::new();
        for (role, principal) in statement.roles.iter().cartesian_product(&statement.principals) {
            let Some(old) = all.iter().find(|one| one.role == *role && one.principal == *principal) else {
                warnings.push(format!("{principal} was not granted the role {role}"));
                continue;
            };
            transaction.remove_membership(role, principal).await?;
            if statement.option {
                transaction.put_membership(&Membership { has_option: false, ..old.clone() }).await?;
            }
        }
        self.require_an_admin(&mut transaction).await?;

        let left = transaction.memberships().await?;
        let what = if statement.option { "the admin option for " } else { "" };
        for principal in &statement.principals {
            let held = transaction.rights_of(&self.engine.policy, principal).await?;
            let ways = left.iter().filter(|one| {
                statement.roles.contains(&one.role)
                    && held.principals().contains(&one.principal)
                    && (one.has_option || !statement.option)
            });
            warnings.extend(
                ways.map(|one| format!("{principal} still has {what}the role {}, through {}", one.role, one.principal)),
            );
            let is_named = held.principals().iter().any(|one| self.engine.policy.names_as_admin(one));
            if is_named && statement.roles.iter().any(|role| role == ADMIN) {
                warnings.push(format!("{principal} is still an admin, through the setting auth.admins"));
            }
        }
        self.commit_and_warn(transaction, warnings).await
    }

    /// Begins once the statement is found to be valid and allowed. Also gives the members of every role.
    async fn transaction_on_roles(&self, statement: &Roles) -> Result<(Transaction, Vec<Membership>)> {
        let mut transaction = self.final_transaction().await?;
        let caller = self.user_rights(&mut transaction).await?;
        let (known, all) = (transaction.roles().await?, transaction.memberships().await?);
        for role in &statement.roles {
            require_admin_option(&caller, role, &all)?;
            if role == PUBLIC {
                return Err(Error::Invalid("Everyone has the role public, which cannot be granted or revoked".into()));
            } else if !known.contains(role) {
                return Err(no_such_role(role));
            }
        }
        check_principals(&mut transaction, &statement.principals, statement.roles.len()).await?;
        Ok((transaction, all))
    }

    /// After a change, and before its commit.
    pub(super) async fn require_an_admin(&self, transaction: &mut Snapshot) -> Result<()> {
        let policy = &self.engine.policy;
        if !policy.is_enforced || !policy.admins.is_empty() {
            return Ok(());
        }
        // A group counts only if the caller is in it, as nothing tells whether anyone else still is.
        let caller = self.user_rights(transaction).await?;
        let all = transaction.memberships().await?;
        if caller.is_admin() || members_of(ADMIN, &all).iter().any(|one| matches!(one, Principal::User(_))) {
            return Ok(());
        }
        Err(Error::Invalid("That would leave no user with the role admin. Grant it to another user first".into()))
    }
}

pub fn require_admin_option(caller: &Rights, role: &str, all: &[Membership]) -> Result<()> {
    let gives_it =
        |one: &Membership| one.role == role && one.has_option && caller.principals().contains(&one.principal);
    if caller.is_admin() || all.iter().any(gives_it) {
        return Ok(());
    }
    Err(Error::Denied(format!("{} lacks the admin option for the role {role}", caller.user())))
}
