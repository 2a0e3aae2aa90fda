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
    /// The PEM file of the authorities that sign its certificate. With none, the system's are used.
    "ldap.ca_file" ca_file: Option<PathBuf> = "",
}

settings! {
    Jwt

    /// The issuer that a token must have.
    "jwt.issuer" issuer: Option<String> = "",
}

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
