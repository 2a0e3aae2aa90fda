//! Who is calling, and on which connection.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Identity, Session};
use crate::audit::Entry;
use crate::auth::{Login, Method};
use crate::error::{Error, Result};

const MAX_USER_NAME_LENGTH: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct User(pub String);

/// What the transport knows.
pub struct Caller {
    pub peer: IpAddr,
    /// With authentication on, it is always there, and has been proved.
    pub login: Option<String>,
    /// How the login was proved.
    pub method: Option<Method>,
    /// From HTTP's `doAs`.
    pub acting_for: Option<String>,
    pub socket: Arc<Socket>,
    /// The id of the login's password account. After a ticket or a token, it is from the first call that found one.
    pub account: OnceLock<String>,
}

/// What lasts as long as one connection.
#[derive(Default)]
pub struct Socket {
    /// Bare Thrift has no login, so the user named in its first OpenSession stands for one.
    pub first_user: OnceLock<String>,
    /// For calls with no handle. Over HTTP one connection may carry several users.
    pub(super) sessions: Mutex<HashMap<Identity, Arc<Session>>>,
}

impl Socket {
    pub fn holds_a_session(&self) -> bool {
        !self.sessions.lock().is_empty()
    }
}

impl Caller {
    pub fn new(peer: IpAddr) -> Self {
        Self { peer, login: None, method: None, acting_for: None, socket: Arc::default(), account: OnceLock::new() }
    }

    pub fn logged_in(peer: IpAddr, Login { user, method, account, .. }: Login) -> Self {
        let account = account.map(OnceLock::from).unwrap_or_default();
        Self { login: Some(user), method: Some(method), account, ..Self::new(peer) }
    }

    /// Whether this names the login. A directory's is in lower case however it was typed, and a client repeats what
    /// was typed.
    pub(super) fn is_called(&self, name: &str) -> bool {
        let ignores_case = self.method == Some(Method::Ldap);
        self.login.as_deref().is_some_and(|login| name == login || ignores_case && name.eq_ignore_ascii_case(login))
    }

    /// The start of an audit line for a call as `user`.
    pub fn entry<'a>(&'a self, user: &'a str) -> Entry<'a> {
        Entry { user: Some(user), login: self.proxy_for(user), address: Some(self.peer), ..Entry::default() }
    }

    /// The login, unless that is `user`.
    pub fn proxy_for(&self, user: &str) -> Option<&str> {
        self.login.as_deref().filter(|login| *login != user)
    }

    /// With authentication on. The transport lets no call through without one.
    pub(super) fn proved_login(&self) -> Result<&str> {
        self.login.as_deref().ok_or_else(|| Error::Denied("the call has no login".into()))
    }

    /// With no authentication. `proxy_user` and `claimed` come from the request. A login wins over the second.
    pub(super) fn user(&self, proxy_user: Option<&str>, claimed: Option<&str>) -> Result<User> {
        let first = self.socket.first_user.get().map(String::as_str);
        let names = [proxy_user, self.acting_for.as_deref(), self.login.as_deref(), claimed, first];
        let name = names.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("anonymous");
        if name.len() > MAX_USER_NAME_LENGTH {
            return Err(Error::Limit(format!("A user's name is limited to {MAX_USER_NAME_LENGTH} bytes")));
        }
        Ok(User(name.to_owned()))
    }
}
