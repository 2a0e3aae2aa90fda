//! Why an operation failed, and the one place where that becomes a Hive status.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::object_store;
use skep_cluster::{FailureKind, Trouble};
use skep_idl::tcli::TStatus;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Table not found {0} [TABLE_OR_VIEW_NOT_FOUND]")]
    TableNotFound(String),
    #[error("{0} already exists")]
    AlreadyExists(String),
    /// The statement is well formed, but makes no sense.
    #[error("{0}")]
    Invalid(String),
    #[error("Permission denied: {0}")]
    Denied(String),
    /// The operation was cancelled or timed out, and its state says so already.
    #[error("The statement was stopped")]
    Stopped,
    /// A fault in Skep, never the user's mistake.
    #[error("{0}")]
    Internal(String),
    #[error("Cannot spool the result: {0}")]
    Spool(#[from] std::io::Error),
    #[error(transparent)]
    Dialect(#[from] skep_dialect::Error),
    #[error(transparent)]
    Hive(#[from] skep_hive::Error),
    #[error(transparent)]
    Warehouse(#[from] skep_warehouse::Error),
    #[error(transparent)]
    Catalog(#[from] skep_metastore::Error),
    #[error(transparent)]
    Cluster(#[from] Trouble),
    #[error(transparent)]
    Engine(#[from] DataFusionError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.into())
    }
}

/// These reach the client as they would from inside a Hive table.
macro_rules! through_hive {
    ($($error:ty),*) => {
        $(impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Hive(error.into())
            }
        })*
    };
}

through_hive!(skep_formats::Error, skep_hms::Error, skep_store::Error);

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl Error {
    /// Whether files or rows were replaced under the statement, so that it may well succeed if it starts again.
    pub fn is_stale(&self) -> bool {
        use skep_formats::Error::Vanished;
        use skep_warehouse::Error::{Conflict, Missing};
        self.causes().any(|cause| {
            matches!(cause.downcast_ref(), Some(skep_hive::Error::Rewritten(_)))
                || matches!(cause.downcast_ref(), Some(Vanished(_)))
                || matches!(cause.downcast_ref(), Some(Conflict(_) | Missing(_)))
                || matches!(cause.downcast_ref(), Some(Trouble::Task(failure)) if failure.kind == FailureKind::Stale)
        })
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.causes().any(|cause| matches!(cause.downcast_ref(), Some(DataFusionError::ResourcesExhausted(_))))
    }

    /// Whether a disk or a store has failed.
    pub fn is_of_io(&self) -> bool {
        self.causes().any(|cause| {
            cause.is::<std::io::Error>() || matches!(cause.downcast_ref(), Some(object_store::Error::Generic { .. }))
        })
    }

    /// Whether the cluster has failed, and not the statement.
    pub fn is_of_lost_cluster(&self) -> bool {
        self.causes().any(|cause| matches!(cause.downcast_ref(), Some(Trouble::Unusable(_))))
    }

    /// Itself, and each error behind it.
    fn causes(&self) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
        use {skep_formats::Error as Format, skep_hive::Error as Hive, skep_warehouse::Error as Warehouse};
        // A transparent variant passes over the error that it holds.
        std::iter::successors(Some(self as &dyn std::error::Error), |error| match error.downcast_ref() {
            Some(Self::Hive(inner)) => Some(inner),
            Some(Self::Cluster(inner)) => Some(inner),
            Some(Self::Warehouse(inner)) => Some(inner),
            Some(Self::Engine(inner)) => Some(inner),
            _ => match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
                (Some(Hive::Engine(inner)), ..) | (_, Some(Warehouse::Engine(inner)), _) => Some(inner),
                (Some(Hive::Format(inner)), ..) => Some(inner),
                (.., Some(Format::Engine(inner))) => Some(inner),
                (.., Some(Format::Io(inner))) => Some(inner),
                _ => error.source(),
            },
        })
    }

    /// What a client would be told, without the words that Hive puts in front.
    pub fn cause(&self) -> String {
        let text = self.to_status().error_message.unwrap_or_default();
        let cause = text.split_once("FAILED: ").map_or(text.as_str(), |(_, cause)| cause);
        cause.trim_start_matches("SemanticException ").to_owned()
    }

    pub fn to_status(&self) -> TStatus {
        match self {
            Self::TableNotFound(_) => semantic("42S02", 10001, self),
            Self::AlreadyExists(_) => semantic("42S01", 40000, self),
            Self::Invalid(_) => semantic("42000", 40000, self),
            Self::Denied(_) => TStatus::error("42501", 40000, self.to_string()),
            Self::Stopped | Self::Spool(_) => failed(self),
            Self::Internal(_) => internal(self),
            Self::Dialect(error) => of_dialect(error),
            Self::Hive(error) => of_hive(error),
            Self::Warehouse(error) => of_warehouse(error),
            Self::Catalog(error) => of_catalog(error),
            Self::Cluster(trouble) => of_cluster(trouble),
            Self::Engine(error) => of_engine(error),
        }
    }
}

fn of_dialect(error: &skep_dialect::Error) -> TStatus {
    use skep_dialect::Error::*;
    match error {
        Syntax(_) => {
            TStatus::error("42000", 40000, format!("Error while compiling statement: FAILED: ParseException {error}"))
        }
        // Not 0A000, on which connection pools evict.
        Invalid(_) | Unsupported(_) => semantic("42000", 40000, error),
        NoSuchColumn(_) => semantic("42000", 10004, error),
        AmbiguousColumn(_) => semantic("42000", 10007, error),
        TooLarge | TooManyTokens | TooDeep | TooManyParts => semantic("54001", 40000, error),
        Planning(error) => of_engine(error),
    }
}

fn of_hive(error: &skep_hive::Error) -> TStatus {
    use skep_hive::Error::*;
    match error {
        Refused(_) | Store(skep_store::Error::Denied { .. }) | Format(skep_formats::Error::Declaration(_)) => {
            semantic("42000", 40000, error)
        }
        Format(skep_formats::Error::Engine(error)) => of_engine(error),
        Invalid(_) | Rewritten(_) | Store(_) | Format(_) | Attached(_) => failed(error),
        Dialect(error) => of_dialect(error),
        Catalog(error) => of_catalog(error),
        Engine(error) => of_engine(error),
    }
}

fn of_warehouse(error: &skep_warehouse::Error) -> TStatus {
    use skep_warehouse::Error::*;
    match error {
        Refused(_) => semantic("42000", 40000, error),
        Failed(_) | Conflict(_) | Revoked | Corrupt { .. } | Missing(_) | Store(_) => failed(error),
        Dialect(error) => of_dialect(error),
        Catalog(error) => of_catalog(error),
        Engine(error) => of_engine(error),
    }
}

fn of_catalog(error: &skep_metastore::Error) -> TStatus {
    match error {
        skep_metastore::Error::DatabaseNotFound(_) => semantic("42000", 10072, format!("{error} [SCHEMA_NOT_FOUND]")),
        skep_metastore::Error::LabelUsed { .. } | skep_metastore::Error::Refused(_) => semantic("42000", 40000, error),
        skep_metastore::Error::QueueFull(_) | skep_metastore::Error::DatabaseBusy(..) => {
            TStatus::error("53000", 0, error.to_string())
        }
        _ => failed(error),
    }
}

fn of_cluster(trouble: &Trouble) -> TStatus {
    match trouble {
        Trouble::Task(failure) => TStatus::error(&failure.sql_state, failure.code, failure.message.clone()),
        Trouble::Unusable(cause) => {
            failed(format!("Cannot run on the cluster: {cause}. SET skep.execution=local runs it in the worker"))
        }
    }
}

fn of_engine(error: &DataFusionError) -> TStatus {
    use DataFusionError::*;
    match error.find_root() {
        External(cause) if let Some(ours) = cause.downcast_ref::<Error>() => ours.to_status(),
        External(cause) if let Some(ours) = cause.downcast_ref::<skep_hive::Error>() => of_hive(ours),
        External(cause) if let Some(ours) = cause.downcast_ref() => of_warehouse(ours),
        External(cause) if let Some(ours) = cause.downcast_ref() => of_dialect(ours),
        External(cause) if let Some(ours) = cause.downcast_ref::<skep_formats::Error>() => failed(ours),
        External(cause) if let Some(ours) = cause.downcast_ref() => of_cluster(ours),
        root @ Plan(_) => semantic("42000", 40000, root.message()),
        NotImplemented(what) => semantic("42000", 40000, format!("Not supported: {what}")),
        ResourcesExhausted(what) => failed(format!("The statement needs more memory than it can have. {what}")),
        Internal(what) => internal(what),
        root => failed(root.message()),
    }
}

fn semantic(sql_state: &str, code: i32, text: impl ToString) -> TStatus {
    let label = if code == 40000 { String::new() } else { format!("[Error {code}]: ") };
    let text = text.to_string();
    TStatus::error(sql_state, code, format!("Error while compiling statement: FAILED: SemanticException {label}{text}"))
}

/// Hive says 08S01 here, but connection pools take that class for a broken connection.
fn failed(text: impl ToString) -> TStatus {
    TStatus::error("HY000", 1, format!("Error while processing statement: FAILED: {}", text.to_string()))
}

fn internal(text: impl ToString) -> TStatus {
    TStatus::error("XX000", 1, format!("Internal error in Skep, please report it: {}", text.to_string()))
}
