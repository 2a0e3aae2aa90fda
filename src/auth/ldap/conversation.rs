//! The binds and searches by which one server answers one question.

use std::collections::BTreeSet;

use ldap3::{LdapError, LdapResult, Scope, SearchEntry, SearchResult, dn_escape, ldap_escape};

use super::{Person, Question, fold};
use crate::config::Ldap;

const MEMBER_OF: &str = "memberOf";

// Result codes, from RFC 4511.
const CONSTRAINT_VIOLATION: u32 = 19;
const NO_SUCH_OBJECT: u32 = 32;
const INVALID_DN_SYNTAX: u32 = 34;
const INAPPROPRIATE_AUTHENTICATION: u32 = 48;
const INVALID_CREDENTIALS: u32 = 49;
const INSUFFICIENT_ACCESS_RIGHTS: u32 = 50;
const UNWILLING_TO_PERFORM: u32 = 53;

/// How servers refuse a user who is unknown, locked or disabled, or who has the wrong password.
const REFUSALS: [u32; 7] = [
    CONSTRAINT_VIOLATION,
    NO_SUCH_OBJECT,
    INVALID_DN_SYNTAX,
    INAPPROPRIATE_AUTHENTICATION,
    INVALID_CREDENTIALS,
    INSUFFICIENT_ACCESS_RIGHTS,
    UNWILLING_TO_PERFORM,
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Ldap(#[from] LdapError),
    #[error("it refused {0}: {1}")]
    Setting(&'static str, LdapResult),
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Conversation<'a> {
    pub ldap: ldap3::Ldap,
    pub settings: &'a Ldap,
    pub bind_password: &'a str,
}

impl Conversation<'_> {
    pub async fn answer(mut self, question: Question<'_>) -> Result<Option<Person>> {
        let (Question::LogIn { name, .. } | Question::LookUp { name }) = question;
        let entry = match &self.settings.user_base {
            Some(base) => self.find_by_search(base, name, question).await?,
            None => self.find_by_pattern(name, question).await?,
        };
        let mut person = None;
        if let Some(entry) = entry
            && let Some(name) = self.name_of(&entry, name)
        {
            person = Some(Person { groups: self.groups_of(&entry, &name).await?, name });
        }
        let _ = self.ldap.unbind().await;
        Ok(person)
    }

    async fn find_by_search(&mut self, base: &str, name: &str, question: Question<'_>) -> Result<Option<SearchEntry>> {
        let Ldap { user_attribute, user_filter, .. } = self.settings;
        let filter = user_filter.clone().unwrap_or_else(|| format!("({user_attribute}={{user}})"));
        let filter = filter.replace("{user}", &ldap_escape(name));
        self.bind_as_service().await?;
        let found = self.ldap.search(base, Scope::Subtree, &filter, [user_attribute, MEMBER_OF]).await?;
        // A name that fits several entries is nobody's.
        let Ok([entry]) = <[_; 1]>::try_from(entries(found, "the search under ldap.user_base")?) else {
            return Ok(None);
        };
        // The password is not tried for a mere look-alike, or each of those would bring a new allowance of guesses.
        if !name.is_ascii() && !self.names_of(&entry).any(|own| own == name) {
            return Ok(None);
        }
        Ok(match question {
            Question::LogIn { password, .. } => self.has_password(&entry.dn, password).await?.then_some(entry),
            Question::LookUp { .. } => Some(entry),
        })
    }

    async fn find_by_pattern(&mut self, name: &str, question: Question<'_>) -> Result<Option<SearchEntry>> {
        for pattern in &self.settings.user_dns.0 {
            let dn = pattern.replace("{user}", &dn_escape(name));
            let entry = match question {
                Question::LogIn { password, .. } if self.has_password(&dn, password).await? => {
                    // A user may have no right to read their own entry.
                    let bare = || SearchEntry { dn: dn.clone(), attrs: [].into(), bin_attrs: [].into() };
                    Some(self.read(&dn).await?.unwrap_or_else(bare))
                }
                Question::LogIn { .. } => None,
                Question::LookUp { .. } => {
                    self.bind_as_service().await?;
                    self.read(&dn).await?
                }
            };
            if entry.is_some() {
                return Ok(entry);
            }
        }
        Ok(None)
    }

    /// The name comes from the entry, since a directory takes `ｒｏｏｔ` and much else for `root`.
    fn name_of(&self, entry: &SearchEntry, typed: &str) -> Option<String> {
        let names: Vec<_> = self.names_of(entry).collect();
        match (&names[..], &self.settings.user_base) {
            ([only], Some(_)) => Some(only.clone()),
            // The bind has shown that the DN holds this name, and in ASCII it has one folded spelling.
            (_, None) if typed.is_ascii() => Some(typed.to_owned()),
            _ => names.into_iter().find(|name| name == typed),
        }
    }

    fn names_of<'a>(&'a self, entry: &'a SearchEntry) -> impl Iterator<Item = String> {
        values(entry, &self.settings.user_attribute).map(|name| fold(name))
    }

    async fn groups_of(&mut self, entry: &SearchEntry, name: &str) -> Result<BTreeSet<String>> {
        let Ldap { group_base: Some(base), group_filter, group_attribute, .. } = self.settings else {
            return Ok(values(entry, MEMBER_OF).filter_map(|dn| first_value(dn)).map(|name| fold(&name)).collect());
        };
        // In one pass, as either value may hold the other's placeholder.
        let parts: Vec<_> = group_filter.split("{dn}").map(|part| part.replace("{user}", &ldap_escape(name))).collect();
        let filter = parts.join(&ldap_escape(&entry.dn));
        let found = self.ldap.search(base, Scope::Subtree, &filter, [group_attribute]).await?;
        let groups = entries(found, "the search under ldap.group_base")?;
        Ok(groups.iter().flat_map(|group| values(group, group_attribute)).map(|name| fold(name)).collect())
    }

    /// If so, it goes on as the service account, or with none as this user.
    async fn has_password(&mut self, dn: &str, password: &str) -> Result<bool> {
        let outcome = self.ldap.simple_bind(dn, password).await?;
        if REFUSALS.contains(&outcome.rc) {
            return Ok(false);
        }
        outcome.success()?;
        self.bind_as_service().await?;
        Ok(true)
    }

    async fn bind_as_service(&mut self) -> Result<()> {
        let Some(dn) = &self.settings.bind_dn else { return Ok(()) };
        let outcome = self.ldap.simple_bind(dn, self.bind_password).await?;
        if outcome.rc == 0 { Ok(()) } else { Err(Error::Setting("ldap.bind_dn or its password", outcome)) }
    }

    async fn read(&mut self, dn: &str) -> Result<Option<SearchEntry>> {
        let attributes = [&self.settings.user_attribute, MEMBER_OF];
        let found = self.ldap.search(dn, Scope::Base, "(objectClass=*)", attributes).await?;
        if [NO_SUCH_OBJECT, INVALID_DN_SYNTAX, INSUFFICIENT_ACCESS_RIGHTS].contains(&found.1.rc) {
            return Ok(None);
        }
        Ok(entries(found, "to read an entry of ldap.user_dn")?.pop())
    }
}

