//! Session handles. A handle's secret is a signature of its id, so any gateway knows the deployment's own handles with
//! no list of those that have ended.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use skep_idl::tcli::{THandleIdentifier, TSessionHandle};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::Identity;

pub struct Signer(Hmac<Sha256>);

impl Signer {
    pub fn new(key: &str) -> Self {
        let mut block = [0; 64];
        block[..32].copy_from_slice(&Sha256::digest(key));
        Self(Hmac::new(&block.into()))
    }

    pub fn handle(&self, id: Uuid) -> TSessionHandle {
        TSessionHandle::new(THandleIdentifier::from_uuids(id, self.sign(&[b"secret", id.as_bytes()])))
    }

    /// The session's id, if the deployment issued this handle.
    pub fn verify(&self, handle: &THandleIdentifier) -> Option<Uuid> {
        handle.id().filter(|id| handle.secret.ct_eq(&self.handle(*id).session_id.secret).into())
    }

    /// The id of the session that a user gets for a handle that the deployment never issued.
    pub fn id_for(&self, owner: &Identity, handle: &THandleIdentifier) -> Uuid {
        let mut parts = vec![&b"id"[..], owner.user.0.as_bytes(), &handle.guid, &handle.secret];
        parts.extend(owner.proxy.as_ref().map(String::as_bytes));
        self.sign(&parts)
    }

    /// An id whose second half signs its first. REST names a session by its id alone, which is no secret, so it may
    /// use only those with such an id, and never a Thrift client's.
    pub fn public_id(&self, seed: Uuid) -> Uuid {
        let half = seed.as_u64_pair().0;
        Uuid::from_u64_pair(half, self.sign(&[b"public", &half.to_be_bytes()]).as_u64_pair().0)
    }

    fn sign(&self, parts: &[&[u8]]) -> Uuid {
        let mac = parts
            .iter()
            .fold(self.0.clone(), |mac, part| mac.chain_update((part.len() as u64).to_be_bytes()).chain_update(part));
        let signature = mac.finalize().into_bytes();
        Uuid::from_bytes(std::array::from_fn(|index| signature[index]))
    }
}
