//! Tells who a client is from its credentials, whichever transport brought them.

mod cookies;
mod jwt;
mod ldap;
mod memory;
mod methods;
mod passwords;
pub mod secret;
mod signer;
mod throttle;
pub mod trust;

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use skep_metastore::SessionStore;

use self::cookies::Cookies;
pub use self::cookies::expired_cookie;
use self::methods::Methods;
use self::throttle::Throttle;
use crate::audit::Audit;
use crate::config::Config;

/// All that a client is told, whatever was wrong. The audit log has the reason.
pub const WRONG_PASSWORD: &str = "Wrong user name or password";
/// In characters. It bounds the work on a name that has not been checked yet.
const MAX_CLAIMED_NAME_LENGTH: usize = 300;

/// Empty with no authentication, which then costs nothing.
pub struct Logins(Option<Gate>);

struct Gate {
    methods: Methods,
    throttle: Throttle,
    cookies: Cookies,
    audit: Audit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Password,
    Ldap,
    Kerberos,
    Jwt,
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

/// A user who has proved who they are. As JSON, it is the body of a cookie.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Login {
    pub user: String,
    pub method: Method,
    /// The id of the local account whose password was given.
    pub account: Option<String>,
    /// When a cookie stops standing for it.
    expires: SystemTime,
    /// Of that account's password.
    fingerprint: Option<u64>,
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

impl Logins {
    /// Fails, with the cause, if the settings cannot work.
    pub async fn open(config: &Arc<Config>, audit: &Audit) -> Result<Self, String> {
        if !config.auth.is_on() {
            if !config.ldap.urls.is_empty() || config.jwt.issuer.is_some() {
                return Err("ldap.url or jwt.issuer is set, but with no auth.methods nobody would log in".into());
            }
            return Ok(Self(None));
        }
        let key = async { SessionStore::open(&config.metastore()).await?.key().await };
        let cookies = Cookies::new(&key.await.map_err(|error| error.to_string())?);
        let methods = Methods::open(config).await?;
        Ok(Self(Some(Gate { methods, throttle: Throttle::new(), cookies, audit: audit.clone() })))
    }

    /// Audits the outcome, slows repeated failures, and records the user's groups.
    pub async fn log_in(&self, credentials: Credentials<'_>, peer: IpAddr) -> Result<Login, Refusal> {
        let gate = self.0.as_ref().ok_or_else(|| Refusal::denied("This server has no auth.methods"))?;
        let (user, outcome) = match credentials {
            Credentials::Password { user, password } if gate.methods.take_passwords() => {
                return gate.try_password(user, password, peer).await;
            }
            Credentials::Password { user, .. } => (Some(user), Err(gate.methods.not_accepted("passwords"))),
            Credentials::Bearer(token) => (None, gate.methods.by_token(token).await),
            Credentials::Kerberos(Ok(user)) => (None, gate.methods.by_ticket(user).await),
            Credentials::Kerberos(Err(cause)) => (None, Err(Refusal::Denied(cause))),
        };
        gate.audit(&outcome, user.map(abridged).as_deref(), peer);
        // Tokens and tickets cannot be guessed, so a good one never waits for the failures of others.
        if let Err(Refusal::Denied(_)) = outcome {
            drop(gate.throttle.admit(None, peer).await);
        }
        outcome
    }

    /// The value of a `Set-Cookie` header.
    pub fn cookie(&self, login: &Login, is_secure: bool) -> String {
        self.0.as_ref().map(|gate| gate.cookies.write(login, is_secure)).unwrap_or_default()
    }

    /// The login that the value of a `Cookie` header stands for.
    pub async fn of_cookie(&self, header: &str) -> Option<Login> {
        let gate = self.0.as_ref()?;
        let login = gate.cookies.read(header)?;
        gate.methods.still_holds(&login).await.then_some(login)
    }

    /// Records the directory's groups of a user for whom a proxy acts.
    pub async fn look_up_groups(&self, user: &str) -> Result<(), Refusal> {
        let Some(gate) = &self.0 else { return Ok(()) };
        gate.methods.look_up_groups(user).await
    }
}

impl Gate {
    async fn try_password(&self, user: &str, password: &[u8], peer: IpAddr) -> Result<Login, Refusal> {
        let claimed = abridged(user);
        let checking = async {
            let attempt = self.throttle.admit(Some(&ldap::fold(&abridged(user.trim()))), peer).await?;
            let outcome = self.methods.by_password(user, password).await;
            if !matches!(outcome, Err(Refusal::Denied(_))) {
                attempt.pardon();
            }
            outcome
        };
        let outcome = checking.await;
        self.audit(&outcome, Some(&claimed), peer);
        outcome.map_err(|refusal| match refusal {
            Refusal::Denied(_) => Refusal::denied(WRONG_PASSWORD),
            other => other,
        })
    }

    fn audit(&self, outcome: &Result<Login, Refusal>, claimed: Option<&str>, peer: IpAddr) {
        match outcome {
            Ok(login) => self.audit.login(login, peer),
            Err(refusal) => self.audit.refusal(claimed, peer, &refusal.to_string()),
        }
    }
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

impl Login {
    fn until(self, time: SystemTime) -> Self {
        Self { expires: self.expires.min(time), ..self }
    }
}

impl Refusal {
    fn denied(reason: impl ToString) -> Self {
        Self::Denied(reason.to_string())
    }
}

impl From<skep_metastore::Error> for Refusal {
    /// The cause is not for someone who has not logged in.
    fn from(error: skep_metastore::Error) -> Self {
        tracing::warn!("Cannot check a login: {error}");
        Self::Unavailable("The metastore is unavailable. The server's log has the cause".into())
    }
}

/// What counts as one client. An IPv6 host has a whole /64 to choose from.
pub fn source_of(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
        address => address,
    }
}

fn abridged(user: &str) -> String {
    user.chars().take(MAX_CLAIMED_NAME_LENGTH).collect()
}
