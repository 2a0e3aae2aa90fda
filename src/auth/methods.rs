//! The methods that the settings turn on, and the rules by which they share one set of names.
//!
//! A name is one user, however it was proved. The directory has no say about a name that has a local account.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use skep_metastore::Metastore;
use skep_metastore::rights::{Account, check_user_name};

use super::jwt::Tokens;
use super::ldap::Directory;
use super::passwords::Passwords;
use super::{Login, Method, Refusal};
use crate::config::Config;

type Result<T> = std::result::Result<T, Refusal>;
type Groups = BTreeSet<String>;

const MAX_GROUPS: usize = 4096;
const MAX_GROUP_NAME_LENGTH: usize = 1024;

pub struct Methods {
    config: Arc<Config>,
    metastore: Metastore,
    passwords: Option<Passwords>,
    /// Without the method `ldap` it still gives groups, as it does beside Kerberos in Hadoop.
    directory: Option<Directory>,
    tokens: Option<Tokens>,
}

impl Methods {
    pub async fn open(config: &Arc<Config>) -> std::result::Result<Self, String> {
        let passwords = config.auth.has(Method::Password).then(Passwords::new);
        let has_directory = config.auth.has(Method::Ldap) || !config.ldap.urls.is_empty();
        Ok(Self {
            config: Arc::clone(config),
            metastore: Metastore::open(&config.metastore()).await.map_err(|error| error.to_string())?,
            passwords: passwords.transpose().map_err(|error| error.to_string())?,
            directory: has_directory.then(|| Directory::new(config)).transpose()?,
            tokens: if config.auth.has(Method::Jwt) { Some(Tokens::open(config).await?) } else { None },
        })
    }

    pub fn take_passwords(&self) -> bool {
        self.config.auth.has(Method::Password) || self.config.auth.has(Method::Ldap)
    }

    pub async fn by_password(&self, user: &str, password: &[u8]) -> Result<Login> {
        // Spaces around a name mean nothing to a directory.
        check_name(if self.config.auth.has(Method::Ldap) { user.trim_matches(' ') } else { user })?;
        if let (Some(passwords), Some(account)) = (&self.passwords, self.account(user).await?) {
            if !passwords.verify(&account.password, password).await {
                return Err(Refusal::denied("Wrong password"));
            }
            self.record(user, Groups::new(), Groups::new()).await?;
            let (fingerprint, login) = (Some(fingerprint(&account)), self.login(account.name, Method::Password));
            return Ok(Login { account: Some(account.id), fingerprint, ..login });
        }
        let outcome = self.by_directory(user, password).await;
        if let (Err(Refusal::Denied(_)), Some(passwords)) = (&outcome, &self.passwords) {
            passwords.pretend(password).await;
        }
        outcome
    }

    async fn by_directory(&self, user: &str, password: &[u8]) -> Result<Login> {
        let directory = self.directory.as_ref().filter(|_| self.config.auth.has(Method::Ldap));
        let person = directory.ok_or_else(|| Refusal::denied("No such user"))?.log_in(user, password).await?;
        check_name(&person.name)?;
        if self.account(&person.name).await?.is_some() {
            return Err(Refusal::denied("The directory's user has the name of a local account"));
        }
        self.record(&person.name, person.groups, Groups::new()).await?;
        // Nothing tells Skep of a change in the directory, so the client must soon show its password again.
        Ok(self.login(person.name, Method::Ldap).until(SystemTime::now() + self.config.ldap.cache_time))
    }

    pub async fn by_token(&self, token: &str) -> Result<Login> {
        let token = self.tokens.as_ref().ok_or_else(|| self.not_accepted("tokens"))?.verify(token).await?;
        Ok(self.vouched_for(token.user, Method::Jwt, token.groups).await?.until(token.expires))
    }

    pub async fn by_ticket(&self, user: String) -> Result<Login> {
        if !self.config.auth.has(Method::Kerberos) {
            return Err(self.not_accepted("Kerberos tickets"));
        }
        self.vouched_for(user, Method::Kerberos, Groups::new()).await
    }

    pub fn not_accepted(&self, credentials: &str) -> Refusal {
        let methods: Vec<_> = self.config.auth.methods.iter().map(|method| method.name()).collect();
        Refusal::Denied(format!("This server takes no {credentials}. Log in with {}", methods.join(" or ")))
    }

    /// Whether what a cookie says is still so.
    pub async fn still_holds(&self, login: &Login) -> bool {
        self.config.auth.has(login.method)
            && match login.method {
                Method::Password | Method::Ldap => {
                    self.account(&login.user).await.is_ok_and(|now| now.as_ref().map(fingerprint) == login.fingerprint)
                }
                Method::Kerberos | Method::Jwt => true,
            }
    }

    pub async fn look_up_groups(&self, user: &str) -> Result<()> {
        check_name(user)?;
        self.record_from(Method::Ldap, user, self.directory_groups(user).await?).await
    }

    async fn vouched_for(&self, user: String, method: Method, token_groups: Groups) -> Result<Login> {
        check_name(&user)?;
        self.record(&user, self.directory_groups(&user).await?, token_groups).await?;
        Ok(self.login(user, method))
    }

    fn login(&self, user: String, method: Method) -> Login {
        let expires = SystemTime::now() + self.config.auth.cookie_lifetime;
        Login { user, method, account: None, expires, fingerprint: None }
    }

    /// Accounts count only with the method `password`.
    async fn account(&self, user: &str) -> Result<Option<Account>> {
        if self.passwords.is_none() {
            return Ok(None);
        }
        Ok(self.metastore.snapshot().await?.account(user).await?)
    }

    async fn directory_groups(&self, user: &str) -> Result<Groups> {
        match &self.directory {
            Some(directory) if self.account(user).await?.is_none() => directory.groups_of(user).await,
            _ => Ok(Groups::new()),
        }
    }

    /// A login replaces both, or a user could keep a group for ever by logging in another way.
    async fn record(&self, user: &str, from_directory: Groups, from_token: Groups) -> Result<()> {
        self.record_from(Method::Ldap, user, from_directory).await?;
        self.record_from(Method::Jwt, user, from_token).await
    }

    async fn record_from(&self, source: Method, user: &str, groups: Groups) -> Result<()> {
        let is_usable = |name: &String| name.len() <= MAX_GROUP_NAME_LENGTH && !name.contains(char::is_control);
        let groups: Vec<_> = groups.into_iter().filter(is_usable).take(MAX_GROUPS).collect();
        let recorded = self.metastore.snapshot().await?.recorded_groups(user, source.name()).await?;
        if !recorded.iter().eq(&groups) {
            let mut transaction = self.metastore.transaction().await?;
            transaction.record_groups(user, source.name(), &groups).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}

fn check_name(user: &str) -> Result<()> {
    check_user_name(user).map_err(Refusal::denied)
}

/// It changes with the password. It covers the salt, so it is no help in guessing one.
fn fingerprint(account: &Account) -> u64 {
    let digest = Sha256::digest(account.password.as_str());
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}
