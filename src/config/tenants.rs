//! The settings of impersonation and of the audit log.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use toml::Value;

use super::settings;
use super::values::{Auto, Setting};

settings! {
    Tenants

    /// The logins that may act for others: for these users (* is all but admins) and groups, from these addresses.
    "proxies.*" proxies: Proxies = "hue = { users = [\"*\"], groups = [], addresses = [\"10.1.0.0/16\"] }",

    /// Whether each login, refusal and statement is recorded. "auto" is true with auth.methods or audit.file.
    "audit.enabled" is_audited: Auto<bool> = "auto",
    /// The file that gets a line of JSON for each. With none, it is audit.log in the data folder.
    "audit.file" audit_file: Option<PathBuf> = "",
}

/// By their logins.
#[derive(Debug)]
pub struct Proxies(pub BTreeMap<String, Proxy>);

#[derive(Debug, Default)]
pub struct Proxy {
    pub users: Vec<String>,
    pub groups: Vec<String>,
    /// `None` for any.
    pub addresses: Option<Vec<IpNet>>,
}

impl Setting for Proxies {
    /// The keys come joined, as in `hue.users`, and a login may have dots of its own.
    fn read(value: &Value) -> Result<Self, String> {
        let mut proxies = BTreeMap::<String, Proxy>::new();
        for (key, value) in value.as_table().into_iter().flatten() {
            let (login, limit) = key.rsplit_once('.').unwrap_or((key, ""));
            let proxy = proxies.entry(login.to_owned()).or_default();
            let read = match limit {
                "users" => Vec::read(value).map(|users| proxy.users = users),
                "groups" => Vec::read(value).map(|groups| proxy.groups = groups),
                "addresses" => Vec::read(value).map(|addresses| proxy.addresses = Some(addresses)),
                _ => Err("a proxy takes only users, groups and addresses".into()),
            };
            read.map_err(|cause| format!("{key}: {cause}"))?;
        }
        match proxies.iter().find(|(_, proxy)| proxy.users.is_empty() && proxy.groups.is_empty()) {
            Some((login, _)) => Err(format!("{login} needs the users or the groups that it may act for")),
            None => Ok(Self(proxies)),
        }
    }
}

impl Setting for IpNet {
    fn read(value: &Value) -> Result<Self, String> {
        let text = String::read(value)?;
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(Self::from));
        network.map_err(|_| format!("'{text}' is neither an IP address nor a range such as 10.1.0.0/16"))
    }
}
