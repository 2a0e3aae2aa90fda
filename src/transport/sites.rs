//! Keeps other web sites from using a visitor's browser against this server, with logins or without.
//!
//! A browser names the page behind a request in `Origin`, which must then be this server as `Host` names it. A site can
//! make the two agree by pointing its own name at this address, so `Host` must also be a name that the server knows.

use std::net::IpAddr;

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use crate::config::{Config, machine_name};

/// For every response. No other site may frame or embed one, and no page runs anything but the console's own files.
const GUARDS: [(HeaderName, &str); 5] = [
    (CONTENT_SECURITY_POLICY, "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "same-origin"),
    (CACHE_CONTROL, "no-store"),
];

pub struct Sites {
    names: Vec<Host>,
    is_loopback: bool,
    checked: Checked,
}

/// The requests whose `Host` must be known.
enum Checked {
    All,
    /// Scripts may call a server on the network by any name.
    OfPages,
    /// A site that points its name here gets no login with it.
    None,
}

impl Sites {
    pub fn new(config: &Config) -> Self {
        let own = config.advertised_host.0.clone().into_iter().chain([machine_name()]);
        let is_loopback = config.bind.is_loopback();
        Self {
            names: own.filter_map(|name| Host::parse(&name).ok()).chain(config.allowed_hosts.clone()).collect(),
            is_loopback,
            checked: match () {
                () if is_loopback || !config.allowed_hosts.is_empty() => Checked::All,
                () if config.auth.is_on() => Checked::None,
                () => Checked::OfPages,
            },
        }
    }

    /// Fails with the reason for a refusal.
    pub fn admit(&self, headers: &HeaderMap, is_secure: bool) -> Result<(), String> {
        let [host, origin] =
            [HOST, ORIGIN].map(|name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes())));
        if let Some(origin) = &origin
            && !host.as_ref().is_some_and(|host| is_same_origin(origin, host, is_secure))
        {
            return Err(format!(
                "Calls from a web page at {origin:.100} are not allowed. A reverse proxy must pass on the Host header"
            ));
        }
        let is_checked = match self.checked {
            Checked::All => true,
            Checked::OfPages => origin.is_some(),
            Checked::None => false,
        };
        match host {
            Some(host) if is_checked && !self.knows(&host) => {
                Err(format!("This server does not answer to {host:.100}. If it should, see server.allowed_hosts"))
            }
            _ => Ok(()),
        }
    }

    fn knows(&self, host: &str) -> bool {
        let Some(host) = site("http", host).and_then(|url| Some(url.host()?.to_owned())) else { return false };
        let is_own = |address: IpAddr| !self.is_loopback || address.to_canonical().is_loopback();
        self.names.contains(&host)
            || match host {
                Host::Domain(name) => name == "localhost",
                Host::Ipv4(address) => is_own(address.into()),
                Host::Ipv6(address) => is_own(address.into()),
            }
    }
}

/// Behind a proxy that ends TLS, an `https` page reaches the server without it.
fn is_same_origin(origin: &str, host: &str, is_secure: bool) -> bool {
    let schemes: &[_] = if is_secure { &["https"] } else { &["http", "https"] };
    schemes.iter().filter_map(|scheme| site(scheme, host)).any(|url| url.origin().ascii_serialization() == origin)
}

fn site(scheme: &str, host: &str) -> Option<Url> {
    Url::parse(&format!("{scheme}://{host}")).ok()
}

pub fn guard(response: &mut HeaderMap) {
    for (name, value) in GUARDS {
        response.entry(name).or_insert(HeaderValue::from_static(value));
    }
}
