//! Keyed hashes, for cookies and for whatever stands in for a password in memory.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

pub type Signature = [u8; 32];

pub struct Signer(Hmac<Sha256>);

impl Signer {
    /// Each `purpose` gets a key of its own from one secret.
    pub fn new(purpose: &str, secret: &[u8]) -> Self {
        let mut block = [0; 64];
        block[..32].copy_from_slice(&Sha256::digest(secret));
        block[32..].copy_from_slice(&Sha256::digest(purpose));
        Self(Hmac::new(&block.into()))
    }

    pub fn sign(&self, parts: &[&[u8]]) -> Signature {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }
}
