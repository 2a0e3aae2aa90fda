//! An LDAP directory, which checks passwords and knows groups. Each question takes a connection of its own, since a
//! bind changes who a connection is.

mod conversation;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ldap3::{LdapConnAsync, LdapConnSettings};
use tokio::sync::Semaphore;
use url::Url;

use self::conversation::Conversation;
use super::memory::Memory;
use super::{Refusal, secret, trust};
use crate::config::{Config, Ldap};

const MAX_CONNECTIONS: usize = 32;

pub struct Directory {
    config: Arc<Config>,
    urls: Vec<Url>,
    /// The one that answered last, so that a dead server does not cost every login its timeout.
    preferred: AtomicUsize,
    connecting: LdapConnSettings,
    bind_password: String,
    connections: Semaphore,
    /// By name and password.
    logins: Memory<Person>,
    /// By name.
    groups: Memory<BTreeSet<String>>,
}

#[derive(Clone)]
pub struct Person {
    /// The same, however it was typed.
    pub name: String,
    pub groups: BTreeSet<String>,
}

#[derive(Clone, Copy)]
enum Question<'a> {
    LogIn { name: &'a str, password: &'a str },
    LookUp { name: &'a str },
}

/// A directory ignores case and extra spaces. This is the one spelling that Skep keeps.
pub fn fold(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl Directory {
    pub fn new(config: &Arc<Config>) -> Result<Self, String> {
        let settings = &config.ldap;
        check(settings)?;
        let urls = settings.urls.iter().map(|url| parse_url(url)).collect::<Result<Vec<_>, _>>()?;
        let is_clear = |url: &&Url| url.scheme() == "ldap" && !settings.starts_tls;
        if settings.ca_file.is_some() && urls.iter().all(|url| is_clear(&url)) {
            return Err("the setting ldap.ca_file needs an ldaps:// URL or ldap.start_tls".into());
        }
        for url in urls.iter().filter(is_clear).filter(|url| !trust::is_loopback(url)) {
            tracing::warn!("Passwords go to {url} in the clear. Use ldaps:// or set ldap.start_tls");
        }
        let tls = trust::tls_client(settings.ca_file.as_deref()).map_err(|cause| format!("ldap.ca_file: {cause}"))?;
        let bind_password = settings.bind_password_file.as_deref().map(secret::read_file).transpose();
        Ok(Self {
            config: Arc::clone(config),
            urls,
            preferred: AtomicUsize::new(0),
            connecting: LdapConnSettings::new().set_config(Arc::new(tls)).set_starttls(settings.starts_tls),
            bind_password: bind_password
                .map_err(|cause| format!("ldap.bind_password_file: {cause}"))?
                .unwrap_or_default(),
            connections: Semaphore::new(MAX_CONNECTIONS),
            logins: Memory::new(settings.cache_time),
            groups: Memory::new(settings.cache_time),
        })
    }

    pub async fn log_in(&self, name: &str, password: &[u8]) -> Result<Person, Refusal> {
        // A bind with no password is an anonymous one, which many servers let succeed.
        let password = str::from_utf8(password).ok().filter(|password| !password.is_empty());
        let password = password.ok_or_else(|| Refusal::denied("The password is empty, or is not UTF-8"))?;
        let name = fold(name);
        let credentials = [name.as_bytes(), password.as_bytes()];
        if let Some(person) = self.logins.recall(&credentials) {
            return Ok(person);
        }
        let person = self.ask(Question::LogIn { name: &name, password }).await?;
        let person = person.ok_or_else(|| Refusal::denied("The directory refused the name or the password"))?;
        self.groups.keep(&[person.name.as_bytes()], person.groups.clone());
        let Ldap { allowed_groups, caches_passwords, .. } = &self.config.ldap;
        if !allowed_groups.is_empty() && !allowed_groups.iter().any(|group| person.groups.contains(&fold(group))) {
            return Err(Refusal::denied("The user is in none of ldap.allowed_groups"));
        }
        if *caches_passwords {
            self.logins.keep(&credentials, person.clone());
        }
        Ok(person)
    }

    /// Someone whom the directory does not know by this name has none.
    pub async fn groups_of(&self, user: &str) -> Result<BTreeSet<String>, Refusal> {
        let name = fold(user);
        if let Some(groups) = self.groups.recall(&[name.as_bytes()]) {
            return Ok(groups);
        }
        let person = self.ask(Question::LookUp { name: &name }).await?;
        let groups = person.filter(|person| person.name == name).map(|person| person.groups).unwrap_or_default();
        self.groups.keep(&[name.as_bytes()], groups.clone());
        Ok(groups)
    }

    async fn ask(&self, question: Question<'_>) -> Result<Option<Person>, Refusal> {
        let _connection = self.connections.acquire().await;
        let first = self.preferred.load(Ordering::Relaxed);
        for (index, url) in self.urls.iter().enumerate().cycle().skip(first).take(self.urls.len()) {
            match tokio::time::timeout(self.config.ldap.timeout, self.ask_server(url, question)).await {
                Ok(Ok(answer)) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(answer);
                }
                Ok(Err(error)) => tracing::warn!("Cannot use the directory at {url}: {error}"),
                Err(_) => tracing::warn!("The directory at {url} did not answer within ldap.timeout"),
            }
            // The login's own deadline may end this loop, and the next login should not start with the same server.
            self.preferred.store((index + 1) % self.urls.len(), Ordering::Relaxed);
        }
        Err(Refusal::Unavailable("The directory is unavailable. The server's log has the cause".into()))
    }

    async fn ask_server(&self, url: &Url, question: Question<'_>) -> conversation::Result<Option<Person>> {
        let (connection, ldap) = LdapConnAsync::from_url_with_settings(self.connecting.clone(), url).await?;
        let conversation = Conversation { ldap, settings: &self.config.ldap, bind_password: &self.bind_password };
        let driving = async {
            // The conversation learns of a failure from its own next step.
            let _ = connection.drive().await;
            std::future::pending().await
        };
        tokio::select! {
            answer = conversation.answer(question) => answer,
            never = driving => never,
        }
    }
}

