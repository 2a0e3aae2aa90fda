//! Who is calling, and on which connection.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Session;
use crate::error::{Error, Result};

const MAX_USER_NAME_LENGTH: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct User(pub String);

/// What the transport knows.
pub struct Caller {
    pub peer: IpAddr,
    /// With authentication on, it is always there, and has been proved.
    pub login: Option<String>,
    /// From HTTP's `doAs`.
    pub acting_for: Option<String>,
    pub socket: Arc<Socket>,
}

/// What lasts as long as one connection.
#[derive(Default)]
pub struct Socket {
    /// Bare Thrift has no login, so the user named in its first OpenSession stands for one.
    pub first_user: OnceLock<String>,
    /// For calls with no handle. Over HTTP one connection may carry several users.
    pub(super) sessions: Mutex<HashMap<User, Arc<Session>>>,
}

impl Socket {
    pub fn holds_a_session(&self) -> bool {
        !self.sessions.lock().is_empty()
    }
}

impl Caller {
    pub fn new(peer: IpAddr) -> Self {
        Self { peer, login: None, acting_for: None, socket: Arc::default() }
    }

    /// `proxy_user` and `claimed` come from the request. A transport's login wins over the second.
    pub fn user(&self, proxy_user: Option<&str>, claimed: Option<&str>) -> Result<User> {
        let first = self.socket.first_user.get().map(String::as_str);
        let names = [proxy_user, self.acting_for.as_deref(), self.login.as_deref(), claimed, first];
        let name = names.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("anonymous");
        if name.len() > MAX_USER_NAME_LENGTH {
            return Err(Error::Limit(format!("A user's name is limited to {MAX_USER_NAME_LENGTH} bytes")));
        }
        Ok(User(name.to_owned()))
    }
}
