//! Why a request has failed, and the one place where that becomes an HTTP status.

use axum::http::header::{CONNECTION, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use skep_idl::tcli::TStatus;
use skep_metastore::jobs::JobId;
use tokio::task::JoinError;

use super::json;
use crate::error::{DENIED_STATE, Error};

const RETRY_SECONDS: u16 = 1;

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: StatusCode,
    pub error: String,
    /// The job that is in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<JobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql_state: Option<String>,
    /// The id of the statement that has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
}

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string(), id: None, sql_state: None, query: None }
    }

    pub(super) fn invalid(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }

    pub(super) fn internal(error: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }

    pub(super) fn no_session(id: &str) -> Self {
        let error = format!("There is no session {id:.100}. It has ended, or is not from POST /api/v1/sessions");
        Self { error, ..Error::InvalidSession.into() }
    }

    /// Whether the same request may succeed a little later, or on another gateway.
    pub fn is_passing(&self) -> bool {
        matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Metastore(error) => error.into(),
            Error::AccountDropped(_) => Self::new(StatusCode::UNAUTHORIZED, error),
            Error::Denied(_) => Self::new(StatusCode::FORBIDDEN, error),
            Error::Draining | Error::Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            Error::Failed(_) | Error::InvalidSession | Error::LostSession(_) | Error::Internal(_) => {
                TStatus::from(error).into()
            }
            _ => Self::invalid(error),
        }
    }
}

impl From<TStatus> for Refusal {
    fn from(failure: TStatus) -> Self {
        let status = match failure.sql_state.as_deref().unwrap_or_default() {
            DENIED_STATE => StatusCode::FORBIDDEN,
            "08003" => StatusCode::NOT_FOUND,
            "08S01" => StatusCode::SERVICE_UNAVAILABLE,
            "HY008" => StatusCode::CONFLICT,
            "HYT00" => StatusCode::GATEWAY_TIMEOUT,
            "XX000" => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { sql_state: failure.sql_state.clone(), ..Self::new(status, failure.message()) }
    }
}

impl From<JoinError> for Refusal {
    fn from(failure: JoinError) -> Self {
        Self::internal(failure)
    }
}

impl From<skep_metastore::Error> for Refusal {
    fn from(error: skep_metastore::Error) -> Self {
        use skep_metastore::Error::*;
        match error {
            DatabaseNotFound(_) => Self::invalid(error),
            LabelUsed { job, .. } => Self { id: Some(job), ..Self::new(StatusCode::CONFLICT, error) },
            QueueFull(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, error),
            Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for Refusal {
    /// It closes the connection, on which part of a body may be unread.
    fn into_response(self) -> Response {
        let mut response = (self.status, [(CONNECTION, "close")], json(&self)).into_response();
        if self.is_passing() {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(RETRY_SECONDS));
        }
        response
    }
}
