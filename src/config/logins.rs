//! The settings of logins with a password or a token.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use toml::Value;

use super::settings;
use super::values::Setting;
use crate::auth::Method;

settings! {
    Auth

    /// The ways to log in: any of password, ldap, kerberos and jwt. With none, anyone can be any user and do anything.
    "auth.methods" methods: Vec<Method> = "",
    /// Whether Skep may listen beyond loopback with no auth.methods.
    "auth.trust_network" trusts_network: bool = false,
    /// Users, and groups as @name, who are admins without being granted the role.
    "auth.admins" admins: Vec<String> = "",
    /// How long a new connection has to log in.
    "auth.login_timeout" login_timeout: Duration = "10s",
    /// The most connections that have not logged in yet.
    "auth.max_pending_logins" max_pending_logins: NonZeroU32 = 1000,
    /// How long the cookie lasts that stands for a login over HTTP.
    "auth.cookie_lifetime" cookie_lifetime: Duration = "24h",
}

settings! {
    Ldap

    /// The directory's ldap:// or ldaps:// URL. Of several, each is tried in turn.
    "ldap.url" urls: Vec<String> = "",
    /// Whether to ask for TLS on an ldap:// connection, and to go no further without it.
    "ldap.start_tls" starts_tls: bool = false,
    /// The PEM file of the authorities that sign its certificate. With none, the system's are used.
    "ldap.ca_file" ca_file: Option<PathBuf> = "",
    /// To bind directly: a user's DN, such as uid={user},ou=people,dc=example,dc=com. Several are parted by colons.
    "ldap.user_dn" user_dns: Patterns = "",
    /// To search and then bind: the DN under which users are.
    "ldap.user_base" user_base: Option<String> = "",
    /// The attribute that holds a user's name. Active Directory's is sAMAccountName.
    "ldap.user_attribute" user_attribute: String = "uid",
    /// The filter of that search, with {user} for what was typed. With none, it is compared to ldap.user_attribute.
    "ldap.user_filter" user_filter: Option<String> = "",
    /// The account that searches. With none, users are looked for anonymously, and each looks for their own groups.
    "ldap.bind_dn" bind_dn: Option<String> = "",
    /// The file that holds that account's password.
    "ldap.bind_password_file" bind_password_file: Option<PathBuf> = "",
    /// The DN under which groups are. With none, a user's groups are those in their memberOf.
    "ldap.group_base" group_base: Option<String> = "",
    /// The filter that finds a user's groups, with {dn} and {user} for the user.
    "ldap.group_filter" group_filter: String = "(|(member={dn})(uniqueMember={dn})(memberUid={user}))",
    /// The attribute that holds a group's name.
    "ldap.group_attribute" group_attribute: String = "cn",
    /// The groups whose members may log in with the directory's password. With none, everyone may.
    "ldap.allowed_groups" allowed_groups: Vec<String> = "",
    /// How long one server has for one login, before the next is tried.
    "ldap.timeout" timeout: Duration = "4s",
    /// How long an answer is relied on: in a cookie, and for the groups of a user who gave the directory no password.
    "ldap.cache_time" cache_time: Duration = "1m",
    /// Whether a right password is accepted for that long without asking again, even if it has been changed.
    "ldap.cache_passwords" caches_passwords: bool = false,
}

settings! {
    Jwt

    /// The issuer that a token must have.
    "jwt.issuer" issuer: Option<String> = "",
    /// The audience that a token must have. Of several, any one will do.
    "jwt.audience" audiences: Vec<String> = "",
    /// The issuer's keys, as the https:// URL or the path of a JWKS.
    "jwt.jwks" jwks: Option<String> = "",
    /// The PEM file of the authorities that sign that URL's certificate. With none, the system's are used.
    "jwt.ca_file" ca_file: Option<PathBuf> = "",
    /// In place of a JWKS: the PEM file of the issuer's public key.
    "jwt.key_file" key_file: Option<PathBuf> = "",
    /// In place of a JWKS: the file of a secret of at least 32 bytes, which the issuer shares.
    "jwt.secret_file" secret_file: Option<PathBuf> = "",
    /// How long keys are used before they are read again.
    "jwt.key_lifetime" key_lifetime: Duration = "5m",
    /// The claim that holds the user's name.
    "jwt.user_claim" user_claim: String = "sub",
    /// The claim that lists the user's groups, or "" for none. A dot leads into an object.
    "jwt.groups_claim" groups_claim: Option<String> = "groups",
}

/// A list of DNs, which have commas of their own.
#[derive(Debug)]
pub struct Patterns(pub Vec<String>);

impl Auth {
    pub fn is_on(&self) -> bool {
        !self.methods.is_empty()
    }

    pub fn has(&self, method: Method) -> bool {
        self.methods.contains(&method)
    }
}

impl Setting for Method {
    fn read(value: &Value) -> Result<Self, String> {
        let name = String::read(value)?;
        let found = Self::ALL.into_iter().find(|method| method.name().eq_ignore_ascii_case(&name));
        found.ok_or_else(|| "each must be password, ldap, kerberos or jwt".into())
    }
}

impl Setting for Patterns {
    fn read(value: &Value) -> Result<Self, String> {
        let Some(text) = value.as_str() else { return Vec::read(value).map(Self) };
        Ok(Self(text.split(':').map(str::trim).filter(|pattern| !pattern.is_empty()).map(String::from).collect()))
    }
}
