//! Small conveniences on the generated status, handle and report types.

use uuid::Uuid;

use crate::link::Report;
use crate::tcli::{THandleIdentifier, TOperationHandle, TOperationState, TOperationType, TStatus, TStatusCode};

impl TStatus {
    pub fn success() -> Self {
        Self::new(TStatusCode::SUCCESS_STATUS, None, None, None, None)
    }

    /// Always `ERROR_STATUS`: Hue does not recover from `INVALID_HANDLE_STATUS`.
    pub fn error(sql_state: &str, error_code: i32, message: String) -> Self {
        // hive-jdbc parses this as a Java stack trace, and version 4 looks in it for "Invalid OperationHandle".
        let trace = format!("*org.apache.hive.service.cli.HiveSQLException:{message}:0:-1");
        Self::new(TStatusCode::ERROR_STATUS, vec![trace], sql_state.to_owned(), error_code, message)
    }

    pub fn message(&self) -> &str {
        self.error_message.as_deref().unwrap_or_default()
    }

    pub fn into_result(self) -> Result<(), Box<Self>> {
        if self.is_success() { Ok(()) } else { Err(Box::new(self)) }
    }

    pub fn is_success(&self) -> bool {
        matches!(self.status_code, TStatusCode::SUCCESS_STATUS | TStatusCode::SUCCESS_WITH_INFO_STATUS)
    }
}

impl TOperationState {
    /// Whether a client that polls the status stops at this state.
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::INITIALIZED_STATE | Self::PENDING_STATE | Self::RUNNING_STATE)
    }
}

impl THandleIdentifier {
    pub fn from_uuids(id: Uuid, secret: Uuid) -> Self {
        Self::new(id.as_bytes().to_vec(), secret.as_bytes().to_vec())
    }

    pub fn id(&self) -> Option<Uuid> {
        Uuid::from_slice(&self.guid).ok()
    }
}

impl TOperationHandle {
    /// The handle by which a gateway names an operation to its own worker, which needs no secret.
    pub fn on_link(id: Uuid) -> Self {
        Self::new(THandleIdentifier::from_uuids(id, Uuid::nil()), TOperationType::UNKNOWN, false, None)
    }
}

impl Report {
    /// Whether a statement with this first report leaves nothing to ask its worker, whatever size of page the client
    /// wants. Both ends then forget it, with no call to close it.
    pub fn is_last(&self) -> bool {
        self.ended && (self.schema.is_none() || self.whole_result.as_ref().is_some_and(|whole| whole.row_count <= 1))
    }

    /// Of an operation that changes nothing and has nothing more to say.
    pub fn bare(state: TOperationState, has_result_set: bool) -> Self {
        Self {
            state,
            has_result_set,
            writes: false,
            ended: state.is_terminal(),
            log: Vec::new(),
            changes: Vec::new(),
            failure: None,
            progress: None,
            schema: None,
            whole_result: None,
            modified_rows: None,
            all_fetched: false,
            result_rows: None,
            usage: None,
            plan: None,
        }
    }
}
