//! The keys that one login has agreed on.

use std::ptr::null_mut;

use crate::api::{Api, Handle, Input, Output, Token};
use crate::{Error, Result};

const DEFAULT_QOP: u32 = 0;

/// Its methods only compute. Tokens are numbered, so each side must unwrap them in the order of their wrapping.
pub struct Context {
    api: &'static Api,
    /// Established, in every context that leaves this crate.
    pub(crate) handle: Handle,
}

// SAFETY: a context belongs to no thread, and `&mut self` keeps two from using it at once.
unsafe impl Send for Context {}

impl Context {
    pub(crate) fn empty(api: &'static Api) -> Self {
        Self { api, handle: null_mut() }
    }

    /// Signs the bytes, and perhaps encrypts them.
    pub fn wrap(&mut self, plain: &[u8], encrypt: bool) -> Result<Vec<u8>> {
        let (plain, mut encrypted, mut token) = (Input::new(plain), 0, Output::default());
        // SAFETY: the context is live, and the rest are references.
        self.api.call(|minor| unsafe {
            (self.api.gss_wrap)(minor, self.handle, encrypt.into(), DEFAULT_QOP, &plain, &mut encrypted, &mut token)
        })?;
        checked(&token, encrypt, encrypted != 0)
    }

    pub fn unwrap(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>> {
        let mut copy = token.to_vec();
        let (mut token, mut encrypted, mut plain) = (Token::new(&mut copy), 0, Output::default());
        // SAFETY: the context is live, the null output is optional, and the rest are references.
        self.api.call(|minor| unsafe {
            (self.api.gss_unwrap)(minor, self.handle, &mut token, &mut plain, &mut encrypted, null_mut())
        })?;
        checked(&plain, must_be_encrypted, encrypted != 0)
    }

    /// The most bytes that a token of this size can hold.
    pub fn capacity(&mut self, token_size: u32, encrypt: bool) -> Result<usize> {
        let mut capacity = 0;
        // SAFETY: the context is live, and the output is a reference.
        self.api.call(|minor| unsafe {
            (self.api.gss_wrap_size_limit)(minor, self.handle, encrypt.into(), DEFAULT_QOP, token_size, &mut capacity)
        })?;
        Ok(capacity as usize)
    }
}

fn checked(output: &Output, must_be_encrypted: bool, is_encrypted: bool) -> Result<Vec<u8>> {
    if must_be_encrypted && !is_encrypted {
        return Err(Error::Unfit("the token is not encrypted"));
    }
    Ok(output.bytes().to_vec())
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: nothing else owns the context, and the parting token is optional.
            unsafe { (self.api.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}
