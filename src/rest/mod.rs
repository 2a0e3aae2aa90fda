//! The JSON routes under `/api/v1/`, on the port that also serves Thrift.

mod actor;
mod status;
mod syncs;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, ORIGIN, RETRY_AFTER};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_metastore::jobs::JobId;

use self::actor::{Actor, Routed};
pub use self::status::Status;
pub use self::syncs::SYNCS;
use crate::audit::Audit;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::session::Caller;

const RETRY_SECONDS: u16 = 1;

pub fn routes(gateway: Arc<Gateway>) -> Router {
    let no_route = |uri: Uri| async move {
        Refusal::new(StatusCode::NOT_FOUND, format!("There is no {:.100}. Syncs are under {SYNCS}", uri.path()))
    };
    let no_method = |method: Method| async move {
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("This path does not take {:.20}", method.as_str()))
    };
    Router::new()
        .route(SYNCS, get(syncs::list).post(syncs::submit))
        .route(&format!("{SYNCS}/{{id}}"), get(syncs::follow).delete(syncs::cancel))
        .method_not_allowed_fallback(no_method)
        .route("/api/v1/{*rest}", any(no_route))
        .route_layer(from_fn_with_state(gateway.audit.clone(), refuse_browsers))
        .with_state(Routed::from(gateway))
}

/// A web page could otherwise have its visitor's browser start and cancel syncs.
async fn refuse_browsers(State(audit): State<Audit>, request: Request, next: Next) -> Response {
    if request.headers().contains_key(ORIGIN) {
        let refusal = Refusal::new(StatusCode::FORBIDDEN, "Calls from a web page are not allowed");
        if let Some(caller) = request.extensions().get::<Arc<Caller>>() {
            audit.refusal(caller.login.as_deref(), caller.peer, &refusal.error);
        }
        return refusal.into_response();
    }
    next.run(request).await
}

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: StatusCode,
    pub error: String,
    /// The job that is in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<JobId>,
}

type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string(), id: None }
    }

    fn invalid(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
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
            _ => Self::invalid(error),
        }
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
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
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

fn json(value: &impl Serialize) -> Response {
    match serde_json::to_string(value) {
        Ok(text) => ([(CONTENT_TYPE, "application/json")], text + "\n").into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// An error names the field, as in `partitions[2]: ...`.
pub fn parse<T: DeserializeOwned>(text: &[u8]) -> std::result::Result<T, String> {
    let mut reader = serde_json::Deserializer::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let value =
        serde_path_to_error::deserialize(&mut reader).map_err(|error| format!("{:.1000}", error.to_string()))?;
    reader.end().map(|()| value).map_err(|error| error.to_string())
}

/// The values of these parameters of the query, each a whole number. Any other is refused.
fn parameters<const N: usize>(uri: &Uri, names: [&str; N]) -> Result<[Option<u64>; N]> {
    let mut values = [None; N];
    for (key, value) in url::form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()) {
        if let Some(place) = names.iter().position(|name| *name == key) {
            let wrong = |_| Refusal::invalid(format!("{key} must be a whole number, not '{value:.100}'"));
            values[place] = Some(value.parse().map_err(wrong)?);
        } else if !key.eq_ignore_ascii_case("doAs") {
            return Err(Refusal::invalid(format!("This call has no parameter '{key:.100}'")));
        }
    }
    Ok(values)
}
