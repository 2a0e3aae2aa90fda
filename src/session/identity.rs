//! Whom a caller may act as, and whose handles they may use. `docs/impersonation.md` has the rules.

use std::net::IpAddr;

use skep_metastore::rights::{Rights, check_user_name};
use uuid::Uuid;

use super::{Caller, Session, User};
use crate::audit::Entry;
use crate::auth::{Method, Refusal};
use crate::config::Proxy;
use crate::error::{Error, Result};
use crate::gateway::Gateway;

const ANYONE: &str = "*";

/// Whom a session or a request runs as. Without authentication it has only a user.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    pub user: User,
    /// The login that acts for the user.
    pub proxy: Option<String>,
    /// The id of the user's password account, which a later one of the same name does not have.
    pub account: Option<String>,
}

impl Gateway {
    /// `named` are the proxy users in the request, and `claimed` is OpenSession's user name.
    pub async fn identify(&self, caller: &Caller, named: &[String], claimed: Option<&str>) -> Result<Identity> {
        if !self.config.auth.is_on() {
            let user = caller.user(named.last().map(String::as_str), claimed)?;
            return Ok(Identity { user, proxy: None, account: None });
        }
        let (login, account) = (caller.proved_login()?, self.check_login(caller).await?);
        let mut names = caller.acting_for.iter().chain(named).filter(|name| !name.is_empty());
        let user = names.next().map_or(login, String::as_str);
        let refuse = |why: &str| self.deny(caller, user, format!("{login} may not act for {user:.300}{why}"));
        // Behind a proxy that adds doAs, it is the end user who writes the request.
        if names.any(|other| other != user && !(caller.is_called(other) && caller.is_called(user))) {
            return Err(refuse(" and for another user at once"));
        }
        if caller.is_called(user) {
            return Ok(Identity { user: User(login.to_owned()), proxy: None, account });
        }
        let proxy = self.proxy(login, caller.peer).map_err(|why| refuse(&why))?;
        check_user_name(user).map_err(|error| refuse(&format!(". {error}")))?;
        self.logins.look_up_groups(user).await.map_err(|refusal| match refusal {
            Refusal::Denied(why) => refuse(&format!(". {why}")),
            other => Error::Unavailable(format!("The groups of {user} cannot be looked up: {other}")),
        })?;
        let user = User(user.to_owned());
        reaches(proxy, &self.rights(&user).await?).map_err(refuse)?;
        Ok(Identity { proxy: Some(login.to_owned()), account: self.account_of(&user.0).await?, user })
    }

    pub async fn rights(&self, user: &User) -> Result<Rights> {
        if !self.config.auth.is_on() {
            return Ok(Rights::unlimited(&user.0));
        }
        Ok(self.jobs.metastore.snapshot().await?.rights(&self.config.policy(), &user.0).await?)
    }

    /// Audits a refusal, and returns it.
    pub fn deny(&self, caller: &Caller, user: &str, reason: String) -> Error {
        let error = Error::Denied(reason);
        self.audit.record(Entry { error: Some(&error.to_string()), ..caller.entry(user) });
        error
    }

    /// Fails if the account that the caller logged in with has been dropped since. Otherwise returns its id.
    pub async fn check_login(&self, caller: &Caller) -> Result<Option<String>> {
        let login = caller.proved_login()?;
        let account = self.account_of(login).await?;
        if caller.method == Some(Method::Ldap) && account.is_some() {
            return Err(self.deny(caller, login, format!("{login} is now the name of a local account. Log in again")));
        }
        let had_one = caller.account.get().is_some();
        if account.as_ref().map_or(had_one, |id| caller.account.get_or_init(|| id.clone()) != id) {
            let error = Error::AccountDropped(login.to_owned());
            self.audit.refusal(Some(login), caller.peer, &error.to_string());
            return Err(error);
        }
        Ok(account)
    }

