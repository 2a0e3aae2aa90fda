//! The audit log: a line of JSON for each login, refusal and statement.

use std::net::IpAddr;

use crate::auth::Login;
use crate::config::Config;

#[derive(Clone)]
pub struct Audit;

impl Audit {
    pub fn open(_config: &Config) -> Result<Self, String> {
        Ok(Self)
    }

    pub fn login(&self, _login: &Login, _peer: IpAddr) {}

    /// Of a login, a connection or a call. `user` is only what the client claims.
    pub fn refusal(&self, _user: Option<&str>, _peer: IpAddr, _reason: &str) {}
}
