//! Hive's cookie, which stands for a login over HTTP. It is signed, and stored nowhere, so every gateway honours it.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::{Cookie, SameSite};
use subtle::ConstantTimeEq;

use super::Login;
use super::signer::{Signature, Signer};

const NAME: &str = "hive.server2.auth";

pub struct Cookies(Signer);

/// The value of a `Set-Cookie` header that has a browser forget its login.
pub fn expired_cookie() -> String {
    Cookie::build(NAME).path("/").removal().to_string()
}

impl Cookies {
    pub fn new(deployment_key: &str) -> Self {
        Self(Signer::new(NAME, deployment_key.as_bytes()))
    }

    pub fn write(&self, login: &Login, is_secure: bool) -> String {
        let body = serde_json::to_vec(login).unwrap_or_default();
        let value = BASE64_URL_SAFE_NO_PAD.encode([&self.0.sign(&[&body])[..], &body].concat());
        let left = login.expires.duration_since(SystemTime::now()).unwrap_or_default();
        let cookie = Cookie::build((NAME, value)).path("/").http_only(true).same_site(SameSite::Strict);
        let max_age = Duration::from_secs_f64(left.as_secs_f64().ceil()).try_into().unwrap_or_default();
        cookie.secure(is_secure).max_age(max_age).to_string()
    }

    /// npm's hive-driver sends every cookie that it was ever given, attributes and all, with the newest last.
    pub fn read(&self, header: &str) -> Option<Login> {
        let cookies = header.rsplit([';', ',']).filter_map(|pair| Cookie::parse(pair).ok());
        cookies.filter(|cookie| cookie.name() == NAME).find_map(|cookie| self.verify(cookie.value_trimmed()))
    }

    fn verify(&self, value: &str) -> Option<Login> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(value).ok()?;
        let (signature, body) = bytes.split_at_checked(size_of::<Signature>())?;
        let body = bool::from(signature.ct_eq(&self.0.sign(&[body]))).then_some(body)?;
        serde_json::from_slice(body).ok().filter(|login: &Login| SystemTime::now() < login.expires)
    }
}
