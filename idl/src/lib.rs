//! TCLIService on the wire: the generated types, message framing and an async client.

mod client;
mod columns;
mod frame;
mod message;
mod method;
pub mod result_format;
mod scanner;
pub mod secrets;
pub mod settings;
mod status;
pub mod variables;

#[rustfmt::skip]
#[allow(clippy::all, clippy::expect_used, dead_code, deprecated, unused_extern_crates, unused_imports)]
#[path = "generated/link.rs"]
pub mod link;
#[rustfmt::skip]
#[allow(clippy::all, clippy::expect_used, dead_code, deprecated, unused_extern_crates, unused_imports)]
#[path = "generated/tcli.rs"]
pub mod tcli;

pub use client::Client;
pub use columns::Cell;
pub use frame::{Frame, SaslStatus, read_frame};
pub use message::{Message, decode, encode, in_session};
pub use method::{Method, Request};
pub use scanner::{MAX_DEPTH, Scanner};

/// The key under which clients and servers exchange the fetch size when a session opens.
pub const FETCH_SIZE_KEY: &str = "hive.server2.thrift.resultset.default.fetch.size";

/// The `fetchType` that asks for an operation's log in place of its rows.
pub const LOG_FETCH_TYPE: i16 = 1;

/// In bytes, after variables are expanded.
pub const MAX_STATEMENT_SIZE: usize = 8 << 20;

/// A statement that takes this long is in the server's log at the level info, as one is that does not succeed.
pub const SLOW_STATEMENT: std::time::Duration = std::time::Duration::from_secs(1);

/// The prefix that marks a variable among a session's settings.
pub const VARIABLE_PREFIX: &str = "hivevar:";

/// The key under which a client names the user that it acts for.
pub const PROXY_USER_KEY: &str = "hive.server2.proxy.user";

/// Skep's one method beyond TCLIService. It takes an empty struct, and returns a struct with only a status.
pub const DRAIN_METHOD: &str = "SkepDrain";

/// The line with which a worker says that it has started.
pub const WORKER_READY: &str = "ready";

/// The database that always exists.
pub const DEFAULT_DATABASE: &str = "default";
/// The name of Skep's own catalog.
pub const OWN_CATALOG: &str = "skep";
/// Spark's name for the catalog that a session, or a view, is in.
pub const CURRENT_CATALOG: &str = "spark_catalog";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("malformed Thrift message: {0}")]
    Malformed(String),
    #[error("the message is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the message is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// The peer understood the message and refused it, with a Thrift exception or a SASL failure.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<thrift::Error> for Error {
    fn from(error: thrift::Error) -> Self {
        // The library's Display gives only the kind of error.
        Self::Malformed(match error {
            thrift::Error::Protocol(error) => error.message,
            thrift::Error::Transport(error) => error.message,
            thrift::Error::Application(error) => error.message,
            thrift::Error::User(error) => error.to_string(),
        })
    }
}

pub type Result<T> = std::result::Result<T, Error>;
