//! The system's GSSAPI library, loaded at run time, so that a build needs no Kerberos headers.
//!
//! Only the server's side of Kerberos is here. `api` declares the C interface, and the rest owns what it hands out.

mod acceptor;
mod api;
mod context;

pub use acceptor::{Accepted, Acceptor};
pub use context::Context;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("cannot load MIT Kerberos ({0}); install libgssapi-krb5-2 (Debian) or krb5-libs (Red Hat)")]
    NoLibrary(String),
    /// In the library's words.
    #[error("{0}")]
    Failed(String),
    /// The library took it, but it is not what a login needs.
    #[error("{0}")]
    Unfit(&'static str),
}

pub type Result<T> = std::result::Result<T, Error>;
