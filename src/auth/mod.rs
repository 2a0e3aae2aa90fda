//! Tells who a client is from its credentials, whichever transport brought them.

use std::net::IpAddr;
use std::sync::Arc;

use crate::audit::Audit;
use crate::config::Config;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Password,
    Ldap,
    Kerberos,
    Jwt,
}

impl Method {
    pub const ALL: [Self; 4] = [Self::Password, Self::Ldap, Self::Kerberos, Self::Jwt];

    pub fn name(self) -> &'static str {
        match self {
            Self::Password => "password",
            Self::Ldap => "ldap",
            Self::Kerberos => "kerberos",
            Self::Jwt => "jwt",
        }
    }
}

pub enum Credentials<'a> {
    /// From SASL PLAIN, HTTP Basic or a bare OpenSession.
    Password {
        user: &'a str,
        password: &'a [u8],
    },
    Bearer(&'a str),
    /// The user that the transport's exchange has proved, or why it failed.
    Kerberos(Result<String, String>),
}

/// A user who has proved who they are.
#[derive(Debug, Clone)]
pub struct Login {
    pub user: String,
    pub method: Method,
}

/// Its text is for the client.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Denied(String),
    /// After too many failures.
    #[error("{0}")]
    Throttled(String),
    /// The credentials could not be checked.
    #[error("{0}")]
    Unavailable(String),
}

pub struct Logins;

impl Logins {
    /// Fails, with the cause, if the settings cannot work.
    pub async fn open(_config: &Arc<Config>, _audit: &Audit) -> Result<Self, String> {
        Ok(Self)
    }

    /// Audits the outcome, slows repeated failures, and records the user's groups.
    pub async fn log_in(&self, _credentials: Credentials<'_>, _peer: IpAddr) -> Result<Login, Refusal> {
        Err(Refusal::Unavailable("No login method is ready".into()))
    }

    /// The value of a `Set-Cookie` header.
    pub fn cookie(&self, _login: &Login, _is_secure: bool) -> String {
        String::new()
    }

    /// The login that the value of a `Cookie` header stands for.
    pub async fn of_cookie(&self, _header: &str) -> Option<Login> {
        None
    }

    /// Records the directory's groups of a user for whom a proxy acts.
    pub async fn look_up_groups(&self, _user: &str) -> Result<(), Refusal> {
        Ok(())
    }
}
