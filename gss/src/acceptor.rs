//! Checks clients' tickets against a keytab.

use std::ffi::{CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use crate::api::{Api, Input, Oid, Output, Owned, Set, Store, Token, api};
use crate::{Context, Error, Result};

/// 1.2.840.113554.1.2.2
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// 1.2.840.48018.1.2.2, which is Windows' name for the same.
const MICROSOFT_KERBEROS: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";
/// 1.3.6.1.5.5.2
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
/// 1.2.840.113554.1.2.2.1
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

const INDEFINITELY: u32 = u32::MAX;
const FOR_ACCEPTING: c_int = 2;
const ANONYMOUS_FLAG: u32 = 64;

/// One service principal. Its methods read files, and so block.
pub struct Acceptor {
    api: &'static Api,
    credential: Owned,
}

// SAFETY: a credential belongs to no thread.
unsafe impl Send for Acceptor {}
// SAFETY: MIT's library locks a credential while it uses it.
unsafe impl Sync for Acceptor {}

pub struct Accepted {
    /// The client's, such as `alice@EXAMPLE.COM`.
    pub principal: String,
    /// The server's proof of itself. Empty unless the client asked for one.
    pub reply: Vec<u8>,
    /// What is left of the ticket's life.
    pub lifetime: Duration,
    pub context: Context,
}

impl Acceptor {
    /// Fails unless the keytab has a key of the principal. The file is read again for each ticket.
    pub fn new(principal: &str, keytab: &Path) -> Result<Self> {
        let api = api()?;
        let keytab = CString::new([b"FILE:", keytab.as_os_str().as_bytes()].concat())
            .map_err(|_| Error::Unfit("the keytab's path has a NUL in it"))?;
        let (mut name, mut credential) = (Owned::name(api), Owned::credential(api));
        let (text, kind) = (Input::new(principal.as_bytes()), Oid::new(PRINCIPAL_NAME));
        // SAFETY: every argument is a reference, and the library copies what it keeps.
        api.call(|minor| unsafe { (api.gss_import_name)(minor, &text, &kind, &mut name.handle) })?;

        let entry = [c"keytab".as_ptr(), keytab.as_ptr()];
        let (store, mechanisms) = (Store { count: 1, entries: &entry }, [KERBEROS, SPNEGO].map(Oid::new));
        // SAFETY: the name is live, the store's one entry and its strings outlive the call, and the null outputs are
        // optional.
        api.call(|minor| unsafe {
            (api.gss_acquire_cred_from)(
                minor,
                name.handle,
                INDEFINITELY,
                &Set::new(&mechanisms),
                FOR_ACCEPTING,
                &store,
                &mut credential.handle,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(Self { api, credential })
    }

    /// Takes a client's first token, bare or inside SPNEGO; Kerberos needs no second. A token is taken only once.
    pub fn accept(&self, token: &[u8]) -> Result<Accepted> {
        let api = self.api;
        // The library would take it as a request for the list of mechanisms.
        if token.is_empty() {
            return Err(Error::Unfit("the token is empty"));
        }
        let (mut context, mut client, mut reply) = (Context::empty(api), Owned::name(api), Output::default());
        let (mut mechanism, mut flags, mut seconds) = (null(), 0, 0);
        // SAFETY: the credential is live, a null context asks for a new one, and the other nulls are optional.
        api.call(|minor| unsafe {
            (api.gss_accept_sec_context)(
                minor,
                &mut context.handle,
                self.credential.handle,
                &mut Token::new(&mut token.to_vec()),
                null(),
                &mut client.handle,
                &mut mechanism,
                &mut reply,
                &mut flags,
                &mut seconds,
                null_mut(),
            )
        })?;
        // SAFETY: it is null, or points at an OID that lasts at least as long as the context.
        let mechanism = unsafe { mechanism.as_ref() }.map(Oid::bytes);
        // SPNEGO offers whatever else is installed, such as NTLM.
        if !matches!(mechanism, Some(KERBEROS | MICROSOFT_KERBEROS)) {
            return Err(Error::Unfit("the token is not a Kerberos ticket"));
        }

        let mut name = Output::default();
        // SAFETY: a complete context has given the name, and its kind is optional.
        api.call(|minor| unsafe { (api.gss_display_name)(minor, client.handle, &mut name, null_mut()) })?;
        let principal = str::from_utf8(name.bytes()).map_err(|_| Error::Unfit("the client's name is not UTF-8"))?;
        if flags & ANONYMOUS_FLAG != 0 || principal.starts_with("WELLKNOWN/") {
            return Err(Error::Unfit("the ticket is anonymous"));
        }
        let (principal, lifetime) = (principal.to_owned(), Duration::from_secs(seconds.into()));
        Ok(Accepted { principal, reply: reply.bytes().to_vec(), lifetime, context })
    }
}
