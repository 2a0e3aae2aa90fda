//! The issuer's keys. They are read again when they are old, so that a removed one stops working, and when a token names
//! an unknown one, so that a new one starts.

use std::time::{Duration, Instant};

use jsonwebtoken::{DecodingKey, Header};
use parking_lot::Mutex;

use super::source::{Key, Source};
use crate::auth::Refusal;
use crate::config::Jwt;

/// Anyone can send a token with an unknown key, and the issuer should not hear of each.
const LEAST_INTERVAL: Duration = Duration::from_secs(5);
/// How long overdue keys still serve while they cannot be read.
const GRACE_TIME: Duration = Duration::from_secs(3600);

pub struct Keys {
    source: Source,
    max_age: Duration,
    /// With the time when they were read.
    known: Mutex<Option<(Vec<Key>, Instant)>>,
    /// Held during a read.
    next_read: tokio::sync::Mutex<Instant>,
}

impl Keys {
    pub async fn open(settings: &Jwt) -> Result<Self, String> {
        let source = Source::new(settings)?;
        let known = match source.read().await {
            Ok(keys) if keys.is_empty() => {
                return Err("jwt.jwks has no RSA, P-256, P-384 or Ed25519 signing key".into());
            }
            Ok(keys) => Some((keys, Instant::now())),
            // An issuer that is down is no reason to keep out those who log in another way.
            Err(cause) if matches!(source, Source::Url(..)) => {
                tracing::warn!("No token is accepted yet: {cause}");
                None
            }
            Err(cause) => return Err(cause),
        };
        Ok(Self { source, max_age: settings.key_lifetime, known: known.into(), next_read: Instant::now().into() })
    }

    /// Those that may have signed a token with this header.
    pub async fn for_token(&self, header: &Header) -> Result<Vec<DecodingKey>, Refusal> {
        if let Some(keys) = self.matching(header, self.max_age).filter(|keys| !keys.is_empty()) {
            return Ok(keys);
        }
        self.read_again().await;
        let unavailable =
            || Refusal::Unavailable("The issuer's keys are unavailable. The server's log has the cause".into());
        self.matching(header, self.max_age + GRACE_TIME).ok_or_else(unavailable)
    }

    fn matching(&self, header: &Header, max_age: Duration) -> Option<Vec<DecodingKey>> {
        let known = self.known.lock();
        let (keys, _) = known.as_ref().filter(|(_, read)| read.elapsed() < max_age)?;
        Some(keys.iter().filter(|key| key.fits(header)).map(|key| key.material.clone()).collect())
    }

    async fn read_again(&self) {
        let mut next_read = self.next_read.lock().await;
        if Instant::now() < *next_read {
            return;
        }
        let interval = LEAST_INTERVAL.min(self.max_age);
        // Before, as the client may hang up, and after, for those who have waited.
        *next_read = Instant::now() + interval;
        match self.source.read().await {
            Ok(keys) => *self.known.lock() = Some((keys, Instant::now())),
            Err(cause) => tracing::warn!("The keys for tokens are not up to date: {cause}"),
        }
        *next_read = Instant::now() + interval;
    }
}
