//! The parts of a request: its path, its parameters and its body.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use bytes::Bytes;
use hyper::body::Body as _;
use serde::de::DeserializeOwned;

use super::{Refusal, Result};

const PAGE_SIZE: u64 = 100;
const MAX_PAGE_SIZE: u64 = 1000;

/// What stands in a route's braces: a `String`, or a tuple of them.
pub struct Segments<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Path::from_request_parts(parts, state).await.map(|Path(segments)| Self(segments)).map_err(Refusal::invalid)
    }
}

/// A parameter of the query, which may not have been given.
pub struct Parameter {
    name: &'static str,
    pub text: Option<String>,
}

/// Any other than these is refused.
pub fn parameters<const N: usize>(uri: &Uri, names: [&'static str; N]) -> Result<[Parameter; N]> {
    let mut all = names.map(|name| Parameter { name, text: None });
    for (key, value) in url::form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()) {
        if let Some(parameter) = all.iter_mut().find(|parameter| parameter.name == key) {
            parameter.text = Some(value.into_owned());
        } else if !key.eq_ignore_ascii_case("doAs") {
            return Err(Refusal::invalid(format!("This call has no parameter '{key:.100}'")));
        }
    }
    Ok(all)
}

impl Parameter {
    pub fn number(&self, max: u64) -> Result<Option<u64>> {
        let Self { name, text: Some(text) } = self else { return Ok(None) };
        match text.parse() {
            Ok(number) if number <= max => Ok(Some(number)),
            Ok(_) => Err(Refusal::invalid(format!("{name} may be {max} at most"))),
            Err(_) => Err(Refusal::invalid(format!("{name} must be a whole number, not '{text:.100}'"))),
        }
    }

    /// As the `limit` of a list.
    pub fn page_size(&self) -> Result<usize> {
        Ok(self.number(MAX_PAGE_SIZE)?.unwrap_or(PAGE_SIZE) as usize)
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Self { name, text: Some(text) } = self else { return Ok(None) };
        let wrong = || {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            Refusal::invalid(format!("{name} must be {}, not '{text:.100}'", words.join(" or ")))
        };
        choices.iter().find(|(word, _)| word == text).map(|(_, choice)| Some(*choice)).ok_or_else(wrong)
    }
}

pub async fn receive(body: Body, max_size: usize, patience: Duration) -> Result<Bytes> {
    let too_large = format!("The request must be complete, and no larger than {max_size} bytes");
    let too_large = Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large);
    if body.size_hint().lower() > max_size as u64 {
        return Err(too_large);
    }
    let stalled = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "The request took longer than server.stall_timeout");
    tokio::time::timeout(patience, axum::body::to_bytes(body, max_size)).await.map_err(stalled)?.or(Err(too_large))
}

/// An error names the field, as in `partitions[2]: ...`.
pub fn parse<T: DeserializeOwned>(text: &[u8]) -> std::result::Result<T, String> {
    let mut reader = serde_json::Deserializer::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let value =
        serde_path_to_error::deserialize(&mut reader).map_err(|error| format!("{:.1000}", error.to_string()))?;
    reader.end().map(|()| value).map_err(|error| error.to_string())
}
