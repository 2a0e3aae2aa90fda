//! CREATE, ALTER and DROP USER.

use skep_dialect::access::Password;
use skep_metastore::rights::PasswordHash;
use skep_metastore::{Snapshot, Transaction};

use super::{require_admin, some_of};
use crate::error::{Error, Result};
use crate::run::Run;

impl Run {
    pub(super) async fn create_user(&self, name: &str, if_not_exists: bool, password: &Password) -> Result<()> {
        let (hash, mut transaction) = self.hash_for(password, Some("create a user")).await?;
        if !transaction.create_account(name, &hash).await? && !if_not_exists {
            return Err(Error::AlreadyExists(format!("User {name}")));
        }
        Ok(transaction.commit().await?)
    }

    pub(super) async fn alter_user(&self, name: &str, password: &Password) -> Result<()> {
        // With a password of its choice, a proxy could be the user from any address and for good.
        let by_proxy = self.context.proxy.as_ref().map(|_| "set a password through a proxy. Log in as its user");
        let for_admins = (name != self.context.user).then_some("set another user's password").or(by_proxy);
        let (hash, mut transaction) = self.hash_for(password, for_admins).await?;
        if !transaction.set_password(name, &hash).await? {
            return Err(no_such_user(name));
        }
        Ok(transaction.commit().await?)
    }

    pub(super) async fn drop_user(&self, name: &str, if_exists: bool) -> Result<()> {
        let mut transaction = self.admins_transaction("drop a user").await?;
        let Some(owned) = transaction.drop_account(name).await? else {
            return if if_exists { Ok(()) } else { Err(no_such_user(name)) };
        };
        self.require_an_admin(&mut transaction).await?;
        let warning = (!owned.is_empty()).then(|| {
            let owned = some_of(owned.iter().map(ToString::to_string).collect(), ", ");
            format!("what {name} owned has no owner until SET OWNER USER gives it one: {owned}")
        });
        self.commit_and_warn(transaction, Vec::from_iter(warning)).await
    }

    /// Hashes a password before the catalog is locked. `for_admins` follows "only an admin may".
    async fn hash_for(&self, password: &Password, for_admins: Option<&str>) -> Result<(PasswordHash, Transaction)> {
        let check_caller = async |snapshot: &mut Snapshot| match for_admins {
            Some(what) => require_admin(&self.user_rights(snapshot).await?, what),
            None => Ok(()),
        };
        check_caller(&mut self.snapshot().await?).await?;
        // The place bounds how many hashes take memory at once.
        let hash = self.admit().await.map(|_place| PasswordHash::new(&password.0))??;
        let mut transaction = self.final_transaction().await?;
        check_caller(&mut transaction).await?;
        Ok((hash, transaction))
    }
}

fn no_such_user(name: &str) -> Error {
    Error::Invalid(format!("User not found: {name}. SHOW USERS lists those whose password Skep keeps"))
}
