//! Turns a Kerberos ticket into a user's name, for SASL GSSAPI and for HTTP Negotiate.

mod layer;
mod rules;

use std::fs::File;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hashlink::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use skep_gss::{Accepted, Acceptor};
use tokio::sync::Semaphore;

pub use self::layer::{Layer, Protection, WRAPPING_SIZE};
pub use self::rules::Rules;
use crate::auth::Method;
use crate::config::{Config, machine_name};

/// The threads that may be checking tickets at once.
const MAX_CHECKS: usize = 8;
const MAX_REMEMBERED_TOKENS: usize = 10_000;

/// A token's sender and digest.
type SentToken = (IpAddr, [u8; 32]);

pub struct Kerberos {
    /// With `_HOST` filled in.
    pub principal: String,
    realm: String,
    rules: Rules,
    /// The service's, and then perhaps HTTP's.
    acceptors: Arc<[Acceptor]>,
    checks: Arc<Semaphore>,
    /// The user of each recent HTTP token, and until when it holds.
    remembered: Mutex<LruCache<SentToken, (String, Instant)>>,
    remember_for: Duration,
}

impl Kerberos {
    /// `None` if it is not among the methods.
    pub fn load(config: &Config) -> Result<Option<Self>, String> {
        let settings = &config.kerberos;
        if !config.auth.is_on() && settings.keytab.is_some() {
            return Err("kerberos.keytab is set, but with no auth.methods nobody would log in".into());
        }
        if !config.auth.has(Method::Kerberos) {
            return Ok(None);
        }
        let (Some(written), Some(keytab)) = (&settings.principal, &settings.keytab) else {
            return Err("the method kerberos needs the settings kerberos.principal and kerberos.keytab".into());
        };
        if settings.protections.is_empty() {
            return Err("the setting kerberos.qop needs at least one of auth, auth-int and auth-conf".into());
        }
        File::open(keytab).map_err(|error| format!("cannot read the keytab {}: {error}", keytab.display()))?;

        let host = config.advertised_host.0.clone().unwrap_or_else(machine_name).to_lowercase();
        let on_this_host = |written: &String| written.replace("/_HOST@", &format!("/{host}@"));
        let acceptor = |written: &String| {
            let principal = on_this_host(written);
            if realm_of(&principal).is_none() {
                return Err(format!("the principal {written} must have the form SERVICE/HOST@REALM"));
            }
            Acceptor::new(&principal, keytab).map_err(|error| match error {
                skep_gss::Error::NoLibrary(_) => error.to_string(),
                _ if principal == *written => format!("cannot be {principal} with {}: {error}", keytab.display()),
                _ => format!(
                    "cannot be {principal} with {}: {error}. For another _HOST, set zookeeper.advertised_host",
                    keytab.display()
                ),
            })
        };
        Ok(Some(Self {
            acceptors: [written].into_iter().chain(&settings.http_principal).map(acceptor).collect::<Result<_, _>>()?,
            principal: on_this_host(written),
            realm: realm_of(written).unwrap_or_default().to_owned(),
            rules: settings.rules.clone(),
            checks: Arc::new(Semaphore::new(MAX_CHECKS)),
            remembered: Mutex::new(LruCache::new(MAX_REMEMBERED_TOKENS)),
            remember_for: config.auth.cookie_lifetime,
        }))
    }

    /// Checks a client's first token, and names its user.
    pub async fn accept(&self, token: Bytes) -> Result<(String, Accepted), String> {
        let turn = Arc::clone(&self.checks).acquire_owned().await.map_err(|error| error.to_string())?;
        let acceptors = Arc::clone(&self.acceptors);
        let check = move || {
            let _turn = turn;
            let mut failures = Vec::new();
            // Over HTTP, JDBC brings a ticket for the service's principal, and curl one for HTTP's.
            for acceptor in acceptors.iter() {
                match acceptor.accept(&token) {
                    Ok(accepted) => return Ok(accepted),
                    Err(error) => failures.push(error.to_string()),
                }
            }
            failures.dedup();
            Err(failures.join("; "))
        };
        let accepted = tokio::task::spawn_blocking(check).await.map_err(|error| error.to_string())??;
        Ok((self.rules.user_of(&accepted.principal, &self.realm)?, accepted))
    }

    /// The user of an HTTP request, and the token to answer with, which may be empty.
    ///
    /// PyHive sends one token with every request, and the library refuses that as a replay. So a token that has been
    /// accepted stands for its login, as a cookie would, but only from the same address.
    pub async fn negotiate(&self, token: Bytes, peer: IpAddr) -> Result<(String, Vec<u8>), String> {
        let key = (peer, Sha256::digest(&token).into());
        if let Some((user, _)) = self.remembered.lock().get(&key).filter(|(_, until)| Instant::now() < *until) {
            return Ok((user.clone(), Vec::new()));
        }
        let (user, accepted) = self.accept(token).await?;
        self.remembered.lock().insert(key, (user.clone(), Instant::now() + accepted.lifetime.min(self.remember_for)));
        Ok((user, accepted.reply))
    }
}

/// `None` unless it has the three parts that Hive's drivers need. A semicolon would end it in a URL or in ZooKeeper.
fn realm_of(principal: &str) -> Option<&str> {
    let (name, realm) = principal.split_once('@')?;
    let (service, host) = name.split_once('/')?;
    [service, host, realm].iter().all(|part| !part.is_empty() && !part.contains(['/', '@', ';'])).then_some(realm)
}