    /// Whether the caller is a session's owner, or the proxy that opened it. It reads nothing, and audits a refusal.
    pub fn is_holder(&self, caller: &Caller, owner: &Identity, session: Uuid, operation: Option<Uuid>) -> bool {
        if !self.config.auth.is_on() {
            return true;
        }
        let login = caller.login.as_deref().unwrap_or_default();
        let acting_for = caller.acting_for.as_deref().filter(|name| !name.is_empty());
        let is_opener = || owner.proxy.as_deref() == Some(login) && self.proxy(login, caller.peer).is_ok();
        let holds = acting_for
            .is_none_or(|name| name == owner.user.0 || caller.is_called(name) && login == owner.user.0)
            && (login == owner.user.0 || is_opener());
        if !holds {
            let error = format!("The handle belongs to {}", owner.user.0);
            let entry = caller.entry(acting_for.unwrap_or(login));
            self.audit.record(Entry { session: Some(session), operation, error: Some(&error), ..entry });
        }
        holds
    }

    /// Checks all that a call with a session's handle needs. `account` is that of the login.
    pub(super) async fn check_session(
        &self,
        caller: &Caller,
        account: Option<&str>,
        session: &Session,
        named: &[String],
    ) -> Result<()> {
        let (login, owner) = (caller.proved_login()?, &session.terms.owner);
        if !self.is_holder(caller, owner, session.id, None) {
            return Err(Error::InvalidSession);
        }
        let User(user) = &owner.user;
        let refuse = |error: &str| {
            self.audit.record(Entry { session: Some(session.id), error: Some(error), ..caller.entry(user) });
            Err(Error::InvalidSession)
        };
        let account = if login == user { account.map(str::to_owned) } else { self.account_of(user).await? };
        if owner.account.is_some() && owner.account != account {
            self.close_session(session).await?;
            return refuse("The session's account has been dropped");
        }
        if login != user {
            let rights = self.rights(&owner.user).await?;
            if !self.proxy(login, caller.peer).is_ok_and(|proxy| reaches(proxy, &rights).is_ok()) {
                // With it go its operations, whose calls read nothing from the metastore.
                self.drop_session(session);
                return refuse("The proxy may no longer act for the session's user");
            }
        }
        match named.iter().find(|name| !name.is_empty() && *name != user && !caller.is_called(name)) {
            Some(other) => Err(self.deny(caller, other, format!("a session of {user} cannot act for {other:.300}"))),
            None => Ok(()),
        }
    }

    /// Whether this is the name of an account that is there to act for others.
    pub(super) fn only_acts_for_others(&self, User(name): &User) -> bool {
        self.config.proxy_accounts.contains(name) || self.config.tenants.proxies.0.contains_key(name)
    }

    /// The error ends a sentence that says who may not act for whom.
    fn proxy(&self, login: &str, peer: IpAddr) -> std::result::Result<&Proxy, String> {
        let proxy = self.config.tenants.proxies.0.get(login).ok_or(", as it is not in the server's [proxies]")?;
        let peer = peer.to_canonical();
        let is_at_home = proxy.addresses.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&peer)));
        if is_at_home { Ok(proxy) } else { Err(format!(" from {peer}, which is not among its addresses in [proxies]")) }
    }

    async fn account_of(&self, user: &str) -> Result<Option<String>> {
        if !self.config.auth.has(Method::Password) {
            return Ok(None);
        }
        Ok(self.jobs.metastore.snapshot().await?.account(user).await?.map(|account| account.id))
    }
}

/// The error ends a sentence that says who may not act for whom.
fn reaches(proxy: &Proxy, user: &Rights) -> std::result::Result<(), &'static str> {
    let lists = |name: &str| proxy.users.iter().any(|listed| listed == name);
    if lists(user.user()) && user.user() != ANYONE {
        Ok(())
    } else if !lists(ANYONE) && !proxy.groups.iter().any(|group| user.is_in_group(group)) {
        Err(", who is not among its users or groups in [proxies]")
    } else if user.is_admin() {
        Err(", who is an admin, and is not named among its users in [proxies]")
    } else {
        Ok(())
    }
}