fn entries(SearchResult(found, outcome): SearchResult, step: &'static str) -> Result<Vec<SearchEntry>> {
    if outcome.rc != 0 {
        return Err(Error::Setting(step, outcome));
    }
    Ok(found.into_iter().map(SearchEntry::construct).collect())
}

fn values<'a>(entry: &'a SearchEntry, attribute: &'a str) -> impl Iterator<Item = &'a String> {
    entry.attrs.iter().filter(|(name, _)| name.eq_ignore_ascii_case(attribute)).flat_map(|(_, values)| values)
}

/// `Sales, East` of `cn=Sales\, East,ou=groups`. An escape is a character, or a byte as two hex digits.
fn first_value(dn: &str) -> Option<String> {
    let (mut rest, mut value) = (dn.split_once('=')?.1.as_bytes(), Vec::new());
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    loop {
        let byte;
        (byte, rest) = match rest {
            [] | [b',' | b'+', ..] => return String::from_utf8(value).ok(),
            [b'\\', high, low, rest @ ..] if high.is_ascii_hexdigit() => (digit(high)? << 4 | digit(low)?, rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
        };
        value.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_named_by_the_first_value_of_its_dn() {
        for (dn, name) in [
            ("cn=analysts,ou=groups", Some("analysts")),
            (r"CN=admins\, retired,OU=groups", Some("admins, retired")),
            (r"cn=caf\C3\A9\2C bar+ou=x,ou=groups", Some("café, bar")),
            ("analysts", None),
        ] {
            assert_eq!(first_value(dn).as_deref(), name);
        }
    }
}
