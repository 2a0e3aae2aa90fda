//! The settings of what protects a connection: TLS and Kerberos.

use std::path::PathBuf;

use toml::Value;

use super::settings;
use super::values::Setting;
use crate::transport::{Protection, Rules};

settings! {
    Kerberos

    /// The service's name, as in hive/_HOST@EXAMPLE.COM. _HOST is zookeeper.advertised_host, or the machine's name.
    "kerberos.principal" principal: Option<String> = "",
    /// A second principal, such as HTTP/_HOST@EXAMPLE.COM, for the HTTP clients that ask for that service.
    "kerberos.http_principal" http_principal: Option<String> = "",
    /// The file with their keys.
    "kerberos.keytab" keytab: Option<PathBuf> = "",
    /// What a SASL client may choose from: auth (only the login), auth-int (signed) and auth-conf (encrypted).
    "kerberos.qop" protections: Vec<Protection> = "auth",
    /// Hadoop's rules from a principal to a user. DEFAULT takes the first component, in the service's own realm.
    "kerberos.auth_to_local" rules: Rules = "DEFAULT",
    /// Whether the node in ZooKeeper holds the principal, which makes every driver that reads it use Kerberos.
    "kerberos.publish_principal" is_published: bool = true,
}

settings! {
    Tls

    /// The PEM file with the server's certificate, and then its chain. With it, the port takes TLS too.
    "tls.certificate" certificate: Option<PathBuf> = "",
    /// The PEM file with its private key.
    "tls.key" key: Option<PathBuf> = "",
    /// Whether a connection without TLS is refused.
    "tls.required" is_required: bool = false,
}

impl Setting for Protection {
    fn read(value: &Value) -> Result<Self, String> {
        let name = String::read(value)?;
        let found = Self::ALL.into_iter().find(|protection| protection.name().eq_ignore_ascii_case(&name));
        found.ok_or_else(|| "each must be auth, auth-int or auth-conf".into())
    }
}

impl Setting for Rules {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Array(_) => Vec::<String>::read(value)?.join("\n").parse(),
            _ => String::read(value)?.parse(),
        }
    }
}
