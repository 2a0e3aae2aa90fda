//! The JSON routes under `/api/v1/`, on the port that also serves Thrift. `openapi.json` describes each.

mod actor;
mod catalog;
mod history;
mod input;
mod inspection;
mod jobs;
mod login;
mod overview;
mod probes;
mod reader;
mod refusal;
mod results;
mod running;
mod statements;
mod status;
mod submissions;
mod syncs;

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, delete, get, post};
use axum::{Extension, Router};
use serde::Serialize;

use self::actor::{Actor, Routed};
pub use self::input::parse;
use self::input::{Segments, parameters, receive};
pub use self::login::{LOGIN, LOGOUT};
pub use self::probes::probes;
pub use self::refusal::Refusal;
use self::refusal::Result;
pub use self::status::Status;
pub use self::submissions::Submissions;
pub use self::syncs::SYNCS;
use crate::gateway::Gateway;

const JSON: &str = "application/json";

pub fn routes(gateway: Arc<Gateway>) -> Router {
    let no_route = |uri: Uri| async move {
        let error = format!("There is no {:.100}. /api/v1/openapi.json lists the routes", uri.path());
        Refusal::new(StatusCode::NOT_FOUND, error)
    };
    let no_method = |method: Method| async move {
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("This path does not take {:.20}", method.as_str()))
    };
    Router::new()
        .route("/api/v1/openapi.json", get(document))
        .route(LOGIN, get(login::methods).layer(Extension(gateway.config.auth.methods.clone())).post(login::me))
        .route(LOGOUT, post(login::log_out))
        .route("/api/v1/me", get(login::me))
        .route("/api/v1/sql", post(statements::run))
        .route("/api/v1/queries", get(history::list).post(statements::submit))
        .route("/api/v1/queries/{id}", get(history::show).delete(statements::close))
        .route("/api/v1/queries/{id}/cancel", post(inspection::kill_query))
        .route("/api/v1/queries/{id}/rows", get(results::page))
        .route("/api/v1/queries/{id}/result", get(results::download))
        .route("/api/v1/sessions", get(inspection::sessions).post(inspection::open_session))
        .route("/api/v1/sessions/{id}", get(inspection::session).delete(inspection::kill_session))
        .route("/api/v1/databases", get(catalog::databases))
        .route("/api/v1/databases/{database}/tables", get(catalog::tables))
        .route("/api/v1/databases/{database}/tables/{table}", get(catalog::table))
        .route("/api/v1/functions", get(catalog::functions))
        .route("/api/v1/jobs", get(jobs::list))
        .route("/api/v1/jobs/{id}", get(jobs::show))
        .route("/api/v1/jobs/{id}/cancel", post(jobs::cancel))
        .route(SYNCS, get(syncs::list).post(syncs::submit))
        .route("/api/v1/syncs/{id}", get(syncs::follow).delete(syncs::cancel))
        .route("/api/v1/overview", get(overview::show))
        .route("/api/v1/engines", get(inspection::engines))
        .route("/api/v1/engines/{id}", delete(inspection::kill_engine))
        .route("/api/v1/resource-groups", get(inspection::resource_groups))
        .route("/api/v1/gateways", get(inspection::gateways))
        .route("/api/v1/drain", post(inspection::drain))
        .method_not_allowed_fallback(no_method)
        .route("/api/v1/{*rest}", any(no_route))
        .with_state(Routed::from(gateway))
}

async fn document(_: Actor, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    Ok(([(CONTENT_TYPE, JSON)], include_str!("openapi.json")).into_response())
}

fn json(value: &impl Serialize) -> Response {
    match serde_json::to_string(value) {
        Ok(text) => ([(CONTENT_TYPE, JSON)], text + "\n").into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
