//! Bearer tokens: JWTs that one issuer has signed for this audience.

mod keys;
mod source;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Validation, decode, decode_header};
use serde_json::Value;

use self::keys::Keys;
use super::Refusal;
use crate::config::Config;

/// For `nbf` alone: a token is often used the moment it is made, by an issuer whose clock may be ahead.
const CLOCK_SKEW_SECONDS: u64 = 60;

pub struct Tokens {
    config: Arc<Config>,
    keys: Keys,
    validation: Validation,
}

pub struct Token {
    pub user: String,
    pub groups: BTreeSet<String>,
    pub expires: SystemTime,
}

impl Tokens {
    pub async fn open(config: &Arc<Config>) -> Result<Self, String> {
        let settings = &config.jwt;
        let Some(issuer) = settings.issuer.as_ref().filter(|_| !settings.audiences.is_empty()) else {
            return Err("the login method jwt needs the settings jwt.issuer and jwt.audience".into());
        };
        let mut validation = Validation::default();
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&settings.audiences);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW_SECONDS);
        Ok(Self { config: Arc::clone(config), keys: Keys::open(settings).await?, validation })
    }

    pub async fn verify(&self, token: &str) -> Result<Token, Refusal> {
        // The algorithm `none` does not parse.
        let header = decode_header(token).map_err(|error| refusal(&error))?;
        let validation = Validation { algorithms: vec![header.alg], ..self.validation.clone() };
        for key in self.keys.for_token(&header).await? {
            match decode::<Value>(token, &key, &validation) {
                Ok(token) => return self.read(&token.claims),
                // A P-256 key is no key at all to ES384.
                Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature | ErrorKind::InvalidEcdsaKey) => {}
                Err(error) => return Err(refusal(&error)),
            }
        }
        Err(Refusal::denied("The token is not signed by a key that this server trusts"))
    }

    fn read(&self, claims: &Value) -> Result<Token, Refusal> {
        let settings = &self.config.jwt;
        let since_1970 = claims["exp"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let expires = since_1970.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time));
        let expires = expires.filter(|time| SystemTime::now() < *time);
        let expires = expires.ok_or_else(|| refusal(&ErrorKind::ExpiredSignature.into()))?;
        let user = claim(claims, &settings.user_claim).and_then(Value::as_str);
        let user = user.ok_or_else(|| refusal(&ErrorKind::MissingRequiredClaim(settings.user_claim.clone()).into()))?;
        let groups = match settings.groups_claim.as_ref().and_then(|name| claim(claims, name)) {
            Some(Value::Array(groups)) => groups.iter().filter_map(Value::as_str).map(String::from).collect(),
            Some(Value::String(group)) => [group.clone()].into(),
            _ => BTreeSet::new(),
        };
        Ok(Token { user: user.to_owned(), groups, expires })
    }
}

/// Auth0 names claims by URLs, which have dots, and Keycloak nests them, as in `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |outer, part| outer.get(part)))
}

/// The library's own texts may quote the token.
fn refusal(error: &Error) -> Refusal {
    Refusal::Denied(match error.kind() {
        ErrorKind::ExpiredSignature => "The token has expired".into(),
        ErrorKind::ImmatureSignature => "The token is not valid yet".into(),
        ErrorKind::InvalidIssuer => "The token is from another issuer".into(),
        ErrorKind::InvalidAudience => "The token is for another audience".into(),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            format!("The token has no valid claim '{name}'")
        }
        _ => "The token is not a signed JWT".into(),
    })
}
