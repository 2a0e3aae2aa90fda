//! The settings of what protects a connection: TLS and Kerberos.

use std::path::PathBuf;

use super::settings;

settings! {
    Kerberos

    /// The service's principal, such as hive/_HOST@EXAMPLE.COM.
    "kerberos.principal" principal: Option<String> = "",
    /// The file with its keys.
    "kerberos.keytab" keytab: Option<PathBuf> = "",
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
