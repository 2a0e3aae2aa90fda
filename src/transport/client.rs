//! The other end of one connection, and its way to a login.

use std::net::IpAddr;
use std::sync::Arc;

use super::Port;
use super::lobby::Place;
use crate::auth::{Credentials, Login, Refusal};

#[derive(Clone)]
pub struct Client {
    pub port: Arc<Port>,
    pub peer: IpAddr,
    /// Whether it has come through TLS.
    pub is_secure: bool,
    /// Only with authentication on.
    pub place: Option<Arc<Place>>,
}

impl Client {
    pub fn must_log_in(&self) -> bool {
        self.port.gateway.config.auth.is_on()
    }

    /// Whether it must log in, and has not yet.
    pub fn is_waiting(&self) -> bool {
        self.place.as_ref().is_some_and(|place| !place.has_left())
    }

    pub async fn log_in(&self, credentials: Credentials<'_>) -> Result<Login, Refusal> {
        self.port.gateway.logins.log_in(credentials, self.peer).await.inspect(|_| self.admit())
    }

    /// Lifts the limits on a connection that has not logged in.
    pub fn admit(&self) {
        self.place.iter().for_each(|place| place.leave());
    }

    /// Audits a refusal for which no credentials were checked.
    pub fn refuse(&self, claimed_user: Option<&str>, reason: &str) -> Refusal {
        self.port.gateway.audit.refusal(claimed_user, self.peer, reason);
        Refusal::Denied(reason.to_owned())
    }
}
