//! The C interface of RFC 2744, with MIT's `gss_acquire_cred_from`.

use std::ffi::{c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

use crate::{Error, Result};

/// Apple's own GSS library packs its structs differently, so there too it has to be MIT's.
const FILE: &str = if cfg!(target_os = "macos") { "libgssapi_krb5.2.2.dylib" } else { "libgssapi_krb5.so.2" };

pub type Status = u32;
pub const COMPLETE: Status = 0;
pub const CONTINUE_NEEDED: Status = 1;
const NO_CREDENTIAL: Status = 7 << 16;
const FAILURE: Status = 13 << 16;

/// A name, a credential or a context.
pub type Handle = *mut c_void;
pub type Release = unsafe extern "C" fn(minor: &mut Status, &mut Handle) -> Status;

/// Declares [`Api`]. Where C takes a pointer that we never leave null, it is a reference here.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?);)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn(minor: &mut Status, $($argument: $type),*) -> Status,)*
            /// Keeps the functions in memory.
            _library: Library,
        }

        fn load() -> std::result::Result<Api, libloading::Error> {
            // SAFETY: the library's initializers have no preconditions, and a static is never unloaded.
            let library = unsafe { Library::new(FILE) }?;
            Ok(Api {
                // SAFETY: each signature below is that of the symbol, which the library's version number fixes.
                $($name: *unsafe { library.get(stringify!($name)) }?,)*
                _library: library,
            })
        }
    };
}

functions! {
    fn gss_import_name(text: &Input, kind: &Oid, name: &mut Handle);
    fn gss_display_name(name: Handle, text: &mut Output, kind: *mut *const Oid);
    fn gss_acquire_cred_from(
        name: Handle, seconds: u32, mechanisms: &Set<Oid>, usage: c_int, store: &Store, credential: &mut Handle,
        actual_mechanisms: *mut c_void, actual_seconds: *mut u32,
    );
    fn gss_accept_sec_context(
        context: &mut Handle, credential: Handle, token: &mut Token, bindings: *const c_void, client: &mut Handle,
        mechanism: &mut *const Oid, reply: &mut Output, flags: &mut u32, seconds: &mut u32, delegated: *mut Handle,
    );
    fn gss_wrap(context: Handle, encrypt: c_int, qop: u32, plain: &Input, encrypted: &mut c_int, token: &mut Output);
    fn gss_unwrap(context: Handle, token: &mut Token, plain: &mut Output, encrypted: &mut c_int, qop: *mut u32);
    fn gss_wrap_size_limit(context: Handle, encrypt: c_int, qop: u32, token_size: u32, plain_size: &mut u32);
    fn gss_display_status(status: Status, kind: c_int, mechanism: *const Oid, more: &mut u32, text: &mut Output);
    fn gss_delete_sec_context(context: &mut Handle, token: *mut Output);
    fn gss_release_buffer(buffer: &mut Output);
    fn gss_release_cred(credential: &mut Handle);
    fn gss_release_name(name: &mut Handle);
}

pub fn api() -> Result<&'static Api> {
    static API: LazyLock<Result<Api>> = LazyLock::new(|| {
        let cause = |error: libloading::Error| std::error::Error::source(&error).unwrap_or(&error).to_string();
        load().map_err(|error| Error::NoLibrary(cause(error)))
    });
    API.as_ref().map_err(Clone::clone)
}

impl Api {
    /// Makes a call, given the place for its minor status. Even a status that only warns, as of a repeated or a missing
    /// token, is a failure.
    pub fn call(&self, function: impl FnOnce(&mut Status) -> Status) -> Result<()> {
        const MAJOR: c_int = 1;
        const MINOR: c_int = 2;
        let mut minor = 0;
        let (status, kind) = match function(&mut minor) {
            COMPLETE => return Ok(()),
            CONTINUE_NEEDED => return Err(Error::Unfit("the token is not a Kerberos ticket for this server")),
            FAILURE | NO_CREDENTIAL if minor != 0 => (minor, MINOR),
            major => (major, MAJOR),
        };
        let mut text = Output::default();
        // SAFETY: any status may be asked about, and the mechanism may be null.
        unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text) };
        Err(Error::Failed(String::from_utf8_lossy(text.bytes()).trim_end_matches('\0').to_owned()))
    }
}

/// A `gss_buffer_desc` that the library only reads.
pub type Input<'a> = Set<'a, u8>;

/// A `gss_buffer_desc` with a peer's token, which the library may rewrite in place: MIT's `gss_unwrap` does.
#[repr(C)]
pub struct Token<'a> {
    length: usize,
    bytes: *mut u8,
    borrowed: PhantomData<&'a mut [u8]>,
}

impl<'a> Token<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_mut_ptr(), borrowed: PhantomData }
    }
}

/// A count and a pointer, as in `gss_OID_set_desc`.
#[repr(C)]
pub struct Set<'a, T> {
    count: usize,
    items: *const T,
    borrowed: PhantomData<&'a [T]>,
}

impl<'a, T> Set<'a, T> {
    pub fn new(items: &'a [T]) -> Self {
        Self { count: items.len(), items: items.as_ptr(), borrowed: PhantomData }
    }
}

/// A `gss_buffer_desc` that the library fills.
#[repr(C)]
pub struct Output {
    length: usize,
    bytes: *mut u8,
}

impl Default for Output {
    fn default() -> Self {
        Self { length: 0, bytes: null_mut() }
    }
}

impl Output {
    pub fn bytes(&self) -> &[u8] {
        if self.bytes.is_null() {
            return &[];
        }
        // SAFETY: only the library sets the fields, to an allocation that lasts until `drop`.
        unsafe { std::slice::from_raw_parts(self.bytes, self.length) }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Ok(api) = api() {
            // SAFETY: the buffer is the library's, or else empty, which it ignores.
            unsafe { (api.gss_release_buffer)(&mut 0, self) };
        }
    }
}

/// A name or a credential that the library has filled in, or else null.
pub struct Owned {
    pub handle: Handle,
    release: Release,
}

impl Owned {
    pub fn name(api: &Api) -> Self {
        Self { handle: null_mut(), release: api.gss_release_name }
    }

    pub fn credential(api: &Api) -> Self {
        Self { handle: null_mut(), release: api.gss_release_cred }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the function is the one for this kind of handle, and nothing else owns the handle.
            unsafe { (self.release)(&mut 0, &mut self.handle) };
        }
    }
}

/// A `gss_OID_desc`.
#[repr(C)]
pub struct Oid {
    length: u32,
    bytes: *const u8,
}

impl Oid {
    pub const fn new(encoded: &'static [u8]) -> Self {
        Self { length: encoded.len() as u32, bytes: encoded.as_ptr() }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it points at static bytes, ours or the library's.
        unsafe { std::slice::from_raw_parts(self.bytes, self.length as usize) }
    }
}

/// A `gss_key_value_set_desc`: where credentials are kept.
#[repr(C)]
pub struct Store {
    pub count: u32,
    /// Each is a key and its value.
    pub entries: *const [*const c_char; 2],
}
