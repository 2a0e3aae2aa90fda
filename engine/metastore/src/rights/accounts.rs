//! The users who log in with a password that Skep keeps.

use std::fmt;

use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc};
use uuid::Uuid;

use super::{Object, PUBLIC, Principal};
use crate::{Error, Result, Snapshot, Transaction};

const MAX_NAME_LENGTH: usize = 256;
const MAX_PASSWORD_LENGTH: usize = 1024;

#[derive(Debug, Clone)]
pub struct Account {
    pub name: String,
    /// Tells it from an earlier or later one of the same name.
    pub id: String,
    pub password: PasswordHash,
}

/// Making or verifying one takes 19 MiB and tens of milliseconds, so do it outside any snapshot, and off a thread that
/// serves others.
#[derive(Clone, PartialEq, Eq)]
pub struct PasswordHash(String);

impl PasswordHash {
    /// Argon2id, with a random salt.
    pub fn new(password: &str) -> Result<Self> {
        if !(1..=MAX_PASSWORD_LENGTH).contains(&password.len()) || password.contains('\0') {
            // SASL PLAIN ends each field with that character.
            return Err(Error::Refused(format!("A password must have 1 to {MAX_PASSWORD_LENGTH} bytes, and no NUL")));
        }
        let hash = Argon2::default().hash_password(password.as_bytes());
        Ok(Self(hash.map_err(|error| Error::Refused(format!("Cannot hash the password: {error}")))?.to_string()))
    }

    pub fn verify(&self, password: &str) -> bool {
        phc::PasswordHash::new(&self.0)
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
    }

    /// It differs each time that a password is set, so what is signed with it ends with that password.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("PasswordHash")
    }
}

/// For every user, however they log in.
pub fn check_user_name(name: &str) -> Result<()> {
    let fault = if name.eq_ignore_ascii_case(PUBLIC) {
        "No user may be called public, which is the role that everyone has".into()
    } else if !(1..=MAX_NAME_LENGTH).contains(&name.len()) {
        format!("A user's name must have 1 to {MAX_NAME_LENGTH} bytes")
    } else if name.starts_with('@') || name.trim() != name || name.contains(char::is_control) {
        "A user's name cannot begin with @, begin or end with a space, or hold a control character".into()
    } else {
        return Ok(());
    };
    Err(Error::Refused(fault))
}

pub fn check_group_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME_LENGTH).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(Error::Refused(format!("A group's name must have 1 to {MAX_NAME_LENGTH} bytes, and no control character")))
}

impl Snapshot {
    pub async fn account(&mut self, name: &str) -> Result<Option<Account>> {
        let query = sqlx::query_as("SELECT id, password_hash FROM accounts WHERE name = $1").bind(name);
        let row = query.fetch_optional(self.connection().await?).await?;
        Ok(row.map(|(id, hash)| Account { name: name.into(), id, password: PasswordHash(hash) }))
    }

    pub async fn account_names(&mut self) -> Result<Vec<String>> {
        let mut names = sqlx::query_scalar("SELECT name FROM accounts").fetch_all(self.connection().await?).await?;
        names.sort_unstable();
        Ok(names)
    }
}

impl Transaction {
    /// Returns false, and changes nothing, if there is one of that name.
    pub async fn create_account(&mut self, name: &str, password: &PasswordHash) -> Result<bool> {
        check_user_name(name)?;
        if name.contains(':') {
            return Err(Error::Refused("A user's name cannot hold a colon, at which an HTTP login ends it".into()));
        }
        let query =
            sqlx::query("INSERT INTO accounts (name, id, password_hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let query = query.bind(name).bind(Uuid::new_v4().simple().to_string()).bind(&password.0);
        Ok(query.execute(self.connection().await?).await?.rows_affected() > 0)
    }

    /// Returns whether there is such an account.
    pub async fn set_password(&mut self, name: &str, password: &PasswordHash) -> Result<bool> {
        let query = sqlx::query("UPDATE accounts SET password_hash = $2 WHERE name = $1");
        Ok(query.bind(name).bind(&password.0).execute(self.connection().await?).await?.rows_affected() > 0)
    }

    /// Removes an account, and all that a later user of its name would inherit. Returns what the user owned, which
    /// now has no owner, or `None` if there is no such account.
    pub async fn drop_account(&mut self, name: &str) -> Result<Option<Vec<Object>>> {
        if self.account(name).await?.is_none() {
            return Ok(None);
        }
        self.execute(sqlx::query("DELETE FROM accounts WHERE name = $1").bind(name)).await?;
        self.execute(sqlx::query("DELETE FROM user_groups WHERE user_name = $1").bind(name)).await?;
        self.remove_grants_to(&Principal::User(name.into())).await?;
        self.forget_grantor(name).await?;
        self.disown_jobs(name).await?;
        self.disown(name).await.map(Some)
    }

    /// No other user is made the owner, since a view would then be read with that user's rights.
    async fn disown(&mut self, user: &str) -> Result<Vec<Object>> {
        let mut owned = Vec::new();
        for name in self.database_names().await? {
            let mut database = self.require_database(&name).await?;
            if database.owner == user {
                database.owner = PUBLIC.into();
                self.put_database(&name, &database).await?;
                owned.push(Object::Database(name.clone()));
            }
            for mut table in self.tables(&name).await? {
                if table.definition.description.owner == user {
                    table.definition.description.owner = PUBLIC.into();
                    self.write_table(&table).await?;
                    owned.push(Object::Table(table.name));
                }
            }
        }
        for (name, mut resource) in self.resources().await? {
            if resource.owner.take_if(|owner| owner == user).is_some() {
                self.put_resource(&name, &resource).await?;
                owned.push(Object::Resource(name));
            }
        }
        Ok(owned)
    }
}
