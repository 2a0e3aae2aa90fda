//! Checks passwords against the hashes of local accounts.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use skep_metastore::rights::PasswordHash;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::memory::Memory;

/// Each takes a core and 19 MiB, and queries need those too.
const MAX_HASHES_AT_ONCE: usize = 4;
const MEMORY_TIME: Duration = Duration::from_secs(300);

pub struct Passwords {
    hashing: Arc<Semaphore>,
    /// By the stored hash and the password, so that a new hash finds nothing.
    verified: Memory<()>,
    decoy: PasswordHash,
}

impl Passwords {
    pub fn new() -> skep_metastore::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Ok(Self {
            hashing: Arc::new(Semaphore::new(cores.min(MAX_HASHES_AT_ONCE))),
            verified: Memory::new(MEMORY_TIME),
            decoy: PasswordHash::new(&Uuid::new_v4().to_string())?,
        })
    }

    pub async fn verify(&self, hash: &PasswordHash, password: &[u8]) -> bool {
        let question = [hash.as_str().as_bytes(), password];
        if self.verified.recall(&question).is_some() {
            return true;
        }
        let Ok(permit) = Arc::clone(&self.hashing).acquire_owned().await else { return false };
        let (hash, password) = (hash.clone(), password.to_owned());
        let hashing = tokio::task::spawn_blocking(move || {
            // Held here, since the hashing goes on if the client hangs up.
            let _permit = permit;
            str::from_utf8(&password).is_ok_and(|password| hash.verify(password))
        });
        let is_right = hashing.await.unwrap_or(false);
        if is_right {
            self.verified.keep(&question, ());
        }
        is_right
    }

    /// Takes as long as a wrong password does, so that the time does not tell who has an account.
    pub async fn pretend(&self, password: &[u8]) {
        self.verify(&self.decoy, password).await;
    }
}
