//! Users, roles and grants. Each statement checks its caller's rights itself, in the transaction of its change.

mod objects;
mod privileges;
mod roles;
mod show;
mod users;

use skep_dialect::access::Statement;
use skep_metastore::rights::{Principal, Rights, check_group_name, check_user_name};
use skep_metastore::{Snapshot, Transaction};

use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

/// How many grants one statement may name, since the catalog is locked while they are written.
const MAX_GRANTS: usize = 5000;

impl Run {
    pub(super) async fn access_statement(&self, statement: Statement) -> Result<Outcome> {
        match statement {
            Statement::Show(show) => return self.list(self.show_access(show).await?).await,
            Statement::Grant(privileges) => self.grant(privileges).await,
            Statement::Revoke(privileges) => self.revoke(privileges).await,
            Statement::GrantRoles(roles) => self.grant_roles(roles).await,
            Statement::RevokeRoles(roles) => self.revoke_roles(roles).await,
            Statement::CreateRole { name, if_not_exists } => self.create_role(&name, if_not_exists).await,
            Statement::DropRole { name, if_exists } => self.drop_role(&name, if_exists).await,
            Statement::CreateUser { name, if_not_exists, password } => {
                self.create_user(&name, if_not_exists, &password).await
            }
            Statement::AlterUser { name, password } => self.alter_user(&name, &password).await,
            Statement::DropUser { name, if_exists } => self.drop_user(&name, if_exists).await,
            Statement::SetOwner { target, owner } => self.set_owner(&target, owner).await,
        }
        .map(|()| Outcome::default())
    }

    /// `what` follows "only an admin may".
    async fn admins_transaction(&self, what: &str) -> Result<Transaction> {
        let mut transaction = self.final_transaction().await?;
        require_admin(&self.user_rights(&mut transaction).await?, what)?;
        Ok(transaction)
    }

    /// The warnings are logged only once the change has happened.
    async fn commit_and_warn(&self, transaction: Transaction, warnings: Vec<String>) -> Result<()> {
        transaction.commit().await?;
        if !warnings.is_empty() {
            self.operation.log(format!("Warning: {}", some_of(warnings, "\nWarning: ")));
        }
        Ok(())
    }
}

fn require_admin(rights: &Rights, what: &str) -> Result<()> {
    if rights.is_admin() { Ok(()) } else { Err(Error::Denied(format!("only an admin may {what}"))) }
}

/// `each` is how many grants every one of them gets or loses. Users and groups need not be known, as a directory may
/// have them.
async fn check_principals(snapshot: &mut Snapshot, principals: &[Principal], each: usize) -> Result<()> {
    if principals.len().saturating_mul(each) > MAX_GRANTS {
        return Err(Error::Invalid(format!(
            "The statement names more than the limit of {MAX_GRANTS} grants. Split it"
        )));
    }
    let known = snapshot.roles().await?;
    principals.iter().try_for_each(|principal| match principal {
        Principal::User(name) => Ok(check_user_name(name)?),
        Principal::Group(name) => Ok(check_group_name(name)?),
        Principal::Role(name) if known.contains(name) => Ok(()),
        Principal::Role(name) => Err(no_such_role(name)),
    })
}

fn no_such_role(name: &str) -> Error {
    Error::Invalid(format!("Role not found: {name}. CREATE ROLE makes one"))
}

/// The first few, and how many more there are.
fn some_of(mut items: Vec<String>, separator: &str) -> String {
    const SHOWN: usize = 20;
    if let more @ 1.. = items.len().saturating_sub(SHOWN) {
        items.truncate(SHOWN);
        items.push(format!("and {more} more"));
    }
    items.join(separator)
}
