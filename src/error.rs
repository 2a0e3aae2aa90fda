//! Why the gateway refused a call, and the one place where that becomes a Hive status.

use skep_idl::tcli::TStatus;

/// SQL's "insufficient privilege", which a worker gives too.
pub const DENIED_STATE: &str = "42501";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    // Hue looks for these two texts.
    #[error("Invalid SessionHandle: the session was closed, has expired, or was never opened here")]
    InvalidSession,
    #[error("Invalid SessionHandle: the session had temporary objects, which are lost: {0}")]
    LostSession(String),
    #[error("Invalid OperationHandle: the operation was closed, has expired, or was never started here")]
    InvalidOperation,
    #[error("Permission denied: {0}")]
    Denied(String),
    #[error("The account {0} has been dropped since this connection logged in")]
    AccountDropped(String),
    /// Of a directory.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Limit(String),
    #[error("This gateway is shutting down. Connect again to reach another")]
    Draining,
    #[error(transparent)]
    Metastore(#[from] skep_metastore::Error),
    #[error("Cannot make a folder for temporary files in the data folder: {0}")]
    Scratch(std::io::Error),
    /// Of an engine that is not Skep's own. The statement is not run again.
    #[error("{0}")]
    Foreign(String),
    #[error("No worker could be started: {0}")]
    WorkerUnavailable(String),
    #[error("The worker process ended ({0})")]
    WorkerEnded(String),
    /// An operation's own failure, as its worker put it.
    #[error("{}", .0.message())]
    Failed(Box<TStatus>),
    /// A fault in Skep, never the client's mistake.
    #[error("Internal error in Skep, please report it: {0}")]
    Internal(#[from] skep_idl::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<TStatus> for Error {
    fn from(status: TStatus) -> Self {
        Self::Failed(Box::new(status))
    }
}

impl From<Box<TStatus>> for Error {
    fn from(status: Box<TStatus>) -> Self {
        Self::Failed(status)
    }
}

impl From<Error> for TStatus {
    fn from(error: Error) -> Self {
        let sql_state = match error {
            Error::Failed(status) => return *status,
            // Class 08 makes a connection pool replace the connection, which is right only here.
            Error::InvalidSession | Error::LostSession(_) => "08003",
            Error::Draining => "08S01",
            Error::AccountDropped(_) => "28000",
            Error::Invalid(_) => "42000",
            Error::Denied(_) => DENIED_STATE,
            Error::Metastore(_) | Error::Scratch(_) | Error::Foreign(_) | Error::Unavailable(_) => "HY000",
            Error::Unsupported(_) => "HYC00",
            Error::Limit(_) => "53000",
            Error::InvalidOperation | Error::WorkerUnavailable(_) | Error::WorkerEnded(_) => "HY000",
            Error::Internal(_) => "XX000",
        };
        Self::error(sql_state, 0, error.to_string())
    }
}
