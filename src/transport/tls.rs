//! The server's side of TLS.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{InconsistentKeys, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::config::Tls;

/// `None` if TLS is not configured.
pub fn acceptor(settings: &Tls) -> Result<Option<TlsAcceptor>, String> {
    let (certificate, key) = match (&settings.certificate, &settings.key) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, None) if !settings.is_required => return Ok(None),
        _ => return Err("TLS needs both of the settings tls.certificate and tls.key".into()),
    };
    let bad_certificate = |cause: &dyn Display| unusable("tls.certificate", certificate, cause);
    let bad_key = |cause: &dyn Display| unusable("tls.key", key, cause);

    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(|error| bad_certificate(&explain(error, "certificate")))?;
    let secret =
        PrivateKeyDer::from_pem_file(key).map_err(|error| bad_key(&explain(error, "unencrypted private key")))?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that is built in")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                bad_key(&"it is not the key of the first certificate in tls.certificate")
            }
            rustls::Error::InvalidCertificate(_) => bad_certificate(&error),
            _ => bad_key(&error),
        })?;
    Ok(Some(Arc::new(config).into()))
}

fn unusable(setting: &str, file: &Path, cause: &dyn Display) -> String {
    format!("cannot use {} as {setting}: {cause}", file.display())
}

/// The parser's own errors may quote the file.
fn explain(error: pem::Error, wanted: &str) -> String {
    match error {
        pem::Error::Io(error) => error.to_string(),
        _ => format!("it holds no {wanted} in PEM form"),
    }
}