fn check(settings: &Ldap) -> Result<(), &'static str> {
    let is_filter = |filter: &str| ldap3::parse_filter(filter).is_ok();
    let Ldap { user_filter, group_filter, .. } = settings;
    Err(if settings.urls.is_empty() {
        "the login method ldap needs the setting ldap.url"
    } else if settings.user_dns.0.is_empty() == settings.user_base.is_none() {
        "give one of the settings ldap.user_dn, to bind directly, and ldap.user_base, to search first"
    } else if !settings.user_dns.0.iter().all(|pattern| pattern.contains("{user}")) {
        "each pattern in the setting ldap.user_dn must have {user}, as in uid={user},ou=people,dc=example,dc=com"
    } else if settings.bind_dn.is_some() != settings.bind_password_file.is_some() {
        "the settings ldap.bind_dn and ldap.bind_password_file go together"
    } else if !user_filter.iter().all(|filter| is_filter(filter) && filter.contains("{user}")) {
        "the setting ldap.user_filter must be a filter with {user}, such as (uid={user})"
    } else if user_filter.is_some() && settings.user_base.is_none() {
        "the setting ldap.user_filter needs ldap.user_base"
    } else if !is_filter(&format!("({}=x)", settings.user_attribute)) {
        "the setting ldap.user_attribute must be an attribute's name, such as uid"
    } else if !is_filter(group_filter) || !["{user}", "{dn}"].iter().any(|gap| group_filter.contains(gap)) {
        "the setting ldap.group_filter must be a filter with {dn} or {user}, such as (member={dn})"
    } else {
        return Ok(());
    })
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| {
        matches!((url.scheme(), url.path()), ("ldap" | "ldaps", "" | "/")) && url.has_host() && !text.contains('@')
    };
    Url::parse(text).ok().filter(is_plain).ok_or("each ldap.url must be ldap://HOST[:PORT] or ldaps://HOST[:PORT]")
}
