//! Where the issuer's keys are, and how each form of them is read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use reqwest::redirect::Policy;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use url::Url;

use crate::auth::{secret, trust};
use crate::config::Jwt;

const MAX_SIZE: usize = 1 << 20;
/// A token that names no key is tried against each.
const MAX_KEYS: usize = 100;
/// RFC 7518 asks for as many bytes as the hash has. Anyone with a token can try guesses at a shorter one.
const MIN_SECRET_SIZE: usize = 32;
const ED25519_KEY_SIZE: usize = 32;
const FETCH_TIMEOUT: Duration = Duration::from_secs(4);

pub enum Source {
    Pem(PathBuf),
    Secret(PathBuf),
    File(PathBuf),
    Url(Url, reqwest::Client),
}

pub struct Key {
    pub material: DecodingKey,
    id: Option<String>,
    algorithm: Option<Algorithm>,
}

impl Key {
    /// The key decides the kind of algorithm, or a token could have a public key used as a shared secret.
    pub fn fits(&self, header: &Header) -> bool {
        self.material.family() == header.alg.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == header.alg)
            && (self.id.is_none() || header.kid.is_none() || self.id == header.kid)
    }

    /// jsonwebtoken panics at a short Ed25519 key.
    fn is_whole(&self) -> bool {
        self.material.family() != AlgorithmFamily::Ed
            || self.material.try_get_as_bytes().is_ok_and(|bytes| bytes.len() == ED25519_KEY_SIZE)
    }
}

impl Source {
    pub fn new(settings: &Jwt) -> Result<Self, String> {
        match (&settings.jwks, &settings.key_file, &settings.secret_file) {
            (Some(jwks), None, None) if jwks.contains("://") => Self::at_url(jwks, settings.ca_file.as_deref()),
            (Some(jwks), None, None) => Ok(Self::File(jwks.into())),
            (None, Some(path), None) => Ok(Self::Pem(path.clone())),
            (None, None, Some(path)) => Ok(Self::Secret(path.clone())),
            _ => {
                Err("the login method jwt needs one of the settings jwt.jwks, jwt.key_file and jwt.secret_file".into())
            }
        }
    }

    fn at_url(text: &str, ca_file: Option<&Path>) -> Result<Self, String> {
        let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == "http" && trust::is_loopback(url);
        let url = Url::parse(text).ok().filter(is_safe);
        let url = url.ok_or("the setting jwt.jwks must be a file, an https:// URL, or an http:// URL on loopback")?;
        let tls = trust::tls_client(ca_file).map_err(|cause| format!("jwt.ca_file: {cause}"))?;
        let http =
            reqwest::Client::builder().use_preconfigured_tls(tls).redirect(Policy::none()).timeout(FETCH_TIMEOUT);
        let http = if trust::is_loopback(&url) { http.no_proxy() } else { http };
        Ok(Self::Url(url, http.build().map_err(|error| error.to_string())?))
    }

    pub async fn read(&self) -> Result<Vec<Key>, String> {
        let only = |material| vec![Key { material, id: None, algorithm: None }];
        let (setting, keys) = match self {
            Self::Pem(path) => ("key_file", read_file(path).await.and_then(|text| public_key(&text)).map(only)),
            Self::Secret(path) => ("secret_file", shared_secret(path).map(only)),
            Self::File(path) => ("jwks", read_file(path).await.and_then(|text| key_set(&text))),
            Self::Url(url, http) => ("jwks", fetch(url, http).await.and_then(|text| key_set(&text))),
        };
        let keys = keys.map_err(|cause| format!("jwt.{setting}: {cause}"))?;
        Ok(keys.into_iter().filter(Key::is_whole).take(MAX_KEYS).collect())
    }
}

async fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    let reading = async { tokio::fs::File::open(path).await?.take(MAX_SIZE as u64).read_to_end(&mut text).await };
    reading.await.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(text)
}

async fn fetch(url: &Url, http: &reqwest::Client) -> Result<Vec<u8>, String> {
    // The URL may hold a secret.
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        format!("cannot fetch it: {}", causes.last().unwrap_or(&error))
    };
    let mut response = http.get(url.clone()).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("its server answered {}", response.status()));
    }
    let mut text = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if text.len() + chunk.len() > MAX_SIZE {
            return Err("it is over 1 MiB".into());
        }
        text.extend_from_slice(&chunk);
    }
    Ok(text)
}

fn public_key(text: &[u8]) -> Result<DecodingKey, String> {
    let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
    let is_public = String::from_utf8_lossy(text).contains("PUBLIC KEY-----");
    let key = readers.iter().find_map(|read| read(text).ok()).filter(|_| is_public);
    key.ok_or_else(|| "it must hold an RSA, EC or Ed25519 public key in PEM, as `openssl pkey -pubout` writes".into())
}

fn shared_secret(path: &Path) -> Result<DecodingKey, String> {
    let secret = secret::read_file(path)?;
    if secret.len() < MIN_SECRET_SIZE || secret.contains("-----BEGIN") {
        return Err(format!("it must hold a shared secret of at least {MIN_SECRET_SIZE} bytes, and no PEM key"));
    }
    DecodingKey::from_secret(secret.as_bytes()).map_err(|error| error.to_string())
}

/// A set may also hold keys of kinds or for uses that are not ours.
fn key_set(text: &[u8]) -> Result<Vec<Key>, String> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<serde_json::Value>,
    }
    let set: Set = serde_json::from_slice(text).map_err(|_| "it is not a JSON object with a list named keys")?;
    Ok(set.keys.into_iter().filter_map(|key| signing_key(serde_json::from_value(key).ok()?)).collect())
}

fn signing_key(jwk: Jwk) -> Option<Key> {
    // A shared secret in a set that is published is no secret.
    let is_known = match &jwk.algorithm {
        AlgorithmParameters::RSA(_) | AlgorithmParameters::OctetKeyPair(_) => true,
        AlgorithmParameters::EllipticCurve(key) => matches!(key.curve, EllipticCurve::P256 | EllipticCurve::P384),
        _ => false,
    };
    let signs = jwk.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        && jwk.common.key_operations.as_ref().is_none_or(|all| all.contains(&KeyOperations::Verify));
    let material = DecodingKey::from_jwk(&jwk).ok().filter(|_| is_known && signs)?;
    let algorithm = jwk.common.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
    Some(Key { material, id: jwk.common.key_id, algorithm })
}
